"""Puts the panels together, sends clicks to the bench, and shows its events on a timer."""

from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from qtpy.QtCore import QSize, Qt, QTimer
from qtpy.QtGui import QCloseEvent
from qtpy.QtWidgets import QDialog, QMainWindow, QSplitter, QVBoxLayout, QWidget

from labctl.core.errors import InputError, LabctlError, explain
from labctl.core.events import Connected, Ended, Event, Instruction, Notice, Paused, Prompt, Started
from labctl.core.results import Result
from labctl.engine import Bench, Job, experiment_names
from labctl.engine.options import ResumeOptions

from .inbox import Inbox
from .launcher import Launcher
from .log_view import LogView
from .plot_view import PlotView
from .prompt_bar import PromptBar
from .readouts import InstrumentsPanel, ResultsPanel
from .recall import ReplayDialog, run_chooser
from .scope import Scope
from .toolbar import Toolbar
from .widgets import Panel

_FRAME_MS = 20


class Window(QMainWindow):
    def __init__(self, bench_file: Path | None = None) -> None:
        super().__init__()
        self._inbox = Inbox()
        self.bench = Bench(bench_file, self._inbox.put)
        self.job: Job | None = None
        self._opening: Future[None] | None = self.bench.opened
        self._making_safe: Future[None] | None = None
        self._pausing = self._closing = False
        self._running = ""
        self._last_run: Path | None = None
        self.dialog: QDialog | None = None

        file = self.bench.file
        self.toolbar = Toolbar(file)
        self.launcher = Launcher(file)
        self.prompt = PromptBar()
        self.chores = PromptBar("Done")
        self.plots = PlotView()
        self.scope = Scope()
        self.log = LogView()
        self.results = ResultsPanel()
        self.instruments = InstrumentsPanel({r: b.backend for r, b in file.instruments.items()})
        self._lay_out()
        self.setWindowTitle(f"labctl - {file.name}")
        self.plots.say("Choose an experiment and press Start.")
        self.toolbar.show_running(False)
        self.toolbar.say("Connecting…", "quiet")

        self.toolbar.start.clicked.connect(self._start)
        self.toolbar.pause.clicked.connect(self._toggle_pause)
        self.toolbar.stop.clicked.connect(self._stop)
        self.toolbar.outputs_off.clicked.connect(self._outputs_off)
        self.launcher.resume.clicked.connect(lambda: self._choose_run("Resume a run", self._resume))
        self.launcher.replay.clicked.connect(lambda: self._choose_run("Replay a run", self._replay))
        self.prompt.answered.connect(self._answer)
        self.launcher.changed.connect(self._validate)
        self._timer = QTimer(self, timerType=Qt.TimerType.PreciseTimer, interval=_FRAME_MS)
        self._timer.timeout.connect(self._show_frame)
        self._timer.start()

    def closeEvent(self, event: QCloseEvent) -> None:
        """During a run the window stays, alive, until the outputs are safe and the file closed."""
        if self.job:
            self._closing = True
            self._stop()
            event.ignore()
        elif not self.chores.isHidden():
            self.toolbar.say("Switch off what is listed below, press Done, then close.", "warning")
            event.ignore()
        else:
            self._timer.stop()
            self.bench.close()

    def _lay_out(self) -> None:
        def panel(heading: str, widget: QWidget) -> Panel:
            made = Panel(heading)
            made.body.addWidget(widget, 1)
            return made

        def split(direction: Qt.Orientation, *parts: tuple[QWidget, int, int]) -> QSplitter:
            splitter = QSplitter(direction, childrenCollapsible=False, handleWidth=6)
            for n, (widget, _, stretch) in enumerate(parts):
                splitter.addWidget(widget)
                splitter.setStretchFactor(n, stretch)
            splitter.setSizes([size for _, size, _ in parts])
            return splitter

        across, down = Qt.Orientation.Horizontal, Qt.Orientation.Vertical
        shown = {"Live plots": self.plots, "Latest response": self.scope.canvas}
        self._data_panels = {heading: panel(heading, widget) for heading, widget in shown.items()}
        self._mark_origin(self.bench.file.simulated)
        middle = split(
            down,
            (self._data_panels["Live plots"], 440, 1),
            (self._data_panels["Latest response"], 110, 0),
            (panel("Log", self.log), 100, 0),
        )
        right = split(down, (self.results, 400, 1), (self.instruments, 1, 0))
        column = QVBoxLayout(centre := QWidget())
        column.addWidget(self.toolbar)
        column.addWidget(self.prompt)
        column.addWidget(self.chores)
        column.addWidget(
            split(across, (self.launcher, 255, 0), (middle, 740, 1), (right, 305, 0)), 1
        )
        self.setCentralWidget(centre)
        self.resize(self.screen().availableSize().boundedTo(QSize(1340, 820)) * 0.97)

    def _validate(self) -> None:
        try:
            self.bench.validate(self.launcher.name, **self.launcher.settings())
        except InputError as error:
            self.launcher.mark(error.fields)
        else:
            self.launcher.mark({})

    def _start(self) -> None:
        self._launch(lambda: self.bench.start(self.launcher.name, **self.launcher.settings()))

    def _choose_run(self, title: str, then: Callable[[str], None]) -> None:
        self.dialog = chooser = run_chooser(self, title, self._last_run)
        chooser.fileSelected.connect(then)
        chooser.finished.connect(chooser.deleteLater)
        chooser.open()

    def _resume(self, path: str) -> None:
        options = self.launcher.options.values()
        chosen = {name: options[name] for name in ResumeOptions.model_fields if name in options}
        self._launch(lambda: self.bench.start_resume(path, **chosen))

    def _replay(self, path: str) -> None:
        try:
            self.dialog = dialog = ReplayDialog(self, path)
        except LabctlError as error:
            self._report(error)
            return
        dialog.accepted.connect(
            lambda: self._launch(lambda: self.bench.start_replay(path, **dialog.changes()))
        )
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def _launch(self, start: Callable[[], Job]) -> None:
        if self.job:
            return
        try:
            self.job = job = start()
        except LabctlError as error:
            self._report(error)
            return
        self._pausing, self._running = False, job.experiment.command_name()
        self.launcher.mark({})
        self.launcher.restore_guard()
        if self._running in experiment_names():
            self.launcher.choose(self._running)
        self.launcher.lock(True)
        self.toolbar.show_running(True)
        self.toolbar.say("Checking the plan…")
        self.plots.say("Waiting for the first result…")
        self.scope.reset()
        self._mark_origin(job.simulated)
        self.results.show_results({}, {})
        self.results.set_heading(f"Results of {self._running}")
        self.log.add(f"Starting {self._running} with seed {job.seed}.")

    def _mark_origin(self, simulated: bool) -> None:
        """A replay may be of another bench than the one that is open."""
        for heading, panel in self._data_panels.items():
            panel.set_heading(heading + (", simulated" if simulated else ""))

    def _toggle_pause(self) -> None:
        if self.job:
            self._pausing = not self._pausing
            self.job.pause(self._pausing)
            self.toolbar.pause.setText("Continue" if self._pausing else "Pause")
            self.toolbar.say("Pausing…" if self._pausing else f"Running {self._running}")

    def _stop(self) -> None:
        if self.job:
            self.job.abort()
            self.toolbar.say("Stopping…", "warning")

    def _outputs_off(self) -> None:
        self._making_safe = self.bench.outputs_off()
        self.toolbar.say("Switching the outputs off…", "warning")

    def _answer(self, text: str) -> None:
        if self.job:
            self.job.answer(text)

    def _show_frame(self) -> None:
        self.bench.pulse()
        frame = self._inbox.take()
        self.instruments.show_readings(frame.readings)
        self.scope.extend(frame.blocks)
        if frame.progress:
            self.toolbar.show_progress(frame.progress)
        if frame.result:
            self._show_result(frame.result)
        for event in frame.events:
            self._show_event(event)
        if self._opening and self._opening.done():
            if error := self._opening.exception():
                self.instruments.show_connected({}, {})
                self._report(error)
            self._opening = None
        if self._making_safe and self._making_safe.done() and not self.job:
            if error := self._making_safe.exception():
                self._report(error)
            elif self.chores.isHidden():
                self._announce("Outputs are off.", "good")
            else:
                self._announce("Some outputs must still be switched off by hand.", "warning")
            self._making_safe = None

    def _show_result(self, result: Result) -> None:
        try:
            self.results.show_results(result.values(), result.units())
            self.plots.draw(result.plots())
        except Exception as error:
            self.plots.say(f"These plots cannot be drawn. {explain(error)}")

    def _show_event(self, event: Event) -> None:
        match event:
            case Connected(identities, missing):
                self.instruments.show_connected(identities, missing)
                self.log.add(f"Connected to {self.bench.file.name}.")
                for role, why in missing.items():
                    self.log.add(f"{role} is missing: {why}", "danger")
                if missing and not self.job:
                    self.toolbar.say(f"Missing: {', '.join(missing)}. See the log.", "warning")
                elif not self.job:
                    self.toolbar.say("Ready", "quiet")
            case Notice(text, warning):
                self.log.add(text, "warning" if warning else "text")
                if warning and not (self.job or self._making_safe):
                    self.toolbar.say(text, "warning")
            case Started(path):
                self.toolbar.say(f"Running {self._running}")
                self.log.add(f"Logging to {path}")
            case Prompt():
                self.prompt.ask(event)
            case Instruction(text):
                self.log.add(text, "warning")
                earlier = "" if self.chores.isHidden() else self.chores.question.text()
                self.chores.ask(Prompt(earlier if text in earlier else f"{earlier} {text}".strip()))
            case Paused(True):
                self.toolbar.say("Paused, with the drive at zero", "warning")
            case Ended():
                self._show_end(event)

    def _show_end(self, ended: Ended) -> None:
        self.job, self._last_run = None, ended.path or self._last_run
        self.prompt.hide()
        self.launcher.lock(False)
        self.toolbar.show_running(False)
        self.results.show_results(ended.results, ended.units)
        if not self.plots.charts:
            self.plots.say("This run has no plots.")
        if ended.error:
            self._report(ended.error)
        else:
            saved = f" Saved as {ended.path.name}" if ended.path else ""
            tone = "good" if ended.status == "finished" else "warning"
            self._announce(f"{ended.status.capitalize()}.{saved}", tone)
        # An error at the end may be an output left on, so the window stays to show it.
        if self._closing and not ended.error:
            self.close()
        self._closing = False

    def _report(self, error: BaseException) -> None:
        if isinstance(error, InputError):
            self.launcher.mark(error.fields)
        self._announce(explain(error), "danger")

    def _announce(self, text: str, tone: str) -> None:
        self.toolbar.say(text, tone)
        self.log.add(text, tone)
