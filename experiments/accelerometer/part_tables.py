"""The columns of a user's table that say which part a row is, and what is known about it."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from labctl import InputError
from labctl.core.arrays import Floats
from labctl.core.recorded import TEXT_BYTES
from labctl.core.units import parse_quantity
from labctl.readers import Column

_HEADINGS = {
    "part": r"(part|die|device|dut|chip|serial|sample|unit)?_?(id|identifier|name|no|nr|number)?"
    r"|sn|(bar_?)?code",
    "x": r"(die_?)?(x|col|column)(_?(coord|pos|position))?",
    "y": r"(die_?)?(y|row)(_?(coord|pos|position))?",
}


def plain(name: str) -> str:
    """A heading as the name of a result or a table's column."""
    return re.sub(r"\W+", "_", name).strip("_").lower()


def column_for(role: str, columns: Iterable[Column]) -> Column | None:
    return next((column for column in columns if _has_role(column, role)), None)


def _has_role(column: Column, role: str) -> bool:
    name = plain(column.name)
    return bool(name and re.fullmatch(_HEADINGS.get(role) or re.escape(role), name))


def numbered(count: int) -> NDArray[np.str_]:
    """For parts that have no identifier."""
    return np.array([f"P{n + 1:04}" for n in range(count)])


def naming_column(columns: Iterable[Column]) -> Column | None:
    """Of those that could name the parts, the one that tells most of them apart."""

    def merit(column: Column) -> tuple[int, bool]:
        return len(set(_as_text(column).tolist()) - {""}), _has_role(column, "part")

    possible = [each for each in columns if _has_role(each, "part") or not each.is_numeric]
    best = max(possible, key=merit, default=None)
    return best if best and merit(best)[0] else None


def identifiers(columns: Sequence[Column], count: int) -> NDArray[np.str_]:
    if (column := naming_column(columns)) is None:
        return numbered(count)
    names = _as_text(column)
    if np.char.encode(names).itemsize > TEXT_BYTES:
        raise InputError(f"an identifier in {column.name} is longer than {TEXT_BYTES} bytes")
    return np.where(names == "", numbered(count), names).astype(str)


def _as_text(column: Column) -> NDArray[np.str_]:
    if not column.is_numeric:
        return column.values.astype(str)
    return np.array(["" if np.isnan(n) else f"{n:.15g}" for n in column.values.tolist()], str)


def numbers(column: Column | None, count: int, unit: str | None = None) -> Floats:
    """In `unit`, if one is given. Without a column, NaN."""
    if column is None:
        return np.full(count, np.nan)
    if not column.is_numeric:
        raise InputError(f"the column {column.name} must hold numbers")
    if unit is None or column.unit in ("", "-", "1", unit):
        return column.values
    try:
        return np.asarray(column.values * parse_quantity(f"1 {column.unit}", unit))
    except ValueError as error:
        raise InputError(f"the column {column.name}: {error}") from None
