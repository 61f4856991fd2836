"""Sorts the parts of a lot by their specification limits, and sums the lot up as it grows."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.core import entries
from labctl.core.arrays import Columns, Flags, Floats
from labctl.core.errors import InputError
from labctl.core.recorded import TEXT_BYTES, Column, Schema
from labctl.core.units import format_estimate
from labctl.readers.headings import plain

from .extractor import Extraction, Extractor
from .metrics import coverage, nrmse
from .part_tables import PART_COLUMNS, SUFFIXES
from .verdicts import UNEXPLAINED, VERDICTS

DECISIONS = ("pass", "retest", "fail")
_EXAMPLE = "f0=4.9..5.4kHz, damping=..2.5"
_LEAST_COVERAGE = 0.93


def part_schema(targets: Mapping[str, str]) -> Schema:
    own = {name: Column("f8" if name in ("x", "y") else f"S{TEXT_BYTES}") for name in PART_COLUMNS}
    return own | {n + end: Column("f8", unit) for n, unit in targets.items() for end in SUFFIXES}


class Lot:
    """A lot has room for `count` parts, which are added in the order of testing."""

    def __init__(
        self, extractor: Extractor, limits: Floats, count: int, warnings: list[str]
    ) -> None:
        self.targets, self.limits, self.warnings = extractor.targets_, limits, warnings
        self.schema, self._calibrated = part_schema(self.targets), extractor.stored.calibrated
        _check_scale(limits, self.targets, self._calibrated.linear_weights)
        self.values = np.full((len(SUFFIXES), count, len(self.targets)), np.nan)
        self.places = np.full((2, count), np.nan)
        self.verdicts, self.decisions = np.zeros(count, "U8"), np.zeros(count, "U6")
        self._linear = np.empty(self.values.shape[1:])
        self._counts, self._reasons = Counter[str](), Counter[str]()

    def add(
        self,
        transients: Floats,
        found: Extraction,
        names: Sequence[str],
        places: Floats,
        references: Floats,
    ) -> Columns:
        """Add some parts, and return their rows in the table of parts."""
        new = slice(first := self._counts["parts"], first + len(transients))
        self.values[:, new] = found.estimate, found.low, found.high, references
        self.places[:, new], self.verdicts[new] = places, found.verdict
        self.decisions[new] = decisions = _decide(found.low, found.high, self.limits)
        with np.errstate(all="ignore"):
            self._linear[new] = self._calibrated.baseline(transients)
        self._counts.update([*found.verdict.tolist(), *decisions.tolist()], parts=len(transients))
        self._reasons.update(found.reason[found.verdict == "rejected"].tolist())
        by_target = self.values[:, new].transpose(2, 0, 1).reshape(-1, len(transients))
        columns = np.array(names), *places, decisions, found.verdict, found.reason, *by_target
        return dict(zip(self.schema, columns, strict=True))

    def summary(self) -> dict[str, Any]:
        """Return the counts, the yield and the warnings, in constant time."""
        counts = self._counts
        fields: dict[str, Any] = {name: counts[name] for name in ("parts", *VERDICTS)}
        if np.isfinite(self.limits).any():
            fields |= {
                "passed": counts["pass"],
                "retest": counts["retest"],
                "failed": counts["fail"],
            }
            fields["lot_yield"] = counts["pass"] / counts["parts"]
        notes = [f"{count} rejected: {reason}." for reason, count in self._reasons.items()]
        if self._reasons[UNEXPLAINED] > 5 + 0.2 * counts["parts"]:
            notes.append(
                "So many unexplained parts point to the bench or the model, and the other "
                "estimates may be wrong too. Look for hum, and calibrate."
            )
        return fields | {"lot": self, "warnings": [*self.warnings, *notes]}

    def final_summary(self) -> dict[str, Any]:
        """Return the same, with scores against the reference values, where there are any."""
        from scipy.special import bdtr

        fields, scores = self.summary(), []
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


def parse_limits(text: str, targets: Mapping[str, str]) -> Floats:
    """Return the lowest and the highest value of each target, as two rows."""
    spans: dict[str, entries.Range] = {}
    for given, span in entries.assignments(text, "limits", _EXAMPLE).items():
        if (name := plain(given)) not in targets:
            reason = f"{name!r} is not among the targets: {', '.join(targets)}"
            raise InputError(fields={"limits": reason})
        if name in spans:
            raise InputError(fields={"limits": f"it has {name} twice"})
        low, high = spans[name] = entries.span(span, targets[name], "limits")
        if low == high:
            raise InputError(fields={"limits": f"those of {name} must rise"})
    return np.transpose([spans.get(name, (-math.inf, math.inf)) for name in targets])


def _check_scale(limits: Floats, targets: Mapping[str, str], weights: Floats) -> None:
    """Refuse a limit in the wrong unit. The baseline's weights give the lot's mean and spread."""
    spreads = np.linalg.norm(weights[1:], axis=0)
    for (name, unit), ends, mean, spread in zip(
        targets.items(), limits.T, weights[0], spreads, strict=True
    ):
        sizes = np.abs(ends[np.isfinite(ends) & (ends != 0)])
        if (sizes > 200 * (abs(mean) + spread)).any() or (
            sizes < (abs(mean) - 3 * spread) / 200
        ).any():
            lot = format_estimate(mean, spread or abs(mean), unit)
            raise InputError(
                fields={"limits": f"the parts' {name} is {lot}: check the unit of its limits"}
            )


def _decide(low: Floats, high: Floats, limits: Floats) -> NDArray[np.str_]:
    """An interval across a limit means a retest, and so does a part without an estimate."""
    if np.isinf(limits).all():
        return np.full(len(low), "")
    inside = ((low >= limits[0]) & (high <= limits[1])).all(axis=1)
    outside = ((high < limits[0]) | (low > limits[1])).any(axis=1)
    return np.array(DECISIONS)[np.where(outside, 2, np.where(inside, 0, 1))]
