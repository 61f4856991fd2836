"""The last moments of the response, as they stream in."""

from collections.abc import Iterable

import numpy as np

from labctl.core.events import Block
from labctl.core.plots import Axis, Line, Plot

from ..plots import PlotView

_SAMPLES = 2400


class Response(PlotView):
    def __init__(self) -> None:
        super().__init__(with_tools=False)
        self.reset()

    def reset(self) -> None:
        self.volts, self._times = np.empty(0), np.empty(0)
        self._span = 0.0, 0.0
        self.say("")

    def extend(self, blocks: Iterable[Block]) -> None:
        rows = [block.columns for block in blocks]
        if not rows:
            return
        pieces = (r["volts"] if "volts" in r else np.hypot(r["x"], r["y"]) for r in rows)
        self.volts = np.concatenate([self.volts, *(p[-_SAMPLES:] for p in pieces)])[-_SAMPLES:]
        times = (columns["time"][-_SAMPLES:] for columns in rows)
        self._times = np.concatenate([self._times, *times])[-_SAMPLES:]
        if len(self.volts) < 2 or not self.isVisible():
            return
        # The range only grows during a run, so the trace holds still and can be compared.
        low, high = float(self.volts.min()), float(self.volts.max())
        if low < self._span[0] or high > self._span[1]:
            self._span = min(1.1 * low, self._span[0]), max(1.1 * high, self._span[1])
        # Waits are left out, or one long one would squeeze the drives into a corner.
        step = np.median(np.diff(self._times))
        ago = step * np.arange(1 - len(self.volts), 1)
        across = Axis("", "s", (float(f"{-step * _SAMPLES:.3g}"), 0))
        self.draw([Plot("", [Line(ago, self.volts)], across, Axis("", "V", self._span))])
