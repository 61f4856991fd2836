"""What the front has asked of the run in progress: steps, pause, stop and answers."""

import threading
from collections import deque
from collections.abc import Callable

from labctl.bench import Task
from labctl.core.errors import GapError, LabctlError, Stopped


class Controls:
    """The thread that reads the pipe fills this. After `stop`, every wait raises Stopped."""

    def __init__(self) -> None:
        self.stopped = threading.Event()
        self.over = threading.Event()
        """A stop sets this, and so does the end of the plan."""
        self.made_safe: set[str] = set()
        """Outputs that the user has since set to their safe values. They do not wait their turn."""
        self.reason: LabctlError | None = None
        self.paused = False
        self._changed = threading.Condition()
        self._tasks: deque[Task] = deque()
        self._complete = False
        self._answer: str | None = None

    def feed(self, tasks: list[Task] | None) -> None:
        with self._changed:
            self._tasks.extend(tasks or ())
            self._complete = tasks is None
            self._changed.notify()

    def pause(self, paused: bool) -> None:
        with self._changed:
            self.paused = paused
            self._changed.notify()

    def answer(self, text: str) -> None:
        with self._changed:
            self._answer = text
            self._changed.notify()

    def stop(self, reason: LabctlError | None = None) -> None:
        with self._changed:
            self.reason = self.reason or reason or Stopped()
            self.stopped.set()
            self.over.set()
            self._changed.notify()

    def peek(self, time_limit: float | None = None) -> Task | None:
        """Return the next task, or None at the end of the plan."""
        if not self._wait(lambda: bool(self._tasks) or self._complete, time_limit):
            raise GapError("the steps ran out, because the plan or the analysis fell behind")
        return self._tasks[0] if self._tasks else None

    def take(self) -> Task:
        return self._tasks.popleft()

    def put_first(self, tasks: list[Task]) -> None:
        with self._changed:
            self._tasks.extendleft(reversed(tasks))

    def wait_while_paused(self) -> None:
        self._wait(lambda: not self.paused)

    def answer_to(self, ask: Callable[[], None]) -> str:
        self._answer = None
        ask()
        self._wait(lambda: self._answer is not None)
        return self._answer or ""

    def _wait(self, condition: Callable[[], bool], timeout: float | None = None) -> bool:
        with self._changed:
            met = self._changed.wait_for(lambda: self.stopped.is_set() or condition(), timeout)
        if self.stopped.is_set():
            raise Stopped
        return met
