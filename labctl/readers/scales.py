"""Turns a column in dB, a power or a prefixed unit into plain amplitudes."""

import math
import re
from typing import NamedTuple

import numpy as np

from labctl.core.arrays import Floats

from .headings import is_unit
from .table import Column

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


class Amplitudes(NamedTuple):
    values: Floats
    unit: str
    is_magnitude: bool
    """Whether they came from dB or a power, and so cannot be an oscillation."""


def decibels_in_name(column: Column) -> str:
    """The unit that a name such as `magdB` or `Log Mag` implies, or else nothing."""
    found = _DECIBEL_NAME.search(column.name)
    return "dB" + (found[1] or "")[2:] if found else ""


def is_named_power(column: Column) -> bool:
    return bool(_POWER_NAME.search(column.name))


def seems_a_power(column: Column) -> bool:
    """By its heading, where that has no unit that settles it."""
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
