"""Which parts a lot has, and where on their wafer they lay."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from labctl import InputError
from labctl.core.arrays import Floats
from labctl.readers import (
    Column,
    Table,
    naming_column,
    place_columns,
    read_table,
    without_summaries,
)
from labctl.readers.files import decoded
from labctl.readers.headings import means

from .part_tables import identifiers, numbered, numbers

_LARGEST_LIST = 10_000_000


@dataclass(frozen=True)
class Dies:
    names: list[str]
    places: Floats
    """A row for x and one for y, with NaN where unknown."""
    is_listed: bool = False
    notes: list[str] = field(default_factory=list)

    @classmethod
    def unplaced(cls, count: int) -> Self:
        return cls(numbered(count).tolist(), np.full((2, count), np.nan))

    @classmethod
    def on_wafer(cls, across: int) -> Self:
        y, x = np.mgrid[across:0:-1, 1 : across + 1]
        inside = np.hypot(x - (across + 1) / 2, y - (across + 1) / 2) <= across / 2
        names = [f"X{i}Y{j}" for i, j in zip(x[inside], y[inside], strict=True)]
        return cls(names, np.array([x[inside], y[inside]], float))

    @classmethod
    def in_columns(cls, columns: list[Column], count: int) -> Self:
        pair = place_columns(columns)
        places = list(map(numbers, pair)) if len(pair) == 2 else np.full((2, count), np.nan)
        return cls(identifiers(columns, count).tolist(), np.array(places), is_listed=True)

    @classmethod
    def read(cls, path: Path) -> Self:
        table = without_summaries(_read_lot(path))
        dies = cls.in_columns(table.columns, table.rows)
        if len(place_columns(table.columns)) == 1 or not (
            naming_column(table.columns) or np.isfinite(dies.places).any()
        ):
            raise InputError(
                fields={"lot": "it needs a column part, or columns x and y, or all three"}
            )
        if len(dies._rows) < table.rows:
            twice = next(name for row, name in enumerate(dies.names) if dies._rows[name] != row)
            raise InputError(fields={"lot": f"it lists {twice} more than once"})
        return replace(dies, notes=table.notes)

    def find(self, number: int, given: str) -> tuple[str, Floats]:
        """An identifier that the handler has `given` overrules the order of the list."""
        row = self._rows.get(given) if given and self.is_listed else number
        place = np.full(2, np.nan) if row is None else self.places[:, row]
        return given or self.names[number], place

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}


def _read_lot(path: Path) -> Table:
    """A list of identifiers alone has no numbers, and so is no table to the reader."""
    with suppress(OSError, UnicodeError):
        text = decoded(path) if path.stat().st_size < _LARGEST_LIST else ""
        names = [name for line in text.splitlines() if (name := line.strip())]
        if names and not re.search(r"[,;\t\0 ]", "".join(names[1:] or names)):
            has_digits = [bool(re.search(r"\d", name)) for name in names]
            is_alone_without = has_digits.count(False) == 1 < len(names) and not has_digits[0]
            has_heading = means(names[0], "part") or is_alone_without
            return Table([Column("part", "", np.array(names[has_heading:]))])
    return read_table(path)
