"""Extraction from a file of transients, or from a recorded lot."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, SkipValidation

from labctl import Recording, Result, Row, Rows
from labctl.bench import AccelerometerSetup
from labctl.physics import TARGET_UNITS

from .dies import Dies
from .lot import Lot, LotResult, part_rows
from .part_tables import column_for, numbers
from .release import Release
from .saved import Saved
from .specification import parse_limits
from .transients import OnTransients, is_run

_ByTarget = SkipValidation[dict[str, Any]]


class Extracted(LotResult):
    estimate: _ByTarget
    low: _ByTarget
    high: _ByTarget
    verdict: SkipValidation[list[str]]


class Extract(OnTransients):
    """Extract parameters, with 95% intervals and a verdict, from a file of transients or a run."""

    file: Path
    """A row of samples in fF for each part, or a run of accelerometer-test."""
    extractor: Path | None = None
    """A run of train-extractor.

    Default: one trained on the model of the run's or bench's set-up.
    """
    limits: str = Field("", max_length=10_000)
    """The specification, as in f0=4.9kHz..5.4kHz, damping=..2.5."""

    def needs_setup(self) -> bool:
        return not (self.extractor or is_run(self.file))

    def table_kinds(self) -> Iterable[type[Row]]:
        return [part_rows(self._named.targets if self._named else TARGET_UNITS)]

    def analyse(self, recording: Recording) -> Iterator[Result | Rows]:
        saved, told = self._named, []
        limits = parse_limits(self.limits, saved.targets if saved else TARGET_UNITS)
        if self.needs_setup():
            saved = Saved.for_setup(Release(self.setup_as(AccelerometerSetup)), recording.say)
            told = ["No extractor was given, so the parts are taken to be of the set-up's model."]
        data = self.read(self.file, saved.protocol if saved else None)
        if saved is None:
            assert data.release is not None
            saved = Saved.for_setup(data.release, recording.say)
        count = len(data.values)
        lot = Lot(
            saved, limits, count, told + data.notes + saved.check(data.protocol, data.release)
        )
        dies = Dies.in_columns(data.others, count)
        known = [
            numbers(column_for(name, data.others), count, unit)
            for name, unit in saved.targets.items()
        ]
        found = saved.extractor(data.values, data.clipped, recording.say)
        yield lot.add(data.values, found, np.array(dies.names), dies.places, np.transpose(known))
        if len(set(dies.names)) < count:
            lot.warnings.append("Some parts share an identifier.")
        if (found.verdict == "rejected").all():
            lot.warnings.append("Are the samples in the unit of training, which for a model is fF?")
        lists: dict[str, Any] = {
            name: dict(zip(saved.targets, getattr(found, name).T, strict=True))
            for name in ("estimate", "low", "high")
        }
        yield Extracted(**lot.final(), **lists, verdict=found.verdict.tolist())

    @cached_property
    def _named(self) -> Saved | None:
        return Saved.read(self.extractor) if self.extractor else None
