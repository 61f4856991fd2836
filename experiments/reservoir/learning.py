"""What `digits` and `reservoir` share: play the samples, score a readout and its controls."""

import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

import numpy as np
from pydantic import Field

from labctl import (
    Advanced,
    BiasVolts,
    ChamberKelvin,
    ChamberPascals,
    DriveHertz,
    DriveVolts,
    Experiment,
    Recording,
    Row,
    Rows,
    Run,
    Seconds,
    Step,
)
from labctl.core.arrays import Flags, Floats
from labctl.devices.beam.setup import BeamSetup
from labctl.reservoir import Settings, States, cross_validate
from labctl.reservoir.datasets import Data
from labctl.reservoir.playback import Player
from labctl.reservoir.saved_readout import Device, Readout, read_settings
from labctl.reservoir.settings import built_in

from .results import ScoredResult, predictions, short

_Result = TypeVar("_Result", bound=ScoredResult)


class OperatingPoint(Experiment):
    """Any parameter that is named after a setting, and is given, overrides it."""

    vac: DriveVolts | None = Field(None, ge=1e-6)
    """The drive's largest amplitude."""
    vdc: BiasVolts | None = None
    """The bias on both electrodes."""
    frequency: DriveHertz | None = Field(None, gt=0)
    """The carrier."""
    pressure: ChamberPascals | None = Field(None, gt=0)
    """It sets the Q."""
    temperature: Annotated[ChamberKelvin | None, Advanced] = Field(None, gt=0)
    """Default: left alone."""


def overridden(settings: Settings, experiment: Experiment) -> Settings:
    given = {name: getattr(experiment, name, None) for name in Settings.model_fields}
    return settings.model_copy(
        update={
            name: value for name, value in given.items() if value is not None and value is not False
        }
    )


class Learning(OperatingPoint, Generic[_Result]):
    settings: Path | None = None
    """A run of tune-reservoir, whose settings replace the built-in ones."""
    symbol_time: Annotated[Seconds | None, Advanced] = Field(None, ge=1e-6, le=0.1)
    """For each pixel or virtual node."""
    scans: Annotated[int | None, Advanced] = Field(None, ge=1, le=8)
    """Of an image: by rows, by columns, along both diagonals, and each of those backwards."""
    blur: Annotated[float | None, Advanced] = Field(None, ge=0, le=10)
    """Of an image, across each scan, in pixels."""
    pooling: Annotated[float | None, Advanced] = Field(None, ge=0, le=10)
    """Of an image's nodes, in pixels. 0 keeps each."""
    quadratures: Annotated[float | None, Advanced] = Field(None, ge=0, le=100)
    """The weight of I and Q beside the amplitude. 0 leaves them out."""
    penalty: Annotated[float | None, Advanced] = Field(None, ge=1e-12, le=1e6)
    """Relative to the mean eigenvalue. Default: chosen inside each training fold."""
    folds: Annotated[int, Advanced] = Field(10, ge=2, le=20)
    """Of the scoring."""

    @classmethod
    def takes_from(cls, run: Run, offered: dict[str, Any]) -> dict[str, Any]:
        if run.experiment == "tune-reservoir":
            return {"settings": str(run.path)}
        # The settings choose their own pressure, for the Q that they need.
        return {name: value for name, value in offered.items() if name != "pressure"}

    def load_data(self) -> Data:
        raise NotImplementedError

    def live(self, number: int, features: Floats, **shown: Any) -> Iterator[_Result | Row]:
        """Yield the live result after one sample, and then any rows."""
        raise NotImplementedError

    def concluded(self, result: _Result, states: States, recording: Recording) -> Iterator[Any]:
        """Yield any further rows, and then the last result."""
        yield result

    @cached_property
    def tuning_rows(self) -> Flags | bool:
        """The rows that were used for tuning, and so are never tested on."""
        return False

    def plan(self) -> Iterator[Step]:
        self.data_set.task.folds(self.folds, self.tuning_rows)
        self.player.check_width(self.data_set.task.samples[0])
        yield self.player.conditions(self.temperature)
        yield self.player.probe()
        yield from self.player.plays(self.data_set.task.samples)

    def analyse(self, recording: Recording) -> Iterator[_Result | Row | Rows]:
        data, player, states = self.data_set, self.player, States()
        task, encoding, notes = data.task, player.encoding, list(data.notes)
        if not (self.settings or self.setup.pressure):
            notes.append(
                "Without a chamber, Q is not what the built-in settings expect. Tune them."
            )
        units = iter(recording)
        if math.isnan((device := player.device(next(units))).f0):
            notes.append("No resonance shows near the carrier. Check the frequency and bias.")
        for number, unit in enumerate(units):
            nodes = player.nodes(unit, device)
            states.add(features := encoding.features(nodes))
            shown = {
                "shown": encoding.prepared(task.samples[number]),
                "maps": encoding.maps(nodes),
            }
            result, *rows = self.live(number, features, **shown, task=task, warnings=notes)
            yield from (result, *rows)
        assert isinstance(result, ScoredResult)
        recording.say(f"Scoring the readout and its controls over {self.folds} folds.")
        fold = task.folds(self.folds, self.tuning_rows)
        score, trainer = cross_validate(states, task, fold, self.penalty, recording.check_cancelled)
        ridge = trainer.fit(np.ones(states.rows, bool))
        del trainer
        scores = {"": score}
        for end, control in self._controls(device, recording):
            scores[end] = cross_validate(
                control, task, fold, self.penalty, recording.check_cancelled
            )[0]
        yield from predictions(task, score)
        names = short(task.classes) or [data.target or data.name] * len(ridge.intercept)
        yield from Readout(
            player.settings, data.source, device, data.inputs, names, ridge, score.sharpness
        ).rows()
        yield from self.concluded(result.scored(scores), states, recording)

    @cached_property
    def data_set(self) -> Data:
        return self.load_data()

    @cached_property
    def player(self) -> Player:
        beam, layout = self.setup_as(BeamSetup), self.data_set.task.layout
        base = read_settings(self.settings, layout) if self.settings else None
        return Player(beam, overridden(base or built_in(self.data_set.name, beam), self), layout)

    def _controls(self, device: Device, recording: Recording) -> Iterator[tuple[str, States]]:
        from labctl.reservoir.twin import Trials, Twin

        task, settings = self.data_set.task, self.player.settings
        if not math.isnan(device.f0):
            measured = device.f0, device.q, device.gain, device.noise
            twin = Twin.linear(*measured, self.setup.sample_rate, settings.vdc)
            trials = Trials(twin, task, self.folds, int(self.rng(1).integers(2**32)), 1.0)
            yield "_without_cubic", trials.states(settings, recording.check_cancelled)[0]
        inputs = States()
        for sample in task.samples:
            recording.check_cancelled()
            inputs.add(self.player.encoding.control(sample))
        yield "_without_device", inputs
