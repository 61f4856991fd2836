"""The carrier's phase as a 64-bit integer, so that it is exact at any sample, however late."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit
from numpy.typing import NDArray

_TURN = 2**64
_TABLE_BITS = 10
_PHASORS = np.exp(2j * math.pi * np.arange(2**_TABLE_BITS) / 2**_TABLE_BITS).astype(np.complex64)
_REST_BITS = np.uint64(64 - _TABLE_BITS)
_REST_MASK = np.uint64(2 ** (64 - _TABLE_BITS) - 1)
_RADIANS_PER_COUNT = np.float32(math.tau / _TURN)


@dataclass(frozen=True)
class Oscillator:
    """phase(n) = offset + step * n, in 2^-64 turns."""

    step: int = 0
    offset: int = 0

    @property
    def cycles_per_sample(self) -> float:
        return self.step / _TURN

    @cached_property
    def words(self) -> NDArray[np.uint64]:
        """The offset and the step, as `phasor` takes them."""
        return np.array([self.offset, self.step], np.uint64)

    def retuned(self, cycles_per_sample: float, at: int) -> "Oscillator":
        """Another frequency, with the same phase at sample `at`."""
        step = round(cycles_per_sample * _TURN)
        return Oscillator(step, (self.offset + (self.step - step) * at) % _TURN)

    def multiplied(self, harmonic: int) -> "Oscillator":
        return Oscillator(self.step * harmonic % _TURN, self.offset * harmonic % _TURN)

    def delayed(self, samples: float) -> "Oscillator":
        return Oscillator(self.step, (self.offset - round(self.step * samples)) % _TURN)


@njit(cache=True, inline="always")
def phasor(words: NDArray[np.uint64], sample: int) -> np.complex64:
    """exp(i phase) to single precision: a table entry, turned by the small angle that is left."""
    phase = words[0] + words[1] * np.uint64(sample)
    rest = np.float32(np.int64(phase & _REST_MASK)) * _RADIANS_PER_COUNT
    turn = np.complex64(complex(np.float32(1) - np.float32(0.5) * rest * rest, rest))
    return np.complex64(_PHASORS[phase >> _REST_BITS] * turn)
