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
