"""SI floats inside, units at the edges: reading `189.5kHz` and writing it back."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from .errors import InputError

if TYPE_CHECKING:
    from pint import UnitRegistry

Quantity = float | str
# Pint evaluates whole expressions, so it is shown nothing but a short product of units.
_LETTER, _EXPONENT = r"(?:[^\W\d⁰¹²³⁴-⁹]|[°%])", r"(?:(?:\^|\*\*)-?\d|[¹²³⁴-⁹])"
_FACTOR = rf"{_LETTER}{{1,24}}{_EXPONENT}?"
_QUANTITY = re.compile(
    r"(?P<number>[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?)\s*"
    rf"(?P<unit>(?:1?/\s*)?{_FACTOR}(?:\s*[*/]\s*{_FACTOR}){{0,3}})?"
)
# The wanted unit may come from a file's heading, such as mmH2O, s⁻¹ or W/(m K).
_WANTED_FACTOR = rf"\(?{_LETTER}(?:{_LETTER}|\d){{0,23}}(?:⁻?{_EXPONENT}(?:\.\d)?)?\)?"
_WANTED = re.compile(rf"(?:(?:1|{_WANTED_FACTOR})(?: ?[*/] ?{_WANTED_FACTOR}){{0,5}})?")
_IMPLIED_PRODUCT = re.compile(r"(?<=[\w°%)])[ ·](?=[\w°%(])")
_THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_LONGEST_TEXT = 100
# Spellings that can mean only one thing. "mhz" and "MV" are not among them.
_SPELLINGS = {"hz": "Hz", "khz": "kHz", "v": "V", "pa": "Pa", "kpa": "kPa", "torr": "torr"}
_EXACT_SPELLINGS = {"mv": "mV", "mTorr": "mtorr", "mBar": "mbar", "kS/s": "kHz", "MS/s": "MHz"}
_PREFIXES = dict(zip(range(-15, 10, 3), [*"fpnµm", "", *"kMG"], strict=True))
_TAKES_PREFIX = {"V", "Hz", "s", "Pa", "m", "g", "F", "V/s", "B"}
_POWERS = {
    (prefix + unit, unit): power
    for power, prefix in [*_PREFIXES.items(), (-6, "u")]
    for unit in ("V", "Hz", "s", "Pa", "m", "F")
}
_CUSTOMARY = {"fraction": (100.0, "%"), "rad": (180 / math.pi, "deg"), "kg": (1000.0, "g")}


@cache
def _registry() -> "UnitRegistry[Any]":
    import pint

    registry: UnitRegistry[Any] = pint.UnitRegistry()
    registry.define("fraction = 1")
    return registry


def parse_quantity(text: str, unit: str) -> float:
    """Read `text` as a number of `unit`. A bare number is already in `unit`."""
    match = _QUANTITY.fullmatch(text.strip().replace("−", "-")[: _LONGEST_TEXT + 1])
    if match is None or len(text.strip()) > _LONGEST_TEXT:
        raise ValueError(f"{text[:_LONGEST_TEXT]!r} is not a number" + (unit and f" in {unit}"))
    if _THOUSANDS_OR_DECIMAL.fullmatch(match["number"]):
        raise ValueError(f"the comma in {text!r} may mark thousands or decimals: use a point")
    value = float(match["number"].replace(",", "."))
    if match["unit"] not in (None, unit):
        # Pint takes longer to load than most fits take, and a mere prefix does not need it.
        power = _POWERS.get((match["unit"], unit))
        value = _convert(value, match["unit"], unit) if power is None else value * 10.0**power
        # Rounded so that 5000 mV is not a hair above a limit of 5 V.
        value = round_significant(value, 15)
    if not math.isfinite(value):
        raise ValueError(f"{text.strip()} is too large, or not a finite number")
    return value


def in_si(value: Quantity, unit: str) -> float:
    """Convert an argument that a script may give as a number or as text with a unit."""
    try:
        return parse_quantity(value, unit) if isinstance(value, str) else value
    except ValueError as error:
        raise InputError(str(error)) from None


@cache
def is_si_unit(unit: str) -> bool:
    """A unit that Pint does not know, such as counts, has no other size that it could mean."""
    if unit in ("", "V", "A", "T", "K", "Pa", "Hz", "F", "m", "s", "W", "N"):
        return True
    try:
        return math.isclose(_registry().Quantity(1.0, unit).to_base_units().magnitude, 1)
    except Exception:
        return True


def check_range(what: str, value: float, low: float, high: float, unit: str) -> None:
    if not low <= value <= high:
        side, bound = ("most", high) if value > high else ("least", low)
        raise InputError(
            f"{what} must be at {side} {format_quantity(bound, unit)}, "
            f"not {format_quantity(value, unit)}"
        )


def _convert(number: float, given: str, unit: str) -> float:
    if given.lower().startswith(("db", "decibel")):
        # Pint would take it for a ratio of powers.
        raise ValueError("write this as a plain ratio of volts, not in dB: 20 dB is 10")
    registry = _registry()
    name = _EXACT_SPELLINGS.get(given) or _SPELLINGS.get(given.lower(), given)
    if unit == "m/s^2" and name in ("g", "mg"):
        name += "_0"
    mismatch = ValueError(f"{given} cannot be converted to {unit or 'a plain number'}")
    if not _WANTED.fullmatch(unit := _IMPLIED_PRODUCT.sub("*", unit)):
        raise mismatch
    # For a unit that it cannot read, Pint raises errors of many kinds besides its own.
    try:
        quantity = registry.Quantity(number, "1" + name if name.startswith("/") else name)
        root = quantity.to_root_units().units
    except Exception as error:
        raise ValueError(f"{given!r} is not a known unit") from error
    with suppress(Exception):
        # Root units keep radians, which stops rad/s from passing for Hz.
        if root == registry.Quantity(1.0, unit).to_root_units().units:
            return float(quantity.m_as(unit))
    raise mismatch


def round_significant(value: float, digits: int) -> float:
    """Round a value to so many significant digits.

    A step that is chosen from measured values is rounded like this. A replay on another computer,
    whose last digits differ, then plans the same step.
    """
    return float(f"{value:.{digits}g}")


def format_quantity(value: float, unit: str, digits: int = 7) -> str:
    """Write an SI value as people read it: 189150 Hz as `189.15 kHz`."""
    scale, unit = display_unit(round_significant(value, digits), unit)
    return f"{round_significant(value * scale, digits):.{max(digits, 7)}g} {unit}".rstrip()


def format_estimate(value: float, error: float, unit: str) -> str:
    """Write a value and its error down to the error's second digit: `189145.61 ± 0.12 Hz`."""
    scale, unit = display_unit(min(max(abs(value), error), max(1e3 * error, unit == "Hz")), unit)
    value, error, power = value * scale, error * scale, 0
    if not 1e-3 <= (size := max(abs(value), error)) < 1e7 and not 1e-3 <= error < 1e3:
        power = math.floor(math.log10(size))
    value, error = value / 10.0**power, error / 10.0**power
    decimals = max(0, 1 - math.floor(math.log10(error)))
    both = f"{value:.{decimals}f} ± {error:.{decimals}f}"
    return f"{f'({both})e{power}' if power else both} {unit}".rstrip()


