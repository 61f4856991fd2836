"""The last hour of the bench's readings, in a fixed amount of memory."""

import time
from collections import defaultdict, deque
from collections.abc import Mapping

import numpy as np

from labctl.core.events import READING_UNITS
from labctl.core.plots import Axis, Line, Plot

_SECONDS = 3600
_QUANTITIES = ("bias", "pressure", "temperature")


class History:
    def __init__(self) -> None:
        self._latest: dict[str, float] = {}
        self._rows: dict[str, deque[tuple[float, float]]]
        self._rows = defaultdict(lambda: deque(maxlen=_SECONDS))

    def hear(self, readings: Mapping[str, float]) -> None:
        self._latest |= readings

    def tick(self) -> None:
        """To be called once a second."""
        for quantity in self._latest.keys() & _QUANTITIES:
            self._rows[quantity].append((time.monotonic(), self._latest[quantity]))

    def plots(self) -> list[Plot]:
        plots = []
        for quantity in filter(self._rows.__contains__, _QUANTITIES):
            times, values = np.array(self._rows[quantity]).T
            line, unit = Line(times - times[-1], values), READING_UNITS[quantity]
            plots.append(Plot(quantity.capitalize(), [line], Axis("Time", "s"), Axis("", unit)))
        return plots
