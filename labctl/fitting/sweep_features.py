"""Reads jumps, hysteresis and two simple estimates of Q directly from a sweep's amplitudes."""

import math
from itertools import pairwise

import numpy as np

from labctl.core.arrays import Complexes, Floats

from .sweep_curve import SweepCurve

# A jump may be spread over this many steps to either side, when the dwell is short.
_SPREAD = 2
_ABOVE_NEIGHBOURS = 3.0
_ABOVE_NOISE = 10.0
# Of the peak: below it noise and background rule, and above it the square root's steepness.
_FLANK = (0.2, 0.95)


def find_jumps(frequency: Floats, amplitude: Floats, fit: SweepCurve) -> tuple[float, float]:
    """Return the frequencies at which the amplitude jumps up and down, or NaN if it does not."""
    if not fit.bistable:
        return math.nan, math.nan
    change, direction = np.diff(amplitude), np.sign(np.diff(frequency))
    # The amplitude drops on the way out along the backbone, and leaps on the way back.
    outward = math.copysign(1, fit.duffing)
    return (
        _sharpest_step(frequency, np.where(direction == -outward, change, 0), change, fit.noise),
        _sharpest_step(frequency, np.where(direction == outward, -change, 0), change, fit.noise),
    )


def _sharpest_step(axis: Floats, candidates: Floats, change: Floats, noise: float) -> float:
    """Return the middle of the largest step, if it stands out from the slope around it."""
    step = int(np.argmax(candidates))
    around = [abs(change[n]) for n in (step - _SPREAD, step + _SPREAD) if 0 <= n < len(change)]
    if candidates[step] <= max(_ABOVE_NEIGHBOURS * max(around, default=0), _ABOVE_NOISE * noise):
        return math.nan
    return float(axis[step : step + 2].mean())


def half_power_fit(frequency: Floats, amplitude: Floats) -> tuple[float, float]:
    """Return the peak's frequency, and Q from the width at -3 dB. A bent peak makes Q wrong."""
    order = np.argsort(frequency)
    frequency, amplitude = frequency[order], amplitude[order]
    top = int(amplitude.argmax())
    level, edges = amplitude[top] / math.sqrt(2), []
    for side in (slice(top, None, -1), slice(top, None)):
        if not len(below := np.flatnonzero(amplitude[side] < level)):
            return float(frequency[top]), math.nan
        pair = [below[0], below[0] - 1]
        edges.append(np.interp(level, amplitude[side][pair], frequency[side][pair]))
    return float(frequency[top]), float(frequency[top] / (edges[1] - edges[0] or math.nan))


def flank_fit(frequency: Floats, amplitude: Floats, softening: bool = False) -> tuple[float, float]:
    """Fit f0 and Q in f = f0 (1 + b x^2 - sqrt(1 / x^2 - 1) / (2 Q)), with x = A / max(A).

    This is Eq. 4 of "Enhancing the Recognition Task Performance of MEMS Resonator-Based Reservoir
    Computing System via Nonlinearity Tuning". It holds on the flank that has no jump, and needs the
    sweep to have reached the true peak.
    """
    x, side = amplitude / amplitude.max(), 1 if softening else -1
    on_flank = (side * (frequency - frequency[x.argmax()]) > 0) & (_FLANK[0] < x) & (x < _FLANK[1])
    if on_flank.sum() < 4:
        return math.nan, math.nan
    x = x[on_flank]
    terms = np.column_stack([np.ones(len(x)), x * x, side * np.sqrt(1 / x**2 - 1)])
    f0, _, half_width = np.linalg.lstsq(terms * x[:, None] ** 2, frequency[on_flank] * x**2)[0]
    return float(f0), float(f0 / (2 * half_width)) if half_width > 0 else math.nan


def legs(frequency: Floats) -> list[slice]:
    """Return the stretches of a sweep that keep one direction."""
    direction = np.sign(np.diff(frequency))
    moving = np.flatnonzero(direction)
    turns = moving[1:][np.diff(direction[moving]) != 0]
    edges = [0, *turns.tolist(), len(frequency) - 1]
    return [slice(first, last + 1) for first, last in pairwise(edges) if last - first > 3] or [
        slice(None)
    ]


def find_hysteresis(
    drive: Floats, response: Complexes, creep: Complexes
) -> tuple[float, float, list[str]]:
    """Return the drives at which an amplitude sweep jumps up and down, and any warnings.

    The drive rises and then falls through the same values. `creep` is each response less that
    of the middle third of its dwell.
    """
    size, steps = np.abs(response), np.diff(response, prepend=0)
    noise = float(np.median(np.abs(np.diff(size, 2)))) if len(size) > 2 else math.inf
    # A response that never settles makes a third of each step in the last third of the dwell.
    if np.median((creep / (steps + 1e-30)).real) > 0.15 and np.median(abs(steps)) > 2 * noise:
        warning = "The points had not settled, so jumps cannot be told. Raise dwell."
        return math.nan, math.nan, [warning]
    # A steep rise is a jump only if the way down takes another path.
    if not np.abs(response - response[::-1]).max() > max(20 * noise, 0.15 * size.max()):
        warning = "No hysteresis shows. Raise vac, or move the frequency to where the peak bends."
        return math.nan, math.nan, [warning]
    change, rising = np.diff(size), np.diff(drive) > 0
    up = _sharpest_step(drive, np.where(rising, change, 0), change, noise)
    return up, _sharpest_step(drive, np.where(rising, 0, -change), change, noise), []
