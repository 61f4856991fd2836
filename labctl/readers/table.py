"""Defines the table and the columns that every reader returns."""

import math
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Floats
from labctl.core.errors import InputError
from labctl.core.units import parse_quantity

from .headings import means

MOST_VALUES = 200_000_000
MOST_COLUMNS = 20_000
MOST_LEVELS = 100


@dataclass(frozen=True, eq=False)
class Column:
    """A column holds text, or numbers with NaN for an empty cell. Its unit may be empty."""

    name: str
    unit: str
    values: NDArray[Any]
    heading: str = ""
    """This is the heading as the file writes it, if that includes the unit."""

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype.kind == "f"

    @property
    def is_counter(self) -> bool:
        """Tell whether the column holds times or serial numbers, and so is no signal."""
        is_numbered = means(self.name, "identifier") and len(self._whole_numbers) > 0
        return is_numbered or means(self.name, "time") or self._is_count

    @property
    def is_identifier(self) -> bool:
        """Tell whether its numbers only identify the rows. A count with a unit is a setting."""
        if (self._is_count and not self.unit) or "timestamp" in self.name.lower():
            return True
        is_named = means(self.name, "identifier") or means(self.name, "part")
        return is_named and 2 * len(np.unique(self._whole_numbers)) > len(self.values)

    @property
    def is_group(self) -> bool:
        """Tell whether its numbers are labels: wafer 3 does not lie between wafers 2 and 4."""
        most = min(MOST_LEVELS, len(self.values) / 2)
        return means(self.name, "group") and 0 < len(np.unique(self._whole_numbers)) <= most

    @cached_property
    def filled(self) -> int:
        """Count the cells that hold a number."""
        return int(np.count_nonzero(np.isfinite(self.values))) if self.is_numeric else 0

    def texts(self) -> NDArray[np.str_]:
        if not self.is_numeric:
            return self.values.astype(str)
        return np.array(["" if math.isnan(n) else f"{n:.15g}" for n in self.values.tolist()], str)

    @property
    def _whole_numbers(self) -> Floats:
        """Return the column's numbers if all are whole, or else an empty array."""
        known = self.values[np.isfinite(self.values)] if self.is_numeric else np.empty(0)
        return known[:0] if (known % 1).any() else known

    @property
    def _is_count(self) -> bool:
        """Tell whether the column holds consecutive whole numbers, in any order."""
        steps = np.diff(np.sort(self._whole_numbers))
        return len(steps) > 2 and bool((steps == 1).all())


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    format: str = ""
    notes: list[str] = field(default_factory=list)
    """The notes say what the reader assumed or left out."""
    part: str = ""
    parts: list[str] = field(default_factory=list)
    """These are the names of all the tables in a file that has several."""

    @cached_property
    def rows(self) -> int:
        return max((len(column.values) for column in self.columns), default=0)

    def find(self, place: str) -> Column | None:
        """Find a column by its position from 1, or by its name with or without the unit."""
        if place.isdecimal():
            # Unlike int, float takes any number of digits.
            position = float(place)
            return self.columns[int(position) - 1] if 0 < position <= len(self.columns) else None

        def key(text: str) -> str:
            return re.sub(r"[\s()\[\]]", "", text).lower()

        named = (c for c in self.columns if key(place) in (key(c.name), key(c.name + c.unit)))
        return next(named, None)

    def with_time(self, start: float, step: float) -> Self:
        """Add a column of times, for a file that describes its time axis in its header."""
        time = Column("Time", "s", start + step * np.arange(self.rows))
        return replace(self, columns=[time, *self.columns])


def converted(values: Floats, unit: str, wanted: str) -> Floats:
    """Convert values to another unit, or raise ValueError. Values without a unit stay the same."""
    if unit in ("", "-", "1", wanted):
        return values
    # Degrees Celsius have an offset.
    zero, one = (parse_quantity(f"{n} {unit}", wanted) for n in (0, 1))
    return zero + (one - zero) * values


def number_columns(name: str, unit: str, values: NDArray[Any]) -> list[Column]:
    """Return one column for real values, or two for complex values."""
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
    """Return the name of the table to read, and a note if the user did not choose it."""
    shown = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if names[8:] else "")
    if wanted is None:
        note = f"Of {len(names)} tables, {default} was read. Choose with --part: {shown}."
        return default, [note] * (len(names) > 1)
    for name in names:
        if name.strip("/").lower() == wanted.strip("/").lower():
            return name, []
    raise InputError(fields={"part": f"the file has no {wanted!r}; it has {shown}"})
