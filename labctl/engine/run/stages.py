"""The units of a run, stage by stage: those already recorded, and then those still to play."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from labctl.bench import BenchFile
from labctl.core.errors import InputError, LimitError
from labctl.core.events import Event
from labctl.core.recorded import RecordedUnit
from labctl.core.steps import Step, Wait
from labctl.core.units import format_quantity
from labctl.devices.constants import ROOM_TEMPERATURE
from labctl.storage.naming import writable_folder

from .live_source import Acquisition
from labctl.engine.plan.preview import check_disk, with_outlook
from labctl.engine.plan.stage import FixedPlan
from .progress import Pace
from .request import Request
from labctl.engine.plan.pull_in_check import BEYOND_TWIN, RunGuard
from labctl.engine.plan.validation import Stage, Tally, Task, check_plan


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
        experiment, steps = request.experiment, FixedPlan(request.experiment.plan)
        self._stage = expected = Stage(steps, is_last=not experiment.has_stages)
        if not request.resumes:
            writable_folder(request.options.out)
        self.plan = self.outlook = self._tally = self._checked(self._stage, steps)
        if experiment.has_stages:
            expected = with_outlook(steps, experiment)
            self.outlook = self._walked(expected)
        if acquisition:
            self._guard = RunGuard(request, file, self._poll, acquisition.ringing)
            self._check_whole_run(acquisition, expected)
        else:
            check_disk(request, 0)
        self.pace = Pace(self.outlook.units)
        self.analysed = 0

    def add(self, steps: Callable[[], Iterable[Step]], is_last: bool) -> int:
        """Check the next stage, and return how many units it has."""
        if self._stage.is_last:
            raise InputError("no stage can follow the last one; is has_stages set?")
        fixed, first, past = FixedPlan(steps), self._end, self._request.past
        stage = Stage(fixed, is_last, self._stage.number + 1, first, self._tally.conditions)
        tally = self._checked(stage, fixed)
        if self._acquisition:
            if not past or past.whole <= first:
                check_disk(self._request, tally.size(self._request.options.raw))
            if BEYOND_TWIN in (travel := self._guarded(self._acquisition, stage, tally)):
                self._say(f"Stage checked, {travel}.")
        self._stage, self._tally = stage, tally
        self.pace.total = self._end if is_last else max(self._end + 1, self.outlook.units)
        return tally.units

    @property
    def is_complete(self) -> bool:
        return self._stage.is_last

    def units(self) -> Iterator[RecordedUnit]:
        """Yield the units of the newest stage, and end when all of its steps are done."""
        self._emit(self.pace.progress(self.analysed))
        for source in (self._recorded, self._played):
            self.pace.forget()
            for unit in source():
                self._poll()
                yield unit
                self.analysed = unit.number + 1
                self._emit(self.pace.progress(self.analysed))

    def end(self) -> None:
        """Call this once the outputs are safe."""
        if self._acquisition:
            self._guard.end_stage(is_whole=False)
            slew = self._request.experiment.setup.limits.bias_slew
            self._acquisition.ringing.count(self._acquisition.bias_at_last_unit / slew)

    @property
    def _end(self) -> int:
        return self._stage.first_unit + self._tally.units

    def _poll(self) -> None:
        self._say("")

    def _walked(self, stage: Stage) -> Tally:
        if not self._acquisition:
            return Tally(sum(tasks[-1].closes for tasks in stage.tasks()), number=stage.number)
        return check_plan(stage, self._request.experiment.setup, self._file.instruments, self._poll)

    def _checked(self, stage: Stage, steps: FixedPlan) -> Tally:
        tally = replace(self._walked(stage), digest=steps.digest)
        if past := self._request.past:
            past.check(stage, tally)
        return tally

    def _check_whole_run(self, acquisition: Acquisition, expected: Stage) -> None:
        request, whole, past = self._request, self.outlook, self._request.past
        left = max(0, 1 - past.whole / max(whole.units, 1)) if past else 1
        check_disk(request, left * whole.size(request.options.raw))
        if not acquisition.is_open:
            # While the instruments connect. If the chamber is as usual, this verdict stands.
            usual = {"pressure": request.experiment.setup.pressure, "temperature": ROOM_TEMPERATURE}
            with suppress(LimitError):
                self._guard.check(expected, _left_alone(usual, whole))
        acquisition.read_chamber(self._poll)
        travel = self._guarded(acquisition, expected, whole)
        seconds = format_quantity(left * whole.bench_time, "s", digits=3)
        later = " Each later stage is checked before it plays." * request.experiment.has_stages
        self._say(f"Plan checked: {seconds} of drive on set-up {request.setup}, {travel}.{later}")
        if past:
            self._say(f"Resuming after {past.whole} whole units.")

    def _guarded(self, acquisition: Acquisition, stage: Stage, tally: Tally) -> str:
        readings = _left_alone(acquisition.readings, tally)
        if acquisition.is_cooling:
            # The stage will be checked again at the temperature at which the device comes to rest.
            readings.pop("temperature", None)
        return self._guard.check(stage, readings)

    def _recorded(self) -> Iterator[RecordedUnit]:
        if past := self._request.past:
            yield from past.units_before(self._end, self._emit)
            if self._request.replays and past.whole < self._end:
                self._say(f"The recording ends after {past.whole} of {self._end} units.")
                raise EndOfRecording

    def _played(self) -> Iterator[RecordedUnit]:
        if not (acquisition := self._acquisition):
            return
        stage, tally, count = self._stage, self._tally, self._end - self.analysed
        if count and acquisition.is_cooling and "temperature" in tally.left_alone:
            acquisition.await_steady_chamber()
        rest = 0.0
        if count:
            self._guarded(acquisition, stage, tally)
            rest = self._guard.begin_stage()
        rate = self._request.experiment.setup.sample_rate
        for unit in acquisition.units(self._tasks(stage, tally, rest), rate, stage.is_last):
            yield unit
            # A pump or an oven may change the chamber under a long run.
            self._guarded(acquisition, stage, tally)
        self._guard.end_stage(is_whole=True)

    def _tasks(self, stage: Stage, tally: Tally, rest: float) -> Iterator[list[Task]]:
        past = self._request.past
        yield [Task(Wait(rest), opens=False, starts=tally)]
        yield from (
            past.remainder(stage, stage.first_unit + tally.units) if past else stage.tasks()
        )
        if not stage.is_last:
            yield [Task(Wait(0), opens=False, ends_stage=True)]


def _left_alone(readings: Mapping[str, float | None], tally: Tally) -> dict[str, float]:
    return {name: value for name, value in readings.items() if value and name in tally.left_alone}
