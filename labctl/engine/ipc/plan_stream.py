"""Sends a plan's steps to the worker, and gathers the blocks that come back into units."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from queue import SimpleQueue

from labctl.bench import Task
from labctl.bench.instruments.background_call import BackgroundCall
from labctl.core.arrays import Columns
from labctl.core.errors import LabctlError
from labctl.core.events import Block
from labctl.core.recorded import RecordedUnit, concatenate
from labctl.core.steps import Action

from .messages import Feed, PlanEnded, StageDone, Stop, UnitDone
from .worker_client import WorkerLost

_SECONDS_AHEAD = 60.0
_UNITS_AHEAD = 2000
_ROWS_AHEAD = 2_000_000
# This is more than the DAQ's queue holds, or the worker would wait for steps that wait for it.
_LEAST_SECONDS_AHEAD = 2.0


class PlanStream:
    """`rows_of` gives the number of rows that an action records."""

    def __init__(self, send: Callable[[object], None], rows_of: Callable[[Action], float]) -> None:
        self._send, self._feeder = send, _Feeder(send, rows_of)
        self._blocks: dict[int, dict[str, list[Columns]]] = {}
        self._units: SimpleQueue[RecordedUnit | StageDone | None] = SimpleQueue()
        self._ran_out = False
        self.over = threading.Event()
        """This is set once the worker has made the outputs safe, or has failed to."""
        self.error: LabctlError | None = None

    def receive(self, message: object) -> None:
        """This is called on the thread that delivers events, so it never waits."""
        match message:
            case Block(stream, columns):
                unit = int(columns["unit"][0])
                self._blocks.setdefault(unit, {}).setdefault(stream, []).append(columns)
            case UnitDone(number, part):
                blocks = self._blocks.pop(number, {})
                streams = {name: concatenate(rows) for name, rows in blocks.items()}
                self._units.put(RecordedUnit(number, streams, part))
            case StageDone():
                self._units.put(message)
            case PlanEnded() | WorkerLost() if not self.over.is_set():
                self.error = message.error if isinstance(message, PlanEnded) else message
                self.over.set()
                self._units.put(None)

    def play(self, steps: Iterator[list[Task]], is_last: bool) -> Iterator[RecordedUnit]:
        """Play a stage to its end, and raise whatever cut it short."""
        feeding = BackgroundCall("plan", partial(self._feeder.feed, steps, is_last))
        while not self._ran_out:
            match self._units.get():
                case RecordedUnit() as unit:
                    self._feeder.unit_analysed()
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
        self._send(Stop())
        self._feeder.cancel()
        self.over.wait()


class _Feeder:
    """Sends steps only a bounded way ahead of the analysis.

    This bounds every queue between the two processes, since nothing is recorded that was not sent.
    """

    def __init__(self, send: Callable[[object], None], rows_of: Callable[[Action], float]) -> None:
        self._send, self._rows_of = send, rows_of
        self._changed = threading.Condition()
        # The plan's seconds and rows so far, as they stood after each unit not yet analysed.
        self._unanalysed: deque[tuple[float, float]] = deque()
        self._cancelled = False
        self.error: BaseException | None = None

    def feed(self, steps: Iterator[list[Task]], is_last: bool) -> None:
        """Return when the plan is sent or cancelled. A plan that raises stops the run."""
        seconds = rows = 0.0
        try:
            for tasks in steps:
                with self._changed:
                    self._changed.wait_for(lambda: self._cancelled or self._has_room())
                    if self._cancelled:
                        return
                    if tasks[-1].closes:
                        seconds += sum(task.action.drive_time for task in tasks)
                        rows += sum(self._rows_of(task.action) for task in tasks)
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
