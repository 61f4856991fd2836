"""`labctl.fit_sweep`: checks a frequency sweep, fits it, and pools the fits of several drives."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from labctl.core.arrays import Floats, Integers
from labctl.core.errors import InputError
from labctl.core.plots import Plot

from .plots import PlottedFit, sweep_plots
from .preprocessing import checked_columns, clipped_points, drive_levels
from .sweep_curve import SweepCurve, fit_sweep_curve
from .sweep_features import find_jumps, flank_fit, half_power_fit, legs

_MOST_POINTS, _MOST_GROUPS = 2_000_000, 200
_ROUGH_Q = 0.05
_ESTIMATES = [name + end for name in ("f0", "q", "duffing") for end in ("", "_error")]


@dataclass(frozen=True, eq=False, repr=False)
class SweepFit(PlottedFit):
    """The result of `fit_sweep`. A number that the data does not give is NaN.

    Attributes
    ----------
    f0, q, duffing : float
        The small-signal resonance in hertz, its Q, and the backbone's shift in hertz for each
        squared unit of response. `f0_error`, `q_error` and `duffing_error` are standard errors.
    jump_up, jump_down : float
        The frequencies at which the amplitude jumps, at the strongest drive.
    q_flank, q_half_power : float
        Q from the flank without a jump, and from the width at -3 dB.
    other_modes : list of dict
        The `f0` and `q` of each further mode in the range.
    sweeps : list of dict
        The results for each drive, if there are several.
    warnings : list of str
        What was left out or is in doubt. If there is no fit, the first one says why.

    Examples
    --------
    >>> import labctl
    >>> frequency = range(900, 1100)
    >>> fit = labctl.fit_sweep(frequency, [1 / (1 + 50j * (f / 1e3 - 1e3 / f)) for f in frequency])
    >>> round(fit.q), fit.warnings, fit.plots()[0].title
    (50, [], 'Amplitude')
    """

    f0: float
    f0_error: float
    q: float
    q_error: float
    duffing: float
    duffing_error: float
    sweeps: list[dict[str, float]]
    warnings: list[str]
    frequency: Floats
    response: NDArray[Any]
    drive: Floats | None
    curve: SweepCurve
    _printed_units: ClassVar = {"f0": "Hz", "q": "", "duffing": ""}

    @classmethod
    def from_curve(
        cls,
        curve: SweepCurve,
        frequency: Floats,
        response: NDArray[Any],
        drive: Floats | None = None,
    ) -> Self:
        warnings = [curve.problem] if curve.problem else list(curve.warnings)
        if not warnings and curve.q_error > _ROUGH_Q * curve.q:
            warnings.append(
                f"These points fix Q to only {curve.q_error / curve.q:.0%}. Take in both sides of "
                "the peak, with more points and their phase."
            )
        return cls(
            **_estimates(curve), sweeps=[], warnings=warnings, frequency=frequency,
            response=response, drive=drive, curve=curve,
        )  # fmt: skip

    @property
    def other_modes(self) -> list[dict[str, float]]:
        return [{"f0": f0, "q": q} for f0, q in self.curve.other_modes]

    @property
    def jump_up(self) -> float:
        return self._features[0]

    @property
    def jump_down(self) -> float:
        return self._features[1]

    @property
    def q_flank(self) -> float:
        return self._features[2]

    @property
    def q_half_power(self) -> float:
        return self._features[3]

    def plots(self, unit: str = "") -> list[Plot]:
        """Describe the plots, with `unit` on the axes of the response."""
        return sweep_plots(self.frequency, self.response, self.drive, self.curve, unit)

    @cached_property
    def _features(self) -> tuple[float, ...]:
        """They come from the strongest drive, and from the leg that gets highest up its peak."""
        if (curve := self.curve).problem:
            return (math.nan,) * 4
        top = slice(None) if self.drive is None else self.drive > 0.98 * self.drive.max()
        hertz, size = (
            self.frequency[top],
            curve.at(self.frequency, self.response, self.drive)[1][top],
        )
        jumps, leg = find_jumps(hertz, size, curve), max(legs(hertz), key=lambda n: size[n].max())
        # Both simple estimates of Q measure from the top of the peak.
        if not size.max() > 0.8 * abs(curve.peak):
            return *jumps, math.nan, math.nan
        q_flank = flank_fit(hertz[leg], size[leg], softening=curve.duffing < 0)[1]
        return *jumps, q_flank, half_power_fit(hertz[leg], size[leg])[1]


def fit_sweep(
    frequency: ArrayLike,
    response: ArrayLike,
    drive: ArrayLike | None = None,
    *,
    start: float | None = None,
    stop: float | None = None,
    check_cancelled: Callable[[], object] = lambda: None,
) -> SweepFit:
    """Fit a resonance to a frequency sweep, without starting values. No file is written.

    Parameters
    ----------
    frequency : array_like
        The frequencies in hertz, in the order in which they were measured.
    response : array_like
        The complex response x + 1j * y, or its amplitude on a linear scale. Points with NaN are
        left out, with a warning in the result.
    drive : array_like, optional
        The drive's amplitude at each point, if the data holds sweeps at several drives.
    start, stop : float, optional
        The lowest and the highest frequency to fit, in hertz.
    check_cancelled : callable, optional
        It is called between the fits of several drives, and may raise an exception to stop them.

    Returns
    -------
    SweepFit
        It has `f0`, `q`, `duffing`, their errors, and the other results of `fit-sweep`. If the
        data holds no resonance, they are NaN and `warnings` says why.

    Raises
    ------
    InputError
        If the arrays differ in length, are not columns of numbers, or cannot be a sweep.

    Examples
    --------
    >>> import numpy as np
    >>> import labctl
    >>> frequency = np.linspace(31_900, 32_100, 201)
    >>> noise = np.random.default_rng(0).normal(0, 1e-4, 201)
    >>> fit = labctl.fit_sweep(frequency, 1 / (1 + 1800j * (frequency / 32_000 - 1)) + noise)
    >>> round(fit.f0), round(fit.q)
    (32000, 900)
    """
    notes: list[str] = []
    given = {"frequency": frequency, "response": response} | (
        {} if drive is None else {"drive": drive}
    )
    hertz, values, *drives = checked_columns(notes, **given)
    _check_sweep(hertz, values)
    keep = (hertz >= (start or -math.inf)) & (hertz <= (stop or math.inf))
    if drives and not (driven := drives[0] != 0).all():
        notes.append(f"{(~driven).sum()} rows without a drive were left out.")
        keep &= driven
    if (clipped := clipped_points(values) & keep).any():
        notes.insert(
            0,
            f"The signal is clipped at {clipped.sum()} points: the instrument was overloaded. They "
            "were left out, but an overload can bend the others too, so measure again.",
        )
        keep &= ~clipped
    if np.count_nonzero(keep) < 2:
        raise InputError("fewer than two usable points lie between start and stop")
    used, steps = np.flatnonzero(keep), np.diff(hertz[keep])
    # The fit tells noise from signal by comparing neighbours. Random points turn 2 times in 3.
    if np.count_nonzero(steps[1:] * steps[:-1] < 0) > 0.4 * len(steps):
        notes.append("The frequencies were in no order, and were sorted.")
        used = used[np.argsort(hertz[used], kind="stable")]
    data = hertz[used], values[used], drive_levels(np.abs(drives[0][used])) if drives else None
    fit = SweepFit.from_curve(fit_sweep_curve(*data), *data)
    fit.warnings.extend(notes)
    curves = []
    for rows in _groups(fit):
        check_cancelled()
        curves.append(curve := fit_sweep_curve(fit.frequency[rows], fit.response[rows]))
        level = math.nan if fit.drive is None else float(fit.drive[rows].mean())
        fit.sweeps.append({"drive": level, **_estimates(curve)})
    good = [curve for curve in curves if not curve.problem]
    return _pooled(fit, good) if len(good) > 1 else fit


def _check_sweep(hertz: Floats, values: NDArray[Any]) -> None:
    if len(hertz) > _MOST_POINTS:
        raise InputError(f"a sweep may have at most {_MOST_POINTS:,} points")
    if values.dtype.kind == "c":
        return
    if np.count_nonzero(values < 0) > 0.5 * len(values):
        raise InputError(
            "most of the response is negative, but a real response must be an amplitude. "
            "If it is in dB, give 10 ** (response / 20)"
        )
    if _is_monotonic(values) and not _is_monotonic(hertz) and len(np.unique(hertz)) > 10:
        raise InputError("response is in order, and frequency is not. Are the arguments swapped?")


def _is_monotonic(values: Floats) -> bool:
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())


def _estimates(curve: SweepCurve) -> dict[str, float]:
    return {name: getattr(curve, name) for name in _ESTIMATES}


def _groups(fit: SweepFit) -> Sequence[Integers | slice]:
    """Group the points by drive or, if no one curve fits them all, by leg of the sweep."""
    groups: Sequence[Integers | slice] = []
    if fit.drive is not None and len(levels := np.unique(fit.drive)) > 1:
        groups = [np.flatnonzero(fit.drive == level) for level in levels[: _MOST_GROUPS + 1]]
    elif fit.curve.problem or fit.curve.warnings:
        groups = legs(fit.frequency)
    return groups if 1 < len(groups) <= _MOST_GROUPS else []


def _pooled(fit: SweepFit, curves: list[SweepCurve]) -> SweepFit:
    """Add the spread of the separate fits to the errors. Without a joint fit, take medians."""
    by_drive, joint = fit.drive is not None, fit.curve
    has_joint_fit = by_drive and not joint.problem
    pooled: dict[str, Any] = {}
    for name, error in zip(_ESTIMATES[::2], _ESTIMATES[1::2], strict=True):
        values, errors = np.array([(getattr(c, name), getattr(c, error)) for c in curves]).T
        excess = math.sqrt(max(0, values.var(ddof=1) - np.mean(errors**2)))
        if has_joint_fit:
            pooled[error] = math.hypot(getattr(joint, error), excess)
        else:
            pooled[name] = float(np.median(values))
            pooled[error] = math.hypot(excess, np.median(errors) / math.sqrt(len(curves)))
    warnings, q = list(fit.warnings), [curve.q for curve in curves]
    if not has_joint_fit:
        warnings = [text for text in warnings if text not in (joint.problem, *joint.warnings)]
        warnings.append(
            f"No one curve fits all {len(curves)} sweeps, so each was fitted alone, and these "
            "are the medians."
            + " If they differ in drive, give it as `drive`, or in --columns."
            * (not by_drive)
        )
    if np.ptp(q) > max(0.05 * min(q), 6 * float(np.median([curve.q_error for curve in curves]))):
        warnings.append(
            f"Q runs from {min(q):.4g} to {max(q):.4g} over the "
            f"{'drives' if by_drive else 'sweeps'}. The table `sweeps` has each."
        )
    return replace(fit, **pooled, warnings=warnings)
