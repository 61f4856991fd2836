"""Exports a plot as a Matplotlib figure, a picture or a table."""

import csv
import io
import warnings
from collections.abc import Iterator
from itertools import chain, zip_longest
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np

from labctl.core.errors import InputError
from labctl.core.file_marks import simulated_columns
from labctl.core.paths import user_path
from labctl.core.plots import Axis, Bars, Image, Line, Plot, Points, Series, Tiles
from labctl.storage.atomic_files import new_file
from labctl.storage.csv_export import cells, heading

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DOTS_PER_INCH = 200
# Matplotlib's fonts are not safe for two threads at once.
_DRAWING = Lock()


def figure(plot: Plot, simulated: bool = False) -> "Figure":
    """Draw a plot with Matplotlib.

    Parameters
    ----------
    plot : Plot
        A plot, such as one of `run.plots()`.
    simulated : bool
        Whether to mark the data as simulated. Pass `run.simulated`.

    Returns
    -------
    matplotlib.figure.Figure
        A figure that you can change, save, or show in a notebook.

    Examples
    --------
    >>> plot = labctl.Plot("Response", [labctl.Line([1, 2], [3, 4])])
    >>> labctl.figure(plot).axes[0].get_title()
    'Response'
    """
    from .matplotlib_figure import draw

    return draw(plot, simulated)


def export_plot(plot: Plot, out: str | PathLike[str], simulated: bool = False) -> Path:
    """Write a plot as a picture or as a table. No file is overwritten.

    Parameters
    ----------
    plot : Plot
        A plot, such as one of `run.plots()`.
    out : str or Path
        The new file. Its ending chooses the format, and is .png, .svg or .csv.
    simulated : bool
        Whether to mark the data as simulated. Pass `run.simulated`.

    Returns
    -------
    Path
        The file that was written.

    Examples
    --------
    >>> run = labctl.load("sweep.h5")
    >>> labctl.export_plot(run.plots()[0], "sweep.csv", run.simulated).name
    'sweep.csv'
    """
    path = user_path(out)
    if (kind := path.suffix.lower()[1:]) not in ("png", "svg", "csv"):
        raise InputError(f"{path.name} should end in .png, .svg or .csv")
    content = _table(plot, simulated) if kind == "csv" else picture(plot, kind, simulated)
    with new_file(path) as file:
        file.write(content)
    return path


def picture(plot: Plot, kind: str, simulated: bool) -> bytes:
    with _DRAWING, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        try:
            figure(plot, simulated).savefig(
                content := io.BytesIO(), format=kind, dpi=_DOTS_PER_INCH
            )
        except (ValueError, TypeError, OverflowError, InputError) as error:
            raise InputError(f"{plot.title} cannot be drawn: {error}") from None
    return content.getvalue()


def _table(plot: Plot, simulated: bool) -> bytes:
    """Return a CSV file in which the series stand side by side, in SI units."""
    columns: list[tuple[str, Any]] = []
    for number, series in enumerate(plot.series, 1):
        prefix = f"{series.label or number}: " if len(plot.series) > 1 else ""
        columns += [(prefix + name, values) for name, values in _columns(plot, series)]
    columns += simulated_columns(simulated, max((len(v) for _, v in columns), default=0))
    rows = zip_longest(*(cells(np.asarray(values)) for _, values in columns), fillvalue="")
    names = cells(np.array([name for name, _ in columns], str))
    csv.writer(text := io.StringIO()).writerows(chain([names], rows))
    return text.getvalue().encode()


def _columns(plot: Plot, series: Series) -> Iterator[tuple[str, Any]]:
    def named(axis: Axis, fallback: str, values: Any, end: str = "") -> tuple[str, Any]:
        return heading((axis.label or fallback) + end, axis.unit), np.ravel(values)

    if isinstance(series, Line | Points | Tiles):
        yield from (named(plot.x, "x", series.x), named(plot.y, "y", series.y))
    match series:
        case Points(low=low, high=high) if low is not None and high is not None:
            yield from (named(plot.y, "y", low, " low"), named(plot.y, "y", high, " high"))
        case Bars(names, heights):
            yield from ((plot.x.label or "name", list(names)), named(plot.y, "height", heights))
        case Image(values, label):
            rows, columns = np.indices(np.atleast_2d(values).shape[:2]).reshape(2, -1)
            yield from (("row", rows), ("column", columns), (label or "value", np.ravel(values)))
        case Tiles(_, _, values, label, names):
            numbers = np.ravel(values).astype(float)
            kinds = (names[int(n)] if 0 <= n < len(names) else "" for n in numbers)
            yield label or "value", list(kinds) if len(names) else numbers
