"""The marks by which labctl recognises its own run files, and tables of simulated data."""

from collections.abc import Sequence
from typing import Any

SIMULATED_HEADING = "labctl_origin"


def is_run(hdf5_file: Any) -> bool:
    return "committed" in hdf5_file and "format_version" in hdf5_file.attrs


def simulated_columns(simulated: bool, rows: int) -> Sequence[tuple[str, list[str]]]:
    """Return the heading and the cells that end a simulated table, or nothing for a real one.

    The mark is a column, because a line of comment would break the table for Excel and pandas.
    """
    return [(SIMULATED_HEADING, ["simulated"] * rows)] if simulated else []
