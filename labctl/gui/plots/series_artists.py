"""Draws each kind of series: lines, points, bars, images and maps."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QGuiApplication

from labctl.core.arrays import Floats
from labctl.core.plots import Axis, Bars, Image, Line, Plot, Points, Series, Tiles, tile_grid
from labctl.report.colour_scales import ScaledTiles, levels_of

from ..theme import COLOURS, series_colour
from .axes import UnitAxis
from .downsampling import axis_positions, floats

# Qt paints a thick or smooth line many times more slowly than a hairline.
_MOST_THICK = 1000
_MOST_SWINGS = 25
Colours = NDArray[np.uint8]
# Categories most often run from good to bad.
_CATEGORIES = (
    "#2f9e63",
    "#f0c64a",
    "#d9434a",
    "#3f8fe0",
    "#a56ee0",
    "#8d99a8",
    "#e0873a",
    "#3cc4c4",
)
_PIXELS = 600
_MOST_JOINTS = 40
# With more empty cells than this for each full one, the points lie on no grid.
_SPARSEST_GRID = 4


class DataPoints(NamedTuple):
    """The positions of data points on the axes. The points of a map also have values."""

    x: Floats
    y: Floats
    values: Floats | None = None


class Artist:
    is_guide = False

    def __init__(self, *items: Any) -> None:
        self.items = items
        self.points = DataPoints(np.empty(0), np.empty(0))
        self.extent = self.points
        """The points that must be in view, such as the ends of error bars."""

    def draw(self, series: Any, plot: Plot) -> None:
        raise NotImplementedError

    def _place(self, series: Line | Points, plot: Plot) -> tuple[Floats, Floats]:
        x, y = axis_positions(series.x, plot.x), axis_positions(series.y, plot.y)
        self.points = self.extent = DataPoints(x, y)
        return x, y


def colour_of(series: Series, number: int) -> str:
    return COLOURS["text"] if isinstance(series, Line) and series.guide else series_colour(number)


class LineArtist(Artist):
    def __init__(self, colour: str) -> None:
        super().__init__(pg.PlotCurveItem(connect="finite"), _dots(colour))
        self._colour = colour

    def draw(self, series: Line, plot: Plot) -> None:
        x, y = self._place(series, plot)
        height = np.fmax.reduce(y, initial=-np.inf) - np.fmin.reduce(y, initial=np.inf)
        is_short = len(x) <= _MOST_THICK and np.nansum(abs(np.diff(y))) <= _MOST_SWINGS * height
        self.is_guide = series.guide
        # A pen's width is in the screen's own pixels, however small those are.
        width = (1 if series.guide else 2) * QGuiApplication.primaryScreen().devicePixelRatio()
        pen = pg.mkPen(self._colour, width=width if is_short else 1)
        if series.guide:
            pen.setStyle(Qt.PenStyle.DashLine)
        curve, dots = self.items
        # Separate segments paint far faster than one thick path that crosses itself.
        curve.setSegmentedLineMode("on" if is_short and not series.guide else "off")
        curve.setData(x, y, pen=pen, connect="finite", antialias=bool(is_short))
        # A point with no neighbour makes no line.
        there = np.pad(np.isfinite(x + y), 1)
        alone = there[1:-1] & ~there[:-2] & ~there[2:]
        if alone.any() or len(dots.data):
            dots.setData(x[alone], y[alone])


class PointsArtist(Artist):
    def __init__(self, colour: str) -> None:
        super().__init__(_dots(colour), pg.PlotCurveItem(pen=colour))

    def draw(self, series: Points, plot: Plot) -> None:
        x, y = self._place(series, plot)
        dots, bars = self.items
        there = np.isfinite(x + y)
        dots.setData(x[there], y[there], size=5 if len(x) < 1000 else 3)
        if series.low is None or series.high is None:
            bars.clear()
            return
        ends = np.column_stack(
            [axis_positions(series.low, plot.y), axis_positions(series.high, plot.y)]
        )
        there &= np.isfinite(ends).all(1)
        bars.setData(np.repeat(x[there], 2), ends[there].ravel(), connect="pairs")
        self.extent = DataPoints(x, np.concatenate([y, ends.ravel()]))


class BarsArtist(Artist):
    def __init__(self, colour: str) -> None:
        super().__init__(pg.BarGraphItem(x=[0], height=[0], width=0.7, brush=colour, pen=colour))

    def draw(self, series: Bars, plot: Plot) -> None:
        group = [each for each in plot.series if isinstance(each, Bars)]
        width, turn = 0.7 / len(group), next(n for n, each in enumerate(group) if each is series)
        tops = axis_positions(series.heights, plot.y)
        x = np.arange(len(tops)) + width * (turn + 0.5) - 0.35
        every = np.concatenate([axis_positions(each.heights, plot.y) for each in group])
        base = np.fmin.reduce(every, initial=np.inf) - 0.5 if plot.y.log else 0.0
        there = np.isfinite(tops)
        self.items[0].setVisible(bool(there.any()))
        if there.any():
            self.items[0].setOpts(x=x[there], y0=base, height=tops[there] - base, width=width)
        self.points = DataPoints(x, tops)
        self.extent = DataPoints(floats([-0.5, len(x) - 0.5]), np.append(tops, base))


def _dots(colour: str) -> Any:
    return pg.ScatterPlotItem(size=5, pen=None, brush=colour)


class ColourBar:
    def __init__(self, item: Any, colours: str) -> None:
        self._axis, self._image = UnitAxis("right"), pg.ImageItem(axisOrder="row-major")
        self._image.setImage(_colour_table(colours)[:, None], autoLevels=False)
        self._box = pg.ViewBox(enableMouse=False, enableMenu=False, defaultPadding=0)
        self._box.setFixedWidth(10)
        self._box.addItem(self._image)
        item.layout.setColumnFixedWidth(3, 8)
        item.layout.addItem(self._box, 2, 4)
        item.layout.addItem(self._axis, 2, 5)

    def show(self, caption: Axis, low: float, high: float) -> None:
        self._axis.describe(caption)
        if [low, high] != self._axis.range:
            self._axis.setRange(low, high)


class ImageArtist(Artist):
    colours = "inferno"

    def __init__(self) -> None:
        super().__init__(pg.ImageItem(axisOrder="row-major", autoDownsample=True))
        self.levels = 0.0, 1.0

    def draw(self, series: Image, plot: Plot) -> None:
        values = np.atleast_2d(np.asarray(series.values, float))
        self.items[0].setVisible(bool(values.size))
        self.levels = levels_of(values)
        if values.size:
            self.items[0].setImage(_coloured(values, self.levels, self.colours), autoLevels=False)
            self.items[0].setPos(-0.5, -0.5)
        rows, columns = np.indices(values.shape, float)
        self.points = DataPoints(columns.ravel(), rows.ravel(), values.ravel())
        self.extent = DataPoints(*(floats([-0.5, count - 0.5]) for count in values.shape[::-1]))


class TilesArtist(Artist):
    colours = "viridis"

    def __init__(self) -> None:
        squares = pg.ScatterPlotItem(symbol="s", size=11, pen=None)
        joints = pg.PlotCurveItem(pen=COLOURS["panel"])
        super().__init__(pg.ImageItem(axisOrder="row-major"), squares, joints)
        self.levels = 0.0, 1.0

    def draw(self, series: Tiles, plot: Plot) -> None:
        x, y, values = (
            axis_positions(series.x, plot.x),
            axis_positions(series.y, plot.y),
            floats(series.values),
        )
        x, y, values = (each[np.isfinite(x + y)] for each in (x, y, values))
        self.points = self.extent = DataPoints(x, y, values)
        self.levels = series.levels if isinstance(series, ScaledTiles) else levels_of(values)
        is_grid = 0 < len(np.unique(x)) * len(np.unique(y)) <= _SPARSEST_GRID * len(x)
        image, squares, joints = self.items
        joints.clear()
        image.setVisible(is_grid)
        squares.setVisible(not is_grid)
        if is_grid:
            across, up, grid = tile_grid(series, plot.x.log, plot.y.log)
            self._draw_grid(
                self._colours(grid, series),
                axis_positions(across, plot.x),
                axis_positions(up, plot.y),
            )
        elif len(x):
            colours = self._colours(values, series).tolist()
            squares.setData(x, y, brush=[_brush(*colour) for colour in colours])
            self.extent = DataPoints(_with_margin(x), _with_margin(y))
        else:
            squares.clear()

    def _colours(self, values: Floats, series: Tiles) -> Colours:
        if not series.names:
            return _coloured(values, self.levels, self.colours)
        colours = np.zeros((*values.shape, 4), np.uint8)
        for number in range(len(series.names)):
            colours[values == number] = pg.mkColor(category_colour(number)).getRgb()
        return colours

    def _draw_grid(self, grid: Colours, across: Floats, up: Floats) -> None:
        image, _, joints = self.items
        image.setImage(grid[np.ix_(_cell_of_pixel(up), _cell_of_pixel(across))], autoLevels=False)
        image.setRect(QRectF(across[0], up[0], across[-1] - across[0], up[-1] - up[0]))
        self.extent = DataPoints(across, up)
        if max(grid.shape) <= _MOST_JOINTS:
            x = np.concatenate([np.repeat(across, 2), np.tile(across[[0, -1]], len(up))])
            y = np.concatenate([np.tile(up[[0, -1]], len(across)), np.repeat(up, 2)])
            joints.setData(x, y, connect="pairs")


def category_colour(number: int) -> str:
    return _CATEGORIES[number % len(_CATEGORIES)]


def _with_margin(places: Floats) -> Floats:
    return floats([places.min() - np.ptp(places) / 20, places.max() + np.ptp(places) / 20])


def _cell_of_pixel(edges: Floats) -> NDArray[np.intp]:
    """An image's pixels are all of one size, and cells need not be."""
    widths = np.diff(edges)
    if np.ptp(widths) < 1e-6 * widths[0]:
        return np.arange(len(widths))
    middles = edges[0] + np.ptp(edges) * (np.arange(_PIXELS) + 0.5) / _PIXELS
    return np.searchsorted(edges[1:], floats(middles))


def _coloured(values: Floats, levels: tuple[float, float], name: str) -> Colours:
    """Turn values into colours. NaN becomes transparent."""
    known = np.isfinite(values)
    shares = (np.where(known, values, levels[0]) - levels[0]) / (levels[1] - levels[0])
    colours: Colours = _colour_table(name)[(255 * shares).astype(int)]
    colours[~known] = 0
    return colours


@cache
def _colour_table(name: str) -> Colours:
    return np.asarray(pg.colormap.get(name).getLookupTable(nPts=256, alpha=True), np.uint8)


@cache
def _brush(*rgba: int) -> Any:
    return pg.mkBrush(*rgba)


def artist_for(series: Series, number: int) -> Artist:
    match series:
        case Line():
            return LineArtist(colour_of(series, number))
        case Points():
            return PointsArtist(colour_of(series, number))
        case Bars():
            return BarsArtist(colour_of(series, number))
        case Image():
            return ImageArtist()
    return TilesArtist()
