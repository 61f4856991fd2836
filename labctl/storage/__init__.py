"""Run files: one crash-safe HDF5 file for each run. See docs/run-file.md.

Names load on first use, so that listing a folder and checking a file for damage start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_MODULES = {
    "BackgroundWriter": ".background_writer",
    "Header": ".layout",
    "create_run": ".writer",
    "export_csv": ".csv_export",
    **dict.fromkeys(("Listed", "list_runs", "matching"), ".folder_index"),
    **dict.fromkeys(("Run", "load", "load_if_run", "repair_abandoned"), ".run"),
}

if TYPE_CHECKING:
    from .background_writer import BackgroundWriter
    from .csv_export import export_csv
    from .folder_index import Listed, list_runs, matching
    from .layout import Header
    from .run import Run, load, load_if_run, repair_abandoned
    from .writer import create_run
else:

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name], __name__), name)


__all__ = [
    "BackgroundWriter",
    "Header",
    "Listed",
    "Run",
    "create_run",
    "export_csv",
    "list_runs",
    "load",
    "load_if_run",
    "matching",
    "repair_abandoned",
]
