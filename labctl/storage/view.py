"""Any range of a stream, reduced to its extremes, in a time that its length does not set."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from labctl.core.errors import InputError
from labctl.core.plots import Axis, Line, Plot

from .overview import AMPLITUDE, FACTOR, LEVELS, column_values, level_name, summarised
from .recovery import open_for_reading

if TYPE_CHECKING:
    from .run import Run

MOST_BINS = 10_000
_PIECE_ROWS = 1 << 20


def viewable(run: "Run", stream: str) -> list[str]:
    if columns := summarised(stream):
        return sorted((name for name in columns if name != "time"), key=lambda n: n != AMPLITUDE)
    with open_for_reading(run.path) as file:
        columns = tuple(run.streams[stream].units)
        return [name for name in columns if file[f"data/{stream}/{name}"].dtype.kind != "S"]


def view(run: "Run", stream: str, column: str | None, start: float, stop: float, bins: int) -> Plot:
    names, units = run.viewable(stream), run.streams[stream].units
    if (column := column or next(iter(names), "")) not in names:
        raise InputError(f"{stream} has no numbers {column!r}; it has {', '.join(names)}")
    if not (1 <= bins <= MOST_BINS and start <= stop):
        raise InputError(f"a view needs 1 to {MOST_BINS:,} bins, and its start before its stop")
    rows, timed = run.streams[stream].rows, "time" in summarised(stream)
    rate = run.setup_values.get("sample_rate", 1) if stream == "raw" else 1
    with open_for_reading(run.path) as file:
        places = file[f"data/{stream}/time"] if timed else range(rows)
        # With a row beyond each end, so that a line reaches the edges.
        first = max(bisect_left(places, start * rate, hi=rows) - 1, 0)
        end = min(bisect_right(places, stop * rate, hi=rows) + 1, rows)
        row, y = _extremes(file, stream, column, first, end, bins)
        x = _extremes(file, stream, "time", first, end, bins)[1] if timed else row / rate
    across = Axis("Time", "s") if timed else Axis("Time played", "s") if rate != 1 else Axis("Row")
    up = Axis(column, units.get(column, "V"))
    return Plot(f"{stream}: {column}", [Line(x, y)], across, up)


def _extremes(
    file: Any, stream: str, column: str, first: int, end: int, bins: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Rows and values: all of them, or else the least and then the greatest of each bin."""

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
    top = sum(FACTOR**n * bins <= end - first for n in range(1, LEVELS + 1))
    top *= bool(summarised(stream))
    # The inner edges fall between the top level's stretches, so that none is split.
    edges = np.linspace(first, end, bins + 1).astype(np.int64) // FACTOR**top * FACTOR**top
    edges[0], edges[-1] = first, end
    low, high = np.full((2, bins), np.nan)
    for level, start, stop in _pieces(first, end, top):
        values = read(level, start, stop)
        cuts = np.clip(-(-edges // FACTOR**level), start, stop) - start
        hit = np.flatnonzero(np.diff(cuts))
        low[hit] = np.fmin(low[hit], np.fmin.reduceat(values[:, 0], cuts[hit]))
        high[hit] = np.fmax(high[hit], np.fmax.reduceat(values[:, -1], cuts[hit]))
    rows = np.column_stack([edges[:-1], edges[1:] - 1])
    return rows.ravel(), np.column_stack([low, high]).ravel()


def _pieces(first: int, end: int, level: int) -> Iterator[tuple[int, int, int]]:
    """Levels, and ranges of their rows, that cover these rows of the stream exactly."""
    size = FACTOR**level
    start, stop = -(-first // size), end // size
    if level and start >= stop:
        yield from _pieces(first, end, level - 1)
        return
    for piece in range(start, stop, _PIECE_ROWS):
        yield level, piece, min(piece + _PIECE_ROWS, stop)
    if level:
        yield from _pieces(first, start * size, level - 1)
        yield from _pieces(stop * size, end, level - 1)
