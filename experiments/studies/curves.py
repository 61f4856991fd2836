"""Finds the stress-strain curves in a table: one, one for each specimen, or side by side."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from labctl import InputError
from labctl.core.arrays import Floats
from labctl.readers import Table
from labctl.readers.headings import means, normal_unit
from labctl.readers.table import converted

from .variables import EMPTY, Sheet, Variable, counted, listed

# The words of each role's headings, and its SI unit.
_ROLES = {
    "strain": (r"strain|epsilon|eps|ε|dehnung", "fraction"),
    "stress": (r"stress|sigma|σ|spannung", "Pa"),  # noqa: RUF001
    "extension": (r"extension|displacement|elongation|stroke|travel|position|weg", "m"),
    "force": (r"force|load|kraft", "N"),
}
_UNIT_SPELLINGS = {
    "mpa": "MPa",
    "gpa": "GPa",
    "n/mm2": "MPa",
    "n/mm²": "MPa",
    "kn": "kN",
    "mm": "mm",
    "um": "um",
    "n": "N",
}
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
    """What the user has said, by role: a column, and perhaps `:UNIT`."""
    length: float | None
    area: float | None
    notes: list[str]

    def __post_init__(self) -> None:
        if unknown := self.columns.keys() - {*_ROLES, "specimen"}:
            reason = f"{unknown.pop()!r} is no role. They are {', '.join(_ROLES)}, specimen"
            raise InputError(fields={"columns": reason})

    def curves(self, table: Table, name: str) -> Iterator[Curve]:
        """`name` is for a table that does not name its specimens."""
        sheet = Sheet(table, self.notes)
        strains = self._either(sheet, "strain", "extension", "length")
        stresses = self._either(sheet, "stress", "force", "area")
        if len(strains) not in (1, len(stresses)) and len(stresses) > 1:
            raise _unclear(sheet, f"it has {len(strains)} strains and {len(stresses)} stresses")
        if len(stresses) == 1 and strains[1:]:
            self.notes.append(f"Of {len(strains)} strains, {strains[0].name} was used.")
        for n, stress in enumerate(stresses):
            strain = strains[min(n, len(strains) - 1)].values
            known = np.isfinite(strain + stress.values)
            # Side by side, the shorter curves simply end.
            if gaps := (~(np.trim_zeros(known, "b") if stresses[1:] else known)).sum():
                self.notes.append(f"{counted(gaps, 'row')} without a strain or stress: left out.")
            for specimen, rows in self._specimens(sheet):
                side = _label(stress, n) if stresses[1:] else ""
                label = " ".join(filter(None, (specimen, side))) or name
                yield Curve(label, strain[rows & known], stress.values[rows & known])

    def _specimens(self, sheet: Sheet) -> Iterator[tuple[str, np.ndarray]]:
        if stated := self.columns.get("specimen"):
            found = [sheet.columns[sheet.position(stated, "columns")].texts()]
        else:
            named = (each.texts() for each in sheet.columns if means(each.name, "part"))
            found = [each for each in named if 2 * len(set(each)) <= len(each)]
        names = max(found, key=lambda each: len(set(each)), default=None)
        if names is None:
            yield "", np.ones(sheet.rows, bool)
            return
        # A name in the first row of a block stands for the rows below it.
        names = names[np.maximum.accumulate(np.where(names != "", np.arange(len(names)), 0))]
        for name in dict.fromkeys(names.tolist()):
            yield name or EMPTY, names == name

    def _either(self, sheet: Sheet, role: str, raw: str, size: str) -> list[Variable]:
        """Strain or stress in SI, or else what gives it once it is divided by a size."""
        if raw not in self.columns and (found := self._find(sheet, role)):
            return [self._in_si(each, role) for each in found]
        if not (found := self._find(sheet, raw)):
            pascals = [each for each in _numeric(sheet) if each.unit.lower().endswith("pa")]
            if role == "stress" and pascals:
                self.notes.append(f"Taken as stress: {listed(each.name for each in pascals)}.")
                return [self._in_si(each, role) for each in pascals]
            raise _unclear(sheet, f"no column is named like {role} or {raw}")
        if all(each.unit == "%" for each in found):
            return [self._in_si(each, role) for each in found]
        if not (divisor := getattr(self, size)):
            raise InputError(fields={size: f"it is needed to turn {found[0].name} into {role}"})
        return [replace(v, values=self._in_si(v, raw).values / divisor) for v in found]

    def _find(self, sheet: Sheet, role: str) -> list[Variable]:
        if stated := self.columns.get(role):
            name, _, unit = stated.rpartition(":") if ":" in stated else (stated, "", "")
            (found,) = sheet.named([name.strip()], "columns")
            if found.levels:
                raise InputError(fields={"columns": f"{found.name} is no column of numbers"})
            return [replace(found, unit=normal_unit(unit) or found.unit)]
        word = re.compile(rf"(?i)(?<![a-z])(?:{_ROLES[role][0]})(?![a-z]|.?rate)")
        named = [each for each in _numeric(sheet) if word.search(each.name)]
        plain = [each for each in named if not _DERIVED.search(each.name)] or named
        if unused := [each.name for each in named if each not in plain]:
            self.notes.append(f"Not used: {listed(unused)}.")
        return plain

    def _in_si(self, variable: Variable, role: str) -> Variable:
        wanted = _ROLES[role][1]
        suffix = re.search(r"(?i)[ _](pct|percent|n)$", variable.name)
        unit = variable.unit.replace(" ", "") or (suffix[1] if suffix else "")
        unit = (
            "%" if unit.lower() in ("pct", "percent") else _UNIT_SPELLINGS.get(unit.lower(), unit)
        )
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


def _numeric(sheet: Sheet) -> list[Variable]:
    return [each for each in map(sheet.variable, range(len(sheet.columns))) if not each.levels]


def _label(stress: Variable, number: int) -> str:
    """What a heading has beside its role and its unit."""
    words = "|".join(words for words, _ in _ROLES.values())
    rest = re.sub(rf"(?i){words}|#\d+$", "", stress.name.replace(stress.unit, "") or stress.name)
    return rest.strip(" _-()[],/") or str(number + 1)


def _unclear(sheet: Sheet, why: str) -> InputError:
    reason = f"{why}. Say which is which, as in strain=1:%,stress=2:MPa. {sheet.contents()}"
    return InputError(fields={"columns": reason})
