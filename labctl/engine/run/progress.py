"""Estimates the time left from the pace of recent units."""

import time
from collections import deque

from labctl.core.events import Progress

_SAMPLE_INTERVAL = 0.1
_SAMPLES = 100


class ProgressEstimator:
    def __init__(self, total: int) -> None:
        self.total = total
        self._marks: deque[tuple[float, int]] = deque(maxlen=_SAMPLES)

    def forget_pace(self) -> None:
        """After a pause, earlier marks would count the pause as work."""
        self._marks = deque(maxlen=_SAMPLES)

    def at(self, done: int) -> Progress:
        now, marks = time.monotonic(), self._marks
        if not marks or now - marks[-1][0] > _SAMPLE_INTERVAL:
            marks.append((now, done))
        then, done_then = marks[0]
        if len(marks) < 2 or done == done_then:
            return Progress(done, self.total, None)
        return Progress(done, self.total, (self.total - done) * (now - then) / (done - done_then))
