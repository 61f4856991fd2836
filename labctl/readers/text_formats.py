"""What LabVIEW, LabOne, Nanonis and oscilloscopes add to delimited text."""

import re
from dataclasses import replace
from itertools import chain, repeat

import numpy as np

from labctl.core.errors import InputError

from .cells import Decimal
from .delimited import read_delimited
from .headings import normal_unit
from .table import Column, Table, choose_part

_NUMBER = r"([-+]?\d[\d.]*(?:[eE][-+]?\d+)?)"
_LVM_SEGMENT_HEADER = re.compile(r"(?ms)^(?:Notes|Channels)[\t,].*?^X_Value[^\n]*\n")
_AXIS_UNITS = re.compile(
    r"(?s)(?:Horizontal Units,|x-Unit;)(\w+).*(?:Vertical Units,|y-Unit;)(\w+)"
)
_LABONE_UNITS = {"frequency": "Hz", "grid": "", "x": "V", "y": "V", "r": "V", "phase": "rad"}
_LABONE_TRACE = re.compile(r"(?m)(?:^%.*\n\s*)+")


def read_text(text: str, part: str | None, decimal: Decimal | None) -> Table:
    if text.startswith("LabVIEW Measurement"):
        return _lvm(text)
    if re.match(r"chunk[;,\t]timestamp[;,\t]size[;,\t]fieldname", text):
        return _labone_module(text)
    if text.startswith("% Module"):
        return _labone_plot(text, part)
    table, above = read_delimited(text, decimal)
    return _with_centre_frequency(_with_scope_time(table, "\n".join(above)))


def _lvm(text: str) -> Table:
    """Its counts of samples are often wrong, so only the rows themselves are trusted."""
    if not (first := _LVM_SEGMENT_HEADER.search(text)):
        raise InputError("it is a LabVIEW file without channels")
    separator = "," if re.search(r"(?m)^Separator.Comma", text[: first.start()]) else "\t"
    lines = [line.split(separator) for line in first[0].splitlines()]
    header, names = {cells[0]: cells[1:] for cells in lines}, lines[-1]
    body = _LVM_SEGMENT_HEADER.sub("", text[first.end() :])
    comma = separator == "\t" and re.search(r"(?m)(?:^|\t)-?\d+,\d", body[:10_000])
    table, _ = read_delimited(separator.join(names) + "\n" + body, "comma" if comma else "point")
    units = ["s", *header.get("Y_Unit_Label", []), *[""] * len(names)]
    columns = [
        replace(column, name="Time", unit="s")
        if column.name == "X_Value"
        else replace(column, unit=column.unit or normal_unit(unit))
        for column, unit in zip(table.columns, units, strict=False)
    ]
    if header.get("X_Dimension", ["Time"])[0].lower() == "frequency":
        columns[0] = replace(columns[0], name="Frequency", unit="Hz")
    if not columns[0].filled:
        start, step = (float(header[key][0].replace(",", ".")) for key in ("X0", "Delta_X"))
        columns[0] = replace(columns[0], values=start + step * np.arange(table.rows))
    return replace(table, columns=columns, format="LabVIEW LVM")


def _labone_module(text: str) -> Table:
    """A row for each field of each sweep."""
    separator, fields = text[len("chunk")], dict[str, list[float]]()
    for line in filter(str.strip, text.split("\n")[1:]):
        _, _, _, name, *cells = line.split(separator)
        fields.setdefault(name, []).extend(float(cell) for cell in cells if cell.strip())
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
    blocks = (text[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True))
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
    if timing:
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
