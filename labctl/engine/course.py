"""The units of a run, stage by stage: those already recorded, and then those still to play."""

from collections.abc import Callable, Iterable, Iterator

from labctl.bench import BenchFile
from labctl.core.errors import InputError
from labctl.core.events import Event
from labctl.core.recorded import RecordedUnit
from labctl.core.steps import Step, Wait

from .acquisition import Acquisition
from .checking import check_request, check_stage
from .progress import Pace
from .request import Request
from .tasks import Stage, Tally, Task


class EndOfRecording(Exception):
    """A replay has come to where its run broke off."""


class Course:
    """Creating this checks the plan."""

    def __init__(
        self,
        request: Request,
        file: BenchFile,
        acquisition: Acquisition | None,
        emit: Callable[[Event], None],
        say: Callable[[str], None],
    ) -> None:
        self._request, self._file, self._acquisition = request, file, acquisition
        self._emit, self._say = emit, say
        experiment = request.experiment
        self._stage = Stage(experiment.plan, is_last=not experiment.has_stages)
        self.plan, self.outlook = check_request(request, file, self._stage, say)
        self._tally = self.plan
        self.pace = Pace(self.outlook.units)
        self.analysed = 0

    def add(self, steps: Callable[[], Iterable[Step]], is_last: bool) -> int:
        """Check the next stage, and return how many units it has."""
        if self._stage.is_last:
            raise InputError("no stage can follow the last one; is has_stages set?")
        first = self._stage.first_unit + self._tally.units
        self._stage = Stage(steps, is_last, self._stage.number + 1, first, self._tally.conditions)
        self._tally = check_stage(self._request, self._file, self._stage, self._say)
        end = first + self._tally.units
        self.pace.total = end if is_last else max(end + 1, self.outlook.units)
        return self._tally.units

    @property
    def is_complete(self) -> bool:
        return self._stage.is_last

    def units(self) -> Iterator[RecordedUnit]:
        """Of the newest stage."""
        self._emit(self.pace.progress(self.analysed))
        for source in (self._recorded, self._played):
            self.pace.forget()
            for unit in source():
                self._say("")
                yield unit
                self.analysed = unit.number + 1
                self._emit(self.pace.progress(self.analysed))

    @property
    def _end(self) -> int:
        return self._stage.first_unit + self._tally.units

    def _recorded(self) -> Iterator[RecordedUnit]:
        if past := self._request.past:
            yield from past.units_before(self._end, self._emit)
            if self._request.replays and past.whole < self._end:
                self._say(f"The recording ends after {past.whole} of {self._end} units.")
                raise EndOfRecording

    def _played(self) -> Iterator[RecordedUnit]:
        if acquisition := self._acquisition:
            rate, count = self._request.experiment.setup.sample_rate, self._end - self.analysed
            yield from acquisition.units(
                self._tasks(self._stage, self._tally), rate, count, self._stage.is_last
            )

    def _tasks(self, stage: Stage, tally: Tally) -> Iterator[list[Task]]:
        past = self._request.past
        yield [Task(Wait(0), opens=False, starts=tally)]
        yield from (
            past.remainder(stage, stage.first_unit + tally.units) if past else stage.tasks()
        )
        if not stage.is_last:
            # This ends the stream, which would otherwise wait for more.
            yield [Task(Wait(0), opens=False)]
