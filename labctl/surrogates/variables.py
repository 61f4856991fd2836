"""Reads a table's columns as variables, and notes whatever it changes or leaves out."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np

from labctl.core import entries
from labctl.core.arrays import Flags, Floats
from labctl.core.errors import InputError
from labctl.readers import Column, Table, without_summaries
from labctl.readers.number_parsing import MISSING
from labctl.readers.table import MOST_LEVELS, converted

EMPTY = "(empty)"
# SCPI instruments write 9.9e37 for an overload.
_OVERLOAD = 9.9e37
_TENSILE_RESULTS = ("modulus", "elastic_limit", "strength")


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    """This is the name that the user gave, or else the one in the file."""
    heading: str
    """The heading includes the unit."""
    unit: str
    values: Floats
    """An empty cell is NaN, and a category is its index in `levels`."""
    levels: tuple[str, ...] = ()
    position: int = -1

    @property
    def is_constant(self) -> bool:
        known = self.values[np.isfinite(self.values)]
        return not known.size or bool(np.ptp(known) <= 1e-14 * np.abs(known).max())

    def decoded(self, value: float) -> float | str:
        return self.levels[int(value)] if self.levels and value >= 0 else float(value)

    def parse(self, text: str, field: str) -> float:
        if not self.levels:
            return entries.number(text, self.unit, field)
        for n, level in enumerate(self.levels):
            if level.casefold() == text.casefold():
                return n
        raise InputError(fields={field: f"{self.name} has only {listed(self.levels)}"})

    def at(self, rows: Flags | np.ndarray) -> "Variable":
        """Keep these rows, and only the categories that they have."""
        values = self.values[rows]
        if not self.levels:
            return replace(self, values=values)
        used = np.unique(values[known := np.isfinite(values)])
        values[known] = np.searchsorted(used, values[known])
        return replace(self, values=values, levels=tuple(self.levels[int(n)] for n in used))


def listed(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def value_ranges(variables: Sequence[Variable]) -> tuple[Floats, Floats]:
    low, high = np.array([(each.values.min(), each.values.max()) for each in variables]).T
    return low, high


def varying(variables: Sequence[Variable], notes: list[str]) -> list[Variable]:
    """Leave out the constants, and check the categories of the rest."""
    if constant := [each.name for each in variables if each.is_constant]:
        notes.append(f"Left out as constant: {listed(constant)}.")
    for each in variables:
        if len(each.levels) > MOST_LEVELS:
            raise InputError(f"{each.name} has more than {MOST_LEVELS} categories")
        counts = np.bincount(each.values.astype(int)) if each.levels else ()
        if lone := [level for level, n in zip(each.levels, counts, strict=True) if n == 1]:
            notes.append(f"In {each.name}, only one row has {listed(map(repr, lone))}.")
    return [each for each in variables if not each.is_constant]


class VariableTable:
    """It finds columns by the names that users give. `field` is the parameter that errors name."""

    def __init__(
        self,
        table: Table,
        notes: list[str],
        categories: Iterable[str] = (),
        outcomes: Collection[str] = (),
        may_have_summaries: bool = True,
    ) -> None:
        """The numbers in `categories` are labels. `outcomes` are inputs only if they are named."""
        self.notes, self._outcomes = notes, outcomes
        self._called = "The table" if table.format else "Without a file, the example"
        table = without_summaries(table) if may_have_summaries else table
        notes += table.notes
        self.columns, self.rows = table.columns, table.rows
        titles = [column.heading or column.name for column in self.columns]
        repeats = Counter(titles)
        self._titles = [
            title if repeats[title] == 1 else f"{title} #{n}" for n, title in enumerate(titles, 1)
        ]
        self._categories = {self.position(name, "categories") for name in categories}

    def find(self, name: str, field: str) -> int | None:
        """Match a heading, or else a position that counts from 1."""
        if (found := self._by_heading(name, field)) is not None:
            return found
        is_position = re.fullmatch("[0-9]{1,6}", name) and 0 < int(name) <= len(self.columns)
        return int(name) - 1 if is_position else None

    def _by_heading(self, name: str, field: str) -> int | None:
        """Match a heading with or without its unit. Letter case counts only where it must."""
        spellings = [
            (title, column.name, f"{column.name} ({column.unit})")
            for title, column in zip(self._titles, self.columns, strict=True)
        ]
        for key, ways in ((str, 1), (str, 3), (_loosely, 3), (lambda s: _loosely(s).casefold(), 3)):
            found = [n for n, own in enumerate(spellings) if key(name) in map(key, own[:ways])]
            if len(found) > 1:
                choices = " or ".join(self._titles[n] for n in found)
                raise InputError(fields={field: f"{name!r} could be {choices}"})
            if found:
                return found[0]
        return None

    def position(self, name: str, field: str) -> int:
        if (found := self.find(name, field)) is not None:
            return found
        close = get_close_matches(name, self._titles, 1)
        hint = f"Did you mean {close[0]}?" if close else self.contents()
        raise InputError(fields={field: f"there is no column {name!r:.60}. {hint}"})

    def named(self, names: Iterable[str], field: str) -> list[Variable]:
        found: dict[int, Variable] = {}
        for name in names:
            if (position := self.position(name, field)) in found:
                raise InputError(fields={field: f"it has {name} twice"})
            found[position] = self.variable(position, "" if name.isdecimal() else name)
        return list(found.values())

    def others(self, taken: Collection[Variable]) -> list[Variable]:
        """Give all the other columns that could be inputs."""
        kept, left_out = [], defaultdict(list)
        names = {column.name for column in self.columns}
        for position in sorted({*range(len(self.columns))} - {each.position for each in taken}):
            variable, column = self.variable(position), self.columns[position]
            name = column.name
            stem, _, ending = name.rpartition("_")
            if np.isnan(variable.values).all() or variable.levels == (EMPTY,):
                left_out["empty"].append(variable.name)
            elif name in self._outcomes:
                left_out["the run's outcomes, unless you name them"].append(variable.name)
            elif name in _TENSILE_RESULTS and {*_TENSILE_RESULTS[:2]} <= names:
                left_out["results of a tensile test, unless you name them"].append(variable.name)
            elif stem in names and ending in ("low", "high", "error", "reference"):
                left_out["bounds on other columns, unless you name them"].append(variable.name)
            elif position not in self._categories and is_identifier(variable, column):
                left_out["identifiers, unless you name them"].append(variable.name)
            elif column.is_group:
                self._categories.add(position)
                kept.append(self.variable(position))
            else:
                kept.append(variable)
        self.notes.extend(f"Left out as {why}: {listed(some)}." for why, some in left_out.items())
        return kept

    def note_categories(self, variables: Iterable[Variable]) -> None:
        if labels := [each.name for each in variables if each.levels and not each.is_constant]:
            self.notes.append(f"Taken as categories: {listed(labels)}.")

    def find_like(self, wanted: Variable, field: str) -> int | None:
        """Find the column that holds a variable of another table."""
        bare = wanted.heading.replace(wanted.unit, "").strip(" _/,()[]") if wanted.unit else ""
        tried = (self._by_heading(n, field) for n in (wanted.heading, wanted.name, bare) if n)
        return next((position for position in tried if position is not None), None)

    def values_like(self, position: int, wanted: Variable, field: str) -> Floats:
        """Convert a column to the unit or the categories of `wanted`. A new category is NaN."""
        if wanted.levels:
            values, levels = self._coded(self.columns[position], self._titles[position])
            index = {level.casefold(): n for n, level in enumerate(wanted.levels)}
            codes = np.array([index.get(level.casefold(), np.nan) for level in levels], float)
            return np.take(codes, values.astype(int))
        own = self.variable(position)
        if own.levels == (EMPTY,):
            return np.full(self.rows, np.nan)
        if own.levels:
            reason = f"{own.name} holds text, such as {own.levels[-1]!r:.40}"
            raise InputError(fields={field: reason})
        # Headings in capitals turn um into UM.
        is_same = own.unit in (wanted.unit, wanted.unit.upper()) or own.unit.upper() == wanted.unit
        if is_same or not (own.unit and wanted.unit):
            return own.values
        try:
            values = converted(own.values, own.unit, wanted.unit)
        except ValueError:
            reason = f"{own.name} is in {own.unit}, but the model has it in {wanted.unit}"
            raise InputError(fields={field: reason}) from None
        self._note(f"{own.name} was converted from {own.unit} to {wanted.unit}.")
        return values

    def variable(self, position: int, name: str = "") -> Variable:
        column, title = self.columns[position], self._titles[position]
        # A heading of s alone is as likely a spacing as seconds.
        unit = "" if column.name == column.heading else column.unit
        heading = title if column.heading or not unit else f"{title} ({unit})"
        values, levels = column.values, tuple[str, ...]()
        if not column.is_numeric or position in self._categories:
            values, levels = self._coded(column, title)
        elif (unreadable := np.abs(values) >= _OVERLOAD).any():
            self._note(f"{counted(unreadable.sum(), 'overload')} in {title} count as empty.")
            values = np.where(unreadable, np.nan, values)
        return Variable(name or title, heading, unit, values, levels, position)

    def variables(self) -> list[Variable]:
        return [self.variable(position) for position in range(len(self.columns))]

    def contents(self) -> str:
        return f"{self._called} has {listed(self._titles, 30)}"

    def _note(self, text: str) -> None:
        self.notes += [text] * (text not in self.notes)

    def _coded(self, column: Column, title: str) -> tuple[Floats, tuple[str, ...]]:
        import pandas as pd

        rows, distinct = pd.factorize(column.values, use_na_sentinel=False)
        texts = list(map(_tidy, replace(column, values=distinct).texts().tolist()))
        texts = [EMPTY if text.lower() in MISSING - {"none"} else text for text in texts]
        spelling = {text.casefold(): text for text in reversed(texts)}
        if len(spelling) < len(set(texts)):
            self._note(f"In {title}, categories that differ only in letter case count as one.")
        place = {key: n for n, key in enumerate(sorted(spelling))}
        codes = np.array([place[text.casefold()] for text in texts], float)
        return codes[rows], tuple(spelling[key] for key in place)


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _loosely(name: str) -> str:
    return re.sub(r"[\s_()\[\]]", "", unicodedata.normalize("NFKC", name)).replace("μ", "u")


def is_identifier(variable: Variable, column: Column) -> bool:
    if variable.levels:
        return len(variable.levels) > min(MOST_LEVELS, max(2, len(variable.values) / 2))
    return column.is_identifier
