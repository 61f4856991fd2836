"""Chooses and connects a bench file, and shows whether each instrument answers."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QGridLayout, QLabel, QMenu

from labctl.bench import BenchFile, read_bench_file
from labctl.bench.config.bench_file import template_text
from labctl.core.errors import InputError
from labctl.core.events import Connected, Event

from ..background_task import BackgroundTask
from ..file_dialogs import choose_file
from ..saved_state import SavedState
from ..session import Session, connects_by_itself
from ..theme import set_tone
from ..widgets import (
    DropDown,
    OneLine,
    Panel,
    button,
    clear_layout,
    column,
    label,
    row,
    scrolling,
    title_of,
    tool_tip,
)
from .bench_file_editor import read_text

_MOST_RECENT = 8
_NAMES = {"daq": "DAQ", "lock_in": "Lock-in", "handler": "Part handler"}


class BenchChooser(Panel):
    edit_asked = Signal(str, object)
    """It carries a bench file's text and its path."""
    opened = Signal()

    def __init__(self, session: Session, saved_state: SavedState) -> None:
        self.recent = DropDown()
        self._where = OneLine("quiet")
        self.open = button("Open…", self._choose, "Open a bench file")
        self.new = button("New", about="Write a bench file from a commented template")
        self.edit = button("Edit", self._edit, "Change its instruments, wiring and limits")
        self.connection = button("", self._toggle, "Connecting moves no output")
        files = row(self.open, self.new, self.edit)
        super().__init__("Bench", self.recent, self._where, files, self.connection)
        self._session, self._saved_state = session, saved_state
        self._task = BackgroundTask(self, session.failed.emit)
        self.new.setMenu(menu := QMenu(self))
        menu.addAction("For real instruments", lambda: self._ask_to_edit(template_text("real")))
        menu.addAction("Simulated", lambda: self._ask_to_edit(template_text()))
        self.recent.activated.connect(self._pick)
        session.bench_changed.connect(self._show_bench)
        session.state_changed.connect(self._show_state)
        self._show_bench()

    def open_file(self, path: Path | None, connect: bool = False) -> None:
        """Open a bench file. A real bench waits for Connect, and a bad file goes to the editor."""

        def read() -> BenchFile | tuple[InputError, str]:
            try:
                return read_bench_file(path)
            except InputError as error:
                if path is None or not path.is_file():
                    raise
                return error, read_text(path)

        def show(found: BenchFile | tuple[InputError, str]) -> None:
            if isinstance(found, BenchFile):
                self._session.change_bench(found, connect or connects_by_itself(found))
                self.opened.emit()
            else:
                self.edit_asked.emit(found[1], path)
                self._session.announce(f"This bench is not open: {found[0]}", "danger")

        self._task.run(read, show)

    def _choose(self) -> None:
        start = self._session.bench.file.path
        choose_file(self, "Open a bench file", self.open_file, start, "Bench files (*.toml)")

    def _pick(self) -> None:
        path = self.recent.currentData()
        # It shows the bench that is open, until another one is.
        self.recent.setCurrentIndex(self.recent.findData(self._session.bench.file.path))
        self.open_file(Path(path) if path else None)

    def _edit(self) -> None:
        if path := self._session.bench.file.path:
            self._task.run(
                partial(read_text, Path(path)), partial(self._ask_to_edit, path=Path(path))
            )
        else:
            self._ask_to_edit(template_text())

    def _ask_to_edit(self, text: str, path: Path | None = None) -> None:
        self.edit_asked.emit(text, path)

    def _toggle(self) -> None:
        if self._session.connected or self._session.connecting:
            self._session.change_bench(self._session.bench.file, connect=False)
        else:
            # The file is read again, since its limits may have changed meanwhile.
            path = self._session.bench.file.path
            self.open_file(Path(path) if path else None, connect=True)

    def _show_bench(self) -> None:
        file = self._session.bench.file
        paths = dict.fromkeys(
            filter(None, [file.path, *map(str, self._saved_state.get("benches", []))])
        )
        self._saved_state.put("benches", recent := list(paths)[:_MOST_RECENT])
        self._saved_state.put("bench", file.path)
        self.recent.clear()
        for n, path in enumerate(["", *recent]):
            self.recent.addItem(Path(path).name or "Simulated bench (built in)", path)
            self.recent.setItemData(n, tool_tip(path), Qt.ItemDataRole.ToolTipRole)
        self.recent.setCurrentIndex(self.recent.findData(file.path))
        self._where.setText(
            f"{file.name}, {file.path}" if file.path else "No real instrument is used."
        )
        self._show_state()

    def _show_state(self) -> None:
        session = self._session
        is_on = session.connected or session.connecting
        self.connection.setText("Disconnect" if is_on else "Connect")
        set_tone(self.connection, "" if is_on else "go")
        for control in (self.recent, self.open, self.connection):
            control.setEnabled(not session.busy)


class InstrumentList(Panel):
    def __init__(self, session: Session) -> None:
        self._grid = QGridLayout()
        self._grid.setColumnStretch(1, 1)
        self._grid.setVerticalSpacing(1)
        super().__init__("Instruments", (scrolling(column(self._grid, None)), 1))
        self._session = session
        self.lamps: dict[str, QLabel] = {}
        session.bench_changed.connect(lambda: self._show({}, {}))
        session.happened.connect(self._follow)
        self._show({}, {})

    def _follow(self, event: Event) -> None:
        if isinstance(event, Connected):
            self._show(event.identities, event.missing)

    def _show(self, identities: Mapping[str, str], missing: Mapping[str, str]) -> None:
        clear_layout(self._grid)
        self.lamps = {}
        for n, (role, binding) in enumerate(self._session.bench.file.instruments.items()):
            if role in missing:
                lamp, about = label("✕", "danger"), label(missing[role], "danger", wrap=True)
            else:
                lamp = label("●", "good") if role in identities else label("○", "quiet")
                about = OneLine("quiet")
                about.setText(identities.get(role, f"{binding.backend}, not connected"))
            about.setContentsMargins(0, 0, 0, 7)
            self.lamps[role] = lamp
            self._grid.addWidget(lamp, 2 * n, 0)
            self._grid.addWidget(label(_NAMES.get(role, title_of(role))), 2 * n, 1)
            self._grid.addWidget(about, 2 * n + 1, 1)
