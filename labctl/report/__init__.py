"""Plots as files, and a run as one HTML page. Matplotlib loads on first use."""

from .page import write_report
from .plot_files import export_plot, figure

__all__ = ["export_plot", "figure", "write_report"]
