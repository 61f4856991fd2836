"""The release test on a set-up: its steps, its transients, and its model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labctl import Levels, LoadPart, Play, Set, Step, Together
from labctl.core.arrays import Floats
from labctl.core.steps import Action
from labctl.devices.accelerometer.model import BenchErrors, ReleaseTest, Tolerances
from labctl.devices.accelerometer.setup import AccelerometerSetup
from labctl.uq import PartModel

# Long enough to bring even a heavily damped mass to rest.
_HOLD_TIME = 4e-3


@dataclass(frozen=True)
class Release:
    setup: AccelerometerSetup

    @cached_property
    def test(self) -> ReleaseTest:
        return ReleaseTest(rate=self.setup.sample_rate)

    def steps(self, parts: int) -> Iterator[Step]:
        test, tilt = self.test, None
        segments: list[Action] = []
        for electrode, gravities in test.segments:
            if gravities != tilt:
                segments.append(Set(angle=math.asin(tilt := gravities)))
            volts = np.zeros((2, 2))
            volts[electrode, 0] = test.volts
            segments.append(Play(Levels(volts, [self._hold / test.rate, test.samples / test.rate])))
        for part in range(parts):
            yield Together(LoadPart(part), *segments)

    @property
    def samples_played(self) -> int:
        """For each part."""
        return len(self.test.segments) * (self._hold + self.test.samples)

    def transients(self, volts: Floats) -> Floats:
        """A row for each part: the released stretch of each segment, in femtofarads."""
        released = volts.reshape(-1, self._hold + self.test.samples)[:, self._hold :]
        rows = released.reshape(len(volts) // self.samples_played, -1)
        return np.asarray(rows.astype(float) / self.setup.readout_gain)

    def model(self) -> PartModel:

        readout = self.setup.readout
        errors = self.in_model_units(readout.errors) + self.known_errors
        return PartModel(
            self.setup.model,
            self.test,
            readout.noise / self.setup.readout_gain,
            tuple(errors.tolist()),
            tuple(self.in_model_units(readout.tolerances).tolist()),
            readout.hum / self.setup.readout_gain,
        )

    @property
    def known_errors(self) -> Floats:
        """Only whole samples of the set-up's delay are taken out of a recorded signal."""
        samples = self.setup.delay_samples
        return np.array([0, 0, 0, (samples - round(samples)) / self.test.rate])

    def in_model_units(self, errors: BenchErrors | Tolerances) -> Floats:
        offset = errors.offset / self.setup.readout_gain
        return np.array([errors.gain, offset, errors.drive, errors.delay])

    @property
    def _hold(self) -> int:
        return round(_HOLD_TIME * self.test.rate)
