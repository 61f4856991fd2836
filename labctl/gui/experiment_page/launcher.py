"""The panel in which the user fills in an experiment's form, and starts or queues the run."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QMenu, QStackedWidget, QTabWidget, QWidget

from labctl.core.errors import InputError, explain
from labctl.core.events import Ended, Event
from labctl.core.parameters import nones_as_words, with_nones, without_idle_nones
from labctl.engine import Experiment, Recipe, experiment_names, find_experiment
from labctl.engine.catalogue import is_file_name

from ..background_task import BackgroundTask
from ..exports import add_copy_actions
from ..forms import Form
from ..saved_state import SavedState
from ..session import Session
from ..widgets import (
    Panel,
    as_widget,
    button,
    column,
    label,
    menu_button,
    row,
    scrolling,
    show_text,
    tool_tip,
)
from .experiment_list import ExperimentList
from .run_options_form import RunOptionsForm
from .run_preview import RunPreview
from .scan_form import ScanForm

_Fields = TypeVar("_Fields", Form, RunOptionsForm, ScanForm)
_FIRST_SHOWN = "identify"
_HELP = "Values take units, such as 189.5 kHz or 5\u00a0mbar. Point at a field for help."


def _saved_at(name: str) -> int:
    return Path(name).stat().st_mtime_ns if is_file_name(name) and Path(name).is_file() else 0


class Launcher(Panel):
    queue_asked = Signal(object)

    def __init__(self, session: Session, saved_state: SavedState) -> None:
        self.chooser = button("", self.toggle_catalogue, "Choose an experiment (Ctrl+K)", "chooser")
        self.chooser.setLayout(row(None, label("Change  ", "quiet")))
        self.catalogue = ExperimentList(saved_state)
        self._sides = QStackedWidget()
        super().__init__("", self.chooser, (self._sides, 1))
        self._session, self._saved_state = session, saved_state
        self.name = ""
        self.kind: type[Experiment] | None = None
        self._saved_at = 0
        self._started: Recipe | None = None
        self.form, self.scan = Form([]), ScanForm(Experiment, session.bench.file)
        self.options = RunOptionsForm(session.bench.file)
        self.run_preview = RunPreview(self._mark)
        self.start = button("Start", self.run, "Check the plan, then run it (F5)", "go")
        self.enqueue = button("Queue", self._enqueue, "Add this run to the queue (Ctrl+Enter)")
        self.more = menu_button("More", menu := QMenu(self))
        menu.addAction("Back to the defaults", lambda: self._fill({}, afresh=True))
        add_copy_actions(menu, self.recipe, session)
        self.loading = BackgroundTask(self, self._cannot_load)
        self._bench_path = session.bench.file.path
        self._typed: dict[str, Any] = saved_state.get("forms", {})
        self._summary, self._help = label(tone="quiet", wrap=True), label(_HELP, "quiet", True)
        self._help.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._help.setObjectName("help")
        self._help.setFixedHeight(3 * self.fontMetrics().lineSpacing() + 7)
        self._scroll = scrolling(column(self._summary, self.form, self.options, None))
        self.tabs = QTabWidget(documentMode=True)
        self.tabs.addTab(self._scroll, "Parameters")
        self.tabs.addTab(scrolling(column(self.scan)), "Scan")
        buttons = row((self.start, 1), self.enqueue, self.more, spacing=4)
        self._sides.addWidget(
            as_widget(column((self.tabs, 1), self._help, self.run_preview, buttons))
        )
        self._sides.addWidget(self.catalogue)

        self.catalogue.chosen.connect(self.choose)
        session.state_changed.connect(lambda: self.start.setEnabled(not session.busy))
        session.happened.connect(self._show_refusal)
        session.bench_changed.connect(self._adapt_to_bench)
        self._attach(self.options)
        self.options.fill(self._saved_values(""))
        last = saved_state.get("experiment", "")
        self.choose(last if last in experiment_names() else _FIRST_SHOWN)

    def choose(self, name: str, then: Callable[[], object] = lambda: None) -> None:
        """Show an experiment's form, and then call `then`. Its import may take seconds."""

        def loaded(found: tuple[int, type[Experiment]]) -> None:
            self._saved_at, kind = found
            self._show_form(kind)
            then()

        self._save_values()
        self.name, self.kind = name, None
        self.chooser.setText(Path(name).name)
        self._sides.setCurrentIndex(0)
        self.form.hide()
        self.scan.hide()
        self.tabs.setCurrentIndex(0)
        self.run_preview.cancel()
        show_text(self._summary, "Loading…", "quiet")
        self.loading.run(lambda: (_saved_at(name), find_experiment(name)), loaded)

    def load(
        self,
        name: str,
        settings: Mapping[str, Any],
        afresh: bool,
        then: Callable[[], object] = lambda: None,
    ) -> None:
        """Fill in the form. With `afresh`, what `settings` leave out goes back to its default."""

        def fill() -> None:
            self._fill(settings, afresh)
            self.options.take(settings, afresh)
            then()

        if self.catalogue.is_known(name):
            self.choose(name, fill)
        else:
            self._session.failed.emit(
                InputError(f"choose {name} first, with Ctrl+K and From a Python file")
            )

    def toggle_catalogue(self) -> None:
        self._sides.setCurrentIndex(1 - self._sides.currentIndex())
        if self.catalogue.isVisible():
            self.catalogue.search.clear()
            self.catalogue.search.setFocus()

    def settings(self) -> dict[str, Any]:
        scanned = self.scan.scanned_fields()
        fixed = {name: text for name, text in self.form.values().items() if name not in scanned}
        fixed = with_nones(fixed, self.form.specs.values())
        return fixed | self.scan.values() | self.options.values()

    def recipe(self) -> Recipe:
        return Recipe(self.name, self.settings(), self._session.bench.file.path)

    def run(self, **overrides: str) -> None:
        if (kind := self.kind) and self._is_as_shown():
            settings = self.settings() | overrides
            self._session.launch(lambda bench: bench.start(kind, **settings), kind.drives_bench())
            self.options.restore_guard()
            self._started = self.recipe()

    def remember(self) -> None:
        self._save_values()
        self._saved_state.put("forms", self._typed)
        self._saved_state.put("experiment", self.name)

    def _show_refusal(self, event: Event) -> None:
        """An analysis may find fault with a field only once it has read its file."""
        if isinstance(event, Ended) and self._started == self.recipe():
            self._started = None
            self._mark(event.error.fields if isinstance(event.error, InputError) else {})

    def _saved_forms(self) -> dict[str, dict[str, Any]]:
        """Each bench has its own values, since what suits one device destroys another."""
        if not isinstance(self._typed.get(self._bench_path), dict):
            self._typed[self._bench_path] = {}
        return self._typed[self._bench_path]  # type: ignore[no-any-return]

    def _saved_values(self, name: str) -> dict[str, Any]:
        return values if isinstance(values := self._saved_forms().get(name), dict) else {}

    def _save_values(self) -> None:
        self._saved_forms()[""] = self.options.persistent_values()
        if self.kind:
            self._saved_forms()[self.name] = self.form.values() | self.scan.values()

    def _adapt_to_bench(self) -> None:
        self._save_values()
        self.kind, self._bench_path = None, self._session.bench.file.path
        self.options = self._replace(self.options, RunOptionsForm(self._session.bench.file))
        self.options.fill(self._saved_values(""))
        self.choose(self.name)

    def _show_form(self, kind: type[Experiment]) -> None:
        self.form = self._replace(self.form, Form(kind.specs()))
        self.scan = self._replace(self.scan, ScanForm(kind, self._session.bench.file))
        self._fill(self._saved_values(self.name), afresh=True)
        self.options.adapt_to(kind)
        self.kind = kind
        show_text(self._summary, kind.summary(), "quiet")
        self._summary.setToolTip(tool_tip(kind.description()))
        self._help.setText(_HELP)
        self._scroll.ensureVisible(0, 0)
        self._check()

    def _fill(self, settings: Mapping[str, Any], afresh: bool) -> None:
        if afresh:
            self.form.reset()
            self.scan.fill(settings)
        self.form.fill(nones_as_words(without_idle_nones(settings, self.form.specs.values())))

    def _is_as_shown(self) -> bool:
        """A Python file that has changed may have other defaults than its form shows."""
        if is_changed := _saved_at(self.name) != self._saved_at:
            text = "The file has changed. Check its values, and start again."
            self.choose(self.name, lambda: show_text(self._summary, text, "danger"))
        return not is_changed

    def _enqueue(self) -> None:
        if self.kind and self._is_as_shown():
            self.queue_asked.emit(self.recipe())
            self.options.restore_guard()

    def _cannot_load(self, error: Exception) -> None:
        show_text(self._summary, explain(error), "danger")

    def _replace(self, old: QWidget, new: _Fields) -> _Fields:
        holder = old.parentWidget()
        if holder and (layout := holder.layout()):
            layout.replaceWidget(old, new)
        old.hide()
        old.deleteLater()
        self._attach(new)
        return new

    def _attach(self, fields: Form | RunOptionsForm | ScanForm) -> None:
        fields.changed.connect(self._check)
        fields.pointed_at.connect(self._help.setText)

    def _check(self) -> None:
        scanned = self.scan.scanned_fields()
        self.tabs.setTabText(1, f"Scan ({len(self.scan.axes)})" if self.scan.axes else "Scan")
        self.start.setText("Start scan" if self.scan.axes else "Start")
        for name in self.form.editors:
            self.form.set_in_use(name, name not in scanned)
        if self.kind:
            self.run_preview.check(self._session.bench, self.kind, self.settings())

    def _mark(self, reasons: Mapping[str, str]) -> dict[str, str]:
        return self.options.mark(self.form.mark(self.scan.mark(reasons)))
