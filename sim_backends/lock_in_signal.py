"""Follows the generator's sine through the device and into the lock-in's filter."""

import math
from collections.abc import Callable

import numpy as np

from labctl.core.arrays import Floats
from labctl.core.errors import InstrumentError

_ORDER = 4
# Time constants that a filter of this order needs to settle to 0.1%.
TIME_CONSTANTS_TO_SETTLE = 13.1
# The world's readout is one sample late, and the lock-in's phase is set to take that out.
_DELAY_SAMPLES = 1


class SinePath:
    def __init__(self) -> None:
        self.frequency = 1000.0
        self.amplitude: float | None = None
        self.time_constant = 1e-3
        self.order = _ORDER
        self.synchronised = True
        self.input_peak = 0.0
        self._phase = 0.0
        self._stages = np.zeros(_ORDER, complex)

    @property
    def playing(self) -> bool:
        return self.amplitude is not None

    @property
    def memory(self) -> float:
        return 2 * TIME_CONSTANTS_TO_SETTLE * self.time_constant if self.playing else 0.0

    @property
    def response(self) -> complex:
        return complex(self._stages[self.order - 1])

    def play(
        self, volts: Floats, gain: float, rate: float, respond: Callable[[Floats, float], Floats]
    ) -> None:
        """Add the sine to the first row of `volts`, and filter the device's answer."""
        cycles, count = self.frequency / rate, volts.shape[1]
        if cycles > 0.25:
            raise InstrumentError("the simulation reaches only a quarter of the sample rate")
        step = math.tau * cycles
        phase = self._phase + step * np.arange(count)
        self._phase = (self._phase + step * count) % math.tau
        # The device is simulated in held samples; these have the smooth sine as their fundamental.
        volts[0] += gain * (self.amplitude or 0.0) / np.sinc(cycles) * np.sin(phase + step / 2)
        readout = respond(volts, rate)
        self.input_peak = float(np.abs(readout).max())
        mixed = 2j * readout * np.exp(-1j * (phase - _DELAY_SAMPLES * step))
        self._filter(mixed, 1 / (rate * self.time_constant))

    def _filter(self, mixed: Floats, dt: float) -> None:
        """Equal first-order stages: after t, stage k holds t^k exp(-t) / k! of an input."""
        span, ages = dt * len(mixed), dt * (np.arange(len(mixed), 0, -1) - 0.5)
        passed_on = [span**k * math.exp(-span) / math.factorial(k) for k in range(_ORDER)]
        self._stages = np.convolve(self._stages, passed_on)[:_ORDER]
        weighted = dt * np.exp(-ages) * mixed
        for k in range(_ORDER):
            self._stages[k] += weighted.sum()
            weighted *= ages / (k + 1)
