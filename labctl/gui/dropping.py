"""Says what a file that is dropped on the window is for."""

import re
from contextlib import suppress
from pathlib import Path

from labctl.core.errors import InputError
from labctl.storage import load

RUN, FOLDER, BENCH, PLAN, TABLE = "run", "folder", "bench", "plan", "table"


def use_of(path: Path) -> str:
    """One of the kinds above, or the name of the experiment that fits it. It reads the file."""
    from labctl.readers import read_table
    from labctl.readers.roles import candidates

    if path.is_dir():
        return FOLDER
    if path.suffix.lower() == ".toml":
        return PLAN if re.search(rb"(?m)^\s*\[\[\s*run\s*\]\]", path.read_bytes()) else BENCH
    if path.suffix.lower() == ".h5":
        with suppress(InputError):
            load(path)
            return RUN
    try:
        table = read_table(path)
    except InputError as error:
        # The form has a field for what is missing, such as the sheet.
        if error.fields:
            return TABLE
        raise
    # A sweep's file may log the time as well, and a decay's the frequency, which then stands still.
    if any(len(set(column.values[:100])) > 1 for column in candidates(table, "frequency")):
        return "fit-sweep"
    return "fit-ringdown" if candidates(table, "time") else TABLE
