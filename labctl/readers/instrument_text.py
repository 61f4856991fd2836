"""Reads the text files of LabVIEW (LVM), LabOne, QCoDeS, Nanonis and other instruments."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, pairwise, repeat

import numpy as np

from labctl.core.arrays import Floats
from labctl.core.errors import InputError

from .delimited_text import read_delimited
from .headings import TICKS, normal_unit, split_heading
from .number_parsing import Decimal
from .stacked_tables import read_stacked, stacked_texts
from .table import Column, Table, choose_part, number_columns

_NUMBER = r"([-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)(?![\d.])"
_AXIS_UNITS = re.compile(
    r"(?s)(?:Horizontal Units,|x-Unit;)(\w++).*(?:Vertical Units,|y-Unit;)(\w+)"
)
_LABONE_UNITS = {"frequency": "Hz", "grid": "", "x": "V", "y": "V", "r": "V", "phase": "rad"}
_LABONE_TRACE = re.compile(r"(?m)(?:^%.*\n\s*)+")
_LABONE_STREAM = re.compile(r"chunk[;,\t]timestamp[;,\t]")
_STREAM_UNITS = _LABONE_UNITS | {"timestamp": TICKS, "freq": "Hz", "auxin0": "V", "auxin1": "V"}
# The three comments hold the names, the labels and the number of points in each loop.
_QCODES = re.compile(r'# (.+)\n# (".*")\t*\n# \d[\d\t]*\n')
_ANALYSER = re.compile(r'(?m)^"?MEASURE PARAMETER: *([^"\t\n]*)')
_ANALYSER_TRACES = {
    f"{name.upper()} MAG PHASE ({angle.upper()})": [(name, unit), ("Phase", angle)]
    for name, unit in (("Impedance", "ohm"), ("Admittance", "S"))
    for angle in ("deg", "rad")
}
_NO_TABLE = re.compile(r'\s*(?:\{\s*"|\[\s*[\[{]|<[?!]?\w+[^>]*>\s*<)')
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
_HEADINGS = re.compile(r"(?m)^(X_Value.*)\n")
_HEADER_START = re.compile(r"(?m)^(?:Notes|Channels|Test_\w+|UUT_[\w/]+)[\t,]")


def read_text(text: str, part: str | None, decimal: Decimal | None) -> Table:
    if text.startswith("LabVIEW Measurement"):
        return read_lvm(text, part)
    if re.match(r"chunk[;,\t]timestamp[;,\t]size[;,\t]fieldname", text):
        return _labone_module(text)
    if text.startswith("% Module"):
        return _labone_plot(text, part)
    if _LABONE_STREAM.match(text):
        return _labone_stream(text)
    if found := _QCODES.match(text):
        return _qcodes_loop(found[1], found[2], text[found.end() :])
    start = text[:4096].rstrip("\0")
    if found := _ANALYSER.search(start):
        return _impedance_analyser(text, found[1].strip(), decimal)
    if _NO_TABLE.match(start) or len(_CONTROL.findall(start)) > max(2, len(start) / 50):
        raise InputError("labctl does not know its format. Export it as a table, such as CSV.")
    table, above = read_stacked(text, part, decimal)
    return _with_centre_frequency(_with_scope_time(table, "\n".join(above)))


def _qcodes_loop(names: str, labels: str, rows: str) -> Table:
    """Read a file of QCoDeS's older loops. Only a label can state a unit."""
    table, _ = read_delimited(f"{names}\n{rows}", "point")
    units = {
        name: split_heading(label.strip('"'))[1]
        for name, label in zip(names.split("\t"), labels.split("\t"), strict=False)
    }
    columns = [replace(c, unit=units.get(c.heading or c.name) or c.unit) for c in table.columns]
    return replace(table, columns=columns, format="QCoDeS")


def _impedance_analyser(text: str, parameter: str, decimal: Decimal | None) -> Table:
    """Read a Keysight 4294A's file, in which the traces A and B stand one below the other."""
    texts = stacked_texts(text, decimal)
    if len(texts) > 2 or len(texts) != text.count("TRACE: "):
        raise InputError("its traces do not have the same frequencies: is its end missing?")
    known = dict(zip("AB", _ANALYSER_TRACES.get(parameter, []), strict=False))
    columns, notes = list[Column](), list[str]()
    for each in texts:
        table, _ = read_delimited(each, decimal)
        axis, *parts = table.columns
        letter = each.partition("TRACE: ")[2][:1]
        if not parts or not all(c.is_numeric for c in table.columns):
            raise InputError(f"its trace {letter} is no table of numbers")
        if columns and not np.array_equal(columns[0].values, axis.values):
            raise InputError("its traces do not have the same frequencies: is its end missing?")
        name, unit = known.get(letter, (f"Trace {letter}", ""))
        values = parts[0].values + 1j * (parts[1].values if parts[1:] else 0)
        columns = columns or [replace(axis, unit="Hz" if axis.name == "Frequency" else axis.unit)]
        columns += number_columns(name, unit, values)
        notes += table.notes
    return Table(columns, "impedance analyser", notes)


def _labone_stream(text: str) -> Table:
    """Read LabOne's recorded samples. The file does not say how fast its clock ticks."""
    table, _ = read_delimited(text, "point")
    columns = [replace(c, unit=_STREAM_UNITS.get(c.name.lower(), c.unit)) for c in table.columns]
    return replace(table, columns=columns, format="LabOne")


