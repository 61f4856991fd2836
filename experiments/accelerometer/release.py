"""Plans the release test on a set-up, and reads the transients out of its recordings."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np

from labctl import InputError, Levels, LoadPart, Play, Run, Set, Step, Together
from labctl.core.arrays import Floats
from labctl.core.steps import Action
from labctl.devices.accelerometer.model import TARGET_UNITS, BenchErrors, ReleaseTest, Tolerances
from labctl.devices.accelerometer.release_test import ReleaseModel
from labctl.devices.accelerometer.setup import AccelerometerSetup
from labctl.readers import Column
from labctl.readers.simulated_mark import SIMULATED_NOTE
from labctl.storage.recorded_units import recorded_units
from labctl.uq.transient_tables import Sampling, Transients

# This is long enough to bring even a heavily damped mass to rest.
_HOLD_TIME = 4e-3


@dataclass(frozen=True)
class Release:
    setup: AccelerometerSetup

    @classmethod
    def of_run(cls, run: Run) -> Self:
        name = run.path.name
        if run.replay_of:
            raise InputError(f"{name} is a replay. The recording is {run.replay_of}")
        if run.experiment != "accelerometer-test":
            raise InputError(f"{name} is a run of {run.experiment}, not accelerometer-test")
        return cls(AccelerometerSetup.parse(run.setup_values))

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

    def transient(self, volts: Floats) -> Floats:
        """Join the released stretches of one part's segments, and convert them to femtofarads."""
        released = volts.reshape(-1, self._hold + self.test.samples)[:, self._hold :]
        return np.asarray(released.ravel().astype(float) / self.setup.readout_gain)

    def recorded_transients(self, run: Run) -> Transients:
        parts, values, clipped = run.read("parts"), [], []
        if not (count := len(parts["part"])):
            raise InputError(f"{run.path.name} holds no part")
        for unit in islice(recorded_units(run), count):
            values.append(self.transient(unit.signal.values))
            clipped.append(unit.clipped)
        others = [Column(name, "", parts[name]) for name in ("part", "x", "y")]
        for name, symbol in TARGET_UNITS.items():
            if np.isfinite(parts.get(f"{name}_reference", np.nan)).any():
                others.append(Column(name, symbol, parts[f"{name}_reference"]))
        sampling, notes = Sampling.of(self.model), [SIMULATED_NOTE] * run.simulated
        return Transients(np.array(values), sampling, others, np.array(clipped), notes)

    @cached_property
    def model(self) -> ReleaseModel:
        readout = self.setup.readout
        errors = self.in_model_units(readout.errors) + self.known_errors
        return ReleaseModel(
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
