"""Extracts parameters from a file of transients, or from a recorded lot."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import SkipValidation

from labctl import Recording, Result
from labctl.devices.accelerometer.setup import AccelerometerSetup
from labctl.engine.run.tables import TableRows
from labctl.uq import Extractor
from labctl.uq.lots import Lot
from labctl.uq.part_tables import Dies, known_values

from .lot_test import LotResult, WithExtractor
from .release import Release
from .train import OnTransients

_ByTarget = SkipValidation[dict[str, Any]]


class Extracted(LotResult):
    estimate: _ByTarget
    low: _ByTarget
    high: _ByTarget
    verdict: SkipValidation[list[str]]


class Extract(WithExtractor, OnTransients):
    """Extract parameters, with 95% intervals and a verdict, from a file of transients or a run."""

    file: Path
    """A row of samples in fF for each part, or a run of accelerometer-test."""

    def needs_setup(self) -> bool:
        return not (self.extractor or self.recorded)

    def analyse(self, recording: Recording) -> Iterator[Result | TableRows]:
        limits, extractor, warnings = self.specification(), self.given_extractor, []
        model = Release.of_run(self.recorded).model if self.recorded else None
        if not (extractor or model):
            warnings = [
                "No extractor was given, so the parts are taken to be of the set-up's model."
            ]
        if extractor is None:
            # The default extractor is quicker to train than to look for.
            source = model or Release(self.setup_as(AccelerometerSetup)).model
            extractor = Extractor(model=source).train(None, (), recording.check_cancelled)
        data = self.read(self.file, extractor.stored.sampling)
        warnings += data.notes + extractor.stored.check(data.sampling, model)
        lot = Lot(extractor, limits, count := len(data.values), warnings)
        dies = Dies.in_columns(data.others, count)
        known = known_values(data.others, lot.targets, count)
        found = extractor.extract(data, recording.check_cancelled)
        yield TableRows(
            "parts", lot.schema, lot.add(data.values, found, dies.names, dies.places, known)
        )
        if len(set(dies.names)) < count:
            lot.warnings.append("Some parts share an identifier.")
        if (found.verdict == "rejected").all():
            lot.warnings.append("Are the samples in the unit of training, which for a model is fF?")
        lists: dict[str, Any] = {
            name: dict(zip(lot.targets, getattr(found, name).T, strict=True))
            for name in ("estimate", "low", "high")
        }
        yield Extracted(**lot.final_summary(), **lists, verdict=found.verdict.tolist())
