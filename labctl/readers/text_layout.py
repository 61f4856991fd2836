"""Finds the separator, the first row of data and the headings at the start of a text."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from labctl.core.errors import InputError

from .headings import is_unit, normal_unit, split_heading
from .number_parsing import ERROR_CELL, MISSING, NUMBER, is_number

Heading = tuple[str, str, str]
SPACES = " "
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
