"""The form on the left, the run's plots in the middle, and its results on the right."""

from functools import partial

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from labctl.core.events import Ended, Event
from labctl.core.results import Result, readable
from labctl.engine import Job
from labctl.storage import load

from ..background import Lane
from ..inbox import Frame
from ..memory import Memory
from ..next_steps import NextSteps
from ..plots import PlotView
from ..session import Session
from ..value_list import ValueList
from ..widgets import ACROSS, Panel, column, holding, label, scrolling, split
from .launcher import Launcher
from .response import Response

# Painting several charts in every frame would take half the time that the analysis needs.
_BETWEEN_PLOTS_MS = 100


class ExperimentPage(QWidget):
    def __init__(self, session: Session, memory: Memory) -> None:
        super().__init__()
        self.launcher = Launcher(session, memory)
        self.plots, self.response = PlotView(), Response()
        self.results, self.next_steps = ValueList(), NextSteps(session)
        self._wording = Lane(self, session.failed.emit, live=True)
        self._loading = Lane(self, session.failed.emit)
        self._latest: Result | None = None
        self._undrawn: Result | None = None
        self._rest = QTimer(self, singleShot=True, interval=_BETWEEN_PLOTS_MS)
        self._rest.timeout.connect(self._draw)
        self._response_heading = label(tone="heading")
        self._response_box = holding(column(self._response_heading, self.response, spacing=0))
        self._response_box.setFixedHeight(150)
        self._response_box.hide()
        results = scrolling(column(self.results, None))
        self._results_panel = Panel("Results", (results, 1), self._response_box, self.next_steps)
        middle = Panel("", (self.plots, 1))
        sides = (self.launcher, 290, 0), (middle, 780, 1), (self._results_panel, 280, 0)
        self.setLayout(column(split("experiment", ACROSS, *sides)))
        self.plots.set_origin("Plots", False)
        self.plots.say(
            "Choose an experiment and press Start.\n\n"
            "To fit a sweep or a decay of your own, drop its file here."
        )
        session.launched.connect(self._begin)
        session.framed.connect(self._show_frame)
        session.happened.connect(self._follow)

    @property
    def busy(self) -> bool:
        return self._wording.busy or self._loading.busy or self.plots.lane.busy

    def _begin(self, job: Job) -> None:
        name = job.experiment.command_name()
        self._latest = self._undrawn = None
        self._wording.cancel()
        self._loading.cancel()
        self.plots.say("Waiting for the first result…")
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
            self._wording.run(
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
        self._wording.run(partial(readable, event.results, event.units), self.results.show_texts)
        if self._latest is None:
            self.plots.say("This run has no plots.")
        self._response_box.hide()
        if event.path:
            self._loading.run(partial(load, event.path), self.next_steps.show_run)
