"""The bench on the left, the scope or the editor in the middle, and the controls on the right."""

from pathlib import Path

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QStackedWidget, QTabWidget, QWidget

from labctl.core.errors import LabctlError

from ..inbox import Frame
from ..memory import Memory
from ..plots import PlotView
from ..session import Session
from ..widgets import ACROSS, Panel, column, empty, holding, label, scrolling, split
from .by_hand import ByHand
from .chooser import BenchChooser
from .editor import BenchEditor
from .history import History
from .instruments import Instruments
from .scope_controls import ScopeControls


class BenchPage(QWidget):
    def __init__(self, session: Session, memory: Memory) -> None:
        super().__init__()
        self._session = session
        self.chooser, self.instruments = BenchChooser(session, memory), Instruments(session)
        self.editor, self.scope, self.trends = BenchEditor(), PlotView(), PlotView()
        self.views = QTabWidget(documentMode=True)
        self.views.addTab(self.scope, "Scope and spectrum")
        self.views.addTab(self.trends, "Readings")
        self._middle = QStackedWidget()
        self._middle.addWidget(Panel("", (self.views, 1)))
        self._middle.addWidget(self.editor)
        self._controls = column()
        self._right = Panel("Set by hand", (scrolling(column(self._controls, None)), 1))
        left = holding(column(self.chooser, (self.instruments, 1)))
        sides = (left, 290, 0), (self._middle, 780, 1), (self._right, 280, 0)
        self.setLayout(column(split("bench", ACROSS, *sides)))

        self.chooser.edit_asked.connect(self._edit)
        self.chooser.opened.connect(self._leave_editor)
        self.editor.saved.connect(self.chooser.open_file)
        self.editor.closed.connect(self._leave_editor)
        self.views.currentChanged.connect(self._show_trends)
        session.bench_changed.connect(self._suit_bench)
        session.state_changed.connect(self._show_state)
        session.framed.connect(self._show_frame)
        self._seconds = QTimer(self, interval=1000)
        self._seconds.timeout.connect(self._tick)
        self._seconds.start()
        self._suit_bench()

    def _suit_bench(self) -> None:
        """The controls are made anew, so that no value typed for one bench is sent to another."""
        empty(self._controls)
        self.by_hand = ByHand(self._session)
        self.scope_controls = ScopeControls(self._session, self.by_hand)
        (heading := label("SCOPE", "heading")).setContentsMargins(0, 10, 0, 0)
        for widget in (self.by_hand, heading, self.scope_controls):
            self._controls.addWidget(widget)
        self._history = History(self._session.channels)
        self.scope.say("Press Start, on the right, to watch the input.\n\nNothing is logged.")
        self.trends.say("There are no readings yet.")
        simulated = self._session.bench.file.simulated
        self.scope.set_origin("", simulated)
        self.trends.set_origin("The last hour", simulated)

    def _show_state(self) -> None:
        session = self._session
        self._right.setEnabled(not session.job)
        self._right.set_heading("A run has the bench" if session.job else "Set by hand")
        state = "Live" if session.scope_is_on else "Stopped" if self.scope.charts else ""
        self.scope.set_origin(state, session.bench.file.simulated)

    def _show_frame(self, frame: Frame) -> None:
        self._history.hear(frame.readings)
        if frame.scope and self.scope.isVisible():
            self.scope.draw_later(frame.scope.plots)

    def _tick(self) -> None:
        if self._session.connected:
            self._history.tick()
            self._show_trends()

    def _show_trends(self) -> None:
        if self.trends.isVisible() and (plots := self._history.plots()):
            self.trends.draw(plots)

    def _edit(self, text: str, path: Path | None) -> None:
        if self.editor.is_unsaved:
            self._session.failed.emit(
                LabctlError("Save or discard the bench file's changes first.")
            )
        else:
            self._middle.setCurrentIndex(1)
            self.editor.edit(text, path)

    def _leave_editor(self) -> None:
        if not self.editor.is_unsaved:
            self._middle.setCurrentIndex(0)
