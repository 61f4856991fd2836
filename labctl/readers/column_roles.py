"""Finds the columns of frequency, amplitude and so on, and converts dB and powers to amplitudes."""

import math
import re
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from labctl.core.arrays import Floats
from labctl.core.errors import InputError

from .headings import TICKS, is_unit, normal_unit
from .table import Column, Table

ROLES = ("frequency", "time", "x", "y", "amplitude", "phase", "drive", "signal")
# What a whole name may be, what a word in it may be, and which units settle it.
_SIGNS = {
    "frequency": (
        "f|nu|omega|w|grid|stimulus",
        "freq|frequency|frequenz|fréquence|frq",
        r"[kMG]?Hz|rad/s",
    ),
    "time": ("t|x-axis", "time|zeit|temps", rf"[pnµm]?s|min|{TICKS}"),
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
# In the place of a unit, these overrule the heading.
LINEAR, POWER = "linear", "power"
# Volts rms at 0 dB. dBm is into 50 ohm.
_REFERENCES = {"dbm": math.sqrt(0.05), "dbv": 1.0, "dbuv": 1e-6, "dbµv": 1e-6, "dbmv": 1e-3}
_PREFIXES = {"a": -18, "f": -15, "p": -12, "n": -9, "m": -3, "k": 3, "": 0}
_PREFIXED = re.compile(r"([afpnuµμmk]?)(V|m|A|W|S)(?:rms|pp|pk|p)?((?:\^|\*\*)?2|²)?(?:/Hz)?")
_DECIBEL_NAME = re.compile(r"(?i)(?:(?<![a-z])|mag|gain|amp)(db[mv]?)(?![a-z])|log[ _]?mag")
_POWER_NAME = re.compile(r"(?i)(?<![a-z])(?:power|pwr|psd|intensity|squared)(?![a-z])")
# The square in m/s^2 is that of the second.
_SQUARED = re.compile(r"(?<!/s)(?:\^2|\*\*2|²)(?![\d.])|/ ?Hz\W*$")
_PER_ROOT_HERTZ = re.compile(r"(?i)(?:√|sqrt|rt|root)\W*Hz|Hz\W*(?:0?\.5|1/2|½)")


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
    """Read the roles from a text such as `frequency=1:GHz,x=Re,y=Im`."""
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
    """Return the columns whose headings suggest this role most clearly."""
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
    """Return the columns that have a number in most rows."""
    return [column for column in table.columns if 2 * column.filled > table.rows]


class Amplitudes(NamedTuple):
    values: Floats
    unit: str
    is_magnitude: bool
    """This is true for values that came from dB or a power, and so are no oscillation."""


def decibels_in_name(column: Column) -> str:
    """Return the unit that a name such as `magdB` or `Log Mag` implies, or an empty text."""
    found = _DECIBEL_NAME.search(column.name)
    return "dB" + (found[1] or "")[2:] if found else ""


def is_named_power(column: Column) -> bool:
    return bool(_POWER_NAME.search(column.name))


def seems_a_power(column: Column) -> bool:
    """Tell from its heading whether a column is a power, where no unit settles that."""
    heading, unit = f"{column.name} {column.unit}", column.unit
    if unit in (LINEAR, POWER) or _PREFIXED.fullmatch(unit) or unit.lower().startswith("db"):
        return False
    if _PER_ROOT_HERTZ.search(heading):
        return False
    has_linear_unit = is_unit(unit) and unit not in ("a.u.", "%")
    says_so = _SQUARED.search(heading) or (is_named_power(column) and not has_linear_unit)
    # A position-sensitive detector is a PSD too, but it swings both ways.
    return bool(says_so and np.nanmin(column.values) > -0.2 * np.nanmax(column.values))


def amplitudes(column: Column) -> Amplitudes:
    unit, values = column.unit, column.values
    if unit.lower().startswith("db"):
        reference = _REFERENCES.get(unit.lower())
        return Amplitudes((reference or 1) * 10 ** (values / 20), "V" if reference else "", True)
    if unit == POWER:
        return Amplitudes(np.sqrt(values.clip(0)), "", True)
    if not (found := _PREFIXED.fullmatch(unit)):
        return Amplitudes(values, "" if unit == LINEAR else unit, False)
    prefix, base, squared = found.groups()
    scale = 10.0 ** _PREFIXES.get(prefix, -6)
    if base == "W":
        return Amplitudes(np.sqrt(values.clip(0) * scale), "W^0.5", True)
    return Amplitudes(scale * (np.sqrt(values.clip(0)) if squared else values), base, bool(squared))
