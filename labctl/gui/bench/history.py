"""The last hour of the bench's readings, in a fixed amount of memory."""

import time
from collections import defaultdict, deque
from collections.abc import Mapping

import numpy as np

from labctl.bench import Channel
from labctl.core.plots import Axis, Line, Plot

_SECONDS = 3600


class History:
    def __init__(self, channels: Mapping[str, Channel]) -> None:
        self._units = {name: each.unit for name, each in channels.items() if each.is_monitored}
        self._latest: dict[str, float] = {}
        self._rows: dict[str, deque[tuple[float, float]]]
        self._rows = defaultdict(lambda: deque(maxlen=_SECONDS))

    def hear(self, readings: Mapping[str, float]) -> None:
        self._latest |= readings

    def tick(self) -> None:
        """Call this once a second."""
        for quantity in self._latest.keys() & self._units.keys():
            self._rows[quantity].append((time.monotonic(), self._latest[quantity]))

    def plots(self) -> list[Plot]:
        plots = []
        for quantity in filter(self._rows.__contains__, self._units):
            times, values = np.array(self._rows[quantity]).T
            line, unit = Line(times - times[-1], values), self._units[quantity]
            plots.append(Plot(quantity.capitalize(), [line], Axis("Time", "s"), Axis("", unit)))
        return plots
