"""A pyqtgraph widget in the window's colours."""

import html
from typing import Any

import pyqtgraph as pg

from labctl.core.plots import Axis

from .theme import COLOURS

_UNPREFIXED = ("", "%", "deg")


def canvas() -> Any:
    widget = pg.PlotWidget(background=COLOURS["panel"], enableMenu=False)
    widget.showGrid(x=True, y=True, alpha=0.25)
    for side in ("left", "bottom"):
        axis = widget.getAxis(side)
        axis.setPen(COLOURS["line"])
        axis.setTickPen("#56637a")
        axis.setTextPen(COLOURS["quiet"])
        axis.setStyle(maxTickLevel=0)
    return widget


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
