"""Writes one stream of a run as CSV."""

import csv
from collections.abc import Callable
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.core.errors import InputError
from labctl.core.paths import user_path
from labctl.core.recorded import SIMULATED_CELL, SIMULATED_HEADING

from .naming import new_text_file
from .run import Run

_CHUNK_ROWS = 100_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def export_csv(
    run: Run, out: Path, stream: str | None = None, poll: Callable[[], None] = lambda: None
) -> str:
    """By default the experiment's own table, else the response. Returns the stream's name.

    `poll` may raise, to cancel.
    """
    if (out := user_path(out)).suffix.lower() not in ("", ".csv", ".txt"):
        raise InputError(f"a stream is CSV, so {out.name} should end in .csv. Or choose a --plot.")
    stream = stream or run.main_stream()
    chunks = run.chunks(stream, _CHUNK_ROWS)
    first = next(chunks)
    headings = [heading(*column) for column in run.streams[stream].units.items()]
    # A column, since a line of comment would break the table for Excel and pandas.
    headings += [SIMULATED_HEADING] * run.simulated
    marks = [repeat(SIMULATED_CELL)] * run.simulated
    with new_text_file(out) as file:
        writer = csv.writer(file)
        writer.writerow(cells(np.array(headings, str)))
        for columns in chain([first], chunks):
            poll()
            writer.writerows(zip(*map(cells, columns.values()), *marks, strict=False))
    return stream


def heading(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def cells(values: NDArray[Any]) -> list[Any]:
    if values.dtype.kind == "U":
        # A spreadsheet would run such a cell as a formula.
        return [f"'{text}" if text.startswith(_FORMULA_STARTS) else text for text in values]
    # As text, single precision is written with no more digits than it has.
    listed: list[Any] = (values.astype(str) if values.dtype == "f4" else values).tolist()
    return listed
