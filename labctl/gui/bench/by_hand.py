"""Bias, pressure, temperature and angle, set by hand within the set-up's limits."""

from qtpy.QtWidgets import QGridLayout, QWidget

from labctl.bench import Setup
from labctl.bench.instruments.roles import Role
from labctl.core.errors import InputError, explain
from labctl.core.events import READING_UNITS
from labctl.core.units import format_quantity
from labctl.bench.safety.limits import Conditions, check_limits

from ..forms import Entry, Form, with_setups
from ..inbox import Frame
from ..readings_strip import reading_text
from ..session import Session
from ..theme import set_tone
from ..widgets import button, column, label, row, say

_ROLES: dict[str, Role] = {
    "bias": "bias",
    "pressure": "pressure_controller",
    "temperature": "temperature_controller",
    "angle": "stage",
}


class ByHand(QWidget):
    """For the bench that is open when it is made."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._file = session, session.bench.file
        specs = with_setups(Conditions.specs(), self._file)
        self.wiring = Form([spec for spec in specs if spec.name == "setup"])
        bound = {role: binding.backend for role, binding in self._file.instruments.items()}
        self.knobs = {
            quantity: Knob(quantity, self)
            for quantity, role in _ROLES.items()
            if bound.get(role, "manual") != "manual"
        }
        nothing = label("This bench has nothing that labctl can set.", "quiet", wrap=True)
        self.setLayout(column(self.wiring, *self.knobs.values() or [nothing], spacing=8))
        self.wiring.setVisible(bool(self.wiring.editors))
        self.wiring.changed.connect(self._check_all)
        session.framed.connect(self._show_readings)
        self._check_all()

    def setup(self) -> Setup:
        return self._file.setups[self._file.choose_setup(None, self.wiring.values().get("setup"))]

    def hold(self, quantity: str, text: str) -> None:
        self._session.hold({quantity: text} | self.wiring.values())

    def _check_all(self) -> None:
        for knob in self.knobs.values():
            knob.check()

    def _show_readings(self, frame: Frame) -> None:
        for quantity in frame.readings.keys() & self.knobs.keys():
            value = frame.readings[quantity]
            tone = "live" if value and quantity == "bias" else "value"
            say(self.knobs[quantity].reading, reading_text(quantity, value), tone)


class Knob(QWidget):
    """Nothing moves until Set or Enter is pressed."""

    def __init__(self, quantity: str, panel: ByHand) -> None:
        super().__init__()
        self._quantity, self._panel = quantity, panel
        self.entry = Entry(READING_UNITS[quantity])
        self.set = button("Set", self._send, f"Bring the {quantity} to this value, and hold it")
        self.reading, self.complaint = label("–", "quiet"), label(tone="danger", wrap=True)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(3)
        grid.addLayout(row(label(quantity.capitalize()), None, self.reading), 0, 0, 1, 2)
        grid.addWidget(self.entry, 1, 0)
        grid.addWidget(self.set, 1, 1)
        grid.addWidget(self.complaint, 2, 0, 1, 2)
        self.entry.changed.connect(self.check)
        self.entry.returnPressed.connect(self.set.click)

    def check(self) -> None:
        reason = ""
        try:
            self.entry.setPlaceholderText(_allowed(self._quantity, setup := self._panel.setup()))
            if text := self.entry.get():
                check_limits(Conditions.parse({self._quantity: text}), setup)
        except InputError as error:
            reason = self.entry.get() and error.fields.get(self._quantity, explain(error))
        self.complaint.setText(reason)
        self.complaint.setVisible(bool(reason))
        set_tone(self.entry, "danger" if reason else "")
        self.set.setEnabled(bool(self.entry.get()) and not reason)

    def _send(self) -> None:
        text = self.entry.get()
        is_bare = text[-1].isdigit() or text[-1] in ".,"
        self._panel.hold(self._quantity, f"{text} {self.entry.unit}" if is_bare else text)


def _allowed(quantity: str, setup: Setup) -> str:
    limits = setup.limits
    spans = {
        "bias": (-limits.bias, limits.bias),
        "pressure": limits.pressure,
        "temperature": limits.temperature,
    }
    ends = [format_quantity(end, READING_UNITS[quantity], 5) for end in spans.get(quantity, ())]
    return " to ".join(ends) or "such as 90 deg"
