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
    "part": r"(part|die|device|dut|chip|serial|sample)?_?(id|identifier|name|no|nr|number)?|sn",
    "x": r"(die_?)?(x|col|column)(_?(coord|pos|position))?",
    "y": r"(die_?)?(y|row)(_?(coord|pos|position))?",
}


def plain(name: str) -> str:
    """A heading as the name of a result or a table's column."""
    return re.sub(r"\W+", "_", name).strip("_").lower()


def column_for(role: str, columns: Iterable[Column]) -> Column | None:
    pattern = _HEADINGS.get(role) or re.escape(role)
    return next(
        (each for each in columns if each.name and re.fullmatch(pattern, plain(each.name))), None
    )


def numbered(count: int, first: int = 0) -> NDArray[np.str_]:
    """For parts that have no identifier."""
    return np.array([f"P{n + 1:04}" for n in range(first, first + count)])


def identifiers(columns: Sequence[Column], count: int) -> NDArray[np.str_]:
    texts = (each for each in columns if not each.is_numeric)
    if (column := column_for("part", columns) or next(texts, None)) is None:
        return numbered(count)
    names = column.values
    if column.is_numeric:
        names = np.array(["" if np.isnan(n) else f"{n:.17g}" for n in names.tolist()])
    if np.char.encode(names.astype(str)).itemsize > TEXT_BYTES:
        raise InputError(f"an identifier in {column.name} is longer than {TEXT_BYTES} bytes")
    return np.where(names == "", numbered(count), names).astype(str)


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
