"""Spreadsheets often end in rows of totals or means."""

import re
from dataclasses import replace

import numpy as np

from labctl.core.arrays import Floats

from .table import Table

_SUMMARY = re.compile(
    r"(?i)(?:(?:grand )?totals?|(?:gesamt)?summe|gesamt|sum|(?:mean|average)(?: value)?|avg|median"
    r"|mittelwert|moyenne|std\.? ?(?:dev)?|standard ?(?:dev\w*|error|abweichung))[.:]?"
)
# Alone, these may be the names of corners.
_BESIDE_A_SUMMARY = re.compile(
    r"(?i)(?:s\.?d|stdev\S*|sigma|sem|cv|var\w*|min\w*|max\w*|range|count|n)[.:]?"
)
_LAST_ROWS = 6


def without_summaries(table: Table) -> Table:
    """With a note that names them."""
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
    """A centre point is a mean too, and a small whole number is often a sum: those have names."""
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
