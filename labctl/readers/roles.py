"""Says which column is what, from `--columns` or else from the headings."""

import re
from collections.abc import Collection
from dataclasses import replace

from labctl.core.errors import InputError

from .headings import is_unit, normal_unit
from .table import Column, Table

ROLES = ("frequency", "time", "x", "y", "amplitude", "phase", "drive", "signal")
# What a whole name may be, what a word in it may be, and which units settle it.
_SIGNS = {
    "frequency": (
        "f|nu|omega|w|grid|stimulus",
        "freq|frequency|frequenz|fréquence|frq",
        r"[kMG]?Hz|rad/s",
    ),
    "time": ("t|x-axis", "time|zeit|temps", r"[pnµm]?s|min"),
    "drive": ("", "drive|excitation|vac|exc", ""),
    "x": ("x|i|g", "x|re|real|inphase|conductance", ""),
    "y": ("y|q|b", "y|im|imag|imaginary|quadrature|susceptance", ""),
    "phase": ("p", "phase|phi|theta|ph|pha|angle|ang|arg", "deg"),
    "amplitude": (
        "r|a|abs",
        "amplitude|amp|ampl|mag|mg|magnitude|r|gain|response|envelope|power",
        r"dB\w*",
    ),
}


def ask_for_columns(table: Table, why: str, example: str) -> InputError:
    listed = (
        f"{n} {column.name}" + (column.unit and f" ({column.unit})")
        for n, column in enumerate(table.columns[:20], 1)
    )
    reason = (
        f"{why}. Say which is which, as in --columns {example}. The file has: {', '.join(listed)}"
    )
    return InputError(fields={"columns": reason})


def stated_roles(table: Table, text: str) -> dict[str, Column]:
    """Reads `frequency=1:GHz,x=Re,y=Im`."""
    found = {}
    for entry in re.split(r"[,;]\s*(?=\w+\s*=)", text.strip(" ,")) if text.strip() else ():
        role, _, place = (part.strip() for part in entry.partition("="))
        if role.lower() not in ROLES or not place:
            reason = f"write ROLE=COLUMN[:UNIT], not {entry!r}. The roles are {', '.join(ROLES)}"
            raise InputError(fields={"columns": reason})
        name, _, unit = place.rpartition(":")
        column = table.find(place) or (name and table.find(name.strip()))
        if not column or not column.is_numeric:
            raise ask_for_columns(table, f"{place!r} is no column of numbers", f"{role}=2")
        unit = "" if table.find(place) else normal_unit(unit)
        found[role.lower()] = replace(column, unit=unit or column.unit)
    return found


def candidates(table: Table, role: str, taken: Collection[Column] = ()) -> list[Column]:
    """The columns whose headings say so most clearly."""
    whole, word, units = _SIGNS[role]

    def clarity(column: Column) -> int:
        if role == "phase" and is_unit(column.unit) and column.unit not in ("deg", "rad"):
            return 0
        name = column.name.lower().strip(". ")
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name).lower()
        words = re.findall(r"[^\W\d_]+", re.sub(r"in[-_ ]phase", "inphase", spaced))
        by_name = (
            2
            if re.fullmatch(f"{whole}|{word}", name)
            else any(re.fullmatch(word, w) for w in words)
        )
        return by_name + 2 * bool(units and re.fullmatch(units, column.unit))

    free = [c for c in measured(table) if not any(c.values is other.values for other in taken)]
    best = max(map(clarity, free), default=0)
    return [column for column in free if best and clarity(column) == best]


def measured(table: Table) -> list[Column]:
    """The columns that have a number in most rows."""
    return [column for column in table.columns if 2 * column.filled > table.rows]
