"""Series that show a value as a colour: images, wafer maps and the maps of scans."""

from functools import cache
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from qtpy.QtCore import QRectF

from labctl.core.arrays import Floats
from labctl.core.plots import Axis, Image, Plot, Tiles, tile_grid
from labctl.report.colour_scales import ScaledTiles, levels_of

from ..theme import COLOURS
from .axes import Ruler
from .marks import Mark, Spots
from .thinning import floats, placed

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


class ColourBar:
    def __init__(self, item: Any, colours: str) -> None:
        self._ruler, self._image = Ruler("right"), pg.ImageItem(axisOrder="row-major")
        self._image.setImage(_ramp(colours)[:, None], autoLevels=False)
        self._box = pg.ViewBox(enableMouse=False, enableMenu=False, defaultPadding=0)
        self._box.setFixedWidth(10)
        self._box.addItem(self._image)
        item.layout.setColumnFixedWidth(3, 8)
        item.layout.addItem(self._box, 2, 4)
        item.layout.addItem(self._ruler, 2, 5)

    def show(self, caption: Axis, low: float, high: float) -> None:
        self._ruler.describe(caption)
        if [low, high] != self._ruler.range:
            self._ruler.setRange(low, high)


class ImageMark(Mark):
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
        self.spots = Spots(columns.ravel(), rows.ravel(), values.ravel())
        self.reach = Spots(*(floats([-0.5, count - 0.5]) for count in values.shape[::-1]))


class TilesMark(Mark):
    colours = "viridis"

    def __init__(self) -> None:
        squares = pg.ScatterPlotItem(symbol="s", size=11, pen=None)
        joints = pg.PlotCurveItem(pen=COLOURS["panel"])
        super().__init__(pg.ImageItem(axisOrder="row-major"), squares, joints)
        self.levels = 0.0, 1.0

    def draw(self, series: Tiles, plot: Plot) -> None:
        x, y, values = placed(series.x, plot.x), placed(series.y, plot.y), floats(series.values)
        x, y, values = (each[np.isfinite(x + y)] for each in (x, y, values))
        self.spots = self.reach = Spots(x, y, values)
        self.levels = series.levels if isinstance(series, ScaledTiles) else levels_of(values)
        is_grid = 0 < len(np.unique(x)) * len(np.unique(y)) <= _SPARSEST_GRID * len(x)
        image, squares, joints = self.items
        joints.clear()
        image.setVisible(is_grid)
        squares.setVisible(not is_grid)
        if is_grid:
            across, up, grid = tile_grid(series, plot.x.log, plot.y.log)
            self._draw_grid(self._colours(grid, series), placed(across, plot.x), placed(up, plot.y))
        elif len(x):
            colours = self._colours(values, series).tolist()
            squares.setData(x, y, brush=[_brush(*colour) for colour in colours])
            self.reach = Spots(_with_margin(x), _with_margin(y))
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
        self.reach = Spots(across, up)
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
    """NaN is transparent."""
    known = np.isfinite(values)
    shares = (np.where(known, values, levels[0]) - levels[0]) / (levels[1] - levels[0])
    colours: Colours = _ramp(name)[(255 * shares).astype(int)]
    colours[~known] = 0
    return colours


@cache
def _ramp(name: str) -> Colours:
    return np.asarray(pg.colormap.get(name).getLookupTable(nPts=256, alpha=True), np.uint8)


@cache
def _brush(*rgba: int) -> Any:
    return pg.mkBrush(*rgba)
