"""Scores estimates against true values. Arrays have a row for each part.

The scores are those of "Towards Reliable Parameter Extraction in MEMS Final Module Testing Using
Bayesian Inference", whose R^2 is misprinted as a sum of ratios.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labctl.core.arrays import Floats

Z95 = 1.959964
_LEAST_R2, _CLEARLY_WORSE = 0.5, 1.2


@dataclass(frozen=True)
class HeldOut:
    """What an extractor estimated for parts that it did not learn from."""

    truth: Floats
    estimate: Floats
    deviation: Floats
    baseline: Floats
    """The estimates of a linear fit to the principal components."""

    def __repr__(self) -> str:
        scored = f"NRMSE {self.nrmse:.2g}, coverage {self.coverage:.1%}"
        return f"<{len(self.truth):,} held-out parts: {scored}>"

    @cached_property
    def scores(self) -> dict[str, Floats]:
        return scores(self.estimate, self.deviation, self.truth)

    @property
    def nrmse(self) -> float:
        return float(self.scores["nrmse"].mean())

    @property
    def nrmse_linear(self) -> float:
        return float(nrmse(self.baseline, self.truth).mean())

    @property
    def coverage(self) -> float:
        return float(self.scores["cicp"].mean())

    def undetermined(self, names: list[str]) -> list[str]:
        """Name the targets of whose variance the estimates explain less than half."""
        return [
            name for name, r2 in zip(names, self.scores["r2"], strict=True) if not r2 > _LEAST_R2
        ]

    def warnings(self, method: str, names: list[str]) -> list[str]:
        warnings = []
        if vague := self.undetermined(names):
            warnings.append(
                f"From these transients, {method} does not determine {', '.join(vague)}: expect "
                "intervals nearly as wide as the lot."
            )
        if self.nrmse > _CLEARLY_WORSE * self.nrmse_linear:
            warnings.append(
                f"{method} does worse than a linear fit. Try the default method, or more parts."
            )
        return warnings

    def coverage_curve(self, levels: Floats) -> Floats:
        """Return a row for each target, with the coverage that intervals of these levels have."""
        from scipy.special import ndtri

        half_widths = self.deviation[..., np.newaxis] * ndtri(0.5 + levels / 2)
        return np.asarray(np.mean(np.abs(self.estimate - self.truth)[..., None] <= half_widths, 0))


def nrmse(estimate: Floats, reference: Floats) -> Floats:
    """Return the root mean square error over the range of the reference values."""
    return np.asarray(np.sqrt(np.mean((estimate - reference) ** 2, axis=0)) / _range(reference))


def coverage(low: Floats, high: Floats, reference: Floats) -> Floats:
    """Return the share of reference values inside their intervals."""
    return np.asarray(np.mean((low <= reference) & (reference <= high), axis=0))


def scores(estimate: Floats, deviation: Floats, reference: Floats) -> dict[str, Floats]:
    """Return every score. The likelihood is of targets scaled to unit variance."""
    errors, spread = np.abs(estimate - reference), reference.std(axis=0)
    with np.errstate(all="ignore"):
        nll = np.log(deviation / spread) + 0.5 * (errors / deviation) ** 2
        return {
            "nrmse": nrmse(estimate, reference),
            "r2": 1 - np.mean(errors**2, axis=0) / spread**2,
            "mae": errors.mean(axis=0),
            "maxae": errors.max(axis=0),
            "cicp": np.where(np.isnan(deviation[0]), np.nan, np.mean(errors <= Z95 * deviation, 0)),
            "nmciw": 2 * Z95 * deviation.mean(axis=0) / _range(reference),
            "nll": nll.mean(axis=0) + 0.5 * math.log(math.tau),
        }


def radar_area(error: float, width: float, covered: float) -> float:
    """Return the area of the triangle with NRMSE, NMCIW and 1 - CICP on its three spokes."""
    missed = 1 - covered
    return math.sqrt(3) / 4 * (error * width + width * missed + missed * error)


def _range(reference: Floats) -> Floats:
    span = np.ptp(reference, axis=0)
    return np.where(span > 0, span, np.nan)
