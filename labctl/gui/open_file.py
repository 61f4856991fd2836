"""Decides what to do with a file that is opened, or dropped on the window."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.core.errors import InputError
from labctl.storage import load_if_run

_ROWS_LOOKED_AT = 10_000
_PLAN = re.compile(rb"(?m)^\s*\[\[\s*run\s*\]\]")


def purpose_of(path: Path) -> str:
    """Return "runs", "plan", "bench", the name of a fit, or "table" if the headings suggest no fit.

    This reads the file, so call it in the background.
    """
    if path.suffix.lower() == ".toml" and not path.is_dir():
        return "plan" if _PLAN.search(path.read_bytes()) else "bench"
    if path.is_dir() or load_if_run(path):
        return "runs"
    if path.suffix.lower() == ".py":
        # It may be a script that drives the bench, and a drop may be a slip of the hand.
        raise InputError(
            f"Opening a file never runs code. If {path.name} holds an experiment, "
            "press Ctrl+K and then From a Python file."
        )
    return _fit_for(path) or "table"


def _fit_for(path: Path) -> str | None:
    from labctl.readers import read_table
    from labctl.readers.column_roles import candidates

    try:
        table = read_table(path)
    except InputError as error:
        # The form has a field for what is missing, such as the sheet.
        if error.fields:
            return None
        raise
    for name, role in (("fit-sweep", "frequency"), ("fit-ringdown", "time")):
        if any(_is_swept(column.values) for column in candidates(table, role)):
            return name
    return None


def _is_swept(values: NDArray[Any]) -> bool:
    """Say whether values step steadily. A logged frequency stands still, and a design's jumps."""
    steps = np.sign(np.nan_to_num(np.diff(values[:_ROWS_LOOKED_AT].astype(float))))
    steps = steps[steps != 0]
    return bool(5 * np.count_nonzero(np.diff(steps)) < len(steps))
