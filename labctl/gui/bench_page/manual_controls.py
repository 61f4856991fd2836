"""The controls that set the bench's channels by hand, and that start and stop the scope."""

from qtpy.QtWidgets import QGridLayout, QWidget

from labctl.bench import Channel, Setup
from labctl.bench.channels.channel import channels_of
from labctl.bench.safety.limits import check_fields
from labctl.core.errors import InputError, explain
from labctl.core.results import readable
from labctl.core.units import format_quantity
from labctl.engine import RunOptions, ScopeSettings
from labctl.engine.manual_control import checked_targets

from ..event_buffer import Frame
from ..forms import Form, TextField, with_setups
from ..readings_strip import show_reading
from ..session import Session
from ..tables import ValueList
from ..theme import set_tone
from ..widgets import button, column, label, row, show_if_any, title_of


class ManualControls(QWidget):
    """This panel has a knob for each settable channel of the bench that is open when it is made."""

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
    """A knob sets one channel. Nothing moves until Set or Enter is pressed."""

    def __init__(self, channel: Channel, panel: ManualControls) -> None:
        super().__init__()
        quantity = channel.name
        self._quantity, self._panel = quantity, panel
        self.entry = TextField(channel.unit)
        self.set = button("Set", self._send, f"Bring the {quantity} to this value, and hold it")
        self.reading, self.error_label = label("–", "quiet"), label(tone="danger", wrap=True)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(3)
        grid.addLayout(row(label(title_of(quantity)), None, self.reading), 0, 0, 1, 2)
        grid.addWidget(self.entry, 1, 0)
        grid.addWidget(self.set, 1, 1)
        grid.addWidget(self.error_label, 2, 0, 1, 2)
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
        show_if_any(self.error_label, reason)
        set_tone(self.entry, "danger" if reason else "")
        self.set.setEnabled(bool(self.entry.get()) and not reason)

    def _send(self) -> None:
        text = self.entry.get()
        is_bare = text[-1].isdigit() or text[-1] in ".,"
        self._panel.hold(self._quantity, f"{text} {self.entry.unit}" if is_bare else text)


def _allowed(channel: Channel) -> str:
    ends = (format_quantity(end, channel.unit, 5) for end in channel.limits or ())
    return " to ".join(ends)


class ScopeControls(QWidget):
    def __init__(self, session: Session, manual_controls: ManualControls) -> None:
        super().__init__()
        self._session, self._manual_controls = session, manual_controls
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
            check_fields(ScopeSettings.parse(self.form.values()), self._manual_controls.setup())
        except InputError as error:
            self.form.mark(error.fields)
            return not error.fields
        self.form.mark({})
        return True

    def _start(self) -> None:
        if self._check():
            self._session.start_scope(self.form.values() | self._manual_controls.wiring.values())

    def _show_state(self) -> None:
        is_on = self._session.scope_is_on
        self.start.setText("Apply" if is_on else "Start")
        set_tone(self.start, "" if is_on else "go")
        self.stop.setEnabled(is_on)

    def _show_frame(self, frame: Frame) -> None:
        if frame.scope:
            self.figures.show_texts(readable(frame.scope.values(), frame.scope.units()))
