"""The front's half of playing a plan: steps out, and blocks back, gathered into units."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from functools import partial
from queue import SimpleQueue

from labctl.bench.instruments.background_call import Errand
from labctl.bench.safety.ringing import Ringing
from labctl.core.arrays import Columns
from labctl.core.errors import LabctlError
from labctl.core.events import Block, Readings
from labctl.core.recorded import RecordedUnit, concatenate
from labctl.core.steps import Wait

from labctl.engine.ipc.worker_client import Link, WorkerLost
from labctl.engine.ipc.messages import Chamber, PlanEnded, Read, StageDone, Stop, UnitDone
from labctl.engine.plan.validation import Task

import threading
from collections import deque
from collections.abc import Callable, Iterator

from labctl.engine.ipc.messages import Feed, Stop
from labctl.engine.plan.validation import Task


class Acquisition:
    def __init__(self, link: Link, ringing: Ringing) -> None:
        self._link, self.ringing = link, ringing
        self.bias_at_last_unit = 0.0
        self._feeder = Feeder(link.send)
        self._blocks: dict[int, dict[str, list[Columns]]] = {}
        self._units: SimpleQueue[RecordedUnit | StageDone | None] = SimpleQueue()
        self.over = threading.Event()
        """Set once the outputs have been seen to."""
        self.error: LabctlError | None = None
        self.bench_time = 0.0
        self._ran_out = False
        self.readings: dict[str, float] = {}
        """The newest reading of each condition."""
        self.is_cooling = False
        """Whether the temperature may still be drifting from earlier use."""

    @property
    def is_open(self) -> bool:
        return self._link.opened.done()

    def read_chamber(self, poll: Callable[[], None]) -> None:
        """Read the conditions before the run begins. `poll` may raise, to cancel."""
        reply = self._link.request(Read())
        while not wait([reply], 0.05).done:
            poll()
        self._link.opened.result()
        chamber: Chamber = reply.result()
        self.readings, self.is_cooling = chamber.readings, chamber.is_cooling

    def await_steady_chamber(self) -> None:
        task = Task(Wait(0), opens=False, ends_stage=True, awaits_steady_chamber=True)
        for _ in self.units(iter([[task]]), rate=0, is_last=False):
            pass
        self.is_cooling = False

    def receive(self, message: object) -> None:
        """Called by the link's thread, so it never waits."""
        match message:
            case Block(stream, columns):
                self.bias_at_last_unit = abs(self.readings.get("bias", 0.0))
                unit = int(columns["unit"][0])
                self._blocks.setdefault(unit, {}).setdefault(stream, []).append(columns)
            case UnitDone(number, part):
                blocks = self._blocks.pop(number, {})
                streams = {name: concatenate(rows) for name, rows in blocks.items()}
                self._units.put(RecordedUnit(number, streams, part))
            case StageDone():
                self._units.put(message)
            case Readings(values):
                self.readings = self.readings | values
            case PlanEnded() | WorkerLost() if not self.over.is_set():
                self.error = message.error if isinstance(message, PlanEnded) else message
                self.over.set()
                self._units.put(None)

    def units(
        self, steps: Iterator[list[Task]], rate: float, is_last: bool
    ) -> Iterator[RecordedUnit]:
        """Play a stage to its end, and raise whatever cut it short."""
        feeding = Errand("plan", partial(self._feeder.feed, steps, rate, is_last))
        while not self._ran_out:
            match self._units.get():
                case RecordedUnit() as unit:
                    self._feeder.unit_analysed()
                    self.bench_time += unit.duration
                    yield unit
                case StageDone():
                    feeding.wait(self.over.is_set)
                    break
                case None:
                    self._ran_out = True
        if failure := self._feeder.error or (self.error if self._ran_out else None):
            raise failure

    def end(self) -> None:
        """Stop the plan if it still plays, and wait until the outputs are safe."""
        self._link.send(Stop())
        self._feeder.cancel()
        self.over.wait()


_SECONDS_AHEAD = 60.0
_UNITS_AHEAD = 2000
_ROWS_AHEAD = 2_000_000
# More than the DAQ's queue holds, or the worker would wait for steps that wait for it.
_LEAST_SECONDS_AHEAD = 2.0


class Feeder:
    def __init__(self, send: Callable[[Feed | Stop], None]) -> None:
        self._send = send
        self._changed = threading.Condition()
        # The plan's seconds and rows so far, as they stood after each unit not yet analysed.
        self._unanalysed: deque[tuple[float, float]] = deque()
        self._cancelled = False
        self.error: BaseException | None = None

    def feed(self, steps: Iterator[list[Task]], rate: float, is_last: bool) -> None:
        """Returns when the plan is sent or cancelled. A plan that raises stops the run."""
        seconds = rows = 0.0
        try:
            for tasks in steps:
                with self._changed:
                    self._changed.wait_for(lambda: self._cancelled or self._has_room())
                    if self._cancelled:
                        return
                    if tasks[-1].closes:
                        seconds += sum(task.drive_time for task in tasks)
                        rows += sum(task.rows(rate) for task in tasks)
                        self._unanalysed.append((seconds, rows))
                    self._send(Feed(tasks))
        except BaseException as error:
            self.error = error
        # Under the lock, so that nothing of a cancelled plan can reach the next run.
        with self._changed:
            if (is_last or self.error) and not self._cancelled:
                self._send(Stop() if self.error else Feed(None))

    def unit_analysed(self) -> None:
        with self._changed:
            self._unanalysed.popleft()
            self._changed.notify()

    def cancel(self) -> None:
        with self._changed:
            self._cancelled = True
            self._changed.notify()

    def _has_room(self) -> bool:
        """The oldest unit is not counted: it needs those after it in order to finish."""
        if not self._unanalysed:
            return True
        oldest, newest = self._unanalysed[0], self._unanalysed[-1]
        seconds, rows = newest[0] - oldest[0], newest[1] - oldest[1]
        crowded = len(self._unanalysed) > _UNITS_AHEAD or rows > _ROWS_AHEAD
        return seconds < (_LEAST_SECONDS_AHEAD if crowded else _SECONDS_AHEAD)
