"""A table as a sweep or a decay, in SI units."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Floats
from labctl.core.errors import InputError
from labctl.core.units import parse_quantity

from .roles import ask_for_columns, candidates, measured, stated_roles
from .table import Column, Table

# Volts rms at 0 dB. dBm is into 50 ohm.
_DECIBELS = {"dbm": math.sqrt(0.05), "dbv": 1.0, "dbuv": 1e-6, "dbµv": 1e-6, "dbmv": 1e-3}
_PREFIXED = re.compile(r"([pnuµμmk]?)(V|m|A|W|S)(rms|pp|pk|p)?(\^?2|²)?(/Hz)?")
_SWEEP_EXAMPLE = "frequency=1:kHz,x=2,y=3 or frequency=1,amplitude=2:dB,phase=3:deg"


@dataclass
class Measurement:
    axis: Floats
    """Hertz or seconds."""
    values: NDArray[Any]
    """Complex where the file has the phase."""
    unit: str
    drive: Floats | None = None
    is_magnitude: bool = False
    columns: str = ""
    """What was used, as `--columns` would say it."""
    notes: list[str] = field(default_factory=list)


def as_sweep(table: Table, columns: str) -> Measurement:
    chooser = _Chooser(table, columns, _SWEEP_EXAMPLE)
    axis = chooser.axis("frequency")
    chooser.look_for("drive")
    chooser.response("amplitude")
    unit = axis.unit or chooser.assume(axis, "Hz")
    hertz = axis.values * (1 / math.tau if unit == "rad/s" else _factor(axis, unit, "Hz"))
    return chooser.measurement(hertz, always_magnitude=True)


def as_decay(table: Table, columns: str) -> Measurement:
    chooser = _Chooser(table, columns, "time=1:ms,signal=2")
    axis = chooser.axis("time")
    chooser.response("signal")
    # No time is in siemens.
    unit = axis.unit.replace("S", "s") or chooser.assume(axis, "s")
    seconds = axis.values * _factor(axis, unit, "s")
    return chooser.measurement(seconds, always_magnitude=False)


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
        return self._roles[role]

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

    def _ask(self, why: str) -> InputError:
        return ask_for_columns(self._table, why, self._example)

    def assume(self, column: Column, unit: str) -> str:
        self._notes.append(f"{column.name} has no unit, and was taken to be in {unit}.")
        return unit

    def measurement(self, axis: Floats, always_magnitude: bool) -> Measurement:
        roles = self._roles
        if "x" in roles:
            (x, unit, _), (y, _, _) = _linear(roles["x"]), _linear(roles["y"])
            values, is_magnitude = x + 1j * y, False
        else:
            column = roles.get("amplitude") or roles["signal"]
            is_magnitude = always_magnitude or "phase" in roles
            if is_magnitude and not column.unit and np.nanmedian(column.values) < 0:
                column = Column(column.name, self.assume(column, "dB"), column.values)
            values, unit, was_power = _linear(column)
            is_magnitude |= was_power
            if "phase" in roles:
                values, is_magnitude = values * np.exp(1j * self._radians(roles["phase"])), False
        drive = _linear(roles["drive"])[0] if "drive" in roles else None
        whole = np.isfinite(axis) & np.isfinite(values) & (drive is None or np.isfinite(drive))
        if not whole.all():
            self._notes.append(
                f"{(~whole).sum()} of {len(whole)} rows lack a value, and were left out."
            )
            axis, values, drive = (
                axis[whole],
                values[whole],
                None if drive is None else drive[whole],
            )
        used = ",".join(f"{role}={column.name}" for role, column in roles.items())
        return Measurement(axis, values, unit, drive, is_magnitude, used, self._notes)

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


def _are_alike(one: Column, other: Column) -> bool:
    return np.array_equal(one.values, other.values, equal_nan=True)


def _is_stepped(values: Floats) -> bool:
    """Whether it mostly keeps its direction, as an axis does."""
    steps = np.sign(np.diff(values[np.isfinite(values)]))
    return len(steps) > 1 and bool(np.mean(steps[1:] == steps[:-1]) > 0.8)


def _factor(column: Column, unit: str, wanted: str) -> float:
    try:
        return parse_quantity(f"1 {unit}", wanted)
    except ValueError as error:
        raise InputError(fields={"columns": f"{column.name}: {error}"}) from None


def _linear(column: Column) -> tuple[Floats, str, bool]:
    """Amplitudes, their unit without a prefix, and whether they came from a power."""
    unit, values = column.unit, column.values
    if unit.lower().startswith("db"):
        reference = _DECIBELS.get(unit.lower())
        return (reference or 1) * 10 ** (values / 20), "V" if reference else "", True
    if not (found := _PREFIXED.fullmatch(unit)):
        return values, unit, False
    prefix, base, _, squared, _ = found.groups()
    scale = 10.0 ** {"p": -12, "n": -9, "m": -3, "k": 3, "": 0}.get(prefix, -6)
    if base == "W":
        return np.sqrt(values.clip(0) * scale), "W^0.5", True
    return scale * (np.sqrt(values.clip(0)) if squared else values), base, bool(squared)
