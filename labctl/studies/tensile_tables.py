"""Finds the stress-strain curves in tables and folders, and joins their specimens' dimensions."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from labctl.core.arrays import Floats
from labctl.core.errors import InputError
from labctl.readers import Table, read_table
from labctl.readers.headings import means, normal_unit
from labctl.readers.number_parsing import Decimal
from labctl.readers.table import converted
from labctl.surrogates.models import Callbacks
from labctl.surrogates.variables import EMPTY, Variable, VariableTable, counted, listed

_MOST_SPECIMENS = 5000
_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xls", ".xlsx", ".ods", ".lvm", ".tdms")
# Each role has the words of its headings, and its SI unit.
_ROLES = {
    "strain": (r"strain|epsilon|eps|ε|dehnung", "fraction"),
    "stress": (r"stress|sigma|σ|spannung", "Pa"),  # noqa: RUF001
    "extension": (r"extension|displacement|elongation|stroke|travel|position|weg", "m"),
    "force": (r"force|load|kraft", "N"),
}
_UNIT_SPELLINGS = {unit.lower(): unit for unit in ("MPa", "GPa", "kN", "N", "mm", "um")}
_UNIT_SPELLINGS |= {"n/mm2": "MPa", "n/mm²": "MPa", "pct": "%", "percent": "%"}
_DERIVED = re.compile(r"(?i)(?<![a-z])(?:true|std|stdev|sd|err|error|uncertainty)(?![a-z])")
_PLAIN_STRAINS = ("-", "1", "")
# A strain without a unit that goes beyond this is in per cent.
_LARGEST_FRACTION = 5.0


@dataclass(frozen=True)
class Curve:
    name: str
    strain: Floats
    stress: Floats


@dataclass(frozen=True)
class CurveFinder:
    columns: dict[str, str]
    """For each role, the user may name a column, and perhaps `:UNIT`."""
    length: float | None
    area: float | None
    notes: list[str]

    def __post_init__(self) -> None:
        if unknown := self.columns.keys() - {*_ROLES, "specimen"}:
            reason = f"{unknown.pop()!r} is no role. They are {', '.join(_ROLES)}, specimen"
            raise InputError(fields={"columns": reason})

    def in_table(self, contents: Table, name: str) -> Iterator[Curve]:
        """`name` is for a table that does not name its specimens."""
        table = VariableTable(contents, self.notes)
        strains = self._quantity(table, "strain", "extension", "length")
        stresses = self._quantity(table, "stress", "force", "area")
        if len(strains) not in (1, len(stresses)) and len(stresses) > 1:
            raise _unclear(table, f"it has {len(strains)} strains and {len(stresses)} stresses")
        if len(stresses) == 1 and strains[1:]:
            self.notes.append(f"Of {len(strains)} strains, {strains[0].name} was used.")
        for n, stress in enumerate(stresses):
            strain = strains[min(n, len(strains) - 1)].values
            known = np.isfinite(strain + stress.values)
            # Side by side, the shorter curves simply end.
            if gaps := (~(np.trim_zeros(known, "b") if stresses[1:] else known)).sum():
                self.notes.append(f"{counted(gaps, 'row')} without a strain or stress: left out.")
            for specimen, rows in self._specimens(table):
                side = _label(stress, n) if stresses[1:] else ""
                label = " ".join(filter(None, (specimen, side))) or name
                yield Curve(label, strain[rows & known], stress.values[rows & known])

    def in_folder(
        self, folder: Path, part: str | None, decimal: Decimal | None, skipped: Path | None
    ) -> Iterator[Curve]:
        every = sorted((p for p in folder.iterdir() if p.name[0] not in ".~"), key=_natural_order)
        skipped = skipped and skipped.resolve()
        files = [p for p in every if p.suffix.lower() in _SUFFIXES and p.resolve() != skipped]
        if not files:
            raise InputError(f"{folder} holds no tables")
        if others := [path.name for path in every if path not in files]:
            self.notes.append(f"Not read as curves: {listed(others)}.")
        for path in files:
            contents = read_table(path, part, decimal)
            try:
                yield from self.in_table(contents, path.stem)
            except InputError as error:
                raise InputError(f"{path.name}: {error}", error.fields) from None

    def _specimens(self, table: VariableTable) -> Iterator[tuple[str, np.ndarray]]:
        if stated := self.columns.get("specimen"):
            found = [table.columns[table.position(stated, "columns")].texts()]
        else:
            named = (each.texts() for each in table.columns if means(each.name, "part"))
            found = [each for each in named if 2 * len(set(each)) <= len(each)]
        names = max(found, key=lambda each: len(set(each)), default=None)
        if names is None:
            yield "", np.ones(table.rows, bool)
            return
        # A name in the first row of a block stands for the rows below it.
        names = names[np.maximum.accumulate(np.where(names != "", np.arange(len(names)), 0))]
        for name in dict.fromkeys(names.tolist()):
            yield name or EMPTY, names == name

    def _quantity(self, table: VariableTable, role: str, raw: str, size: str) -> list[Variable]:
        """Find the strain or the stress, or else divide the extension or the force by a size."""
        if raw not in self.columns and (found := self._find(table, role)):
            return [self._in_si(each, role) for each in found]
        if not (found := self._find(table, raw)):
            pascals = [each for each in _numeric(table) if each.unit.lower().endswith("pa")]
            if role == "stress" and pascals:
                self.notes.append(f"Taken as stress: {listed(each.name for each in pascals)}.")
                return [self._in_si(each, role) for each in pascals]
            raise _unclear(table, f"no column is named like {role} or {raw}")
        if all(each.unit == "%" for each in found):
            return [self._in_si(each, role) for each in found]
        if not (divisor := getattr(self, size)):
            raise InputError(fields={size: f"it is needed to turn {found[0].name} into {role}"})
        return [replace(v, values=self._in_si(v, raw).values / divisor) for v in found]

    def _find(self, table: VariableTable, role: str) -> list[Variable]:
        if stated := self.columns.get(role):
            name, _, unit = stated.rpartition(":") if ":" in stated else (stated, "", "")
            (found,) = table.named([name.strip()], "columns")
            if found.levels:
                raise InputError(fields={"columns": f"{found.name} is no column of numbers"})
            return [replace(found, unit=normal_unit(unit) or found.unit)]
        word = re.compile(rf"(?i)(?<![a-z])(?:{_ROLES[role][0]})(?![a-z]|.?rate)")
        named = [each for each in _numeric(table) if word.search(each.name)]
        plain = [each for each in named if not _DERIVED.search(each.name)] or named
        if unused := [each.name for each in named if each not in plain]:
            self.notes.append(f"Not used: {listed(unused)}.")
        return plain

    def _in_si(self, variable: Variable, role: str) -> Variable:
        wanted = _ROLES[role][1]
        suffix = re.search(r"(?i)[ _](pct|percent|n)$", variable.name)
        unit = variable.unit.replace(" ", "") or (suffix[1] if suffix else "")
        unit = _UNIT_SPELLINGS.get(unit.lower(), unit)
        if role == "strain" and unit in _PLAIN_STRAINS:
            largest = 0 if unit else np.nanmax(np.abs(variable.values))
            if not (is_large := largest > _LARGEST_FRACTION) and largest > 1:
                reason = (
                    f"{variable.name} may be a fraction or per cent: say "
                    f"strain={variable.name}:% or :1"
                )
                raise InputError(fields={"columns": reason})
            unit, taken = ("%", "per cent") if is_large else ("fraction", "a fraction")
            if not variable.unit:
                self.notes.append(f"{variable.name} has no unit, and was taken as {taken}.")
        elif not unit:
            self.notes.append(f"{variable.name} has no unit, and was taken as {wanted}.")
        try:
            return replace(variable, values=converted(variable.values, unit, wanted))
        except ValueError as error:
            reason = f"{variable.name}: {error}. Give its unit, as in strain=1:%,stress=2:MPa"
            raise InputError(fields={"columns": reason}) from None


def by_unique_name(curves: Iterable[Curve], callbacks: Callbacks) -> dict[str, Curve]:
    found, seen = {}, Counter[str]()
    for curve in curves:
        callbacks.check_cancelled()
        seen[curve.name] += 1
        found[curve.name + f" #{seen[curve.name]}" * (seen[curve.name] > 1)] = curve
        if len(found) > _MOST_SPECIMENS:
            raise InputError(f"there may be at most {_MOST_SPECIMENS:,} specimens")
    return found


def join_dimensions(
    names: list[str], path: Path, decimal: Decimal | None, notes: list[str]
) -> list[tuple[str, ArrayLike]]:
    """Give the file's columns for these specimens, joined on the column with most of the names."""
    table = VariableTable(read_table(path, None, decimal), notes)
    variables, wanted = table.variables(), [name.casefold() for name in names]
    texts = [[text.casefold() for text in column.texts()] for column in table.columns]
    key = max(range(len(texts)), key=lambda n: len({*wanted} & {*texts[n]}))
    counts, row_of = Counter(texts[key]), {text: row for row, text in enumerate(texts[key])}
    if not any(counts[name] for name in wanted):
        raise InputError(fields={"dimensions": f"no column has any of {listed(names)}"})
    if twice := [name for name in wanted if counts[name] > 1]:
        raise InputError(fields={"dimensions": f"it has {twice[0]} twice"})
    if missing := [name for name in names if name.casefold() not in row_of]:
        notes.append(f"{path.name} has no row for {listed(missing)}.")
    if spare := sum(counts[text] for text in counts.keys() - wanted):
        notes.append(f"{counted(spare, 'row')} of {path.name} without a curve: left out.")
    rows = [row_of.get(name, -1) for name in wanted]
    columns: list[tuple[str, ArrayLike]] = [(variables.pop(key).heading, names)]
    for each in variables:
        cells = table.columns[each.position].texts() if each.levels else each.values
        columns.append((each.heading, np.append(cells, "" if each.levels else np.nan)[rows]))
    return columns


def _natural_order(path: Path) -> list[str]:
    """This key sorts S2 before S10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]


def _numeric(table: VariableTable) -> list[Variable]:
    return [each for each in table.variables() if not each.levels]


def _label(stress: Variable, number: int) -> str:
    """Give what a heading has beside its role and its unit."""
    words = "|".join(words for words, _ in _ROLES.values())
    rest = re.sub(rf"(?i){words}|#\d+$", "", stress.name.replace(stress.unit, "") or stress.name)
    return rest.strip(" _-()[],/") or str(number + 1)


def _unclear(table: VariableTable, why: str) -> InputError:
    reason = f"{why}. Say which is which, as in strain=1:%,stress=2:MPa. {table.contents()}"
    return InputError(fields={"columns": reason})
