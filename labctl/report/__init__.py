"""Plots as files, and a run as one HTML page. Matplotlib loads on first use."""

from .colour_scales import on_shared_scales
from .html_report import write_report
from .plot_export import export_plot, figure

__all__ = ["export_plot", "figure", "on_shared_scales", "write_report"]
