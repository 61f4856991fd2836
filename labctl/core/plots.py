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


Series = Line | Points | Bars | Image


@dataclass(frozen=True)
class Plot:
    title: str
    series: Sequence[Series]
    x: Axis = Axis()
    y: Axis = Axis()
