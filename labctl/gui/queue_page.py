"""The Queue page: the table of waiting runs, and the controls that start and edit the queue."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QCheckBox, QFrame, QWidget

from labctl.core.errors import InputError, LabctlError, explain
from labctl.core.units import format_duration, format_quantity
from labctl.devices.setup import KnownDevice
from labctl.engine import Preview, QueuedRun, QueueRunner, Recipe, RunQueue
from labctl.engine.queue.plan_file import Plan, Unconfirmed, read_plan

from .background_task import BackgroundTask
from .file_dialogs import choose_file, choose_new_file, write_chosen
from .session import Session
from .tables import STATUS_TONES, Table, TableColumn
from .widgets import Panel, action, button, column, label, row, show_text, tool_tip

_CARRY = "Use the f0, Q or twin that the nearest run above, without this mark, has found"
_ASKED_ANEW = ("allow_pull_in", "scheduler")
_MOST_SHOWN = 4


class QueuePage(QWidget):
    changed = Signal()
    load_asked = Signal(object)
    show_asked = Signal(object)

    def __init__(self, session: Session, folder: Path) -> None:
        """The queues are saved in `folder`."""
        super().__init__()
        self._folder = folder
        self._session, self.queue = session, RunQueue()
        self._files = BackgroundTask(self, session.failed.emit)
        self.table, self.consent = QueueTable(session), ConsentBar()
        self.start = button("Start the queue", self._start, "Check every run, then run each", "go")
        self.finish = button("End after this run", self._finish, "The rest go on waiting")
        self.stop_on_failure = QCheckBox("A failure stops the queue")
        self.open_plan = button("Add a plan…", self._choose_plan, "Add the runs of a plan file")
        self.save_plan = button("Save as a plan…", self._name_plan, "For `labctl queue`")
        self.clear = button("Clear finished", lambda: self.queue.clear_finished(), "Files stay")
        self.carry = QCheckBox("Use the result from above")
        self.carry.setToolTip(tool_tip(_CARRY))
        self.up = button("Up", partial(self._move, -1), "Alt+Up")
        self.down = button("Down", partial(self._move, 1), "Alt+Down")
        self.remove = button("Remove", self._on(lambda run: self.queue.remove(run.id)), "Del")
        self.again = button("Again", self._on(lambda run: self.queue.retry(run.id)), "Start afresh")
        self.resume = button(
            "Resume", self._on(lambda run: self.queue.retry(run.id, True)), "Go on in its file"
        )
        self.load = button("To the form", self._on(self._load), "Copy its settings to the form")
        self.show_run = button("Show", self._on(self._show), "Look at what it recorded")
        plans = self.open_plan, self.save_plan, self.clear
        one = self.up, self.down, self.remove, self.again, self.resume, self.load, self.show_run
        top = row(self.start, self.finish, self.stop_on_failure, None, *plans, spacing=8)
        foot = row(*one, self.carry, None)
        panel = Panel("", top, self.consent, self.table.total, (self.table, 1), foot)
        self.setLayout(column(panel))

        for keys, control in (("Alt+Up", self.up), ("Alt+Down", self.down), ("Del", self.remove)):
            shortcut = action(self.table, keys, control.click, keys)
            shortcut.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.stop_on_failure.clicked.connect(lambda on: setattr(self.queue, "stop_on_failure", on))
        self.carry.clicked.connect(self._on(self._set_carry))
        self.table.selection_changed.connect(self._show_state)
        self.table.doubleClicked.connect(self.show_run.click)
        self.changed.connect(self._refresh, Qt.ConnectionType.QueuedConnection)
        session.state_changed.connect(self._show_state)
        session.bench_changed.connect(self.open_store)

    def open_store(self) -> None:
        """Each bench has its own queue, since what suits one device destroys another."""
        name = hashlib.sha256(self._session.bench.file.path.encode()).hexdigest()[:16]
        store = self._folder / f"queue-{name}.json"
        opened = partial(RunQueue, store, self.changed.emit, asks_for_code=True)
        self.consent.hide()
        try:
            self.queue = opened()
        except InputError as damaged:
            self._session.failed.emit(damaged)
            self.queue = opened()
        self.table.forget()
        self.changed.emit()

    def add(self, recipe: Recipe) -> None:
        try:
            self.queue.add(recipe.experiment, recipe.settings)
        except LabctlError as error:
            self._session.failed.emit(error)
        else:
            self._session.logged.emit(f"Added {recipe.experiment} to the queue.", "good")

    def add_plan(self, path: Path, allowed: Sequence[str] = ()) -> None:
        queue, bench = self.queue, self._session.bench.file.path

        def read() -> Plan | Unconfirmed:
            try:
                plan = read_plan(path, allowed.__contains__)
            except Unconfirmed as question:
                return question
            if plan.bench and not (bench and Path(plan.bench).resolve() == Path(bench).resolve()):
                raise InputError(
                    f"{path.name} is a plan for another bench. Open {plan.bench} first."
                )
            queue.extend(plan)
            return plan

        def answer(found: Plan | Unconfirmed) -> None:
            if isinstance(found, Plan):
                self._session.logged.emit(f"Added {path}", "")
            else:
                self.consent.ask(
                    path.name, found.risks, lambda more: self.add_plan(path, [*allowed, *more])
                )

        self._files.run(read, answer)

    def _on(self, does: Callable[[QueuedRun], object]) -> Callable[[], None]:
        """Make an action on the selected run, which the queue may have started meanwhile."""

        def act() -> None:
            try:
                for run in self.table.selected():
                    does(run)
            except LabctlError as error:
                self._session.failed.emit(error)

        return act

    def _move(self, by: int) -> None:
        self._on(lambda run: self.queue.move(run.id, self.table.records.index(run) + by))()

    def _set_carry(self, run: QueuedRun) -> None:
        """A run's own settings win, so an older resonance from its form would hide the new one."""
        dropped = KnownDevice.model_fields if (carry := self.carry.isChecked()) else {}
        settings = {name: value for name, value in run.settings.items() if name not in dropped}
        self.queue.update(run.id, carry=carry, settings=settings)

    def _load(self, run: QueuedRun) -> None:
        guarded = {name: value for name, value in run.settings.items() if name not in _ASKED_ANEW}
        self.load_asked.emit(Recipe(run.experiment, guarded))

    def _show(self, run: QueuedRun) -> None:
        self.show_asked.emit(Path(run.path))

    def _start(self, allowed: Sequence[str] = ()) -> None:
        waiting = [run for run in self.queue.runs if run.status == "waiting"]
        risks = dict.fromkeys(risk for run in waiting for risk in self.queue.unconfirmed(run))
        if left := [risk for risk in risks if risk not in allowed]:
            self.consent.ask("The saved queue", left, lambda more: self._start([*allowed, *more]))
        else:
            self.queue.confirm(waiting)
            self._session.start_queue(self.queue)

    def _finish(self) -> None:
        if runner := self._session.runner:
            runner.stop()
            self._session.logged.emit("The queue will end after this run.", "warning")

    def _choose_plan(self) -> None:
        choose_file(self, "Add a plan", self.add_plan, kinds="Plan files (*.toml)")

    def _name_plan(self) -> None:
        def save(path: Path) -> None:
            write = partial(self.queue.save_plan, bench=self._session.bench.file.path)
            self._files.run(partial(write_chosen, path, write), saved)

        def saved(path: Path) -> None:
            self._session.logged.emit(f"Saved {path}. To run it: labctl queue {path.name}", "good")

        choose_new_file(self, "Save the queue as a plan", save, Path("plan.toml"))

    def _refresh(self) -> None:
        self.table.show_queue(self.queue)
        self.stop_on_failure.setChecked(self.queue.stop_on_failure)
        self._show_state()

    def _show_state(self) -> None:
        runs, run = self.table.records, next(iter(self.table.selected()), None)
        status = run.status if run else ""
        rests, has_ended = status not in ("", "running"), status not in ("", "running", "waiting")
        for control, is_possible in (
            (self.start, not self._session.busy and any(r.status == "waiting" for r in runs)),
            (self.finish, self._session.runner),
            (self.save_plan, runs),
            (self.clear, any(each.status == "finished" for each in runs)),
            (self.up, rests and run is not runs[0]),
            (self.down, rests and run is not runs[-1]),
            (self.remove, rests),
            (self.again, has_ended),
            (self.resume, run and run.path and has_ended and status != "finished"),
            (self.load, run),
            (self.show_run, run and run.path),
            (self.carry, status == "waiting"),
        ):
            control.setEnabled(bool(is_possible))
        self.carry.setChecked(bool(run and run.carry))


