"""The dialogs that choose a run to resume or to replay."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QDialog, QFileDialog, QHBoxLayout, QVBoxLayout, QWidget

from labctl.core.errors import InputError
from labctl.engine.options import ReplayOptions
from labctl.engine.recall import experiment_of, to_replay
from labctl.storage import load

from .form import Form
from .widgets import button, label


def run_chooser(parent: QWidget, title: str, last: Path | None) -> QFileDialog:
    start = last or Path("runs" if Path("runs").is_dir() else ".").absolute()
    dialog = QFileDialog(parent, title, str(start), "Runs (*.h5);;All files (*)")
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    return dialog


class ReplayDialog(QDialog):
    """The recorded parameters, of which those that only the analysis uses may be changed."""

    def __init__(self, parent: QWidget, path: str) -> None:
        super().__init__(parent)
        self._path, run = path, load(path)
        to_replay(path, None, {})
        specs = [replace(s, default=run.parameters.get(s.name)) for s in experiment_of(run).specs()]
        self.form = Form([*specs, *(s for s in ReplayOptions.specs() if s.name != "note")])
        self._recorded = self.form.values()
        self.confirm, cancel = button("Replay", "go"), button("Cancel")
        self.setWindowTitle(f"Replay {run.path.name}")
        buttons = QHBoxLayout()
        buttons.addStretch()
        buttons.addWidget(self.confirm)
        buttons.addWidget(cancel)
        column = QVBoxLayout(self)
        hint = "Change any setting of the analysis. Those of the drive are fixed by the recording."
        column.addWidget(label(hint, "quiet", wrap=True))
        column.addWidget(self.form)
        column.addLayout(buttons)
        self.setMinimumWidth(380)
        self.confirm.clicked.connect(self._accept_if_valid)
        cancel.clicked.connect(self.reject)

    def changes(self) -> dict[str, Any]:
        values = dict.fromkeys(self._recorded) | self.form.values()
        return {name: value for name, value in values.items() if value != self._recorded.get(name)}

    def _accept_if_valid(self) -> None:
        try:
            to_replay(self._path, None, self.changes())
        except InputError as error:
            if error.fields:
                self.form.mark(error.fields)
                return
        self.accept()
