"""The grouped list from which the user chooses an experiment, or a Python file that holds one."""

from pathlib import Path
from typing import NamedTuple

from qtpy.QtCore import QEvent, QObject, QSize, Qt, QTimer, Signal
from qtpy.QtGui import QKeyEvent, QShowEvent
from qtpy.QtWidgets import QLineEdit, QListWidget, QListWidgetItem, QWidget

from labctl.core.errors import InputError
from labctl.devices.device import find_device
from labctl.engine import experiment_names, find_experiment
from labctl.engine.catalogue import is_file_name

from ..background_task import BackgroundTask
from ..file_dialogs import choose_file
from ..saved_state import SavedState
from ..widgets import button, column, label, tool_tip

_FIRST_GROUPS = ("Resonators", "Accelerometer", "Reservoir", "Fit a file", "Studies", "Bench")
_BROKEN = "Cannot be loaded"
_AFTER_START_UP_MS = 1500
_MOST_FILES = 8


class ExperimentEntry(NamedTuple):
    group: str
    name: str
    summary: str


def list_experiments() -> list[ExperimentEntry]:
    """List the installed experiments by group. This imports them all, which takes a while."""
    found = [_entry(name) for name in experiment_names()]
    ranks = {group: n - len(_FIRST_GROUPS) for n, group in enumerate(_FIRST_GROUPS)}
    return sorted(found, key=lambda entry: (ranks.get(entry.group, 0), entry))


def _entry(name: str) -> ExperimentEntry:
    try:
        kind = find_experiment(name)
        device = find_device(kind.device) if kind.device else None
    except InputError as error:
        return ExperimentEntry(_BROKEN, name, str(error))
    _, *folders, _ = f".{kind.__module__}".split(".")
    if len(folders) > 1:
        group = folders[-1].replace("_", " ").capitalize()
    else:
        group = (device.group or str(kind.device).capitalize()) if device else "Bench"
    if group == "Resonators" and not kind.may_use_setup():
        group = "Fit a file"
    return ExperimentEntry(group, name, kind.summary())


class ExperimentList(QWidget):
    chosen = Signal(str)

    def __init__(self, saved_state: SavedState) -> None:
        super().__init__()
        self._saved_state = saved_state
        self.from_file = button(
            "From a Python file…", self._ask_for_file, "Choosing a file runs the code in it"
        )
        self.search = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.list = QListWidget()
        self.list.setMouseTracking(True)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._summary = label(tone="quiet", wrap=True)
        self._summary.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._summary.setFixedHeight(3 * self.fontMetrics().lineSpacing() + 4)
        self.setLayout(column(self.search, (self.list, 1), self._summary, self.from_file))
        self.entries = [ExperimentEntry("", name, "") for name in experiment_names()]
        self.task = BackgroundTask(self, lambda error: self._summary.setText(str(error)))
        self.search.textChanged.connect(self._fill)
        self.search.returnPressed.connect(lambda: self._choose(self.list.currentItem()))
        self.search.installEventFilter(self)
        self.list.itemClicked.connect(self._choose)
        self.list.itemActivated.connect(self._choose)
        self.list.itemEntered.connect(self._describe)
        self.list.currentItemChanged.connect(self._describe)
        self._fill()
        QTimer.singleShot(_AFTER_START_UP_MS, self, self._load)

    def showEvent(self, event: QShowEvent) -> None:
        self._load()

    def _load(self) -> None:
        def loaded(found: list[ExperimentEntry]) -> None:
            self.entries = found
            self._fill()

        if not (self.task.busy or any(entry.group for entry in self.entries)):
            self.task.run(list_experiments, loaded)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            self.list.event(event)
            return True
        return False

    def _fill(self) -> None:
        self.list.clear()
        text = self.search.text().lower().strip()
        listed = [
            *(ExperimentEntry("Your files", path, path) for path in self._files()),
            *self.entries,
        ]
        found = [e for e in listed if all(w in " ".join(e).lower() for w in text.split())]
        best = min(found, key=lambda e: (e.name != text, text not in e.name), default=None)
        group = ""
        for entry in found:
            if entry.group != group:
                heading = QListWidgetItem((group := entry.group).upper(), self.list)
                heading.setFlags(Qt.ItemFlag.NoItemFlags)
                (font := heading.font()).setBold(True)
                font.setPointSize(8)
                heading.setFont(font)
                heading.setTextAlignment(Qt.AlignmentFlag.AlignBottom)
                heading.setSizeHint(QSize(0, 26))
            # A file with its folder, since two may share a name.
            item = QListWidgetItem(str(Path(*Path(entry.name).parts[-2:])), self.list)
            item.setData(Qt.ItemDataRole.UserRole, entry.name)
            item.setData(Qt.ItemDataRole.StatusTipRole, entry.summary)
            item.setToolTip(tool_tip(entry.summary))
            if text and entry is best:
                self.list.setCurrentItem(item)
        if not found:
            self._summary.setText("No experiment has those words in its name or its summary.")

    def _describe(self, item: QListWidgetItem | None) -> None:
        self._summary.setText(item.statusTip() if item else "")

    def _choose(self, item: QListWidgetItem | None) -> None:
        if item and item.flags() & Qt.ItemFlag.ItemIsEnabled:
            self.chosen.emit(item.data(Qt.ItemDataRole.UserRole))

    def is_known(self, name: str) -> bool:
        """A run or a plan may name any Python file, but only the user's choice runs one."""
        return not is_file_name(name) or name in self._files()

    def _files(self) -> list[str]:
        """Return the names of the user's files. No file's code runs until the user chooses it."""
        return list(map(str, self._saved_state.get("files", [])))

    def _ask_for_file(self) -> None:
        def chosen(path: Path) -> None:
            files = dict.fromkeys([name := str(path.absolute()), *self._files()])
            self._saved_state.put("files", list(files)[:_MOST_FILES])
            self._fill()
            self.chosen.emit(name)

        start = next(iter(self._files()), "")
        choose_file(self, "Choose an experiment", chosen, start, "Python files (*.py)")
