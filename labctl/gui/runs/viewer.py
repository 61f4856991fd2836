"""Shows the stored plots of some runs, or any column of their streams."""

import math
from collections.abc import Sequence
from functools import partial

from labctl.core.plots import Plot
from labctl.storage import Run

from ..plots import PlotView
from ..widgets import Choice, Panel, label, row
from .overlay import names_of, overlaid

Source = tuple[str, str]
"""A stream and one of its columns."""
_BINS = 1500


def sources_of(runs: Sequence[Run]) -> list[Source]:
    """Those that all the runs have. This opens each file."""
    each = [
        [
            (name, column)
            for name, stream in run.streams.items()
            if stream.rows and name != "units"
            for column in run.viewable(name)
        ]
        for run in runs
    ]
    return [source for source in each[0] if all(source in others for others in each)]


class Viewer(Panel):
    def __init__(self) -> None:
        self.plots, self.source = PlotView(), Choice()
        self.source.setMinimumWidth(220)
        super().__init__("", row(label("Show", "quiet"), self.source, None), (self.plots, 1))
        self._runs: Sequence[Run] = ()
        self._sources: list[Source | None] = []
        self.source.activated.connect(self._draw)
        self.plots.zoomed.connect(self._follow_zoom)
        self.show_runs([], [])

    def show_runs(self, runs: Sequence[Run], sources: Sequence[Source]) -> None:
        before = self.source.currentText()
        self._runs, self._sources = runs, [None, *sources]
        self.source.clear()
        self.source.addItems(["the experiment's plots", *map(": ".join, sources)])
        self.source.setCurrentIndex(max(self.source.findText(before), 0))
        self.source.setEnabled(bool(sources))
        self._draw()

    def _draw(self) -> None:
        self.plots.set_origin("", any(run.simulated for run in self._runs))
        if self._runs:
            self.plots.start_afresh()
            self._draw_between(-math.inf, math.inf)
        else:
            self.plots.say("Choose a run, or several to overlay them.")

    def _follow_zoom(self) -> None:
        """Only as much of a stream as the screen can show is ever read."""
        if self.source.currentIndex() > 0 and (chart := self.plots.current):
            start, stop = chart.as_seen().x.span or (-math.inf, math.inf)
            # With some to spare on each side, for panning.
            self._draw_between(start - (stop - start) / 4, stop + (stop - start) / 4)

    def _draw_between(self, start: float, stop: float) -> None:
        source = self._sources[self.source.currentIndex()]
        what = "These runs have no plot in common." if self._runs[1:] else "This run has no plots."
        self.plots.when_empty = f"{what} Its streams are above." if self._sources[1:] else what
        self.plots.draw_later(partial(_plots, self._runs, source, start, stop))


def _plots(runs: Sequence[Run], source: Source | None, start: float, stop: float) -> list[Plot]:
    each = [[run.view(*source, start, stop, _BINS)] if source else run.plots() for run in runs]
    return each[0] if len(runs) == 1 else overlaid(each, names_of(runs))
