"""Writes plots, tables and reports in the background, with a way to cancel."""

import re
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QWidget

from labctl.core.errors import LabctlError, Stopped
from labctl.core.plots import Plot
from labctl.report import export_plot, write_report
from labctl.storage import Run, export_csv

from .background import Lane
from .file_dialogs import choose_new_file, write_chosen
from .session import Session
from .widgets import action, label, row, tool


class Exports(QWidget):
    """In view only while a file is being written."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._lane = session, Lane(self, self._failed)
        self._cancelled = threading.Event()
        self._folder = Path()
        self._doing = label(tone="quiet")
        self.cancel = tool(action(self, "Cancel", self._cancel))
        self.setLayout(row(self._doing, self.cancel))
        self.hide()

    def plot(self, plot: Plot, suffix: str, simulated: bool) -> None:
        name = "-".join(re.findall(r"\w+", plot.title.lower())) or "plot"
        write = partial(export_plot, plot, simulated=simulated)
        self._ask("Export the plot", self._folder / f"{name}{suffix}", write)

    def table(self, run: Run) -> None:
        def write(path: Path) -> None:
            export_csv(run, path, check_cancelled=self._cancel_check())

        self._ask("Export the run's table", run.path.with_suffix(".csv"), write)

    def report(self, run: Run) -> None:
        def show(path: Path) -> None:
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(path)))

        self._ask("Write a report", run.path.with_suffix(".html"), partial(write_report, run), show)

    def _ask(
        self,
        title: str,
        suggestion: Path,
        write: Callable[[Path], object],
        then: Callable[[Path], None] = lambda path: None,
    ) -> None:
        def start(path: Path) -> None:
            if self._lane.busy:
                self._session.failed.emit(LabctlError("Another file is still being written."))
                return
            self._cancelled, self._folder = threading.Event(), path.parent
            check_cancelled = self._cancel_check()
            self._lane.run(
                lambda: write_chosen(path, lambda new: (write(new), check_cancelled())), written
            )
            self._doing.setText(f"Writing {path.name[:40]}…")
            self.show()

        def written(path: Path) -> None:
            self.hide()
            self._session.logged.emit(f"Wrote {path}", "good")
            then(path)

        choose_new_file(self, title, start, suggestion)

    def _cancel_check(self) -> Callable[[], None]:
        cancelled = self._cancelled

        def check_cancelled() -> None:
            if cancelled.is_set():
                raise Stopped

        return check_cancelled

    def _cancel(self) -> None:
        self._cancelled.set()

    def _failed(self, error: Exception) -> None:
        self.hide()
        if isinstance(error, Stopped):
            self._session.logged.emit("Cancelled. No file was written.", "")
        else:
            self._session.failed.emit(error)
