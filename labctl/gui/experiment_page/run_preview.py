"""Checks a form as it is typed, and shows its run's time, disk space and peak voltage."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QGridLayout, QWidget

from labctl.core.errors import InputError, LimitError, explain
from labctl.engine import Bench, Experiment, Preview
from labctl.engine.plan.preview import preview
from labctl.engine.run.request import Request

from ..background_task import BackgroundTask, cancel_check
from ..widgets import OneLine, as_widget, column, label, show_text, tool_tip

_PAUSE_IN_TYPING_MS = 250
_LONGEST_REASON = 400


class RunPreview(QWidget):
    def __init__(self, mark: Callable[[Mapping[str, str]], Mapping[str, str]]) -> None:
        """`mark` marks bad fields, and returns the reasons that it has no field for."""
        super().__init__()
        self._mark = mark
        self.check_result = label(wrap=True)
        self.figures = {name: OneLine("value") for name in Preview().readable()}
        grid = QGridLayout()
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(2)
        grid.setColumnStretch(1, 1)
        for n, (name, figure) in enumerate(self.figures.items()):
            grid.addWidget(label(name, "quiet"), n, 0)
            grid.addWidget(figure, n, 1)
        self._table = as_widget(grid)
        self.setLayout(column(self._table, self.check_result, spacing=0))
        # Fields are checked at once. Walking the plan may take seconds, and must not hold that up.
        self._fields, self._plan = (
            BackgroundTask(self, self._refuse),
            BackgroundTask(self, self._refuse),
        )
        self._outdated = threading.Event()
        self._next: tuple[Request, Bench] | None = None
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_IN_TYPING_MS)
        self._pause.timeout.connect(self._preview_plan)
        self.cancel()

    @property
    def busy(self) -> bool:
        return self._fields.busy or self._pause.isActive() or self._plan.busy

    def check(self, bench: Bench, kind: type[Experiment], settings: Mapping[str, Any]) -> None:
        def accepted(request: Request) -> None:
            self._mark({})
            if request.plays:
                self._next = request, bench
                self._pause.start()
                self._show_figures(dict.fromkeys(self.figures, "…"))
            else:
                self._show_message("This needs no instrument.", "quiet")

        self.cancel()
        self._fields.run(lambda: _validate(bench, kind, settings), accepted)

    def cancel(self) -> None:
        """Figures for other settings than those in the form must not stay in view."""
        self._outdated.set()
        self._pause.stop()
        self._fields.cancel()
        self._plan.cancel()
        for figure in self.figures.values():
            figure.setText("…")

    def _preview_plan(self) -> None:
        def found(previewed: Preview) -> None:
            self._show_figures(previewed.readable())
            self._table.setToolTip(tool_tip(previewed.guard))
            if request.options.allow_pull_in:
                show_text(self.check_result, "The pull-in guard is off.", "danger")
                self.check_result.show()

        assert self._next is not None
        (request, bench), self._outdated = self._next, threading.Event()
        check_cancelled = cancel_check(self._outdated)
        self._plan.run(lambda: preview(request, bench.file, check_cancelled, bench.readings), found)

    def _show_figures(self, texts: Mapping[str, str]) -> None:
        for name, text in texts.items():
            # The detail in brackets has no room, so it is left to the tool tip.
            self.figures[name].setText(text.partition(" (")[0])
            self.figures[name].setToolTip(tool_tip(text))
        self._table.show()
        self.check_result.hide()

    def _refuse(self, error: Exception) -> None:
        fields = error.fields if isinstance(error, InputError) else {}
        if self._mark(fields) or not fields:
            self._show_message(explain(error)[:_LONGEST_REASON], "danger")
        else:
            self._show_message(f"Not ready: check {', '.join(fields).replace('_', ' ')}.", "danger")

    def _show_message(self, text: str, tone: str) -> None:
        show_text(self.check_result, text, tone)
        self._table.hide()
        self.check_result.show()


def _validate(bench: Bench, kind: type[Experiment], settings: Mapping[str, Any]) -> Request:
    """Limits are checked only once every field can be read, so one typo would hide them."""
    try:
        return bench.validate(kind, **settings)
    except InputError as error:
        others = {name: value for name, value in settings.items() if name not in error.fields}
        try:
            bench.validate(kind, **others)
        except LimitError as more:
            if error.fields and more.fields:
                raise InputError(fields=more.fields | error.fields) from None
        except InputError:
            pass
        raise
