"""Reads the rows of CSV and other delimited text."""

import io
import re
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from labctl.core.errors import InputError

from .headings import means
from .number_parsing import (
    MISSING,
    Decimal,
    complex_columns,
    decimal_of,
    is_number,
    text_array,
    to_column,
)
from .table import Column, Table, check_size
from .text_layout import (
    COMMENT,
    HEAD_CHARACTERS,
    HEAD_LINES,
    MARK,
    RULE,
    SPACES,
    Heading,
    Layout,
    find_layout,
    head_lines,
    headings,
    split,
)

if TYPE_CHECKING:
    import pandas as pd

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


def read_delimited(text: str, decimal: Decimal | None) -> tuple[Table, list[str]]:
    """Return the table, and the lines above its data."""
    if any(line.count('"') % 2 for line in text[:HEAD_CHARACTERS].split("\n", HEAD_LINES)[:-1]):
        text = _QUOTED.sub(lambda cell: cell[0].replace("\n", " "), text)
    lines = head_lines(text)
    layout = find_layout(lines, decimal)
    while layout.first and set(split(lines[layout.first - 1].lower(), layout.separator)) == {"nan"}:
        layout = replace(layout, first=layout.first - 1)
    above = lines[: layout.first]
    sample = [line for line in lines[layout.first :][:300] if not layout.is_comment(line)]
    rows = [split(line, layout.separator) for line in sample]
    strays = [line for line in above if _holds_only_numbers(line, layout)]
    if not (named := headings(above, layout)):
        _check_rows_agree(sample, strays, layout)
    width = max(layout.width, min(len(named), max(map(len, rows), default=0)))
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
    body, notes = _without_comments(text[sum(map(len, above)) + len(above) :], layout)
    frame = _parse(body, layout, width, decimal, serials)
    del body
    table = _to_table(frame, names, layout, decimal, serials)
    table.notes.extend(notes + _left_out(strays, "rows of numbers above the table"))
    # A complex column has become two, so these are counted from the end.
    for name, *_ in reversed(named[layout.width : width]):
        if name or (last := table.columns[-1]).filled or not last.is_numeric:
            break
        table.columns.pop()
    comma = " and decimal commas" if decimal == "comma" else ""
    return replace(table, format=f"text with {_SEPARATORS[layout.separator]}{comma}"), above


def _check_rows_agree(lines: list[str], strays: list[str], layout: Layout) -> None:
    """Refuse rows of different shapes. Without headings, nothing says where their cells belong."""
    rows = [line for line in lines if not RULE.fullmatch(line)]
    # Words under the last row are a footer.
    while rows and not layout.fits(rows[-1]):
        rows.pop()
    odd = [row for row in rows if not layout.fits(row) and re.search(r"\d", row)]
    # These would be the rest of a header that has numbers.
    early = set(odd) & set(rows[:10])
    if len(odd) > max(2, len(rows) / 10) or (early and len(early) + len(strays) > 2):
        raise InputError(
            "labctl does not know its layout: it has no headings, and rows such as "
            f"{odd[0].strip()!r:.60} differ from the others. Export it as a table with headings."
        )


def _holds_only_numbers(line: str, layout: Layout) -> bool:
    cells = list(filter(None, split(line, layout.separator)))
    return bool(cells) and all(map(is_number, cells))


def _without_comments(body: str, layout: Layout) -> tuple[str, list[str]]:
    """Return the rows without the comments among them, and a note that counts those."""
    comments: list[str] = []

    def keep_row(found: re.Match[str]) -> str:
        if not layout.is_comment(line := found[0]):
            return line
        if not RULE.fullmatch(COMMENT.sub("", line)):
            comments.append(line)
        return ""

    if any(mark in body for mark in ("#", "%", "!", "*", "//")):
        # After a tab, the mark is in the second cell.
        indent = " *" if layout.separator == "\t" else "[ \t]*"
        body = re.sub(rf"(?m)^{indent}{MARK}.*", keep_row, body)
    return body, _left_out(comments, "comments among the rows")


def _left_out(lines: list[str], what: str) -> list[str]:
    return [f"{len(lines)} {what} were left out, such as {x.strip()!r:.60}." for x in lines[:1]]


def _decimal(rows: list[list[str]], layout: Layout) -> Decimal:
    marked = (cell for row in rows for cell in row if "." in cell or "," in cell)
    proven, doubtful = decimal_of(islice(filter(is_number, marked), _CELLS_FOR_DECIMAL))
    # Semicolons are usual where a point groups thousands.
    if not proven and ("," in doubtful or (doubtful and layout.separator == ";")):
        mark = "comma" if "," in doubtful else "point"
        reason = f"the {mark} in {doubtful} may mark decimals or thousands: say comma or point"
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
    if "n" in body or "N" in body:
        between = " " if separator == SPACES else separator
        row = rf"(?im)^ *nan(?: *{re.escape(between)} *nan){{{width - 1}}} *$"
        body = re.sub(row, rf"\g<0>{between}{_ALL_NAN}", body)
    first_line = separator.join(map(str, range(width + 1)))
    encoded = io.BytesIO()
    encoded.write(f"{first_line}\n".encode())
    for start in range(0, len(body), HEAD_CHARACTERS):
        encoded.write(body[start : start + HEAD_CHARACTERS].encode(errors="replace"))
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
