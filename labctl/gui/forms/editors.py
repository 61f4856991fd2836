"""The widget that edits one field. Each holds text, just as the command line takes it."""

import re
from dataclasses import replace
from pathlib import Path

from qtpy.QtCore import QMimeData, Qt
from qtpy.QtGui import QDragEnterEvent, QDragMoveEvent, QDropEvent, QPainter, QPaintEvent, QPalette
from qtpy.QtWidgets import QCheckBox, QLineEdit, QStyle

from labctl.core.parameters import NONE, FieldSpec

from ..file_dialogs import choose_file, choose_folder, choose_new_file
from ..widgets import Choice

_BARE_NUMBER = re.compile(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*")


class Entry(QLineEdit):
    """After a bare number it shows the unit in which that will be taken."""

    def __init__(self, unit: str = "", hint: str = "") -> None:
        super().__init__(placeholderText=hint)
        self.unit = unit
        self.changed = self.textChanged
        self.setAcceptDrops(False)

    def put(self, text: str) -> None:
        self.setText(text)

    def get(self) -> str:
        return self.text().strip()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.unit not in ("", "fraction") and _BARE_NUMBER.fullmatch(self.text()):
            room = self.rect().adjusted(self.fontMetrics().horizontalAdvance(self.text()), 0, 0, 0)
            with QPainter(self) as painter:
                painter.setPen(self.palette().color(QPalette.ColorRole.PlaceholderText))
                painter.drawText(
                    room.adjusted(12, 0, 0, 0), Qt.AlignmentFlag.AlignVCenter, self.unit
                )


class PathEntry(Entry):
    def __init__(self, name: str, hint: str) -> None:
        super().__init__(hint=hint)
        self.setAcceptDrops(True)
        icon = self.style().standardIcon(QStyle.StandardPixmap.SP_DirOpenIcon)
        self.browse = self.addAction(icon, QLineEdit.ActionPosition.TrailingPosition)
        self.browse.setToolTip("Choose a folder" if name == "out" else "Choose a file")
        self.browse.triggered.connect(lambda: self._choose(name))

    def get(self) -> str:
        """Windows puts quotes round a path that it copies."""
        return super().get().strip('"')

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(bool(dropped_paths(event.mimeData())))

    def dragMoveEvent(self, event: QDragMoveEvent) -> None:
        event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        self._take(dropped_paths(event.mimeData())[0])

    def _choose(self, name: str) -> None:
        """Most paths are of files to read. These two are written."""
        if name == "csv":
            choose_new_file(self, name, self._take, Path(self.get() or "table").with_suffix(".csv"))
        else:
            (choose_folder if name == "out" else choose_file)(self, name, self._take, self.get())

    def _take(self, path: Path) -> None:
        self.setText(str(path))


class Menu(Choice):
    def __init__(self, choices: dict[str, str]) -> None:
        """Maps what is shown to what it means."""
        super().__init__()
        for shown, meant in choices.items():
            self.addItem(shown, meant)
        self.changed = self.currentIndexChanged

    def put(self, text: str) -> None:
        """A choice that is not on offer is added, so that it is refused and not lost in silence."""
        if self.findData(text) < 0:
            self.addItem(text, text)
        self.setCurrentIndex(self.findData(text))

    def get(self) -> str:
        return str(self.currentData() or "")


class Flag(QCheckBox):
    def __init__(self) -> None:
        super().__init__()
        self.changed = self.toggled

    def put(self, text: str) -> None:
        self.setChecked(text == "True")

    def get(self) -> str:
        return str(self.isChecked())


Editor = Entry | Menu | Flag


def editor_for(spec: FieldSpec) -> Editor:
    is_optional = spec.default is None
    blank = {"choose…" if spec.required else "default": ""} if is_optional else {}
    if spec.takes_none and not is_optional:
        blank = {NONE: NONE}
    if spec.kind is bool:
        return Menu(blank | {"yes": "True", "no": "False"}) if blank else Flag()
    if spec.choices:
        return Menu(blank | {choice: choice for choice in spec.choices})
    hint = "required" if spec.required else "default" if is_optional else as_typed(spec)
    if spec.kind is Path:
        return PathEntry(spec.name, hint)
    return Entry(spec.unit, f"{hint} ({spec.unit})" if is_optional and spec.unit else hint)


def as_typed(spec: FieldSpec, *value: object) -> str:
    """A value, or else the default, as a user would type it."""
    (shown,) = value or (spec.default,)
    if isinstance(shown, list | tuple):
        return ", ".join(as_typed(spec, each) for each in shown)
    kind = float if isinstance(shown, float) else spec.kind
    return replace(spec, default=shown, kind=kind).default_text


def dropped_paths(data: QMimeData) -> list[Path]:
    return [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]
