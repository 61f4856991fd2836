"""Turns the experiment in the form into a scan: what to vary, over which values, and how."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QToolButton, QWidget

from labctl.bench import BenchFile
from labctl.core.errors import InputError
from labctl.core.parameters import FieldSpec
from labctl.engine import Experiment, ScanOptions
from labctl.engine.scan.axes_and_ranges import as_text
from labctl.engine.scan.experiment import scannable

from ..forms import ChoiceField, Form, TextField
from ..widgets import as_widget, button, column, label, row, show_if_any

_INTRODUCTION = "Repeat the experiment over its parameters or the bench's settings, into one file."


class ScanForm(QWidget):
    changed = Signal()
    pointed_at = Signal(str)

    def __init__(self, kind: type[Experiment], bench: BenchFile) -> None:
        super().__init__()
        self._specs = scannable(kind, bench)
        self.axes: list[AxisRow] = []
        self.add = button("Add a setting to scan", lambda: self._add(self._unused(), ""))
        self.design = Form([s for s in ScanOptions.specs() if s.name != "scan"], prefix="scan_")
        self.error_label = label(tone="danger", wrap=True)
        self._rows = column(spacing=10)
        introduction = label(_INTRODUCTION, "quiet", wrap=True)
        self.setLayout(
            column(introduction, self._rows, self.error_label, self.add, self.design, None)
        )
        self.design.changed.connect(self.changed)
        self.design.pointed_at.connect(self.pointed_at)
        self.changed.connect(self._refresh)
        self.error_label.hide()
        self._refresh()

    def values(self) -> dict[str, Any]:
        """Return the scan's settings, which are empty if nothing is scanned."""
        if not self.axes:
            return {}
        design = self.design.values()
        if not self._is_latin:
            design.pop("scan_points", None)
        texts = [f"{axis.name.get()}={axis.text()}" for axis in self.axes]
        named = {axis.name.get(): axis.text() for axis in self.axes}
        # Only as a list can a name that is there twice be refused.
        return {"scan": named if len(named) == len(texts) else texts, **design}

    def scanned_fields(self) -> set[str]:
        names = (axis.name.get() for axis in self.axes)
        return {self._specs[name].name for name in names if name in self._specs}

    def fill(self, settings: Mapping[str, Any]) -> None:
        for axis in list(self.axes):
            self._remove(axis)
        self.design.reset()
        self.design.fill(settings)
        with suppress(InputError):
            for name, values in ScanOptions.parse({"scan": settings.get("scan")}).scan.items():
                self._add(name, as_text(values))

    def mark(self, reasons: Mapping[str, str]) -> dict[str, str]:
        others = self.design.mark(reasons)
        reason = others.pop("scan", "")
        if unfinished := [axis.name.get() for axis in self.axes if not axis.text()]:
            reason = reason and f"Fill in the values of {unfinished[0]}."
        show_if_any(self.error_label, reason)
        return others

    @property
    def _is_latin(self) -> bool:
        return self.design.values().get("scan_design") == "latin"

    def _unused(self) -> str:
        taken = self.scanned_fields()
        return next((name for name, spec in self._specs.items() if spec.name not in taken), "")

    def _add(self, name: str, values: str) -> None:
        self.axes.append(axis := AxisRow(self._specs, name, values))
        self._rows.addWidget(axis)
        axis.changed.connect(self.changed)
        axis.remove.clicked.connect(lambda: self._remove(axis))
        self.changed.emit()

    def _remove(self, axis: "AxisRow") -> None:
        self.axes.remove(axis)
        axis.hide()
        axis.deleteLater()
        self.changed.emit()

    def _refresh(self) -> None:
        self.design.setVisible(bool(self.axes))
        self.design.set_in_use("scan_points", self._is_latin)
        self.add.setEnabled(bool(self._unused()))
        for axis in self.axes:
            axis.show_count(not self._is_latin)


class AxisRow(QWidget):
    changed = Signal()

    def __init__(self, specs: Mapping[str, FieldSpec], name: str, values: str) -> None:
        super().__init__()
        self._specs = specs
        self.name = ChoiceField({each.replace("_", " "): each for each in specs})
        self.spacing = ChoiceField({"even steps": "", "even ratios": "log", "a list": "list"})
        self.low, self.high = TextField(hint="first"), TextField(hint="last")
        self.count, self.items = TextField(hint="points"), TextField()
        self.remove = QToolButton()
        self.remove.setText("✕")
        self.remove.setToolTip("Do not scan this")
        self._in = label("in", "quiet")
        ends = (self.low, 4), label("to", "quiet"), (self.high, 4)
        self._range = as_widget(row(*ends, self._in, (self.count, 3), spacing=4))
        top = row((self.name, 1), (self.spacing, 1), self.remove, spacing=4)
        self.setLayout(column(top, self._range, self.items, spacing=4))
        self.name.put(name)
        self._put(values)
        self._adapt()
        self.name.changed.connect(self._clear)
        self.spacing.changed.connect(self._adapt)
        for editor in (self.name, self.spacing, self.low, self.high, self.count, self.items):
            editor.changed.connect(lambda: self.changed.emit())

    def text(self) -> str:
        """Return the values as the command line takes them, or nothing while a part is missing."""
        if self.spacing.get() == "list":
            return self.items.get()
        parts = [each.get() for each in (self.low, self.high, self.count) if not each.isHidden()]
        return ":".join(filter(None, [*parts, self.spacing.get()])) if all(parts) else ""

    def show_count(self, shown: bool) -> None:
        self._in.setVisible(shown)
        self.count.setVisible(shown)

    def _put(self, values: str) -> None:
        parts = values.split(":") if self._is_numeric else [values]
        if len(parts) > 1:
            self.spacing.put("log" if parts[-1].strip().lower() == "log" and parts.pop() else "")
            for editor, part in zip((self.low, self.high, self.count), parts, strict=False):
                editor.put(part)
        elif values:
            self.spacing.put("list")
            self.items.put(values)

    @property
    def _is_numeric(self) -> bool:
        spec = self._specs.get(self.name.get())
        return spec is not None and spec.kind in (float, int)

    def _clear(self) -> None:
        """Clear the values, because those of one setting are not meant for another."""
        for editor in (self.low, self.high, self.items):
            editor.clear()
        self._adapt()

    def _adapt(self) -> None:
        spec = self._specs.get(self.name.get())
        if not self._is_numeric:
            self.spacing.put("list")
        self.spacing.setEnabled(self._is_numeric)
        self.low.unit = self.high.unit = unit = spec.unit if spec else ""
        choices = ("true", "false") if spec and spec.kind is bool else spec and spec.choices
        example = ", ".join(choices or (f"{n} {unit}".strip() for n in (1, 2, 5)))
        self.items.setPlaceholderText(example if choices or self._is_numeric else "a, b, c")
        self._range.setHidden(is_list := self.spacing.get() == "list")
        self.items.setHidden(not is_list)
