"""Fits one resonance curve to a sweep, and judges whether the points determine it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Complexes, Flags, Floats

from .least_squares import median
from .sweep_model import A1, CENTRE, DELAY, Resonance, SweepData
from .sweep_model_selection import (
    SLIGHT_BEND,
    WORST_Q_ERROR,
    Candidate,
    next_order,
    refit,
    select_model,
    with_numerical_jacobian,
)

_FEWEST_POINTS = 10
# Where the curve does not describe all of a sweep, it is fitted to the middle or to the foot.
_HALF_WIDTHS_AROUND = (16, 6)
_AMPLITUDE_CAPS = (0.75, 0.55, 0.4, 0.3)
_NOTABLE_MISFIT, _WORST_MISFIT = 0.01, 0.1
# At each end of the range, this share of it must reach below this share of the peak.
_EDGE, _HIGHEST_FOOT = 0.1, 0.75
# In units of the noise.
_CLEAR_PEAK, _CLEAR_MAGNITUDE = 10, 4
# As a share of the peak.
_JUMP = 0.25
_UNDETERMINED = "the points do not fix the line width; use finer steps, or lower the drive"
_NO_RESONANCE = "no resonance stands out in this range"


@dataclass(frozen=True)
class SweepCurve:
    """A fitted curve. If the data has none, the numbers are NaN and `problem` says why."""

    f0: float = math.nan
    f0_error: float = math.nan
    q: float = math.nan
    q_error: float = math.nan
    duffing: float = math.nan
    """The backbone shifts by so many hertz for each squared unit of response."""
    duffing_error: float = math.nan
    peak: complex = math.nan
    """This is the resonance's own small-signal response at f0, at the largest drive."""
    delay: float = math.nan
    noise: float = math.nan
    bistable: bool = False
    other_modes: list[tuple[float, float]] = field(default_factory=list)
    """Each has its frequency and its Q."""
    warnings: list[str] = field(default_factory=list)
    problem: str = ""
    _found: Candidate | None = None
    _size: float = 1.0
    _largest_drive: float = 1.0

    def at(
        self, frequency: Floats, response: NDArray[Any], drive: Floats | None = None
    ) -> tuple[Complexes, Floats]:
        """Return each point's fitted response, and its measured size without the background."""
        assert self._found is not None
        known, curve = self._found.points, self._found.curve
        relative = np.ones(len(frequency)) if drive is None else drive / self._largest_drive
        x, seen = (frequency - known.middle) / known.span, self._as_given(response) / self._size
        w = curve.motion(replace(known, x=x, response=seen, drive=relative))
        model = curve.response(x, w, relative)
        left = seen - model if known.has_phase else (seen / np.abs(model) - 1) * model
        own = np.abs(curve.peak * w + left * np.exp(1j * curve.values[DELAY] * x))
        return self._as_given(model) * self._size, own * self._size

    def trace(self, drive: float | None = None) -> tuple[Floats, Complexes]:
        """Return the frequency and the response along the curve, over the fitted range."""
        assert self._found is not None
        points, curve = self._found.points, self._found.curve
        relative = 1.0 if drive is None else drive / self._largest_drive
        x, w = curve.trace(relative, points.x.min(), points.x.max())
        w = np.where(np.abs(w) <= 1.05 * np.abs(curve.motion(points)).max(), w, np.nan)
        with np.errstate(invalid="ignore"):
            return points.middle + points.span * x, self._as_given(
                curve.response(x, w, relative)
            ) * self._size

    def _as_given(self, response: NDArray[Any]) -> NDArray[Any]:
        return response.conj() if self._found and self._found.mirrored else response


