"""Draws plots that are described as data, and lets the user explore them."""

from .downsampling import floats
from .plot_view import PlotView

__all__ = ["PlotView", "floats"]
