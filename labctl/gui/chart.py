"""Draws one Plot."""

import html
from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QSizePolicy, QVBoxLayout, QWidget

from labctl.core.plots import Bars, Image, Line, Plot, Points, Series

from .canvas import canvas, label_axis
from .theme import COLOURS, SERIES


def _heading(plot: Plot) -> str:
    """The title, then the legend: up there it never covers data."""
    parts = [f"<b>{html.escape(plot.title)}</b>"]
    for n, series in enumerate(plot.series):
        if series.label and len(plot.series) > 1:
            guide = isinstance(series, Line) and series.guide
            colour = COLOURS["quiet"] if guide else SERIES[n % len(SERIES)]
            parts.append(f'<span style="color:{colour}">{html.escape(series.label)}</span>')
    return "&nbsp;&nbsp; ".join(parts)


class Chart(QWidget):
    def __init__(self, plot: Plot) -> None:
        super().__init__()
        # Charts share their grid equally, whatever their titles and ticks ask for.
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.heading = QLabel(textFormat=Qt.TextFormat.RichText)
        self.heading.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.canvas = canvas()
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(2)
        column.addWidget(self.heading)
        column.addWidget(self.canvas, 1)
        self.item = self.canvas.getPlotItem()
        label_axis(self.item, "bottom", plot.x)
        label_axis(self.item, "left", plot.y)
        self.item.setLogMode(plot.x.log, plot.y.log)
        self.drawn = [self._add(n, series, plot) for n, series in enumerate(plot.series)]

    def draw(self, plot: Plot) -> None:
        self.heading.setText(_heading(plot))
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
                case Image(values) if np.size(values):
                    drawn.setImage(np.nan_to_num(np.asarray(values, float)))
                    drawn.setPos(-0.5, -0.5)

    def _add(self, number: int, series: Series, plot: Plot) -> list[Any]:
        item, colour = self.item, SERIES[number % len(SERIES)]
        match series:
            case Line(guide=True):
                pen = pg.mkPen(COLOURS["text"], style=Qt.PenStyle.DashLine)
                return [item.plot(pen=pen, connect="finite", antialias=True)]
            case Line():
                return [item.plot(pen=pg.mkPen(colour, width=2), connect="finite")]
            case Points():
                bars = item.plot(pen=pg.mkPen(colour), connect="pairs")
                style = {"symbol": "o", "symbolSize": 5, "symbolPen": None, "symbolBrush": colour}
                return [item.plot(pen=None, **style), bars]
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
