"""The least and greatest value of each stretch of a long stream, kept beside it in the file.

Level 1 has a row for every FACTOR rows of the stream, and level 2 for every FACTOR of level 1.
They hold whole stretches only, so the stream's count of committed rows vouches for them too.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Columns

from .appending import append

FACTOR = 1024
LEVELS = 2
AMPLITUDE = "amplitude"
_COLUMNS = {
    "envelope": ("time", "x", "y", AMPLITUDE),
    "nodes": ("time", "drive", "x", "y", AMPLITUDE),
    "signal": ("time", "volts"),
    "raw": ("counts",),
}
_CHUNK_ROWS = 512


def summarised(stream: str) -> tuple[str, ...]:
    return _COLUMNS.get(stream, ())


def level_names(stream: str) -> Iterable[tuple[str, int]]:
    """Each dataset's name, and how many of the stream's rows one of its own stands for."""
    for column in summarised(stream):
        for level in range(1, LEVELS + 1):
            yield level_name(stream, column, level), FACTOR**level


def level_name(stream: str, column: str, level: int) -> str:
    return f"overview/{stream}/{column}/{level}"


def column_values(read: Callable[[str], NDArray[Any]], column: str) -> NDArray[Any]:
    """The amplitude is in no stream, but follows from x and y."""
    return np.hypot(read("x"), read("y")) if column == AMPLITUDE else read(column)


def declare_overview(file: Any, stream: str) -> None:
    for column in summarised(stream):
        dtype = file[f"data/{stream}/{'x' if column == AMPLITUDE else column}"].dtype
        for level in range(1, LEVELS + 1):
            name = level_name(stream, column, level)
            file.create_dataset(name, (0, 2), dtype, maxshape=(None, 2), chunks=(_CHUNK_ROWS, 2))


class OverviewWriter:
    """For one column of a stream that has `rows` already."""

    def __init__(self, file: Any, stream: str, column: str, rows: int) -> None:
        self._column = column
        self._levels = [file[level_name(stream, column, n)] for n in range(1, LEVELS + 1)]
        for n, level in enumerate(self._levels, 1):
            level.resize(rows // FACTOR**n, axis=0)
        last = slice(rows - rows % FACTOR, rows)
        # What has come since each level's last row.
        self._rests = [column_values(lambda name: file[f"data/{stream}/{name}"][last], column)]
        self._rests += [level[len(level) - len(level) % FACTOR :] for level in self._levels[:-1]]

    def append(self, columns: Columns) -> None:
        values = column_values(columns.__getitem__, self._column)
        for n, level in enumerate(self._levels):
            # Only the first stretch is joined to the rest, which spares a copy of all the others.
            start = FACTOR - len(self._rests[n])
            self._rests[n] = first = np.concatenate([self._rests[n], values[:start]])
            if len(first) < FACTOR:
                return
            end = len(values) - (len(values) - start) % FACTOR
            self._rests[n] = values[end:].copy()
            values = np.concatenate([_extremes(first), _extremes(values[start:end])])
            append(level, level.id.shape[0], values)


def _extremes(values: NDArray[Any]) -> NDArray[Any]:
    flat, cuts = values.ravel(), np.arange(0, values.size, FACTOR * math.prod(values.shape[1:]))
    return np.column_stack([np.fmin.reduceat(flat, cuts), np.fmax.reduceat(flat, cuts)])
