"""The free decay of a resonator."""

import math
from collections.abc import Iterator
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from labctl import Hertz, Play, Recording, Row, Rows, Seconds, Step, Unit, burst
from labctl.core.drives import decay_time
from labctl.core.units import round_significant
from labctl.fitting.decay import DecayFit

from .base import AtOnePoint, FitResult

# In decay times.
_ON, _OFF = 5, 9
_LONGEST_PART = 280.0


class Segment(Row):
    """The decay about one amplitude."""

    table: ClassVar[str] = "curve"
    amplitude: float
    frequency: Hertz
    frequency_error: Hertz
    q: float
    q_error: float


class DecayResult(FitResult):
    f0: Hertz = math.nan
    f0_error: Hertz = math.nan
    q: float = math.nan
    q_error: float = math.nan
    decay_time: Seconds = math.nan
    """Of the amplitude."""
    decay_time_error: Seconds = math.nan
    duffing: Annotated[float, Unit("Hz/V^2")] = math.nan
    duffing_error: Annotated[float, Unit("Hz/V^2")] = math.nan
    curve: dict[str, list[float]] = Field(default_factory=dict)
    """Frequency and Q against amplitude, where Q varies."""
    warnings: list[str] = Field(default_factory=list)


class Ringdown(AtOnePoint):
    """Drive at the resonance, let go, and fit the decay for Q and the backbone."""

    tables = (Segment,)

    repeats: int = Field(8, ge=1, le=10_000)
    """Decays to average."""

    def outlook(self) -> Iterator[Step]:
        yield from super().outlook()
        decay = decay_time(self.beam.resonance, self.beam.q)
        yield from self.search.silence(self.repeats * (_ON + _OFF) * decay)

    def analyse(self, recording: Recording) -> Iterator[DecayResult | Rows]:
        known, records = self.measure_resonance(recording, 0.02, 0.1)
        frequency = round_significant(known.f0, 8)
        row = self.search.sample_interval(frequency)
        on, off = (
            row * max(40, math.ceil(min(n / known.rate, _LONGEST_PART) / row)) for n in (_ON, _OFF)
        )
        drive = burst(frequency, records[0].drive.peak, on, off)
        total = np.zeros(round((on + off) / row), complex)
        for n, unit in enumerate(
            recording.stage(lambda: [Play(drive)] * self.repeats, last=True), 1
        ):
            total += unit.envelope.values[: len(total)]
            # The demodulator's filter reaches two rows to either side.
            time, mean = row * np.arange(len(total) - 2), total[:-2] / n
            if n == self.repeats or n.bit_count() == 1:
                fit = DecayFit.from_envelope(frequency, time, mean, start=on + 2.5 * row)
                yield DecayResult.of(fit)
        if fit.fitted.segments:
            yield Segment.many(**fit.segments)
