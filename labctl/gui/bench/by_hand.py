"""The bench's channels, set by hand within the set-up's limits."""

from qtpy.QtWidgets import QGridLayout, QWidget

from labctl.bench import Channel, Setup
from labctl.bench.channels.channel import channels_of
from labctl.core.errors import InputError, explain
from labctl.core.units import format_quantity
from labctl.engine import RunOptions
from labctl.engine.manual_control import checked_targets

from ..forms import Entry, Form, with_setups
from ..inbox import Frame
from ..readings_strip import show_reading, title_of
from ..session import Session
from ..theme import set_tone
from ..widgets import button, column, label, row


class ByHand(QWidget):
    """For the bench that is open when it is made."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._file = session, session.bench.file
        specs = with_setups(RunOptions.specs(), self._file)
        self.wiring = Form([spec for spec in specs if spec.name == "setup"])
        bound = {role: binding.backend for role, binding in self._file.instruments.items()}
        self.knobs = {
            name: Knob(channel, self)
            for name, channel in session.channels.items()
            if channel.set and bound.get(channel.instrument, "manual") != "manual"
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
            channel = self._session.channels[quantity]
            show_reading(self.knobs[quantity].reading, channel, frame.readings[quantity])


class Knob(QWidget):
    """Nothing moves until Set or Enter is pressed."""

    def __init__(self, channel: Channel, panel: ByHand) -> None:
        super().__init__()
        quantity = channel.name
        self._quantity, self._panel = quantity, panel
        self.entry = Entry(channel.unit)
        self.set = button("Set", self._send, f"Bring the {quantity} to this value, and hold it")
        self.reading, self.complaint = label("–", "quiet"), label(tone="danger", wrap=True)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(3)
        grid.addLayout(row(label(title_of(quantity)), None, self.reading), 0, 0, 1, 2)
        grid.addWidget(self.entry, 1, 0)
        grid.addWidget(self.set, 1, 1)
        grid.addWidget(self.complaint, 2, 0, 1, 2)
        self.entry.changed.connect(self.check)
        self.entry.returnPressed.connect(self.set.click)

    def check(self) -> None:
        reason = ""
        try:
            setup = self._panel.setup()
            self.entry.setPlaceholderText(_allowed(channels_of(setup)[self._quantity]))
            if text := self.entry.get():
                checked_targets({self._quantity: text}, setup)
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


def _allowed(channel: Channel) -> str:
    ends = (format_quantity(end, channel.unit, 5) for end in channel.limits or ())
    return " to ".join(ends)
