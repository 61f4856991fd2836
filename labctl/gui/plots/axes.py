"""An axis whose ticks stay readable for nanometres, for decades, and for 189.1456 kHz."""

import html
import math
from collections.abc import Sequence
from typing import Any

import pyqtgraph as pg
from qtpy.QtCore import Qt
from qtpy.QtGui import QFontMetrics, QPainter

from labctl.core.plots import Axis
from labctl.core.units import display_unit

from ..theme import COLOURS

Ticks = list[tuple[float, list[float]]]
_SLANT = math.radians(35)
_LONGEST_NAME = 110


class UnitAxis(pg.AxisItem):  # type: ignore[misc]
    def __init__(self, side: str) -> None:
        self._axis, self._factor, self._caption = Axis(), 1.0, ""
        self._names: Sequence[str] = ()
        self._slanted_height = 0
        super().__init__(side, pen=COLOURS["line"], textPen=COLOURS["quiet"])
        self.setTickPen(COLOURS["faint"])
        self.setStyle(maxTickLevel=0)
        self.enableAutoSIPrefix(False)

    def describe(self, axis: Axis) -> None:
        # Otherwise the ticks would be laid out anew in every frame.
        if axis != self._axis:
            self._axis = axis
            self.setRange(*self.range)

    def name_places(self, names: Sequence[str]) -> None:
        """The places 0, 1, 2 and so on stand for these categories."""
        if list(names) != self._names:
            self._names, self.picture = list(names), None
            self._slant_if_crowded()

    def resizeEvent(self, event: object = None) -> None:
        super().resizeEvent(event)
        self._slant_if_crowded()

    def drawPicture(self, painter: QPainter, axis: Any, ticks: Any, texts: Any) -> None:
        super().drawPicture(painter, axis, ticks, [] if self._slanted_height else texts)
        if not self._slanted_height:
            return
        (low, high), metrics = self.range, painter.fontMetrics()
        for place in self.tickValues(low, high, self.width())[0][1]:
            x = (place - low) / (high - low) * self.width()
            room = min(_LONGEST_NAME, round((x + self.x()) / math.cos(_SLANT)))
            name = metrics.elidedText(self._names[round(place)], Qt.TextElideMode.ElideRight, room)
            painter.save()
            painter.translate(x + 4, 11)
            painter.rotate(-math.degrees(_SLANT))
            painter.drawText(-metrics.horizontalAdvance(name), 0, name)
            painter.restore()

    def boundingRect(self) -> Any:
        """pyqtgraph drops a label that reaches beyond it, as those at the ends do."""
        across, up = (40, 0) if self.orientation == "bottom" else (0, 8)
        return super().boundingRect().adjusted(-across, -up, across, up)

    def _slant_if_crowded(self) -> None:
        if self._names:
            metrics = QFontMetrics(self.font())
            widest = max(map(metrics.horizontalAdvance, self._names[:200]))
            is_crowded = widest > 17 and widest + 6 > self.width() / len(self._names)
            height = is_crowded * round(min(widest, _LONGEST_NAME) * math.sin(_SLANT) + 14)
            if height != self._slanted_height:
                self._slanted_height = height
                self.setHeight(height + 20 * self.label.isVisible() if height else None)

    def setRange(self, low: float, high: float) -> None:
        axis = self._axis
        shown = (1.0, axis.unit) if axis.log else display_unit(max(-low, high), axis.unit)
        self._factor, unit = shown
        caption = f"{axis.label} ({unit})" if axis.label and unit else axis.label or unit
        if caption != self._caption:
            self._caption = caption
            self.setLabel(html.escape(caption), color=COLOURS["quiet"])
        super().setRange(low, high)

    def _updateHeight(self) -> None:
        """pyqtgraph leaves a line's gap above the caption, which a small plot cannot spare."""
        super()._updateHeight()
        if self.isVisible() and self.label.isVisible():
            height = self.maximumHeight() - 7
            self.setMinimumHeight(height)
            self.setMaximumHeight(height)

    def tickValues(self, low: float, high: float, pixels: float) -> Ticks:
        low, high = sorted((low, high))
        if not low < high:
            return []
        if self._names:
            every = math.ceil((high - low) * 18 / max(pixels, 1))
            return [(1, [n for n in range(0, len(self._names), every) if low <= n <= high])]
        if self._axis.log and high - low > 0.6:
            room = max(pixels // (50 if self.orientation == "bottom" else 22), 1)
            digits = (1,) if 3 * (high - low) > room and high - low > 1.2 else (1, 2, 5)
            powers = range(math.floor(low), math.ceil(high), math.ceil((high - low) / room))
            places = [power + math.log10(digit) for power in powers for digit in digits]
            return [(1, [place for place in places if low <= place <= high])]
        if self._axis.log:
            step, values = self._even_ticks(10**low, 10**high, pixels)
            return [(step, [math.log10(value) for value in values if value > 0])]
        step, values = self._even_ticks(low * self._factor, high * self._factor, pixels)
        return [(step, [value / self._factor for value in values])]

    def tickStrings(self, places: list[float], *_: Any) -> list[str]:
        if self._names:
            return [self._names[round(place)] for place in places]
        return [_number(10**p if self._axis.log else p * self._factor) for p in places]

    def _even_ticks(self, low: float, high: float, pixels: float) -> tuple[float, list[float]]:
        """Choose ticks in steps of 1, 2 or 5, as close together as their labels allow."""
        if not (low < high and math.isfinite(high - low)):
            return 1, []
        decade = 10.0 ** math.floor(math.log10((high - low) / 20))
        found: tuple[float, list[float]] = 1, []
        for step in (decade * multiple for multiple in (1, 2, 5, 10, 20, 50, 100, 200)):
            values = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
            if len(values) < 2:
                # One tick gives no scale, so the last step's first and last must do.
                return found[0], found[1][:: max(len(found[1]) - 1, 1)]
            found, apart = (step, values), step / (high - low) * pixels
            if apart >= pixels / 10 and apart >= self._room_for(values):
                break
        return found

    def _room_for(self, values: list[float]) -> int:
        if self.orientation != "bottom":
            return 17
        return 7 * max(len(_number(value)) for value in values) + 22


def _number(value: float) -> str:
    value = float(f"{value:.11g}")
    if value == 0 or 1e-4 <= abs(value) < 1e6:
        return f"{value:.11g}"
    digits, power = f"{value:.10e}".split("e")
    return f"{digits.rstrip('0').rstrip('.')}e{int(power)}"
