"""Holds the open bench and its run for all pages. Nothing here waits for an instrument."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

from qtpy.QtCore import QObject, Qt, QTimer, Signal

from labctl.bench import BenchFile, Channel
from labctl.core.errors import InputError, LabctlError, Stopped, explain
from labctl.core.events import Connected, Ended, Event, ScopeEnded
from labctl.engine import Bench, Job, QueueRunner, RunQueue, ScopeSettings

from .background_task import BackgroundTask
from .event_buffer import EventBuffer

CONNECTING = "Connecting…"
_FRAME_MS = 20
_Value = TypeVar("_Value")


def connects_by_itself(file: BenchFile) -> bool:
    """Only a bench that reaches nothing outside this program connects without being asked."""
    return file.simulated and not file.emulator


class Session(QObject):
    bench_changed = Signal()
    state_changed = Signal()
    begun = Signal()
    """The user has asked for a run, or for anything else that may switch an output on."""
    launched = Signal(object)
    queue_ended = Signal(object)
    scope_started = Signal()
    framed = Signal(object)
    happened = Signal(object)
    status_changed = Signal(str, str)
    """It carries a text and its colour's name, for the status line."""
    logged = Signal(str, str)
    announced = Signal(str, str)
    """It carries a line for the log alone, because the text is already on the screen."""
    failed = Signal(object)

    def __init__(self, owner: QObject, file: BenchFile) -> None:
        super().__init__(owner)
        self._events = EventBuffer(lambda: self.bench.job)
        self.bench = Bench(file, self._events.put, connect=False)
        self.job: Job | None = None
        self.runner: QueueRunner | None = None
        self.connected = self.connecting = self.pausing = self.scope_is_on = False
        self.scope_tone = 0.0
        self._has_held = False
        """Something was set by hand since the last Outputs off."""
        self.has_manual_steps: Callable[[], bool] = lambda: False
        self._cancelled = threading.Event()
        self._starting, self._changing = (
            BackgroundTask(self, self._fail),
            BackgroundTask(self, self._fail),
        )
        self._awaited: list[tuple[Future[None], Callable[[BaseException | None], None]]] = []
        self._once_ended: Callable[[], object] | None = None
        self._timer = QTimer(self, timerType=Qt.TimerType.PreciseTimer, interval=_FRAME_MS)
        self._timer.timeout.connect(self._show_frames)
        self._timer.start()

    @property
    def channels(self) -> dict[str, Channel]:
        """Return the channels in the order in which they are shown, which starts with the bias."""
        channels = self.bench.channels.values()
        shown = sorted(channels, key=lambda each: (not each.is_monitored, -each.order))
        return {each.name: each for each in shown}

    @property
    def busy(self) -> bool:
        return self._is_running or self._changing.busy

    @property
    def live(self) -> bool:
        """Say whether an output may be on."""
        return self._is_running or self._has_held or self.scope_is_on

    def announce(self, text: str, tone: str = "") -> None:
        self.status_changed.emit(text, tone)
        self.announced.emit(text, tone)

    def connect_bench(self) -> None:
        def opened(error: BaseException | None) -> None:
            if bench is self.bench:
                self.connecting = False
                self._fail(error) if error else self.state_changed.emit()

        bench, self.connecting = self.bench, True
        self._awaited.append((bench.opened, opened))
        self.status_changed.emit(CONNECTING, "quiet")
        self.state_changed.emit()

    def change_bench(self, file: BenchFile, connect: bool) -> None:
        """Open another bench. The old bench is made safe and closed first."""

        def replace(_: None) -> None:
            self._show_frames()
            self.bench = Bench(file, self._events.put, connect=False)
            self.connected = self.connecting = False
            self.bench_changed.emit()
            self.state_changed.emit()
            self.connect_bench() if connect else self.status_changed.emit("Not connected", "quiet")

        def close() -> None:
            self._changing.run(self.bench.close, replace)
            self.state_changed.emit()

        if self.busy:
            self._fail(
                LabctlError("A run has the bench, so the old file and its limits still hold.")
            )
        else:
            self.once_safe(close)

    def launch(self, start: Callable[[Bench], Job], needs_instruments: bool = True) -> None:
        def started(job: Job) -> None:
            self._show_frames()
            self.state_changed.emit()

        if self._is_free(needs_instruments):
            self.status_changed.emit("Checking the plan…", "")
            self._begin(start, lambda bench, job: job.abort(), started)

    def start_queue(self, queue: RunQueue) -> None:
        if self._is_free(needs_instruments=True):
            self._cancelled = threading.Event()
            self.runner, self._queue = QueueRunner(queue, self.bench), queue
            self.runner.start()
            self.announce("Checking the queue…")
            self.state_changed.emit()

    def hold(self, conditions: Mapping[str, Any]) -> None:
        """Set conditions by hand."""

        def reached(error: BaseException | None) -> None:
            if error and not isinstance(error, Stopped):
                self._fail(error)
            elif not error and self._has_held and not self._cancelled.is_set():
                self.announce(f"Holding {words}.", "warning")

        def asked(future: Future[None]) -> None:
            self._has_held = True
            self._awaited.append((future, reached))
            self.state_changed.emit()

        words = ", ".join(f"{k} {text}" for k, text in conditions.items() if k in self.channels)
        if self._is_free(needs_instruments=True):
            self.announce(f"Setting {words}…")
            self._begin(
                lambda bench: bench.set(**conditions), lambda bench, _: bench.outputs_off(), asked
            )

    def start_scope(self, settings: Mapping[str, str]) -> None:
        if self._is_free(needs_instruments=True):
            try:
                self.bench.start_scope(**settings)
            except LabctlError as error:
                self._fail(error)
                return
            self._cancelled = threading.Event()
            self.scope_is_on, self.scope_tone = True, ScopeSettings.parse(settings).vac
            self.scope_started.emit()
            self.state_changed.emit()

    def toggle_pause(self) -> None:
        if self.job:
            self.pausing = not self.pausing
            self.job.pause(self.pausing)
            self.status_changed.emit("Pausing…" if self.pausing else f"Running {self.job_name}", "")
            self.state_changed.emit()

    def stop(self) -> None:
        self._cancelled.set()
        if self.runner:
            self.runner.stop()
        if job := self.bench.job:
            job.abort()
            self.status_changed.emit("Stopping…", "warning")

    def outputs_off(self, then: Callable[[], object] = lambda: None) -> None:
        def made_safe(error: BaseException | None) -> None:
            if error:
                self._fail(error)
            # What has been switched on since must not be announced as off.
            if cancelled is not self._cancelled:
                return
            self._has_held = self.scope_is_on = False
            self.state_changed.emit()
            if self.has_manual_steps():
                self.announce("Some outputs must still be switched off by hand.", "warning")
            elif not error:
                self.announce("Outputs are off.", "good")
                then()

        (cancelled := self._cancelled).set()
        self._awaited.append((self.bench.outputs_off(), made_safe))
        self.status_changed.emit("Switching the outputs off…", "warning")

    def once_safe(self, then: Callable[[], object]) -> None:
        """Call `then` once the outputs are safe. After an error it is not called."""
        if self.job or self.runner:
            self._once_ended = then
            self.stop()
        elif self.live:
            self.outputs_off(then)
        else:
            then()

    def answer(self, text: str) -> None:
        if self.job:
            self.job.answer(text)

    def close(self) -> None:
        self._timer.stop()
        self.bench.close()

    @property
    def _is_running(self) -> bool:
        return bool(self.job or self.runner or self._starting.busy)

    @property
    def job_name(self) -> str:
        return self.job.experiment.command_name() if self.job else ""

    def _is_free(self, needs_instruments: bool) -> bool:
        file = self.bench.file
        if self.busy:
            self._fail(LabctlError("The bench is busy. Wait, or stop the run."))
        elif needs_instruments and not (
            self.connected or self.connecting or connects_by_itself(file)
        ):
            self._fail(InputError(f"{file.name} is not connected. Connect it on the Bench page."))
        else:
            self.begun.emit()
            return True
        return False

    def _begin(
        self,
        switch_on: Callable[[Bench], _Value],
        undo: Callable[[Bench, _Value], object],
        then: Callable[[_Value], None],
    ) -> None:
        """Start something in the background. If "Outputs off" comes meanwhile, undo it."""
        bench = self.bench
        cancelled = self._cancelled = threading.Event()

        def work() -> _Value:
            begun = switch_on(bench)
            if cancelled.is_set():
                undo(bench, begun)
            return begun

        self._starting.run(work, then)
        self.state_changed.emit()

    def _fail(self, error: BaseException) -> None:
        if isinstance(error, Stopped):
            self.status_changed.emit("Stopped before it began.", "warning")
        else:
            self._report(error)
        self.state_changed.emit()

    def _report(self, error: BaseException) -> None:
        self.failed.emit(error)
        if not self.job:
            self.status_changed.emit(
                "Refused." if isinstance(error, InputError) else "Failed.", "danger"
            )

    def _show_frames(self) -> None:
        self.bench.pulse()
        # What is over now has sent all its events, so those are shown first.
        done = [each for each in self._awaited if each[0].done()]
        ended_queue = self.runner if self.runner and not self.runner.running else None
        for frame in self._events.take():
            if frame.new_job:
                self._attach(frame.new_job)
            if frame.scope and not (self.scope_is_on or self._cancelled.is_set()):
                # The end of an earlier scope came after the start of this one.
                self.scope_is_on = True
                self.state_changed.emit()
            self.framed.emit(frame)
            for event in frame.events:
                self._follow(event)
        if ended_queue:
            self._end_queue(ended_queue.error)
        for each in () if self._is_running else done:
            self._awaited.remove(each)
            each[1](each[0].exception())

    def _attach(self, job: Job) -> None:
        if self.runner and self._cancelled.is_set():
            job.abort()
        self.job, self.pausing = job, False
        self.launched.emit(job)
        self.state_changed.emit()

    def _follow(self, event: Event) -> None:
        self.happened.emit(event)
        match event:
            case Connected():
                self.connected = True
                self.state_changed.emit()
            case ScopeEnded(error):
                if self.scope_is_on and not (self.job or self._cancelled.is_set()):
                    self.announce("The scope has stopped.")
                self.scope_is_on = False
                self._fail(error) if error else self.state_changed.emit()
            case Ended():
                self._end(event)

    def _end(self, ended: Ended) -> None:
        if self.job and self.job.plays and ended.path and not ended.error:
            self._has_held = False
        name, self.job = self.job_name or "A run", None
        self.state_changed.emit()
        if error := ended.error:
            self._once_ended = None
            # By the morning, other runs will be on the screen.
            in_queue = LabctlError(f"{name} in the queue: {explain(error)}")
            self._report(in_queue if self.runner else error)
        self._continue_after_end()

    def _end_queue(self, refusal: str) -> None:
        self.runner = None
        self.state_changed.emit()
        self._report(InputError(refusal)) if refusal else self.queue_ended.emit(self._queue)
        self._continue_after_end()

    def _continue_after_end(self) -> None:
        if (then := self._once_ended) and not self.runner:
            self._once_ended = None
            self.once_safe(then)
