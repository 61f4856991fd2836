"""The parts of a lot as they are extracted: their rows, and the result so far."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import Field

from labctl import Axis, Fraction, Line, Plot, Points, Result, Tiles
from labctl.core.arrays import Flags, Floats
from labctl.core.recorded import TEXT_BYTES, Column, Schema
from labctl.core.units import format_estimate
from labctl.engine.run.tables import TableRows
from labctl.uq import VERDICTS, Extraction
from labctl.uq.extractor import UNEXPLAINED
from labctl.uq.metrics import coverage, nrmse

from .saved import Saved
from .specification import DECISIONS, check_scale, decide

SUFFIXES = ("", "_low", "_high", "_reference")
_LEAST_COVERAGE = 0.93
_BINS, _MOST_HISTOGRAMS, _MOST_POINTS = 24, 6, 2000
_TEXT, _NUMBER = Column(f"S{TEXT_BYTES}"), Column("f8")
HEADING = {"part": _TEXT, "x": _NUMBER, "y": _NUMBER}
HEADING |= dict.fromkeys(("decision", "verdict", "reason"), _TEXT)


def part_schema(targets: Mapping[str, str]) -> Schema:
    return HEADING | {
        n + end: Column("f8", unit) for n, unit in targets.items() for end in SUFFIXES
    }


class Lot:
    """Room for `count` parts, which are added in order."""

    def __init__(self, saved: Saved, limits: Floats, count: int, warnings: list[str]) -> None:
        check_scale(limits, saved.targets, saved.extractor.linear)
        self.saved, self.limits, self.warnings = saved, limits, warnings
        self.values = np.full((len(SUFFIXES), count, len(saved.targets)), np.nan)
        self.places = np.full((2, count), np.nan)
        self.verdicts, self.decisions = np.zeros(count, "U8"), np.zeros(count, "U6")
        self._linear = np.empty(self.values.shape[1:])
        self._counts, self._reasons = Counter[str](), Counter[str]()
        self._schema = part_schema(saved.targets)

    def add(
        self,
        transients: Floats,
        found: Extraction,
        names: Sequence[str],
        places: Floats,
        references: Floats,
    ) -> TableRows:
        new = slice(first := self._counts["parts"], first + len(transients))
        self.values[:, new] = found.estimate, found.low, found.high, references
        self.places[:, new], self.verdicts[new] = places, found.verdict
        self.decisions[new] = decisions = decide(found.low, found.high, self.limits)
        with np.errstate(all="ignore"):
            self._linear[new] = self.saved.extractor.baseline(transients)
        self._counts.update([*found.verdict.tolist(), *decisions.tolist()], parts=len(transients))
        self._reasons.update(found.reason[found.verdict == "rejected"].tolist())
        by_target = self.values[:, new].transpose(2, 0, 1).reshape(-1, len(transients))
        columns = np.array(names), *places, decisions, found.verdict, found.reason, *by_target
        return TableRows("parts", self._schema, dict(zip(self._schema, columns, strict=True)))

    def so_far(self) -> dict[str, Any]:
        """The fields of a LotResult, in constant time."""
        counts = self._counts
        fields: dict[str, Any] = {name: counts[name] for name in ("parts", *VERDICTS)}
        if np.isfinite(self.limits).any():
            fields |= {
                "passed": counts["pass"],
                "retest": counts["retest"],
                "failed": counts["fail"],
            }
            fields["lot_yield"] = counts["pass"] / counts["parts"]
        told = [f"{count} rejected: {reason}." for reason, count in self._reasons.items()]
        if self._reasons[UNEXPLAINED] > 5 + 0.2 * counts["parts"]:
            told.append(
                "So many unexplained parts point to the bench or the model, and the other "
                "estimates may be wrong too. Look for hum, and calibrate."
            )
        return fields | {"lot": self, "warnings": [*self.warnings, *told]}

    def final(self) -> dict[str, Any]:
        """The same, with the scores against the reference values, where there are any."""
        from scipy.special import bdtr

        fields, scores = self.so_far(), []
        for target in range(self.values.shape[2]):
            known: Flags = np.isfinite(self.values[..., target]).all(axis=0)
            estimate, low, high, reference = self.values[:, known, target]
            if known.any():
                errors = (
                    nrmse(each, reference) for each in (estimate, self._linear[known, target])
                )
                covered = coverage(low, high, reference)
                chance = bdtr(round(float(covered) * len(low)), len(low), _LEAST_COVERAGE)
                scores.append([*errors, covered, chance])
        if scores:
            fields["nrmse"], fields["nrmse_linear"], fields["coverage"], _ = np.mean(scores, axis=0)
            if np.min(scores, axis=0)[-1] < 1e-4:
                fields["warnings"].append(
                    "The intervals miss the reference values far too often, so do not trust them. "
                    "Check the set-up's model and tolerances, or run calibrate-readout."
                )
        return fields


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
    """Against the reference values, as the mean over the targets."""
    nrmse_linear: float = math.nan
    """The same for the baseline: a linear fit to the principal components."""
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
            tested, every = (
                np.arange(self.parts) + 1,
                slice(None, None, self.parts // _MOST_POINTS + 1),
            )
            share = np.cumsum(outcomes == "pass") / tested
            running = Line(tested[every], share[every])
            plots.append(
                Plot("Running yield", [running], Axis("Parts"), Axis("", "fraction", (0, 1)))
            )
        return plots + [
            self._histogram(n) for n in range(min(len(lot.saved.targets), _MOST_HISTOGRAMS))
        ]

    def _histogram(self, target: int) -> Plot:
        """Its title gives the last part's value and 95% interval."""
        name, unit = list(self.lot.saved.targets.items())[target]
        estimate, low, high, _ = self.lot.values[:, : self.parts, target]
        heights, edges = np.histogram(estimate[np.isfinite(estimate)], _BINS, _span(low, high))
        outline = Line(edges.repeat(2), np.pad(heights.repeat(2), 1))
        limits = [
            Line([limit, limit], [0, max(1, heights.max())], guide=True)
            for limit in self.lot.limits[:, target]
            if math.isfinite(limit)
        ]
        last = Points(estimate[-1:], [0])
        reach = high[-1] - estimate[-1]
        shown = format_estimate(estimate[-1], reach, unit) if reach > 0 else "rejected"
        return Plot(
            f"{name}: last {shown}", [outline, *limits, last], Axis("", unit), Axis("Parts")
        )


def _span(low: Floats, high: Floats) -> tuple[float, float]:
    return (float(np.nanmin(low)), float(np.nanmax(high))) if np.isfinite(low).any() else (0, 1)