class QueueTable(Table[QueuedRun]):
    def __init__(self, session: Session) -> None:
        super().__init__(self._headings(), key=lambda run: run.id)
        self.setSelectionMode(self.SelectionMode.SingleSelection)
        self.when_empty = "To add a run, fill in its form on the Experiment page and press Queue."
        self.total = label(wrap=True)
        self._session, self._checking = session, BackgroundTask(self, self._refuse)
        self._checker: QueueRunner | None = None
        self.forget()

    def forget(self) -> None:
        self._previews: dict[str, Preview | None] = {}
        self._checked: list[object] = []

    def show_queue(self, queue: RunQueue) -> None:
        self.show_records(queue.runs)
        waiting = [(run.id, run.carry) for run in self.records if run.status == "waiting"]
        # During the night the runs that are left have not changed, and need no second look.
        is_known = bool(self._session.runner) and all(id in self._previews for id, _ in waiting)
        if is_known or not waiting:
            self._checking.cancel()
            self._show_total({})
        elif waiting != self._checked:
            if self._checker:
                self._checker.stop()
            self._checker = QueueRunner(queue, self._session.bench)
            self._checking.run(self._checker.check, self._show_total)
            show_text(self.total, "Checking…", "quiet")
        self._checked = list(waiting)

    def _headings(self) -> list[TableColumn]:
        def previewed(name: str) -> Callable[[QueuedRun], str]:
            def text(run: QueuedRun) -> str:
                found = self._previews.get(run.id)
                return found.readable()[name].partition(" (")[0] if found else ""

            return text

        return [
            TableColumn("", 36, lambda run: str(self.records.index(run) + 1), lambda _: "quiet"),
            TableColumn(
                "Experiment", 150, lambda run: "↳ " * run.carry + Path(run.experiment).name
            ),
            TableColumn("Settings", 440, _settings),
            TableColumn("Bench time", 110, previewed("bench time")),
            TableColumn("Peak voltage", 110, previewed("peak voltage")),
            TableColumn(
                "Status", 90, lambda run: run.status, lambda r: STATUS_TONES.get(r.status, "")
            ),
            TableColumn(
                "File, or what went wrong",
                200,
                lambda run: run.error or Path(run.path).name,
                lambda run: "danger" if run.error else "quiet",
            ),
        ]

    def _show_total(self, previews: dict[str, Preview | None]) -> None:
        self._previews |= previews
        self.viewport().update()
        waiting = [self._previews.get(run.id) for run in self.records if run.status == "waiting"]
        known = [found for found in waiting if found]
        seconds = format_duration(sum(each.bench_time + each.waiting_time for each in known))
        size = format_quantity(sum(each.disk_bytes for each in known), "B", 2)
        text = f"{len(waiting)} waiting: about {seconds} on the bench, and {size} on the disk."
        if later := len(waiting) - len(known):
            text += f" That leaves out {later} that can be checked only when it is their turn."
        show_text(self.total, text if waiting else "Nothing is waiting.", "quiet")

    def _refuse(self, error: Exception) -> None:
        show_text(self.total, f"The queue cannot start: {explain(error)}", "danger")


