"""Lays out the Bench page, and plots the scope and the last hour of readings."""

import time
from collections import defaultdict, deque
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QStackedWidget, QTabWidget, QWidget

from labctl.bench import Channel
from labctl.core.errors import LabctlError
from labctl.core.plots import Axis, Line, Plot

from ..event_buffer import Frame
from ..plots import PlotView
from ..saved_state import SavedState
from ..session import Session
from ..widgets import ACROSS, Panel, as_widget, clear_layout, column, label, scrolling, split
from .bench_file_editor import BenchEditor
from .connection import BenchChooser, InstrumentList
from .manual_controls import ManualControls, ScopeControls

_SECONDS = 3600


class BenchPage(QWidget):
    def __init__(self, session: Session, saved_state: SavedState) -> None:
        super().__init__()
        self._session = session
        self.chooser, self.instruments = BenchChooser(session, saved_state), InstrumentList(session)
        self.editor, self.scope, self.trends = BenchEditor(), PlotView(), PlotView()
        self.views = QTabWidget(documentMode=True)
        self.views.addTab(self.scope, "Scope and spectrum")
        self.views.addTab(self.trends, "Readings")
        self._middle = QStackedWidget()
        self._middle.addWidget(Panel("", (self.views, 1)))
        self._middle.addWidget(self.editor)
        self._controls = column()
        self._right = Panel("Set by hand", (scrolling(column(self._controls, None)), 1))
        left = as_widget(column(self.chooser, (self.instruments, 1)))
        sides = (left, 290, 0), (self._middle, 780, 1), (self._right, 280, 0)
        self.setLayout(column(split("bench", ACROSS, *sides)))

        self.chooser.edit_asked.connect(self._edit)
        self.chooser.opened.connect(self._leave_editor)
        self.editor.saved.connect(self.chooser.open_file)
        self.editor.closed.connect(self._leave_editor)
        self.views.currentChanged.connect(self._show_trends)
        session.bench_changed.connect(self._adapt_to_bench)
        session.state_changed.connect(self._show_state)
        session.framed.connect(self._show_frame)
        self._seconds = QTimer(self, interval=1000)
        self._seconds.timeout.connect(self._tick)
        self._seconds.start()
        self._adapt_to_bench()

    def _adapt_to_bench(self) -> None:
        """The controls are made anew, so that no value typed for one bench is sent to another."""
        clear_layout(self._controls)
        self.manual_controls = ManualControls(self._session)
        self.scope_controls = ScopeControls(self._session, self.manual_controls)
        (heading := label("SCOPE", "heading")).setContentsMargins(0, 10, 0, 0)
        for widget in (self.manual_controls, heading, self.scope_controls):
            self._controls.addWidget(widget)
        self._history = ReadingHistory(self._session.channels)
        self.scope.show_message(
            "Press Start, on the right, to watch the input.\n\nNothing is logged."
        )
        self.trends.show_message("There are no readings yet.")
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
        self._history.update(frame.readings)
        if frame.scope and self.scope.isVisible():
            self.scope.draw_later(frame.scope.plots)

    def _tick(self) -> None:
        if self._session.connected:
            self._history.add_sample()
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


class ReadingHistory:
    def __init__(self, channels: Mapping[str, Channel]) -> None:
        self._units = {name: each.unit for name, each in channels.items() if each.is_monitored}
        self._latest: dict[str, float] = {}
        self._rows: dict[str, deque[tuple[float, float]]]
        self._rows = defaultdict(lambda: deque(maxlen=_SECONDS))

    def update(self, readings: Mapping[str, float]) -> None:
        self._latest |= readings

    def add_sample(self) -> None:
        """Call this once a second."""
        for quantity in self._latest.keys() & self._units.keys():
            self._rows[quantity].append((time.monotonic(), self._latest[quantity]))

    def plots(self) -> list[Plot]:
        plots = []
        for quantity in filter(self._rows.__contains__, self._units):
            times, values = np.array(self._rows[quantity]).T
            line, unit = Line(times - times[-1], values), self._units[quantity]
            plots.append(Plot(quantity.capitalize(), [line], Axis("Time", "s"), Axis("", unit)))
        return plots
