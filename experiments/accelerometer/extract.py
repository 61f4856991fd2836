"""Extraction from a file of transients, or from a recorded lot."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import SkipValidation

from labctl import Recording, Result
from labctl.devices.accelerometer.setup import AccelerometerSetup
from labctl.engine.run.tables import TableRows

from .dies import Dies
from .extracting import Extracting
from .lot import Lot, LotResult
from .part_tables import known_values
from .release import Release
from .saved import Saved
from .transients import OnTransients, recorded_release

_ByTarget = SkipValidation[dict[str, Any]]


class Extracted(LotResult):
    estimate: _ByTarget
    low: _ByTarget
    high: _ByTarget
    verdict: SkipValidation[list[str]]


class Extract(Extracting, OnTransients):
    """Extract parameters, with 95% intervals and a verdict, from a file of transients or a run."""

    file: Path
    """A row of samples in fF for each part, or a run of accelerometer-test."""

    def needs_setup(self) -> bool:
        return not (self.extractor or self.recorded)

    def analyse(self, recording: Recording) -> Iterator[Result | TableRows]:
        limits, saved, told = self.specification(), self.named, []
        if saved is None:
            release = recorded_release(self.recorded) if self.recorded else None
            if release is None:
                release = Release(self.setup_as(AccelerometerSetup))
                told = [
                    "No extractor was given, so the parts are taken to be of the set-up's model."
                ]
            saved = Saved.for_setup(release, recording.check_cancelled)
        data = self.read(self.file, saved.protocol)
        count = len(data.values)
        lot = Lot(
            saved, limits, count, told + data.notes + saved.check(data.protocol, data.release)
        )
        dies = Dies.in_columns(data.others, count)
        known = known_values(data.others, saved.targets, count)
        found = saved.extractor(data.values, data.clipped, recording.check_cancelled)
        yield lot.add(data.values, found, dies.names, dies.places, known)
        if len(set(dies.names)) < count:
            lot.warnings.append("Some parts share an identifier.")
        if (found.verdict == "rejected").all():
            lot.warnings.append("Are the samples in the unit of training, which for a model is fF?")
        lists: dict[str, Any] = {
            name: dict(zip(saved.targets, getattr(found, name).T, strict=True))
            for name in ("estimate", "low", "high")
        }
        yield Extracted(**lot.final(), **lists, verdict=found.verdict.tolist())
