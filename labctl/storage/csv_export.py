"""Writes one stream of a run as CSV."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.core.errors import InputError
from labctl.core.file_marks import simulated_columns
from labctl.core.paths import user_path

from .atomic_files import new_text_file
from .run import Run

_CHUNK_ROWS = 100_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def export_csv(
    run: Run,
    out: Path,
    stream: str | None = None,
    check_cancelled: Callable[[], None] = lambda: None,
) -> str:
    """Write a stream, by default the main one, and return its name."""
    if (out := user_path(out)).suffix.lower() not in ("", ".csv", ".txt"):
        raise InputError(f"a stream is CSV, so {out.name} should end in .csv. Or choose a --plot.")
    stream = stream or run.main_stream()
    chunks = run.chunks(stream, _CHUNK_ROWS)
    headings = [heading(*column) for column in run.streams[stream].units.items()]
    with new_text_file(out) as file:
        writer = csv.writer(file)
        for number, chunk in enumerate(chunks):
            check_cancelled()
            columns = list(zip(headings, map(cells, chunk.values()), strict=True))
            columns += simulated_columns(run.simulated, len(columns[0][1]) if columns else 0)
            if number == 0:
                writer.writerow(cells(np.array([name for name, _ in columns], str)))
            writer.writerows(zip(*(values for _, values in columns), strict=True))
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
