"""Cuts a plot down to what a screen can show, so that painting costs the same for any length."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from labctl.core.arrays import Floats
from labctl.core.plots import Axis, Image, Line, Plot, Points, Series

Indices = NDArray[np.intp]
MOST_POINTS = 4000
_BUCKETS = 800
_CELLS = 160, 100


def downsampled(plot: Plot) -> Plot:
    """Return a plot that looks the same over the spans of its axes. No peak or outlier is lost."""
    return replace(plot, series=[_downsampled(series, plot) for series in plot.series])


def floats(values: ArrayLike | None) -> Floats:
    return np.asarray(values, float).ravel()


def axis_positions(values: ArrayLike | None, axis: Axis) -> Floats:
    """Return positions along an axis. They are decades on a log axis, and NaN if there is none."""
    with np.errstate(all="ignore"):
        places = np.log10(floats(values)) if axis.log else floats(values)
    return np.where(np.isfinite(places), places, np.nan)


def _downsampled(series: Series, plot: Plot) -> Series:
    match series:
        case Line(x, y) if np.size(x) > MOST_POINTS:
            kept = _outline(floats(x), floats(y), plot.x)
            return replace(series, x=floats(x)[kept], y=floats(y)[kept])
        case Points(x, y, _, low, high) if np.size(x) > MOST_POINTS:
            kept = _one_a_cell(axis_positions(x, plot.x), axis_positions(y, plot.y), plot)
            bars = [None if end is None else floats(end)[kept] for end in (low, high)]
            return Points(floats(x)[kept], floats(y)[kept], series.label, *bars)
        case Image(values):
            return replace(series, values=np.atleast_2d(np.asarray(values, float)))
    return series


def _outline(x: Floats, y: Floats, axis: Axis) -> Indices:
    """Return the indices of each short stretch's minimum and maximum, in their order."""
    first, last = 0, len(x)
    if axis.span:
        left, right = x < axis.span[0], x > axis.span[1]
        crossing = np.flatnonzero(~(left[1:] & left[:-1] | right[1:] & right[:-1]))
        first, last = (crossing[0], crossing[-1] + 2) if len(crossing) else (0, 0)
    if last - first <= MOST_POINTS:
        return np.arange(first, last)
    # A log axis spreads the first rows over most of its width.
    shares = [0, *np.logspace(-4, 0, 9)] if axis.log else [0, 1]
    edges = np.unique(first + (np.array(shares) * (last - first)).astype(int))
    buckets = _BUCKETS // (len(shares) - 1)
    kept = [
        start + _extremes(values[start:end], buckets)
        for start, end in pairwise(edges)
        for values in ((y,) if _is_one_way(x[start:end]) else (x, y))
    ]
    return np.unique(np.concatenate([[first, last - 1], *kept]))


def _is_one_way(x: Floats) -> bool:
    return bool((x[1:] >= x[:-1]).all() or (x[1:] <= x[:-1]).all())


def _extremes(values: Floats, buckets: int) -> Indices:
    size = -(-len(values) // buckets)
    whole = len(values) - len(values) % size
    rows = values[:whole].reshape(-1, size)
    found = np.array([rows.argmin(1), rows.argmax(1)])
    # NaN and infinity win those searches, so only the rows where they did are searched again.
    not_finite = ~np.isfinite(np.take_along_axis(rows, found.T, 1)).all(1)
    again = rows[not_finite]
    known = np.isfinite(again)
    found[0, not_finite] = np.where(known, again, np.inf).argmin(1)
    found[1, not_finite] = np.where(known, again, -np.inf).argmax(1)
    places: Indices = (found + size * np.arange(len(rows))).ravel()
    rest = values[whole:]
    return np.append(places, whole + _extremes(rest, 1)) if len(rest) else places


def _one_a_cell(x: Floats, y: Floats, plot: Plot) -> Indices:
    inside = np.isfinite(x + y)
    for places, axis in ((x, plot.x), (y, plot.y)):
        if axis.span:
            low, high = axis_positions(axis.span, axis)
            inside &= ~((places < low) | (places > high))
    shown = np.flatnonzero(inside)
    if len(shown) <= MOST_POINTS:
        return shown
    cells = tuple(
        ((places - places.min()) / (np.ptp(places) or 1) * (count - 1)).astype(int)
        for places, count in zip((x[shown], y[shown]), _CELLS, strict=True)
    )
    grid = np.full(_CELLS, -1, np.intp)
    grid[cells] = shown
    return grid[grid >= 0]
