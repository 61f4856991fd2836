"""Starts and stops the live scope, with or without a tone."""

from qtpy.QtWidgets import QWidget

from labctl.bench.safety.limits import check_fields
from labctl.core.errors import InputError
from labctl.core.results import readable
from labctl.engine import ScopeSettings

from ..forms import Form
from ..inbox import Frame
from ..session import Session
from ..theme import set_tone
from ..value_list import ValueList
from ..widgets import button, column, row
from .by_hand import ByHand


class ScopeControls(QWidget):
    def __init__(self, session: Session, by_hand: ByHand) -> None:
        super().__init__()
        self._session, self._by_hand = session, by_hand
        self.form = Form([spec for spec in ScopeSettings.specs() if spec.name != "setup"])
        self.start = button("Start", self._start, "Watch the input with these settings", "go")
        self.stop = button("Stop", session.bench.stop_scope, "What was set by hand stays on")
        self.figures = ValueList()
        self.setLayout(column(self.form, row(self.start, self.stop), self.figures))
        self.form.changed.connect(self._check)
        self.form.entered.connect(self.start.click)
        session.state_changed.connect(self._show_state)
        session.framed.connect(self._show_frame)
        self._show_state()

    def _check(self) -> bool:
        try:
            check_fields(ScopeSettings.parse(self.form.values()), self._by_hand.setup())
        except InputError as error:
            self.form.mark(error.fields)
            return not error.fields
        self.form.mark({})
        return True

    def _start(self) -> None:
        if self._check():
            self._session.start_scope(self.form.values() | self._by_hand.wiring.values())

    def _show_state(self) -> None:
        is_on = self._session.scope_is_on
        self.start.setText("Apply" if is_on else "Start")
        set_tone(self.start, "" if is_on else "go")
        self.stop.setEnabled(is_on)

    def _show_frame(self, frame: Frame) -> None:
        if frame.scope:
            self.figures.show_texts(readable(frame.scope.values(), frame.scope.units()))
