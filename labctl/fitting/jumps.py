"""Finds where a sweep of a bistable resonator jumps between its branches."""

import math

import numpy as np

from labctl.core.arrays import Floats

from .sweep import SweepFit

# A jump may be spread over this many steps to either side, when the dwell is short.
_SPREAD = 2
_ABOVE_NEIGHBOURS = 3.0
_ABOVE_NOISE = 10.0


def find_jumps(frequency: Floats, amplitude: Floats, fit: SweepFit) -> tuple[float, float]:
    """The frequencies at which the amplitude jumps up and down. NaN where it does not."""
    if not fit.bistable:
        return math.nan, math.nan
    change, direction = np.diff(amplitude), np.sign(np.diff(frequency))
    # The amplitude drops on the way out along the backbone, and leaps on the way back.
    outward = math.copysign(1, fit.duffing)
    return (
        sharpest_step(frequency, np.where(direction == -outward, change, 0), change, fit.noise),
        sharpest_step(frequency, np.where(direction == outward, -change, 0), change, fit.noise),
    )


def sharpest_step(axis: Floats, candidates: Floats, change: Floats, noise: float) -> float:
    """Midway across the largest step, if it stands out from the slope around it."""
    step = int(np.argmax(candidates))
    around = [abs(change[n]) for n in (step - _SPREAD, step + _SPREAD) if 0 <= n < len(change)]
    if candidates[step] <= max(_ABOVE_NEIGHBOURS * max(around, default=0), _ABOVE_NOISE * noise):
        return math.nan
    return float(axis[step : step + 2].mean())
