"""Shows the stored plots or the streams of the chosen runs, and overlays those of several."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from labctl.core.plots import Bars, Line, Plot, Points, Series
from labctl.storage import Run
from labctl.storage.run_summary import parameter_texts

from ..plots import PlotView, floats
from ..widgets import DropDown, Panel, label, row

Source = tuple[str, str]
"""A source is a stream's name and one of its columns."""
_BINS = 1500
MOST_RUNS = 10
_MOST_DIFFERENCES = 2


def sources_of(runs: Sequence[Run]) -> list[Source]:
    """Return the columns that all the runs have. This opens each file."""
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


class RunViewer(Panel):
    def __init__(self) -> None:
        self.plots, self.source = PlotView(), DropDown()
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
            self.plots.show_message("Choose a run, or several to overlay them.")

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


def names_of(runs: Sequence[Run]) -> list[str]:
    """Name runs by what tells them apart: the sample, a setting or two, or else the time."""
    details = [{"": run.sample} | parameter_texts(run) for run in runs]
    if len({run.experiment for run in runs}) > 1:
        details = [{"": f"{run.experiment} {run.sample}".strip()} for run in runs]
    differing = [key for key in details[0] if len({each.get(key) for each in details}) > 1]
    names = [
        ", ".join(
            f"{key} {each.get(key, '')[-24:]}".strip() for key in differing[:_MOST_DIFFERENCES]
        )
        for each in details
    ]
    if len(set(names)) < len(runs) or not all(names):
        times = (run.started[5:19].replace("T", " ") for run in runs)
        names = [f"{name} {time}".strip() for name, time in zip(names, times, strict=True)]
    is_mixed = len({run.simulated for run in runs}) > 1
    marks = (" (simulated)" * (is_mixed and run.simulated) for run in runs)
    return [name + mark for name, mark in zip(names, marks, strict=True)]


def overlaid(plots_of_each: Sequence[Sequence[Plot]], names: Sequence[str]) -> list[Plot]:
    """Overlay the plots whose axes are alike. Maps and images are left out."""
    groups: dict[object, dict[int, Plot]] = {}
    for number, plots in enumerate(plots_of_each):
        seen = Counter[object]()
        for plot in plots:
            axes = plot.x.label, plot.x.unit, plot.y.label or plot.title, plot.y.unit
            seen[axes] += 1
            if _data(plot):
                bars = [list(each.names) for each in plot.series if isinstance(each, Bars)]
                groups.setdefault((axes, seen[axes], str(bars[:1])), {})[number] = plot
    together = []
    for group in (group for group in groups.values() if len(group) > 1):
        series = [_as_one(group.get(n), name) for n, name in enumerate(names)]
        first = next(iter(group.values()))
        x, y = replace(first.x, span=None), replace(first.y, span=None)
        together.append(Plot(first.title, series, x, y))
    return together


def _data(plot: Plot) -> list[Line | Points | Bars]:
    """Return a plot's series of the first kind, without the fits."""
    found = [
        each
        for each in plot.series
        if isinstance(each, Points | Bars) or (isinstance(each, Line) and not each.guide)
    ]
    return [each for each in found if type(each) is type(found[0])]


def _as_one(plot: Plot | None, name: str) -> Series:
    """Join a run's series into one. A run that lacks the plot still takes its colour."""
    if plot is None:
        return Line([], [])
    first, *others = parts = _data(plot)
    if isinstance(first, Bars) or not others:
        return replace(first, label=name)
    x, y = (
        np.concatenate([np.append(floats(getattr(part, axis)), np.nan) for part in parts])
        for axis in "xy"
    )
    return type(first)(x, y, name)
