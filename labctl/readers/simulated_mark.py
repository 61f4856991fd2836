"""Reads the column by which labctl's CSV files say that their data is simulated."""

import gzip
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from labctl.core.file_marks import SIMULATED_HEADING

from .table import Table

SIMULATED_NOTE = "The data in this file is simulated."
_HEAD_BYTES, _MOST_MEMBERS = 1 << 18, 50


def without_mark(table: Table) -> Table:
    columns = [each for each in table.columns if each.name.lower() != SIMULATED_HEADING]
    if len(columns) == len(table.columns):
        return table
    return replace(table, columns=columns, notes=[*table.notes, SIMULATED_NOTE])


def has_mark(path: Path) -> bool:
    """Look for the mark without reading the table, however a spreadsheet has saved it since."""
    heads = []
    # The reader says what is wrong with a file.
    with suppress(Exception):
        with path.open("rb") as file:
            heads.append(file.read(_HEAD_BYTES))
        with zipfile.ZipFile(path) as book:
            heads += [book.open(name).read(_HEAD_BYTES) for name in book.namelist()[:_MOST_MEMBERS]]
    with suppress(Exception), gzip.open(path) as unpacked:
        heads.append(unpacked.read(_HEAD_BYTES))
    return any(SIMULATED_HEADING.encode() in head.replace(b"\0", b"").lower() for head in heads)
