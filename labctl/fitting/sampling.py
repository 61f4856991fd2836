"""Mends the time axis of a record, whose stamps may be rounded and whose rows may be missing."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Floats

from .decay_window import block_means

# In steps.
_WORST_DRIFT, _LONGEST_BRIDGED = 0.3, 4.0
# In units of the stamps' last digit.
_LEFT_BY_ROUNDING = 0.05
_STRETCHES = 32


def even_step(time: Floats) -> float | None:
    """The step of samples that were even, however their stamps were rounded. Or else None."""
    size = max(1, len(time) // _STRETCHES)
    # Rounding averages out within a stretch. A missing row does not.
    means = block_means(time, size) - time[0]
    if len(means) < 2:
        return None
    rows = size * np.arange(len(means))
    step, start = np.polyfit(rows, means, 1)
    drift = np.abs(means - start - step * rows).max()
    allowed = max(_WORST_DRIFT * step, _LEFT_BY_ROUNDING * np.diff(time[: 2 * size]).max())
    return float(step) if step > 0 and drift < allowed else None


def strongest_stretch(time: Floats, values: NDArray[Any]) -> slice:
    """Between the gaps that are too long to bridge."""
    steps = np.diff(time)
    usual = np.quantile(steps[steps > 0], 0.9)
    edges = [0, *(np.flatnonzero(steps > _LONGEST_BRIDGED * usual) + 1).tolist(), len(time)]
    stretches = (slice(*ends) for ends in pairwise(edges))
    return max(stretches, key=lambda rows: values[rows].var() * len(values[rows]))


def resampled(time: Floats, values: Floats) -> tuple[float, Floats]:
    """A step, and the values at that step from the first time on."""
    if step := even_step(time):
        return step, values
    step = max(float(np.median(np.diff(time))), (time[-1] - time[0]) / (4 * len(time)))
    return step, np.interp(np.arange(time[0], time[-1], step), time, values)
