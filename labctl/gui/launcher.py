"""The left-hand side: choose an experiment and fill in its form."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QHBoxLayout, QListWidget, QVBoxLayout, QWidget

from labctl.bench import BenchFile
from labctl.core.declared import FieldSpec
from labctl.core.errors import InputError
from labctl.engine import Experiment, RunOptions, experiment_names, find_experiment

from .form import Form
from .widgets import Panel, button, label, scrolling

_FIRST_SHOWN = "digits"
_MOST_ROWS = 6


class Launcher(QWidget):
    changed = Signal()

    def __init__(self, bench: BenchFile) -> None:
        super().__init__()
        self.list = QListWidget()
        self.list.addItems(experiment_names())
        self._summary = label(tone="quiet", wrap=True)
        chooser = Panel("Experiment")
        chooser.body.addWidget(self.list)
        chooser.body.addWidget(self._summary)

        self._help = label(tone="quiet", wrap=True)
        self._help.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._help.setFixedHeight(3 * self._help.fontMetrics().lineSpacing())
        self._forms: dict[str, Form] = {}
        self.options = self._connected(Form(_option_specs(bench)))
        page = QWidget()
        self._page = QVBoxLayout(page)
        self._page.setContentsMargins(0, 0, 0, 0)
        self._page.addWidget(label("RUN", "heading"))
        self._page.addWidget(self.options)
        self._page.addStretch()
        parameters = Panel("Parameters")
        parameters.body.addWidget(scrolling(page), 1)
        parameters.body.addWidget(self._help)

        self.resume = button("Resume…", tip="Go on with a run that did not finish")
        self.replay = button("Replay…", tip="Analyse a recorded run again")
        earlier = QHBoxLayout()
        earlier.addWidget(self.resume)
        earlier.addWidget(self.replay)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(chooser)
        column.addWidget(parameters, 1)
        column.addLayout(earlier)
        self.list.ensurePolished()
        self.list.setFixedHeight(
            self.list.sizeHintForRow(0) * min(self.list.count(), _MOST_ROWS) + 4
        )
        self.list.currentTextChanged.connect(self._show_form)
        self.choose(_FIRST_SHOWN)

    @property
    def name(self) -> str:
        return self.list.currentItem().text()

    @property
    def form(self) -> Form:
        return self._forms[self.name]

    def choose(self, name: str) -> None:
        self.list.setCurrentRow(experiment_names().index(name))

    def settings(self) -> dict[str, Any]:
        return self.form.values() | self.options.values()

    def mark(self, reasons: Mapping[str, str]) -> None:
        self.form.mark(reasons)
        self.options.mark(reasons)

    def restore_guard(self) -> None:
        """Leave to pull in is for one run."""
        self.options.editors["allow_pull_in"].setProperty("checked", False)

    def lock(self, locked: bool) -> None:
        """While a run lasts, the form shows what is running."""
        for widget in (self.list, self.options, self.resume, self.replay, *self._forms.values()):
            widget.setEnabled(not locked)

    def _show_form(self, name: str) -> None:
        try:
            experiment = find_experiment(name)
            self._summary.setText(experiment.summary())
            self._summary.setToolTip(experiment.description())
        except InputError as error:
            experiment = Experiment
            self._summary.setText(str(error))
        if name not in self._forms:
            self._forms[name] = self._connected(Form(experiment.specs()))
            self._page.insertWidget(0, self._forms[name])
        for key, form in self._forms.items():
            form.setVisible(key == name)
        self._help.setText(
            "Values take units, such as 189.5 kHz or 5 mbar. Point at a field for help."
        )
        self.changed.emit()

    def _connected(self, form: Form) -> Form:
        form.changed.connect(self.changed)
        form.pointed_at.connect(self._help.setText)
        return form


def _option_specs(bench: BenchFile) -> list[FieldSpec]:
    """The run options that mean something on this bench."""
    specs = {spec.name: spec for spec in RunOptions.specs()}
    specs["allow_pull_in"] = specs.pop("allow_pull_in")
    specs["setup"] = replace(specs["setup"], choices=tuple(bench.setups), default=bench.wired)
    devices = {setup.device for setup in bench.setups.values()}
    if len(bench.setups) == (len(devices) if bench.simulated else 1):
        del specs["setup"]
    if not bench.simulated:
        del specs["realtime"]
    return list(specs.values())
