"""The front's half of playing a plan: steps out, and blocks back, gathered into units."""

import threading
from collections.abc import Iterator
from functools import partial
from itertools import repeat
from queue import SimpleQueue

from labctl.bench.errands import Errand
from labctl.core.arrays import Columns
from labctl.core.errors import LabctlError
from labctl.core.events import Block
from labctl.core.recorded import RecordedUnit, concatenate

from .feeder import Feeder
from .link import Link, WorkerLost
from .messages import PlanEnded, Stop, UnitDone
from .tasks import Task


class Acquisition:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._feeder = Feeder(link.send)
        self._blocks: dict[int, dict[str, list[Columns]]] = {}
        self._units: SimpleQueue[RecordedUnit | None] = SimpleQueue()
        self.over = threading.Event()
        """Set once the outputs have been seen to."""
        self.error: LabctlError | None = None
        self.bench_time = 0.0
        self._ran_out = False

    def receive(self, message: object) -> None:
        """Called by the link's thread, so it never waits."""
        match message:
            case Block(stream, columns):
                unit = int(columns["unit"][0])
                self._blocks.setdefault(unit, {}).setdefault(stream, []).append(columns)
            case UnitDone(number, part):
                blocks = self._blocks.pop(number, {})
                streams = {name: concatenate(rows) for name, rows in blocks.items()}
                self._units.put(RecordedUnit(number, streams, part))
            case PlanEnded() | WorkerLost() if not self.over.is_set():
                self.error = message.error if isinstance(message, PlanEnded) else message
                self.over.set()
                self._units.put(None)

    def units(
        self, steps: Iterator[list[Task]], rate: float, count: int, is_last: bool
    ) -> Iterator[RecordedUnit]:
        """Play a stage of so many units, and raise whatever cut it short."""
        feeding = Errand("plan", partial(self._feeder.feed, steps, rate, is_last))
        for _ in repeat(None) if is_last else range(count):
            if self._ran_out or (unit := self._units.get()) is None:
                self._ran_out = True
                break
            self._feeder.unit_analysed()
            self.bench_time += unit.duration
            yield unit
        else:
            feeding.wait(self.over.is_set)
        if failure := self._feeder.error or (self.error if self._ran_out else None):
            raise failure

    def end(self) -> None:
        """Stop the plan if it still plays, and wait until the outputs are safe."""
        self._link.send(Stop())
        self._feeder.cancel()
        self.over.wait()
