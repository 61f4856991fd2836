"""Reads a text that may hold several tables, one below the other."""

import re
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from labctl.core.errors import InputError

from .delimited_text import read_delimited
from .headings import split_heading
from .number_parsing import MISSING, Decimal, is_number
from .table import Table, choose_part
from .text_layout import COMMENT, RULE, Layout, find_layout, head_lines, split

_LONGEST_SEARCHED = 50_000_000
_LINE_WITH_A_DIGIT = re.compile(r"\d.*")


class _Block(NamedTuple):
    text: str
    headings: tuple[str, ...]
    titles: list[str]
    axis: list[str]


def read_stacked(text: str, part: str | None, decimal: Decimal | None) -> tuple[Table, list[str]]:
    """Return the chosen table, and the lines above its data."""
    try:
        table, above = read_delimited(text, decimal)
        # The headings of a second table would have been left out with a note.
        if not table.notes or len(texts := stacked_texts(text, decimal)) < 2:
            return table, above
    except InputError:
        if len(texts := stacked_texts(text, decimal)) < 2:
            raise
    parts = {f"table {n}": each for n, each in enumerate(texts, 1)}
    largest = max(parts, key=lambda name: len(_LINE_WITH_A_DIGIT.findall(parts[name])))
    name, notes = choose_part(list(parts), part, largest)
    table, above = read_delimited(parts[name], decimal)
    return replace(table, notes=notes + table.notes, part=name, parts=list(parts)), above


def stacked_texts(text: str, decimal: Decimal | None) -> list[str]:
    """Split a text into its tables.

    Rows under the same headings continue a table, unless they repeat its axis under another title.
    Then they are another trace, which may be another quantity.
    """
    if len(text) > _LONGEST_SEARCHED:
        return [text]
    tables: list[list[_Block]] = []
    for block in _blocks(text, find_layout(head_lines(text), decimal)):
        first = tables[-1][0] if tables else block
        is_trace = block.axis == first.axis and not set(block.titles) <= set(first.titles)
        if tables and block.headings == first.headings and not is_trace:
            tables[-1].append(block)
        else:
            tables.append([block])
    return ["\n".join(block.text for block in blocks) for blocks in tables]


def _blocks(text: str, layout: Layout) -> list[_Block]:
    """Cut a text after each row of data that is followed by new headings."""
    lines, separator = text.split("\n"), layout.separator
    rows = ((n, split(line, separator)) for n, line in enumerate(lines) if not COMMENT.match(line))
    # Above the table, a name with a number is a setting.
    data = {
        n: row[0] for n, row in rows if any(map(is_number, row[: 1 if n < layout.first else None]))
    }
    starts: list[tuple[int, tuple[str, ...], list[str]]] = []
    for last, first in pairwise([-1, *data]):
        between = [line for line in lines[last + 1 : first] if not RULE.fullmatch(line)]
        cells = split(COMMENT.sub("", between[-1]), separator) if between else []
        # A remark, or the row of a part that failed, also has words only.
        is_remark = bool(between and COMMENT.match(between[-1]))
        is_known = bool(starts) and tuple(cells) == starts[-1][1]
        has_units = any(split_heading(cell)[0] != cell for cell in cells)
        stands_out = has_units or (first - last > 2 and (is_known or not is_remark))
        is_full = len({*cells} - MISSING) >= max(2, len(split(lines[first], separator)))
        if not starts or (is_full and stands_out and not any(map(is_number, cells))):
            starts.append((last + 1, tuple(cells), between[:-1]))
    ends = [start for start, *_ in starts[1:]] + [len(lines)]
    return [
        _Block("\n".join(lines[a:b]), cells, titles, [data[n] for n in range(a, b) if n in data])
        for (a, cells, titles), b in zip(starts, ends, strict=False)
    ]
