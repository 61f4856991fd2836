"""`labctl.fit_decay`: checks a record of a free decay, finds its envelope, and fits that."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from labctl.core.arrays import Floats
from labctl.core.errors import InputError
from labctl.core.plots import Plot

from . import preprocessing
from .decay_curve import DecayCurve, fit_decay_curve
from .plots import PlottedFit, decay_plots

_MOST_SHOWN = 4000
# An envelope is its reference frequency, its times and its values.
_Envelope = tuple[float, Floats, NDArray[Any]]


@dataclass(frozen=True, eq=False, repr=False)
class DecayFit(PlottedFit):
    """The result of `fit_decay`. A number that the data does not give is NaN.

    Attributes
    ----------
    f0, q, decay_time, duffing : float
        The resonance in hertz and its Q at small amplitude, the amplitude's decay time in seconds,
        and the backbone's shift in hertz for each squared unit of response. Each has a standard
        error, such as `q_error`.
    curve : dict of list
        The `frequency` and `q` against `amplitude`. It is empty unless Q varies.
    segments : dict of ndarray
        The same with errors, for every decay.
    warnings : list of str
        What was left out or is in doubt. If there is no fit, the first one says why.

    Examples
    --------
    >>> import labctl
    >>> fit = labctl.fit_decay(range(200), [0.97**time for time in range(200)], f0=10)
    >>> round(fit.decay_time), fit.warnings, fit.plots()[0].title
    (33, [], 'Decay')
    """

    f0: float
    f0_error: float
    q: float
    q_error: float
    decay_time: float
    decay_time_error: float
    duffing: float
    duffing_error: float
    warnings: list[str]
    fitted: DecayCurve
    _shown: _Envelope
    _printed_units: ClassVar = {"f0": "Hz", "q": "", "decay_time": "s"}

    @classmethod
    def from_envelope(
        cls, reference: float, time: Floats, envelope: NDArray[Any], start: float | None = None
    ) -> Self:
        """Fit an envelope that was taken against `reference`. `start` is when the drive ends."""
        curve = fit_decay_curve(time, envelope, start)
        f0 = math.nan if curve.problem else reference + float(np.nan_to_num(curve.offset))
        q, relative_error = math.pi * f0 / curve.rate, curve.rate_error / curve.rate
        shown = slice(None, None, len(time) // _MOST_SHOWN + 1)
        return cls(
            f0=f0,
            f0_error=math.nan if math.isnan(f0) else curve.offset_error,
            q=q,
            q_error=q * relative_error,
            decay_time=1 / curve.rate,
            decay_time_error=relative_error / curve.rate,
            duffing=curve.duffing,
            duffing_error=curve.duffing_error,
            warnings=[curve.problem] if curve.problem else _warnings(curve),
            fitted=curve,
            _shown=(reference, time[shown].copy(), np.abs(envelope[shown])),
        )

    @cached_property
    def segments(self) -> dict[str, Floats]:
        amplitude, rate, rate_error, offset, offset_error = np.reshape(
            self.fitted.segments, (-1, 5)
        ).T
        frequency = self._shown[0] + np.nan_to_num(offset)
        q = math.pi * frequency / rate
        return {
            "amplitude": amplitude,
            "frequency": frequency,
            "frequency_error": offset_error,
            "q": q,
            "q_error": np.abs(q * rate_error / rate),
        }

    @property
    def curve(self) -> dict[str, list[float]]:
        names = ("amplitude", "frequency", "q") if self.fitted.varies else ()
        return {name: self.segments[name].tolist() for name in names}

    def plots(self, unit: str = "") -> list[Plot]:
        """Describe the plots, with `unit` on the axes of the amplitude."""
        return decay_plots(*self._shown[1:], self.fitted, self.segments, unit)


def fit_decay(
    time: ArrayLike, response: ArrayLike, f0: float | None = None, *, is_magnitude: bool = False
) -> DecayFit:
    """Fit a free decay, which may follow a driven stretch and end in noise. No file is written.

    Parameters
    ----------
    time : array_like
        The times in seconds, in rising order.
    response : array_like
        The oscillation itself, its amplitude on a linear scale, or a lock-in's x + 1j * y. Points
        with NaN are left out, with a warning in the result.
    f0 : float, optional
        The resonance in hertz for an amplitude, or the lock-in's reference for x and y. Without it,
        those give a decay time but no Q. An oscillation needs none.
    is_magnitude : bool, optional
        Take a real response as an amplitude, and do not look for an oscillation in it.

    Returns
    -------
    DecayFit
        It has `f0`, `q`, `decay_time`, their errors, and the other results of `fit-ringdown`. If
        the data holds no decay, they are NaN and `warnings` says why.

    Raises
    ------
    InputError
        If the arrays differ in length or are not columns of numbers, or the time does not rise.

    Examples
    --------
    >>> import numpy as np
    >>> import labctl
    >>> time = np.arange(20_000) / 100e3
    >>> noise = np.random.default_rng(0).normal(0, 1e-3, 20_000)
    >>> fit = labctl.fit_decay(time, np.exp(-time / 0.02) * np.sin(2 * np.pi * 5000 * time) + noise)
    >>> round(fit.f0), round(fit.q), round(fit.decay_time, 3)
    (5000, 314, 0.02)
    """
    notes: list[str] = []
    seconds, values = preprocessing.checked_columns(notes, time=time, response=response)
    if (falls := seconds[1:] < seconds[:-1]).any() or seconds[0] == seconds[-1]:
        before, after = seconds[falls.argmax() :][:2]
        raise InputError(f"time must rise from row to row, but {after:.9g} follows {before:.9g}")
    if not (f0 is None or (isinstance(f0, Real) and 0 < f0 < math.inf)):
        raise InputError(f"f0 must be a positive number of hertz, not {f0!r}")
    record = float(f0 or math.nan), *_unclipped(seconds, values, notes)
    envelope = record if is_magnitude else _envelope(*record, notes)
    if math.isnan(envelope[0]):
        notes.append("This is an envelope without a carrier, so Q needs f0 (--f0 in a command).")
    fit = DecayFit.from_envelope(*envelope)
    fit.warnings[bool(fit.fitted.problem) : 0] = notes
    return fit


def _unclipped(time: Floats, values: NDArray[Any], notes: list[str]) -> tuple[Floats, NDArray[Any]]:
    """Leave out what a limiter cut off, which would pass for a drive or for a higher Q."""
    if not (clipped := preprocessing.clipped_points(values)).any():
        return time, values
    if first := preprocessing.end_of_overload(values, clipped):
        notes.append(
            f"The signal is clipped at {clipped[:first].sum():,} points, so only what follows "
            "the last was fitted."
        )
    time, values, spikes = time[first:], values[first:].copy(), clipped[first:]
    if spikes.any():
        notes.append(f"{spikes.sum():,} points at the end of the range were left out.")
        values[spikes] = np.interp(time[spikes], time[~spikes], values[~spikes])
    return time, values


def _envelope(f0: float, time: Floats, values: NDArray[Any], notes: list[str]) -> _Envelope:
    """Demodulate an oscillation, even the times of x and y, and leave an amplitude as it is."""
    # A phase cannot be followed across a gap.
    is_even = preprocessing.even_step(time)
    rows = slice(None) if is_even else preprocessing.strongest_stretch(time, values)
    unbroken, signal = time[rows], values[rows]
    if values.dtype.kind == "c":
        step = preprocessing.even_step(unbroken)
        envelope = f0, unbroken[0] + step * np.arange(len(signal)) if step else unbroken, signal
    else:
        step, even = preprocessing.resampled(unbroken, signal)
        if not (found := preprocessing.find_envelope(even, step)):
            return f0, time, values
        if even is not signal and np.diff(unbroken).min() == 0:
            raise InputError("the times are uneven, and rounded too far to mend")
        envelope = found[0], unbroken[0] + found[1], found[2]
        if not (math.isnan(f0) or math.isclose(found[0], f0, rel_tol=0.2)):
            notes.append(
                f"The record oscillates at {found[0]:.6g} Hz, which was used in "
                "place of f0. If it was mixed down, Q is pi f0 decay_time."
            )
    if len(unbroken) < len(time):
        notes.append(
            f"The record has gaps, so only {unbroken[0]:.6g} s to {unbroken[-1]:.6g} s was fitted."
        )
    return envelope


def _warnings(curve: DecayCurve) -> list[str]:
    warnings = []
    if curve.varies:
        rates = [segment.rate for segment in curve.segments]
        warnings.append(
            f"Q depends on the amplitude, by a factor of {max(rates) / min(rates):.2g}, so no "
            "single Q describes this decay. The result is that of its weakest part, and `curve` "
            "has the rest."
        )
    if not math.isnan(curve.other_mode):
        warnings.append(
            f"Another mode rings {curve.other_mode - curve.offset:+.3g} Hz from this one. It was "
            "taken out, and the results are those of the stronger."
        )
    if curve.has_notable_misfit:
        warnings.append(
            f"One decay misses the data by {curve.misfit:.2%} of its top, which is not noise. "
            "An offset or another mode would do that, and may bias Q beyond its error."
        )
    return warnings
