"""Reads CSV and other delimited text: first its separator and headings, and then its rows."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from labctl.core.errors import InputError

from .headings import is_unit, means, normal_unit, split_heading
from .number_parsing import (
    ERROR_CELL,
    MISSING,
    NUMBER,
    Decimal,
    complex_columns,
    decimal_of,
    is_number,
    text_array,
    to_column,
)
from .table import Column, Table, check_size

if TYPE_CHECKING:
    import pandas as pd

SPACES = " "
_HEAD_CHARACTERS = 1 << 20
_HEAD_LINES = 2000
_CELLS_FOR_DECIMAL = 10_000
_LONG_TEXT = 10_000_000
# As text has a plain count, and as a spreadsheet's number comes here.
_COUNT = re.compile(r"(0|[1-9]\d{0,14}|\d\.\d{16}e[-+]\d+)?")
# In a column of text, None or NA may be a category.
_NEVER_WORDS = MISSING - {"none", "na"} | {"NaN", "-nan", "#N/A", "N/A", "1.#QNAN", "-1.#IND"}
# A spreadsheet quotes a cell that has a line break, as headings often do.
_QUOTED = re.compile(r'(?<![^,;\t\n])"(?:[^"]|""){0,1000}"(?![^,;\t\n])')
# Unlike an empty row, one of NaN is a measurement, and the rows after it must keep their places.
_ALL_NAN = "measured"
_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", SPACES: "spaces"}
Heading = tuple[str, str, str]
_COMMENT = re.compile(rf"^\s*(?!{ERROR_CELL})(?:[#%!*]+|//)\s*")
_RULE = re.compile(r"[-=_*+|\s,;]*")
_IN_BRACKETS = r"[(\[][^)\]]{0,100}+[)\]]"
_SAMPLE_LINES = 200


@dataclass(frozen=True)
class Layout:
    separator: str
    first: int
    """This is the line of the first row of data, counted from 0."""
    width: int
    numeric: frozenset[int]
    digits: int
    """This counts the digits in the sample that this layout reads as parts of numbers."""
    wholly_numeric: bool


def read_delimited(text: str, decimal: Decimal | None) -> tuple[Table, list[str]]:
    """Return the table, and the lines above its data."""
    if any(line.count('"') % 2 for line in text[:_HEAD_CHARACTERS].split("\n", _HEAD_LINES)[:-1]):
        text = _QUOTED.sub(lambda cell: cell[0].replace("\n", " "), text)
    lines = text[:_HEAD_CHARACTERS].split("\n")
    lines = lines[: min(_HEAD_LINES, max(1, len(lines) - (len(text) > _HEAD_CHARACTERS)))]
    layout = find_layout(lines)
    while layout.first and set(split(lines[layout.first - 1].lower(), layout.separator)) == {"nan"}:
        layout = replace(layout, first=layout.first - 1)
    above, rows = (
        lines[: layout.first],
        [split(x, layout.separator) for x in lines[layout.first :][:300]],
    )
    named = headings(above, layout)
    width = max(layout.width, min(len(named), max(map(len, rows))))
    # Beyond the headings, a number after a comma is more likely the end of a decimal.
    if not (named and layout.separator == ","):
        width = max(width, max(layout.numeric) + 1)
    check_size(text.count("\n"), width)
    decimal = decimal or _decimal(rows, layout)
    named += [("", "", "")] * width
    names = [(each[0] or f"column {n + 1}", *each[1:]) for n, each in enumerate(named[:width])]
    serials = [
        n
        for n, (name, *_) in enumerate(names)
        if _is_serial(name, [row[n : n + 1] for row in rows])
    ]
    frame = _parse(text[sum(map(len, above)) + len(above) :], layout, width, decimal, serials)
    table = _to_table(frame, names, layout, decimal, serials)
    # A complex column has become two, so these are counted from the end.
    for name, *_ in reversed(named[layout.width : width]):
        if name or (last := table.columns[-1]).filled or not last.is_numeric:
            break
        table.columns.pop()
    comma = " and decimal commas" if decimal == "comma" else ""
    return replace(table, format=f"text with {_SEPARATORS[layout.separator]}{comma}"), above


def _decimal(rows: list[list[str]], layout: Layout) -> Decimal:
    marked = (cell for row in rows for cell in row if "." in cell or "," in cell)
    proven, doubtful = decimal_of(islice(filter(is_number, marked), _CELLS_FOR_DECIMAL))
    if doubtful and not proven:
        reason = f"the comma in {doubtful} may mark decimals or thousands: say comma or point"
        raise InputError(fields={"decimal": reason})
    return proven or "point"


def _is_serial(name: str, cells: list[list[str]]) -> bool:
    """Tell whether the cells are identifiers such as 0007 or 12E1, which must stay text."""
    texts = list(map("".join, cells))
    if means(name, "serial"):
        return not all(map(_COUNT.fullmatch, texts))
    return means(name, "part") and any(re.fullmatch(r"0\d+", text) for text in texts)


def _parse(
    body: str, layout: Layout, width: int, decimal: Decimal, serials: list[int]
) -> "pd.DataFrame":
    """Parse the rows into `width` columns and one more, which shows the rows that are too long."""
    import pandas as pd

    separator = layout.separator
    body = body.rstrip("\x1a\0")
    if any(mark in body for mark in "#!"):
        body = re.sub(rf"(?m)^[ \t]*(?!{ERROR_CELL})[#!].*", "", body)
    if "n" in body or "N" in body:
        between = " " if separator == SPACES else separator
        row = rf"(?im)^ *nan(?: *{re.escape(between)} *nan){{{width - 1}}} *$"
        body = re.sub(row, rf"\g<0>{between}{_ALL_NAN}", body)
    first_line = separator.join(map(str, range(width + 1)))
    encoded = io.BytesIO()
    encoded.write(f"{first_line}\n".encode())
    for start in range(0, len(body), _HEAD_CHARACTERS):
        encoded.write(body[start : start + _HEAD_CHARACTERS].encode(errors="replace"))
    is_long = len(body) > _LONG_TEXT
    del body

    def read(kinds: dict[int, type], in_pieces: bool) -> "pd.DataFrame":
        encoded.seek(0)
        return pd.read_csv(
            encoded,
            sep=r"\s+" if separator == SPACES else separator,
            decimal="," if decimal == "comma" and separator != "," else ".",
            usecols=range(width + 1),
            index_col=False,
            skipinitialspace=separator != "\t",
            na_values=sorted(_NEVER_WORDS),
            keep_default_na=False,
            dtype={str(n): kind for n, kind in (kinds | dict.fromkeys(serials, str)).items()},
            low_memory=in_pieces,
        )

    # In pieces it takes half the time and memory, but only if each column's kind is known.
    if is_long:
        with suppress(ValueError):
            return read({n: float if n in layout.numeric else str for n in range(width + 1)}, True)
    try:
        return read({}, False)
    except ValueError as error:
        raise InputError(f"its rows cannot be split: {error}") from None


def _to_table(
    frame: "pd.DataFrame",
    names: list[Heading],
    layout: Layout,
    decimal: Decimal,
    serials: list[int],
) -> Table:

    def read(rows: "pd.DataFrame", notes: list[str]) -> list[Column]:
        columns = []
        for (name, unit, heading), (place, cells) in zip(names, rows.items(), strict=False):
            if int(str(place)) in serials:
                texts = text_array(name, cells.fillna("").str.strip().tolist(), len(cells))
                columns.append(Column(name, unit, texts, heading))
            elif cells.dtype.kind in "fiu":
                columns.append(Column(name, unit, cells.to_numpy(float), heading))
            else:
                pair = complex_columns(name, unit, cells)
                columns += pair or [
                    replace(to_column(name, unit, cells, decimal, notes), heading=heading)
                ]
        return columns

    notes: list[str] = []
    columns = read(frame, notes)
    numbers = [np.isfinite(c.values) | np.isinf(c.values) for c in columns if c.is_numeric]
    if not numbers:
        raise InputError("it holds no table of numbers")
    is_data = np.logical_or.reduce(numbers) | (frame.iloc[:, -1] == _ALL_NAN).to_numpy(bool)
    _check_ends(frame, is_data, layout)
    if is_data.all():
        return Table(columns, notes=notes)
    notes = []
    if (others := frame[~is_data].dropna(how="all")).size:
        first = " ".join(map(str, others.iloc[0].dropna()))
        notes.append(f"{len(others)} rows without numbers were left out, such as {first!r:.60}.")
    # Once more, now that only rows of data can have a flaw.
    return Table(read(frame[is_data], notes), notes=notes)


def _check_ends(frame: "pd.DataFrame", is_data: np.ndarray, layout: Layout) -> None:
    """Refuse a row with one number too many, because its others may be in the wrong columns."""
    extra = frame.iloc[:, -1].to_numpy()
    for row in np.flatnonzero(frame.iloc[:, -1].notna().to_numpy() & is_data)[:100]:
        if is_number(str(extra[row])):
            raise InputError(
                f"row {row + 1} of the data has more than {frame.shape[1] - 1} cells. If it has "
                f"decimal commas, it cannot be separated by {_SEPARATORS[layout.separator]}."
            )


def split(line: str, separator: str) -> list[str]:
    """Split a line into cells, and drop the empty ones at its end."""
    if separator == SPACES:
        cells = [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', line)]
    else:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        except csv.Error:
            # A cell that is too long for it: this is not the separator.
            cells = []
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def find_layout(lines: list[str]) -> Layout:
    found = {mark: layout for mark in f"\t;|,{SPACES}" if (layout := _try(lines, mark))}
    if not found:
        raise InputError("it holds no table of numbers")
    spaced, comma = found.get(SPACES), found.get(",")
    most = max(layout.digits for layout in found.values())
    for mark in "\t;|":
        if (layout := found.get(mark)) and layout.width > 1 and 3 * layout.digits > most:
            mixed = spaced and spaced.wholly_numeric and spaced.digits > layout.digits
            return spaced if spaced and mixed else layout
    best = max(found.values(), key=lambda layout: (layout.digits, layout.separator == ","))
    if best is comma and comma.width == 2 and spaced and spaced.digits == comma.digits:
        return _one_column_or_two(lines, comma, spaced)
    return best


def _one_column_or_two(lines: list[str], comma: Layout, single: Layout) -> Layout:
    above = [line for line in lines[: comma.first] if line.strip()]
    if single.width > 1 or not above:
        raise InputError(
            f"{lines[comma.first].strip()!r} may be two numbers or one with a decimal comma: "
            "add a row of headings"
        )
    return comma if len(split(above[-1], ",")) == 2 else single


def _try(lines: list[str], separator: str) -> Layout | None:
    """Find the layout for one separator. The last lines show what a row of data looks like."""
    sample = [line for line in lines if not (_COMMENT.match(line) or _RULE.fullmatch(line))]
    rows = [split(line, separator) for line in sample[-min(_SAMPLE_LINES, len(sample) // 2 + 2) :]]
    marks = [[is_number(cell) for cell in row] for row in rows]
    kept = [(row, mark) for row, mark in zip(rows, marks, strict=True) if any(mark)]
    if not kept:
        return None
    width = Counter(len(row) for row, _ in kept).most_common(1)[0][0]
    counts = Counter(n for _, mark in kept for n, yes in enumerate(mark) if yes)
    texts = Counter(
        n
        for row, mark in kept
        for n, cell in enumerate(row)
        if not mark[n] and cell.lower() not in MISSING
    )
    numeric = frozenset(n for n, count in counts.items() if count > texts[n])
    usual = {n for n in numeric if 2 * counts[n] >= len(kept)}
    for first, line in enumerate(lines):
        row = [] if _COMMENT.match(line) else split(line, separator)
        cells = [row[n] for n in usual if n < len(row) and row[n].lower() not in MISSING]
        if 2 * len(cells) > len(usual) and all(map(is_number, cells)):
            numbers = [
                cell for row, mark in kept for cell, yes in zip(row, mark, strict=True) if yes
            ]
            digits = sum(map(str.isdigit, "".join(numbers)))
            first -= _flawed_rows(lines[max(0, first - 4) : first], separator, width, usual)
            return Layout(separator, first, width, numeric, digits, not texts)
    return None


def _flawed_rows(above: list[str], separator: str, width: int, usual: set[int]) -> int:
    """Count the rows of data with a bad cell between the headings and the first clean row."""
    for count, line in enumerate(reversed(above)):
        row = split(line, separator)
        if not any(is_number(row[n]) for n in usual if n < len(row)):
            return count if len(row) == width else 0
        if _COMMENT.match(line) or len(row) > width:
            break
    return 0


def headings(above: list[str], layout: Layout) -> list[Heading]:
    """Read the names, units and whole headings from the last line or two above the data."""
    lines = [
        _COMMENT.sub("", line) for line in above if not _RULE.fullmatch(_COMMENT.sub("", line))
    ]
    rows = [_split_headings(line, layout) for line in lines[-2:]]
    if not rows or not rows[-1]:
        return []
    if len(rows) == 2 and rows[0] and _is_unit_row(rows[1], layout):
        units = ["" if cell in MISSING else normal_unit(cell) for cell in rows[1]]
        units += [""] * len(rows[0])
        return list(map(_heading, rows[0], units))
    return list(map(_heading, rows[-1]))


def _heading(text: str, unit: str = "") -> Heading:
    name, own = split_heading(text)
    return name, unit or own, " ".join(text.split()) if own else ""


def _split_headings(line: str, layout: Layout) -> list[str]:
    """Return a heading for each column, or none. They may have another separator than the data."""
    if layout.separator != SPACES:
        cells = split(line, layout.separator)
        if len(cells) >= layout.width or len(cells) > 1:
            return cells
    words = re.findall(rf'"[^"]*"|[^\s(\[]+(?:\s*{_IN_BRACKETS})*|{_IN_BRACKETS}', line)
    ways = [re.split(mark, line.strip()) for mark in (r"\t+", r"\s--\s", r"\s{2,}", "[,;]")]
    fitting = (cells for cells in (*ways, words) if len(cells) == layout.width)
    return [cell.strip('" \t') for cell in next(fitting, [])]


def _is_unit_row(cells: list[str], layout: Layout) -> bool:
    filled = [cell for cell in cells[: layout.width] if cell.lower() not in MISSING]
    # Dashes stand for the columns that have no unit.
    if 2 * sum(cell in ("-", "--", "–") for cell in cells) >= len(cells):
        return True
    units = sum(is_unit(cell) or cell[0] in "([" for cell in filled if not NUMBER.fullmatch(cell))
    return (
        units > 0 and 2 * units >= len(filled) and not {*filled} <= {*"ABFKNSWghmsV"} - {"s", "V"}
    )
