"""The beam's full equation by Runge-Kutta: equilibria, orbits, and their stability.

Time is in radians of the natural frequency, and travel in gaps.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.polynomial import Polynomial

from labctl.core.arrays import Floats

from .model import Beam

_CONTACT = 0.98
_STEPS_PER_CYCLE = 64
_State = tuple[float, float, float, float]
# 1 / Q, beta, gamma, the bias and the drive's amplitude.
_Constants = tuple[float, float, float, float, float]


def equilibria(beam: Beam, bias: float) -> tuple[Floats, Floats]:
    """The stable travels and the unstable ones, from (1 + beta x^2)(1 - x^2)^2 = 4 gamma V^2."""
    balance = _balance(beam) - 4 * beam.gamma * bias**2
    roots = balance.roots()
    squares = roots.real[(np.abs(roots.imag) < 1e-9) & (roots.real > 0) & (roots.real < 1)]
    travel = np.concatenate([[0], np.sqrt(squares), -np.sqrt(squares)])
    stiffness = np.concatenate([[balance(0)], *[balance.deriv()(squares)] * 2])
    return travel[stiffness > 0], travel[stiffness <= 0]


def static_pull_in(beam: Beam) -> float:
    """The bias beyond which no equilibrium is stable."""
    return math.sqrt(float(_balance(beam)(np.linspace(0, 1, 100_001)).max()) / (4 * beam.gamma))


def _balance(beam: Beam) -> Polynomial:
    return Polynomial([1, beam.beta]) * Polynomial([1, -1]) ** 2


class Orbit(NamedTuple):
    section: Floats
    """Travel and speed at the start of each cycle of the drive."""
    path: Floats
    """The same at every step of the last cycles."""
    peak: float
    """The largest travel from the start on. 1 if it pulled in."""
    lyapunov: float
    """The largest exponent, in 1/s."""
    lyapunov_error: float


def orbit(
    beam: Beam, frequency: float, vac: float, bias: float, q: float, settling: int, cycles: int
) -> Orbit:
    """Follow the beam from rest, with the drive switched on at once."""
    period = math.tau * beam.natural_frequency / frequency
    # A stiff cubic term makes the beam itself faster.
    speed = math.sqrt(
        1
        + min(
            3 * abs(beam.beta),
            3
            * abs(beam.beta) ** (1 / 3)
            * (2 * beam.gamma * abs(bias) * vac * q + 1e-9) ** (2 / 3),
        )
    )
    steps = math.ceil(_STEPS_PER_CYCLE * max(1, speed * period / math.tau))
    section, stretching, path = (
        np.empty((cycles, 2)),
        np.empty(cycles),
        np.empty((min(cycles, 40) * steps, 2)),
    )
    constants = 1 / q, beam.beta, beam.gamma, float(bias), float(vac)
    peak = _integrate(constants, period / steps, steps, settling, section, stretching, path)
    if peak == 1:
        return Orbit(section[:0], path[:0], 1.0, math.nan, math.nan)
    # The deviation swells and shrinks as it turns. A smooth window averages that out.
    blocks = stretching[: cycles // 4 * 4].reshape(4, -1)
    whole, parts = (
        frequency * np.average(values, -1, np.hanning(values.shape[-1] + 2)[1:-1] ** 2)
        for values in (stretching, blocks)
    )
    return Orbit(section, path, peak, float(whole), float(parts.std(ddof=1) / 2))


@njit(cache=True, inline="always", fastmath=True, error_model="numpy")
def _derivatives(state: _State, sine: float, constants: _Constants) -> _State:
    """The last two elements of the state are a small deviation from the orbit."""
    (x, u, dx, du), (loss, beta, gamma, bias, vac) = state, constants
    near, far = 1 / (1 - x), 1 / (1 + x)
    pull, hold = gamma * ((bias + vac * sine) * near) ** 2, gamma * (bias * far) ** 2
    stiffness = 1 + 3 * beta * x * x - 2 * (pull * near + hold * far)
    return u, pull - hold - x * (1 + beta * x * x) - loss * u, du, -stiffness * dx - loss * du


@njit(cache=True, inline="always", fastmath=True)
def _moved(state: _State, rates: _State, h: float) -> _State:
    return (
        state[0] + h * rates[0],
        state[1] + h * rates[1],
        state[2] + h * rates[2],
        state[3] + h * rates[3],
    )


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _integrate(
    constants: _Constants,
    h: float,
    steps: int,
    settling: int,
    section: Floats,
    stretching: Floats,
    path: Floats,
) -> float:
    sines = np.sin(np.arange(2 * steps + 1) * (math.pi / steps))
    state: _State = (0.0, 0.0, 1.0, 0.0)
    peak = 0.0
    for cycle in range(-settling, len(section)):
        for n in range(steps):
            row = (cycle - len(section)) * steps + n + len(path)
            if row >= 0:
                path[row, 0], path[row, 1] = state[0], state[1]
            k1 = _derivatives(state, sines[2 * n], constants)
            k2 = _derivatives(_moved(state, k1, h / 2), sines[2 * n + 1], constants)
            k3 = _derivatives(_moved(state, k2, h / 2), sines[2 * n + 1], constants)
            k4 = _derivatives(_moved(state, k3, h), sines[2 * n + 2], constants)
            state = _moved(state, _moved(_moved(k1, k4, 1.0), _moved(k2, k3, 1.0), 2.0), h / 6)
            peak = max(peak, abs(state[0]))
            if peak > _CONTACT:
                return 1.0
        size = math.sqrt(state[2] ** 2 + state[3] ** 2)
        state = state[0], state[1], state[2] / size, state[3] / size
        if cycle >= 0:
            section[cycle, 0], section[cycle, 1], stretching[cycle] = (
                state[0],
                state[1],
                math.log(size),
            )
    return peak