def fit_sweep_curve(
    hertz: Floats,
    values: NDArray[Any],
    drive: Floats | None = None,
    electrodes: bool = False,
) -> SweepCurve:
    """Fit finite values, which are complex or else amplitudes, in the order of measurement.

    `electrodes` says that the device is a beam between electrodes, whose f0 and Q are wanted at
    small travel. More terms are then allowed, and the highest points may be left out.
    """
    drives = np.ones(len(hertz)) if drive is None else np.abs(drive)
    if all(len(set(part)) < _FEWEST_POINTS for part in (hertz[:_FEWEST_POINTS].tolist(), hertz)):
        return _no_fit(f"it takes at least {_FEWEST_POINTS} different frequencies")
    if not (hertz.min() >= 0 and drives.min() > 0):
        return _no_fit("frequencies and drives must be above zero")
    size, middle, span = (
        np.abs(values - values.mean()).max(),
        (hertz.min() + hertz.max()) / 2,
        float(hertz.max() - hertz.min()),
    )
    if not size > 4 * median(np.abs(np.diff(values, 2))) / math.sqrt(6):
        return _no_fit(_NO_RESONANCE)
    points = SweepData((hertz - middle) / span, values / size, drives / drives.max(), middle, span)
    with np.errstate(all="ignore"):
        if (whole := select_model(points, electrodes)) is None:
            return _no_fit(_NO_RESONANCE)
        if side := _side_missed(whole):
            return _no_fit(f"the range does not hold both sides of a peak, which lies {side} it")
        fits = [_assessed(found, electrodes) for found in _alternatives(whole, electrodes)]
    if not (good := [fit for fit in fits if not fit.problem]):
        return fits[0]
    # Fewer points must earn their place: they leave more room to fit a flaw.
    handicap = 1 if electrodes else 2
    chosen = min(range(len(good)), key=lambda n: good[n].q_error / good[n].q * handicap**n)
    fit = _widened(good[chosen], good[chosen + 1] if chosen + 1 < len(good) else good[chosen - 1])
    if fit.q_error > WORST_Q_ERROR * fit.q:
        return _no_fit(_UNDETERMINED)
    scaled = {name: getattr(fit, name) / size**2 for name in ("duffing", "duffing_error")}
    return replace(
        fit,
        **scaled,
        peak=fit.peak * size,
        noise=fit.noise * size,
        _size=size,
        _largest_drive=drives.max(),
    )


def _side_missed(whole: Candidate) -> str:
    """Say where the peak lies, if the points hold only its flank."""
    curve, points = whole.curve, whole.points
    centre = curve.values[CENTRE]
    if not whole.is_white or points.x.min() < centre < points.x.max():
        return ""
    reached = np.max(np.abs(curve.motion(points)) / points.drive)
    return "" if reached > _HIGHEST_FOOT else "below" if centre < points.x.min() else "above"


def _alternatives(whole: Candidate, electrodes: bool) -> Iterator[Candidate]:
    """Fit ever fewer points, until one fit has left only noise and the next has confirmed it."""
    yield (last := whole)
    curve, points = whole.curve, whole.points
    choices: list[Flags] = []
    if electrodes and (curve.bistable or not whole.is_white):
        ends = np.isin(points.x, (points.x.min(), points.x.max()))
        lowest = points.response[ends][np.abs(points.response[ends]).argmin()]
        # A fit that leaves more than noise says little of the background.
        height = np.abs(curve.motion(points) if whole.is_white else points.response - lowest)
        choices = [height <= cap * height.max() for cap in _AMPLITUDE_CAPS]
    elif whole.is_white and curve.bistable and not points.has_phase:
        # Beside a jump, one amplitude can outweigh all the others, and its error is not linear.
        jumps = np.abs(np.diff(np.abs(curve.motion(points)) / points.drive)) > _JUMP
        beside = np.convolve(jumps, np.ones(4))[1:-1] > 0
        choices = [~beside]
    elif not whole.is_white and (
        not len(curve.modes)
        or whole.misses.mean() > 0.003 * abs(curve.peak)
        or whole.misses.max() > 0.05 * abs(curve.peak)
    ):
        shift = curve.values[A1] / 2
        distance = np.abs((points.x - curve.values[CENTRE]) / curve.half_width - shift) - abs(shift)
        choices = [near for reach in _HALF_WIDTHS_AROUND if (near := distance < reach).mean() < 0.7]
    for chosen in choices:
        if chosen.sum() < _FEWEST_POINTS or not (found := refit(whole, chosen, electrodes)):
            return
        if found.is_white or not last.is_white:
            yield found
        if last.is_white:
            return
        last = found


