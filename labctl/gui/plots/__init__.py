"""Draws plots that are described as data, and lets the user explore them."""

from .plot_view import PlotView
from .thinning import floats

__all__ = ["PlotView", "floats"]