def _settings(run: QueuedRun) -> str:
    scan = run.settings.get("scan", {})
    scanned = (
        {f"scan {name}": values for name, values in scan.items()} if isinstance(scan, dict) else {}
    )
    others = {k: value for k, value in run.settings.items() if k != "scan" or not scanned}
    texts = (f"{name} {_short(str(value))}" for name, value in (scanned | others).items())
    return ", ".join(texts) or "defaults"


def _short(text: str) -> str:
    return Path(text).name if Path(text).is_absolute() else text


class ConsentBar(QFrame):
    """Asks before a plan or a saved queue runs code, lifts the guard or reaches another computer.

    The bar never takes the focus, so a key that was meant for something else cannot answer it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("prompt")
        self.question = label(tone="value", wrap=True)
        self.allow, self.cancel = button("Allow", self._allow), button("Cancel", self.hide)
        self.setLayout(line := row((self.question, 1), self.allow, self.cancel))
        line.setContentsMargins(10, 6, 6, 6)
        self.hide()

    def ask(
        self, subject: str, risks: Sequence[str], then: Callable[[Sequence[str]], object]
    ) -> None:
        """`then` gets only the risks that were shown, and must ask again for any others."""
        self._shown, self._then = risks[:_MOST_SHOWN], then
        lines = "".join(f"\n  \u2022 {risk}" for risk in self._shown)
        self.question.setText(f"{subject} would do the following. Do you allow that?{lines}")
        self.show()

    def _allow(self) -> None:
        self.hide()
        self._then(self._shown)
