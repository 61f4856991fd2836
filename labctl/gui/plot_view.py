"""Draws a result's plots, reusing what is on screen from frame to frame."""

import html
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt

from labctl.core.plots import Axis, Bars, Image, Line, Plot, Points, Series

from .theme import COLOURS, SERIES

_UNPREFIXED = ("", "%", "deg")


def styled_plot(layout: Any, row: int = 0, column: int = 0) -> Any:
    item = layout.addPlot(row, column, enableMenu=False)
    item.showGrid(x=True, y=True, alpha=0.25)
    for side in ("left", "bottom"):
        axis = item.getAxis(side)
        axis.setPen(COLOURS["line"])
        axis.setTickPen("#56637a")
        axis.setTextPen(COLOURS["quiet"])
        axis.setStyle(maxTickLevel=0)
    return item


def label_axis(item: Any, side: str, axis: Axis) -> None:
    drawn = item.getAxis(side)
    # pyqtgraph would make "nkg" of a mass, so that is drawn in grams.
    unit, scale = ("g", 1000.0) if axis.unit == "kg" else (axis.unit, 1.0)
    drawn.enableAutoSIPrefix(unit not in _UNPREFIXED)
    drawn.setScale(scale)
    drawn.setLabel(html.escape(axis.label), units=html.escape(unit), color=COLOURS["quiet"])
    drawn.showLabel(bool(axis.label or unit))
    if axis.span:
        (item.setXRange if side == "bottom" else item.setYRange)(*axis.span, padding=0.02)


class PlotView(pg.GraphicsLayoutWidget):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.setBackground(COLOURS["panel"])
        self.charts: list[_Chart] = []
        self._shape: list[object] = []

    def say(self, text: str) -> None:
        """Show a sentence in place of plots."""
        self._reset([])
        self.addLabel(html.escape(text), color=COLOURS["quiet"], size="11pt")

    def draw(self, plots: Sequence[Plot]) -> None:
        shape: list[object] = [(p.x, p.y, [(type(s), s.label) for s in p.series]) for p in plots]
        if shape != self._shape:
            self._reset(shape)
            columns = 1 if len(plots) < 3 else math.ceil(math.sqrt(len(plots)))
            for n, plot in enumerate(plots):
                self.charts.append(_Chart(styled_plot(self, *divmod(n, columns)), plot))
                self.ci.layout.setColumnStretchFactor(n % columns, 1)
        for chart, plot in zip(self.charts, plots, strict=True):
            chart.update(plot)

    def _reset(self, shape: list[object]) -> None:
        self.clear()
        for column in range(self.ci.layout.columnCount()):
            self.ci.layout.setColumnStretchFactor(column, 0)
        self.charts, self._shape = [], shape


class _Chart:
    def __init__(self, item: Any, plot: Plot) -> None:
        self.item = item
        self.title = ""
        label_axis(item, "bottom", plot.x)
        label_axis(item, "left", plot.y)
        if len(plot.series) > 1 and any(series.label for series in plot.series):
            item.addLegend(offset=(-8, 8), labelTextColor=COLOURS["text"], verSpacing=-6)
        self.drawn = [self._add(n, series, plot) for n, series in enumerate(plot.series)]

    def update(self, plot: Plot) -> None:
        if plot.title != self.title:
            self.title = plot.title
            self.item.setTitle(html.escape(plot.title), color=COLOURS["text"], size="10pt")
            # Otherwise a longer title would widen its column.
            self.item.titleLabel.setMinimumWidth(0)
        for (drawn, *extras), series in zip(self.drawn, plot.series, strict=True):
            match series:
                case Line(x, y) | Points(x, y):
                    x, y = np.asarray(x, float), np.asarray(y, float)
                    drawn.setData(x, y)
                    if isinstance(series, Points) and series.low is not None:
                        low, high = np.asarray(series.low, float), np.asarray(series.high, float)
                        extras[0].setData(np.repeat(x, 2), np.column_stack([low, high]).ravel())
                case Bars(names, heights):
                    drawn.setOpts(x=np.arange(len(names)), height=np.nan_to_num(heights))
                    self.item.getAxis("bottom").setTicks([list(enumerate(names))])
                case Image(values):
                    drawn.setImage(np.nan_to_num(np.asarray(values, float)))
                    drawn.setPos(-0.5, -0.5)

    def _add(self, number: int, series: Series, plot: Plot) -> list[Any]:
        item, colour = self.item, SERIES[number % len(SERIES)]
        name = html.escape(series.label) or None
        match series:
            case Line(guide=True):
                pen = pg.mkPen(COLOURS["text"], style=Qt.PenStyle.DashLine)
                return [item.plot(pen=pen, name=name, connect="finite", antialias=True)]
            case Line():
                return [item.plot(pen=pg.mkPen(colour, width=2), name=name, connect="finite")]
            case Points():
                bars = item.plot(pen=pg.mkPen(colour), connect="pairs")
                style = {"symbol": "o", "symbolSize": 5, "symbolPen": None, "symbolBrush": colour}
                return [item.plot(pen=None, name=name, **style), bars]
            case Bars():
                drawn = pg.BarGraphItem(x=[0], height=[0], width=0.7, brush=colour, pen=colour)
                item.showGrid(x=False)
            case Image():
                drawn = pg.ImageItem(axisOrder="row-major", colorMap=pg.colormap.get("inferno"))
                item.invertY()
                item.setAspectLocked()
                item.showGrid(x=False, y=False)
                item.showAxis("left", bool(plot.y.label))
                item.showAxis("bottom", bool(plot.x.label))
        item.addItem(drawn)
        return [drawn]
