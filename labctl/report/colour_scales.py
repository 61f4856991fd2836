"""Gives maps of one quantity one colour scale, so that a colour means the same in each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from labctl.core.arrays import Floats
from labctl.core.plots import Plot, Series, Tiles


@dataclass(frozen=True)
class ScaledTiles(Tiles):
    """These tiles have a fixed colour scale. Only views make them, so no run file holds one."""

    levels: tuple[float, float] = (0.0, 1.0)
    """The values at the two ends of the colour scale."""


def on_shared_scales(plots: Sequence[Plot]) -> list[Plot]:
    """Give one colour scale to all maps that have the same label."""
    values = defaultdict(list)
    for series in (series for plot in plots for series in plot.series):
        if isinstance(series, Tiles) and series.label:
            values[series.label].append(np.asarray(series.values, float).ravel())
    levels = {label: levels_of(np.concatenate(maps)) for label, maps in values.items()}

    def scaled(series: Series) -> Series:
        if isinstance(series, Tiles) and series.label:
            return ScaledTiles(
                series.x, series.y, series.values, series.label, series.names, levels[series.label]
            )
        return series

    return [replace(plot, series=list(map(scaled, plot.series))) for plot in plots]


def levels_of(values: Floats) -> tuple[float, float]:
    """Return the ends of a colour scale. They differ even if all the values are equal."""
    known = values[np.isfinite(values)]
    low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 1.0)
    margin = 0 if high > low else abs(low) / 100 or 1
    return low - margin * bool(low), high + margin
