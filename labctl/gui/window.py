"""Puts the pages together, under a toolbar that keeps "Outputs off" in view."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QSize
from qtpy.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QMainWindow, QMenu, QPushButton, QStackedWidget, QWidget

from labctl.bench import BenchFile, read_bench_file
from labctl.core.errors import InputError, explain
from labctl.core.events import Ended, Event, Instruction, Prompt
from labctl.engine import Recipe

from . import dropping
from .background import Lane
from .bench.page import BenchPage
from .experiment.page import ExperimentPage
from .file_dialogs import OUTPUTS_LIVE, choose_file
from .forms.editors import dropped_paths
from .layout_memory import remember_layout, reset_layout, restore_layout
from .log_view import LogView
from .memory import Memory
from .prompt_bar import PromptBar
from .queue.page import QueuePage
from .readings_strip import ReadingsStrip
from .session import Session, connects_by_itself
from .theme import apply_theme, theme_in_use
from .toolbar import Toolbar
from .widgets import DOWN, Panel, action, column, holding, split


class Window(QMainWindow):
    def __init__(self, bench_file: Path | None = None) -> None:
        """Without a file, it shows the bench of last time. A real one then waits for Connect."""
        super().__init__(acceptDrops=True)
        self._memory = memory = Memory()
        apply_theme(memory.get("theme", ""))
        file = read_bench_file(bench_file) if bench_file else _last_bench(memory)
        self.session = session = Session(self, file)
        self._menu = QMenu(self)
        self.toolbar = Toolbar(session, self._menu)
        self.prompt, self.chores = PromptBar(), PromptBar("Done")
        self.error = PromptBar("Dismiss", is_error=True)
        self.log = LogView()
        self.show_log = action(self, "Log", self._toggle_log, "Ctrl+L")
        self.show_log.setCheckable(True)
        self.strip = ReadingsStrip(session, self.show_log)
        self.bench = BenchPage(session, memory)
        self.experiment = ExperimentPage(session, memory)
        self.queue = QueuePage(session)
        self.launcher = self.experiment.launcher
        self._pages: dict[str, QWidget] = {
            "Bench": self.bench,
            "Experiment": self.experiment,
            "Queue": self.queue,
        }
        self._reading_drop = Lane(self, self._report)
        self._lay_out()
        self._fill_menu()

        session.has_chores = lambda: not self.chores.isHidden()
        session.logged.connect(self.log.add)
        session.announced.connect(self.log.add)
        session.failed.connect(self._report)
        session.happened.connect(self._follow)
        session.begun.connect(self.error.hide)
        session.state_changed.connect(self._show_state)
        self.prompt.answered.connect(session.answer)
        self.experiment.next_steps.carried.connect(partial(self._load, afresh=False))
        self.launcher.queue_asked.connect(self.queue.add)
        self.queue.load_asked.connect(self._load_recipe)
        self.queue.changed.connect(self._count_queue)
        self.queue.open_store()
        self._show_state()
        restore_layout(self, memory)
        self.show_log.setChecked(memory.get("log", False))
        self._toggle_log()
        self.show_page(self._pages.get(memory.get("page", ""), self.experiment))
        if bench_file or connects_by_itself(file):
            session.connect_bench()
        else:
            self.show_page(self.bench)
            session.said.emit("Not connected", "quiet")
        self.launcher.catalogue.load()

    def show_page(self, page: QWidget) -> None:
        self.toolbar.pages.setCurrentIndex(self._stack.indexOf(page))

    def open_path(self, path: Path) -> None:
        """Do with a file what it is for: most often, fit it."""
        self._reading_drop.run(partial(dropping.use_of, path), partial(self._open_as, path))
        self.session.logged.emit(f"Reading {path}", "")

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(bool(dropped_paths(event.mimeData())))

    def dropEvent(self, event: QDropEvent) -> None:
        first, *others = dropped_paths(event.mimeData())
        if others:
            self._report(InputError("Drop one file at a time."))
        else:
            self.open_path(first)

    def closeEvent(self, event: QCloseEvent) -> None:
        """The window stays, alive, until the outputs are safe and the run's file is closed."""
        event.ignore()
        if self.session.live:
            self.session.once_safe(self.close)
        elif not self.chores.isHidden():
            self.session.said.emit(
                "Switch off what is listed below, press Done, then close.", "warning"
            )
        elif self.bench.editor.is_unsaved:
            self.show_page(self.bench)
            self._report(InputError("Save or discard the bench file's changes, then close."))
        else:
            self._remember()
            self.hide()
            self.session.close()
            event.accept()

    def _lay_out(self) -> None:
        self._stack = QStackedWidget()
        for name, page in self._pages.items():
            self._stack.addWidget(page)
            self.toolbar.pages.addTab(name)
        self.toolbar.pages.currentChanged.connect(self._stack.setCurrentIndex)
        self._log_panel = Panel("Log", (self.log, 1))
        body = split("log", DOWN, (self._stack, 520, 1), (self._log_panel, 120, 0))
        bars = self.error, self.prompt, self.chores
        self.setCentralWidget(holding(page := column(self.toolbar, *bars, (body, 1), self.strip)))
        page.setContentsMargins(8, 6, 8, 3)
        self.resize(self.screen().availableSize().boundedTo(QSize(1500, 900)) - QSize(16, 40))

    def _fill_menu(self) -> None:
        session = self.session
        pages = [
            (name, partial(self.show_page, page), f"Ctrl+{n}")
            for n, (name, page) in enumerate(self._pages.items(), 1)
        ]
        running = [
            ("Choose an experiment", self._choose_experiment, "Ctrl+K"),
            ("Start", partial(self._press, self.launcher.start), "F5"),
            ("Add to the queue", partial(self._press, self.launcher.enqueue), "Ctrl+Return"),
            ("Pause or continue", session.toggle_pause, "F6"),
            ("Stop", session.stop, "F7"),
            ("Outputs off", session.outputs_off, "Esc"),
        ]
        files = [("Open or fit a file…", self._choose_file, "Ctrl+O")]
        looks = [
            ("Light or dark", self._switch_theme, "Ctrl+T"),
            ("Reset the layout", partial(reset_layout, self), ""),
        ]
        for group in (pages, running, files, looks, [("Quit", self.close, "Ctrl+Q")]):
            self._menu.addActions([action(self, *entry) for entry in group])
            self._menu.addSeparator()

    def _choose_experiment(self) -> None:
        self.show_page(self.experiment)
        self.launcher.toggle_catalogue()

    def _press(self, control: QPushButton) -> None:
        """A key never starts a form that is out of sight."""
        if control.isVisible():
            control.click()
        else:
            self.show_page(self.experiment)

    def _choose_file(self) -> None:
        choose_file(self, "Open a run, a bench file, or a file to fit", self.open_path)

    def _open_as(self, path: Path, use: str) -> None:
        launcher, settings = self.launcher, {"file": path}
        if use == dropping.BENCH:
            self.show_page(self.bench)
            self.bench.chooser.open_file(path)
        elif use == dropping.PLAN:
            self.show_page(self.queue)
            self.queue.add_plan(path)
        elif use == dropping.TABLE and "file" in launcher.form.editors:
            self._load(launcher.name, settings, afresh=False)
        else:
            self.show_page(self.experiment)
            name = "fit-sweep" if use == dropping.TABLE else use
            launcher.load(name, settings, afresh=True, then=launcher.run)

    def _load(self, name: str, settings: dict[str, Any], afresh: bool) -> None:
        self.show_page(self.experiment)
        self.launcher.load(name, settings, afresh)

    def _load_recipe(self, recipe: Recipe) -> None:
        self._load(recipe.experiment, dict(recipe.settings), afresh=True)

    def _count_queue(self) -> None:
        waiting = sum(run.status == "waiting" for run in self.queue.queue.runs)
        text = f"Queue ({waiting})" if waiting else "Queue"
        self.toolbar.pages.setTabText(self._stack.indexOf(self.queue), text)

    def _switch_theme(self) -> None:
        apply_theme("light" if theme_in_use() == "dark" else "dark")
        self._memory.put("theme", theme_in_use())

    def _toggle_log(self) -> None:
        self._log_panel.setVisible(self.show_log.isChecked())

    def _remember(self) -> None:
        self.launcher.remember()
        remember_layout(self, self._memory)
        self._memory.put("page", list(self._pages)[self._stack.currentIndex()])
        self._memory.put("log", self.show_log.isChecked())
        self._memory.save()

    def _show_state(self) -> None:
        self.setProperty(OUTPUTS_LIVE, self.session.live)
        self.setWindowTitle(f"labctl - {self.session.bench.file.name}")

    def _follow(self, event: Event) -> None:
        match event:
            case Prompt():
                self.prompt.ask(event)
            case Instruction(text):
                self.log.add(text, "warning")
                earlier = "" if self.chores.isHidden() else self.chores.question.text()
                self.chores.ask(Prompt(earlier if text in earlier else f"{earlier} {text}".strip()))
            case Ended():
                self.prompt.hide()
                self._remember()

    def _report(self, error: BaseException) -> None:
        if isinstance(error, InputError) and error.fields:
            self.launcher.show_refusal(error)
        self.error.ask(Prompt(text := explain(error)))
        self.log.add(text, "danger")
        if not self.session.job:
            self.session.said.emit(
                "Refused." if isinstance(error, InputError) else "Failed.", "danger"
            )


def _last_bench(memory: Memory) -> BenchFile:
    with suppress(InputError):
        return read_bench_file(memory.get("bench", "") or None)
    return read_bench_file()
