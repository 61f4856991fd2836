"""The installed experiments, in groups, with a search."""

from typing import NamedTuple

from qtpy.QtCore import QEvent, QObject, QSize, Qt, QTimer, Signal
from qtpy.QtGui import QKeyEvent, QShowEvent
from qtpy.QtWidgets import QLineEdit, QListWidget, QListWidgetItem, QWidget

from labctl.core.errors import InputError
from labctl.engine import experiment_names, find_experiment

from ..background import Lane
from ..forms.setups import may_use_setup
from ..widgets import column, label, tip

_FIRST_GROUPS = ("Resonator", "Accelerometer", "Reservoir", "Bench")
_AFTER_START_UP_MS = 1500
_BROKEN = "Cannot be loaded"


class Entry(NamedTuple):
    group: str
    name: str
    summary: str


def entries() -> list[Entry]:
    """This imports every experiment, which takes a while."""
    found = [_entry(name) for name in experiment_names()]
    ranks = {group: n - len(_FIRST_GROUPS) for n, group in enumerate(_FIRST_GROUPS)}
    return sorted(found, key=lambda entry: (ranks.get(entry.group, 0), entry))


def _entry(name: str) -> Entry:
    try:
        kind = find_experiment(name)
    except InputError as error:
        return Entry(_BROKEN, name, str(error))
    _, *folders, _ = f".{kind.__module__}".split(".")
    if len(folders) > 1:
        group = folders[-1].replace("_", " ").capitalize()
    elif may_use_setup(kind) or kind.device != "beam":
        group = {"beam": "Resonator", None: "Bench"}.get(kind.device, str(kind.device).capitalize())
    else:
        group = "Files and studies"
    return Entry(group, name, kind.summary())


class Catalogue(QWidget):
    chosen = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.search = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.list = QListWidget()
        self.list.setMouseTracking(True)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._summary = label(tone="quiet", wrap=True)
        self._summary.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._summary.setFixedHeight(3 * self.fontMetrics().lineSpacing() + 4)
        self.setLayout(column(self.search, (self.list, 1), self._summary))
        self.entries = [Entry("", name, "") for name in experiment_names()]
        self.lane = Lane(self, lambda error: self._summary.setText(str(error)))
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
        def loaded(found: list[Entry]) -> None:
            self.entries = found
            self._fill()

        if not (self.lane.busy or any(entry.group for entry in self.entries)):
            self.lane.run(entries, loaded)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            self.list.event(event)
            return True
        return False

    def _fill(self) -> None:
        self.list.clear()
        text = self.search.text().lower().strip()
        found = [e for e in self.entries if all(w in " ".join(e).lower() for w in text.split())]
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
            item = QListWidgetItem(entry.name, self.list)
            item.setData(Qt.ItemDataRole.StatusTipRole, entry.summary)
            item.setToolTip(tip(entry.summary))
            if text and entry is best:
                self.list.setCurrentItem(item)
        if not found:
            self._summary.setText("No experiment has those words in its name or its summary.")

    def _describe(self, item: QListWidgetItem | None) -> None:
        self._summary.setText(item.statusTip() if item else "")

    def _choose(self, item: QListWidgetItem | None) -> None:
        if item and item.flags() & Qt.ItemFlag.ItemIsEnabled:
            self.chosen.emit(item.text())
