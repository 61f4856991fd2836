"""The last moments of the response, as they stream in."""

from collections.abc import Iterable

import numpy as np
import pyqtgraph as pg

from labctl.core.events import Block
from labctl.core.plots import Axis

from .canvas import canvas, label_axis
from .theme import COLOURS

_SAMPLES = 2400
STREAMS = ("envelope", "signal")


class Scope:
    def __init__(self) -> None:
        self.canvas = canvas()
        self._item = self.canvas.getPlotItem()
        self._item.setMouseEnabled(x=False, y=False)
        self._item.hideButtons()
        self._item.hideAxis("bottom")
        self._item.setXRange(0, _SAMPLES, padding=0)
        label_axis(self._item, "left", Axis("", "V"))
        self._curve = pg.PlotCurveItem(pen=COLOURS["good"], skipFiniteCheck=True)
        self._item.addItem(self._curve)
        self.reset()

    def reset(self) -> None:
        self.volts = np.empty(0, np.float32)
        self._span = (0.0, 0.0)
        self._curve.setData(self.volts)

    def extend(self, blocks: Iterable[Block]) -> None:
        pieces = [
            columns["volts"] if "volts" in columns else np.hypot(columns["x"], columns["y"])
            for columns in (block.columns for block in blocks)
        ]
        if pieces:
            self.volts = np.concatenate([self.volts, *pieces])[-_SAMPLES:]
            self._curve.setData(self.volts)
            # The range only grows during a run, so the trace holds still and can be compared.
            low, high = float(self.volts.min()), float(self.volts.max())
            if low < self._span[0] or high > self._span[1]:
                self._span = min(1.1 * low, self._span[0]), max(1.1 * high, self._span[1])
                self._item.setYRange(*self._span, padding=0)
