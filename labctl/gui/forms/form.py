"""A form made from declared fields, which marks a bad value at once with the reason."""

from collections.abc import Mapping, Sequence

from qtpy.QtCore import QEvent, QObject, Signal
from qtpy.QtWidgets import QGridLayout, QLabel, QToolButton, QWidget

from labctl.core.parameters import FieldSpec

from ..theme import set_tone
from ..widgets import label, tip
from .editors import Editor, Entry, as_typed, editor_for

_NAME_WIDTH = 92


class Form(QWidget):
    changed = Signal()
    entered = Signal()
    pointed_at = Signal(str)
    """Carries the help of the field under the mouse or the cursor."""

    def __init__(
        self, specs: Sequence[FieldSpec], folded_as: str = "Advanced", prefix: str = ""
    ) -> None:
        """A `prefix` that all the names share is not shown."""
        super().__init__()
        self.specs = {spec.name: spec for spec in specs}
        self.editors: dict[str, Editor] = {}
        self.complaints: dict[str, QLabel] = {}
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
        """As typed. A field that is empty, or shows its default, is left out."""
        texts = {name: editor.get() for name, editor in self.editors.items()}
        return {k: text for k, text in texts.items() if text not in ("", as_typed(self.specs[k]))}

    def fill(self, values: Mapping[str, object]) -> None:
        """Names that the form does not have are passed over."""
        for name in self.editors.keys() & values.keys():
            spec, value = self.specs[name], values[name]
            self.editors[name].put(as_typed(spec) if value is None else as_typed(spec, value))

    def reset(self) -> None:
        self.fill(dict.fromkeys(self.editors))

    def set_in_use(self, name: str, in_use: bool) -> None:
        self.editors[name].setEnabled(in_use)
        self._names[name].setEnabled(in_use)

    def mark(self, reasons: Mapping[str, str]) -> dict[str, str]:
        """Returns the reasons that are for none of its fields."""
        own = {name.partition(".")[0]: reason for name, reason in reasons.items()}
        for name, complaint in self.complaints.items():
            complaint.setText(own.get(name, ""))
            complaint.setVisible(name in own)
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
        complaint = self.complaints[spec.name] = label(tone="danger", wrap=True)
        name.setBuddy(editor)
        name.setFixedWidth(_NAME_WIDTH)
        editor.put(as_typed(spec))
        editor.changed.connect(lambda: self.changed.emit())
        if isinstance(editor, Entry):
            editor.returnPressed.connect(self.entered)
        for each in (name, editor):
            each.setProperty("help", f"{name.text()}: {spec.help}")
            each.setToolTip(tip(spec.help))
            each.installEventFilter(self)
        row = self._grid.rowCount()
        self._grid.addWidget(name, row, 0)
        self._grid.addWidget(editor, row, 1)
        self._grid.addWidget(complaint, row + 1, 0, 1, 2)
        complaint.hide()

    def _refresh(self) -> None:
        """What differs from its default stands out, even when it is folded away."""
        changed, is_open = self.values(), self.fold.isChecked()
        for name, shown in self._names.items():
            set_tone(shown, "value" if name in changed else "")
            if name in self._folded:
                shown.setVisible(is_open)
                self.editors[name].setVisible(is_open)
        hidden = 0 if is_open else len(changed.keys() & self._folded)
        count = f", {hidden} changed" if hidden else ""
        self.fold.setText(f"{'▾' if is_open else '▸'} {self._folded_as}{count}")
