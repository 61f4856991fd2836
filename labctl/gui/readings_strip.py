"""The foot of every page: what the device is getting now, and the last line of the log."""

from datetime import datetime

from qtpy.QtWidgets import QWidget

from labctl.core.events import READING_UNITS
from labctl.core.units import format_quantity

from .inbox import Frame
from .session import Session
from .widgets import OneLine, holding, label, row, say

_OUTPUTS = ("drive", "bias")


def reading_text(quantity: str, value: float) -> str:
    return format_quantity(value, READING_UNITS[quantity], 5 if quantity == "temperature" else 3)


class ReadingsStrip(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.readings = {quantity: label() for quantity in READING_UNITS}
        self._groups = {
            quantity: holding(row(label(quantity.capitalize(), "quiet"), reading))
            for quantity, reading in self.readings.items()
        }
        for reading in self.readings.values():
            reading.setMinimumWidth(66)
        self.last_line = OneLine()
        self.setLayout(line := row(*self._groups.values(), (self.last_line, 1)))
        line.setContentsMargins(10, 0, 0, 0)
        session.logged.connect(self._show_line)
        session.announced.connect(self.last_line.clear)
        session.framed.connect(self._show)
        session.bench_changed.connect(self._forget)
        self._forget()

    def _show_line(self, text: str, tone: str) -> None:
        say(self.last_line, f"{datetime.now():%H:%M}  {text}", tone or "quiet")

    def _forget(self) -> None:
        self._drive: float | None = None
        for quantity, reading in self.readings.items():
            say(reading, "–", "quiet")
            self._groups[quantity].setVisible(quantity in _OUTPUTS)

    def _show(self, frame: Frame) -> None:
        self._drive = frame.readings.get("drive", self._drive)
        readings = dict(frame.readings)
        if self._drive is not None:
            # The scope's tone rests between two frames, but is as good as on.
            readings["drive"] = self._drive or self._session.scope_tone * self._session.scope_is_on
        for quantity, value in readings.items():
            tone = "live" if value and quantity in _OUTPUTS else "value"
            say(self.readings[quantity], reading_text(quantity, value), tone)
            self._groups[quantity].show()
