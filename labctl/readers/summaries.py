"""Spreadsheets often end in rows of totals or means."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from labctl.core.arrays import Floats

from .table import Table

_SUMMARY = re.compile(
    r"(?i)(?:grand )?(?:totals?|summe|sum|mean|average|avg|median|std\.? ?(?:dev)?)[.:]?"
)
# Alone, these may be the names of corners.
_BESIDE_A_SUMMARY = re.compile(
    r"(?i)(?:s\.?d|stdev\S*|sigma|sem|cv|min\w*|max\w*|range|count)[.:]?"
)
_LAST_ROWS = 6
_SUMS: dict[str, Callable[[Floats], Any]] = {"total": np.nansum, "mean": np.nanmean}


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
    for row in last:
        if row > 2 and row not in summaries and (kind := _sums_those_above(numbers, row)):
            # Those below it have lost their labels too.
            summaries = dict.fromkeys(range(row, table.rows), "unnamed") | {row: kind} | summaries
    if not summaries:
        return table
    summaries |= others
    columns = [replace(c, values=np.delete(c.values, list(summaries))) for c in table.columns]
    note = f"Left out as summaries: the rows {', '.join(summaries.values())}."
    return replace(table, columns=columns, notes=[*table.notes, note])


def _sums_those_above(numbers: list[Floats], row: int) -> str:
    """Its label may have stood in a column of numbers, and then reads as an empty cell."""
    filled = [values for values in numbers if np.isfinite(values[row])]
    for kind, of in _SUMS.items():
        if (
            all(v[row] and abs(of(v[:row]) / v[row] - 1) < 1e-3 for v in filled)
            # A constant equals its mean in every row.
            and any((values[:row] != values[row]).any() for values in filled)
            # A centre point is a mean too, but it has no empty cell.
            and (kind == "total" or len(filled) < len(numbers))
        ):
            return kind
    return ""
