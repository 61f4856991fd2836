"""What LabOne, Nanonis and oscilloscopes add to delimited text."""

import re
from dataclasses import replace
from itertools import chain, pairwise, repeat

import numpy as np

from labctl.core.errors import InputError

from .cells import Decimal
from .delimited import read_delimited
from .lvm import read_lvm
from .table import Column, Table, choose_part

_NUMBER = r"([-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)(?![\d.])"
_AXIS_UNITS = re.compile(
    r"(?s)(?:Horizontal Units,|x-Unit;)(\w++).*(?:Vertical Units,|y-Unit;)(\w+)"
)
_LABONE_UNITS = {"frequency": "Hz", "grid": "", "x": "V", "y": "V", "r": "V", "phase": "rad"}
_LABONE_TRACE = re.compile(r"(?m)(?:^%.*\n\s*)+")


def read_text(text: str, part: str | None, decimal: Decimal | None) -> Table:
    if text.startswith("LabVIEW Measurement"):
        return read_lvm(text, part)
    if re.match(r"chunk[;,\t]timestamp[;,\t]size[;,\t]fieldname", text):
        return _labone_module(text)
    if text.startswith("% Module"):
        return _labone_plot(text, part)
    table, above = read_delimited(text, decimal)
    return _with_centre_frequency(_with_scope_time(table, "\n".join(above)))


def _labone_module(text: str) -> Table:
    """A row for each field of each sweep."""
    separator, fields = text[len("chunk")], dict[str, list[float]]()
    for number, line in enumerate(text.split("\n")[1:], 2):
        if not line.strip():
            continue
        try:
            _, _, _, name, *cells = line.rstrip(f"{separator} ").split(separator)
            # An empty cell keeps its place, so that the fields stay in step.
            values = [float(cell.strip() or "nan") for cell in cells]
        except ValueError:
            raise InputError(f"line {number} is not a LabOne field with its numbers") from None
        fields.setdefault(name, []).extend(values)
    rows = max(map(len, fields.values()), default=0)
    columns = [
        Column(name, _LABONE_UNITS.get(name, ""), np.array(values))
        for name, values in fields.items()
        if len(values) == rows
    ]
    return Table(columns, "LabOne")


def _labone_plot(text: str, part: str | None) -> Table:
    """A block for each trace. Those with the same axis are put side by side."""
    starts = [found.start() for found in _LABONE_TRACE.finditer(text)]
    blocks = (text[start:end] for start, end in pairwise([*starts, len(text)]))
    tables: list[Table] = []
    for block in filter(lambda block: re.search(r"(?m)^\s*[-+\d]", block), blocks):
        table, _ = read_delimited(block, "point")
        if tables and np.array_equal(tables[-1].columns[0].values, table.columns[0].values):
            tables[-1].columns.extend(table.columns[1:])
        else:
            tables.append(table)
    if not (names := [f"trace {n + 1}" for n in range(len(tables))]):
        raise InputError("it holds no table of numbers")
    name, notes = choose_part(names, part, names[0])
    return replace(tables[names.index(name)], format="LabOne", notes=notes, part=name, parts=names)


def _with_scope_time(table: Table, header: str) -> Table:
    """Rigol numbers its samples, and others give only the step."""
    timing = re.search(rf"Start,Increment,*\s*\nSequence,.*?,{_NUMBER},{_NUMBER},*\s*$", header)
    if timing and table.columns[0].is_numeric:
        index, *channels = table.columns
        time = Column("Time", "s", float(timing[1]) + float(timing[2]) * index.values)
        return replace(table, columns=[time, *channels])
    if found := _AXIS_UNITS.search(header):
        units = chain(found.groups(), repeat(found[2]))
        columns = [replace(column, unit=column.unit or next(units)) for column in table.columns]
        table = replace(table, columns=columns)
    if any(column.unit.endswith("s") or "time" in column.name.lower() for column in table.columns):
        return table
    step = re.search(rf"(?i)\b(?:tInc|sample interval|dt)\W+?(?:\w+:)?{_NUMBER}", header)
    start = re.search(rf"\bt0\s*=\s*{_NUMBER}", header)
    is_ramp = any(c.is_numeric and (np.diff(c.values[:100]) > 0).all() for c in table.columns)
    if step and not is_ramp:
        return table.with_time(float(start[1]) if start else 0.0, float(step[1]))
    return table


def _with_centre_frequency(table: Table) -> Table:
    """Nanonis sweeps a shift about a centre."""
    by_name = {column.name.lower(): column for column in table.columns}
    shift, centre = by_name.get("frequency shift"), by_name.get("center frequency")
    if not (shift and centre and shift.is_numeric and centre.is_numeric):
        return table
    frequency = Column("Frequency", centre.unit, shift.values + centre.values)
    return replace(table, columns=[*table.columns, frequency], format="Nanonis")
