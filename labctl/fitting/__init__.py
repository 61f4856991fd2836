"""Fits of sweeps and decays: arrays in, estimates with errors out.

`envelope`, the fit of the envelope equation, loads Numba and so is imported by name.
"""

from .carrier import find_envelope
from .classical import flank_fit, half_power_fit
from .clipping import clipped_points, end_of_overload
from .decay import DecayFit, fit_decay
from .jumps import find_jumps
from .sweep import SweepFit, fit_sweep

__all__ = [
    "DecayFit",
    "SweepFit",
    "clipped_points",
    "end_of_overload",
    "find_envelope",
    "find_jumps",
    "fit_decay",
    "fit_sweep",
    "flank_fit",
    "half_power_fit",
]
