"""Lists the runs in a folder, with a search and filters."""

import threading
from collections.abc import Iterable
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QLineEdit

from labctl.core.errors import explain
from labctl.storage import Listed, list_runs, matching

from ..background_task import BackgroundTask, cancel_check
from ..file_dialogs import choose_folder
from ..tables import STATUS_TONES, Table, TableColumn
from ..widgets import DropDown, OneLine, Panel, action, button, row, show_text, tool_button

_PERIODS = {
    "Any date": None,
    "Today": 0,
    "Since yesterday": 1,
    "Last 7 days": 7,
    "Last 30 days": 30,
}


def _remark(run: Listed) -> str:
    return run.note if run.status == "finished" else f"({run.status}) {run.note}"


def _remark_tone(run: Listed) -> str:
    return "quiet" if run.status == "finished" else STATUS_TONES.get(run.status, "")


_HEADINGS = (
    TableColumn("Started", 124, lambda run: run.started[:16].replace("T", " ")),
    TableColumn("Experiment", 108, lambda run: run.experiment),
    TableColumn("Sample", 60, lambda run: run.sample),
    TableColumn("", 36, lambda run: "SIM" * run.simulated, lambda run: "warning"),
    TableColumn("Note", 40, _remark, _remark_tone),
)


class RunList(Panel):
    _progressed = Signal(int, int)

    def __init__(self, folder: Path) -> None:
        self._where, self.count = OneLine("quiet"), OneLine("quiet")
        self.choose = button("Folder…", self._choose, "Its subfolders are listed too")
        self.search = QLineEdit(
            placeholderText="Search notes, names, or a date such as 2027-01",
            clearButtonEnabled=True,
        )
        self.sample, self.experiment, self.period = DropDown(), DropDown(), DropDown()
        self.table = Table[Listed](_HEADINGS, key=lambda run: run.path)
        filters = row((self.sample, 1), (self.experiment, 1), (self.period, 1))
        self.cancel = tool_button(action(self.table, "Cancel", lambda: self._cancelled.set()))
        top, foot = row((self._where, 1), self.choose), row((self.count, 1), self.cancel)
        super().__init__("", top, self.search, filters, (self.table, 1), foot)
        self.folder = folder
        self._runs: list[Listed] = []
        self._listing, self._filtering = (
            BackgroundTask(self, self._failed),
            BackgroundTask(self, self._failed),
        )
        self._cancelled = threading.Event()
        self._wanted: str | None = None
        self.period.addItems(list(_PERIODS))
        self.cancel.hide()
        self._offer_filters()
        self.search.textChanged.connect(self._filter)
        for choice in (self.sample, self.experiment, self.period):
            choice.currentIndexChanged.connect(self._filter)
        self._progressed.connect(self._show_progress)

    def go_to(self, path: Path) -> None:
        """Show a folder, or show a run's folder and select that run."""
        path = path.absolute()
        if path.is_dir() or not path.is_relative_to(self.folder):
            self.folder, self._runs = path if path.is_dir() else path.parent, []
        self._wanted = None if path.is_dir() else str(path)
        self.search.clear()
        for choice in (self.sample, self.experiment, self.period):
            choice.setCurrentIndex(0)
        self.refresh()

    def refresh(self) -> None:
        def progress(done: int, total: int) -> None:
            check_cancelled()
            if done % 50 == 49:
                self._progressed.emit(done, total)

        def listed(runs: list[Listed]) -> None:
            self._runs = runs
            self.cancel.hide()
            self._offer_filters()
            self._filter()

        self._cancelled.set()
        folder, self._cancelled = self.folder, threading.Event()
        check_cancelled = cancel_check(
            self._cancelled, "Cancelled. It goes on from here the next time."
        )
        self._where.setText(str(folder))
        self._listing.run(
            lambda: list_runs(folder, progress=progress, damaged=True) if folder.exists() else [],
            listed,
        )

    def _choose(self) -> None:
        choose_folder(self, "A folder of runs", self.go_to, str(self.folder))

    def _offer_filters(self) -> None:
        _offer(self.sample, "Any sample", (run.sample for run in self._runs))
        _offer(self.experiment, "Any experiment", (run.experiment for run in self._runs))

    def _filter(self) -> None:
        days = _PERIODS[self.period.currentText()]
        find = partial(
            matching,
            self._runs,
            self.search.text(),
            sample=self.sample.currentData(),
            experiment=self.experiment.currentData(),
            since=None if days is None else date.today() - timedelta(days),
        )
        self._filtering.run(find, self._show)

    def _show(self, runs: list[Listed]) -> None:
        self.table.when_empty = "No run matches." if self._runs else "There are no runs here yet."
        self.table.show_records(runs, self._wanted)
        if not self._listing.busy:
            self._wanted = None
        hint = " Ctrl-click to overlay several." if len(runs) > 1 else ""
        show_text(self.count, f"{len(runs):,} of {len(self._runs):,} runs.{hint}", "quiet")

    def _show_progress(self, done: int, total: int) -> None:
        show_text(self.count, f"Reading new files, once: {done:,} of {total:,}", "quiet")
        self.cancel.setVisible(self._listing.busy)

    def _failed(self, error: Exception) -> None:
        self.cancel.hide()
        show_text(self.count, explain(error), "warning")


def _offer(choice: DropDown, anything: str, names: Iterable[str]) -> None:
    chosen = choice.currentData()
    choice.blockSignals(True)
    choice.clear()
    choice.addItem(anything, None)
    for name in sorted(set(filter(None, names)), key=str.casefold):
        choice.addItem(name, name)
    choice.setCurrentIndex(max(choice.findData(chosen), 0))
    choice.blockSignals(False)
