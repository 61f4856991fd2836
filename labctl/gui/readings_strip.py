"""The foot of every page: what the device is getting now, and the last line of the log."""

from datetime import datetime

from qtpy.QtWidgets import QLabel, QWidget

from labctl.bench import Channel
from labctl.core.units import format_quantity

from .inbox import Frame
from .session import Session
from .widgets import OneLine, empty, holding, label, row, say


def title_of(name: str) -> str:
    return name.replace("_", " ").capitalize()


def show_reading(where: QLabel, channel: Channel, value: float) -> None:
    """An output that is on stands out."""
    is_on = channel.is_on(value)
    say(where, format_quantity(value, channel.unit, channel.digits), "live" if is_on else "value")


class ReadingsStrip(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._row, self.last_line = session, row(), OneLine()
        self.setLayout(line := row(self._row, (self.last_line, 1)))
        line.setContentsMargins(10, 0, 0, 0)
        session.logged.connect(self._show_line)
        session.announced.connect(self.last_line.clear)
        session.framed.connect(self._show)
        session.bench_changed.connect(self._rebuild)
        self._rebuild()

    def _show_line(self, text: str, tone: str) -> None:
        say(self.last_line, f"{datetime.now():%H:%M}  {text}", tone or "quiet")

    def _rebuild(self) -> None:
        empty(self._row)
        self._drive: float | None = None
        channels = self._session.channels
        self.readings = {name: label("–", "quiet") for name in ("drive", *channels)}
        self._groups: dict[str, QWidget] = {}
        for name, reading in self.readings.items():
            reading.setMinimumWidth(66)
            self._groups[name] = group = holding(row(label(title_of(name), "quiet"), reading))
            self._row.addWidget(group)
            group.setVisible(name == "drive" or channels[name].is_output)

    def _show(self, frame: Frame) -> None:
        self._drive = frame.readings.get("drive", self._drive)
        if self._drive is not None:
            # The scope's tone rests between two frames, but is as good as on.
            volts = self._drive or self._session.scope_tone * self._session.scope_is_on
            say(
                self.readings["drive"], format_quantity(volts, "V", 3), "live" if volts else "value"
            )
        for name in frame.readings.keys() & self._session.channels.keys():
            show_reading(self.readings[name], self._session.channels[name], frame.readings[name])
            self._groups[name].show()
