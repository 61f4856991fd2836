"""Finds how a text is laid out: its separator, its first row of data and its headings."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, replace

from labctl.core.errors import InputError

from .headings import is_unit, normal_unit, split_heading
from .number_parsing import ERROR_CELL, MISSING, NUMBER, Decimal, is_number

SPACES = " "
HEAD_CHARACTERS, HEAD_LINES = 1 << 20, 2000
MARK = rf"(?!{ERROR_CELL})(?:[#%!*]++|//)"
COMMENT = re.compile(rf"^\s*{MARK}\s*")
RULE = re.compile(r"[-=_*+|\s,;]*")
Heading = tuple[str, str, str]
_IN_BRACKETS = r"[(\[][^)\]]{0,100}+[)\]]"
_WORDS = re.compile(rf""""[^"]*"|'[^']*'|[^\s(\[]+(?:\s*{_IN_BRACKETS})*|{_IN_BRACKETS}""")
_LABEL = re.compile(r"(?i)^(?:(units)|channels|columns|fields|names) ?:\s*")
# This is a rule, or a comment that has only counts.
_NAMES_NOTHING = re.compile(rf"\s*+{MARK}[-=_*+|\s,;\d]*|{RULE.pattern}")
_SAMPLE_LINES, _MOST_FLAWED_ROWS, _MOST_SETTINGS = 200, 3, 50


@dataclass(frozen=True)
class Layout:
    separator: str
    first: int
    """This is the line of the first row of data, counted from 0."""
    width: int
    numeric: frozenset[int]
    usual: frozenset[int]
    """These columns have a number in most rows."""
    digits: int
    """This counts the digits in the sample that this layout reads as parts of numbers."""
    wholly_numeric: bool
    is_plain: bool = False
    """A plain table has a row of headings, and as many fields in each row below it."""

    def fits(self, line: str) -> bool:
        """Tell whether a line has a number or an empty cell in each column of numbers."""
        cells = fields(line, self.separator)
        return max(self.usual, default=0) < len(cells) and all(
            cells[n].lower() in MISSING or is_number(cells[n]) for n in self.usual
        )

    def is_comment(self, line: str) -> bool:
        """Tell a comment from a row whose name starts with a mark, such as `#4` or `*B1`."""
        if not (is_marked := bool(COMMENT.match(line))) or 0 in self.numeric:
            return is_marked
        cells = fields(line, self.separator)
        # A row may have a bad cell, but its name is no sentence.
        has_name = self.separator != SPACES and len(cells) == self.width and " " not in cells[0]
        return not (has_name or self.fits(line))


