"""Stops a run whose response is too large, or more than the input can take."""

import numpy as np

from labctl.bench import Setup
from labctl.core.arrays import Columns, Counts
from labctl.core.errors import Tripped
from labctl.core.units import format_quantity

_RAILS = np.iinfo(np.int16)


class ResponseTrip:
    def __init__(self, setup: Setup, armed: bool) -> None:
        self._setup, self._armed, self._level = setup, armed, setup.trip_level
        self._feedthrough: float = getattr(setup, "feedthrough", 0.0)
        self.drive = 0.0
        """The peak of what is playing."""

    def check_overload(self, counts: Counts) -> None:
        if self._armed and (counts.min() == _RAILS.min or counts.max() == _RAILS.max):
            raise Tripped(
                "the input is overloaded, so the drive was stopped. Lower the drive or the "
                "readout's gain, or raise input_range."
            )

    def check_rows(self, stream: str, columns: Columns) -> None:
        if stream == "envelope":
            self.check_volts(float(np.hypot(columns["x"], columns["y"]).max()))
        elif stream == "signal":
            self.check_volts(float(np.abs(columns["volts"]).max()))

    def check_volts(self, volts: float) -> None:
        if self._armed and volts > self._level + self._feedthrough * self.drive:
            seen, level = (format_quantity(value, "V", digits=3) for value in (volts, self._level))
            by_travel = self._level != self._setup.limits.response
            limit = f"{self._setup.travel_limit:.0%} of the gap, or {level}" if by_travel else level
            raise Tripped(
                f"the response reached {seen}, beyond {limit}, so the drive was stopped. If "
                "feedthrough makes up much of that, state it in the set-up."
            )
