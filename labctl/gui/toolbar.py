"""The top of the window: the bench's name, the run's controls and progress, and "Outputs off"."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QHBoxLayout, QProgressBar, QSizePolicy, QVBoxLayout, QWidget

from labctl.bench import BenchFile
from labctl.core.events import Progress
from labctl.core.units import format_duration

from .theme import set_tone
from .widgets import button, label


class Toolbar(QWidget):
    def __init__(self, bench: BenchFile) -> None:
        super().__init__()
        self.start = button("Start", "go", "Check the plan, then run it (F5)")
        self.pause = button("Pause", tip="Rest after this point, image or part, with no drive")
        self.stop = button("Stop", tip="End the run now and keep what was recorded")
        self.outputs_off = button("Outputs off", "danger", "Stop, and make every output safe (Esc)")
        self.start.setShortcut(QKeySequence("F5"))
        self.outputs_off.setShortcut(QKeySequence("Esc"))
        self.status = label()
        self.status.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.count = label(tone="quiet")
        self.bar = QProgressBar(textVisible=False)
        self.bar.setValue(0)

        words = QHBoxLayout()
        words.addWidget(self.status, 1)
        words.addWidget(self.count)
        progress = QVBoxLayout()
        progress.setSpacing(3)
        progress.addLayout(words)
        progress.addWidget(self.bar)
        row = QHBoxLayout(self)
        row.setContentsMargins(4, 0, 0, 0)
        row.setSpacing(8)
        row.addWidget(label("labctl", "brand"))
        name = label("SIMULATED BENCH", "badge") if bench.simulated else label(bench.name[:30])
        row.addWidget(name, 0, Qt.AlignmentFlag.AlignVCenter)
        row.addSpacing(16)
        for control in (self.start, self.pause, self.stop):
            control.setMinimumWidth(84)
            row.addWidget(control)
        row.addSpacing(10)
        row.addLayout(progress, 1)
        row.addSpacing(10)
        row.addWidget(self.outputs_off)

    def say(self, text: str, tone: str = "") -> None:
        self.status.setText(text)
        set_tone(self.status, tone)

    def show_running(self, running: bool) -> None:
        self.start.setEnabled(not running)
        self.pause.setEnabled(running)
        self.stop.setEnabled(running)
        self.pause.setText("Pause")
        if running:
            self.bar.setValue(0)
        self.count.clear()

    def show_progress(self, progress: Progress) -> None:
        self.bar.setMaximum(max(progress.total, 1))
        self.bar.setValue(progress.done)
        left = f", {format_duration(progress.seconds_left)} left" if progress.seconds_left else ""
        self.count.setText(f"{progress.done:,} of {progress.total:,}{left}")
