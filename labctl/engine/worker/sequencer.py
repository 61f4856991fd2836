"""Carries out the steps of one plan, each checked against the limits once more."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from labctl.bench.safety.clean_start import arm_cut_outs, start_clean
from labctl.bench.channels.control import Conditions
from labctl.bench.safety.requirements import Demands
from labctl.bench.safety.limits import StepChecker
from labctl.bench.safety.requirements import check_instruments
from labctl.bench.instruments.rack import Rack
from labctl.bench.channels.control import read_conditions
from labctl.bench.safety.monitor import Watch
from labctl.core.errors import GapError
from labctl.core.events import Block, Notice, Paused, Readings
from labctl.core.recorded import STREAMS, Part
from labctl.core.steps import Ask, LoadPart, Measure, Play, Set, Wait

from labctl.engine.ipc.messages import StageDone, UnitDone
from labctl.engine.run.options import RunOptions
from labctl.engine.plan.validation import Task
from labctl.bench.acquirers.daq_capture import UNRECORDED, Played
from .controls import Controls
from .publisher import Outlet
from labctl.bench.acquirers.daq_stream import QUEUE_TIME, Player
from labctl.bench.safety.response_trip import ResponseTrip

# The device gets the rest of a dwell to settle before the lock-in's filter has to.
_LOCK_IN_SHARE = 0.5
# How long an output that is on may wait for the plan's next step.
_GENERATOR_PATIENCE = 2.0
_BIAS_PATIENCE = 60.0


class Sequencer:
    def __init__(
        self,
        rack: Rack,
        controls: Controls,
        outlet: Outlet,
        watch: Watch,
        options: RunOptions,
        first_sample: int = 0,
        emit: Callable[[object], None] | None = None,
    ) -> None:
        self._rack, self._controls, self._watch = rack, controls, watch
        self._setup = setup = rack.file.setups[rack.setup]
        self._outlet, self._emit, self._raw = outlet, emit or outlet.emit, options.raw
        self._checker = StepChecker(setup, rack.instruments)
        self._trip = ResponseTrip(setup, armed=not options.allow_pull_in)
        self._conditions = Conditions(rack, setup, controls.stopped, outlet.emit, controls.unbiased)
        self._player = Player(setup, outlet.run_time, first_sample)
        self._history: list[Play | Measure] = []
        self._part: Part | None = None
        self._broken_off = False
        self._clipped: set[str] = set()

    def run(self, demands: Demands, held: Set | None = None) -> None:
        """Returns at the plan's end or raises. Making the outputs safe is the caller's job."""
        rack = self._rack
        if held:
            self._checker.check(held)
        else:
            start_clean(rack, self._setup, self._conditions)
        arm_cut_outs(rack, self._setup, demands)
        self._emit(read_conditions(rack, rack.operator.warn))
        while task := self._controls.peek(self._patience(Set)):
            self._check_disk()
            if self._broken_off or (task.opens and self._controls.paused):
                self._rest(task)
            elif isinstance(task.action, Play):
                self._play(task.action.loopback)
            elif isinstance(task.action, Measure):
                self._measure()
            else:
                self._do(self._take())
        self._emit(read_conditions(rack, rack.operator.warn))

    def _take(self) -> Task:
        task = self._controls.take()
        if stage := task.starts:
            self._outlet.journal(
                "stage", number=stage.number, fingerprint=stage.fingerprint, steps=stage.digest
            )
            check_instruments(self._rack, self._setup, stage.demands)
            arm_cut_outs(self._rack, self._setup, stage.demands)
        self._checker.check(action := task.action)
        if isinstance(action, Play | Measure):
            self._watch.before_voltage()
            if not action.continues:
                self._history.clear()
            self._history.append(action)
        return task

    def _take_run(self, kind: type[Play | Measure]) -> Iterator[Task]:
        """The tasks of this kind that follow each other, up to a pause."""
        yield (first := self._take())
        while (task := self._controls.peek(self._patience(kind))) and task.joins(first):
            if task.opens and self._controls.paused:
                # The break is made now, even if the user goes on before the queue has drained.
                self._broken_off = True
                return
            yield self._take()

    def _patience(self, kind: type[Set | Play | Measure]) -> float | None:
        """Simulated time waits for free."""
        if not self._rack.clock.realtime:
            return None
        if kind is Measure:
            return _GENERATOR_PATIENCE
        if self._player.running:
            return QUEUE_TIME / 2
        return _BIAS_PATIENCE if self._checker.bias else None

    def _rest(self, following: Task) -> None:
        self._broken_off = False
        self._emit(Paused(True))
        self._controls.wait_while_paused()
        self._emit(Paused(False))
        # Repeats do not open a unit, so another pause cannot come between them.
        if isinstance(following.action, Play | Measure) and following.action.continues:
            self._emit(Notice("Repeating earlier drives to restore the device's state."))
            self._controls.put_first([Task(action, opens=False) for action in self._history])

    def _do(self, task: Task) -> None:
        self._history.clear()
        if task.awaits_steady_chamber:
            self._conditions.await_steady_temperature()
        match task.action:
            case Set() as step:
                self._conditions.apply(step, self._watch.before_voltage)
            case Wait(seconds):
                self._conditions.wait(seconds)
            case Ask(message):
                self._rack.operator.ask(message)
            case LoadPart(index):
                self._part = self._rack.handler.load(index)
        self._done(task)
        if task.ends_stage:
            self._emit(StageDone())

    def _play(self, loopback: bool) -> None:
        for item in self._player.stream(self._rack.daq, self._take_run(Play), loopback):
            match item:
                case Played():
                    self._flag_clipping(item)
                    self._done(item.task)
                case Block("raw", columns):
                    if self._raw:
                        self._outlet.record(item)
                    self._check_disk()
                    # A part of a lot is rejected for that, and the lot goes on.
                    if not self._part:
                        self._trip.check_overload(columns["counts"], self._player.rails)
                    if not loopback:
                        self._trip.check_input(columns["counts"], self._player.scaling[0])
                case Block(stream, columns):
                    if columns["unit"][0] != UNRECORDED:
                        self._emit(item)
                    if not (loopback or stream.startswith("extra_")):
                        self._trip.check_rows(stream, columns)
                case Readings(values):
                    self._trip.drive = values["drive"]
                    self._emit(item)

    def _measure(self) -> None:
        rack, dwell_set, amplitude = self._rack, None, 0.0
        gain = self._setup.generator_gain
        # An inverting amplifier turns the drive's phase, which the lock-in's reference lacks.
        input_gain = self._setup.input_gain * math.copysign(1, gain)
        for task in self._take_run(Measure):
            step = task.action
            assert isinstance(step, Measure)
            if step.dwell != dwell_set:
                rack.lock_in.set_settling_time(_LOCK_IN_SHARE * (dwell_set := step.dwell))
            start = self._outlet.run_time()
            rack.generator.set_sine(step.frequency, abs(step.amplitude / gain))
            if step.amplitude != amplitude:
                self._emit(Readings({"drive": (amplitude := step.amplitude)}))
            self._conditions.wait(step.dwell)
            response = 0j
            if task.unit is not None or not rack.lock_in.by_hand:
                response = rack.lock_in.response(step.frequency) / input_gain
            if task.unit is not None:
                now = self._outlet.run_time()
                self._row("envelope", task.unit, now, response.real, response.imag)
                self._row(
                    "plays", task.unit, start, step.dwell, step.frequency, step.amplitude, -1, 0
                )
            self._trip.drive = step.amplitude
            self._trip.check_volts(abs(response))
            self._done(task)
            self._check_disk()
        rack.generator.make_safe()
        self._emit(Readings({"drive": 0.0}))

    def _row(self, stream: str, *values: float) -> None:
        columns = zip(STREAMS[stream].items(), values, strict=True)
        self._emit(Block(stream, {k: np.array([v], column.dtype) for (k, column), v in columns}))

    def _flag_clipping(self, played: Played) -> None:
        inputs = played.extra_clipped | ({self._setup.input} if played.clipped else set())
        for name in sorted(inputs - self._clipped) if played.task.unit is not None else ():
            self._clipped.add(name)
            which = "The input" if name == self._setup.input else f"The extra input {name}"
            text = f"{which} clipped, first in unit {played.task.unit}: lower the drive or gain."
            self._emit(Notice(text, warning=True))

    def _done(self, task: Task) -> None:
        if task.closes and task.unit is not None:
            self._emit(UnitDone(task.unit, self._part))

    def _check_disk(self) -> None:
        log = self._outlet.log
        realtime = self._rack.clock.realtime
        while log and not log.has_room(0 if realtime else 0.05):
            if realtime:
                raise GapError("the disk cannot keep up with the stream")
            self._conditions.wait(0)
