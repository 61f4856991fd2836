"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

import numpy as np

from labctl.core.arrays import Floats
from labctl.core.errors import InputError

from .headings import is_unit, normal_unit
from .table import Column, converted, number_columns

if TYPE_CHECKING:
    import pandas as pd

Decimal = Literal["point", "comma"]
MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "---", "?", "–", "—"}
# Of a spreadsheet: no comment, though it starts like one.
ERROR_CELL = r"#(?:N/A|[A-Z/0]+[!?])"
_GROUPING = "['’ \u00a0\u202f\u2009]"
_DIGITS = rf"\d{{1,3}}(?:(?:[.,]|{_GROUPING})\d{{3}})+(?:[.,]\d*)?|\d+[.,]?\d*|[.,]\d+"
NUMBER = re.compile(
    rf"'?(?P<number>[-+−]?(?:(?:{_DIGITS})(?:[eEdD][-+−]?\d+)?|[iI]nf))\s*(?P<unit>[^\W\d]{{1,5}}|[%°])?"
)
_REAL = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# As NumPy, MATLAB and COMSOL write a complex number, and as LTspice does.
_CARTESIAN = re.compile(rf"^\s*\(?([-+]?{_REAL}) ?\+?([-+]{_REAL})[ij]\)?\s*$")
_POLAR = re.compile(rf"^\s*\(([-+]?{_REAL})dB,([-+]?{_REAL})[^\d)]{{0,2}}\)\s*$")
_COULD_BE_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


# As spreadsheets can show a negative number: (1.5) and 1.5-.
_ACCOUNTING = re.compile(r"^\(([\d.,]+)\)$|^([\d.,]+)-$"), r"-\1\2"


def is_number(cell: str) -> bool:
    if len(cell) < 64 and (_CARTESIAN.match(cell) or _POLAR.match(cell)):
        return True
    found = NUMBER.fullmatch(re.sub(*_ACCOUNTING, cell)) if len(cell) < 64 else None
    return found is not None and (not found["unit"] or is_unit(found["unit"]))


def decimal_of(cells: Iterable[str]) -> tuple[Decimal | None, str]:
    """The mark that most of these numbers prove, and one that could be read either way."""
    votes, doubtful = {".": 0, ",": 0}, ""
    for found in filter(None, map(NUMBER.fullmatch, cells)):
        marks = re.findall("[.,]", number := found["number"])
        if _COULD_BE_GROUPED.fullmatch(number):
            doubtful = number if "," in number else doubtful
        elif marks:
            # A mark that comes twice groups thousands.
            repeated = marks.count(marks[-1]) > 1
            votes["," if (marks[-1] == ",") != repeated else "."] += 1
    if not any(votes.values()):
        return None, doubtful
    return "comma" if votes[","] > votes["."] else "point", doubtful


def complex_columns(name: str, unit: str, cells: "pd.Series[str]") -> list[Column]:
    """None unless the cells start with complex numbers."""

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
    """For cells that were not all plain numbers. They stay text unless most are numbers."""
    import pandas as pd

    # A long column of categories has few different cells, and each is read once.
    rows, distinct = pd.factorize(cells.fillna("").astype(str))
    counts = np.bincount(rows)
    cells = pd.Series(distinct, dtype=str).str.strip().str.replace(*_ACCOUNTING, regex=True)
    filled = ~cells.str.lower().isin(MISSING)
    parts = cells.where(cells.str.len() < 64, "").str.extract(f"^{NUMBER.pattern}$").fillna("")
    units = {text: normal_unit(text) for text in parts["unit"].unique() if text and is_unit(text)}
    numeric = (parts["number"] != "") & parts["unit"].isin(["", *units])
    if counts[numeric].sum() * 2 <= counts[filled].sum():
        return Column(name, unit, cells.to_numpy(str)[rows])
    own, _ = decimal_of(parts["number"][numeric][:1000])
    mark, grouping = (",", ".") if (own or decimal) == "comma" else (".", ",")
    texts = parts["number"].where(numeric, "")
    # A stray mark of the other kind groups thousands only where it can.
    grouped = texts.str.fullmatch(rf"[-+−]?[1-9]\d{{0,2}}(?:[{grouping}]\d{{3}})+(?:[{mark}]\d*)?")
    texts = texts.where(~grouped, texts.str.replace(grouping, "")).str.replace(
        _GROUPING, "", regex=True
    )
    values = pd.to_numeric(
        texts.str.translate(str.maketrans("−,dD", "-.ee")), errors="coerce"
    ).to_numpy(float, copy=True)
    if (unread := filled.to_numpy() & np.isnan(values)).any():
        first = cells[unread].iloc[0]
        count = counts[unread].sum()
        notes.append(f"{count} cells of {name}, such as {first!r:.40}, count as empty.")
    for written, normal in units.items():
        unit = unit or normal
        if normal != unit:
            try:
                own_rows = (parts["unit"] == written).to_numpy()
                values[own_rows] = converted(values[own_rows], normal, unit)
            except ValueError:
                raise InputError(f"the column {name} mixes {normal} with {unit}") from None
    return Column(name, unit, values[rows])
