"""Carries out the steps of one plan, and checks each against the limits once more."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from labctl.bench import Acquirer, Playback, Played, Task
from labctl.bench.acquirers.acquirer import UNRECORDED
from labctl.bench.channels.ramp_and_settle import ChannelControl, read_channels
from labctl.bench.instruments.rack import Rack
from labctl.bench.safety.limits import StepChecker
from labctl.bench.safety.monitor import Monitor
from labctl.bench.safety.requirements import Requirements, arm_cut_outs, check_instruments
from labctl.bench.safety.response_trip import ResponseTrip
from labctl.bench.safety.safe_state import start_clean
from labctl.core.errors import GapError
from labctl.core.events import Block, Notice, Paused, Readings
from labctl.core.recorded import CHANNEL_READINGS, Part
from labctl.core.steps import Ask, Excitation, LoadPart, Read, Set, Wait
from labctl.engine.ipc.messages import AwaitSteady, BeginStage, EndStage, StageDone, UnitDone
from labctl.engine.run.options import RunOptions

from .controls import Controls
from .publisher import Publisher

# An output that is on may wait this long for the plan's next step.
_OUTPUT_TIME_LIMIT = 60.0


class Sequencer:
    """`emit` takes what is recorded. By default that goes to the file and to the front."""

    def __init__(
        self,
        rack: Rack,
        controls: Controls,
        publisher: Publisher,
        monitor: Monitor,
        options: RunOptions,
        first_sample: int = 0,
        emit: Callable[[object], None] | None = None,
    ) -> None:
        self._rack, self._controls, self._monitor = rack, controls, monitor
        self._setup = setup = rack.file.setups[rack.setup]
        self._publisher, self._emit, self._raw = publisher, emit or publisher.emit, options.raw
        self._checker = StepChecker(setup, rack.instruments)
        self._channels = ChannelControl(rack, controls.stopped, publisher.emit, controls.made_safe)
        trip = ResponseTrip(setup, armed=not options.allow_pull_in)
        self._playback = Playback(
            rack.instruments, publisher.run_time, self._channels.wait, trip, first_sample
        )
        # These are the drives that lead to the device's present state.
        self._history: list[Excitation] = []
        self._part: Part | None = None
        self._broke_off_for_pause = False
        self._clipped_inputs: set[str] = set()

    def run(self, required: Requirements, held: Mapping[str, float] | None = None) -> None:
        """Return at the plan's end, or raise. The caller must make the outputs safe."""
        rack = self._rack
        if held is None:
            start_clean(rack, self._channels)
        else:
            self._checker.check(Set(**held))
        arm_cut_outs(rack, required)
        self._emit(read_channels(rack, rack.operator.warn))
        while task := self._controls.peek(self._time_limit()):
            self._check_disk()
            if self._broke_off_for_pause or (task.opens and self._controls.paused):
                self._rest(task)
            elif isinstance(task.action, Excitation):
                self._play(task.action)
            else:
                self._carry_out(self._take())
        self._emit(read_channels(rack, rack.operator.warn))

    def _take(self) -> Task:
        task = self._controls.take()
        self._checker.check(action := task.action)
        if not action.continues:
            self._history.clear()
        if isinstance(action, Excitation):
            self._monitor.before_voltage()
            self._history.append(action)
        return task

    def _time_limit(self, acquirer: Acquirer | None = None) -> float | None:
        """Return how long to wait for the next step. Simulated time waits for free."""
        if not self._rack.clock.realtime:
            return None
        while_driving = acquirer and acquirer.time_limit
        return while_driving or (_OUTPUT_TIME_LIMIT if self._checker.has_output_on else None)

    def _rest(self, following: Task) -> None:
        self._broke_off_for_pause = False
        self._emit(Paused(True))
        self._controls.wait_while_paused()
        self._emit(Paused(False))
        # Repeats do not open a unit, so another pause cannot come between them.
        if following.action.continues:
            self._emit(Notice("Repeating earlier drives to restore the device's state."))
            self._controls.put_first([Task(action, opens=False) for action in self._history])

    def _carry_out(self, task: Task) -> None:
        rack = self._rack
        match task.action:
            case Set(targets=targets):
                self._channels.apply(targets, self._monitor.before_voltage)
            case Read(channels):
                self._record_readings(task, self._channels.read(channels))
            case Wait(seconds):
                self._channels.wait(seconds)
            case Ask(message):
                rack.operator.ask(message)
            case LoadPart(index):
                self._part, self._playback.trip.allows_overload = rack["handler"].load(index), True
            case BeginStage(number, fingerprint, digest, required):
                self._publisher.journal(
                    "stage", number=number, fingerprint=fingerprint, steps=digest
                )
                check_instruments(rack, required)
                arm_cut_outs(rack, required)
            case AwaitSteady(channel):
                self._channels.await_steady(channel)
            case EndStage():
                self._emit(StageDone())
        self._close_unit(task)

    def _play(self, first: Excitation) -> None:
        acquirer, trip = self._checker.acquirer_for(first), self._playback.trip
        for item in acquirer.play(self._unbroken_tasks(first, acquirer), self._playback):
            match item:
                case Played():
                    self._record_play(item)
                    self._check_disk()
                case Block("raw"):
                    if self._raw:
                        self._publisher.record(item)
                    self._check_disk()
                case Block(stream, columns):
                    if columns["unit"][0] != UNRECORDED:
                        self._emit(item)
                    if not first.loopback:
                        trip.check_rows(stream, columns)
                case Readings(values):
                    trip.drive = values.get("drive", trip.drive)
                    self._emit(item)
        for role in acquirer.drives:
            self._rack.end_drive(role)
        self._emit(Readings({"drive": 0.0}))

    def _unbroken_tasks(self, first: Excitation, acquirer: Acquirer) -> Iterator[Task]:
        """Yield the tasks that follow each other on one signal path, up to a pause."""
        yield self._take()
        while task := self._controls.peek(self._time_limit(acquirer)):
            if not (isinstance(task.action, Excitation) and task.action.path == first.path):
                return
            if task.opens and self._controls.paused:
                # The break is made now, even if the user goes on before the queue has drained.
                self._broke_off_for_pause = True
                return
            yield self._take()

    def _record_play(self, played: Played) -> None:
        task, step = played.task, played.task.action
        assert isinstance(step, Excitation)
        if task.unit is None:
            return
        row = task.block(
            "plays",
            time=played.start,
            duration=step.drive_time,
            frequency=step.frequency_of_drive,
            peak=step.peak,
            first_sample=played.first_sample,
            clipped=played.clipped.get(self._setup.input, 0),
        )
        self._emit(row)
        for name in sorted(played.clipped.keys() - self._clipped_inputs):
            self._clipped_inputs.add(name)
            which = "The input" if name == self._setup.input else f"The extra input {name}"
            text = f"{which} clipped, first in unit {task.unit}: lower the drive or gain."
            self._emit(Notice(text, warning=True))
        self._close_unit(task)

    def _record_readings(self, task: Task, values: Mapping[str, float]) -> None:
        when = task.block(CHANNEL_READINGS, time=self._publisher.run_time()).columns
        columns = {name: np.array([values.get(name, np.nan)]) for name in self._rack.channels}
        self._emit(Block(CHANNEL_READINGS, when | columns))

    def _close_unit(self, task: Task) -> None:
        if task.closes and task.unit is not None:
            self._emit(UnitDone(task.unit, self._part))

    def _check_disk(self) -> None:
        log, realtime = self._publisher.log, self._rack.clock.realtime
        while log and not log.has_room(0 if realtime else 0.05):
            if realtime:
                raise GapError("the disk cannot keep up with the stream")
            self._channels.wait(0)
