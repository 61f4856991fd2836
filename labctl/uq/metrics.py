"""Scores against reference values: a row for each part, and one score for each column.

They are those of "Towards Reliable Parameter Extraction in MEMS Final Module Testing Using Bayesian
Inference", whose R^2 is misprinted as a sum of ratios.
"""

import math

import numpy as np

from labctl.core.arrays import Floats

Z95 = 1.959964


def nrmse(estimate: Floats, reference: Floats) -> Floats:
    """The root mean square error over the range of the reference values."""
    return np.asarray(np.sqrt(np.mean((estimate - reference) ** 2, axis=0)) / _range(reference))


def coverage(low: Floats, high: Floats, reference: Floats) -> Floats:
    """The share of reference values inside their intervals."""
    return np.asarray(np.mean((low <= reference) & (reference <= high), axis=0))


def scores(estimate: Floats, deviation: Floats, reference: Floats) -> dict[str, Floats]:
    """The likelihood is of targets scaled to unit variance, and so has no unit."""
    misses, spread = np.abs(estimate - reference), reference.std(axis=0)
    with np.errstate(all="ignore"):
        surprise = np.log(deviation / spread) + 0.5 * (misses / deviation) ** 2
        return {
            "nrmse": nrmse(estimate, reference),
            "r2": 1 - np.mean(misses**2, axis=0) / spread**2,
            "mae": misses.mean(axis=0),
            "maxae": misses.max(axis=0),
            "cicp": np.where(np.isnan(deviation[0]), np.nan, np.mean(misses <= Z95 * deviation, 0)),
            "nmciw": 2 * Z95 * deviation.mean(axis=0) / _range(reference),
            "nll": surprise.mean(axis=0) + 0.5 * math.log(math.tau),
        }


def radar_area(error: float, width: float, covered: float) -> float:
    """Of the triangle with NRMSE, NMCIW and 1 - CICP on three spokes. Smaller is better."""
    missed = 1 - covered
    return math.sqrt(3) / 4 * (error * width + width * missed + missed * error)


def _range(reference: Floats) -> Floats:
    span = np.ptp(reference, axis=0)
    return np.where(span > 0, span, np.nan)
