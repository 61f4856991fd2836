"""Run files: one crash-safe HDF5 file for each run. See docs/run-file.md."""

from .examining import DamagedFile
from .export import export_csv
from .index import Listed, list_runs, matching
from .layout import Header
from .run import Run, load, repair_abandoned
from .run_log import RunLog
from .writer import create_run

__all__ = [
    "DamagedFile",
    "Header",
    "Listed",
    "Run",
    "RunLog",
    "create_run",
    "export_csv",
    "list_runs",
    "load",
    "matching",
    "repair_abandoned",
]
