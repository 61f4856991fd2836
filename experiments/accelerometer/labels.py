"""Chooses the targets among a table's columns."""

from contextlib import suppress

import numpy as np

from labctl import InputError
from labctl.core.arrays import Floats
from labctl.devices.accelerometer.model import TARGET_UNITS
from labctl.readers import Column, Table, naming_column, place_columns
from labctl.readers.headings import means, plain

from .lot import HEADING, SUFFIXES, part_schema
from .part_tables import numbers

_MOST_TARGETS = 64
_SI_UNITS = ("m", "Hz", "kg", "s", "V", "F", "Pa", "N/m", "N*s/m")


def choose_labels(
    columns: list[Column], wanted: list[str]
) -> tuple[dict[str, str], Floats, list[str]]:
    """The targets with their units, their values, and what was left out."""
    heading = [naming_column(columns), *place_columns(columns)]
    heading += [each for each in columns if means(each.name, "part")]
    chosen = [_named(columns, name) for name in wanted] or [
        each
        for each in columns
        if each.is_numeric and not (each in heading or each.is_identifier or each.is_group)
    ]
    varied = [
        each for each in chosen if len(np.unique(numbers(each)[np.isfinite(each.values)])) > 1
    ]
    told = [
        f"{each.name} never varies, so it is no target." for each in chosen if each not in varied
    ]
    if unused := [each.name for each in columns if each not in chosen and each not in heading]:
        told.append(f"Not learned: {', '.join(unused[:12])}{' and more' * len(unused[12:13])}.")
    if not 1 <= len(varied) <= _MOST_TARGETS:
        reason = f"{len(varied)} columns of labels vary, and 1 to {_MOST_TARGETS} are needed"
        raise InputError(fields={"targets": f"{reason}: name them, or give a file of labels"})
    targets = {plain(each.name): _unit_for(each) for each in varied}
    if len(part_schema(targets)) < len(HEADING) + len(SUFFIXES) * len(varied) or "" in targets:
        taken = ", ".join(HEADING)
        raise InputError(fields={"targets": f"each needs a heading of its own, other than {taken}"})
    values = [numbers(each, unit) for each, unit in zip(varied, targets.values(), strict=True)]
    return targets, np.column_stack(values), told


def _named(columns: list[Column], name: str) -> Column:
    table = Table(columns)
    if (column := table.find(f"column {name}") or table.find(name)) is None:
        known = ", ".join(each.name for each in columns[:20]) or "only samples"
        raise InputError(fields={"targets": f"there is no column {name!r}; the file has {known}"})
    return column


def _unit_for(column: Column) -> str:
    """The SI unit, where there is one for the column's."""
    name, size = plain(column.name), np.nanmax(np.abs(column.values))
    if not column.unit:
        # Only a size that no other unit gives shows that the numbers are SI already.
        unit = TARGET_UNITS.get(name, "")
        return unit if (size > 300 if unit == "Hz" else size < 1e-3) else ""
    if column.unit in ("g", "mg") and "mass" not in name:
        return "m/s^2"
    for unit in _SI_UNITS:
        with suppress(InputError):
            numbers(column, unit)
            return unit
    return column.unit
