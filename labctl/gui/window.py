"""Puts the pages together, under a toolbar that keeps "Outputs off" in view."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QSize
from qtpy.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QMainWindow, QMenu, QStackedWidget, QWidget

from labctl.bench import BenchFile, read_bench_file
from labctl.core.errors import InputError, explain
from labctl.core.events import Ended, Event, Instruction, Prompt
from labctl.engine import Recipe
from labctl.storage.atomic_files import DEFAULT_FOLDER

from .bench import BenchPage
from .commands import fill_menu
from .commentary import comment_on
from .experiment import ExperimentPage
from .exports import Exports
from .file_dialogs import OUTPUTS_LIVE
from .forms import dropped_paths
from .layout_memory import remember_layout, restore_layout
from .log_view import LogView
from .memory import Memory
from .opening import Opener
from .plots import PlotView
from .prompt_bar import PromptBar
from .queue import QueuePage
from .readings_strip import ReadingsStrip
from .runs import RunsPage
from .session import Session, connects_by_itself
from .theme import apply_theme
from .toolbar import Toolbar
from .widgets import DOWN, Panel, action, column, holding, row, split, tool


class Window(QMainWindow):
    def __init__(self, bench_file: Path | None = None) -> None:
        """Without a file, it shows the bench of last time. A real one then waits for Connect."""
        super().__init__()
        self.setAcceptDrops(True)
        self.memory = memory = Memory()
        file = read_bench_file(bench_file) if bench_file else _last_bench(memory)
        apply_theme(memory.get("theme", ""))
        self.session = session = Session(self, file)
        self.toolbar = Toolbar(session, menu := QMenu(self))
        self.prompt, self.chores = PromptBar(), PromptBar("Done")
        self.error = PromptBar("Dismiss", is_error=True)
        self.log, self.strip, self.exports = LogView(), ReadingsStrip(session), Exports(session)
        self.show_log = action(self, "Log", self._toggle_log, "Ctrl+L")
        self.show_log.setCheckable(True)
        self.bench, self.experiment = BenchPage(session, memory), ExperimentPage(session, memory)
        self.launcher, self.queue = self.experiment.launcher, QueuePage(session, memory.folder)
        folder = Path(memory.get("folder", "") or DEFAULT_FOLDER).absolute()
        self.runs = RunsPage(session, folder, lambda: self.launcher.options.values())
        self.pages: dict[str, QWidget] = {
            "Bench": self.bench,
            "Experiment": self.experiment,
            "Queue": self.queue,
            "Runs": self.runs,
        }
        self.opener = Opener(self)
        self._lay_out()
        self._wire()
        fill_menu(menu, self)
        self._restore()
        if bench_file or connects_by_itself(file):
            session.connect_bench()
        else:
            self.show_page(self.bench)
            session.said.emit("Not connected", "quiet")
        self.queue.open_store()

    def show_page(self, page: QWidget) -> None:
        self.toolbar.pages.setCurrentIndex(self._stack.indexOf(page))

    def show_run(self, path: Path) -> None:
        """Or a folder of them."""
        self.show_page(self.runs)
        self.runs.browser.go_to(path)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(bool(dropped_paths(event.mimeData())))

    def dropEvent(self, event: QDropEvent) -> None:
        first, *others = dropped_paths(event.mimeData())
        if others:
            self._report(InputError("Drop one file at a time."))
        else:
            self.opener.open(first)

    def closeEvent(self, event: QCloseEvent) -> None:
        """The window stays, alive, until the outputs are safe and nothing would be lost."""
        event.ignore()
        if self.session.live:
            self.session.once_safe(self.close)
        elif not self.chores.isHidden():
            self._report(InputError("Switch off what is listed below, press Done, then close."))
        elif self.bench.editor.is_unsaved:
            self.show_page(self.bench)
            self._report(InputError("Save or discard the bench file's changes, then close."))
        elif not self.exports.isHidden():
            self._report(InputError("A file is still being written. Wait for it, or cancel it."))
        else:
            self._remember()
            self.hide()
            self.session.close()
            event.accept()

    def _lay_out(self) -> None:
        self._stack = QStackedWidget()
        for name, page in self.pages.items():
            self._stack.addWidget(page)
            self.toolbar.pages.addTab(name)
        self._log_panel = Panel("Log", (self.log, 1))
        body = split("log", DOWN, (self._stack, 520, 1), (self._log_panel, 120, 0))
        bars = self.error, self.prompt, self.chores
        foot = row((self.strip, 1), self.exports, tool(self.show_log))
        self.setCentralWidget(holding(whole := column(self.toolbar, *bars, (body, 1), foot)))
        whole.setContentsMargins(8, 6, 8, 3)
        # Less what the frame and the title take.
        self.resize(self.screen().availableSize().boundedTo(QSize(1500, 900)) - QSize(16, 40))

    def _wire(self) -> None:
        session = self.session
        session.has_chores = lambda: not self.chores.isHidden()
        comment_on(session)
        session.logged.connect(self.log.add)
        session.announced.connect(self.log.add)
        session.failed.connect(self._report)
        session.happened.connect(self._follow)
        session.begun.connect(self.error.hide)
        session.state_changed.connect(self._show_state)
        self.toolbar.pages.currentChanged.connect(self._stack.setCurrentIndex)
        self.prompt.answered.connect(session.answer)
        self.launcher.queue_asked.connect(self.queue.add)
        self.queue.changed.connect(self._count_queue)
        self.queue.show_asked.connect(self.show_run)
        self.queue.load_asked.connect(self._load_recipe)
        self.runs.load_asked.connect(self._load_recipe)
        self.runs.restarted.connect(self._show_restart)
        for steps in (self.experiment.next_steps, self.runs.next_steps):
            steps.carried.connect(partial(self._load, afresh=False))
            steps.table_asked.connect(self.exports.table)
            steps.report_asked.connect(self.exports.report)
        for view in self.findChildren(PlotView):
            view.export_asked.connect(self.exports.plot)

    def _restore(self) -> None:
        restore_layout(self, self.memory)
        self.show_log.setChecked(self.memory.get("log", False))
        self._toggle_log()
        self.show_page(self.pages.get(self.memory.get("page", ""), self.experiment))
        self._show_state()

    def _remember(self) -> None:
        self.launcher.remember()
        remember_layout(self, self.memory)
        self.memory.put("page", list(self.pages)[self._stack.currentIndex()])
        self.memory.put("log", self.show_log.isChecked())
        self.memory.put("folder", str(self.runs.browser.folder))
        self.memory.save()

    def _load(self, name: str, settings: Mapping[str, Any], afresh: bool) -> None:
        self.show_page(self.experiment)
        self.launcher.load(name, settings, afresh)

    def _load_recipe(self, recipe: Recipe) -> None:
        self._load(recipe.experiment, recipe.settings, afresh=True)

    def _show_restart(self) -> None:
        self.launcher.options.restore_guard()
        self.show_page(self.experiment)

    def _count_queue(self) -> None:
        waiting = sum(run.status == "waiting" for run in self.queue.queue.runs)
        text = f"Queue ({waiting})" if waiting else "Queue"
        self.toolbar.pages.setTabText(self._stack.indexOf(self.queue), text)

    def _toggle_log(self) -> None:
        self._log_panel.setVisible(self.show_log.isChecked())

    def _show_state(self) -> None:
        self.setProperty(OUTPUTS_LIVE, self.session.live)
        self.setWindowTitle(f"labctl - {self.session.bench.file.name}")

    def _follow(self, event: Event) -> None:
        match event:
            case Prompt():
                self.prompt.ask(event)
            case Instruction(text):
                earlier = "" if self.chores.isHidden() else self.chores.question.text()
                self.chores.ask(Prompt(earlier if text in earlier else f"{earlier} {text}".strip()))
            case Ended():
                self.prompt.hide()
                self._remember()

    def _report(self, error: BaseException) -> None:
        self.error.ask(Prompt(text := explain(error)))
        self.log.add(text, "danger")


def _last_bench(memory: Memory) -> BenchFile:
    with suppress(InputError):
        return read_bench_file(memory.get("bench", "") or None)
    return read_bench_file()
