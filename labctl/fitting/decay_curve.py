"""Fits the free decay in an envelope, which may have a driven stretch before and noise after."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Complexes, Floats

from .decay_modes import separate, without_offset
from .decay_phase import backbone, mixed_down, smooth_phase, strongest_frequency
from .decay_window import Window, block_means, find_window
from .least_squares import WHITE_NOISE_LIMIT, Solution, finite_differences, linear_fit, solve

_POINTS_PER_DECAY_TIME = 30
_FEWEST_POINTS, _MOST_POINTS = 40, 600
_LONGEST_FOLLOWED = 1 << 17
# A segment of the curve of Q against amplitude spans this factor, and stands this far above noise.
_BAND, _CLEAR = 1.6, 8.0
_VARIES = 0.05
# Of the top: a misfit that is worth a warning, and a rise that no single mode has.
_NOTABLE_MISFIT, _BEAT = 0.01, 0.1


class Segment(NamedTuple):
    """The decay about one amplitude. `offset` is its frequency less the envelope's reference."""

    amplitude: float
    rate: float
    rate_error: float
    offset: float
    offset_error: float


@dataclass(frozen=True)
class DecayCurve:
    """A fitted decay at small amplitude. If there is none, `problem` says why."""

    rate: float = math.nan
    """The amplitude decays at this rate, in 1/s."""
    rate_error: float = math.nan
    offset: float = math.nan
    offset_error: float = math.nan
    duffing: float = math.nan
    duffing_error: float = math.nan
    varies: bool = False
    """If the rate depends on the amplitude, `rate` is that of the lowest segments."""
    segments: list[Segment] = field(default_factory=list)
    time: Floats = field(default_factory=lambda: np.empty(0))
    amplitude: Floats = field(default_factory=lambda: np.empty(0))
    fitted: Floats = field(default_factory=lambda: np.empty(0))
    misfit: float = 0.0
    """This is the residual as a share of the top, or zero if it is only noise."""
    other_mode: float = math.nan
    """This is the offset of a weaker mode that was taken out."""
    problem: str = ""

    @property
    def has_notable_misfit(self) -> bool:
        matters = self.misfit > _NOTABLE_MISFIT or self.rate_error > _NOTABLE_MISFIT * self.rate / 2
        return bool(self.misfit) and matters and not self.varies


def fit_decay_curve(time: Floats, envelope: NDArray[Any], start: float | None = None) -> DecayCurve:
    """Fit a complex envelope, or a real one on a floor. `start` is when the drive ends."""
    if len(time) < 12:
        return DecayCurve(problem="No fit: it takes at least 12 points.")
    with np.errstate(all="ignore"):
        try:
            if has_phase := envelope.dtype.kind == "c":
                envelope = without_offset(time, envelope, start)
            if (window := find_window(time, envelope, start)) is None:
                return DecayCurve(problem="No fit: no decay stands out of the noise.")
            fit = _fit(time, envelope, window)
            if has_phase and (fit.problem or fit.misfit):
                return _strongest_mode(time, envelope, window) or fit
            return fit
        except (ArithmeticError, ValueError):
            return DecayCurve(problem="No fit: the record does not follow a decay.")


def _strongest_mode(time: Floats, envelope: Complexes, window: Window) -> DecayCurve | None:
    if not (alone := separate(time, envelope, window)):
        return None
    if not (own := find_window(alone.time, alone.envelope, alone.time[0])):
        return None
    fit = _shifted(_fit(alone.time, alone.envelope, own), alone.shift)
    return replace(
        fit,
        rate_error=max(fit.rate_error, alone.rate_error),
        offset_error=max(fit.offset_error, alone.offset_error),
        other_mode=alone.other,
    )


def _shifted(fit: DecayCurve, shift: float) -> DecayCurve:
    segments = [segment._replace(offset=segment.offset + shift) for segment in fit.segments]
    return replace(fit, offset=fit.offset + shift, segments=segments)


