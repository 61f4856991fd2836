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

from .model import Beam

CONTACT = 0.95
# The step times the fastest rate in the equation.
_STEP = 0.7
# The linear term is followed exactly, so it counts for less in that rate.
_LINEAR_SHARE = 0.5
# Z has settled when it moves by less than this share of itself in a decay time.
_SETTLED = 1e-4

# The unbiased angular frequency, Q, gamma, beta and the bias.
OperatingPoint = tuple[float, float, float, float, float]
# The linear term, the nonlinear terms' factor, gamma, beta and the bias.
_Constants = tuple[complex, float, float, float, float]
# A linear term and a step, and then their weights, which are costly.
_Weights = tuple[complex, float, complex, complex, complex, complex, complex]
NO_WEIGHTS: _Weights = (0j, 0.0, 0j, 0j, 0j, 0j, 0j)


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
        turning = np.zeros(len(amplitudes)) if offsets is None else math.tau * offsets
        w = beam.angular_frequency(temperature)
        constants = constants_at(math.tau * frequency, (w, q, beam.gamma, beam.beta, float(bias)))
        self.state, peak = _integrate(self.state, amplitudes, durations, turning, constants, nodes)
        self.peak = max(self.peak, peak)
        return nodes


@njit(cache=True)
def constants_at(drive: float, point: OperatingPoint) -> _Constants:
    """The equation's constants for a drive at this angular frequency."""
    w, q, gamma, beta, bias = point
    softening = 1 - 4 * gamma * bias * bias
    total = drive + w * math.sqrt(softening)
    linear = complex(-drive * w / q, w * w * softening - drive * drive) / total
    return linear, w * w / total, gamma, beta, bias


@njit(cache=True, inline="always", fastmath=True, error_model="numpy")
def _derivatives(z: complex, a: float, constants: _Constants) -> tuple[complex, float]:
    """Z' less its linear term, and how fast the nonlinear terms turn Z."""
    _, factor, gamma, beta, bias = constants
    power = min(z.real * z.real + z.imag * z.imag, CONTACT)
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
def _weights(linear: complex, h: float) -> _Weights:
    """Return the weights of the step in "Exponential Time Differencing for Stiff Systems"."""
    x, third = linear * h, 0j
    for n in range(15, 2, -1):
        third = (1 + x * third) / n
    third /= 2
    second = 0.5 + x * third
    first = 1 + x * second
    half = cmath.sqrt(1 + x * first)
    ends = h * (first - 3 * second + 4 * third), h * (4 * third - second)
    lift, middle = h * first / (1 + half), h * (2 * second - 4 * third)
    return linear, h, half, lift, ends[0], middle, ends[1]


@njit(cache=True, fastmath=True, error_model="numpy")
def hold(
    z: complex, a: float, left: float, linear: complex, shared: _Constants, weights: _Weights
) -> tuple[complex, float, float, _Weights]:
    """Hold one amplitude for the time `left`.

    Returns Z, the largest |Z|^2 on the way (1 after a pull-in), the largest |Z|^2 that would be
    left now had the drive been cut on the way, and the last step's weights.
    """
    highest = crest = at_least = 0.0
    rate = _LINEAR_SHARE * math.sqrt(linear.real**2 + linear.imag**2)
    while left > 0:
        k1, bending = _derivatives(z, a, shared)
        speed = linear * z + k1
        motion = abs(speed.real) + abs(speed.imag)
        if motion <= -_SETTLED * linear.real * (abs(z.real) + abs(z.imag)):
            power = z.real**2 + z.imag**2
            crest *= math.exp(2 * linear.real * left)
            return z, max(highest, power), max(crest, power), weights
        # The last term keeps a strong drive from moving it by much of a gap in one step.
        fastest = max(at_least, rate + 2.5 * bending + 3 * motion)
        h = left if left * fastest <= _STEP else left / math.ceil(left * fastest / _STEP)
        if linear != weights[0] or abs(h - weights[1]) > 1e-9 * h:
            weights = _weights(linear, h)
        _, _, half, lift, first, middle, last = weights
        early = half * z + lift * k1
        k2, early_bending = _derivatives(early, a, shared)
        midway = half * z + lift * k2
        k3 = _derivatives(midway, a, shared)[0]
        k4, late_bending = _derivatives(half * early + lift * (2.0 * k3 - k1), a, shared)
        # From rest at a high Q, the equation is slow where the step starts and fast where it ends.
        if h * max(early_bending, late_bending) > _STEP / 2:
            at_least = 2 * _STEP / h
            continue
        z, at_least = half * half * z + first * k1 + middle * (k2 + k3) + last * k4, 0.0
        left -= h
        fading = half.real**2 + half.imag**2
        halfway, power = midway.real**2 + midway.imag**2, z.real**2 + z.imag**2
        highest = max(highest, halfway, power)
        crest = max(crest * fading * fading, power)
        if highest > CONTACT * CONTACT:
            return 0j, 1.0, 1.0, weights
    return z, highest, crest, weights


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _integrate(
    z: complex,
    amplitudes: Floats,
    durations: Floats,
    turning: Floats,
    shared: _Constants,
    nodes: Complexes,
) -> tuple[complex, float]:
    highest, weights = 0.0, NO_WEIGHTS
    for n in range(len(amplitudes)):
        linear = shared[0] - 1j * turning[n]
        z, power, _, weights = hold(z, amplitudes[n], durations[n], linear, shared, weights)
        highest = max(highest, power)
        if highest == 1:
            break
        nodes[n] = z
    return z, math.sqrt(highest)
