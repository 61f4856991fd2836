"""Sends the plan to the worker a bounded way ahead of the analysis.

This is what bounds every queue between the two processes: nothing is recorded that was not sent.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator

from .messages import Feed, Stop
from .tasks import Task

_SECONDS_AHEAD = 60.0
_UNITS_AHEAD = 2000
# More than the DAQ's queue holds, or the worker would wait for steps that wait for it.
_LEAST_SECONDS_AHEAD = 2.0


class Feeder:
    def __init__(self, steps: Iterator[list[Task]], send: Callable[[Feed | Stop], None]) -> None:
        self._steps, self._send = steps, send
        self._changed = threading.Condition()
        self._unanalysed: deque[float] = deque()
        self._seconds = 0.0
        self._cancelled = False
        self.error: BaseException | None = None

    def feed(self) -> None:
        """Returns when the plan is sent or cancelled. A plan that raises stops the run."""
        try:
            for tasks in self._steps:
                with self._changed:
                    self._changed.wait_for(lambda: self._cancelled or self._has_room())
                    if self._cancelled:
                        return
                    if tasks[-1].closes:
                        self._unanalysed.append(sum(task.drive_time for task in tasks))
                        self._seconds += self._unanalysed[-1]
                    self._send(Feed(tasks))
        except BaseException as error:
            self.error = error
        # Under the lock, so that nothing of a cancelled plan can reach the next run.
        with self._changed:
            if not self._cancelled:
                self._send(Stop() if self.error else Feed(None))

    def unit_analysed(self) -> None:
        with self._changed:
            self._seconds -= self._unanalysed.popleft()
            self._changed.notify()

    def cancel(self) -> None:
        with self._changed:
            self._cancelled = True
            self._changed.notify()

    def _has_room(self) -> bool:
        beyond_oldest = self._seconds - self._unanalysed[0] if self._unanalysed else 0
        crowded = len(self._unanalysed) > _UNITS_AHEAD
        return beyond_oldest < (_LEAST_SECONDS_AHEAD if crowded else _SECONDS_AHEAD)
