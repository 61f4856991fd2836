"""I/Q demodulation by a complex band-pass filter that is evaluated only where it is needed."""

import math
from functools import lru_cache

import numpy as np
from numba import njit

from labctl.core.arrays import Complexes, Counts, Floats, Integers

from .oscillator import Oscillator

_DECIMATION = 100
# Side lobes 80 dB down, and a main lobe that ends before the carrier's distance from DC.
_KAISER_BETA = 11.0
_WINDOW_PER_DECIMATION = 3.84
# A whole number of unrolled vector operations.
_WINDOW_MULTIPLE = 64

LONGEST_WINDOW = 8192


class Demodulator:
    """Gives Z for an input |Z| sin(phase + arg Z), where `phase` is the oscillator's."""

    def __init__(self, oscillator: Oscillator, volts_per_count: float) -> None:
        self._oscillator = oscillator
        cycles = oscillator.cycles_per_sample
        self.decimation = max(_DECIMATION, math.ceil(1 / cycles))
        window = _window(self.decimation)
        self.reach = len(window) // 2
        phase = 2 * math.pi * cycles * np.arange(-self.reach, self.reach)
        weights = 2 * volts_per_count * window
        self._taps = np.array([weights * np.sin(phase), weights * np.cos(phase)], np.float32)

    def at(self, samples: Integers, counts: Counts, first: int) -> Complexes:
        """The envelope at these rising sample numbers. `counts` starts at sample `first`.

        The window is centred, so `counts` must reach `self.reach` samples to either side.
        """
        starts = samples - (first + self.reach)
        if len(starts) and not 0 <= starts[0] <= starts[-1] <= len(counts) - 2 * self.reach:
            raise IndexError("the counts do not cover the filter's window")
        phase = self._oscillator.radians(samples)
        envelope = np.empty(len(samples), np.complex64)
        _filter(counts, starts, self._taps, np.cos(phase), np.sin(phase), envelope)
        return envelope


@lru_cache(maxsize=64)
def _window(decimation: int) -> Floats:
    length = _WINDOW_MULTIPLE * math.ceil(decimation * _WINDOW_PER_DECIMATION / _WINDOW_MULTIPLE)
    window = np.kaiser(length + 1, _KAISER_BETA)[:-1]
    return window / float(window.sum())


@njit(cache=True, nogil=True, fastmath=True)
def _filter(
    counts: Counts, starts: Integers, taps: Floats, cos: Floats, sin: Floats, out: Complexes
) -> None:
    in_phase, quadrature = taps[0], taps[1]
    for k in range(len(starts)):
        window = counts[starts[k] : starts[k] + len(in_phase)]
        x = y = np.float32(0)
        for n in range(len(in_phase)):
            sample = np.float32(window[n])
            x += sample * in_phase[n]
            y += sample * quadrature[n]
        out[k] = complex(x * cos[k] + y * sin[k], y * cos[k] - x * sin[k])


def warm_up() -> None:
    """Compile the filter now, so that no stream has to wait for it."""
    demodulator = Demodulator(Oscillator().retuned(0.1, 0), 1.0)
    demodulator.at(np.array([demodulator.reach]), np.zeros(LONGEST_WINDOW, np.int16), 0)
