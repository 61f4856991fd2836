"""Lays the plots of several runs over each other, with one colour for each run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from labctl.core.plots import Bars, Line, Plot, Points, Series
from labctl.storage import Run
from labctl.storage.run_summary import parameter_texts

from ..plots import floats

MOST_RUNS = 10
_MOST_DIFFERENCES = 2


def names_of(runs: Sequence[Run]) -> list[str]:
    """What tells them apart: the sample, a setting or two, or else the time."""
    facts = [{"": run.sample} | parameter_texts(run) for run in runs]
    if len({run.experiment for run in runs}) > 1:
        facts = [{"": f"{run.experiment} {run.sample}".strip()} for run in runs]
    differing = [key for key in facts[0] if len({each.get(key) for each in facts}) > 1]
    names = [
        ", ".join(
            f"{key} {each.get(key, '')[-24:]}".strip() for key in differing[:_MOST_DIFFERENCES]
        )
        for each in facts
    ]
    if len(set(names)) < len(runs) or not all(names):
        times = (run.started[5:19].replace("T", " ") for run in runs)
        names = [f"{name} {time}".strip() for name, time in zip(names, times, strict=True)]
    is_mixed = len({run.simulated for run in runs}) > 1
    marks = (" (simulated)" * (is_mixed and run.simulated) for run in runs)
    return [name + mark for name, mark in zip(names, marks, strict=True)]


def overlaid(plots_of_each: Sequence[Sequence[Plot]], names: Sequence[str]) -> list[Plot]:
    """Plots go together when their axes are alike. Maps and images are left out."""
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
    """Its series of the first kind, without the fits."""
    found = [
        each
        for each in plot.series
        if isinstance(each, Points | Bars) or (isinstance(each, Line) and not each.guide)
    ]
    return [each for each in found if type(each) is type(found[0])]


def _as_one(plot: Plot | None, name: str) -> Series:
    """A run that lacks the plot still takes its colour, so that the others keep theirs."""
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
