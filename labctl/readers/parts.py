"""The columns of a table that say which part a row is, and where on its wafer that lay."""

import re
from collections.abc import Iterable, Sequence

from .headings import means, plain
from .table import Column

# The surest first: x and y may be sizes, and a row may be one of the table.
_AXES = (("die_?(x|col|column)", "die_?(y|row)"), ("x", "y"), ("col|column", "row"))


def naming_column(columns: Iterable[Column]) -> Column | None:
    """Of those that could name the parts, the one that tells most of them apart."""

    def merit(column: Column) -> tuple[int, bool]:
        names, is_named = len(set(column.texts().tolist()) - {""}), means(column.name, "part")
        return names if is_named or 2 * names > len(column.values) else 0, is_named

    merits = {
        each: merit(each)
        for each in columns
        if means(each.name, "part") or not (each.is_numeric or means(each.name, "remark"))
    }
    best = max(merits, key=merits.__getitem__, default=None)
    return best if best and merits[best][0] else None


def place_columns(columns: Sequence[Column]) -> list[Column]:
    """x and y, or as many of the two as there are."""

    def named(axis: str) -> Column | None:
        heading = re.compile(f"({axis})(_?(coord|pos|position))?")
        return next((each for each in columns if heading.fullmatch(plain(each.name))), None)

    return max((list(filter(None, map(named, pair))) for pair in _AXES), key=len)
