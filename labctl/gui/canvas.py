"""A pyqtgraph widget in the window's colours."""

import html
import math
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


def _log_ticks(low: float, high: float, *_: object) -> list[tuple[float, list[float]]]:
    """In decades. pyqtgraph labels every digit, and those labels overlap."""
    digits = (1,) if high - low > 3.5 else (1, 2, 5) if high - low > 0.8 else range(1, 10)
    powers = range(math.floor(low), math.ceil(high), math.ceil((high - low) / 8 + 1e-9))
    return [(1, [power + math.log10(digit) for power in powers for digit in digits])]


def _log_labels(values: list[float], *_: object) -> list[str]:
    return [f"{10**value:.6g}" for value in values]


def label_axis(item: Any, side: str, axis: Axis) -> None:
    drawn = item.getAxis(side)
    # pyqtgraph would make "nkg" of a mass, so that is drawn in grams.
    unit, scale = ("g", 1000.0) if axis.unit == "kg" else (axis.unit, 1.0)
    drawn.enableAutoSIPrefix(unit not in _UNPREFIXED and not axis.log)
    drawn.logTickValues, drawn.logTickStrings = _log_ticks, _log_labels
    drawn.setScale(scale)
    drawn.setLabel(html.escape(axis.label), units=html.escape(unit), color=COLOURS["quiet"])
    drawn.showLabel(bool(axis.label or unit))
    if axis.span:
        (item.setXRange if side == "bottom" else item.setYRange)(*axis.span, padding=0.02)
