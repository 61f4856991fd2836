"""Leads a run through its stages: each is checked, and then gives its units."""

from collections.abc import Callable, Iterator

from labctl.core.errors import InputError
from labctl.core.events import Progress
from labctl.core.recorded import RecordedUnit
from labctl.engine.plan.stage import Stage, Steps
from labctl.engine.plan.validation import PlanSummary
from labctl.storage.atomic_files import writable_folder

from .progress import ProgressEstimator
from .request import Request
from .sources import FileSource


class Stages:
    def __init__(
        self, request: Request, source: FileSource, show: Callable[[Progress], None]
    ) -> None:
        self._request, self._source, self._show = request, source, show
        experiment = request.experiment
        self._stage = Stage(request.fixed(experiment.plan), is_last=not experiment.has_stages)
        self._summary = PlanSummary()
        self.expected = PlanSummary()
        """The plan together with its outlook."""
        self.progress = ProgressEstimator(0)
        self.units_analysed = 0
        self.bench_time = 0.0

    @property
    def is_complete(self) -> bool:
        return self._stage.is_last

    def check_plan(self) -> int:
        """Check the first stage and the outlook. Return how many units that stage has."""
        request, expected = self._request, self._stage
        if not request.resumes:
            writable_folder(request.options.out)
        self._summary = self.expected = self._summarise(self._stage)
        if request.experiment.has_stages:
            expected = request.with_outlook(self._stage.steps)
            self.expected = self._source.summarise(expected)
        self._source.check_run(expected, self.expected)
        self.progress.total = self.expected.units
        return self._summary.units

    def add(self, steps: Steps, is_last: bool) -> int:
        """Check the next stage, and return how many units it has."""
        before, first = self._stage, self._stage.first_unit + self._summary.units
        if before.is_last:
            raise InputError("no stage can follow the last one; is has_stages set?")
        fixed = self._request.fixed(steps)
        stage = Stage(fixed, is_last, before.number + 1, first, self._summary.conditions)
        self._source.check_stage(stage, summary := self._summarise(stage))
        self._stage, self._summary, end = stage, summary, first + summary.units
        self.progress.total = end if is_last else max(end + 1, self.expected.units)
        return summary.units

    def units(self) -> Iterator[RecordedUnit]:
        """Yield the units of the newest stage, and end when all of its steps are done."""
        recorded = self._request.recorded
        self.progress.forget_pace()
        self._show(self.progress.at(self.units_analysed))
        for unit in self._source.units(self._stage, self._summary):
            if recorded and unit.number == recorded.whole:
                self.progress.forget_pace()
            self.bench_time += unit.duration
            yield unit
            self.units_analysed = unit.number + 1
            self._show(self.progress.at(self.units_analysed))

    def _summarise(self, stage: Stage) -> PlanSummary:
        summary = self._source.summarise(stage)
        if recorded := self._request.recorded:
            recorded.check(stage, summary)
        return summary
