"""Draws a result's plots in a grid, reusing what is on screen from frame to frame."""

import math
from collections.abc import Sequence

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QWidget

from labctl.core.plots import Plot

from .chart import Chart
from .widgets import empty, label


class PlotView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self.charts: list[Chart] = []
        self._shape: list[object] = []

    def say(self, text: str) -> None:
        """Show a sentence in place of plots."""
        self._reset([])
        message = label(text, "quiet", wrap=True)
        message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._grid.addWidget(message)

    def draw(self, plots: Sequence[Plot]) -> None:
        shape: list[object] = [(p.x, p.y, [(type(s), s.label) for s in p.series]) for p in plots]
        if shape != self._shape:
            self._reset(shape)
            columns = 1 if len(plots) < 3 else math.ceil(math.sqrt(len(plots)))
            self.charts = [Chart(plot) for plot in plots]
            for n, chart in enumerate(self.charts):
                self._grid.addWidget(chart, *divmod(n, columns))
        for chart, plot in zip(self.charts, plots, strict=True):
            chart.draw(plot)

    def _reset(self, shape: list[object]) -> None:
        empty(self._grid)
        self.charts, self._shape = [], shape
