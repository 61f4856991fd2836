"""A user's table with a row for each part: its identifiers, and its numbers in a unit."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from labctl import InputError
from labctl.core.arrays import Floats
from labctl.core.recorded import TEXT_BYTES
from labctl.readers import Column, naming_column
from labctl.readers.headings import plain
from labctl.readers.table import converted


def numbered(count: int) -> NDArray[np.str_]:
    """For parts that have no identifier."""
    return np.array([f"P{n + 1:04}" for n in range(count)])


def identifiers(columns: Sequence[Column], count: int) -> NDArray[np.str_]:
    if (column := naming_column(columns)) is None:
        return numbered(count)
    names = column.texts()
    if np.char.encode(names).itemsize > TEXT_BYTES:
        raise InputError(f"an identifier in {column.name} is longer than {TEXT_BYTES} bytes")
    return np.where(names == "", numbered(count), names).astype(str)


def numbers(column: Column, unit: str | None = None) -> Floats:
    """In `unit`, if one is given."""
    if not column.is_numeric:
        raise InputError(f"the column {column.name} must hold numbers")
    try:
        return column.values if unit is None else converted(column.values, column.unit, unit)
    except ValueError as error:
        raise InputError(f"the column {column.name}: {error}") from None


def known_values(columns: Sequence[Column], units: dict[str, str], count: int) -> Floats:
    """A column for each name in `units`, with NaN where the table has none."""
    named = {plain(column.name): column for column in reversed(columns)}
    return np.column_stack(
        [
            numbers(named[name], unit) if name in named else np.full(count, np.nan)
            for name, unit in units.items()
        ]
    )
