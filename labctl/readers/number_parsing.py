"""Parses numbers as people and spreadsheets write them, with commas, units and signs."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Floats
from labctl.core.errors import InputError

from .headings import is_unit, normal_unit
from .table import MOST_VALUES, Column, converted, number_columns

if TYPE_CHECKING:
    import pandas as pd

Decimal = Literal["point", "comma"]
MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "---", "?", "–", "—"}
# Of a spreadsheet: no comment, though it starts like one.
ERROR_CELL = r"#(?:N/A|[A-Z/0]+[!?])"
_GROUPING = "'’ \u00a0\u202f\u2009"
_DIGITS = rf"\d{{1,3}}(?:[.,{_GROUPING}]\d{{3}})+(?:[.,]\d*)?|\d+[.,]?\d*|[.,]\d+"
NUMBER = re.compile(
    rf"'?(?P<number>[-+−]?(?:(?:{_DIGITS})(?:[eEdD][-+−]?\d+)?|[iI]nf))\s*(?P<unit>[^\W\d]{{1,5}}|[%°])?"
)
_REAL = r"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
# As NumPy, MATLAB and COMSOL write a complex number, and as LTspice does.
_CARTESIAN = re.compile(rf"^\s*\(?([-+]?{_REAL}) ?\+?([-+]{_REAL})[ij]\)?\s*$")
_POLAR = re.compile(rf"^\s*\(([-+]?{_REAL})dB,([-+]?{_REAL})[^\d)]{{0,2}}\)\s*$")
_COULD_BE_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    "point": re.compile(r"[-+−]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?"),
    "comma": re.compile(r"[-+−]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?"),
}
_AS_PYTHON = str.maketrans("−,dD", "-.ee", _GROUPING)
_LONG_CELL = 1000
# As spreadsheets can show a negative number: (1.5) and 1.5-.
_ACCOUNTING = re.compile(r"^\(([\d.,]+)\)$|^([\d.,]+)-$")


def is_number(cell: str) -> bool:
    if len(cell) < 64 and (_CARTESIAN.match(cell) or _POLAR.match(cell)):
        return True
    found = NUMBER.fullmatch(_signed(cell)) if len(cell) < 64 else None
    return found is not None and (not found["unit"] or is_unit(found["unit"]))


def decimal_of(cells: Iterable[str]) -> tuple[Decimal | None, str]:
    """Return the decimal mark that most cells prove, and a cell that could be read either way."""
    votes, doubtful = {".": 0, ",": 0}, ""
    for found in filter(None, map(NUMBER.fullmatch, cells)):
        marks = re.findall("[.,]", number := found["number"])
        if _COULD_BE_GROUPED.fullmatch(number):
            doubtful = number if "," in number or not doubtful else doubtful
        elif marks:
            # A mark that comes twice groups thousands.
            repeated = marks.count(marks[-1]) > 1
            votes["," if (marks[-1] == ",") != repeated else "."] += 1
    if not any(votes.values()):
        return None, doubtful
    return "comma" if votes[","] > votes["."] else "point", doubtful


def complex_columns(name: str, unit: str, cells: "pd.Series[str]") -> list[Column]:
    """Return two columns if the cells start with complex numbers, and otherwise no column."""

    def pairs(form: re.Pattern[str]) -> Floats:
        return np.asarray(cells.astype(str).str.extract(form).astype(float)).T

    first = [str(cell) for cell in cells.head(20)]
    if any(map(_POLAR.match, first)):
        size, phase = pairs(_POLAR)
        return [Column(f"{name} magnitude", "dB", size), Column(f"{name} phase", "deg", phase)]
    if any(map(_CARTESIAN.match, first)):
        real, imaginary = pairs(_CARTESIAN)
        return number_columns(name, unit, real + 1j * imaginary)
    return []


def to_column(
    name: str, unit: str, cells: "pd.Series[str]", decimal: Decimal, notes: list[str]
) -> Column:
    """Parse cells that are not all plain numbers. They stay text unless most are numbers."""
    import pandas as pd

    # A long column of categories has few different cells, and each is read once. Pandas' own text
    # methods are no faster, and take a minute to get through a wide table.
    rows, distinct = pd.factorize(cells.to_numpy(object, na_value=""))
    counts = np.bincount(rows)
    texts = [_signed(str(cell).strip()) for cell in distinct]
    filled = np.array([text.lower() not in MISSING for text in texts], bool)
    parts = [NUMBER.fullmatch(text) if len(text) < 64 else None for text in texts]
    written_units = [(each and each["unit"]) or "" for each in parts]
    units = {text: normal_unit(text) for text in dict.fromkeys(written_units) if is_unit(text)}
    numbers = [
        each["number"] if each and (not written or written in units) else ""
        for each, written in zip(parts, written_units, strict=True)
    ]
    if counts[np.array(list(map(bool, numbers)), bool)].sum() * 2 <= counts[filled].sum():
        return Column(name, unit, text_array(name, texts, len(rows))[rows])
    own, _ = decimal_of(islice(filter(None, numbers), 1000))
    values = np.array([_value(number, own or decimal) for number in numbers], float)
    if (unread := filled & np.isnan(values)).any():
        first, count = texts[unread.argmax()], counts[unread].sum()
        notes.append(f"{count} cells of {name}, such as {first!r:.40}, count as empty.")
    for written, normal in units.items():
        unit = unit or normal
        if normal != unit:
            try:
                own_rows = np.array(written_units) == written
                values[own_rows] = converted(values[own_rows], normal, unit)
            except ValueError:
                raise InputError(f"the column {name} mixes {normal} with {unit}") from None
    return Column(name, unit, values[rows])


def text_array(name: str, texts: Sequence[str], rows: int) -> NDArray[np.str_]:
    """Make an array of texts. Its size is checked, since each row is as long as the longest."""
    longest = max(map(len, texts), default=0)
    if longest > _LONG_CELL and longest * rows > MOST_VALUES:
        raise InputError(f"a cell of {name} has {longest:,} characters: is a quote left open?")
    return np.array(texts, str)


def _signed(cell: str) -> str:
    return _ACCOUNTING.sub(r"-\1\2", cell) if cell.endswith((")", "-")) else cell


def _value(number: str, decimal: Decimal) -> float:
    # A stray mark of the other kind groups thousands only where it can.
    if _GROUPED[decimal].fullmatch(number):
        number = number.replace("." if decimal == "comma" else ",", "")
    try:
        return float(number.translate(_AS_PYTHON))
    except ValueError:
        return math.nan
