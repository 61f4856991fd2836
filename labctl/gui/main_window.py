"""The main window: its pages, its menu and keyboard shortcuts, and how it closes safely."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import (
    QApplication,
    QDialog,
    QMainWindow,
    QMenu,
    QPushButton,
    QStackedWidget,
    QWidget,
)

from labctl.bench import BenchFile, read_bench_file
from labctl.core.errors import InputError, explain
from labctl.core.events import Ended, Event, Instruction, Prompt
from labctl.engine import Recipe
from labctl.storage.atomic_files import DEFAULT_FOLDER

from .background_task import BackgroundTask
from .bench_page.page import BenchPage
from .experiment_page.page import ExperimentPage
from .exports import Exports
from .file_dialogs import OUTPUTS_LIVE, choose_file
from .forms import dropped_paths
from .open_file import purpose_of
from .plots import PlotView
from .prompt_bar import PromptBar
from .queue_page import QueuePage
from .readings_strip import ReadingsStrip
from .runs_page.page import RunsPage
from .saved_state import SavedState, remember_layout, reset_layout, restore_layout
from .session import Session, connects_by_itself
from .status_messages import LogView, connect_status_messages
from .theme import apply_theme, theme_in_use
from .toolbar import Toolbar
from .widgets import DOWN, Panel, action, as_widget, column, row, split, tool_button

Command = tuple[str, Callable[[], object], str]


class Window(QMainWindow):
    def __init__(self, bench_file: Path | None = None) -> None:
        """Without a file, the window shows the last bench. A real bench then waits for Connect."""
        super().__init__()
        self.setAcceptDrops(True)
        self.saved_state = saved_state = SavedState()
        file = read_bench_file(bench_file) if bench_file else _last_bench(saved_state)
        apply_theme(saved_state.get("theme", ""))
        self.session = session = Session(self, file)
        self.toolbar = Toolbar(session, menu := QMenu(self))
        self.prompt, self.manual_steps = PromptBar(), PromptBar("Done")
        self.error = PromptBar("Dismiss", is_error=True)
        self.log, self.strip, self.exports = LogView(), ReadingsStrip(session), Exports(session)
        self.show_log = action(self, "Log", self._toggle_log, "Ctrl+L")
        self.show_log.setCheckable(True)
        self.bench, self.experiment = (
            BenchPage(session, saved_state),
            ExperimentPage(session, saved_state),
        )
        self.launcher, self.queue = self.experiment.launcher, QueuePage(session, saved_state.folder)
        folder = Path(saved_state.get("folder", "") or DEFAULT_FOLDER).absolute()
        self.runs = RunsPage(session, folder, lambda: self.launcher.options.values())
        self.pages: dict[str, QWidget] = {
            "Bench": self.bench,
            "Experiment": self.experiment,
            "Queue": self.queue,
            "Runs": self.runs,
        }
        self._opening = BackgroundTask(self, session.failed.emit)
        self._lay_out()
        self._connect_signals()
        _fill_menu(menu, self)
        self._restore()
        if bench_file or connects_by_itself(file):
            session.connect_bench()
        else:
            self.show_page(self.bench)
            session.status_changed.emit("Not connected", "quiet")
        self.queue.open_store()

    def show_page(self, page: QWidget) -> None:
        self.toolbar.pages.setCurrentIndex(self._stack.indexOf(page))

    def show_run(self, path: Path) -> None:
        """Show a run, or a folder of runs, on the Runs page."""
        self.show_page(self.runs)
        self.runs.browser.go_to(path)

    def open_file(self, path: Path) -> None:
        """Do with a file what it is for. Only a fit starts by itself, as it moves no output."""

        def use(purpose: str) -> None:
            if purpose == "runs":
                self.show_run(path)
            elif purpose == "plan":
                self.show_page(self.queue)
                self.queue.add_plan(path)
            elif purpose == "bench":
                self.show_page(self.bench)
                self.bench.chooser.open_file(path)
            elif purpose == "table" and "file" in self.launcher.form.editors:
                self._load(self.launcher.name, {"file": path}, afresh=False)
            else:
                self.show_page(self.experiment)
                # The file is not of the sample that is on the bench.
                fit = partial(self.launcher.run, sample="", note="")
                name = "fit-sweep" if purpose == "table" else purpose
                self.launcher.load(name, {"file": path}, afresh=True, then=fit)

        self.session.logged.emit(f"Opening {path}", "")
        self._opening.run(partial(purpose_of, path), use)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(bool(dropped_paths(event.mimeData())))

    def dropEvent(self, event: QDropEvent) -> None:
        first, *others = dropped_paths(event.mimeData())
        if others:
            self._report(InputError("Drop one file at a time."))
        else:
            self.open_file(first)

    def closeEvent(self, event: QCloseEvent) -> None:
        """The window stays, alive, until the outputs are safe and nothing would be lost."""
        event.ignore()
        if self.session.live:
            self.session.once_safe(self.close)
        elif not self.manual_steps.isHidden():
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
        bars = self.error, self.prompt, self.manual_steps
        foot = row((self.strip, 1), self.exports, tool_button(self.show_log))
        self.setCentralWidget(as_widget(whole := column(self.toolbar, *bars, (body, 1), foot)))
        whole.setContentsMargins(8, 6, 8, 3)
        # Less what the frame and the title take.
        self.resize(self.screen().availableSize().boundedTo(QSize(1500, 900)) - QSize(16, 40))

    def _connect_signals(self) -> None:
        session = self.session
        session.has_manual_steps = lambda: not self.manual_steps.isHidden()
        connect_status_messages(session)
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
        restore_layout(self, self.saved_state)
        self.show_log.setChecked(self.saved_state.get("log", False))
        self._toggle_log()
        self.show_page(self.pages.get(self.saved_state.get("page", ""), self.experiment))
        self._show_state()

    def _remember(self) -> None:
        self.launcher.remember()
        remember_layout(self, self.saved_state)
        self.saved_state.put("page", list(self.pages)[self._stack.currentIndex()])
        self.saved_state.put("log", self.show_log.isChecked())
        self.saved_state.put("folder", str(self.runs.browser.folder))
        self.saved_state.save()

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
                earlier = "" if self.manual_steps.isHidden() else self.manual_steps.question.text()
                self.manual_steps.ask(
                    Prompt(earlier if text in earlier else f"{earlier} {text}".strip())
                )
            case Ended():
                self.prompt.hide()
                self._remember()

    def _report(self, error: BaseException) -> None:
        self.error.ask(Prompt(text := explain(error)))
        self.log.add(text, "danger")


def _last_bench(saved_state: SavedState) -> BenchFile:
    with suppress(InputError):
        return read_bench_file(saved_state.get("bench", "") or None)
    return read_bench_file()


def _fill_menu(menu: QMenu, window: Window) -> None:
    """Fill the menu, which also defines the keyboard shortcuts."""
    session, launcher = window.session, window.launcher

    def choose_experiment() -> None:
        window.show_page(window.experiment)
        launcher.toggle_catalogue()

    def press(control: QPushButton) -> None:
        """Press a button, unless its form is out of sight. In that case, show the form."""
        control.click() if control.isVisible() else window.show_page(window.experiment)

    def escape() -> None:
        dialogs = [each for each in window.findChildren(QDialog) if each.isVisible()]
        if popup := QApplication.activePopupWidget():
            popup.close()
        elif dialogs:
            dialogs[-1].reject()
        elif launcher.catalogue.isVisible():
            launcher.toggle_catalogue()
        else:
            session.outputs_off()

    def find_run() -> None:
        window.show_page(window.runs)
        window.runs.browser.search.setFocus()

    def open_file() -> None:
        choose_file(window, "Open a run, a bench, a plan, or a file to fit", window.open_file)

    def switch_theme() -> None:
        apply_theme("light" if theme_in_use() == "dark" else "dark")
        window.saved_state.put("theme", theme_in_use())

    pages: list[Command] = [
        (name, partial(window.show_page, page), f"Ctrl+{n}")
        for n, (name, page) in enumerate(window.pages.items(), 1)
    ]
    running: list[Command] = [
        ("Choose an experiment", choose_experiment, "Ctrl+K"),
        ("Start", partial(press, launcher.start), "F5"),
        ("Add to the queue", partial(press, launcher.enqueue), "Ctrl+Return"),
        ("Pause or continue", session.toggle_pause, "F6"),
        ("Stop", session.stop, "F7"),
        ("Close a list or dialog, or else outputs off", escape, "Esc"),
    ]
    files: list[Command] = [
        ("Open or fit a file…", open_file, "Ctrl+O"),
        ("Find a run", find_run, "Ctrl+F"),
    ]
    looks: list[Command] = [
        ("Light or dark", switch_theme, "Ctrl+T"),
        ("Reset the layout", partial(reset_layout, window), ""),
    ]
    for group in (pages, running, files, looks):
        menu.addActions([action(window, *entry) for entry in group])
        if group is running:
            menu.addAction(off := action(window, "Outputs off", session.outputs_off, "F8"))
            # It must also work while a dialog or a menu has the keyboard.
            off.setShortcutContext(Qt.ShortcutContext.ApplicationShortcut)
        if group is looks:
            menu.addAction(window.show_log)
        menu.addSeparator()
    menu.addAction(action(window, "Quit", window.close, "Ctrl+Q"))
