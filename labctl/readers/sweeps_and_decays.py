"""Turns a table into a sweep or a decay in SI units."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Floats
from labctl.core.errors import InputError
from labctl.core.units import parse_quantity

from .column_roles import (
    LINEAR,
    POWER,
    amplitudes,
    ask_for_columns,
    candidates,
    decibels_in_name,
    is_named_power,
    measured,
    seems_a_power,
    stated_roles,
)
from .headings import TICKS
from .table import Column, Table

# SCPI instruments write 9.9e37 for an overflow, and 9.91e37 for no reading.
_OVERFLOW = 9.8e37
_FEWEST_ROWS_OF_A_SETTING = 10
_DETUNING = re.compile(r"(?i)detun|offset|shift|delta|^[dδΔ]_?f(?![a-z])")
_IMPEDANCE = re.compile(r"(?i)impedance|(?<![a-z])z(?![a-z])")
_RATIO = re.compile(r"(?i)(?<![a-z])(?:s\d\d|gain)")
_SWEEP_EXAMPLE = "frequency=1:kHz,x=2,y=3 or frequency=1,amplitude=2:dB,phase=3:deg"


@dataclass
class Measurement:
    axis: Floats
    """The axis is in hertz or in seconds."""
    values: NDArray[Any]
    """The values are complex if the file has the phase."""
    unit: str
    drive: Floats | None = None
    is_magnitude: bool = False
    columns: str = ""
    """This names the columns that were used, in the form of `--columns`."""
    notes: list[str] = field(default_factory=list)
    doubt: str = ""
    """The user is told this if the data does not fit."""


def as_sweep(table: Table, columns: str, centre: float | None = None) -> Measurement:
    """Read a table as a sweep. `centre` is the frequency from which the axis is measured."""
    chooser = _Chooser(table, columns, _SWEEP_EXAMPLE)
    axis = chooser.axis("frequency")
    if centre is None and _DETUNING.search(axis.name):
        reason = f"{axis.name} is measured from a centre, which Q needs. Give it, or 0 for none"
        raise InputError(fields={"centre": reason})
    chooser.drive()
    chooser.response("amplitude")
    unit = axis.unit or chooser.assume(axis, "Hz")
    hertz = axis.values * (1 / math.tau if unit == "rad/s" else _factor(axis, unit, "Hz"))
    data = chooser.measurement(hertz + (centre or 0), is_sweep=True)
    # An impedance of zero has no inverse.
    with np.errstate(all="ignore"):
        return _whole_rows(chooser.as_response_to_drive(data))


def as_decay(table: Table, columns: str) -> Measurement:
    chooser = _Chooser(table, columns, "time=1:ms,signal=2")
    axis = chooser.axis("time")
    chooser.response("signal")
    # No time is in siemens.
    unit = axis.unit.replace("S", "s") or chooser.assume(axis, "s")
    seconds = _seconds(axis, unit)
    return chooser.measurement(seconds, is_sweep=False)


def _seconds(time: Column, unit: str) -> Floats:
    """Convert a time to seconds. For clock ticks, the clock's rate stands in place of the unit."""
    if unit == TICKS:
        reason = (
            f"{time.name} counts clock ticks, and the file does not say how fast. Give the clock's "
            f"rate, as in --columns time={time.name}:60MHz. It is 60MHz for an MFLI, 210MHz for "
            "an HF2LI and 1.8GHz for a UHFLI"
        )
        raise InputError(fields={"columns": reason})
    with suppress(ValueError):
        if unit.endswith("Hz") and (rate := parse_quantity(unit, "Hz")) > 0:
            return np.asarray((time.values - np.nanmin(time.values)) / rate)
    return np.asarray(time.values * _factor(time, unit, "s"))


