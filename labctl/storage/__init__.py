"""Run files: one crash-safe HDF5 file for each run. See docs/run-file.md."""

from .arrays import load_arrays, save_arrays
from .export import export_csv
from .layout import Header
from .naming import cache_folder, reserve_path
from .run import Run, load
from .run_log import RunLog

__all__ = [
    "Header",
    "Run",
    "RunLog",
    "cache_folder",
    "export_csv",
    "load",
    "load_arrays",
    "reserve_path",
    "save_arrays",
]
