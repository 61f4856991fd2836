"""Takes an offset and other modes out of a complex envelope."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from labctl.core.arrays import Complexes, Floats

from .decay_phase import mixed_down, strongest_frequency
from .decay_window import Window, block_means, find_window
from .least_squares import WHITE_NOISE_LIMIT, Solution, finite_differences, solve

_MOST_POINTS, _MOST_MODES = 3000, 4
_TAIL_BLOCKS = 16
# In decay times: from when on a decay is linear, and the shortest record that shows it.
_LINEAR_FROM, _LONG_ENOUGH = 2.5, 4.5


class Separated(NamedTuple):
    """The strongest mode alone, against a reference that lies `shift` higher."""

    time: Floats
    envelope: Complexes
    shift: float
    rate_error: float
    offset_error: float
    other: float
    """This is the next mode's frequency against the old reference, or NaN if it is steady."""


def without_offset(time: Floats, envelope: Complexes, start: float | None) -> Complexes:
    """Subtract the level at which the record comes to rest, if it does."""
    if not (size := len(envelope) // (5 * _TAIL_BLOCKS)):
        return envelope
    tail = block_means(envelope[-size * _TAIL_BLOCKS :], size)
    error = math.sqrt(np.mean(np.abs(np.diff(tail)) ** 2) / (2 * _TAIL_BLOCKS))
    if abs(rough := tail.mean()) <= 8 * error:
        return envelope
    window = find_window(time, envelope - rough, start)
    if not window or time[-1] < time[window.first] + _LONG_ENOUGH * window.decay_time:
        return envelope
    first = int(np.searchsorted(time, time[window.first] + _LINEAR_FROM * window.decay_time))
    size = (len(time) - first) // _MOST_POINTS + 1
    t, late = block_means(time[first:], size), block_means(envelope[first:], size)
    guess = complex(-1 / window.decay_time, math.tau * strongest_frequency(t, late - rough))
    poles, _ = _refined(t, late, np.array([guess]), with_offset=True)
    offset = _lines(t, late, np.append(poles, 0))[-1, 0]
    # Less than this may be the end of a decay that slows down.
    return np.asarray(envelope - offset * (abs(offset) > 0.5 * abs(rough)))


def separate(time: Floats, envelope: Complexes, window: Window) -> Separated | None:
    """Isolate the strongest mode, if a few distinct lines leave nothing but noise."""
    part = slice(window.first, window.last)
    shift = strongest_frequency(time[part], envelope[part])
    # Beats mislead the window, so the record is judged by the lines themselves.
    size = max(1, len(time) // (4 * _MOST_POINTS), (window.last - window.first) // _MOST_POINTS)
    t, slow = mixed_down(time, envelope, shift, size)
    first = window.first // size + 1
    last = first + _MOST_POINTS
    if (poles := _poles(t[first:last], slow[first:last])) is None:
        return None
    lines = _lines(t[first:last], slow[first:last], poles)
    noise = np.std(slow[first:last] - lines.sum(axis=0))
    model = lines[:, 0] @ np.exp(np.outer(poles, t[:first] - t[first]))
    follows = np.abs(slow[:first] - model) < 4 * noise + 0.03 * np.abs(model)
    strays = np.flatnonzero(~follows)
    first = min(first, strays[-1] + 3) if len(strays) else 0
    t, slow = t[first:last], slow[first:last]
    poles, solution = _refined(t, slow, poles)
    lines = _lines(t, slow, poles)
    decays = -poles.real * np.ptp(t) > 0.05
    main, *rest = np.argsort(-np.abs(lines[:, 0]) * decays)
    if not (decays[main] and all(_are_distinct(poles[main], poles[n]) for n in rest)):
        return None
    other = math.nan
    if decays[rest[0]]:
        # From the full record, since the block means may have folded it.
        rows = slice(first * size, (first + len(t)) * size)
        turning = 1j * math.tau * shift * time[rows] + poles[main] * (time[rows] - t[0])
        other = strongest_frequency(time[rows], envelope[rows] - lines[main, 0] * np.exp(turning))
    rate_error, turning_error = (solution.error(2 * main + n) / (t[-1] - t[0]) for n in (0, 1))
    alone = slow - lines[rest].sum(axis=0)
    return Separated(t, alone, shift, rate_error, turning_error / math.tau, other)


def _poles(t: Floats, envelope: Complexes) -> Complexes | None:
    """Each line goes as exp(pole t). They are added, strongest first, until noise is left."""
    poles, left = np.empty(0, complex), envelope
    with suppress(ArithmeticError, ValueError):
        while len(poles) < min(_MOST_MODES, len(t) // 12):
            turning = 1j * math.tau * strongest_frequency(t, left)
            starts = [np.append(poles, turning - fall / np.ptp(t)) for fall in (0, 3, 20)]
            start = min(starts, key=lambda p: np.var(envelope - _lines(t, envelope, p).sum(axis=0)))
            poles, solution = _refined(t, envelope, start)
            left = solution.residuals.view(complex)
            if _is_noise(solution):
                return poles if len(poles) > 1 else None
    return None


def _is_noise(solution: Solution) -> bool:
    """Tell whether the residuals have no drift, and no line at any frequency."""
    spectrum = np.abs(np.fft.fft(solution.residuals.view(complex))) ** 2
    return solution.autocorrelation < 2 * WHITE_NOISE_LIMIT and bool(
        spectrum.max() < 40 * np.median(spectrum)
    )


def _refined(
    t: Floats, envelope: Complexes, poles: Complexes, with_offset: bool = False
) -> tuple[Complexes, Solution]:
    span = np.ptp(t)

    def predict(values: Floats) -> Floats:
        every = np.append(values.view(complex) / span, [0] * with_offset)
        return np.asarray(_lines(t, envelope, every).sum(axis=0).view(float))

    start = (poles * span).view(float)
    solution = solve(finite_differences(predict, envelope.view(float)), start, range(len(start)), 2)
    return solution.values.view(complex) / span, solution


def _lines(t: Floats, envelope: Complexes, poles: Complexes) -> Complexes:
    """Return a row for each pole, at the amplitudes that fit best."""
    shapes = np.exp(np.outer(poles, t - t[0]))
    sizes = np.linalg.solve(shapes.conj() @ shapes.T, shapes.conj() @ envelope)
    return np.asarray(sizes[:, np.newaxis] * shapes)


def _are_distinct(main: complex, other: complex) -> bool:
    """One nonlinear decay is a sum of lines too, but those overlap, and all of them decay."""
    is_steady = abs(other.real) < 0.03 * abs(main.real)
    return is_steady or abs(main.imag - other.imag) > abs(main.real) + abs(other.real)
