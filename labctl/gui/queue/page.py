"""The controls that start, reorder and edit the queue."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QCheckBox, QWidget

from labctl.core.errors import InputError, LabctlError
from labctl.devices.setup import KnownDevice
from labctl.engine import QueuedRun, Recipe, RunQueue
from labctl.engine.queue.plan_file import Plan, Unconfirmed, read_plan

from ..background import Lane
from ..file_dialogs import choose_file, choose_new_file, write_chosen
from ..session import Session
from ..widgets import Panel, action, button, column, row, tip
from .consent import ConsentBar
from .listing import Listing

_CARRY = "Use the f0, Q or twin that the nearest run above, without this mark, has found"
_ASKED_ANEW = ("allow_pull_in", "scheduler")


class QueuePage(QWidget):
    changed = Signal()
    load_asked = Signal(object)
    show_asked = Signal(object)

    def __init__(self, session: Session, folder: Path) -> None:
        """The queues are saved in `folder`."""
        super().__init__()
        self._folder = folder
        self._session, self.queue = session, RunQueue()
        self._files = Lane(self, session.failed.emit)
        self.table, self.consent = Listing(session), ConsentBar()
        self.start = button("Start the queue", self._start, "Check every run, then run each", "go")
        self.finish = button("End after this run", self._finish, "The rest go on waiting")
        self.stop_on_failure = QCheckBox("A failure stops the queue")
        self.open_plan = button("Add a plan…", self._choose_plan, "Add the runs of a plan file")
        self.save_plan = button("Save as a plan…", self._name_plan, "For `labctl queue`")
        self.clear = button("Clear finished", lambda: self.queue.clear_finished(), "Files stay")
        self.carry = QCheckBox("Use the result from above")
        self.carry.setToolTip(tip(_CARRY))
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
        """For the selected run, which the queue may have started since it was shown."""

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