def display_unit(size: float, unit: str) -> tuple[float, str]:
    """Return a factor, and the unit in which people read a value of this size."""
    scale, unit = _CUSTOMARY.get(unit, (1.0, unit))
    if unit in _TAKES_PREFIX and size and math.isfinite(size):
        power = 3 * math.floor(math.log10(abs(size * scale)) / 3 + 1e-12)
        if power in _PREFIXES and not (unit == "s" and power > 0):
            return scale / 10.0**power, _PREFIXES[power] + unit
    return scale, unit


def format_duration(seconds: float) -> str:
    """Write a duration as a clock shows it: `1:05`, or `2:01:05`."""
    hours, rest = divmod(math.ceil(seconds), 3600)
    return f"{hours}:{rest // 60:02}:{rest % 60:02}" if hours else f"{rest // 60}:{rest % 60:02}"


def with_its_unit(value: object) -> object:
    """Refuses a bare number, for a field that people would not mean in SI units."""
    if value not in (0, "0") and not (
        isinstance(value, str) and value.strip()[-1:] not in "0123456789.,"
    ):
        raise ValueError("that needs a unit")
    return value


@dataclass(frozen=True)
class Unit:
    """A unit marks a declared field as a quantity, which then also takes text such as "5 mA".

    Parameters
    ----------
    symbol : str
        The SI unit in which the field holds its value.
    limit : str, optional
        The name of the set-up's limit that bounds the field.

    Examples
    --------
    >>> from typing import Annotated
    >>> class Heat(labctl.Experiment):
    ...     current: Annotated[float, labctl.Unit("A")] = 0.0
    >>> Heat(current="5 mA").current
    0.005
    """

    symbol: str
    limit: str | None = None

    def __get_pydantic_core_schema__(
        self, source: object, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        return core_schema.no_info_before_validator_function(self._read, handler(source))

    def _read(self, value: object) -> object:
        if isinstance(value, bool):
            raise ValueError("expected a number, not true or false")
        return parse_quantity(value, self.symbol) if isinstance(value, str) else value


Number = Annotated[float, Unit("")]
Fraction = Annotated[float, Unit("fraction")]
Volts = Annotated[float, Unit("V")]
Hertz = Annotated[float, Unit("Hz")]
Seconds = Annotated[float, Unit("s")]
Metres = Annotated[float, Unit("m")]
Kilograms = Annotated[float, Unit("kg")]
Pascals = Annotated[float, Unit("Pa")]
Kelvin = Annotated[float, Unit("K")]
Radians = Annotated[float, Unit("rad")]
Acceleration = Annotated[float, Unit("m/s^2")]

DriveVolts = Annotated[float, Unit("V", limit="drive")]
DriveHertz = Annotated[float, Unit("Hz", limit="frequency")]
BiasVolts = Annotated[float, Unit("V", limit="bias")]
ChamberPascals = Annotated[float, Unit("Pa", limit="pressure")]
ChamberKelvin = Annotated[float, Unit("K", limit="temperature")]
