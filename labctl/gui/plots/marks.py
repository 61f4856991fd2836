"""How each kind of series is drawn, and where its data points lie."""

from typing import Any, NamedTuple

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt

from labctl.core.arrays import Floats
from labctl.core.plots import Bars, Line, Plot, Points, Series

from ..theme import COLOURS, series_colour
from .thinning import floats, placed

# Qt paints a thick or smooth line many times more slowly than a hairline.
_MOST_THICK = 1000
_MOST_SWINGS = 25


class Spots(NamedTuple):
    """Data points, as `placed` on the axes. A map's have values."""

    x: Floats
    y: Floats
    values: Floats | None = None


class Mark:
    def __init__(self, *items: Any) -> None:
        self.items = items
        self.spots = Spots(np.empty(0), np.empty(0))
        self.reach = self.spots
        """All that must be in view, which may be more than the spots."""

    def draw(self, series: Any, plot: Plot) -> None:
        raise NotImplementedError


def colour_of(series: Series, number: int) -> str:
    return COLOURS["text"] if isinstance(series, Line) and series.guide else series_colour(number)


class LineMark(Mark):
    def __init__(self, colour: str) -> None:
        super().__init__(pg.PlotCurveItem(connect="finite"), _dots(colour))
        self._colour = colour

    def draw(self, series: Line, plot: Plot) -> None:
        self.spots = self.reach = x, y, _ = Spots(
            placed(series.x, plot.x), placed(series.y, plot.y)
        )
        height = np.fmax.reduce(y, initial=-np.inf) - np.fmin.reduce(y, initial=np.inf)
        is_short = len(x) <= _MOST_THICK and np.nansum(abs(np.diff(y))) <= _MOST_SWINGS * height
        pen = pg.mkPen(self._colour, width=2 if is_short and not series.guide else 1)
        if series.guide:
            pen.setStyle(Qt.PenStyle.DashLine)
        curve, dots = self.items
        # Separate segments paint far faster than one thick path that crosses itself.
        curve.setSegmentedLineMode("on" if pen.width() > 1 else "off")
        curve.setData(x, y, pen=pen, connect="finite", antialias=bool(is_short))
        # A point with no neighbour makes no line.
        there = np.pad(np.isfinite(x + y), 1)
        alone = there[1:-1] & ~there[:-2] & ~there[2:]
        if alone.any() or len(dots.data):
            dots.setData(x[alone], y[alone])


class PointsMark(Mark):
    def __init__(self, colour: str) -> None:
        super().__init__(_dots(colour), pg.PlotCurveItem(pen=colour))

    def draw(self, series: Points, plot: Plot) -> None:
        self.spots = self.reach = x, y, _ = Spots(
            placed(series.x, plot.x), placed(series.y, plot.y)
        )
        dots, bars = self.items
        there = np.isfinite(x + y)
        dots.setData(x[there], y[there], size=5 if len(x) < 1000 else 3)
        if series.low is None or series.high is None:
            bars.clear()
            return
        ends = np.column_stack([placed(series.low, plot.y), placed(series.high, plot.y)])
        there &= np.isfinite(ends).all(1)
        bars.setData(np.repeat(x[there], 2), ends[there].ravel(), connect="pairs")
        self.reach = Spots(x, np.concatenate([y, ends.ravel()]))


class BarsMark(Mark):
    def __init__(self, colour: str) -> None:
        super().__init__(pg.BarGraphItem(x=[0], height=[0], width=0.7, brush=colour, pen=colour))

    def draw(self, series: Bars, plot: Plot) -> None:
        group = [each for each in plot.series if isinstance(each, Bars)]
        width, turn = 0.7 / len(group), next(n for n, each in enumerate(group) if each is series)
        tops = placed(series.heights, plot.y)
        x = np.arange(len(tops)) + width * (turn + 0.5) - 0.35
        every = np.concatenate([placed(each.heights, plot.y) for each in group])
        base = np.fmin.reduce(every, initial=np.inf) - 0.5 if plot.y.log else 0.0
        there = np.isfinite(tops)
        self.items[0].setVisible(bool(there.any()))
        if there.any():
            self.items[0].setOpts(x=x[there], y0=base, height=tops[there] - base, width=width)
        self.spots = Spots(x, tops)
        self.reach = Spots(floats([-0.5, len(x) - 0.5]), np.append(tops, base))


def _dots(colour: str) -> Any:
    return pg.ScatterPlotItem(size=5, pen=None, brush=colour)
