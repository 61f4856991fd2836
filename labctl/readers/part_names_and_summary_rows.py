"""Finds the columns that name and place each part, and removes rows of totals or means."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from labctl.core.arrays import Floats

from .headings import means, plain
from .table import Column, Table

_SUMMARY = re.compile(
    r"(?i)(?:(?:grand )?totals?|(?:gesamt)?summe|gesamt|sum|(?:mean|average)(?: value)?|avg|median"
    r"|mittelwert|moyenne|std\.? ?(?:dev)?|standard ?(?:dev\w*|error|abweichung))[.:]?"
)
# Alone, these may be the names of corners.
_BESIDE_A_SUMMARY = re.compile(
    r"(?i)(?:s\.?d|stdev\S*|sigma|sem|cv|var\w*|min\w*|max\w*|range|count|n)[.:]?"
)
_LAST_ROWS = 6
# The surest first: x and y may be sizes, and a row may be one of the table.
_AXES = (("die_?(x|col|column)", "die_?(y|row)"), ("x", "y"), ("col|column", "row"))


def without_summaries(table: Table) -> Table:
    """Remove the rows of totals or means at the end of a table, and name them in a note."""
    summaries: dict[int, str] = {}
    others: dict[int, str] = {}
    last = range(max(0, table.rows - _LAST_ROWS), table.rows)
    for column in (column for column in table.columns if not column.is_numeric):
        for row in last:
            text = str(column.values[row])
            if (column.values == text).sum() == 1:
                summaries |= {row: text} if _SUMMARY.fullmatch(text) else {}
                others |= {row: text} if _BESIDE_A_SUMMARY.fullmatch(text) else {}
    numbers = [column.values for column in table.columns if column.filled > _LAST_ROWS]
    # A label that stood in a column of numbers reads as an empty cell.
    labels = replace(table.columns[0], values=table.columns[0].values[last.start :]).texts()
    for row, label in zip(last, labels, strict=True):
        follows = not label and min(summaries, default=row) < row
        if row not in summaries and (follows or _sums_those_above(numbers, row, not label)):
            summaries[row] = f"row {row + 1}"
    if not summaries:
        return table
    summaries |= others
    columns = [replace(c, values=np.delete(c.values, list(summaries))) for c in table.columns]
    note = f"Left out as summaries: {', '.join(summaries.values())}."
    return replace(table, columns=columns, notes=[*table.notes, note])


def _sums_those_above(numbers: list[Floats], row: int, is_unnamed: bool) -> bool:
    """Tell whether a row is the sum or mean of those above. A named row needs stronger proof."""
    pairs = [(each[:row], each[row]) for each in numbers if np.isfinite(each[row]) and row > 2]
    if all(own and abs(np.nansum(above) / own - 1) < 1e-3 for above, own in pairs):
        towering = sum(abs(own) > 2 * np.nanmax(np.abs(above)) for above, own in pairs)
        return bool(towering + is_unnamed >= 2)
    return (
        is_unnamed
        and all(own and abs(np.nanmean(above) / own - 1) < 1e-3 for above, own in pairs)
        # A constant equals its mean in every row.
        and any((above != own).any() for above, own in pairs)
    )


def naming_column(columns: Iterable[Column]) -> Column | None:
    """Return the column that could name the parts and tells most of them apart."""

    def merit(column: Column) -> tuple[int, bool]:
        names, is_named = len(set(column.texts().tolist()) - {""}), means(column.name, "part")
        return names if is_named or 2 * names > len(column.values) else 0, is_named

    merits = {
        each: merit(each)
        for each in columns
        if means(each.name, "part") or not (each.is_numeric or means(each.name, "remark"))
    }
    best = max(merits, key=merits.__getitem__, default=None)
    return best if best and merits[best][0] else None


def place_columns(columns: Sequence[Column]) -> list[Column]:
    """Return the columns for x and y on the wafer, or as many of the two as there are."""

    def named(axis: str) -> Column | None:
        heading = re.compile(f"({axis})(_?(coord|pos|position))?")
        return next((each for each in columns if heading.fullmatch(plain(each.name))), None)

    return max((list(filter(None, map(named, pair))) for pair in _AXES), key=len)