def _labone_module(text: str) -> Table:
    """Read a LabOne module's file, which has a row for each field of each sweep."""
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
    """Read a LabOne plot, which has a block for each trace. Traces with one axis are joined."""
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
    """Add an oscilloscope's time axis. Rigol numbers its samples, and others give only the step."""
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
    """Add the frequency to a Nanonis sweep, which gives only a centre and a shift."""
    by_name = {column.name.lower(): column for column in table.columns}
    shift, centre = by_name.get("frequency shift"), by_name.get("center frequency")
    if not (shift and centre and shift.is_numeric and centre.is_numeric):
        return table
    frequency = Column("Frequency", centre.unit, shift.values + centre.values)
    return replace(table, columns=[*table.columns, frequency], format="Nanonis")


@dataclass(frozen=True)
class _Segment:
    number: int
    header: dict[str, list[str]]
    headings: str
    rows: str

    def first(self, key: str) -> str:
        """Return the header's entry for the first channel."""
        return next(filter(None, self.header.get(key, [])), "")

    @property
    def stamp(self) -> np.datetime64:
        """Return the date and time at which the segment began, or raise ValueError."""
        date, time = self.first("Date").replace("/", "-"), self.first("Time").replace(",", ".")
        return np.datetime64(f"{date}T{time[:18]}", "ns")

    def axis(self, key: str) -> float:
        try:
            value = float(self.first(key).replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f"its segment {self.number} has no X values, and no number as {key}")
        return value


def read_lvm(text: str, part: str | None) -> Table:
    """Read an LVM file. Segments with the same channels and units are joined into one table."""
    separator = "," if re.search(r"(?m)^Separator.Comma", text[:10_000]) else "\t"
    alike: dict[tuple[str, ...], list[_Segment]] = {}
    for each in _segments(text, separator):
        units = filter(None, each.header.get("Y_Unit_Label", []))
        alike.setdefault((each.headings, each.first("X_Dimension"), *units), []).append(each)
    parts = {f"segment {segments[0].number}": segments for segments in alike.values()}
    if not parts:
        raise InputError("it is a LabVIEW file without channels")
    largest = max(parts, key=lambda name: sum(len(each.rows) for each in parts[name]))
    name, notes = choose_part(list(parts), part, largest)
    table = _joined(parts[name], separator)
    table = replace(table, format="LabVIEW LVM", notes=notes + table.notes)
    return replace(table, part=name, parts=list(parts)) if len(parts) > 1 or part else table


def _segments(text: str, separator: str) -> list[_Segment]:
    """Split an LVM file into segments. Its counts of samples are often wrong, so none is used."""
    pieces = _HEADINGS.split(text)
    # Between two rows of headings lie the rows of one segment, and then the header of the next.
    between = [
        (piece[: start.start()], piece[start.start() :])
        if (start := _HEADER_START.search(piece))
        else (piece, "")
        for piece in pieces[::2]
    ]
    segments: list[_Segment] = []
    for headings, ((_, above), (rows, _)) in zip(pieces[1::2], pairwise(between), strict=True):
        lines = (line.split(separator) for line in above.split("\n"))
        header = {key: cells for key, *cells in lines}
        segments.append(_Segment(len(segments) + 1, header, headings, rows))
    return segments


def _joined(segments: list[_Segment], separator: str) -> Table:
    first, bodies = segments[0], [each.rows for each in segments]
    has_axis = any(re.search(r"(?m)^[-+.\d]", rows) for rows in bodies)
    if not has_axis:
        # The empty first cell carries each row's segment through the reader, which may drop rows.
        empty_cell = re.compile(rf"(?m)^(?={separator}[\t ,]*[^\s,])")
        bodies = [empty_cell.sub(f"{n}e0", rows) for n, rows in enumerate(bodies)]
    text = "".join([first.headings, "\n", *bodies])
    del bodies
    comma = separator == "\t" and re.search(r"(?m)(?:^|\t)-?\d+,\d", text[:100_000])
    table, _ = read_delimited(text, "comma" if comma else "point")
    is_spectrum = first.first("X_Dimension").lower() == "frequency"
    name, axis_unit = ("Frequency", "Hz") if is_spectrum else ("Time", "s")
    units = ["", *first.header.get("Y_Unit_Label", []), *[""] * len(table.columns)]
    columns = [
        replace(column, name=name, unit=axis_unit)
        if column.name == "X_Value"
        else replace(column, unit=column.unit or normal_unit(unit))
        for column, unit in zip(table.columns, units, strict=False)
    ]
    if has_axis:
        return replace(table, columns=columns)
    owners = columns[0].values
    if not (columns[0].is_numeric and np.isin(owners, range(len(segments))).all()):
        raise InputError("some of its rows do not start with the empty cell for X_Value")
    axis = _axis(segments, owners.astype(int))
    notes = list(table.notes)
    if (np.diff(axis)[np.diff(owners) > 0] <= 0).any():
        notes.append(f"Its segments overlap in {name.lower()}, as their own X0 and Delta_X say.")
    return replace(table, columns=[replace(columns[0], values=axis), *columns[1:]], notes=notes)


def _axis(segments: list[_Segment], owners: np.ndarray) -> Floats:
    starts, steps = np.array([(each.axis("X0"), each.axis("Delta_X")) for each in segments]).T
    if segments[0].first("X_Dimension").lower() in ("time", "") and not np.ptp(starts):
        # X0 then counts from each segment's own Date and Time, where it has those.
        with suppress(ValueError):
            stamps = [each.stamp for each in segments]
            starts = starts + (np.array(stamps) - stamps[0]) / np.timedelta64(1, "s")
    places = np.arange(len(owners)) - np.searchsorted(owners, owners)
    return np.asarray(starts[owners] + steps[owners] * places)