def _assessed(found: Candidate, electrodes: bool) -> SweepCurve:
    if lacks_phase := found.curve.bistable and not found.points.has_phase:
        found = with_numerical_jacobian(found)
    points, curve, solution = found.points, found.curve, found.solution
    height = np.abs(curve.peak * curve.motion(points))[found.kept]
    noise = math.sqrt(solution.sum_of_squares / len(solution.residuals))
    x, relative = points.x[found.kept], height / points.drive[found.kept]
    low, high, top = x.min(), x.max(), height.max()
    edges = x <= low + _EDGE * (high - low), x >= high - _EDGE * (high - low)
    if not (height @ height > 100 * noise**2 and (height > 0.3 * top).sum() > 2):
        return _no_fit(_NO_RESONANCE)
    # A line that is narrower than a step, or free to choose a branch, can follow noise itself.
    is_flexible = curve.bistable or 2 * curve.half_width * len(x) < high - low
    if top < _CLEAR_PEAK * noise * is_flexible:
        return _no_fit(_NO_RESONANCE)
    if top < _CLEAR_MAGNITUDE * noise and not points.has_phase:
        return _no_fit("a magnitude this noisy has a floor that hides the line width; use x and y")
    if max(relative[edge].min() for edge in edges) > _HIGHEST_FOOT * relative.max():
        # One flank alone is matched equally well by many values of Q.
        return _no_fit("the range does not hold both sides of a peak; widen it, or lower the drive")
    if not found.is_white and noise > _WORST_MISFIT * top:
        return _no_fit("the response is not that of a settled resonance")

    def reported(values: Floats) -> Floats:
        other = Resonance(values, points.middle, points.span)
        return np.array([other.f0 - curve.f0, other.q, other.duffing])

    errors = solution.error_of(reported)
    # Without a phase, a force that grows with the travel passes for a narrower line.
    if electrodes or (lacks_phase and not found.is_white):
        errors = np.hypot(errors, reported(next_order(found)) - reported(solution.values))
    elif not found.is_white and abs(curve.values[A1]) < SLIGHT_BEND:
        # So slight a bend may be the flaw itself.
        errors = np.hypot(errors, [curve.duffing * abs(curve.peak) ** 2, 0, curve.duffing])
    if lacks_phase and not errors[1] < WORST_Q_ERROR * curve.q:
        return _no_fit(
            "a magnitude alone does not fix the width of a peak this bent; use x and y, or "
            "lower the drive"
        )
    if not (found.is_determined and errors[0] < curve.f0 / curve.q):
        return _no_fit(_UNDETERMINED)
    warnings = []
    if not found.is_white and noise > _NOTABLE_MISFIT * top:
        warnings.append(
            f"The curve misses the data by {noise / top:.1%} of the peak, which is "
            "not noise. The errors allow for that."
        )
    if (outliers := int((~found.kept).sum())) > 0.02 * len(found.kept) + 4:
        warnings.append(f"{outliers} points lie far off the curve, and were left out.")
    modes = [
        (points.middle + points.span * mode[0], points.span * math.exp(mode[1]))
        for mode in curve.modes
    ]
    return SweepCurve(
        *(curve.f0, float(errors[0]), curve.q, float(errors[1]), curve.duffing, float(errors[2])),
        peak=curve.peak,
        delay=curve.values[DELAY] / (math.tau * points.span),
        noise=noise,
        bistable=curve.bistable,
        other_modes=[(centre, centre / (2 * half_width)) for centre, half_width in modes],
        warnings=warnings,
        _found=found,
    )


def _widened(fit: SweepCurve, other: SweepCurve) -> SweepCurve:
    """Add to the errors how much the results change with the choice of points."""
    if other is fit:
        return fit
    return replace(
        fit,
        f0_error=math.hypot(fit.f0_error, fit.f0 - other.f0),
        q_error=math.hypot(fit.q_error, fit.q - other.q),
        duffing_error=math.hypot(fit.duffing_error, fit.duffing - other.duffing),
    )


def _no_fit(reason: str) -> SweepCurve:
    return SweepCurve(problem=f"No fit: {reason}.")
