"""A table with a row for each record, and a list of named values such as a run's results."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from qtpy.QtCore import (
    QAbstractTableModel,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    Qt,
    Signal,
)
from qtpy.QtGui import QColor, QPainter, QPaintEvent
from qtpy.QtWidgets import QLabel, QPlainTextEdit, QTableView, QWidget

from .theme import COLOURS, set_tone
from .widgets import as_widget, clear_layout, column, label, row, show_if_any, tool_tip

_Record = TypeVar("_Record")
_Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()
_LONGEST_CELL = 500
STATUS_TONES = {
    "finished": "good",
    "running": "accent",
    "aborted": "warning",
    "interrupted": "warning",
    "failed": "danger",
    "damaged": "danger",
}
_LONGEST_BESIDE_ITS_NAME = 26
_LETTERS_A_LINE = 32
_MOST_LINES_IN_VIEW = 7
_LONGEST_TEXT = 50_000


class TableColumn(NamedTuple):
    name: str
    width: int
    text: Callable[[Any], str]
    tone: Callable[[Any], str] = lambda record: ""


class _Records(QAbstractTableModel):
    def __init__(self, headings: Sequence[TableColumn]) -> None:
        super().__init__()
        self.headings = headings
        self.records: Sequence[Any] = ()

    def rowCount(self, parent: _Index = _ROOT) -> int:
        return len(self.records)

    def columnCount(self, parent: _Index = _ROOT) -> int:
        return len(self.headings)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> str | None:
        is_name = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self.headings[section].name if is_name else None

    def data(self, index: _Index, role: int = 0) -> str | QColor | None:
        heading, record = self.headings[index.column()], self.records[index.row()]
        if role == Qt.ItemDataRole.DisplayRole:
            return " ".join(heading.text(record)[:_LONGEST_CELL].splitlines())
        if role == Qt.ItemDataRole.ToolTipRole:
            return tool_tip(heading.text(record)[: 4 * _LONGEST_CELL])
        if role == Qt.ItemDataRole.ForegroundRole and (tone := heading.tone(record)):
            return QColor(COLOURS[tone])
        return None


class Table(QTableView, Generic[_Record]):
    selection_changed = Signal()

    def __init__(self, headings: Sequence[TableColumn], key: Callable[[_Record], Hashable]) -> None:
        """`key` names a record, so that it stays selected when the rows change."""
        super().__init__(showGrid=False, wordWrap=False)
        self.setTabKeyNavigation(False)
        self._model, self._key = _Records(headings), key
        self.when_empty = ""
        self.setModel(self._model)
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.setSelectionMode(self.SelectionMode.ExtendedSelection)
        self.setHorizontalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 10)
        header = self.horizontalHeader()
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        header.setHighlightSections(False)
        header.setStretchLastSection(True)
        for n, heading in enumerate(headings):
            self.setColumnWidth(n, heading.width)
        self.selectionModel().selectionChanged.connect(self.selection_changed)

    @property
    def records(self) -> Sequence[_Record]:
        return self._model.records

    def selected(self) -> list[_Record]:
        spans = self.selectionModel().selection().toList()
        rows = {n for span in spans for n in range(span.top(), span.bottom() + 1)}
        return [self.records[n] for n in sorted(rows)]

    def show_records(self, records: Sequence[_Record], select: Hashable = None) -> None:
        before = set(map(self._key, self.selected()))
        wanted, place = before if select is None else {select}, self.verticalScrollBar().value()
        self.blockSignals(True)
        self._model.beginResetModel()
        self._model.records = records
        self._model.endResetModel()
        flags = QItemSelectionModel.SelectionFlag
        for n, record in enumerate(records if wanted else ()):
            if self._key(record) in wanted:
                self.selectionModel().setCurrentIndex(
                    self._model.index(n, 0), flags.Select | flags.Rows
                )
        self.blockSignals(False)
        if select is None:
            self.verticalScrollBar().setValue(place)
        if before != set(map(self._key, self.selected())):
            self.selection_changed.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.records:
            with QPainter(self.viewport()) as painter:
                painter.setPen(QColor(COLOURS["quiet"]))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.viewport().rect(), flags, self.when_empty)


class ValueList(QWidget):
    """A short value stands beside its name. A long value goes below its name, and scrolls."""

    def __init__(self) -> None:
        super().__init__()
        self.texts: dict[str, str] = {}
        self.shown: dict[str, QLabel | QPlainTextEdit] = {}
        self.warnings = label(tone="warning", wrap=True)
        self._kinds: list[tuple[str, str]] = []
        self._rows = column()
        self.setLayout(column(self.warnings, self._rows))
        self.show_texts({})

    def show_texts(self, texts: Mapping[str, str]) -> None:
        texts = dict(texts)
        show_if_any(self.warnings, texts.pop("warnings", "").replace("\n", "\n\n")[:_LONGEST_TEXT])
        if (kinds := [(name, _kind(text)) for name, text in texts.items()]) != self._kinds:
            self._lay_out(kinds)
        for name, text in texts.items():
            if text != self.texts.get(name):
                widget, cut = self.shown[name], text[:_LONGEST_TEXT]
                cut += "\n… The run file has the rest." * (cut != text)
                widget.setText(cut) if isinstance(widget, QLabel) else widget.setPlainText(cut)
        self.texts = texts

    def _lay_out(self, kinds: list[tuple[str, str]]) -> None:
        clear_layout(self._rows)
        self._kinds, self.texts, self.shown = kinds, {}, {}
        for name, kind in kinds:
            title = label(name.replace("_", " "), "quiet", wrap=True)
            value = self.shown[name] = _box() if kind == "box" else _selectable(kind == "below")
            pair = row((title, 1), value) if kind == "beside" else column(title, value, spacing=1)
            self._rows.addWidget(as_widget(pair))


def _kind(text: str) -> str:
    if len(text) <= _LONGEST_BESIDE_ITS_NAME and "\n" not in text:
        return "beside"
    if text.count("\n") >= _MOST_LINES_IN_VIEW or len(text) > _LETTERS_A_LINE * _MOST_LINES_IN_VIEW:
        return "box"
    # A label cannot break a long word, such as a path.
    return "box" if max(map(len, text.split()), default=0) > _LETTERS_A_LINE else "below"


def _selectable(wrap: bool) -> QLabel:
    made = label(tone="" if wrap else "value", wrap=wrap)
    made.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return made


def _box() -> QPlainTextEdit:
    made = QPlainTextEdit(readOnly=True)
    set_tone(made, "field")

    def fit() -> None:
        lines = sum(1 + len(line) // _LETTERS_A_LINE for line in made.toPlainText().splitlines())
        height = min(lines, _MOST_LINES_IN_VIEW) * (made.fontMetrics().lineSpacing() + 1)
        made.setFixedHeight(height + 16)

    made.textChanged.connect(fit)
    return made
