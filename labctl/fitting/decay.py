"""Fits the free decay in an envelope, which may have a driven stretch before and noise after."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Floats

from .decay_window import Window, block_means, find_window
from .least_squares import WHITE, Solution, differences, fit_line, solve

_POINTS_PER_DECAY_TIME = 30
_MOST_POINTS = 600
# A stretch of the curve of Q against amplitude spans this factor, and stands this far above noise.
_BAND, _CLEAR = 1.6, 8.0
_VARIES = 0.05


class Stretch(NamedTuple):
    """The decay about one amplitude. `offset` is its frequency less the envelope's reference."""

    amplitude: float
    rate: float
    rate_error: float
    offset: float
    offset_error: float


@dataclass(frozen=True)
class DecayFit:
    """At small amplitude. NaN throughout when there is no decay, and `problem` then says why."""

    rate: float = math.nan
    """Of the amplitude, in 1/s: Q is pi f0 over this."""
    rate_error: float = math.nan
    offset: float = math.nan
    offset_error: float = math.nan
    duffing: float = math.nan
    duffing_error: float = math.nan
    varies: bool = False
    """Whether the rate depends on the amplitude, and so is that of the lowest stretches."""
    stretches: list[Stretch] = field(default_factory=list)
    time: Floats = field(default_factory=lambda: np.empty(0))
    amplitude: Floats = field(default_factory=lambda: np.empty(0))
    fitted: Floats = field(default_factory=lambda: np.empty(0))
    problem: str = ""


def fit_decay(time: Floats, envelope: NDArray[Any], start: float | None = None) -> DecayFit:
    """`envelope` is complex, or else real on a floor. `start` is when the drive ends, if known."""
    if len(time) < 12:
        return DecayFit(problem="No fit: it takes at least 12 points.")
    with np.errstate(all="ignore"):
        try:
            if (window := find_window(time, envelope, start)) is None:
                return DecayFit(problem="No fit: no decay stands out of the noise.")
            return _fit(time, envelope, window)
        except (ArithmeticError, ValueError):
            return DecayFit(problem="No fit: the record does not follow a decay.")


