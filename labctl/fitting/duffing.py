"""Fits a DuffingCurve to a sweep, on either branch and without starting values.

Terms are added while the data supports them. Where the travel is too large for even the last of
them, the highest points are left out: f0 and Q are small-signal values.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares

from labctl.core.arrays import Complexes, Flags, Floats

from .duffing_curve import DuffingCurve

# How many of the curve's parameters are free.
_ORDERS = (7, 10, 12)
_AMPLITUDE_CAPS = (1.0, 0.75, 0.55, 0.4, 0.3)
_FEWEST_POINTS = 10
_OUTLIER = 5.0
# The correlation of neighbouring residuals below which they pass for noise.
_WHITE = 0.25
_WORST_MISFIT = 0.02
_WORST_Q_ERROR = 0.1
# At each end of the range, this share of it must reach below this share of the peak.
_RIM, _HIGHEST_FOOT = 0.1, 0.7
_NO_RESONANCE = "no resonance stands out in this range"
_NO_WIDTH = "the points do not fix the line width; use finer steps, or lower the drive"


@dataclass(frozen=True)
class DuffingFit:
    """NaN throughout when the data is not described, and `problem` then says why."""

    f0: float = math.nan
    f0_error: float = math.nan
    q: float = math.nan
    q_error: float = math.nan
    duffing: float = math.nan
    """The backbone's shift in hertz for each squared unit of response."""
    duffing_error: float = math.nan
    noise: float = math.nan
    highest: float = math.nan
    """The amplitude up to which points were fitted."""
    curve: DuffingCurve | None = None
    problem: str = ""


@dataclass(frozen=True)
class _Solution:
    curve: DuffingCurve
    errors: Floats
    noise: float
    likeness: float
    score: float
    """The Bayesian information criterion: lower is better."""

    def reported(self) -> tuple[Floats, Floats]:
        """f0, Q and the backbone's shift, then their errors."""
        curve, errors = self.curve, self.errors
        hertz_per_a1 = curve.f0 / (2 * curve.q * abs(curve.peak) ** 2)
        duffing_error = hertz_per_a1 * math.hypot(errors[6], curve.a1 * errors[1])
        values = np.array([curve.f0, curve.q, curve.a1 * hertz_per_a1])
        return values, np.array([errors[0], curve.q * errors[1], duffing_error])


def fit_duffing(frequency: Floats, response: Complexes) -> DuffingFit:
    """Points come in the order measured. The phase lags more as the frequency rises."""
    frequency, response = np.asarray(frequency, float), np.asarray(response, complex)
    if len(frequency) < _FEWEST_POINTS:
        return _refused(f"it takes at least {_FEWEST_POINTS} points")
    spread = np.abs(response - response.mean()).max()
    if not spread > 4 * np.median(np.abs(np.diff(response, 2))) / math.sqrt(6):
        return _refused(_NO_RESONANCE)
    fits, amplitude, white = [], np.abs(response), False
    foot = _higher_foot(frequency, amplitude) / amplitude.max()
    if foot > _HIGHEST_FOOT:
        # One flank alone is matched equally well by many values of Q.
        return _refused(
            "the range does not hold both sides of a peak; widen it, or lower the drive"
        )
    for cap in _AMPLITUDE_CAPS:
        low = amplitude <= cap * amplitude.max()
        if low.sum() < _FEWEST_POINTS or cap < foot:
            break
        with np.errstate(all="ignore"), suppress(ValueError, ArithmeticError):
            fit, likeness = _fit(frequency[low], response[low])
            fits.append(fit)
            if white or (fit.curve and likeness < _WHITE and not fit.curve.bistable):
                break
            white = fit.curve is not None and likeness < _WHITE
    good = [fit for fit in fits if fit.curve]
    if not good:
        return fits[0] if fits else _refused(_NO_RESONANCE)
    chosen = min(range(len(good)), key=lambda n: good[n].q_error / good[n].q)
    fit = _widened(good[chosen], good[chosen + 1] if chosen + 1 < len(good) else good[chosen - 1])
    return fit if fit.q_error < _WORST_Q_ERROR * fit.q else _refused(_NO_WIDTH)


def _higher_foot(frequency: Floats, amplitude: Floats) -> float:
    """How far down the response comes at the end of the range where it comes down least."""
    rim = _RIM * np.ptp(frequency)
    ends = frequency <= frequency.min() + rim, frequency >= frequency.max() - rim
    return max(float(amplitude[end].min()) for end in ends)


def _widened(fit: DuffingFit, other: DuffingFit) -> DuffingFit:
    """What changes with the highest point that is fitted measures the model's own error."""
    return replace(
        fit,
        f0_error=math.hypot(fit.f0_error, fit.f0 - other.f0),
        q_error=math.hypot(fit.q_error, fit.q - other.q),
        duffing_error=math.hypot(fit.duffing_error, fit.duffing - other.duffing),
    )


