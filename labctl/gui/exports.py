"""Exports plots, tables and reports in the background, and copies a run as a command or script."""

import re
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices, QGuiApplication
from qtpy.QtWidgets import QMenu, QWidget

from labctl.core.errors import LabctlError, Stopped
from labctl.core.plots import Plot
from labctl.engine import Recipe
from labctl.report import export_plot, write_report
from labctl.storage import Run, export_csv

from .background_task import BackgroundTask, cancel_check
from .file_dialogs import choose_new_file, write_chosen
from .session import Session
from .widgets import action, label, row, tool_button

_WRITERS: dict[str, Callable[[Recipe], str]] = (
    {
        "a PowerShell command": lambda recipe: recipe.command("powershell"),
        "a cmd command": lambda recipe: recipe.command("cmd"),
    }
    if sys.platform == "win32"
    else {"a command": Recipe.command}
) | {"Python": Recipe.python}


class Exports(QWidget):
    """This widget is visible only while a file is being written."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._task = session, BackgroundTask(self, self._failed)
        self._cancelled = threading.Event()
        self._folder = Path()
        self._doing = label(tone="quiet")
        self.cancel = tool_button(action(self, "Cancel", lambda: self._cancelled.set()))
        self.setLayout(row(self._doing, self.cancel))
        self.hide()

    def plot(self, plot: Plot, suffix: str, simulated: bool) -> None:
        name = "-".join(re.findall(r"\w+", plot.title.lower())) or "plot"
        write = partial(export_plot, plot, simulated=simulated)
        self._ask("Export the plot", self._folder / f"{name}{suffix}", write)

    def table(self, run: Run) -> None:
        def write(path: Path) -> None:
            export_csv(run, path, check_cancelled=cancel_check(self._cancelled))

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
            if self._task.busy:
                self._session.failed.emit(LabctlError("Another file is still being written."))
                return
            self._cancelled, self._folder = threading.Event(), path.parent
            check_cancelled = cancel_check(self._cancelled)
            self._task.run(
                lambda: write_chosen(path, lambda new: (write(new), check_cancelled())), written
            )
            self._doing.setText(f"Writing {path.name[:40]}…")
            self.show()

        def written(path: Path) -> None:
            self.hide()
            self._session.logged.emit(f"Wrote {path}", "good")
            then(path)

        choose_new_file(self, title, start, suggestion)

    def _failed(self, error: Exception) -> None:
        self.hide()
        if isinstance(error, Stopped):
            self._session.logged.emit("Cancelled. No file was written.", "")
        else:
            self._session.failed.emit(error)


def add_copy_actions(menu: QMenu, recipe: Callable[[], Recipe], session: Session) -> None:
    def copy(language: str) -> None:
        try:
            text = _WRITERS[language](recipe())
        except LabctlError as error:
            session.failed.emit(error)
        else:
            QGuiApplication.clipboard().setText(text)
            session.logged.emit(f"Copied: {text}", "")

    for language in _WRITERS:
        menu.addAction(f"Copy as {language}", partial(copy, language))