class _Chooser:
    def __init__(self, table: Table, columns: str, example: str) -> None:
        self._table, self._example = table, example
        self._roles = stated_roles(table, columns)
        self._free_choice = not self._roles.keys() & {"x", "y", "amplitude", "signal"}
        self._notes = list(table.notes)

    def look_for(self, role: str) -> Column | None:
        if role not in self._roles and self._free_choice:
            found = candidates(self._table, role, list(self._roles.values()))
            # Of a network's parameters, the transmission.
            through = [column for column in found if "S21" in column.name.upper()]
            if len(found := through or found) == 1:
                self._roles[role] = found[0]
        return self._roles.get(role)

    def drive(self) -> None:
        """Find the drive. A power that only steps between a few levels is the source's."""
        if not self.look_for("drive") and self._free_choice:
            powers = filter(is_named_power, measured(self._table))
            if len(sources := [column for column in powers if _is_setting(column.values)]) == 1:
                self._roles["drive"] = sources[0]

    def axis(self, role: str) -> Column:
        if role not in self._roles:
            found = candidates(self._table, role, list(self._roles.values()))
            full = measured(self._table)
            if not found and len(full) == 2 and _is_stepped(full[0].values):
                found = full[:1]
                self._notes.append(f"The first column was taken as the {role}.")
            if not found or not all(_are_alike(column, found[0]) for column in found[1:]):
                raise self._ask(f"no one column is clearly the {role}")
            self._roles[role] = found[0]
        return _without_overflows(self._roles[role])

    def response(self, lone_role: str) -> None:
        roles, before = self._roles, dict(self._roles)
        if all([self.look_for("x"), self.look_for("y")]):
            return
        if not self._free_choice and roles.keys() & {"x", "y"}:
            raise self._ask("x and y go together")
        self._roles = roles = before
        self.look_for("phase")
        if not (roles.get("signal") or self.look_for("amplitude")):
            used = [column.values for column in roles.values()]
            rest = [c for c in measured(self._table) if not any(c.values is v for v in used)]
            rest = [c for c in rest if np.nanmin(c.values) < np.nanmax(c.values)]
            if len(rest) != 1:
                raise self._ask("no one column is clearly the response")
            lone = lone_role == "amplitude" and "phase" not in roles
            if lone and rest[0] in candidates(self._table, "x"):
                raise self._ask(f"{rest[0].name} looks like x, and there is no y to go with it")
            roles[lone_role] = rest[0]
        elif self._free_choice and is_named_power(power := roles["amplitude"]):
            # It may be the source's.
            rivals = candidates(self._table, "amplitude", list(roles.values()))
            if rivals:
                raise self._ask(f"either {power.name} or {rivals[0].name} may be the response")

    def _ask(self, why: str) -> InputError:
        return ask_for_columns(self._table, why, self._example)

    def assume(self, column: Column, unit: str) -> str:
        self._notes.append(f"{column.name} has no unit, and was taken to be in {unit}.")
        return unit

    def measurement(self, axis: Floats, is_sweep: bool) -> Measurement:
        roles = {role: _without_overflows(column) for role, column in self._roles.items()}
        if empty := [column.name for column in roles.values() if not column.filled]:
            raise self._ask(f"{empty[0]} holds no value")
        doubt = ""
        if "x" in roles:
            (x, unit, _), (y, _, _) = amplitudes(roles["x"]), amplitudes(roles["y"])
            values, is_magnitude = x + 1j * y, False
        else:
            role = "amplitude" if "amplitude" in roles else "signal"
            is_magnitude = is_sweep or "phase" in roles
            column = self._with_scale(role, roles[role], is_magnitude)
            values, unit, was_power = amplitudes(column)
            is_magnitude |= was_power
            if "phase" in roles:
                values, is_magnitude = values * np.exp(1j * self._radians(roles["phase"])), False
            if not column.unit:
                doubt = (
                    f"{column.name} has no unit, and was taken as linear. If it is not, say "
                    f"--columns {role}={column.name}:dB or :{POWER}."
                )
        drive = None
        if "drive" in roles:
            drive = amplitudes(self._with_scale("drive", roles["drive"], False)).values
        used = ",".join(f"{role}={column.name}" for role, column in roles.items())
        return _whole_rows(
            Measurement(axis, values, unit, drive, is_magnitude, used, self._notes, doubt)
        )

    def as_response_to_drive(self, data: Measurement) -> Measurement:
        """Convert the data to a quantity that grows with the drive and peaks at the resonance."""
        column = self._roles.get("x") or self._roles.get("amplitude") or self._roles["signal"]
        if re.search("(?i)ohm|Ω", column.unit) and _IMPEDANCE.search(column.name):
            data.notes.append(
                f"{column.name} is an impedance, whose peak is the antiresonance, so its inverse "
                f"was fitted. To fit it as it is, give its unit in --columns as :{LINEAR}."
            )
            return replace(data, values=1 / data.values, unit=f"1/{data.unit}")
        is_ratio = _RATIO.search(column.name) and not data.unit and column.unit != LINEAR
        if is_ratio and data.drive is not None and np.ptp(data.drive):
            data.notes.append(f"{column.name} is a ratio, and was multiplied by the drive.")
            return replace(data, values=data.values * np.abs(data.drive))
        return data

    def _with_scale(self, role: str, column: Column, is_magnitude: bool) -> Column:
        """Give a column the unit that its name or its values imply, if it states none."""
        if not column.unit:
            values = column.values
            is_negative = np.nanmedian(values) < 0 if is_magnitude else _falls_below_zero(values)
            if unit := decibels_in_name(column) or ("dB" if is_negative else ""):
                return replace(column, unit=self.assume(column, unit))
        if seems_a_power(column):
            self._notes.append(
                f"{column.name} was taken as a power, and its square root was used. If it is "
                f"none, say --columns {role}={column.name}:{LINEAR}."
            )
            return replace(column, unit=POWER)
        return column

    def _radians(self, phase: Column) -> Floats:
        unit = phase.unit
        if not unit:
            if (largest := np.nanmax(np.abs(phase.values))) < 2 * math.tau and np.ptp(
                phase.values
            ) < 1:
                raise ask_for_columns(
                    self._table, "the phase has no unit", f"phase={phase.name}:deg"
                )
            unit = self.assume(phase, "deg" if largest > 2 * math.tau else "rad")
        return np.asarray(phase.values * _factor(phase, unit, "rad"))


