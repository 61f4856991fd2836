"""Initial guesses for a sweep's fit. Multiplied out, each curve is linear in a few constants."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Flags, Floats

from .least_squares import finite_differences, median, solve
from .sweep_model import (
    A1,
    BACKGROUND,
    CENTRE,
    DELAY,
    LOG_Q,
    MODES,
    PEAK,
    SLOPE,
    Resonance,
    SweepData,
)

_ROUNDS = 6
# In half-widths.
_SETTLED = 0.02
# SweepData for a start, both near the peak and across the range.
_ENOUGH = 250


class Guess(NamedTuple):
    values: Floats
    mirrored: bool = False
    """This is true if the phase has the other sign, and rises with the frequency."""


def guesses(points: SweepData) -> Iterator[Guess]:
    """Yield the initial guesses, the likeliest first."""
    attempts: list[Callable[[], Guess]]
    if points.has_phase:
        delay = _delay(points)
        delays = [0.0] if abs(delay) < 0.2 else [delay, 0.0] if abs(delay) > 3 else [0.0, delay]
        ways = product((True, False), (False, True), delays)
        attempts = [partial(_circle, points, *way) for way in ways]
        # A peak that is bent out of the range is no bump to start from.
        attempts.insert(1, partial(_circle, points, True, False, 0.0, located=False))
    else:
        attempts = [partial(way, points) for way in (_bent_peak, _fano, _plain_peak, _broad_peak)]
    for attempt in attempts:
        start = None
        with suppress(ValueError, ArithmeticError):
            start = attempt()
        if start and np.isfinite(start.values).all():
            yield start


def _values(
    points: SweepData, centre: float, half_width: float, peak: complex, background: complex
) -> Floats:
    values = np.zeros(MODES)
    values[CENTRE] = centre
    values[LOG_Q] = math.log((points.middle / points.span + centre) / (2 * half_width))
    if not (background or points.has_phase):
        # Noise lifts a weak magnitude just as a background in phase with the peak does.
        background = _noise_floor(points)
    values[PEAK : BACKGROUND + 2] = peak.real, peak.imag, background.real, background.imag
    return values


def _noise_floor(points: SweepData) -> float:
    """Return the noise floor of the magnitudes, or zero if they stay clear of it."""
    noise = float(np.median(np.abs(np.diff(points.response, 2)))) / 1.65
    return noise if np.quantile(points.response, 0.1) < 3 * noise else 0.0


def _delay(points: SweepData) -> float:
    """Estimate the delay from the phase at the ends of the range, far from the resonance."""
    order = np.argsort(points.x, kind="stable")
    ends = np.array([order[: len(order) // 5 + 2], order[-(len(order) // 5 + 2) :]])
    x, z = points.x[ends], points.response[ends]
    x -= x.mean(axis=1, keepdims=True)
    phase = np.angle(z[:, 1:] * z[:, :-1].conj()).cumsum(axis=1)
    return float(-np.vdot(x[:, 1:], phase) / (np.vdot(x, x) + 1e-300))


def _locate(x: Floats, y: NDArray[Any]) -> tuple[float, float]:
    """Return the centre and the half-width of the largest bump on a straight background."""
    order = np.argsort(x, kind="stable")
    x, y, count = x[order], y[order], len(x) // 8 + 1

    def level(part: slice) -> Any:
        return median(y[part].real) + 1j * median(y[part].imag), median(x[part])

    (left, x_left), (right, x_right) = level(slice(count)), level(slice(-count, None))
    height = np.abs(y - left - np.divide(right - left, x_right - x_left) * (x - x_left))
    # A single stray point is no bump.
    height[1:-1] = height[1:-1].clip(
        np.minimum(height[:-2], height[2:]), np.maximum(height[:-2], height[2:])
    )
    height[[0, -1]] = 0
    top = int(height.argmax())
    high = height > 0.5 * height[top]
    width = float((x[2:] - x[:-2]) @ high[1:-1]) / 2
    return float(x[top]), max(width / 3.5, 0.5 / len(x))


def _reweighted(terms: NDArray[Any], target: NDArray[Any], weight: Floats) -> tuple[Any, Floats]:
    """Return a weighted linear fit, and the size of each residual."""
    weighted = terms * weight
    normal, pull = weighted.conj() @ weighted.T, np.vecdot(weighted, target * weight)
    normal.flat[:: len(terms) + 1] = normal.diagonal() * (1 + 1e-13) + 1e-300
    solution = np.linalg.solve(normal, pull)
    return solution, np.abs(solution @ terms - target)


def _downweighted(weight: Floats, misfit: Floats) -> Floats:
    misfit = misfit * weight
    return np.asarray(weight / np.hypot(1, misfit / (3 * median(misfit) + 1e-300)))


def _circle(
    points: SweepData, bends: bool, has_slope: bool, delay: float, located: bool = True
) -> Guess:
    """(y - background)(x - pole - bend |z|^2) is constant, with y the response at unit drive."""
    x, drive = points.x, points.drive
    y = points.response * ((np.exp(1j * delay * x) if delay else 1) / drive)
    centre, half_width = _locate(x, y) if located else (0.0, 1e6)
    few = _subsampled(np.ones(len(x), bool)) | _subsampled(abs(x - centre) < 8 * half_width)
    x, y, drive = x[few] - centre, y[few], drive[few]
    background, slope, last = 0j, 0j, np.full(2, np.nan)
    weight: Floats = drive / (np.abs(x) + half_width)
    for round in range(_ROUNDS):
        z = y - background - slope * x
        power = np.abs(drive * z) ** 2 * (bends and (round > 0 or not located))
        terms = np.array([np.ones_like(z), x, z, z * power, x * x * has_slope])
        (constant, shift, pole, bend, tilt), misfit = _reweighted(terms, x * z, weight)
        shift += tilt * pole
        background, slope = background + shift, slope + tilt
        now = np.array([pole, bend * power.max()])
        if abs(now - last).max() < _SETTLED * abs(pole.imag):
            break
        last = now
        weight = _downweighted(
            drive / (np.abs(x - pole - bend.real * power) + abs(pole.imag)), misfit
        )
    peak = 1j * (constant + shift * pole) / pole.imag
    found = np.array([peak, background - slope * centre, slope])
    peak, background, slope = found.conj() if (mirrored := pole.imag < 0) else found
    values = _values(points, centre + pole.real, abs(pole.imag), peak, background)
    values[A1] = bend.real * abs(peak) ** 2 / abs(pole.imag)
    values[[DELAY, SLOPE, SLOPE + 1]] = -delay if mirrored else delay, slope.real, slope.imag
    return Guess(values, bool(mirrored))


def _subsampled(among: Flags) -> Flags:
    rows, chosen = among.nonzero()[0], np.zeros(len(among), bool)
    stride = len(rows) // _ENOUGH + 1
    chosen[rows[stride - 1 :: stride]] = True
    return chosen


def _bent_peak(points: SweepData) -> Guess:
    """(x - centre - bend A^2)^2 + width^2 = (width peak drive / A)^2."""
    high = points.where(
        points.response / points.drive > 0.15 * np.max(points.response / points.drive)
    )
    origin, power, one = (
        _locate(points.x, points.response / points.drive)[0],
        high.response**2,
        np.ones(len(high.x)),
    )
    x, inverse = high.x - origin, high.drive**2 / power
    weight = high.response**3 / high.drive**2
    terms, muted = np.array([x, power * x, one, power, power**2, inverse]), weight
    for _ in range(3):
        (centre, bend, *_), misfit = _reweighted(terms, x * x, muted)
        muted = _downweighted(weight, misfit)
    detuning = x - centre / 2 - bend / 2 * power
    (square, strength), _ = _reweighted(np.array([-one, inverse]), detuning**2, muted)
    values = _values(
        points, origin + centre / 2, math.sqrt(square), math.sqrt(strength / square), 0
    )
    values[A1] = bend / 2 * strength / square**1.5
    return Guess(_polished(points, values) if abs(values[A1]) > 1 else values)


def _polished(points: SweepData, start: Floats) -> Floats:
    """Refine a guess by finite differences, which also hold past a turning point."""

    def misses(chosen: SweepData, values: Floats) -> Floats:
        return Resonance(values, points.middle, points.span).linearised(chosen, ())[0]

    sizes = np.abs(misses(points, start))
    near = points.where(sizes < max(10 * np.median(sizes), 0.1 * start[PEAK]))
    model = finite_differences(partial(misses, near), np.zeros(len(near.x)))
    return solve(model, start, [CENTRE, LOG_Q, PEAK, A1]).values


def _broad_peak(points: SweepData) -> Guess:
    """At any Q, the inverse of the squared amplitude is a quadratic in the squared frequency."""
    y, square = points.response / points.drive, (points.middle / points.span + points.x) ** 2
    terms = np.array([np.ones(len(y)), square, square**2]) * y**2
    (low, middle, high), _ = _reweighted(terms, np.ones(len(y)), y)
    f0, q = math.sqrt(math.sqrt(low / high)), 1 / math.sqrt(2 + middle / math.sqrt(low * high))
    centre = f0 - points.middle / points.span
    return Guess(_values(points, centre, f0 / (2 * q), q / math.sqrt(low), 0))


def _fano(points: SweepData) -> Guess:
    """With a background, the squared amplitude is a ratio of two quadratics."""
    y = points.response / points.drive
    centre, half_width = _locate(points.x, y)
    x, power = points.x - centre, y * y
    floor = np.maximum(y, 0.1 * y.max())
    weight = 1 / (floor * (x * x + half_width**2))
    for _ in range(_ROUNDS):
        terms = np.array([x * x, x, np.ones(len(x)), -power * x, -power])
        (n2, n1, n0, d1, d0), misfit = _reweighted(terms, power * x * x, weight)
        weight = _downweighted(
            1 / (floor * (np.abs(x * x + d1 * x + d0) + 0.1 * half_width**2)), misfit
        )
    pole = complex(-d1 / 2, math.sqrt(d0 - d1 * d1 / 4))
    zero = complex(
        -n1 / (2 * n2), math.sqrt(max(n0 / n2 - (n1 / (2 * n2)) ** 2, 1e-3 * pole.imag**2))
    )
    peak = 1j * math.sqrt(n2) * (pole - zero) / pole.imag
    return Guess(
        _values(points, centre + pole.real, pole.imag, abs(peak), math.sqrt(n2) * abs(peak) / peak)
    )


def _plain_peak(points: SweepData) -> Guess:
    y = points.response / points.drive
    centre, half_width = _locate(points.x, y)
    top, edge = y[np.abs(points.x - centre).argmin()], float(np.median(y))
    return Guess(
        _values(points, centre, half_width, top - edge * (top < edge), edge * (top < edge))
    )


def mirrored(points: SweepData) -> SweepData:
    return replace(points, response=points.response.conj())
