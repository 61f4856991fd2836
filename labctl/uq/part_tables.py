"""Reads tables with a row for each part: its identifier, its place and its known targets."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Floats
from labctl.core.errors import InputError
from labctl.core.recorded import TEXT_BYTES
from labctl.readers import (
    Column,
    Table,
    naming_column,
    place_columns,
    read_table,
    without_summaries,
)
from labctl.readers.format_detection import decoded
from labctl.readers.headings import means, plain
from labctl.readers.table import converted

# The table of a lot's results has these columns, and then four for each target.
PART_COLUMNS = ("part", "x", "y", "decision", "verdict", "reason")
SUFFIXES = ("", "_low", "_high", "_reference")
_LARGEST_LIST, _MOST_TARGETS = 10_000_000, 64
_SI_UNITS = ("m", "Hz", "kg", "s", "V", "F", "Pa", "N/m", "N*s/m")


@dataclass(frozen=True)
class Dies:
    """The parts of a lot, and where they lay on their wafer."""

    names: list[str]
    places: Floats
    """One row holds x and one holds y, with NaN where they are unknown."""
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


def numbered(count: int) -> NDArray[np.str_]:
    """Make identifiers for parts that have none."""
    return np.array([f"P{n + 1:04}" for n in range(count)])


def identifiers(columns: Sequence[Column], count: int) -> NDArray[np.str_]:
    if (column := naming_column(columns)) is None:
        return numbered(count)
    names = column.texts()
    if np.char.encode(names).itemsize > TEXT_BYTES:
        raise InputError(f"an identifier in {column.name} is longer than {TEXT_BYTES} bytes")
    return np.where(names == "", numbered(count), names).astype(str)


def numbers(column: Column, unit: str | None = None) -> Floats:
    """Return a column's values, converted to `unit` if one is given."""
    if not column.is_numeric:
        raise InputError(f"the column {column.name} must hold numbers")
    try:
        return column.values if unit is None else converted(column.values, column.unit, unit)
    except ValueError as error:
        raise InputError(f"the column {column.name}: {error}") from None


def varies(column: Column) -> bool:
    return len(np.unique(numbers(column)[np.isfinite(column.values)])) > 1


def known_values(columns: Sequence[Column], units: dict[str, str], count: int) -> Floats:
    """Return a column for each name in `units`, with NaN where the table has none."""
    named = {plain(column.name): column for column in reversed(columns)}
    return np.column_stack(
        [
            numbers(named[name], unit) if name in named else np.full(count, np.nan)
            for name, unit in units.items()
        ]
    )


def choose_targets(
    columns: list[Column], wanted: Sequence[str]
) -> tuple[dict[str, str], Floats, list[str]]:
    """Return the targets with their units, their values, and notes on what was left out."""
    naming = [naming_column(columns), *place_columns(columns)]
    naming += [each for each in columns if means(each.name, "part")]
    chosen = [_named(columns, name) for name in wanted] or [
        each
        for each in columns
        if each.is_numeric and not (each in naming or each.is_identifier or each.is_group)
    ]
    varied = list(filter(varies, chosen))
    notes = [
        f"{each.name} never varies, so it is no target." for each in chosen if each not in varied
    ]
    if unused := [each.name for each in columns if each not in chosen and each not in naming]:
        notes.append(f"Not learned: {', '.join(unused[:12])}{' and more' * len(unused[12:13])}.")
    if not 1 <= len(varied) <= _MOST_TARGETS:
        reason = f"{len(varied)} columns of labels vary, and 1 to {_MOST_TARGETS} are needed"
        raise InputError(fields={"targets": f"{reason}: name them, or give a file of labels"})
    targets = {plain(each.name): _si_unit(each) for each in varied}
    headings = {name + suffix for name in targets for suffix in SUFFIXES} - {*PART_COLUMNS, ""}
    if len(headings) < len(SUFFIXES) * len(varied):
        taken = ", ".join(PART_COLUMNS)
        raise InputError(fields={"targets": f"each needs a heading of its own, other than {taken}"})
    values = [numbers(each, unit) for each, unit in zip(varied, targets.values(), strict=True)]
    return targets, np.column_stack(values), notes


def with_si_unit(column: Column, target_units: Mapping[str, str]) -> Column:
    """Give a known target its SI unit, if it has no unit and a size that no other unit gives."""
    if column.unit or not column.filled or not (unit := target_units.get(plain(column.name))):
        return column
    size = np.nanmax(np.abs(column.values))
    return replace(column, unit=unit) if (size > 300 if unit == "Hz" else size < 1e-3) else column


def _named(columns: list[Column], name: str) -> Column:
    table = Table(columns)
    if (column := table.find(f"column {name}") or table.find(name)) is None:
        known = ", ".join(each.name for each in columns[:20]) or "only samples"
        raise InputError(fields={"targets": f"there is no column {name!r}; the data has {known}"})
    return column


def _si_unit(column: Column) -> str:
    """Return the SI unit that matches the column's unit, where there is one."""
    if not column.unit:
        return ""
    if column.unit in ("g", "mg") and "mass" not in plain(column.name):
        return "m/s^2"
    for unit in _SI_UNITS:
        with suppress(InputError):
            numbers(column, unit)
            return unit
    return column.unit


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
