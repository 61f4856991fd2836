"""The stable branches of a Duffing resonance, from the roots of its cubic."""

import math

import numpy as np

from labctl.core.arrays import Complexes, Floats

_ROOTS_OF_ONE = np.exp(2j * math.pi * np.arange(3) / 3)[:, np.newaxis]
_REACH = 0.3


def stable_branches(linear: Complexes, bend: Floats, drive: Floats) -> Complexes:
    """Two rows of w with w (linear - i bend |w|^2) = drive, equal where there is no choice.

    Each goes on a little past its turning point, so that a fit can move that point.
    """
    loss, sign = linear.real, np.where(bend < 0, -1, 1)
    detuning, strength = sign * linear.imag, np.abs(bend) * drive**2
    # Cardano's formula for the shift s in s (loss^2 + (detuning - s)^2) = strength.
    p = loss**2 / 3 - detuning**2 / 9
    q = strength / 2 - detuning * (detuning**2 / 27 + loss**2 / 3)
    cube = q + np.where(q < 0, -1, 1) * np.sqrt(q * q + p * p * p + 0j)
    parts = _ROOTS_OF_ONE * (np.cbrt(np.abs(cube)) * np.exp(1j * np.angle(cube) / 3))
    roots = parts - p / parts + 2 * detuning / 3
    only = roots.real[np.abs(roots.imag).argmin(axis=0), np.arange(len(loss))]
    has_choice = (p < 0) & (detuning > 0) & (strength > 8 / math.sqrt(27) * loss**3)
    # Far past it, a branch would come close to the other, and take points of that one by chance.
    has_choice &= np.abs(roots.imag).max(axis=0) <= _REACH * np.ptp(roots.real, axis=0)
    shifts = np.where(has_choice, [roots.real.min(axis=0), roots.real.max(axis=0)], only)
    return np.asarray(drive / (linear - 1j * sign * shifts))
