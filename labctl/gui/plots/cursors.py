"""Two cursors that are dragged along a plot's data, and what they and the mouse point at."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt

from labctl.core.plots import Axis, Bars, Plot, Tiles
from labctl.core.units import format_quantity

from ..theme import COLOURS
from .series_artists import Artist


class PickedPoint(NamedTuple):
    """The position of a data point on the axes."""

    x: float
    y: float
    value: float | None
    series: int


def nearest(
    artists: Sequence[Artist], box: Any, x: float, y: float, pull: float = 1.0
) -> PickedPoint | None:
    """Find the nearest point on the screen. With a small `pull`, the height only breaks ties.

    A fit is ignored, so that it is never read off as a measurement.
    """
    width, height = box.viewPixelSize()
    best, found = math.inf, None
    has_data = any(len(artist.points.x) for artist in artists if not artist.is_guide)
    for number, artist in enumerate(artists):
        if artist.is_guide and has_data:
            continue
        xs, ys, values = artist.points
        distances = np.hypot((xs - x) / width, pull * (ys - y) / height)
        if np.isfinite(distances).any() and distances[n := np.nanargmin(distances)] < best:
            best = distances[n]
            found = PickedPoint(xs[n], ys[n], None if values is None else values[n], number)
    return found


def describe(pick: PickedPoint, plot: Plot) -> str:
    series = plot.series[pick.series]
    across = _text(_value(pick.x, plot.x), plot.x)
    if isinstance(series, Bars):
        across = "".join(series.names[(n := round(pick.x)) : n + 1])
    text = f"{across}, {_text(_value(pick.y, plot.y), plot.y, 5)}"
    if pick.value is None:
        return text
    if not math.isfinite(pick.value):
        return f"{text}: no value"
    if isinstance(series, Tiles) and 0 <= pick.value < len(series.names):
        return f"{text}: {series.names[int(pick.value)]}"
    return f"{text}: {pick.value:.7g}"


def _value(place: float, axis: Axis) -> float:
    return float(10**place if axis.log else place)


def _text(value: float, axis: Axis, digits: int = 8) -> str:
    return format_quantity(value, axis.unit, digits)


class Cursors:
    def __init__(self, box: Any, artists: Sequence[Artist], moved: Callable[[], None]) -> None:
        self._box, self._artists, self._moved = box, artists, moved
        self.picks: list[PickedPoint | None] = [None, None]
        self.lines, self._dots = [], []
        (left, right), (_, top) = box.viewRange()
        pen = pg.mkPen(COLOURS["warning"], style=Qt.PenStyle.DashLine)
        for n, name in enumerate("AB"):
            line = pg.InfiniteLine(
                left + (right - left) * (n + 1) / 3,
                movable=True,
                pen=pen,
                hoverPen=pg.mkPen(COLOURS["warning"], width=3),
                label=name,
                labelOpts={"position": 0.94, "color": COLOURS["warning"]},
            )
            line.setCursor(Qt.CursorShape.SizeHorCursor)
            line.sigDragged.connect(lambda line, n=n: self._follow(n))
            dot = pg.ScatterPlotItem(size=11, pen=pg.mkPen(COLOURS["warning"], width=2), brush=None)
            for item in (line, dot):
                item.setZValue(10)
                box.addItem(item, ignoreBounds=True)
            self.lines.append(line)
            self._dots.append(dot)
            self._put(n, nearest(artists, box, line.value(), top, 1e-3))
        self._next = 0

    def place(self, x: float, y: float) -> None:
        """Each click takes the other cursor to the nearest point."""
        self._put(self._next, nearest(self._artists, self._box, x, y))
        self._next = 1 - self._next
        self._moved()

    def refresh(self) -> None:
        for n in range(2):
            self._follow(n)

    def reading(self, plot: Plot) -> str:
        a, b = self.picks
        if a is None or b is None:
            return "There is no data for the cursors."
        dx = _text(_value(b.x, plot.x) - _value(a.x, plot.x), plot.x, 5)
        dy = _text(_value(b.y, plot.y) - _value(a.y, plot.y), plot.y, 5)
        return f"A  {describe(a, plot)}     B  {describe(b, plot)}\nΔ  {dx}, {dy}"

    def remove(self) -> None:
        for item in (*self.lines, *self._dots):
            self._box.removeItem(item)

    def _follow(self, n: int) -> None:
        """A line that is dragged keeps to its branch of the data."""
        height = pick.y if (pick := self.picks[n]) else 0.0
        self._put(n, nearest(self._artists, self._box, self.lines[n].value(), height, 0.05))
        self._moved()

    def _put(self, n: int, pick: PickedPoint | None) -> None:
        self.picks[n] = pick
        self._dots[n].setVisible(pick is not None)
        if pick:
            self.lines[n].setValue(pick.x)
            self._dots[n].setData([pick.x], [pick.y])
