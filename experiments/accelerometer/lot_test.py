"""Tests a lot of accelerometers, and extracts each part's parameters while it runs."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from labctl import (
    Axis,
    Experiment,
    Fraction,
    InputError,
    Line,
    Plot,
    Points,
    Recording,
    Result,
    Step,
    Tiles,
)
from labctl.core.arrays import Floats
from labctl.core.entries import Listed
from labctl.core.recorded import Schema
from labctl.core.units import format_estimate
from labctl.devices.accelerometer.model import TARGET_UNITS
from labctl.devices.accelerometer.setup import AccelerometerSetup
from labctl.engine.run.tables import TableRows
from labctl.uq import Extractor
from labctl.uq.lots import DECISIONS, Lot, parse_limits, part_schema
from labctl.uq.part_tables import Dies
from labctl.uq.transient_tables import Sampling, Transients
from labctl.uq.verdicts import VERDICTS

from .release import Release

_USUAL_PARTS, _MOST_PARTS = 100, 100_000
_BINS, _MOST_HISTOGRAMS, _MOST_POINTS = 24, 6, 2000


class LotResult(Result):
    parts: int
    lot_yield: Fraction = math.nan
    """The share of all parts that passed."""
    passed: int | None = None
    retest: int | None = None
    failed: int | None = None
    trusted: int
    refitted: int
    rejected: int
    nrmse: float = math.nan
    """The error against the reference values, as the mean over the targets."""
    nrmse_linear: float = math.nan
    """The same error for the baseline, which is a linear fit to the principal components."""
    coverage: Fraction = math.nan
    """The share of reference values inside their 95% intervals."""
    warnings: list[str] = Field(default_factory=list)

    lot: Lot

    def plots(self) -> Sequence[Plot]:
        lot, has_limits = self.lot, self.passed is not None
        names = DECISIONS if has_limits else VERDICTS
        outcomes = (lot.decisions if has_limits else lot.verdicts)[: self.parts]
        codes = sum(code * (outcomes == name) for code, name in enumerate(names))
        plots = []
        if np.isfinite(x := lot.places[0, : self.parts]).any():
            dies = Tiles(
                x, lot.places[1, : self.parts], np.where(np.isnan(x), np.nan, codes), names=names
            )
            plots.append(Plot("Wafer map", [dies], Axis("x"), Axis("y")))
        if has_limits:
            tested, stride = np.arange(self.parts) + 1, self.parts // _MOST_POINTS + 1
            share = np.cumsum(outcomes == "pass") / tested
            running = Line(tested[::stride], share[::stride])
            plots.append(
                Plot("Running yield", [running], Axis("Parts"), Axis("", "fraction", (0, 1)))
            )
        return plots + [self._histogram(n) for n in range(min(len(lot.targets), _MOST_HISTOGRAMS))]

    def _histogram(self, target: int) -> Plot:
        """Its title gives the last part's value and 95% interval."""
        name, unit = list(self.lot.targets.items())[target]
        estimate, low, high, _ = self.lot.values[:, : self.parts, target]
        heights, edges = np.histogram(estimate[np.isfinite(estimate)], _BINS, _span(low, high))
        outline = Line(edges.repeat(2), np.pad(heights.repeat(2), 1))
        limits = [
            Line([limit, limit], [0, max(1, heights.max())], guide=True)
            for limit in self.lot.limits[:, target]
            if math.isfinite(limit)
        ]
        last = Points(estimate[-1:], [0])
        half_width = high[-1] - estimate[-1]
        shown = format_estimate(estimate[-1], half_width, unit) if half_width > 0 else "rejected"
        return Plot(
            f"{name}: last {shown}", [outline, *limits, last], Axis("", unit), Axis("Parts")
        )


def _span(low: Floats, high: Floats) -> tuple[float, float]:
    return (float(np.nanmin(low)), float(np.nanmax(high))) if np.isfinite(low).any() else (0, 1)


class WithExtractor(Experiment):
    """The parameters that testing a lot and extracting from a file share."""

    device = "accelerometer"

    limits: Listed = ""
    """The specification, as in f0=4.9..5.4kHz, damping<2.5."""
    extractor: Path | None = None
    """A run of train-extractor or a saved Extractor. Default: one trained on the set-up's model."""

    def schemas(self) -> dict[str, Schema]:
        return {"parts": part_schema(self._targets)}

    def specification(self) -> Floats:
        return parse_limits(self.limits, self._targets)

    @cached_property
    def given_extractor(self) -> Extractor | None:
        return Extractor.load(self.extractor) if self.extractor else None

    @property
    def _targets(self) -> dict[str, str]:
        return self.given_extractor.targets_ if self.given_extractor else TARGET_UNITS


class _OnParts(Experiment):
    """The parameters that say which parts are tested."""

    parts: int | None = Field(None, ge=1, le=_MOST_PARTS)
    """Parts to test. Default: all of the lot or the wafer, or else 100."""
    lot: Path | None = None
    """A table of the parts in the order of testing, with columns part, x and y."""
    wafer: int | None = Field(None, ge=1, le=350)
    """In place of a lot: the dies across a round wafer, tested row by row from the top left."""

    @model_validator(mode="after")
    def _one_list_of_parts(self) -> Self:
        if self.lot and self.wafer:
            raise ValueError("give lot or wafer, not both")
        return self

    @cached_property
    def _dies(self) -> Dies:
        if self.wafer:
            return Dies.on_wafer(self.wafer)
        return Dies.read(self.lot) if self.lot else Dies.unplaced(self.parts or _USUAL_PARTS)

    @property
    def _count(self) -> int:
        listed = len(self._dies.names)
        if (count := self.parts or listed) > min(listed, _MOST_PARTS):
            reason = f"the lot has {listed:,} parts, and a run takes {_MOST_PARTS:,} at most"
            raise InputError(fields={"parts": reason})
        return count


class AccelerometerTest(WithExtractor, _OnParts):
    """Test a lot of accelerometers: six parameters with 95% intervals, and a verdict on each part.

    Each part is pulled aside and released four times: level, and at plus and minus 1 g. An
    extractor reads its damping, resonance, mass, offset, thickness and edge loss from the
    transients. With limits, each part passes, fails, or is marked for a retest.
    """

    def plan(self) -> Iterator[Step]:
        return self._release.steps(self._count)

    def analyse(self, recording: Recording) -> Iterator[Result | TableRows]:
        release, limits = self._release, self.specification()
        model, sampling = release.model, Sampling.of(release.model)
        extractor = self.given_extractor or Extractor(model=model).train(
            None, (), recording.check_cancelled
        )
        warnings = self._dies.notes + extractor.stored.check(sampling, model)
        lot = Lot(extractor, limits, self._count, warnings)
        for unit in recording:
            assert unit.part is not None
            name, place = self._dies.find(unit.number, unit.part.identifier)
            if np.isnan(place).all() and np.isfinite(self._dies.places).any():
                lot.warnings.append(f"The lot gives no position for {name}.")
                del lot.warnings[10:]
            transient = release.transient(unit.signal.values)[np.newaxis]
            known = np.array([[unit.part.reference.get(key, np.nan) for key in lot.targets]])
            found = extractor.extract(Transients(transient, sampling, clipped=unit.clipped))
            rows = lot.add(transient, found, [name], place[:, np.newaxis], known)
            yield TableRows("parts", lot.schema, rows)
            yield LotResult(**lot.summary())
        yield LotResult(**lot.final_summary())

    @cached_property
    def _release(self) -> Release:
        return Release(self.setup_as(AccelerometerSetup))
