"""The Qt window. No other package imports Qt."""

import os
from pathlib import Path

from .system_requirements import check_system

# qtpy and pyqtgraph must settle on the same binding, whatever else is installed.
os.environ.setdefault("QT_API", "pyside6")


def open_window(bench_file: Path | None = None) -> None:
    """Show the window until it is closed."""
    check_system()
    from .application import run_application

    run_application(bench_file)


__all__ = ["check_system", "open_window"]
