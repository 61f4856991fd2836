"""The toolbar holds the page tabs, the bench's name, the run's progress and "Outputs off"."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QMenu, QProgressBar, QTabBar, QWidget

from labctl.core.events import Ended, Event
from labctl.core.units import format_duration

from .event_buffer import Frame
from .session import Session
from .widgets import OneLine, button, column, label, menu_button, row, show_text

_LONGEST_NAME = 24


class Toolbar(QWidget):
    def __init__(self, session: Session, menu: QMenu) -> None:
        super().__init__()
        self._session = session
        self.pages = QTabBar(expanding=False, usesScrollButtons=False)
        self.pages.setObjectName("pages")
        self.badge = label()
        self.pause = button(
            "Pause",
            session.toggle_pause,
            "Rest after this point, image or part, with no drive (F6)",
        )
        self.stop = button("Stop", session.stop, "End the run now and keep what was recorded (F7)")
        self.outputs_off = button(
            "Outputs off", session.outputs_off, "Stop, and make every output safe (F8)", "danger"
        )
        self.status = OneLine()
        self.count = label(tone="quiet")
        self.bar = QProgressBar(textVisible=False, value=0)
        more = menu_button("Menu", menu)
        self.pause.setMinimumWidth(84)
        progress = column(None, row((self.status, 1), self.count), self.bar, None, spacing=3)
        controls = self.pause, self.stop, self.outputs_off
        self.setLayout(
            line := row(more, self.pages, self.badge, (progress, 1), *controls, spacing=10)
        )
        line.setAlignment(self.badge, Qt.AlignmentFlag.AlignVCenter)

        session.status_changed.connect(lambda text, tone: show_text(self.status, text, tone))
        session.state_changed.connect(self._show_state)
        session.launched.connect(lambda: self.bar.setRange(0, 0))
        session.happened.connect(self._show_end)
        session.framed.connect(self._show_progress)
        self._show_state()

    def _show_state(self) -> None:
        session, file = self._session, self._session.bench.file
        if file.simulated:
            show_text(self.badge, "SIMULATED BENCH", "badge")
        else:
            show_text(self.badge, file.name[:_LONGEST_NAME], "real")
        self.pause.setText("Continue" if session.job and session.pausing else "Pause")
        self.pause.setEnabled(bool(session.job))
        self.stop.setEnabled(bool(session.job or session.runner))
        if not session.job:
            self.count.clear()

    def _show_end(self, event: Event) -> None:
        """Until a run tells its progress, the bar only shows that it is at work."""
        if isinstance(event, Ended) and self.bar.maximum() == 0:
            self.bar.setRange(0, 1)
            self.bar.setValue(int(event.status == "finished"))

    def _show_progress(self, frame: Frame) -> None:
        if (progress := frame.progress) and progress.total:
            self.bar.setMaximum(progress.total)
            self.bar.setValue(progress.done)
            seconds = progress.seconds_left
            left = f", {format_duration(seconds)} left" if seconds else ""
            self.count.setText(f"{progress.done:,} of {progress.total:,}{left}")
