"""Overviews of long streams, and the plots of any range that they make quick.

An overview holds the minimum and the maximum of each stretch of 1,024 rows, and its second level
does the same for the first. It holds whole stretches only, so the stream's count of committed rows
also covers the overview.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.core.errors import InputError
from labctl.core.plots import Axis, Line, Plot

from .layout import OVERVIEW_FACTOR
from .reader import open_for_reading

LEVELS = 2
AMPLITUDE = "amplitude"
_COLUMNS = {
    "envelope": ("time", "x", "y", AMPLITUDE),
    "nodes": ("time", "drive", "x", "y", AMPLITUDE),
    "signal": ("time", "volts"),
    "raw": ("counts",),
}
MOST_BINS = 10_000
_PIECE_ROWS = 1 << 20


def summarised(stream: str) -> tuple[str, ...]:
    return _COLUMNS.get(stream, ())


def level_names(stream: str) -> Iterable[tuple[str, int]]:
    """Yield each dataset's name, and how many of the stream's rows one of its rows stands for."""
    for column in summarised(stream):
        for level in range(1, LEVELS + 1):
            yield level_name(stream, column, level), OVERVIEW_FACTOR**level


def level_name(stream: str, column: str, level: int) -> str:
    return f"overview/{stream}/{column}/{level}"


def column_values(read: Callable[[str], NDArray[Any]], column: str) -> NDArray[Any]:
    """Read a column. The amplitude is not stored, and is computed from x and y."""
    return np.hypot(read("x"), read("y")) if column == AMPLITUDE else read(column)


def viewable(path: Path, stream: str, units: Mapping[str, str]) -> list[str]:
    if columns := summarised(stream):
        return sorted((name for name in columns if name != "time"), key=lambda n: n != AMPLITUDE)
    with open_for_reading(path) as file:
        return [name for name in units if file[f"data/{stream}/{name}"].dtype.kind != "S"]


def view(
    path: Path,
    stream: str,
    column: str,
    unit: str,
    rows: int,
    rate: float,
    span: tuple[float, float],
    bins: int,
) -> Plot:
    """Plot a column over `span`. In a stream without times, `rate` rows make one second."""
    (start, stop), timed = span, "time" in summarised(stream)
    if not (1 <= bins <= MOST_BINS and start <= stop):
        raise InputError(f"a view needs 1 to {MOST_BINS:,} bins, and its start before its stop")
    with open_for_reading(path) as file:
        places = file[f"data/{stream}/time"] if timed else range(rows)
        # With a row beyond each end, so that a line reaches the edges.
        first = max(bisect_left(places, start * rate, hi=rows) - 1, 0)
        end = min(bisect_right(places, stop * rate, hi=rows) + 1, rows)
        row, y = _binned_extremes(file, stream, column, first, end, bins)
        x = _binned_extremes(file, stream, "time", first, end, bins)[1] if timed else row / rate
    across = Axis("Time", "s") if timed else Axis("Time played", "s") if rate != 1 else Axis("Row")
    return Plot(f"{stream}: {column}", [Line(x, y)], across, Axis(column, unit))


def _binned_extremes(
    file: Any, stream: str, column: str, first: int, end: int, bins: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return all rows and values, or else the minimum and then the maximum of each bin."""

    def read(level: int, start: int, stop: int) -> NDArray[Any]:
        if level:
            return np.asarray(file[level_name(stream, column, level)][start:stop])
        data = file[f"data/{stream}"]
        values: NDArray[Any] = (
            column_values(lambda name: data[name][start:stop], column)
            if summarised(stream)
            else data[column][start:stop]
        )
        return values[:, np.newaxis]

    if end - first <= 2 * bins:
        return np.arange(first, end), read(0, first, end)[:, 0].astype(float)
    top = sum(OVERVIEW_FACTOR**n * bins <= end - first for n in range(1, LEVELS + 1))
    top *= bool(summarised(stream))
    # The inner edges fall between the top level's stretches, so that none is split.
    edges = (
        np.linspace(first, end, bins + 1).astype(np.int64)
        // OVERVIEW_FACTOR**top
        * OVERVIEW_FACTOR**top
    )
    edges[0], edges[-1] = first, end
    low, high = np.full((2, bins), np.nan)
    for level, start, stop in _pieces(first, end, top):
        values = read(level, start, stop)
        cuts = np.clip(-(-edges // OVERVIEW_FACTOR**level), start, stop) - start
        hit = np.flatnonzero(np.diff(cuts))
        low[hit] = np.fmin(low[hit], np.fmin.reduceat(values[:, 0], cuts[hit]))
        high[hit] = np.fmax(high[hit], np.fmax.reduceat(values[:, -1], cuts[hit]))
    rows = np.column_stack([edges[:-1], edges[1:] - 1])
    return rows.ravel(), np.column_stack([low, high]).ravel()


def _pieces(first: int, end: int, level: int) -> Iterator[tuple[int, int, int]]:
    """Yield the levels, and the ranges of their rows, that cover these rows exactly."""
    size = OVERVIEW_FACTOR**level
    start, stop = -(-first // size), end // size
    if level and start >= stop:
        yield from _pieces(first, end, level - 1)
        return
    for piece in range(start, stop, _PIECE_ROWS):
        yield level, piece, min(piece + _PIECE_ROWS, stop)
    if level:
        yield from _pieces(first, start * size, level - 1)
        yield from _pieces(stop * size, end, level - 1)
