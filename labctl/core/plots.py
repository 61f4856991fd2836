"""Plots as data. A result describes them once and each view draws that description."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Floats
from .errors import InputError

_MOST_CELLS = 16_000_000


@dataclass(frozen=True)
class Axis:
    """This describes one axis of a plot.

    Parameters
    ----------
    label : str
        The name of the quantity.
    unit : str
        The SI unit of the values. The view chooses a prefix.
    span : (float, float), optional
        A fixed range.
    log : bool
        Use a logarithmic scale.

    Examples
    --------
    >>> axis = labctl.Axis("Pressure", "Pa", log=True)
    """

    label: str = ""
    unit: str = ""
    span: tuple[float, float] | None = None
    log: bool = False


@dataclass(frozen=True)
class Line:
    """A line is a curve in a plot. It is broken at each NaN.

    Parameters
    ----------
    x, y : array
        The coordinates, in the SI units of the axes.
    label : str
        Its name in the legend.
    guide : bool
        Draw it more quietly, because it is a model or a reference.

    Examples
    --------
    >>> model = labctl.Line([0, 1], [0, 2], "Model", guide=True)
    """

    x: ArrayLike
    y: ArrayLike
    label: str = ""
    guide: bool = False


@dataclass(frozen=True)
class Points:
    """Points are markers in a plot, with or without error bars.

    Parameters
    ----------
    x, y : array
        The coordinates, in the SI units of the axes.
    label : str
        Its name in the legend.
    low, high : array, optional
        The ends of the error bars.

    Examples
    --------
    >>> measured = labctl.Points([1, 2], [5, 7], "Measured", low=[4, 6], high=[6, 8])
    """

    x: ArrayLike
    y: ArrayLike
    label: str = ""
    low: ArrayLike | None = None
    high: ArrayLike | None = None


@dataclass(frozen=True)
class Bars:
    """This series draws a bar for each name.

    Parameters
    ----------
    names : list of str
        The names under the bars.
    heights : array
        A value for each name.
    label : str
        Its name in the legend.

    Examples
    --------
    >>> counts = labctl.Bars(["pass", "fail"], [97, 3])
    """

    names: Sequence[str]
    heights: ArrayLike
    label: str = ""


@dataclass(frozen=True)
class Image:
    """An image shows a matrix, with its first row at the top.

    Parameters
    ----------
    values : 2-D array
        The matrix.
    label : str
        The name of the quantity.

    Examples
    --------
    >>> image = labctl.Image(np.eye(3), "Confusion")
    """

    values: ArrayLike
    label: str = ""


@dataclass(frozen=True)
class Tiles:
    """Tiles make a map, with a coloured cell for each value that is not NaN.

    Parameters
    ----------
    x, y : array
        The centre of each cell.
    values : array
        The value of each cell.
    label : str
        The name of the quantity.
    names : list of str
        With names, the values are categories that count from 0.

    Examples
    --------
    >>> wafer = labctl.Tiles([1, 2, 1], [1, 1, 2], [0, 0, 1], names=["pass", "fail"])
    """

    x: ArrayLike
    y: ArrayLike
    values: ArrayLike
    label: str = ""
    names: Sequence[str] = ()


Series = Line | Points | Bars | Image | Tiles


@dataclass(frozen=True)
class Plot:
    """A plot is a description that the window, the report and `figure` can each draw.

    Parameters
    ----------
    title : str
        The title.
    series : list
        Any of `Line`, `Points`, `Bars`, `Image` and `Tiles`.
    x, y : Axis
        The axes.

    Examples
    --------
    >>> line = labctl.Line([0, 1e-3], [1.0, 0.5])
    >>> plot = labctl.Plot("Decay", [line], labctl.Axis("Time", "s"), labctl.Axis("Size", "V"))
    """

    title: str
    series: Sequence[Series]
    x: Axis = Axis()
    y: Axis = Axis()


def tile_grid(tiles: Tiles, log_x: bool, log_y: bool) -> tuple[Floats, Floats, Floats]:
    """Return the cells' edges in x and in y, and their values with a row for each y."""
    x, y, values = (np.ravel(each).astype(float) for each in (tiles.x, tiles.y, tiles.values))
    placed = np.isfinite(x + y) & ((x > 0) | (not log_x)) & ((y > 0) | (not log_y))
    (xs, column), (ys, row) = (np.unique(each[placed], return_inverse=True) for each in (x, y))
    if len(xs) * len(ys) > _MOST_CELLS:
        raise InputError(f"a map may have at most {_MOST_CELLS:,} cells")
    grid = np.full((len(ys), len(xs)), np.nan)
    grid[row, column] = np.where(np.isfinite(values), values, np.nan)[placed]
    return _edges(xs, log_x), _edges(ys, log_y), grid


def _edges(centres: Floats, log: bool) -> Floats:
    places = np.log(centres) if log else centres
    if len(places) < 2:
        half = 0.5 if log or not places.any() else abs(places[0]) / 10
        edges = np.concatenate([places - half, places + half]) if len(places) else np.ones(1)
    else:
        wider = np.pad(places, 1, "reflect", reflect_type="odd")
        edges = (wider[:-1] + wider[1:]) / 2
    return np.exp(edges) if log else edges