def _fit(time: Floats, envelope: NDArray[Any], window: Window) -> DecayCurve:
    time, envelope = time[window.first : window.last], envelope[window.first : window.last]
    if envelope.dtype.kind == "c" and (size := len(time) // _LONGEST_FOLLOWED) > 1:
        head = slice(int(np.searchsorted(time, time[0] + window.decay_time)))
        shift = strongest_frequency(time[head], envelope[head])
        thinned = mixed_down(time, envelope, shift, size)
        return _shifted(_fit(*thinned, window._replace(first=0)), shift)
    per_decay_time = window.decay_time * (len(time) - 1) / (time[-1] - time[0])
    size = min(int(per_decay_time / _POINTS_PER_DECAY_TIME), len(time) // _FEWEST_POINTS)
    size = max(1, size, len(time) // _MOST_POINTS)
    t = block_means(time, size)
    phase = None
    if envelope.dtype.kind == "c":
        turning = smooth_phase(time, envelope, window.decay_time)
        slow = block_means(envelope * np.exp(-1j * turning), size)
        # Along the known phase, noise does not lift the amplitude as it would a magnitude.
        amplitude, phase = slow.real, block_means(turning, size) + np.angle(slow)
        floor, level = "none", 0.0
    else:
        amplitude, power = block_means(envelope, size), np.sqrt(block_means(envelope**2, size))
        kinds = [("added", amplitude), *[("in quadrature", power)] * bool(envelope.min() >= 0)]
        floor, level, amplitude = _floor(t, kinds, window.decay_time)
    solution, fitted, _ = _exponential(t, amplitude, window.decay_time, floor)
    above = _above(amplitude, floor, level)
    rate, error = solution.values[1] / window.decay_time, solution.error(1) / window.decay_time
    if not 0 < error < 0.3 * rate:
        return DecayCurve(problem="No fit: the record does not fix the decay's rate.")
    if rate * (t[1] - t[0]) > 0.7:
        return DecayCurve(problem="No fit: the signal falls within a sample or two.")
    noise = max(float(np.median(np.abs(np.diff(amplitude - fitted, 2)))) / 1.65, 1e-9 * above.max())
    falling = above[above.argmax() :]
    if np.max(falling - np.minimum.accumulate(falling)) > _BEAT * above.max() + 8 * noise:
        return DecayCurve(problem="No fit: the amplitude rises again, as when modes beat.")
    scatter = float(np.std(amplitude - fitted))
    is_noise = scatter < 2 * noise and solution.autocorrelation < max(
        WHITE_NOISE_LIMIT, 3 / math.sqrt(len(t))
    )
    misfit = 0.0 if is_noise else scatter / above.max()
    segments = list(_segments(t, above, phase, noise))
    if varies := _varies(segments):
        lowest = segments[-2:]
        rate = float(np.mean([segment.rate for segment in lowest]))
        error = math.hypot(lowest[0].rate - lowest[1].rate, *(s.rate_error / 2 for s in lowest))
    elif phase is not None:
        error = math.hypot(error, _bias_from_an_offset(solution) / window.decay_time)
    turns = (math.nan,) * 4
    if phase is not None:
        turns = backbone(t, above if varies else fitted, phase, noise)
        if varies:
            spread = math.hypot(lowest[1].offset_error, lowest[0].offset - lowest[1].offset)
            turns = (lowest[1].offset, spread, *turns[2:])
    curves = t, amplitude, fitted
    return DecayCurve(float(rate), float(error), *turns, varies, segments, *curves, misfit)


def _bias_from_an_offset(solution: Solution) -> float:
    """Return how far a floor would move the rate, if the data asks for one."""
    gain, step = solution.try_terms(np.ones((1, len(solution.residuals))))
    return float(step[1]) if gain > 6 * solution.sum_of_squares / len(solution.residuals) else 0.0


def _floor(
    t: Floats, kinds: list[tuple[str, Floats]], decay_time: float
) -> tuple[str, float, Floats]:
    """Return the floor's kind and level, and the amplitudes that go with that kind.

    Where Q varies, the floor is fitted to the tail alone, so that it cannot absorb the misfit at
    the top.
    """
    height = kinds[0][1] - kinds[0][1][-len(t) // 8 :].mean()
    for share in (1, 0.3, 0.1, 0.03):
        tail = slice(int(np.argmax(height <= share * height[0])), None)
        fits = [_exponential(t[tail], values[tail], decay_time, kind) for kind, values in kinds]
        best = int(fits[-1][0].sum_of_squares < 1.1 * fits[0][0].sum_of_squares) * (len(fits) - 1)
        solution, _, level = fits[best]
        noise = np.median(np.abs(np.diff(height[tail], 2)))
        if (
            solution.autocorrelation < WHITE_NOISE_LIMIT
            or share * height[0] < 100 * noise
            or len(t[tail]) < 40
        ):
            break
    return kinds[best][0], level, kinds[best][1]


def _above(amplitude: Floats, floor: str, level: float) -> Floats:
    if floor == "in quadrature":
        return np.asarray(np.sqrt(np.maximum(amplitude**2 - level, 0)))
    return amplitude - level


def _exponential(
    t: Floats, amplitude: Floats, decay_time: float, floor: str
) -> tuple[Solution, Floats, float]:
    """Return the fit, its curve and its floor, which is a power if it adds in quadrature."""
    ages, size = (t - t[0]) / decay_time, np.abs(amplitude).max()

    def curve(values: Floats) -> Floats:
        decay = values[0] * np.exp(-values[1] * ages)
        if floor == "in quadrature":
            return np.asarray(np.sqrt(np.maximum(decay**2 + values[2], 1e-30)))
        return np.asarray(decay + values[2])

    rest = amplitude[-len(t) // 8 :].mean() / size * (ages[-1] > 5)
    start = np.array([amplitude[0] / size, 1, {"none": 0, "added": rest}.get(floor, rest**2)])
    solution = solve(
        finite_differences(curve, amplitude / size, 1e-8),
        start,
        [0, 1] if floor == "none" else [0, 1, 2],
    )
    level = solution.values[2] * size ** (2 if floor == "in quadrature" else 1)
    return solution, size * curve(solution.values), float(level)


def _segments(t: Floats, amplitude: Floats, phase: Floats | None, noise: float) -> Any:
    first = 0
    while first < len(t) - 4 and amplitude[first] > _CLEAR * _BAND * noise:
        below = np.append(amplitude[first:] < amplitude[first] / _BAND, True)
        part = slice(first, first := first + max(4, int(below.argmax())))
        if amplitude[part].min() <= 0:
            return
        line, errors = [np.ones(len(t[part])), t[part] - t[part].mean()], noise / amplitude[part]
        (level, slope), spread = linear_fit(line, np.log(amplitude[part]), errors)
        turning = (math.nan, math.nan)
        if phase is not None:
            (_, speed), wobble = linear_fit(line, phase[part], errors)
            turning = speed / math.tau, math.sqrt(wobble[1, 1]) / math.tau
        yield Segment(math.exp(level), float(-slope), math.sqrt(spread[1, 1]), *turning)


def _varies(segments: list[Segment]) -> bool:
    """Tell whether the rate has a trend that is both large and far beyond its errors."""
    if len(segments) < 3:
        return False
    amplitude, rate, error, *_ = np.array(segments).T
    (level, trend), spread = linear_fit(
        [np.ones(len(rate)), amplitude / amplitude.max()], rate, np.hypot(error, 0.01 * rate)
    )
    return bool(abs(trend) > max(_VARIES * abs(level), 4 * math.sqrt(spread[1, 1])))
