"""Forms that are made from declared parameters, and that mark a bad value with the reason.

Every field holds text, just as the command line takes it.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from qtpy.QtCore import QEvent, QMimeData, QObject, Qt, Signal
from qtpy.QtGui import QDragEnterEvent, QDragMoveEvent, QDropEvent, QPainter, QPaintEvent, QPalette
from qtpy.QtWidgets import QCheckBox, QGridLayout, QLabel, QLineEdit, QStyle, QToolButton, QWidget

from labctl.bench import BenchFile
from labctl.core.parameters import NONE, FieldSpec

from .file_dialogs import choose_file, choose_folder, choose_new_file
from .theme import set_tone
from .widgets import DropDown, label, tool_tip

_BARE_NUMBER = re.compile(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*")
_NAME_WIDTH = 92


class TextField(QLineEdit):
    """After a bare number, this field shows the unit in which that number will be read."""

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


class PathField(TextField):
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
        """Open the dialog for this field. Only `csv` and `out` name something to write."""
        if name == "csv":
            choose_new_file(self, name, self._take, Path(self.get() or "table").with_suffix(".csv"))
        else:
            (choose_folder if name == "out" else choose_file)(self, name, self._take, self.get())

    def _take(self, path: Path) -> None:
        self.setText(str(path))


class ChoiceField(DropDown):
    def __init__(self, choices: dict[str, str]) -> None:
        """`choices` maps the text that is shown to its value."""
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


class CheckField(QCheckBox):
    def __init__(self) -> None:
        super().__init__()
        self.changed = self.toggled

    def put(self, text: str) -> None:
        self.setChecked(text == "True")

    def get(self) -> str:
        return str(self.isChecked())


Editor = TextField | ChoiceField | CheckField


def editor_for(spec: FieldSpec) -> Editor:
    is_optional = spec.default is None
    blank = {"choose…" if spec.required else "default": ""} if is_optional else {}
    if spec.takes_none and not is_optional:
        blank = {NONE: NONE}
    if spec.kind is bool:
        return ChoiceField(blank | {"yes": "True", "no": "False"}) if blank else CheckField()
    if spec.choices:
        return ChoiceField(blank | {choice: choice for choice in spec.choices})
    hint = "required" if spec.required else "default" if is_optional else as_typed(spec)
    if spec.kind is Path:
        return PathField(spec.name, hint)
    return TextField(spec.unit, f"{hint} ({spec.unit})" if is_optional and spec.unit else hint)


def as_typed(spec: FieldSpec, *value: object) -> str:
    """Return a value, or else the default, as a user would type it."""
    (shown,) = value or (spec.default,)
    if isinstance(shown, list | tuple):
        return ", ".join(as_typed(spec, each) for each in shown)
    kind = float if isinstance(shown, float) else spec.kind
    return replace(spec, default=shown, kind=kind).default_text


def dropped_paths(data: QMimeData) -> list[Path]:
    return [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]


class Form(QWidget):
    changed = Signal()
    entered = Signal()
    pointed_at = Signal(str)
    """It carries the help text of the field under the mouse or the cursor."""

    def __init__(
        self, specs: Sequence[FieldSpec], folded_as: str = "Advanced", prefix: str = ""
    ) -> None:
        """A `prefix` that all the names share is not shown."""
        super().__init__()
        self.specs = {spec.name: spec for spec in specs}
        self.editors: dict[str, Editor] = {}
        self.error_labels: dict[str, QLabel] = {}
        self._names: dict[str, QLabel] = {}
        self._folded_as, self._prefix = folded_as, prefix
        self._folded = [spec.name for spec in specs if spec.advanced and not spec.required]
        self.fold = QToolButton(self)
        self.fold.setCheckable(True)
        set_tone(self.fold, "fold")
        self._grid = grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 2, 0)
        grid.setVerticalSpacing(4)
        grid.setColumnStretch(1, 1)
        for spec in specs:
            if spec.name not in self._folded:
                self._add(spec)
        grid.addWidget(self.fold, grid.rowCount(), 0, 1, 2)
        self.fold.setVisible(bool(self._folded))
        if self.editors:
            self.setTabOrder(list(self.editors.values())[-1], self.fold)
        for name in self._folded:
            self._add(self.specs[name])
        self.fold.toggled.connect(self._refresh)
        self.changed.connect(self._refresh)
        self._refresh()

    def values(self) -> dict[str, str]:
        """Return the values as typed, without the fields that are empty or show their default."""
        texts = {name: editor.get() for name, editor in self.editors.items()}
        return {k: text for k, text in texts.items() if text not in ("", as_typed(self.specs[k]))}

    def fill(self, values: Mapping[str, object]) -> None:
        """Fill in the fields, and ignore any name that the form does not have."""
        for name in self.editors.keys() & values.keys():
            spec, value = self.specs[name], values[name]
            self.editors[name].put(as_typed(spec) if value is None else as_typed(spec, value))

    def reset(self) -> None:
        self.fill(dict.fromkeys(self.editors))

    def set_in_use(self, name: str, in_use: bool) -> None:
        self.editors[name].setEnabled(in_use)
        self._names[name].setEnabled(in_use)

    def mark(self, reasons: Mapping[str, str]) -> dict[str, str]:
        """Mark the bad fields, and return the reasons that belong to none of this form's fields."""
        own = {name.partition(".")[0]: reason for name, reason in reasons.items()}
        for name, error_label in self.error_labels.items():
            error_label.setText(own.get(name, ""))
            error_label.setVisible(name in own)
            set_tone(self.editors[name], "danger" if name in own else "")
        if own.keys() & self._folded:
            self.fold.setChecked(True)
        return {k: why for k, why in reasons.items() if k.partition(".")[0] not in self.editors}

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Enter, QEvent.Type.FocusIn):
            self.pointed_at.emit(watched.property("help"))
        return False

    def _add(self, spec: FieldSpec) -> None:
        editor = self.editors[spec.name] = editor_for(spec)
        words = spec.name.removeprefix(self._prefix).replace("_", " ")
        name = self._names[spec.name] = label(words, wrap=True)
        error_label = self.error_labels[spec.name] = label(tone="danger", wrap=True)
        name.setBuddy(editor)
        name.setFixedWidth(_NAME_WIDTH)
        editor.put(as_typed(spec))
        editor.changed.connect(lambda: self.changed.emit())
        if isinstance(editor, TextField):
            editor.returnPressed.connect(self.entered)
        for each in (name, editor):
            each.setProperty("help", f"{name.text()}: {spec.help}")
            each.setToolTip(tool_tip(spec.help))
            each.installEventFilter(self)
        row = self._grid.rowCount()
        self._grid.addWidget(name, row, 0)
        self._grid.addWidget(editor, row, 1)
        self._grid.addWidget(error_label, row + 1, 0, 1, 2)
        error_label.hide()

    def _refresh(self) -> None:
        """Highlight the fields that differ from their defaults, and count those that are folded."""
        changed, is_open = self.values(), self.fold.isChecked()
        for name, shown in self._names.items():
            set_tone(shown, "value" if name in changed else "")
            if name in self._folded:
                shown.setVisible(is_open)
                self.editors[name].setVisible(is_open)
        hidden = 0 if is_open else len(changed.keys() & self._folded)
        count = f", {hidden} changed" if hidden else ""
        self.fold.setText(f"{'▾' if is_open else '▸'} {self._folded_as}{count}")


def with_setups(specs: Iterable[FieldSpec], bench: BenchFile) -> list[FieldSpec]:
    """Turn the field `setup` into a choice, or remove it if there is nothing to choose."""
    devices = {setup.device for setup in bench.setups.values()}
    is_plain = len(bench.setups) == (len(devices) if bench.simulated else 1)
    names = tuple(bench.setups)
    return [
        replace(spec, choices=names, default=bench.wired) if spec.name == "setup" else spec
        for spec in specs
        if not (spec.name == "setup" and is_plain)
    ]
