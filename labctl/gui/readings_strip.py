"""The strip at the foot of the window shows the live readings and the last line of the log."""

from datetime import datetime

from qtpy.QtWidgets import QLabel, QWidget

from labctl.bench import Channel
from labctl.core.units import format_quantity

from .event_buffer import Frame
from .session import Session
from .widgets import OneLine, as_widget, clear_layout, label, row, show_text, title_of


def show_reading(where: QLabel, channel: Channel, value: float) -> None:
    """Show a channel's reading, and highlight it if the output is on."""
    is_on = channel.is_on(value)
    show_text(
        where, format_quantity(value, channel.unit, channel.digits), "live" if is_on else "value"
    )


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
        show_text(self.last_line, f"{datetime.now():%H:%M}  {text}", tone or "quiet")

    def _rebuild(self) -> None:
        clear_layout(self._row)
        self._drive: float | None = None
        channels = self._session.channels
        self.readings = {name: label("–", "quiet") for name in ("drive", *channels)}
        self._groups: dict[str, QWidget] = {}
        for name, reading in self.readings.items():
            reading.setMinimumWidth(66)
            self._groups[name] = group = as_widget(row(label(title_of(name), "quiet"), reading))
            self._row.addWidget(group)
            group.setVisible(name == "drive" or channels[name].is_output)

    def _show(self, frame: Frame) -> None:
        self._drive = frame.readings.get("drive", self._drive)
        if self._drive is not None:
            # The scope's tone rests between two frames, but is as good as on.
            volts = self._drive or self._session.scope_tone * self._session.scope_is_on
            show_text(
                self.readings["drive"], format_quantity(volts, "V", 3), "live" if volts else "value"
            )
        for name in frame.readings.keys() & self._session.channels.keys():
            show_reading(self.readings[name], self._session.channels[name], frame.readings[name])
            self._groups[name].show()
