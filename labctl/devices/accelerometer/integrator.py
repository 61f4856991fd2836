"""Integrates the accelerometer by fourth-order Runge-Kutta, in fractions of the gap."""

import math

import numpy as np
from numba import njit

from labctl.core.arrays import Floats
from labctl.devices.constants import STANDARD_GRAVITY, VACUUM_PERMITTIVITY

from .model import Parts, ReleaseTest

# This lies beyond the pull-in point. Nearer the electrode, the gas film makes the equation stiff.
_CONTACT = 0.6
# This is the time step multiplied by the fastest rate in the equation.
_STEP = 0.5

_LANES = 24

_State = tuple[float, float, float]
_Part = tuple[float, float, float, float, float, float, float]


class AccelerometerMotion:
    """Follows the first of `parts` in time. A mass that has pulled in stays stuck."""

    def __init__(self, parts: Parts, stuck: bool = False) -> None:
        self._constants = _constants(parts)[0]
        self._state = np.array(_rest(self._constants, 0.0, 0.0, 0.0))
        if stuck:
            self._state[0] = _CONTACT

    def advance(self, volts: Floats, rate: float, acceleration: float) -> Floats:
        """Hold each column of two voltages for 1 / rate. Returns farads at the start of each."""
        output = np.empty(volts.shape[1])
        volts = np.ascontiguousarray(volts, dtype=np.float64)
        _integrate(self._constants, self._state, volts, float(acceleration), 1 / rate, output)
        return output


def release_transients(parts: Parts, test: ReleaseTest, drive: Floats | float = 1.0) -> Floats:
    """Simulate each part's test without noise, as a row of its segments in farads.

    `drive` scales the voltage, for all parts or for each.
    """
    electrodes, gravities = np.array(test.segments, float).T
    constants = np.repeat(_constants(parts), len(gravities), axis=0)
    volts = np.broadcast_to(test.volts * drive, parts.thickness.shape)
    first, second = (np.outer(volts, on).ravel() for on in (1 - electrodes, electrodes))
    accelerations = np.resize(gravities * STANDARD_GRAVITY, len(constants))
    output = np.empty((len(constants), test.samples))
    _release(constants, first, second, accelerations, 1 / test.rate, output)
    return output.reshape(len(volts), -1)


def _constants(parts: Parts) -> Floats:
    capacitance = VACUUM_PERMITTIVITY * parts.area / parts.gap
    return np.column_stack(
        [
            parts.stiffness / parts.mass,
            parts.drag / parts.mass,
            capacitance / (2 * parts.mass * parts.gap**2),
            parts.offset / parts.gap,
            1 / parts.gap,
            capacitance,
            np.full_like(parts.gap, 2 * math.pi * parts.design.bandwidth),
        ]
    )


@njit(cache=True, inline="always", fastmath=True, error_model="numpy")
def _derivative(part: _Part, state: _State, v1: float, v2: float, acceleration: float) -> _State:
    (spring, drag, pull, offset, per_gap, capacitance, bandwidth), (u, speed, output) = part, state
    both = 1 / (1 - u * u)
    near, far = (1 + u) * both, (1 - u) * both
    force = acceleration * per_gap + pull * ((v1 * near) ** 2 - (v2 * far) ** 2)
    force -= spring * (u - offset) + 0.5 * drag * (near * near * near + far * far * far) * speed
    return speed, force, bandwidth * (capacitance * (near - far) - output)


@njit(cache=True, inline="always", fastmath=True)
def _moved(state: _State, derivative: _State, dt: float) -> _State:
    du, dv, dy = derivative
    return state[0] + dt * du, state[1] + dt * dv, state[2] + dt * dy


@njit(cache=True, inline="always", fastmath=True, error_model="numpy")
def _rk4_step(part: _Part, state: _State, v1: float, v2: float, a: float, h: float) -> _State:
    k1 = _derivative(part, state, v1, v2, a)
    k2 = _derivative(part, _moved(state, k1, h / 2), v1, v2, a)
    k3 = _derivative(part, _moved(state, k2, h / 2), v1, v2, a)
    k4 = _derivative(part, _moved(state, k3, h), v1, v2, a)
    return _moved(state, _moved(_moved(k1, k4, 1.0), _moved(k2, k3, 1.0), 2.0), h / 6)


@njit(cache=True, inline="always")
def _part(row: Floats) -> _Part:
    return row[0], row[1], row[2], row[3], row[4], row[5], row[6]


@njit(cache=True)
def _substeps(part: _Part, dt: float) -> int:
    return math.ceil(dt * max(math.sqrt(part[0]), part[1], part[6]) / _STEP)


@njit(cache=True, error_model="numpy")
def _at_rest(part: _Part, u: float) -> _State:
    return u, 0.0, part[5] * (1 / (1 - u) - 1 / (1 + u))


@njit(cache=True, error_model="numpy")
def _rest(constants: Floats, v1: float, v2: float, acceleration: float) -> _State:
    part = _part(constants)
    u = part[3]
    for _ in range(200):
        change = _derivative(part, (u, 0.0, 0.0), v1, v2, acceleration)[1] / part[0]
        u += change
        if abs(u) >= _CONTACT:
            return _at_rest(part, math.copysign(_CONTACT, u))
        if abs(change) < 1e-13:
            break
    return _at_rest(part, u)


@njit(cache=True, nogil=True, error_model="numpy")
def _integrate(
    constants: Floats, saved: Floats, volts: Floats, acceleration: float, dt: float, output: Floats
) -> None:
    part, state = _part(constants), (saved[0], saved[1], saved[2])
    substeps = _substeps(part, dt)
    for n in range(len(output)):
        output[n] = state[2]
        for _ in range(substeps):
            if abs(state[0]) >= _CONTACT:
                state = _at_rest(part, math.copysign(_CONTACT, state[0]))
                break
            state = _rk4_step(part, state, volts[0, n], volts[1, n], acceleration, dt / substeps)
    saved[0], saved[1], saved[2] = state


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _release(
    constants: Floats, v1: Floats, v2: Floats, accelerations: Floats, dt: float, output: Floats
) -> None:
    """Integrate several rows in one block of memory, so that the inner loop is vectorised."""
    block = np.empty((11, _LANES))
    for first in range(0, len(constants), _LANES):
        substeps = 1
        for lane in range(_LANES):
            row = min(first + lane, len(constants) - 1)
            rest = _rest(constants[row], v1[row], v2[row], accelerations[row])
            block[:7, lane], block[7, lane] = constants[row], accelerations[row]
            block[8, lane], block[9, lane], block[10, lane] = rest
            substeps = max(substeps, _substeps(_part(constants[row]), dt))
        h, flat = dt / substeps, block.ravel()
        for n in range(output.shape[1]):
            for lane in range(min(_LANES, len(constants) - first)):
                output[first + lane, n] = block[10, lane]
            for _ in range(substeps):
                _step_lanes(flat, h)


@njit(cache=True, fastmath=True, error_model="numpy")
def _step_lanes(b: Floats, h: float) -> None:
    w = _LANES
    for i in range(w):
        part = b[i], b[i + w], b[i + 2 * w], b[i + 3 * w], b[i + 4 * w], b[i + 5 * w], b[i + 6 * w]
        state = b[i + 8 * w], b[i + 9 * w], b[i + 10 * w]
        b[i + 8 * w], b[i + 9 * w], b[i + 10 * w] = _rk4_step(part, state, 0, 0, b[i + 7 * w], h)
