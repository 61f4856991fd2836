"""Offers what to do next with a run: use its result, repeat it, export it or report it."""

from contextlib import suppress
from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QResizeEvent
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QMenu, QWidget

from labctl.core.errors import InputError
from labctl.engine import Recipe, carry
from labctl.storage import Run

from .background_task import BackgroundTask
from .experiment_page.experiment_list import list_experiments
from .exports import add_copy_actions
from .session import Session
from .theme import set_tone
from .widgets import button, column, label, row, tool_tip

NextExperiments = dict[str, dict[str, Any]]
_TALLEST_CHIPS = 180


class NextSteps(QWidget):
    carried = Signal(str, object)
    """It carries an experiment's name, and the settings that it takes from the run."""
    report_asked = Signal(object)
    table_asked = Signal(object)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.run: Run | None = None
        self._session = session
        self._next_experiments: NextExperiments = {}
        self._task = BackgroundTask(self, session.failed.emit)
        self._heading = label("USE THE RESULT IN", "heading")
        self.targets = _Chips()
        self.copy = button("Copy", about="Copy what repeats this run")
        self.copy.setMenu(menu := QMenu(self))
        add_copy_actions(menu, self._recipe, session)
        self.table = button("CSV…", lambda: self.table_asked.emit(self.run), "Export its table")
        self.report = button(
            "Report…", lambda: self.report_asked.emit(self.run), "One HTML page, with everything"
        )
        self.setLayout(column(self._heading, self.targets, row(self.copy, self.table, self.report)))
        self.targets.itemClicked.connect(self._carry)
        self.targets.itemActivated.connect(self._carry)
        self.show_run(None)

    def show_run(self, run: Run | None) -> None:
        self.run = run
        self.setEnabled(run is not None)
        self._task.cancel()
        self._show_next_experiments({})
        if run:
            is_real = not self._session.bench.file.simulated
            self._task.run(lambda: _next_experiments(run, is_real), self._show_next_experiments)

    def _recipe(self) -> Recipe:
        assert self.run is not None
        return Recipe.of(self.run)

    def _show_next_experiments(self, offers: NextExperiments) -> None:
        self._next_experiments = offers
        self.targets.clear()
        for name, settings in offers.items():
            taken = ", ".join(settings).replace("_", " ")
            QListWidgetItem(name, self.targets).setToolTip(
                tool_tip(f"Opens its form with: {taken}")
            )
        self._heading.setVisible(bool(offers))
        self.targets.setVisible(bool(offers))
        self.targets.fit()

    def _carry(self, item: QListWidgetItem) -> None:
        self.carried.emit(item.text(), self._next_experiments[item.text()])


class _Chips(QListWidget):
    """This list wraps its small buttons like the words of a text."""

    def __init__(self) -> None:
        super().__init__()
        self.setFlow(self.Flow.LeftToRight)
        self.setSpacing(2)
        self.setWrapping(True)
        self.setSelectionMode(self.SelectionMode.NoSelection)
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        set_tone(self, "chips")

    def fit(self) -> None:
        self.doItemsLayout()
        if last := self.item(self.count() - 1):
            bottom = self.visualItemRect(last).bottom() + self.verticalOffset()
            self.setFixedHeight(min(bottom + 5, _TALLEST_CHIPS))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.fit()


def _next_experiments(run: Run, real_bench: bool) -> NextExperiments:
    offers = {}
    for entry in list_experiments():
        with suppress(InputError):
            if settings := carry(run, entry.name, real_bench=real_bench):
                offers[entry.name] = settings
    return offers
