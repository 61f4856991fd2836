"""Where the units of a run come from: a file, or the bench after whatever a file already has."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from labctl.bench import BenchFile, Task
from labctl.bench.acquirers.acquirer import Routing
from labctl.bench.channels.channel import channels_of
from labctl.bench.safety.pull_in_guard import Ringing
from labctl.core.errors import InputError, LabctlError, LimitError
from labctl.core.events import Block, Event, Readings
from labctl.core.recorded import RecordedUnit
from labctl.core.steps import Action, Excitation, Wait
from labctl.core.units import format_quantity
from labctl.engine.ipc.messages import (
    AwaitSteady,
    BeginStage,
    ChannelState,
    EndStage,
    ReadChannels,
)
from labctl.engine.ipc.plan_stream import PlanStream
from labctl.engine.ipc.worker_client import WorkerClient, awaited
from labctl.engine.plan.pull_in_check import BEYOND_TWIN, PullInCheck
from labctl.engine.plan.stage import Stage
from labctl.engine.plan.validation import PlanSummary, check_disk, validate

from .request import Request


class EndOfRecording(Exception):
    """A replay has come to where its run broke off."""


class FileSource:
    """The units of a replay. A study has this source too, without any unit."""

    def __init__(
        self,
        request: Request,
        emit: Callable[[Event], None],
        say: Callable[[str], None],
        check_cancelled: Callable[[], None],
    ) -> None:
        self._request, self._recorded = request, request.recorded
        self._emit, self._say, self._check_cancelled = emit, say, check_cancelled

    @property
    def error(self) -> LabctlError | None:
        """What has gone wrong on the bench."""
        return None

    @property
    def may_have_outputs_on(self) -> bool:
        return False

    def summarise(self, stage: Stage) -> PlanSummary:
        """Walk a stage, and raise if it cannot be played."""
        units = sum(tasks[-1].closes for tasks in stage.tasks())
        return PlanSummary(stage.number, units, digest=stage.steps.digest)

    def check_run(self, expected: Stage, summary: PlanSummary) -> None:
        """Check the plan together with its outlook, before the run begins."""
        check_disk(self._request.options.out, 0)

    def check_stage(self, stage: Stage, summary: PlanSummary) -> None:
        """Check a stage that the analysis adds."""

    def units(self, stage: Stage, summary: PlanSummary) -> Iterator[RecordedUnit]:
        """Yield the units of a stage, and end when all of its steps are done."""
        if recorded := self._recorded:
            end = stage.first_unit + summary.units
            yield from recorded.units_before(end, self._emit)
            if self._request.replays and recorded.whole < end:
                self._say(f"The recording ends after {recorded.whole} of {end} units.")
                raise EndOfRecording

    def receive(self, message: object) -> None:
        """Take a message from the worker."""

    def end(self) -> None:
        """Stop, and wait until the outputs are safe."""


class LiveSource(FileSource):
    """The units that the worker plays. A resumed run first gets those of its file."""

    def __init__(
        self,
        request: Request,
        emit: Callable[[Event], None],
        say: Callable[[str], None],
        check_cancelled: Callable[[], None],
        file: BenchFile,
        worker: WorkerClient,
        ringing: Ringing,
    ) -> None:
        super().__init__(request, emit, say, check_cancelled)
        self._file, self._worker, self._ringing = file, worker, ringing
        self._setup = setup = request.experiment.setup
        self._channels, self._acquirer_for = channels_of(setup), Routing(setup, file.instruments)
        self._stream = PlanStream(worker.send, self._rows_of)
        self._guard = PullInCheck(request, file, check_cancelled, ringing)
        self._readings: dict[str, float] = {}
        self._readings_while_driven: dict[str, float] = {}
        self._drifting: set[str] = set()
        self._expected = PlanSummary()

    @property
    def error(self) -> LabctlError | None:
        return self._stream.error

    @property
    def may_have_outputs_on(self) -> bool:
        return not self._stream.over.is_set()

    def summarise(self, stage: Stage) -> PlanSummary:
        return validate(stage, self._setup, self._file.instruments, self._check_cancelled)

    def check_run(self, expected: Stage, summary: PlanSummary) -> None:
        request, recorded, self._expected = self._request, self._recorded, summary
        left = max(0, 1 - recorded.whole / max(summary.units, 1)) if recorded else 1
        check_disk(request.options.out, left * summary.size(request.options.raw))
        if not self._worker.opened.done():
            # This uses the time in which the instruments connect. If the chamber turns out to be
            # as usual, the verdict stands.
            assumed = {name: each.assumed_value(()) for name, each in self._channels.items()}
            usual = {name: value for name, value in assumed.items() if value is not None}
            with suppress(LimitError):
                self._guard.check(expected, summary, usual)
        reply = self._worker.request(ReadChannels())
        awaited(self._worker.opened, self._check_cancelled)
        state: ChannelState = awaited(reply, self._check_cancelled)
        self._readings, self._drifting = state.readings, state.drifting
        travel = self._check_travel(expected, summary)
        seconds = format_quantity(left * summary.bench_time, "s", digits=3)
        later = " Each later stage is checked before it plays." * request.experiment.has_stages
        self._say(f"Plan checked: {seconds} of drive on set-up {request.setup}, {travel}.{later}")
        if recorded:
            self._say(f"Resuming after {recorded.whole} whole units.")

    def check_stage(self, stage: Stage, summary: PlanSummary) -> None:
        if unexpected := summary.demodulators - self._expected.demodulators:
            raise InputError(
                f"the file has no stream for the demodulator {min(unexpected)}: "
                "add a Play with it to the experiment's outlook"
            )
        if not self._recorded or self._recorded.whole <= stage.first_unit:
            check_disk(self._request.options.out, summary.size(self._request.options.raw))
        if BEYOND_TWIN in (travel := self._check_travel(stage, summary)):
            self._say(f"Stage checked, {travel}.")

    def units(self, stage: Stage, summary: PlanSummary) -> Iterator[RecordedUnit]:
        yield from super().units(stage, summary)
        already, rest = self._recorded.whole if self._recorded else 0, 0.0
        if max(already, stage.first_unit) < stage.first_unit + summary.units:
            if drifting := sorted(self._drifting & summary.left_alone):
                waits: list[Action] = [*map(AwaitSteady, drifting), EndStage()]
                yield from self._stream.play(([Task(w, opens=False)] for w in waits), is_last=False)
                self._drifting -= summary.left_alone
            self._check_travel(stage, summary)
            rest = self._guard.begin_stage()
        for unit in self._stream.play(self._tasks(stage, summary, rest), stage.is_last):
            yield unit
            # A pump or an oven may change the chamber under a long run.
            self._check_travel(stage, summary)
        self._guard.end_stage(is_whole=True)

    def receive(self, message: object) -> None:
        if isinstance(message, Readings):
            self._readings = self._readings | message.values
        elif isinstance(message, Block):
            self._readings_while_driven = self._readings
        self._stream.receive(message)

    def end(self) -> None:
        self._stream.end()
        self._guard.end_stage(is_whole=False)
        for name, value in self._readings_while_driven.items():
            if (channel := self._channels.get(name)) and channel.is_output:
                self._ringing.count(channel.ramp_time(value, None))

    def _check_travel(self, stage: Stage, summary: PlanSummary) -> str:
        # A channel that drifts is checked again at the value at which it comes to rest.
        steady = {
            name: value for name, value in self._readings.items() if name not in self._drifting
        }
        return self._guard.check(stage, summary, steady)

    def _tasks(self, stage: Stage, summary: PlanSummary, rest: float) -> Iterator[list[Task]]:
        begin = BeginStage(stage.number, summary.fingerprint, summary.digest, summary.requirements)
        yield [Task(begin, opens=False), Task(Wait(rest), opens=False)]
        if self._recorded:
            yield from self._recorded.remainder(stage, stage.first_unit + summary.units)
        else:
            yield from stage.tasks()
        if not stage.is_last:
            yield [Task(EndStage(), opens=False)]

    def _rows_of(self, action: Action) -> float:
        return self._acquirer_for(action).rows(action) if isinstance(action, Excitation) else 0
