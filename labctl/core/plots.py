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
    """A label, the SI unit of the values, and optionally a fixed range."""

    label: str = ""
    unit: str = ""
    span: tuple[float, float] | None = None
    log: bool = False


@dataclass(frozen=True)
class Line:
    """A curve, broken at NaN. A `guide` is a model or a reference, drawn more quietly."""

    x: ArrayLike
    y: ArrayLike
    label: str = ""
    guide: bool = False


@dataclass(frozen=True)
class Points:
    """Markers, with error bars from `low` to `high` where given."""

    x: ArrayLike
    y: ArrayLike
    label: str = ""
    low: ArrayLike | None = None
    high: ArrayLike | None = None


@dataclass(frozen=True)
class Bars:
    """A bar for each name."""

    names: Sequence[str]
    heights: ArrayLike
    label: str = ""


@dataclass(frozen=True)
class Image:
    """A matrix, with its first row at the top."""

    values: ArrayLike
    label: str = ""


@dataclass(frozen=True)
class Tiles:
    """A map: a coloured cell centred at each `x`, `y`, and none where the value is NaN.

    With `names`, the values are categories, counted from 0.
    """

    x: ArrayLike
    y: ArrayLike
    values: ArrayLike
    label: str = ""
    names: Sequence[str] = ()


Series = Line | Points | Bars | Image | Tiles


@dataclass(frozen=True)
class Plot:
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
