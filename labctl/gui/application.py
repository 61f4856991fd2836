"""Starts Qt and shows the window."""

import gc
import signal
import sys
from pathlib import Path

from pyqtgraph.util.garbage_collector import GarbageCollector
from qtpy.QtWidgets import QApplication

from .main_window import Window
from .system_requirements import prevent_app_nap


def make_application(bench_file: Path | None) -> tuple[QApplication, Window]:
    application = QApplication(sys.argv[:1])
    application.setApplicationName("labctl")
    prevent_app_nap()
    window = Window(bench_file)
    window.show()
    # What exists now lives for good, and scanning it in every collection would drop frames.
    gc.freeze()
    # Left to itself, Python collects in any thread, and Qt's objects must die in their own.
    application.setProperty("collector", GarbageCollector(interval=0.2))
    return application, window


def run_application(bench_file: Path | None) -> None:
    application, window = make_application(bench_file)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: window.close())
    application.exec()
