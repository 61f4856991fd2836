"""The steady response of a Duffing resonator between gap-closing electrodes.

The response is Z = background + peak w, where harmonic balance gives, with p = |w|^2,

    w [f / f0 + i (Q (f^2 / f0^2 - 1) - a1 p - a2 p^2 - a3 p^3)]
        = 1 + g1 (2 p - w^2) + g2 p (3 p - 2 w^2) - i h (w - conj(w) / 2)

The a terms bend the resonance. The g terms are the electrode's extra pull at large travel, and
h is the pull of the drive's own square. Left out, those would pass for another Q and f0.
"""

import math
from typing import NamedTuple

import numpy as np

from labctl.core.arrays import Complexes, Floats

# Keeps the distance finite at the curve's turning points.
_FOLD_SOFTENING = 0.05
_BISTABLE_A1 = 8 / (3 * math.sqrt(3))


class DuffingCurve(NamedTuple):
    f0: float
    log_q: float
    peak_x: float
    peak_y: float
    background_x: float
    background_y: float
    a1: float
    g1: float = 0.0
    a2: float = 0.0
    h: float = 0.0
    g2: float = 0.0
    a3: float = 0.0

    @property
    def q(self) -> float:
        return math.exp(self.log_q)

    @property
    def peak(self) -> complex:
        return complex(self.peak_x, self.peak_y)

    @property
    def background(self) -> complex:
        return complex(self.background_x, self.background_y)

    @property
    def bistable(self) -> bool:
        return abs(self.a1) > _BISTABLE_A1

    def distances(self, frequency: Floats, response: Complexes) -> Complexes:
        """The equation's imbalance over its slope: to first order, the error in each response.

        Nothing is solved for, so it does not matter which branch a point lies on.
        """
        w = (response - self.background) / self.peak
        p, ratio = w.real**2 + w.imag**2, frequency / self.f0
        linear = ratio + 1j * (self.q * (ratio * ratio - 1) - self._bend(p))
        imbalance = w * linear - self._force(w, p)
        # The slopes against w and its conjugate. The force's own are too small to matter.
        bending = -1j * (self.a1 + p * (2 * self.a2 + 3 * p * self.a3))
        direct, crossed = linear + bending * p, bending * w * w
        # Their inverse has a strong and a weak direction, and only the weak one needs softening.
        axis = np.exp(0.5j * (np.angle(direct) + np.angle(crossed)))
        along = imbalance / axis
        strong = np.abs(direct) + np.abs(crossed)
        weak = np.hypot(np.abs(direct) - np.abs(crossed), _FOLD_SOFTENING)
        turn = axis * np.conj(direct) / np.abs(direct)
        distances: Complexes = self.peak * turn * (along.real / strong + 1j * along.imag / weak)
        return distances

    def trace(self, highest: float) -> tuple[Floats, Complexes]:
        """Frequency and response along the curve, unstable branch included, NaN above `highest`."""
        # With w = r exp(-i angle), the real part of the equation fixes r and the other part f.
        angle = np.linspace(-1, 1, 2001)[1:-1] * math.pi / 2
        r, ratio = np.cos(angle), np.ones_like(angle)
        with np.errstate(all="ignore"):
            for _ in range(40):
                w = r * np.exp(-1j * angle)
                balance = self._force(w, r * r) * np.exp(1j * angle)
                r = balance.real / ratio
                ratio = np.sqrt(1 + (balance.imag / r + self._bend(r * r)) / self.q)
            response = self.background + self.peak * w
        shown = np.where(np.abs(response) <= highest, 1, np.nan)
        return shown * self.f0 * ratio, shown * response

    def _bend(self, p: Floats) -> Floats:
        return p * (self.a1 + p * (self.a2 + p * self.a3))

    def _force(self, w: Complexes, p: Floats) -> Complexes:
        square = w * w
        force: Complexes = 1 + self.g1 * (2 * p - square) + self.g2 * p * (3 * p - 2 * square)
        return force - 1j * self.h * (w - np.conj(w) / 2)