def _fit(time: Floats, envelope: NDArray[Any], window: Window) -> DecayFit:
    time, envelope = time[window.first : window.last], envelope[window.first : window.last]
    per_decay_time = window.decay_time * (len(time) - 1) / (time[-1] - time[0])
    size = max(1, int(per_decay_time / _POINTS_PER_DECAY_TIME), len(time) // _MOST_POINTS)
    t = block_means(time, size)
    phase = None
    if envelope.dtype.kind == "c":
        turning = _smooth_phase(time, envelope, window.decay_time)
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
        return DecayFit(problem="No fit: the record does not fix the decay's rate.")
    noise = max(float(np.median(np.abs(np.diff(amplitude - fitted, 2)))) / 1.65, 1e-9 * above.max())
    stretches = list(_stretches(t, above, phase, noise))
    if varies := _varies(stretches):
        lowest = stretches[-2:]
        rate = float(np.mean([stretch.rate for stretch in lowest]))
        error = math.hypot(lowest[0].rate - lowest[1].rate, *(s.rate_error / 2 for s in lowest))
    backbone = (
        (math.nan,) * 4
        if phase is None
        else _backbone(t, above if varies else fitted, phase, noise)
    )
    if varies and phase is not None:
        backbone = (
            lowest[1].offset,
            math.hypot(lowest[1].offset_error, lowest[0].offset - lowest[1].offset),
            *backbone[2:],
        )
    return DecayFit(float(rate), float(error), *backbone, varies, stretches, t, amplitude, fitted)


def _floor(
    t: Floats, kinds: list[tuple[str, Floats]], decay_time: float
) -> tuple[str, float, Floats]:
    """Its kind and level, and the amplitudes that go with that kind.

    Where Q varies, it is fitted to the tail alone, lest it take up the misfit at the top.
    """
    height = kinds[0][1] - kinds[0][1][-len(t) // 8 :].mean()
    for share in (1, 0.3, 0.1, 0.03):
        tail = slice(int(np.argmax(height <= share * height[0])), None)
        fits = [_exponential(t[tail], values[tail], decay_time, kind) for kind, values in kinds]
        best = int(fits[-1][0].power < 1.1 * fits[0][0].power) * (len(fits) - 1)
        solution, _, level = fits[best]
        noise = np.median(np.abs(np.diff(height[tail], 2)))
        if solution.likeness < WHITE or share * height[0] < 100 * noise or len(t[tail]) < 40:
            break
    return kinds[best][0], level, kinds[best][1]


def _above(amplitude: Floats, floor: str, level: float) -> Floats:
    if floor == "in quadrature":
        return np.asarray(np.sqrt(np.maximum(amplitude**2 - level, 0)))
    return amplitude - level


def _exponential(
    t: Floats, amplitude: Floats, decay_time: float, floor: str
) -> tuple[Solution, Floats, float]:
    """The fit, its curve, and its floor: a power if that is in quadrature."""
    ages, size = (t - t[0]) / decay_time, np.abs(amplitude).max()

    def curve(values: Floats) -> Floats:
        decay = values[0] * np.exp(-values[1] * ages)
        if floor == "in quadrature":
            return np.asarray(np.sqrt(np.maximum(decay**2 + values[2], 1e-30)))
        return np.asarray(decay + values[2])

    rest = amplitude[-len(t) // 8 :].mean() / size * (ages[-1] > 5)
    start = np.array([amplitude[0] / size, 1, {"none": 0, "added": rest}.get(floor, rest**2)])
    solution = solve(
        differences(curve, amplitude / size, 1e-8), start, [0, 1] if floor == "none" else [0, 1, 2]
    )
    level = solution.values[2] * size ** (2 if floor == "in quadrature" else 1)
    return solution, size * curve(solution.values), float(level)


def _smooth_phase(time: Floats, envelope: NDArray[Any], decay_time: float) -> Floats:
    """Followed while the signal is clear, and continued at its last frequency from there."""
    step = (time[-1] - time[0]) / (len(time) - 1)
    head = envelope[: int(3 * decay_time / step) + 8]
    spectrum = np.abs(np.fft.fft(head, length := 1 << (4 * len(head)).bit_length()))
    turning = math.tau * np.fft.fftfreq(length, step)[spectrum.argmax()] * (time - time[0])
    level = envelope * np.exp(-1j * turning)
    noise = float(np.median(np.abs(np.diff(level[-len(level) // 3 - 3 :], 2)))) / 2
    top = math.sqrt(np.mean(np.abs(head[: len(head) // 6 + 1]) ** 2))
    size = max(1, int(min((40 * noise / top) ** 2, decay_time / step / 6)), len(time) // 20_000)
    t, slow = block_means(time, size), block_means(level, size)
    faint = np.flatnonzero(
        np.convolve(np.abs(slow), np.ones(3) / 3, "same")[1:-1] < 4 * noise / math.sqrt(size)
    )
    clear = max(4, faint[0] if len(faint) else len(t))
    t, weight, phase = t[:clear], np.abs(slow[:clear]), np.unwrap(np.angle(slow[:clear]))

    # Powers of the decaying amplitude bend the phase, and die out as a polynomial in time would
    # not.
    def terms(at: Floats) -> Floats:
        ages = (at - t[0]) / decay_time
        return np.array(
            [np.ones(len(at)), ages, *(np.exp(-k * ages) for k in (1, 2, 4)[: clear // 6])]
        )

    values, _ = fit_line(list(terms(t)), phase, 1 / weight)
    left = phase - values @ terms(t)
    # What the terms miss is taken from the data itself, where that is far above noise.
    left *= weight > 30 * noise / math.sqrt(size)
    return np.asarray(turning + values @ terms(time) + np.interp(time, t, left, right=0))


def _backbone(
    t: Floats, amplitude: Floats, phase: Floats, noise: float
) -> tuple[float, float, float, float]:
    """The offset at rest and its shift with the squared amplitude, each with its error."""
    clear = slice(0, max(5, int(np.argmin(np.append(amplitude > 4 * noise, False)))))
    t, amplitude, turns = t[clear], amplitude[clear], phase[clear] / math.tau
    powers = [
        np.append(0, np.cumsum(np.diff(t) * (a[1:] + a[:-1]) / 2))
        for a in (amplitude**2, amplitude**4)
    ]
    terms, errors = [np.ones(len(t)), t - t[0], *powers], noise / (math.tau * amplitude)
    (simple, narrow), (rich, wide) = (fit_line(terms[:n], turns, errors) for n in (3, 4))
    values, covariance = (rich, wide) if rich[3] ** 2 > 9 * wide[3, 3] else (simple, narrow)
    spread = np.hypot(np.sqrt(np.diag(covariance))[1:3], (rich[1:3] - simple[1:3]) / 2)
    return float(values[1]), float(spread[0]), float(values[2]), float(spread[1])


def _stretches(t: Floats, amplitude: Floats, phase: Floats | None, noise: float) -> Any:
    first = 0
    while first < len(t) - 4 and amplitude[first] > _CLEAR * _BAND * noise:
        below = np.append(amplitude[first:] < amplitude[first] / _BAND, True)
        part = slice(first, first := first + max(4, int(below.argmax())))
        if amplitude[part].min() <= 0:
            return
        line, errors = [np.ones(len(t[part])), t[part] - t[part].mean()], noise / amplitude[part]
        (level, slope), spread = fit_line(line, np.log(amplitude[part]), errors)
        turning = (math.nan, math.nan)
        if phase is not None:
            (_, speed), wobble = fit_line(line, phase[part], errors)
            turning = speed / math.tau, math.sqrt(wobble[1, 1]) / math.tau
        yield Stretch(math.exp(level), float(-slope), math.sqrt(spread[1, 1]), *turning)


def _varies(stretches: list[Stretch]) -> bool:
    """Whether the rate has a trend that is both large and far beyond its errors."""
    if len(stretches) < 3:
        return False
    amplitude, rate, error, *_ = np.array(stretches).T
    (level, trend), spread = fit_line(
        [np.ones(len(rate)), amplitude / amplitude.max()], rate, np.hypot(error, 0.01 * rate)
    )
    return bool(abs(trend) > max(_VARIES * abs(level), 4 * math.sqrt(spread[1, 1])))
