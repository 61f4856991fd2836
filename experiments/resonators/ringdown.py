"""The free decay of a resonator."""

import math
from collections.abc import Iterator

import numpy as np
from pydantic import Field

from labctl import Play, Recording, Step, burst
from labctl.core.drives import decay_time
from labctl.core.units import round_significant
from labctl.fitting import fit_decay

from .decay_result import DecayResult, Stretch
from .searching import AtOnePoint

# In decay times.
_ON, _OFF = 5, 9
_LONGEST_PART = 280.0


class Ringdown(AtOnePoint):
    """Drive at the resonance, let go, and fit the decay for Q and the backbone."""

    tables = (Stretch,)

    repeats: int = Field(8, ge=1, le=10_000)
    """Decays to average."""

    def outlook(self) -> Iterator[Step]:
        yield from super().outlook()
        decay = decay_time(self.beam.resonance, self.beam.q)
        yield from self.prober.time_for(self.repeats * (_ON + _OFF) * decay)

    def analyse(self, recording: Recording) -> Iterator[DecayResult | Stretch]:
        prober = self.prober
        known, records = prober.measure(recording, prober.find(recording, *self.span), 0.02, 0.1)
        frequency = round_significant(known.f0, 8)
        row = prober.row_time(frequency)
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
                fit = fit_decay(time, mean, start=on + 2.5 * row)
                yield (result := DecayResult.of(fit, frequency, (time, mean)))
        yield from result.stretches
