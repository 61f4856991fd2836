"""Lays out the Experiment page, and shows a run's live plots, results and latest response."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from labctl.core.events import Block, Ended, Event
from labctl.core.plots import Axis, Line, Plot
from labctl.core.results import Result, readable
from labctl.engine import Job
from labctl.storage import load

from ..background_task import BackgroundTask
from ..event_buffer import Frame
from ..next_steps import NextSteps
from ..plots import PlotView
from ..saved_state import SavedState
from ..session import Session
from ..tables import ValueList
from ..widgets import ACROSS, Panel, as_widget, column, label, scrolling, split
from .launcher import Launcher

# Painting several charts in every frame would take half the time that the analysis needs.
_BETWEEN_PLOTS_MS = 100
_SAMPLES = 2400


class ExperimentPage(QWidget):
    def __init__(self, session: Session, saved_state: SavedState) -> None:
        super().__init__()
        self.launcher = Launcher(session, saved_state)
        self.plots, self.response = PlotView(), ResponsePlot()
        self.results, self.next_steps = ValueList(), NextSteps(session)
        self._formatting = BackgroundTask(self, session.failed.emit, live=True)
        self._loading = BackgroundTask(self, session.failed.emit)
        self._latest: Result | None = None
        self._undrawn: Result | None = None
        self._rest = QTimer(self, singleShot=True, interval=_BETWEEN_PLOTS_MS)
        self._rest.timeout.connect(self._draw)
        self._response_heading = label(tone="heading")
        self._response_box = as_widget(column(self._response_heading, self.response, spacing=0))
        self._response_box.setFixedHeight(150)
        self._response_box.hide()
        results = scrolling(column(self.results, None))
        self._results_panel = Panel("Results", (results, 1), self._response_box, self.next_steps)
        middle = Panel("", (self.plots, 1))
        sides = (self.launcher, 290, 0), (middle, 780, 1), (self._results_panel, 280, 0)
        self.setLayout(column(split("experiment", ACROSS, *sides)))
        self.plots.set_origin("Plots", False)
        self.plots.show_message(
            "Choose an experiment and press Start.\n\n"
            "To fit a sweep or a decay of your own, drop its file here."
        )
        session.launched.connect(self._begin)
        session.framed.connect(self._show_frame)
        session.happened.connect(self._follow)

    @property
    def busy(self) -> bool:
        return self._formatting.busy or self._loading.busy or self.plots.task.busy

    def _begin(self, job: Job) -> None:
        name = job.experiment.command_name()
        self._latest = self._undrawn = None
        self._formatting.cancel()
        self._loading.cancel()
        self.plots.show_message("Waiting for the first result…")
        # A replay may be of another bench than the one that is open.
        self.plots.set_origin(name, job.simulated)
        self.response.reset()
        self.response.set_origin("", job.simulated)
        self._response_heading.setText("LATEST RESPONSE" + ", SIMULATED" * job.simulated)
        self._response_box.setVisible(job.experiment.drives_bench())
        self.results.show_texts({})
        self._results_panel.set_heading(f"Results of {name}")
        self.next_steps.show_run(None)

    def _show_frame(self, frame: Frame) -> None:
        self.response.extend(frame.blocks)
        if result := frame.result:
            self._latest = self._undrawn = result
            if not self._rest.isActive():
                self._draw()
            self._formatting.run(
                lambda: readable(result.values(), result.units()), self.results.show_texts
            )

    def _draw(self) -> None:
        if result := self._undrawn:
            self._undrawn = None
            self.plots.draw_later(result.plots)
            self._rest.start()

    def _follow(self, event: Event) -> None:
        if not isinstance(event, Ended):
            return
        self._draw()
        self._formatting.run(partial(readable, event.results, event.units), self.results.show_texts)
        if self._latest is None:
            self.plots.show_message("This run has no plots.")
        self._response_box.hide()
        if event.path:
            self._loading.run(partial(load, event.path), self.next_steps.show_run)


class ResponsePlot(PlotView):
    def __init__(self) -> None:
        super().__init__(with_tools=False)
        self.reset()

    def reset(self) -> None:
        self.volts, self._times = np.empty(0), np.empty(0)
        self._span = 0.0, 0.0
        self.show_message("")

    def extend(self, blocks: Iterable[Block]) -> None:
        rows = [block.columns for block in blocks]
        if not rows:
            return
        pieces = (r["volts"] if "volts" in r else np.hypot(r["x"], r["y"]) for r in rows)
        self.volts = np.concatenate([self.volts, *(p[-_SAMPLES:] for p in pieces)])[-_SAMPLES:]
        times = (columns["time"][-_SAMPLES:] for columns in rows)
        self._times = np.concatenate([self._times, *times])[-_SAMPLES:]
        if len(self.volts) < 2 or not self.isVisible():
            return
        # The range only grows during a run, so the trace holds still and can be compared.
        low, high = float(self.volts.min()), float(self.volts.max())
        if low < self._span[0] or high > self._span[1]:
            self._span = min(1.1 * low, self._span[0]), max(1.1 * high, self._span[1])
        # Waits are left out, or one long one would squeeze the drives into a corner.
        step = np.median(np.diff(self._times))
        ago = step * np.arange(1 - len(self.volts), 1)
        across = Axis("", "s", (float(f"{-step * _SAMPLES:.3g}"), 0))
        self.draw([Plot("", [Line(ago, self.volts)], across, Axis("", "V", self._span))])