def _refused(reason: str) -> DuffingFit:
    return DuffingFit(problem=f"No fit: {reason}.")


def _fit(frequency: Floats, response: Complexes) -> tuple[DuffingFit, float]:
    best = _solve(_first_guess(frequency, response), _ORDERS[0], frequency, response)
    unresolved = np.zeros(3)
    for order in (order for order in _ORDERS[1:] if order < len(frequency)):
        richer = _solve(best.curve, order, frequency, response)
        if richer.score >= best.score:
            # Terms too weak to keep may still be there, and the errors must allow for that.
            unresolved = richer.reported()[0] - best.reported()[0]
            break
        best = richer
    if problem := _problem(best, response):
        return _refused(problem), best.likeness
    values, errors = best.reported()
    f0, q, duffing = values.tolist()
    f0_error, q_error, duffing_error = np.hypot(errors, unresolved).tolist()
    highest = float(np.abs(response).max())
    fit = DuffingFit(
        f0, f0_error, q, q_error, duffing, duffing_error, best.noise, highest, best.curve
    )
    return fit, best.likeness


def _first_guess(frequency: Floats, response: Complexes) -> DuffingCurve:
    """Multiplied out, the cubic equation is linear in a few complex constants."""
    middle, span = float(frequency.mean()), float(np.ptp(frequency))
    x = (frequency - middle) / span
    background, weight = 0j, np.ones(len(x))
    for _ in range(8):
        z = response - background
        terms = np.column_stack([np.ones(len(x)), x, z, z * np.abs(z) ** 2])
        solution = np.linalg.lstsq(terms * weight[:, None], x * z * weight)[0]
        constant, shift, pole, bend = solution
        background += shift
        weight = 1 / (np.abs(x - pole - bend.real * np.abs(z) ** 2) + abs(pole.imag))
        misfit = np.abs(terms @ solution - x * z) * weight
        weight /= np.hypot(1, misfit / (3 * np.median(misfit) + 1e-300))
    half_width, f0 = abs(pole.imag), middle + span * pole.real
    peak = 1j * (constant + shift * pole) / half_width
    a1 = bend.real * abs(peak) ** 2 / half_width
    log_q = math.log(f0 / (2 * span * half_width))
    return DuffingCurve(f0, log_q, peak.real, peak.imag, background.real, background.imag, a1)


def _solve(start: DuffingCurve, order: int, frequency: Floats, response: Complexes) -> _Solution:
    """Least squares that outliers, such as points caught in mid-jump, cannot pull."""
    size = abs(start.peak)
    scale = np.ones(order)
    scale[0], scale[2:6] = start.f0 / start.q, size

    def curve(steps: Floats) -> DuffingCurve:
        # From ones, because the solver's differences and first step are relative to its start.
        return DuffingCurve(*(start[:order] + (steps - 1) * scale).tolist())

    def residuals(steps: Floats, kept: Flags) -> Floats:
        return (curve(steps).distances(frequency[kept], response[kept]) / size).view(np.float64)

    steps, distances = np.ones(order), np.abs(start.distances(frequency, response))
    for _ in range(2):
        kept = distances <= _OUTLIER * _local_median(distances)
        found = least_squares(residuals, steps, method="lm", args=(kept,), max_nfev=30, ftol=1e-6)
        steps = found.x
        distances = np.abs(curve(steps).distances(frequency, response))
    left, jacobian = found.fun, np.asarray(found.jac)
    power = float(left @ left) + 1e-300
    likeness = float(np.clip(left[2:] @ left[:-2] / power, 0, 0.995))
    # Where neighbouring residuals agree, as they do on a model's flaw, there are fewer real points.
    variance = power / (len(left) - order) * (1 + likeness) / (1 - likeness)
    errors = scale * np.sqrt(variance * np.diag(np.linalg.inv(jacobian.T @ jacobian)))
    capped = np.minimum(distances, _OUTLIER * _local_median(distances))
    count = 2 * len(distances)
    score = count * math.log(float(np.mean(capped**2)) + 1e-300) + order * math.log(count)
    return _Solution(curve(steps), errors, float(np.median(distances)), likeness, score)


def _local_median(values: Floats) -> Floats:
    """Never below the overall median. A stretch that fits badly is a flaw, not an outlier."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, 7, mode="reflect"), 15)
    local: Floats = np.maximum(np.median(windows, axis=1), np.median(values))
    return local


def _problem(solution: _Solution, response: Complexes) -> str:
    curve = solution.curve
    heights = np.abs(response - curve.background)
    if not heights.max() > 4 * solution.noise:
        return _NO_RESONANCE
    if not solution.errors[1] < _WORST_Q_ERROR or not solution.errors[0] < curve.f0 / curve.q:
        return _NO_WIDTH
    if solution.likeness > 2 * _WHITE and solution.noise > _WORST_MISFIT * np.median(heights):
        return "the response is not that of one settled resonance"
    return ""
