"""Scores of estimates against reference values: a row for each part, one score for each column."""

import numpy as np

from labctl.core.arrays import Floats


def nrmse(estimate: Floats, reference: Floats) -> Floats:
    """The root mean square error over the range of the reference values."""
    score: Floats = np.sqrt(np.mean((estimate - reference) ** 2, axis=0)) / np.ptp(
        reference, axis=0
    )
    return score


def coverage(low: Floats, high: Floats, reference: Floats) -> Floats:
    """The share of reference values inside their intervals."""
    share: Floats = np.mean((low <= reference) & (reference <= high), axis=0)
    return share
