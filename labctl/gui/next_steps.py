"""What can be done with a run: carry its findings on, repeat it, export it, report it."""

from contextlib import suppress
from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QResizeEvent
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QMenu, QWidget

from labctl.core.errors import InputError
from labctl.engine import Recipe, carry
from labctl.storage import Run

from .background import Lane
from .copying import add_copy_actions
from .entries import entries
from .session import Session
from .theme import set_tone
from .widgets import button, column, label, row, tip

Offers = dict[str, dict[str, Any]]
_TALLEST_CHIPS = 180


class NextSteps(QWidget):
    carried = Signal(str, object)
    """An experiment's name, and the settings that it takes from the run."""
    report_asked = Signal(object)
    table_asked = Signal(object)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.run: Run | None = None
        self._session = session
        self._offers: Offers = {}
        self._lane = Lane(self, session.failed.emit)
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
        self._lane.cancel()
        self._show_offers({})
        if run:
            is_real = not self._session.bench.file.simulated
            self._lane.run(lambda: _offers(run, is_real), self._show_offers)

    def _recipe(self) -> Recipe:
        assert self.run is not None
        return Recipe.of(self.run)

    def _show_offers(self, offers: Offers) -> None:
        self._offers = offers
        self.targets.clear()
        for name, settings in offers.items():
            taken = ", ".join(settings).replace("_", " ")
            QListWidgetItem(name, self.targets).setToolTip(tip(f"Opens its form with: {taken}"))
        self._heading.setVisible(bool(offers))
        self.targets.setVisible(bool(offers))
        self.targets.fit()

    def _carry(self, item: QListWidgetItem) -> None:
        self.carried.emit(item.text(), self._offers[item.text()])


class _Chips(QListWidget):
    """Small buttons that flow like words."""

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


def _offers(run: Run, real_bench: bool) -> Offers:
    offers = {}
    for entry in entries():
        with suppress(InputError):
            if settings := carry(run, entry.name, real_bench=real_bench):
                offers[entry.name] = settings
    return offers
