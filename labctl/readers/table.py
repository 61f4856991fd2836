"""What every reader gives."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from labctl.core.errors import InputError

MOST_VALUES = 200_000_000
MOST_COLUMNS = 20_000


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers, with NaN for an empty cell, or else text. `unit` is the file's own, or empty."""

    name: str
    unit: str
    values: NDArray[Any]
    heading: str = ""
    """As the file writes it, where that holds the unit too."""

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype.kind == "f"

    @property
    def is_counter(self) -> bool:
        """Whether it is a time or an identifier: by its heading, or as a count in any order."""
        if re.search(r"(?i)(^|[\W_])(time|timestamp|date|id|index|serial|no|nr)$", self.name):
            return True
        steps = np.diff(np.sort(self.values)) if self.is_numeric else np.zeros(1)
        return len(steps) > 2 and bool((steps == 1).all())

    @property
    def filled(self) -> int:
        """How many of its cells hold a number."""
        return int(np.isfinite(self.values).sum()) if self.is_numeric else 0


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    format: str = ""
    notes: list[str] = field(default_factory=list)
    """Whatever was assumed or left out."""
    part: str = ""
    parts: list[str] = field(default_factory=list)
    """The names of all the tables in the file, where it has several."""

    @property
    def rows(self) -> int:
        return max((len(column.values) for column in self.columns), default=0)

    def find(self, place: str) -> Column | None:
        """By its position from 1, or by its name in any case, with or without its unit."""
        if place.isdecimal():
            return self.columns[int(place) - 1] if 0 < int(place) <= len(self.columns) else None

        def key(text: str) -> str:
            return re.sub(r"[\s()\[\]]", "", text).lower()

        named = (c for c in self.columns if key(place) in (key(c.name), key(c.name + c.unit)))
        return next(named, None)

    def with_time(self, start: float, step: float) -> Self:
        """For a file that gives its time axis in its header."""
        time = Column("Time", "s", start + step * np.arange(self.rows))
        return replace(self, columns=[time, *self.columns])


def number_columns(name: str, unit: str, values: NDArray[Any]) -> list[Column]:
    """Complex numbers take two."""
    if values.dtype.kind == "c" and np.nan_to_num(values.imag).any():
        parts = {"re": values.real, "im": values.imag}
        return [Column(f"{name} {end}", unit, part.astype(float)) for end, part in parts.items()]
    return [Column(name, unit, values.real.astype(float))]


def check_size(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS or rows * columns > MOST_VALUES:
        raise InputError(
            f"{rows:,} rows of {columns:,} columns is more than the limit of "
            f"{MOST_COLUMNS:,} columns and {MOST_VALUES:,} values"
        )


def choose_part(names: list[str], wanted: str | None, default: str) -> tuple[str, list[str]]:
    """The part to read, and a note if the user did not choose it."""
    shown = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if names[8:] else "")
    if wanted is None:
        note = f"Of {len(names)} tables, {default} was read. Choose with --part: {shown}."
        return default, [note] * (len(names) > 1)
    for name in names:
        if name.strip("/").lower() == wanted.strip("/").lower():
            return name, []
    raise InputError(fields={"part": f"the file has no {wanted!r}; it has {shown}"})
