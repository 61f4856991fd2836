"""LabVIEW's LVM text: segments of rows, each under a header that says what its rows are."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from labctl.core.arrays import Floats
from labctl.core.errors import InputError

from .delimited import read_delimited
from .headings import normal_unit
from .table import Table, choose_part

_HEADINGS = re.compile(r"(?m)^(X_Value.*)\n")
_HEADER_START = re.compile(r"(?m)^(?:Notes|Channels|Test_\w+|UUT_[\w/]+)[\t,]")


@dataclass(frozen=True)
class _Segment:
    number: int
    header: dict[str, list[str]]
    headings: str
    rows: str

    def first(self, key: str) -> str:
        """The header's entry for the first channel."""
        return next(filter(None, self.header.get(key, [])), "")

    @property
    def stamp(self) -> np.datetime64:
        """Raises ValueError."""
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
    """Segments with the same channels and units are joined, and the others are further parts."""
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
    """Its counts of samples are often wrong, so only the rows themselves are trusted."""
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
