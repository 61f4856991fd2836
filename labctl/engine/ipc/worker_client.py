"""The front's end of one worker process."""

import logging
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any, TypeVar
from weakref import WeakSet

from labctl.bench import BenchFile
from labctl.bench.instruments.locks import Holder
from labctl.core.errors import Interrupted

from .heartbeat import Beat, Heartbeat
from .messages import Begin, ManualStep, Open, OutputsOff, OutputsOn, Pipe, Reply
from .worker_process import WorkerProcess

# Seconds of silence after which a process counts as hung. A front that hangs leaves the worker
# in charge, with its limits, so it is given longer.
WORKER_TIME_LIMIT = 5.0
FRONT_TIME_LIMIT = 10.0
# With the outputs off, as while it loads its libraries.
_IDLE_TIME_LIMIT = 120.0
_PIPE_ENDS: WeakSet[IO[bytes]] = WeakSet()
_Reply = TypeVar("_Reply")


def awaited(future: Future[_Reply], check_cancelled: Callable[[], None] = lambda: None) -> _Reply:
    # A wait without a timeout cannot be interrupted on Windows.
    while not wait([future], 0.05).done:
        check_cancelled()
    return future.result()


def _let_go_of_workers() -> None:
    """A forked child that held our ends open would hide the front's death from the worker."""
    with Path(os.devnull).open("wb") as nowhere:
        for end in _PIPE_ENDS:
            if not end.closed:
                os.dup2(nowhere.fileno(), end.fileno(), inheritable=False)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_let_go_of_workers)


class WorkerLost(Interrupted):
    """The worker process ended without being asked to."""

    def __init__(self, cause: str, rescued: bool, failures: list[str]) -> None:
        outcome = "; ".join(failures) or "the outputs have been made safe"
        super().__init__(f"{cause}; {outcome}" if rescued else cause)
        self.rescued, self.failures = rescued, failures


class WorkerClient:
    """Passes all but replies to `deliver`, and last of all a WorkerLost if the worker dies.

    If outputs may then be on, `rescue` first gets the set-up's name, and returns its failures.
    `deliver` has a thread of its own, so a listener that blocks cannot delay a rescue.
    """

    def __init__(
        self,
        file: BenchFile,
        deliver: Callable[[object], None],
        rescue: Callable[[str, Callable[[object], None]], list[str]],
        is_responsive: Callable[[], bool],
    ) -> None:
        self.process = process = WorkerProcess()
        _PIPE_ENDS.update((process.input, process.output))
        self._pipe = Pipe(process.output, process.input)
        self._deliver, self._rescue = deliver, rescue
        self._ordering = threading.Lock()
        self._awaited: deque[tuple[object, Future[Any]]] = deque()
        self.is_open = self._closing = self._hung = False
        self._inbox: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._setup_with_outputs_on: str | None = None
        self._held: Mapping[str, float] = {}
        self.lost: WorkerLost | None = None
        self.opened = self.request(Open(file, Holder.this_program(), FRONT_TIME_LIMIT))
        self._heartbeat = Heartbeat(
            lambda: self.send(Beat()) if is_responsive() else None, self._time_limit, self._end_hung
        )
        threading.Thread(target=self._receive, name="receiver", daemon=True).start()
        self._deliverer = threading.Thread(target=self._deliver_all, name="events", daemon=True)
        self._deliverer.start()

    def send(self, message: object) -> None:
        self._pipe.send(message)

    def request(self, message: object) -> Future[Any]:
        """Send a message that the worker replies to."""
        reply: Future[Any] = Future()
        # What has been sent cannot be taken back.
        reply.set_running_or_notify_cancel()
        with self._ordering:
            if self.lost:
                reply.set_exception(self._why_gone(self.lost))
            else:
                self._awaited.append((message, reply))
                self.send(message)
        return reply

    def held(self, setup: str) -> Mapping[str, float]:
        """Return the values that were set by hand on this set-up, and still stand."""
        return self._held if setup == self._setup_with_outputs_on else {}

    def hang_up(self) -> None:
        """The worker takes this as the order to make safe and leave."""
        self._closing = True
        self._pipe.hang_up()

    def join(self) -> None:
        """Wait until the worker has gone."""
        # A wait without a timeout cannot be interrupted on Windows.
        while self._deliverer.is_alive():
            self._deliverer.join(0.05)

    def _time_limit(self) -> float:
        return _IDLE_TIME_LIMIT if self._at_stake() is None else WORKER_TIME_LIMIT

    def _at_stake(self) -> str | None:
        """Return the set-up whose outputs may be on: empty if unknown, and None if none may be."""
        if self._setup_with_outputs_on is not None or not self.is_open:
            return self._setup_with_outputs_on
        # What the worker said last may not have reached us.
        asked = (message for message, _ in self._awaited.copy())
        return next(
            (m.setup for m in asked if isinstance(m, Begin | ManualStep | OutputsOff)), None
        )

    def _end_hung(self) -> None:
        """It holds the card and the ports, so it must go before anyone else can reach them."""
        self._hung = True
        self.process.kill()

    def _receive(self) -> None:
        try:
            for message in self._pipe:
                self._heartbeat.hear()
                self._take(message)
        except BaseException:
            # A worker that nobody listens to must not keep its outputs.
            self.process.kill()
            raise
        finally:
            self._see_off()

    def _deliver_all(self) -> None:
        while call := self._inbox.get():
            try:
                call()
            except BaseException:
                self.process.kill()
                logging.getLogger("labctl").exception("A message from the worker was lost.")

    def _post(self, message: object) -> None:
        self._inbox.put(partial(self._deliver, message))

    def _see_off(self) -> None:
        code = self.process.wait()
        self._heartbeat.end()
        self._pipe.hang_up()
        cause = "the worker process " + ("hung" if self._hung else f"ended (exit code {code})")
        setup = self._at_stake()
        failures = [] if setup is None else self._rescue(setup, self._post)
        self._inbox.put(partial(self._declare_lost, WorkerLost(cause, setup is not None, failures)))
        self._inbox.put(None)

    def _declare_lost(self, lost: WorkerLost) -> None:
        with self._ordering:
            self.lost = lost
        if not self._closing or lost.rescued:
            self._deliver(lost)
        while self._awaited:
            self._awaited.popleft()[1].set_exception(self._why_gone(lost))

    def _why_gone(self, lost: WorkerLost) -> BaseException:
        """A worker that could not open the bench leaves, and has said why."""
        return (self.opened.done() and self.opened.exception()) or lost

    def _take(self, message: object) -> None:
        match message:
            case Reply(value, None):
                self.is_open = True
                self._inbox.put(partial(self._awaited.popleft()[1].set_result, value))
            case Reply(_, error):
                self._inbox.put(partial(self._awaited.popleft()[1].set_exception, error))
            case OutputsOn(setup, held):
                self._setup_with_outputs_on, self._held = setup, held
            case Beat():
                pass
            case _:
                self._post(message)
