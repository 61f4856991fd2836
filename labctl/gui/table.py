"""A table of records, one a row, which writes only the cells that are in view."""

from collections.abc import Callable, Hashable, Sequence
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
from qtpy.QtWidgets import QTableView

from .theme import COLOURS
from .widgets import tip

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


class Heading(NamedTuple):
    name: str
    width: int
    text: Callable[[Any], str]
    tone: Callable[[Any], str] = lambda record: ""


class _Records(QAbstractTableModel):
    def __init__(self, headings: Sequence[Heading]) -> None:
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
            return tip(heading.text(record)[: 4 * _LONGEST_CELL])
        if role == Qt.ItemDataRole.ForegroundRole and (tone := heading.tone(record)):
            return QColor(COLOURS[tone])
        return None


class Table(QTableView, Generic[_Record]):
    selection_changed = Signal()

    def __init__(self, headings: Sequence[Heading], key: Callable[[_Record], Hashable]) -> None:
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
