"""Draws one Plot with Matplotlib."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter
from numpy.typing import ArrayLike

from labctl.core.arrays import Floats
from labctl.core.plots import Axis, Bars, Image, Line, Plot, Points, Series, Tiles, tile_grid
from labctl.core.units import display_unit

from .colour_scales import ScaledTiles

# Beyond this, a series goes into an SVG as pixels, which keeps the file small.
_MOST_VECTOR_POINTS = 3000
_MOST_NAMES = 40
_GUIDE = "#444444"


def draw(plot: Plot, simulated: bool) -> Figure:
    figure = Figure((6.4, 4.2), layout="constrained")
    axes = figure.add_subplot()
    across, up = (_Scale(plot, name) for name in ("x", "y"))
    across.apply(axes, "x")
    up.apply(axes, "y")
    axes.set_title(_literal(plot.title, 60), fontsize=11)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)
    drawn = [_add(axes, plot, n, across, up) for n in range(len(plot.series))]
    named = [(art, s.label) for art, s in zip(drawn, plot.series, strict=True) if art and s.label]
    if named and len(plot.series) > 1:
        labels = [_literal(label, 30) for _, label in named]
        handles = [art for art, _ in named]
        figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    across.limit(axes.set_xlim)
    up.limit(axes.set_ylim)
    if not any(np.isfinite(_heights(series)).any() for series in plot.series):
        axes.text(0.5, 0.5, "No data", ha="center", color="grey", transform=axes.transAxes)
    if simulated:
        figure.suptitle("SIMULATED DATA", x=0.99, ha="right", fontsize=8, color="#b45309")
    return figure


class _Scale:
    """Turns SI values into those of the unit that people would read on this axis."""

    def __init__(self, plot: Plot, name: str) -> None:
        self._axis: Axis = getattr(plot, name)
        parts = [getattr(series, name, ()) for series in plot.series]
        parts += [s.heights for s in plot.series if isinstance(s, Bars) and name == "y"]
        self._factor, self._log = 1.0, self._axis.log
        values = np.concatenate([[], *(self(part).ravel() for part in parts)])
        size = float(np.abs(values[np.isfinite(values)]).max(initial=0))
        # A logarithmic axis needs a positive value, and spans too much for one prefix.
        self._log = self._log and size > 0
        self._factor, self._unit = display_unit(0 if self._log else size, self._axis.unit)

    def __call__(self, values: ArrayLike) -> Floats:
        scaled = _finite(values) * self._factor
        return np.where(scaled > 0, scaled, np.nan) if self._log else scaled

    def apply(self, axes: Axes, name: Any) -> None:
        text = f"{self._axis.label} ({self._unit})" if self._axis.label else self._unit
        axes.set(**{f"{name}label": _literal(text if self._unit else self._axis.label, 60)})
        if self._log:
            axes.set(**{f"{name}scale": "log"})
            ticks = getattr(axes, f"{name}axis")
            ticks.set_major_formatter("{x:g}")
            ticks.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.4)))
        else:
            axes.ticklabel_format(axis=name, useOffset=False, scilimits=(-4, 7))
            axes.locator_params(axis=name, nbins=6)

    def limit(self, set_limits: Any) -> None:
        if self._axis.span and (ends := self(self._axis.span))[0] < ends[1]:
            set_limits(*ends)


def _add(axes: Axes, plot: Plot, number: int, across: _Scale, up: _Scale) -> Any:
    """Draw one series, and return its handle for the legend."""
    series, colour = plot.series[number], f"C{number % 10}"
    dense = _heights(series).size > _MOST_VECTOR_POINTS
    match series:
        case Line(x, y, _, guide):
            style: Any = {"color": _GUIDE, "ls": "--", "lw": 1} if guide else {"color": colour}
            lone = "." if np.isfinite(_heights(series)).sum() == 1 else ""
            return axes.plot(across(x), up(y), marker=lone, rasterized=dense, **style)[0]
        case Points(x, y, _, low, high):
            if low is not None and high is not None:
                ends = np.column_stack([up(low), up(high), np.nan * up(low)]).ravel()
                axes.plot(np.repeat(across(x), 3), ends, color=colour, lw=1, rasterized=dense)
            size = 1.5 if dense else 3.5
            return axes.plot(across(x), up(y), "o", color=colour, ms=size, rasterized=dense)[0]
        case Bars(names, heights):
            group = [n for n, other in enumerate(plot.series) if isinstance(other, Bars)]
            width, places = 0.8 / len(group), np.arange(len(names))
            shift = width * (group.index(number) - (len(group) - 1) / 2)
            step, slant = len(names) // _MOST_NAMES + 1, sum(map(len, names)) > 50
            labels = [_literal(name, 24) for name in names[::step]]
            axes.set_xticks(places[::step], labels, rotation=45 * slant)
            for label in axes.get_xticklabels() if slant else ():
                label.set_horizontalalignment("right")
            axes.grid(False, axis="x")
            return axes.bar(places + shift, up(heights), width, color=colour)
        case Image(values, label) if np.size(values):
            axes.grid(False)
            image = axes.imshow(np.atleast_2d(_finite(values)), "inferno", interpolation="nearest")
            axes.figure.colorbar(image).set_label(_literal(label, 40))
        case Tiles() if np.isfinite(_heights(series)).any():
            _add_tiles(axes, series, plot, across, up)
    return None


def _add_tiles(axes: Axes, tiles: Tiles, plot: Plot, across: _Scale, up: _Scale) -> None:
    x, y, values = tile_grid(tiles, plot.x.log, plot.y.log)
    style: dict[str, Any] = {"cmap": "viridis"}
    if count := len(tiles.names):
        colours = ListedColormap([colormaps["tab10"](n % 10) for n in range(count)])
        style = {"cmap": colours, "vmin": -0.5, "vmax": count - 0.5}
    elif isinstance(tiles, ScaledTiles):
        style["vmin"], style["vmax"] = tiles.levels
    axes.grid(False)
    bar = axes.figure.colorbar(axes.pcolormesh(across(x), up(y), values, rasterized=True, **style))
    bar.set_label(_literal(tiles.label, 40))
    if count:
        bar.set_ticks(range(count), labels=[_literal(name, 20) for name in tiles.names])
    else:
        bar.ax.ticklabel_format(useOffset=False, scilimits=(-4, 7))


def _heights(series: Series) -> Floats:
    if isinstance(series, Line | Points):
        return _finite(series.y)
    return _finite(series.heights if isinstance(series, Bars) else series.values)


def _finite(values: ArrayLike) -> Floats:
    numbers = np.array(values, float, ndmin=1)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _literal(text: str, width: int) -> str:
    """Matplotlib would read what stands between dollar signs as a formula."""
    shown = "".join(c if c.isprintable() else " " for c in str(text))
    return textwrap.fill(shown, width, max_lines=3, placeholder="…").replace("$", r"\$")
