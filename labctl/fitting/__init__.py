"""Fits of resonator data: arrays in, typed results out."""

from .duffing import DuffingFit, fit_duffing
from .jumps import find_jumps

__all__ = ["DuffingFit", "find_jumps", "fit_duffing"]