def _whole_rows(data: Measurement) -> Measurement:
    axis, values, drive = data.axis, data.values, data.drive
    whole = np.isfinite(axis) & np.isfinite(values) & (drive is None or np.isfinite(drive))
    if whole.all():
        return data
    if not whole.any():
        raise InputError(fields={"columns": f"no row has a value in each of {data.columns}"})
    data.notes.append(f"{(~whole).sum()} of {len(whole)} rows lack a value, and were left out.")
    drive = None if drive is None else drive[whole]
    return replace(data, axis=axis[whole], values=values[whole], drive=drive)


def _are_alike(one: Column, other: Column) -> bool:
    return np.array_equal(one.values, other.values, equal_nan=True)


def _is_stepped(values: Floats) -> bool:
    """Tell whether the values mostly keep their direction, as an axis does."""
    steps = np.sign(np.diff(values[np.isfinite(values)]))
    return len(steps) > 1 and bool(np.mean(steps[1:] == steps[:-1]) > 0.8)


def _factor(column: Column, unit: str, wanted: str) -> float:
    try:
        return parse_quantity(f"1 {unit}", wanted)
    except ValueError as error:
        raise InputError(fields={"columns": f"{column.name}: {error}"}) from None


def _is_setting(values: Floats) -> bool:
    counts = np.unique(values[np.isfinite(values)], return_counts=True)[1]
    return bool(counts.min() >= _FEWEST_ROWS_OF_A_SETTING)


def _falls_below_zero(values: Floats) -> bool:
    """Tell whether values fall as a decay in dB does. A linear decay ends near zero instead."""
    values = values[np.isfinite(values)]
    means = [part.mean() for part in np.array_split(values, min(20, len(values)))]
    fall = max(means) - means[-1]
    return bool(fall > max(1, 0.3 * np.ptp(values)) and means[-1] < -0.5 * fall)


def _without_overflows(column: Column) -> Column:
    overflows = np.abs(column.values) > _OVERFLOW
    if not overflows.any():
        return column
    return replace(column, values=np.where(overflows, np.nan, column.values))
