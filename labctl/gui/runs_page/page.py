"""Lays out the Runs page, and shows the results and settings of the chosen runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from qtpy.QtCore import Signal
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QTabWidget, QWidget

from labctl.core.errors import explain
from labctl.core.events import Ended, Event, Started
from labctl.core.parameters import FieldSpec
from labctl.core.results import readable
from labctl.engine import Recipe
from labctl.engine.run.options import ResumeOptions
from labctl.storage import Run, load
from labctl.storage.layout import UNITS
from labctl.storage.run_summary import parameter_texts, provenance_texts

from ..background_task import BackgroundTask
from ..next_steps import NextSteps
from ..session import Session
from ..tables import ValueList
from ..widgets import ACROSS, Panel, button, column, row, scrolling, split
from .replay_dialog import ReplayDialog, replay_fields
from .run_list import RunList
from .run_plots import MOST_RUNS, RunViewer, Source, names_of, sources_of

Texts = Mapping[str, str]
_DETAILS: dict[str, Callable[[Run], Texts]] = {
    "Results": lambda run: readable(run.results, run.result_units),
    "Settings": parameter_texts,
    "About": lambda run: provenance_texts(run) | {"file": str(run.path)},
}


class _Opened(NamedTuple):
    runs: list[Run]
    sources: list[Source]


class RunsPage(QWidget):
    load_asked = Signal(object)
    restarted = Signal()
    """A run is being resumed or replayed, which the Experiment page shows."""

    def __init__(self, session: Session, folder: Path, options: Callable[[], Texts]) -> None:
        """`options` gives the run options that are in the form."""
        super().__init__()
        self._session, self._options = session, options
        self.browser, self.viewer = RunList(folder), RunViewer()
        self.next_steps = NextSteps(session)
        self.runs: list[Run] = []
        self._opening, self._formatting = (
            BackgroundTask(self, self._cannot_open),
            BackgroundTask(self, session.failed.emit),
        )
        self._reading = BackgroundTask(self, session.failed.emit)
        self.details = {name: ValueList() for name in _DETAILS}
        self.tabs = QTabWidget(documentMode=True)
        for name, values in self.details.items():
            self.tabs.addTab(scrolling(column(values, None)), name)
        self.load = button("To the form", self._load, "Load its settings, to run it again")
        self.resume = button("Resume", self._resume, "Go on with it, in the same file")
        self.replay = button("Replay…", self._replay, "Analyse its recording again")
        right = Panel("", (self.tabs, 1), self.next_steps, row(self.load, self.resume, self.replay))
        sides = (self.browser, 480, 0), (self.viewer, 590, 1), (right, 280, 0)
        self.setLayout(column(split("runs", ACROSS, *sides)))
        self.browser.table.selection_changed.connect(self._open_selected)
        self.tabs.currentChanged.connect(self._show_details)
        session.happened.connect(self._follow)
        session.state_changed.connect(self._show_state)
        self._show_state()

    def showEvent(self, event: QShowEvent) -> None:
        self.browser.refresh()

    def _follow(self, event: Event) -> None:
        if isinstance(event, Started | Ended) and (path := event.path):
            if self.isVisible():
                self.browser.refresh()
            elif not path.is_relative_to(self.browser.folder):
                self.browser.folder = path.parent
            if any(run.path == path for run in self.runs):
                self._open_selected()

    def _open_selected(self) -> None:
        def opened() -> _Opened:
            runs = list(map(load, paths))
            return _Opened(runs, sources_of(runs))

        paths = [listed.path for listed in self.browser.table.selected()]
        # Until they are open, no button may act on the runs that were chosen before.
        self._hold([])
        if 0 < len(paths) <= MOST_RUNS:
            self._opening.run(opened, self._show)
            return
        self._opening.cancel()
        self._show(_Opened([], []))
        if paths:
            self.viewer.plots.show_message(f"Choose at most {MOST_RUNS} runs to overlay.")

    def _hold(self, runs: list[Run]) -> None:
        self.runs = runs
        self.next_steps.show_run(runs[0] if len(runs) == 1 else None)
        self._show_state()

    def _show(self, opened: _Opened) -> None:
        self._hold(opened.runs)
        self.viewer.show_runs(*opened)
        self._show_details()

    def _show_details(self) -> None:
        """Fill only the visible tab, because a long run's journal takes a while to read."""
        name = self.tabs.tabText(self.tabs.currentIndex())
        for values in self.details.values():
            values.show_texts({})
        self._formatting.run(
            partial(_side_by_side, self.runs, _DETAILS[name]), self.details[name].show_texts
        )

    def _cannot_open(self, error: Exception) -> None:
        self._show(_Opened([], []))
        self.viewer.plots.show_message(explain(error))

    def _show_state(self) -> None:
        run = self.runs[0] if len(self.runs) == 1 else None
        can_start = bool(run and UNITS in run.streams and not self._session.busy)
        self.load.setEnabled(run is not None)
        self.replay.setEnabled(can_start)
        self.resume.setEnabled(can_start and self.runs[0].status not in ("finished", "running"))

    def _load(self) -> None:
        run = self.runs[0]

        def recipe() -> Recipe:
            """The sample and the note stay today's. A replay's recipe holds only its changes."""
            return Recipe.of(replace(run, sample="", note="", replay_of=""))

        self._reading.run(recipe, self.load_asked.emit)

    def _resume(self) -> None:
        path = self.runs[0].path
        options = {k: v for k, v in self._options().items() if k in ResumeOptions.model_fields}
        self._session.launch(lambda bench: bench.start_resume(path, **options))
        self.restarted.emit()

    def _replay(self) -> None:
        def ask(fields: list[FieldSpec]) -> None:
            dialog = ReplayDialog(self, run, fields)
            dialog.accepted.connect(lambda: start(dialog.changes()))
            dialog.show()

        def start(changes: Texts) -> None:
            self._session.launch(lambda bench: bench.start_replay(run.path, **changes), False)
            self.restarted.emit()

        run = self.runs[0]
        self._reading.run(partial(replay_fields, run), ask)


def _side_by_side(runs: Sequence[Run], details_of: Callable[[Run], Texts]) -> Texts:
    each = list(map(details_of, runs))
    if len(each) < 2:
        return each[0] if each else {}
    texts, names = {}, names_of(runs)
    for key in dict.fromkeys(key for details in each for key in details):
        values = {
            name: details[key] for name, details in zip(names, each, strict=True) if key in details
        }
        is_shared = len(values) == len(set(names)) and len(set(values.values())) == 1
        lines = (f"{name}:  {value}" for name, value in values.items())
        texts[key] = each[0][key] if is_shared else "\n".join(lines)
    return texts
