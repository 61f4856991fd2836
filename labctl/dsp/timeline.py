"""Lays drives end to end on the sample clock and computes any stretch of their samples."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit
from numpy.typing import NDArray

from labctl.core.arrays import Floats, Integers
from labctl.core.drives import Carrier, Drive

from .oscillator import Oscillator, phasor


@dataclass(frozen=True)
class Segment:
    """A drive in its place: symbol k lasts from sample edges[k] up to edges[k + 1]."""

    drive: Drive
    edges: Integers
    oscillator: Oscillator
    rate: float

    @property
    def start(self) -> int:
        return int(self.edges[0])

    @property
    def stop(self) -> int:
        return int(self.edges[-1])

    @cached_property
    def _words(self) -> NDArray[np.uint64]:
        """The output's oscillator words: one pair for all symbols, or one for each."""
        oscillator, offsets = self.oscillator, getattr(self.drive, "offsets", None)
        if offsets is None:
            return oscillator.delayed(-0.5).words[np.newaxis]
        words = []
        for offset, edge in zip(offsets.tolist(), self.edges.tolist(), strict=False):
            cycles = self.oscillator.cycles_per_sample + offset / self.rate
            words.append((oscillator := oscillator.retuned(cycles, edge)).delayed(-0.5).words)
        return np.array(words)

    def render(self, first: int, out: Floats) -> None:
        """Write this segment's share of the samples from `first` on, a row for each output."""
        start, stop = max(first, self.start), min(first + out.shape[1], self.stop)
        if start >= stop:
            return
        low, high = np.searchsorted(self.edges, (start, stop - 1), side="right")
        edges = self.edges[low - 1 : high + 1].clip(start, stop)
        volts = self.drive.volts[..., low - 1 : high]
        window = out[:, start - first : stop - first]
        if isinstance(self.drive, Carrier):
            # A stepped output lags half a sample and loses sinc(f / rate): undo both.
            amplitudes = volts / np.sinc(self.oscillator.cycles_per_sample)
            words = self._words if len(self._words) == 1 else self._words[low - 1 : high]
            _modulate(amplitudes, edges, words, window[0])
        else:
            window[: len(volts)] = np.repeat(volts, edges[1:] - edges[:-1], axis=1)


class Timeline:
    """Places each drive where the last one ended, with no jump in phase and no drift in time."""

    def __init__(self, rate: float, start: int = 0) -> None:
        self.rate = rate
        self.stop = start
        self._remainder = 0.0
        self._oscillator = Oscillator()

    def append(self, drive: Drive) -> Segment:
        # Edges go to the nearest sample; what is rounded off is carried, not accumulated.
        exact = self._remainder + drive.ends * self.rate
        rounded = np.rint(exact)
        edges = self.stop + np.concatenate(([0], rounded.astype(np.int64)))
        if isinstance(drive, Carrier):
            self._oscillator = self._oscillator.retuned(drive.frequency / self.rate, self.stop)
        self._remainder = float(exact[-1] - rounded[-1])
        self.stop = int(edges[-1])
        return Segment(drive, edges, self._oscillator, self.rate)


@njit(cache=True, nogil=True)
def _modulate(amplitudes: Floats, edges: Integers, words: NDArray[np.uint64], out: Floats) -> None:
    for k in range(len(amplitudes)):
        own = words[k if len(words) > 1 else 0]
        for sample in range(edges[k], edges[k + 1]):
            out[sample - edges[0]] = amplitudes[k] * phasor(own, sample).imag
