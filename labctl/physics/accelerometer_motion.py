"""Integrates the accelerometer by fourth-order Runge-Kutta, in fractions of the gap."""

import math

import numpy as np
from numba import njit

from labctl.core.arrays import Floats

from .accelerometer import Parts, ReleaseTest
from .constants import STANDARD_GRAVITY, VACUUM_PERMITTIVITY

# Beyond the pull-in point. Closer to the electrode the gas film makes the equation stiff.
_CONTACT = 0.6
# The step times the fastest rate in the equation.
_STEP = 0.5

_State = tuple[float, float, float]


class AccelerometerMotion:
    """The state of the first of `parts`. A mass that has pulled in stays stuck."""

    def __init__(self, parts: Parts) -> None:
        self._constants = _constants(parts)[0]
        self._state = np.array(_rest(self._constants, 0.0, 0.0, 0.0))

    def advance(self, volts: Floats, rate: float, acceleration: float) -> Floats:
        """Hold each column of two voltages for 1 / rate. Returns farads at the start of each."""
        output = np.empty(volts.shape[1])
        volts = np.ascontiguousarray(volts, dtype=np.float64)
        _integrate(self._constants, self._state, volts, float(acceleration), 1 / rate, output)
        return output


def release_transients(parts: Parts, test: ReleaseTest) -> Floats:
    """The noise-free test of each part in farads: a row of its segments, end to end."""
    constants = _constants(parts)
    output = np.empty((len(test.segments), len(constants), test.samples))
    for segment, (electrode, gravities) in zip(output, test.segments, strict=True):
        first, second = (test.volts, 0.0) if electrode == 0 else (0.0, test.volts)
        _release(constants, first, second, gravities * STANDARD_GRAVITY, 1 / test.rate, segment)
    return np.hstack(list(output))


def _constants(parts: Parts) -> Floats:
    capacitance = VACUUM_PERMITTIVITY * parts.area / parts.gap
    return np.column_stack(
        [
            parts.stiffness / parts.mass,
            parts.drag / parts.mass,
            capacitance / (2 * parts.mass * parts.gap**2),
            parts.offset / parts.gap,
            parts.gap,
            capacitance,
            np.full_like(parts.gap, 2 * math.pi * parts.design.bandwidth),
        ]
    )


@njit(cache=True, error_model="numpy")
def _slope(constants: Floats, state: _State, v1: float, v2: float, acceleration: float) -> _State:
    spring, drag, pull, offset = constants[0], constants[1], constants[2], constants[3]
    gap, capacitance, bandwidth = constants[4], constants[5], constants[6]
    u, speed, output = state
    near, far = 1 / (1 - u), 1 / (1 + u)
    force = acceleration / gap + pull * ((v1 * near) ** 2 - (v2 * far) ** 2)
    force -= spring * (u - offset) + 0.5 * drag * (near**3 + far**3) * speed
    return speed, force, bandwidth * (capacitance * (near - far) - output)


@njit(cache=True)
def _moved(state: _State, slope: _State, dt: float) -> _State:
    return state[0] + dt * slope[0], state[1] + dt * slope[1], state[2] + dt * slope[2]


@njit(cache=True, error_model="numpy")
def _at_rest(constants: Floats, u: float) -> _State:
    return u, 0.0, constants[5] * (1 / (1 - u) - 1 / (1 + u))


@njit(cache=True, error_model="numpy")
def _rest(constants: Floats, v1: float, v2: float, acceleration: float) -> _State:
    u = float(constants[3])
    for _ in range(200):
        change = _slope(constants, (u, 0.0, 0.0), v1, v2, acceleration)[1] / constants[0]
        u += change
        if abs(u) >= _CONTACT:
            return _at_rest(constants, math.copysign(_CONTACT, u))
        if abs(change) < 1e-13:
            break
    return _at_rest(constants, u)


@njit(cache=True, nogil=True, error_model="numpy")
def _integrate(
    constants: Floats, saved: Floats, volts: Floats, acceleration: float, dt: float, output: Floats
) -> None:
    state = (saved[0], saved[1], saved[2])
    fastest = max(math.sqrt(constants[0]), constants[1], constants[6])
    substeps = math.ceil(dt * fastest / _STEP)
    h = dt / substeps
    for n in range(len(output)):
        output[n] = state[2]
        v1, v2 = volts[0, n], volts[1, n]
        for _ in range(substeps):
            if abs(state[0]) >= _CONTACT:
                state = _at_rest(constants, math.copysign(_CONTACT, state[0]))
                break
            k1 = _slope(constants, state, v1, v2, acceleration)
            k2 = _slope(constants, _moved(state, k1, h / 2), v1, v2, acceleration)
            k3 = _slope(constants, _moved(state, k2, h / 2), v1, v2, acceleration)
            k4 = _slope(constants, _moved(state, k3, h), v1, v2, acceleration)
            state = _moved(state, _moved(_moved(k1, k4, 1.0), _moved(k2, k3, 1.0), 2.0), h / 6)
    saved[0], saved[1], saved[2] = state


@njit(cache=True, nogil=True)
def _release(
    constants: Floats, v1: float, v2: float, acceleration: float, dt: float, output: Floats
) -> None:
    off = np.zeros((2, output.shape[1]))
    state = np.empty(3)
    for part in range(len(constants)):
        state[0], state[1], state[2] = _rest(constants[part], v1, v2, acceleration)
        _integrate(constants[part], state, off, acceleration, dt, output[part])
