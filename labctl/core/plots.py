"""Plots as data. A result describes them once and each view draws that description."""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike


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
