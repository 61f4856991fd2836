"""Asks what to change before a recorded run is analysed again."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QWidget

from labctl.core.errors import InputError, explain
from labctl.core.parameters import FieldSpec, with_nones
from labctl.engine.resume.requests import experiment_of, to_replay
from labctl.engine.run.options import ReplayOptions
from labctl.storage import Run

from ..background_task import BackgroundTask
from ..forms import Form, as_typed
from ..widgets import button, column, label, row, scrolling

_HINT = "Change any setting of the analysis. Those of the drive are fixed by the recording."


def replay_fields(run: Run) -> list[FieldSpec]:
    """Return the fields with the recorded values as defaults, or raise if no replay is possible."""
    to_replay(run.path, None, {})
    own = (spec for spec in experiment_of(run).specs() if spec.name != "scan")
    recorded = [replace(spec, default=run.parameters.get(spec.name)) for spec in own]
    return [*recorded, *(spec for spec in ReplayOptions.specs() if spec.name != "note")]


class ReplayDialog(QDialog):
    def __init__(self, parent: QWidget, run: Run, fields: Sequence[FieldSpec]) -> None:
        super().__init__(parent)
        self._run, self._task = run, BackgroundTask(self, self._refuse)
        self.form, self._error_label = Form(fields), label(tone="danger", wrap=True)
        self.form.fold.setChecked(True)
        self.confirm = button("Replay", self._check, tone="go")
        buttons = row((self._error_label, 1), self.confirm, button("Cancel", self.reject))
        form = scrolling(column(self.form, None))
        self.setLayout(body := column(label(_HINT, "quiet", wrap=True), (form, 1), buttons))
        body.setContentsMargins(12, 12, 12, 12)
        self.setWindowTitle(f"Replay {run.path.name}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(400, 500)

    def changes(self) -> dict[str, Any]:
        """A field that was emptied goes back to the experiment's own default."""
        specs = self.form.specs
        emptied = (
            k for k, editor in self.form.editors.items() if as_typed(specs[k]) and not editor.get()
        )
        return dict.fromkeys(emptied) | with_nones(self.form.values(), specs.values())

    def _check(self) -> None:
        check = partial(to_replay, self._run.path, None, self.changes())
        self._task.run(check, lambda _: self.accept())

    def _refuse(self, error: Exception) -> None:
        fields = error.fields if isinstance(error, InputError) else {}
        self._error_label.setText(explain(error) if self.form.mark(fields) or not fields else "")