def fields(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        return [cell.strip('"').strip() for cell in re.findall(r'"[^"]*"|\S+', line)]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        # A cell that is too long for it: this is not the separator.
        return []
    return [cell.strip() for cell in cells]


def split(line: str, separator: str) -> list[str]:
    """Split a line into cells, and drop the empty ones at its end."""
    cells = fields(line, separator)
    while cells and not cells[-1]:
        cells.pop()
    return cells


def head_lines(text: str) -> list[str]:
    lines = text[:HEAD_CHARACTERS].split("\n")
    return lines[: min(HEAD_LINES, max(1, len(lines) - (len(text) > HEAD_CHARACTERS)))]


def find_layout(lines: list[str], decimal: Decimal | None) -> Layout:
    """Choose a plain table if there is one, and otherwise the layout that reads most digits."""
    text = "".join(lines)
    # A table of one column is read as if it had commas.
    marks = [*(mark for mark in "\t;|" if mark in text), ",", SPACES]
    found: dict[str, Layout] = {}
    for layout in filter(None, (_try(lines, mark) for mark in marks)):
        if layout.is_plain and layout.wholly_numeric and not found:
            return layout
        found[layout.separator] = layout
    if not found:
        raise InputError("it holds no table of numbers")
    spaced, comma = found.get(SPACES), found.get(",")
    most = max(layout.digits for layout in found.values())
    for mark, layout in found.items():
        is_likely = mark in "\t;|" and layout.width > 1 and 3 * layout.digits > most
        if is_likely or (layout.is_plain and mark != SPACES):
            mixed = spaced and spaced.wholly_numeric and spaced.digits > layout.digits
            return spaced if spaced and mixed and spaced.width > 1 else layout
    best = max(found.values(), key=lambda layout: (layout.digits, layout.separator == ","))
    if not (comma and spaced and comma.width > 1):
        return best
    if best is comma and comma.width == 2 and spaced.digits == comma.digits:
        return _one_column_or_two(lines, comma, spaced)
    if best is spaced and not spaced.wholly_numeric and not headings(lines[: best.first], best):
        row = lines[best.first].strip()
        if not decimal and re.search(r"\d,\d", row):
            reason = f"a comma in {row!r:.60} may mark decimals or end a cell: say comma or point"
            raise InputError(fields={"decimal": reason})
        return comma if decimal == "point" else spaced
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
    unmarked = ["" if COMMENT.match(line) else line for line in lines]
    if (layout := _layout(unmarked, lines, separator)) or unmarked == lines:
        return layout
    # Every name may start with a comment's mark.
    layout = _layout(lines, lines, separator)
    return layout if layout and layout.is_plain and 0 not in layout.numeric else None


def _layout(candidates: list[str], lines: list[str], separator: str) -> Layout | None:
    """Find the layout for one separator. The last candidates show what a row of data looks like."""
    sample = [line for line in candidates if not RULE.fullmatch(line)]
    sample = sample[-min(_SAMPLE_LINES, len(sample) // 2 + 2) :]
    rows = [split(line, separator) for line in sample]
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
    usual = frozenset(n for n in numeric if 2 * counts[n] >= len(kept))
    numbers = [cell for row, mark in kept for cell, yes in zip(row, mark, strict=True) if yes]
    digits = sum(map(str.isdigit, "".join(numbers)))
    for first, line in enumerate(candidates):
        row = split(line, separator)
        cells = [row[n] for n in usual if n < len(row) and row[n].lower() not in MISSING]
        if 2 * len(cells) > len(usual) and all(map(is_number, cells)):
            layout = Layout(separator, first, width, numeric, usual, digits, not texts)
            layout = replace(layout, first=_row_under_headings(lines, layout))
            layout = replace(layout, first=_row_after_settings(lines, layout))
            data = [line for line, mark in zip(sample, marks, strict=True) if any(mark)]
            return replace(layout, is_plain=_is_plain(lines[: layout.first], data, layout))
    return None


def _row_under_headings(lines: list[str], layout: Layout) -> int:
    """Go up from the first clean row to the headings, past rows with empty or bad cells."""
    first, flawed = layout.first, 0
    for number in reversed(range(layout.first)):
        line = lines[number]
        if RULE.fullmatch(line):
            continue
        row = split(line, layout.separator)
        has_number = any(is_number(row[n]) for n in layout.usual if n < len(row))
        if not (has_number or _is_named_row(line, lines[layout.first], layout)):
            return first if len(row) >= layout.width else layout.first
        flawed += not layout.fits(line)
        is_apart = not layout.fits(line) and number + 1 < first
        if layout.is_comment(line) or is_apart or flawed > _MOST_FLAWED_ROWS:
            break
        if len(row) > layout.width:
            break
        first = number
    return layout.first


def _row_after_settings(lines: list[str], layout: Layout) -> int:
    """Go down to the headings, past settings such as `Wafer,7`, which look like named rows."""
    if 0 in layout.numeric or layout.width < 2:
        return layout.first
    filled = [n for n in range(layout.first, len(lines)) if not RULE.fullmatch(lines[n])]
    has_headings = bool(headings(lines[: layout.first], layout))
    for count, (above, number, below) in enumerate(
        zip(filled[:_MOST_SETTINGS], filled[1:], filled[2:], strict=False), 1
    ):
        cells = split(lines[number], layout.separator)
        if len(cells) < layout.width or any(map(is_number, cells)) or 2 * count > len(filled):
            continue
        stands_out = above + 1 < number or any(split_heading(cell)[1] for cell in cells)
        is_row = _is_named_row(lines[number], lines[below], layout)
        is_heading = not (is_row or COMMENT.match(lines[number])) and layout.fits(lines[below])
        is_repeated = lines[number] in lines[: layout.first]
        if is_heading and (stands_out or not has_headings) and not is_repeated:
            return below
    return layout.first


def _is_named_row(line: str, clean: str, layout: Layout) -> bool:
    """Tell a part's row without numbers from headings, by its empty cells or by its name's form."""
    name, other = ("".join(split(each, layout.separator)[:1]) for each in (line, clean))
    if 0 in layout.numeric or name.lower() in MISSING or is_unit(name):
        return False
    is_alike = name != other and re.sub(r"\d+", "0", name) == re.sub(r"\d+", "0", other)
    return is_alike or layout.fits(re.sub(ERROR_CELL, "nan", line))


def _is_plain(above: list[str], data: list[str], layout: Layout) -> bool:
    heading = next((line for line in reversed(above) if not _NAMES_NOTHING.fullmatch(line)), "")
    count = len(split(heading, layout.separator))
    alike = sum(len(fields(line, layout.separator)) in (count, count + 1) for line in data[-20:])
    # A few rows at the end may be a footer.
    return count >= layout.width > 1 and 2 * alike > len(data[-20:])


def headings(above: list[str], layout: Layout) -> list[Heading]:
    """Read the names, units and whole headings from the last line or two above the data."""
    lines = [line for line in above if not _NAMES_NOTHING.fullmatch(line)][-2:]
    rows = [_split_headings(line, layout) for line in lines]
    if not rows or all(map(is_number, rows[-1])):
        return []
    label = _LABEL.match(COMMENT.sub("", lines[-1]))
    if len(rows) == 2 and rows[0] and ((label and label[1]) or _is_unit_row(rows[1], layout)):
        units = ["" if cell in MISSING else normal_unit(cell) for cell in rows[1]]
        units += [""] * len(rows[0])
        return list(map(_heading, rows[0], units))
    if all(map(is_unit, rows[-1])) and rows[-1][0] == "s":
        return list(map(_heading, rows[-1], map(normal_unit, rows[-1])))
    return list(map(_heading, rows[-1]))


def _heading(text: str, unit: str = "") -> Heading:
    name, own = split_heading(text)
    return name, unit or own, " ".join(text.split()) if own else ""


def _split_headings(line: str, layout: Layout) -> list[str]:
    """Return a heading for each column, or none. They may have another separator than the data."""
    cells = split(line, layout.separator) if layout.separator != SPACES else []
    # Alone in its cell, # or % is a heading.
    if len(cells) == layout.width > 1 and cells[0] in ("#", "%"):
        return cells
    if is_comment := bool(COMMENT.match(line)):
        line = _LABEL.sub("", COMMENT.sub("", line))
        cells = cells and split(line, layout.separator)
    if layout.width > 1 and len(cells) > (layout.width - 1 if is_comment else 1):
        return cells
    words = _WORDS.findall(line)
    # Prose has numbers and labels among its words.
    is_prose = any(is_number(word.rstrip(",;")) or word[-1] in ":=" for word in words)
    if layout.width == 1:
        is_phrase = is_comment and len(words) > 1 and (is_prose or not split_heading(line)[1])
        is_title = is_phrase or (is_prose and len(cells) > 1)
        return [] if is_title else [line.strip('" \t,;')]
    ways = [re.split(mark, line.strip()) for mark in (r"\t+", r"\s--\s", r"\s{2,}", "[,;]")]
    ways += [] if is_prose and is_comment else [words]
    fitting = next((cells for cells in ways if len(cells) == layout.width), [])
    return [re.sub(r"^'(.*)'$", r"\1", cell.strip('" \t')) for cell in fitting]


def _is_unit_row(cells: list[str], layout: Layout) -> bool:
    filled = [cell for cell in cells[: layout.width] if cell.lower() not in MISSING]
    # Dashes stand for the columns that have no unit.
    if 2 * sum(cell in ("-", "--", "–") for cell in cells) >= len(cells):
        return True
    units = sum(is_unit(cell) or cell[0] in "([" for cell in filled if not NUMBER.fullmatch(cell))
    return (
        units > 0 and 2 * units >= len(filled) and not {*filled} <= {*"ABFKNSWghmsV"} - {"s", "V"}
    )
