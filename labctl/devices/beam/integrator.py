"""Integrates the beam sample by sample: an exact linear half step, a kick, and another half."""

import cmath
import math

import numpy as np
from numba import njit

from labctl.core.arrays import Floats

from .model import Beam

_STEPS_PER_CYCLE = 10
_CONTACT = 0.95


class BeamMotion:
    """One beam's state. A beam that has pulled in stays stuck."""

    def __init__(self, beam: Beam, travel: float = 0.0) -> None:
        self.beam = beam
        self._state = np.array([travel, 0.0])

    @property
    def stuck(self) -> bool:
        return bool(abs(self._state[0]) == 1)

    def advance(
        self, drive: Floats, rate: float, bias: float, q: float, temperature: float
    ) -> Floats:
        """Hold each drive sample for 1 / rate. Returns travel / gap at the start of each."""
        beam = self.beam
        softening = beam.softening(bias)
        if softening <= 0 and not self.stuck:
            self._state[:] = 1, 0
        if self.stuck:
            return np.full(len(drive), self._state[0])
        substeps = math.ceil(_STEPS_PER_CYCLE * beam.natural_frequency / rate)
        angle = beam.angular_frequency(temperature) / (rate * substeps)
        # A kick is an impulse, while the drive is held; this is the difference at resonance.
        hold = float(np.sinc(angle * math.sqrt(softening) / (2 * math.pi)))
        travel = np.empty(len(drive))
        _integrate(
            np.ascontiguousarray(drive, dtype=np.float64),
            travel,
            self._state,
            _linear_step(angle / 2, softening, q),
            substeps,
            angle * beam.beta,
            angle * beam.gamma,
            float(bias),
            hold,
        )
        return travel


def _linear_step(angle: float, stiffness: float, q: float) -> tuple[float, float, float, float]:
    """The matrix that solves x'' + x' / q + stiffness x = 0 over `angle`, row by row."""
    rate = 1 / (2 * q)
    ringing = cmath.sqrt(stiffness - rate**2) or 1e-12
    decay = math.exp(-rate * angle)
    cos = decay * cmath.cos(ringing * angle).real
    sin = decay * (cmath.sin(ringing * angle) / ringing).real
    return cos + rate * sin, sin, -stiffness * sin, cos - rate * sin


@njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
def _integrate(
    drive: Floats,
    travel: Floats,
    state: Floats,
    half_step: tuple[float, float, float, float],
    substeps: int,
    beta: float,
    gamma: float,
    bias: float,
    hold: float,
) -> None:
    a, b, c, d = half_step
    x, u = state[0], state[1]
    static = gamma * bias * bias
    for n in range(len(drive)):
        travel[n] = x
        pull = static + hold * gamma * drive[n] * (2 * bias + drive[n])
        for _ in range(substeps):
            x, u = a * x + b * u, c * x + d * u
            if abs(x) > _CONTACT:
                state[0], state[1] = math.copysign(1.0, x), 0.0
                travel[n + 1 :] = state[0]
                return
            # The linear part of the bias's pull is already in the half step.
            u += pull / (1 - x) ** 2 - static / (1 + x) ** 2 - x * (4 * static + beta * x * x)
            x, u = a * x + b * u, c * x + d * u
    state[0], state[1] = x, u
