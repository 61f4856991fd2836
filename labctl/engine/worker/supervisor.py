"""Has charge of the outputs. Whatever switches them on ends here, where they are made safe."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from labctl.bench import BenchFile
from labctl.bench.channels.ramp_and_settle import read_channels
from labctl.bench.instruments.backend import Unattended
from labctl.bench.instruments.background_call import BackgroundCall
from labctl.bench.instruments.calls import STOP
from labctl.bench.instruments.rack import HUNG, Rack
from labctl.bench.instruments.roles import UNPOLLED
from labctl.bench.safety.monitor import Monitor
from labctl.bench.safety.requirements import check_instruments
from labctl.bench.safety.safe_state import make_safe, report_live_outputs
from labctl.core.arrays import Columns
from labctl.core.errors import InstrumentError, LabctlError, Stopped, Tripped, portable
from labctl.core.events import Block, Prompt, Readings
from labctl.core.recorded import RecordedUnit, concatenate
from labctl.core.steps import Set
from labctl.engine.ipc.messages import Begin, ChannelState, ManualStep, OutputsOn, UnitDone
from labctl.engine.run.options import RunOptions

from .controls import Controls
from .publisher import Publisher
from .sequencer import Sequencer

# A stopped plan gets this long to come back from the call that it is in.
_LONGEST_CALL = 30.0


class Supervisor(Unattended):
    """Owns the rack. It also stands in for the operator, whom drivers may address."""

    def __init__(
        self, file: BenchFile, publisher: Publisher, stop: Callable[[LabctlError], None]
    ) -> None:
        super().__init__(publisher.emit)
        self._publisher, self._stop = publisher, stop
        self._controls: Controls | None = None
        self._held: dict[str, float] | None = None
        # This keeps a script from playing on, unaware that its bias has gone.
        self._lost_hold: LabctlError | None = None
        self._in_use: set[str] = set()
        self.instructions: list[str] = []
        """What the operator was last told to switch off."""
        self.hung = False
        """A driver's call has not returned, and only the end of this process frees its port."""
        self.failures: list[str] = []
        """What failed in the last attempt to make the outputs safe."""
        self._rack = rack = Rack(file, self, lambda kind, text: publisher.journal(kind, text=text))
        self._emit(rack.connected())
        self._emit(read_channels(rack, self.warn))
        report_live_outputs(rack)
        self._monitor = Monitor(rack, self._emit)

    def ask(self, text: str, wants_reply: bool = False) -> str:
        if self._controls is None:
            return super().ask(text)
        answer = self._controls.answer_to(lambda: self._emit(Prompt(text, wants_reply)))
        self._publisher.journal("answer", text=answer)
        return answer

    def instruct(self, text: str) -> None:
        self.instructions.append(text)
        super().instruct(text)

    def begin(self, begin: Begin) -> Path:
        """Refuse the run, or open its file. No output moves, unless one was set by hand."""
        rack, header = self._rack, begin.header
        dropped = [rack.channels[name] for name in self._held or ()]
        self.release(Stopped())
        self._lost_hold = None
        first_unit = begin.resume.unit if begin.resume else 0
        rack.wire(header.setup, header.seed, begin.options.realtime, first_unit)
        begin = replace(begin, header=replace(header, instruments=self._prepare(begin)))
        path = self._publisher.begin(begin, rack.clock.now)
        self._publisher.emit(OutputsOn(header.setup))
        for channel in dropped:
            if channel.drifts_back and channel.instrument not in begin.requirements.roles:
                name = channel.name
                self.warn(f"The {name} set by hand has ended. To hold one, scan the {name}.")
        return path

    def play(self, begin: Begin, controls: Controls) -> LabctlError | None:
        """Return the error, if the plan has not reached its end or an output is not safe."""
        first_sample = begin.resume.sample if begin.resume else 0
        sequencer = Sequencer(
            self._rack, controls, self._publisher, self._monitor, begin.options, first_sample
        )
        self._controls = controls
        try:
            work = partial(sequencer.run, begin.requirements)
            call = self._perform(work, controls)
            error = self._wind_up(call, controls)
            if not (self.failures or self.hung):
                # Ranges, filters and loads as the run left them, which the header cannot know.
                self._publisher.journal("settings", instruments=self._rack.snapshot())
            return error
        finally:
            self._controls = None

    def hold(self, hold: ManualStep, controls: Controls) -> RecordedUnit | None:
        """Take one step, and stay where it leads, under watch."""
        lost, self._lost_hold, sets = self._lost_hold, None, isinstance(hold.task.action, Set)
        if lost and not sets:
            raise Tripped(f"the conditions are not those that were set: {lost}")
        try:
            return self._step(hold, controls)
        except LabctlError as error:
            self._lost_hold = error if sets and not isinstance(error, Stopped) else None
            raise

    def _step(self, hold: ManualStep, controls: Controls) -> RecordedUnit | None:
        rack, action = self._rack, hold.task.action
        if rack.setup != hold.setup:
            self.release(Stopped())
        if (held := self._held) is None:
            rack.wire(hold.setup, 0, hold.realtime)
        try:
            if held is not None and not isinstance(action, Set):
                # Asking every instrument for its settings would slow a scope to a crawl.
                check_instruments(rack, hold.requirements)
            else:
                self._prepare(hold)
        except InstrumentError as failure:
            # What is held may be what can no longer be reached, and so no longer watched.
            self.release(failure)
            raise
        self._in_use |= hold.requirements.roles.keys()
        self._publisher.emit(OutputsOn(hold.setup, held or {}))
        gatherer, options = Gatherer(self._publisher.emit), RunOptions.parse({})
        sequencer = Sequencer(
            rack, controls, self._publisher, self._monitor, options, emit=gatherer.emit
        )
        controls.feed([hold.task])
        controls.feed(None)
        call = self._perform(partial(sequencer.run, hold.requirements, held), controls)
        if not call.done.is_set() or call.error or controls.reason:
            raise self._wind_up(call, controls) or Stopped()
        self._held = {**(held or {}), **action.targets}
        self._publisher.emit(OutputsOn(hold.setup, self._held))
        return None if isinstance(action, Set) else gatherer.unit()

    def read(self) -> ChannelState:
        rack = self._rack
        self._emit(readings := read_channels(rack, self.warn))
        present = (c for c in rack.channels.values() if c.instrument in rack.instruments)
        drifting = {c.name for c in present if c.drifts_back and rack.drift_mark(c)}
        return ChannelState(readings.values, drifting)

    def release(self, why: LabctlError) -> None:
        """End what `hold` began."""
        if self._held is not None:
            if not isinstance(why, Stopped):
                self._lost_hold = why
                self.warn(f"The outputs are being switched off: {why}")
            self._make_safe()

    def switch_off(self) -> None:
        self._lost_hold = None
        self._publisher.emit(OutputsOn(self._rack.setup))
        if self._make_safe(everything=True):
            raise InstrumentError("; ".join(self.failures))

    def is_stuck(self) -> bool:
        return any(map(self._rack.is_hung, self._rack.file.instruments))

    def close(self) -> None:
        self._monitor.close()
        self._rack.close()

    def _prepare(self, request: Begin | ManualStep) -> dict[str, dict[str, object]]:
        """Connect and check the instruments, and return their settings."""
        rack, before = self._rack, self._rack.connected()
        rack.connect()
        settings = rack.snapshot()
        if rack.connected() != before:
            self._emit(rack.connected())
        check_instruments(rack, request.requirements)
        # A card knows its scaling only now.
        return settings | rack.snapshot(UNPOLLED)

    def _perform(self, work: Callable[[], None], controls: Controls) -> BackgroundCall:
        """Run the work on the sequencer's thread. Return when it ends or is told to stop."""

        def stoppable() -> None:
            STOP.set(controls.stopped)
            work()

        self._monitor.arm(self._stop)
        call = BackgroundCall("sequencer", stoppable, then=controls.over.set)
        while not controls.over.wait(0.25):
            for role in filter(self._rack.is_hung, self._rack.file.instruments):
                controls.stop(InstrumentError(f"the {role}: {HUNG}"))
        return call

    def _wind_up(self, call: BackgroundCall, controls: Controls) -> LabctlError | None:
        failures = self._make_safe(then_wait_for=call)
        error = portable(call.error) if call.error else None
        if isinstance(error, Stopped) or not call.done.is_set():
            error = controls.reason
        if not failures:
            return error
        before = [str(error)] if error and not isinstance(error, Stopped) else []
        return InstrumentError("; and then: ".join([*before, "; ".join(failures)]))

    def _make_safe(
        self, everything: bool = False, then_wait_for: BackgroundCall | None = None
    ) -> list[str]:
        self._held = None
        self._monitor.disarm()
        self.instructions, also = [], self._rack.file.instruments if everything else self._in_use
        self.failures = make_safe(self._rack, self._emit, also)
        self._in_use = set()
        for failure in self.failures:
            self.warn(failure)
        self.hung = self.is_stuck()
        if then_wait_for and not self.hung:
            deadline = time.monotonic() + _LONGEST_CALL
            self.hung = not then_wait_for.wait(lambda: time.monotonic() > deadline)
        if not self.failures:
            self._emit(Readings({"drive": 0.0}))
        if not self.hung:
            self._publisher.emit(OutputsOn(None))
        return self.failures


class Gatherer:
    """Keeps what a step outside a run records for the reply, since no file takes it."""

    def __init__(self, pass_on: Callable[[object], None]) -> None:
        self._pass_on = pass_on
        self._blocks: dict[str, list[Columns]] = {}

    def emit(self, message: object) -> None:
        if isinstance(message, Block):
            self._blocks.setdefault(message.stream, []).append(message.columns)
        elif not isinstance(message, UnitDone):
            self._pass_on(message)

    def unit(self) -> RecordedUnit:
        return RecordedUnit(0, {name: concatenate(rows) for name, rows in self._blocks.items()})
