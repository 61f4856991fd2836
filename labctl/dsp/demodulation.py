"""I/Q demodulation by a complex band-pass filter that is evaluated only where it is needed."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from labctl.core.arrays import Complexes, Counts, Floats, Integers
from labctl.core.drives import tone

from .oscillator import Oscillator, phasor
from .timeline import Timeline


class IqFilter:
    """Gives Z for an input |Z| sin(phase + arg Z), where `phase` is the oscillator's."""

    def __init__(self, oscillator: Oscillator, window: Floats, volts_per_count: float) -> None:
        self._words, self.reach = oscillator.words, len(window) // 2
        phase = 2 * math.pi * oscillator.cycles_per_sample * np.arange(-self.reach, self.reach)
        weights = 2 * volts_per_count * window
        self._taps = _aligned(np.array([weights * np.sin(phase), weights * np.cos(phase)]))

    def at(self, samples: Integers, counts: Counts, first: int) -> Complexes:
        """Return the envelope at these rising sample numbers. `counts` starts at sample `first`.

        The window is centred, so `counts` must reach `self.reach` samples to either side.
        """
        envelope = np.empty(len(samples), np.complex64)
        _filter(counts, samples, first + self.reach, self._taps, self._words, envelope)
        return envelope


def warm_up() -> None:
    """Compile the kernels ahead of a run, so that no stream has to wait for Numba."""
    segment = Timeline(rate=100).append(tone(10, 1, 1))
    segment.render(0, np.zeros((1, 100)))
    IqFilter(segment.oscillator, np.ones(2), 1.0).at(np.array([1]), np.zeros(2, np.int16), 0)


def _aligned(taps: Floats) -> Floats:
    """Single precision on a cache line's boundary makes the filter a fifth faster."""
    memory = np.empty(taps.size + 16, np.float32)
    aligned = memory[-memory.ctypes.data % 64 // 4 :][: taps.size].reshape(taps.shape)
    aligned[:] = taps
    return aligned


@njit(cache=True, nogil=True, fastmath=True)
def _filter(
    counts: Counts,
    samples: Integers,
    centre: int,
    taps: Floats,
    words: NDArray[np.uint64],
    out: Complexes,
) -> None:
    """`centre` is the sample whose window starts at counts[0]."""
    sine, cosine = taps[0], taps[1]
    if len(samples) and (
        samples.min() < centre or samples.max() - centre > len(counts) - len(sine)
    ):
        raise IndexError("the counts do not cover the filter's window")
    # Three windows at once share each load of the taps. Unsigned indices skip a wrap-around test.
    for i in range(0, len(samples), 3):
        j, k = min(i + 1, len(samples) - 1), min(i + 2, len(samples) - 1)
        at_i = np.uint64(samples[i] - centre)
        at_j = np.uint64(samples[j] - centre)
        at_k = np.uint64(samples[k] - centre)
        x_i = y_i = x_j = y_j = x_k = y_k = np.float32(0)
        for n in range(np.uint64(len(sine))):
            count = np.float32(counts[at_i + n])
            x_i, y_i = x_i + count * sine[n], y_i + count * cosine[n]
            count = np.float32(counts[at_j + n])
            x_j, y_j = x_j + count * sine[n], y_j + count * cosine[n]
            count = np.float32(counts[at_k + n])
            x_k, y_k = x_k + count * sine[n], y_k + count * cosine[n]
        out[i], out[j], out[k] = complex(x_i, y_i), complex(x_j, y_j), complex(x_k, y_k)
    for j in range(len(samples)):
        out[j] *= phasor(words, samples[j]).conjugate()
