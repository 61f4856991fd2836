"""The beam's envelope near its resonance: the equation of beam.py, averaged over a cycle.

For v = a sin(W t) and x = |Z| sin(W t + arg Z), with w0 the biased resonance and s^2 = 1 - |Z|^2,

    i (W + w0) Z' = (W^2 - w^2 - i W w / Q) Z + w^2 (gamma F / s^3 - (3/4) beta |Z|^2 Z)
    F = (4 V^2 + a^2) Z + 2 V a (1 + c2 Z^2) + (a^2 / 2) (conj(Z) + c3 Z^3)

where c_n = (1 + n s) / (1 + s)^n. The electrodes' pull is averaged exactly, at any travel.
"""

import cmath
import math

import numpy as np
from numba import njit

from labctl.core.arrays import Complexes, Floats

from .beam import Beam

_CONTACT = 0.95
# The step times the fastest rate in the equation.
_STEP = 0.7
# The linear term is followed exactly, so it counts for less in that rate.
_LINEAR_SHARE = 0.5

# The linear term, the nonlinear terms' factor, gamma, beta and the bias.
_Constants = tuple[complex, float, float, float, float]


class BeamEnvelope:
    """One beam's state. `peak` is its largest travel so far, and 1 once it has pulled in."""

    def __init__(self, beam: Beam) -> None:
        self.beam = beam
        self.state = 0j
        self.peak = 0.0

    def advance(
        self,
        frequency: float,
        amplitudes: Floats,
        durations: Floats,
        bias: float,
        q: float,
        temperature: float,
        offsets: Floats | None = None,
    ) -> Complexes:
        """Hold each amplitude for its duration. Returns Z, in gaps, at the end of each.

        `offsets` detune each, and Z is against the phase of the drive itself.
        """
        beam, nodes = self.beam, np.zeros(len(amplitudes), complex)
        if self.peak == 1 or beam.softening(bias) <= 0:
            self.peak = 1.0
            return nodes
        w, drive = beam.angular_frequency(temperature), math.tau * frequency
        total = drive + w * math.sqrt(beam.softening(bias))
        linear = complex(-drive * w / q, w * w * beam.softening(bias) - drive * drive) / total
        turning = np.zeros(len(amplitudes)) if offsets is None else math.tau * offsets
        constants = linear, w * w / total, beam.gamma, beam.beta, float(bias)
        self.state, peak = _integrate(self.state, amplitudes, durations, turning, constants, nodes)
        self.peak = max(self.peak, peak)
        return nodes


@njit(cache=True, inline="always", fastmath=True, error_model="numpy")
def _slope(z: complex, a: float, constants: _Constants) -> tuple[complex, float]:
    """Z' less its linear term, and how fast the nonlinear terms turn Z."""
    _, factor, gamma, beta, bias = constants
    power = min(z.real * z.real + z.imag * z.imag, _CONTACT)
    s = math.sqrt(1 - power)
    both = 1 / (s * (1 + s))
    over_s, ratio = both * (1 + s), z * (both * s)
    pull, square = gamma * over_s * over_s * over_s, ratio * ratio
    # The bias's linear part is already in `linear`.
    stiffening = 0.75 * beta * power - 4 * bias * bias * (pull - gamma) - a * a * pull
    force = 2 * bias * a * (1 + square * (1 + 2 * s))
    force += 0.5 * a * a * (z.conjugate() + square * ratio * (1 + 3 * s))
    turning = (z * stiffening - force * pull) * factor
    bending = abs(stiffening) + 4 * bias * bias * pull * power * power * over_s * over_s
    return complex(-turning.imag, turning.real), factor * bending


@njit(cache=True, fastmath=True, error_model="numpy")
def _weights(linear: complex, h: float) -> tuple[complex, ...]:
    """Of the fourth-order step in "Exponential Time Differencing for Stiff Systems"."""
    x, third = linear * h, 0j
    for n in range(15, 2, -1):
        third = (1 + x * third) / n
    third /= 2
    second = 0.5 + x * third
    first = 1 + x * second
    half = cmath.sqrt(1 + x * first)
    ends = h * (first - 3 * second + 4 * third), h * (4 * third - second)
    return half, h * first / (1 + half), ends[0], h * (2 * second - 4 * third), ends[1]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _integrate(
    z: complex,
    amplitudes: Floats,
    durations: Floats,
    turning: Floats,
    shared: _Constants,
    nodes: Complexes,
) -> tuple[complex, float]:
    highest, known = 0.0, (0j, 0.0)
    half = lift = first = middle = last = 0j
    for n in range(len(amplitudes)):
        a, left = amplitudes[n], durations[n]
        linear = shared[0] - 1j * turning[n]
        rate = _LINEAR_SHARE * math.sqrt(linear.real**2 + linear.imag**2)
        while left > 0:
            k1, bending = _slope(z, a, shared)
            speed = linear * z + k1
            # The last term keeps a strong drive from moving it by much of a gap in one step.
            fastest = rate + 2.5 * bending + 3 * (abs(speed.real) + abs(speed.imag))
            h = left if left * fastest <= _STEP else left / math.ceil(left * fastest / _STEP)
            if linear != known[0] or abs(h - known[1]) > 1e-9 * h:
                known = linear, h
                half, lift, first, middle, last = _weights(linear, h)
            early = half * z + lift * k1
            k2 = _slope(early, a, shared)[0]
            midway = half * z + lift * k2
            k3 = _slope(midway, a, shared)[0]
            k4 = _slope(half * early + lift * (2.0 * k3 - k1), a, shared)[0]
            z = half * half * z + first * k1 + middle * (k2 + k3) + last * k4
            left -= h
            highest = max(highest, z.real**2 + z.imag**2, midway.real**2 + midway.imag**2)
            if highest > _CONTACT * _CONTACT:
                return 0j, 1.0
        nodes[n] = z
    return z, math.sqrt(highest)
