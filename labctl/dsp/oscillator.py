"""The carrier's phase as a 64-bit integer, so that it is exact at any sample, however late."""

import math
from dataclasses import dataclass

import numpy as np

from labctl.core.arrays import Floats, Integers

_TURN = 2**64


@dataclass(frozen=True)
class Oscillator:
    """phase(n) = offset + step * n, in 2^-64 turns."""

    step: int = 0
    offset: int = 0

    @property
    def cycles_per_sample(self) -> float:
        return self.step / _TURN

    def retuned(self, cycles_per_sample: float, at: int) -> "Oscillator":
        """Another frequency, with the same phase at sample `at`."""
        step = round(cycles_per_sample * _TURN)
        return Oscillator(step, (self.offset + (self.step - step) * at) % _TURN)

    def delayed(self, samples: float) -> "Oscillator":
        return Oscillator(self.step, (self.offset - round(self.step * samples)) % _TURN)

    def radians(self, samples: Integers) -> Floats:
        """The phase between -pi and pi."""
        turns = samples.astype(np.uint64)
        turns *= np.uint64(self.step)
        turns += np.uint64(self.offset)
        radians = turns.view(np.int64).astype(np.float32)
        radians *= np.float32(2 * math.pi / _TURN)
        return radians
