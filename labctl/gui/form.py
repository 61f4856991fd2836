"""A form made from declared fields, which marks a bad value at once with the reason."""

from collections.abc import Mapping, Sequence
from typing import Any

from qtpy.QtCore import QEvent, QObject, Signal
from qtpy.QtWidgets import QCheckBox, QComboBox, QGridLayout, QLabel, QLineEdit, QWidget

from labctl.core.declared import FieldSpec

from .theme import set_tone
from .widgets import label

Editor = QLineEdit | QComboBox | QCheckBox
_NAME_WIDTH = 78


class Form(QWidget):
    changed = Signal()
    pointed_at = Signal(str)
    """Carries the help of the field under the mouse or the cursor."""

    def __init__(self, specs: Sequence[FieldSpec]) -> None:
        super().__init__()
        self.editors: dict[str, Editor] = {}
        self._complaints: dict[str, QLabel] = {}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 2, 0)
        grid.setVerticalSpacing(4)
        grid.setColumnMinimumWidth(0, _NAME_WIDTH)
        grid.setColumnStretch(1, 1)
        for row, spec in enumerate(specs):
            editor = self.editors[spec.name] = self._editor(spec)
            name = label(spec.name.replace("_", " "))
            name.setBuddy(editor)
            editor.setToolTip(spec.help)
            editor.installEventFilter(self)
            complaint = self._complaints[spec.name] = label(tone="danger", wrap=True)
            grid.addWidget(name, 2 * row, 0)
            grid.addWidget(editor, 2 * row, 1)
            grid.addWidget(complaint, 2 * row + 1, 0, 1, 2)
            complaint.hide()

    def values(self) -> dict[str, Any]:
        """As typed. An empty field is left out, and so takes its default."""
        values: dict[str, Any] = {}
        for name, editor in self.editors.items():
            if isinstance(editor, QCheckBox):
                values[name] = editor.isChecked()
            elif isinstance(editor, QComboBox):
                values[name] = editor.currentText()
            elif editor.text().strip():
                values[name] = editor.text().strip()
        return {name: value for name, value in values.items() if value != ""}

    def mark(self, reasons: Mapping[str, str]) -> None:
        for name, complaint in self._complaints.items():
            complaint.setText(reasons.get(name, ""))
            complaint.setVisible(name in reasons)
            set_tone(self.editors[name], "danger" if name in reasons else "")

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Enter, QEvent.Type.FocusIn):
            self.pointed_at.emit(watched.property("toolTip"))
        # Scrolling the form must not change a choice that happens to pass under the mouse.
        if event.type() == QEvent.Type.Wheel:
            event.ignore()
            return True
        return False

    def _editor(self, spec: FieldSpec) -> Editor:
        if spec.kind is bool:
            box = QCheckBox()
            box.setChecked(bool(spec.default))
            box.toggled.connect(self.changed)
            return box
        if spec.choices:
            menu = QComboBox()
            menu.addItems(spec.choices if spec.default is not None else ("", *spec.choices))
            menu.setCurrentText(spec.default_text)
            menu.currentTextChanged.connect(self.changed)
            return menu
        line = QLineEdit(spec.default_text)
        hint = "required" if spec.required else "default" if spec.default is None else ""
        line.setPlaceholderText(
            spec.default_text or (f"{hint} ({spec.unit})" if spec.unit else hint)
        )
        line.textChanged.connect(self.changed)
        return line
