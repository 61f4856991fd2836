"""Writes one stream of a run as CSV."""

import csv
from itertools import chain
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from labctl.core.errors import InputError

from .naming import new_text_file
from .run import Run

_CHUNK_ROWS = 100_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def export_csv(run: Run, out: Path, stream: str | None = None) -> str:
    """By default the experiment's own table, else the response. Returns the stream's name."""
    if out.suffix.lower() not in ("", ".csv", ".txt"):
        raise InputError(f"export writes CSV, so {out.name} should end in .csv")
    if stream is None:
        names = [*run.tables, "envelope", "signal", *run.streams]
        filled = (name for name in names if name in run.streams and run.streams[name].rows)
        if (stream := next(filled, None)) is None:
            raise InputError(f"{run.path} has no rows to export")
    chunks = run.chunks(stream, _CHUNK_ROWS)
    first = next(chunks)
    units = run.streams[stream].units
    with new_text_file(out) as file:
        writer = csv.writer(file)
        writer.writerow(f"{name} ({unit})" if unit else name for name, unit in units.items())
        for columns in chain([first], chunks):
            writer.writerows(zip(*map(_cells, columns.values()), strict=True))
    return stream


def _cells(values: NDArray[Any]) -> list[Any]:
    if values.dtype.kind == "U":
        # A spreadsheet would run such a cell as a formula.
        return [f"'{text}" if text.startswith(_FORMULA_STARTS) else text for text in values]
    # As text, single precision is written with no more digits than it has.
    cells: list[Any] = (values.astype(str) if values.dtype == "f4" else values).tolist()
    return cells
