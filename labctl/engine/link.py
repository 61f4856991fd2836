"""The front's end of one worker process."""

import math
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import IO, Any
from weakref import WeakSet

from labctl.bench import BenchFile
from labctl.bench.claim import Holder
from labctl.core.errors import Interrupted
from labctl.core.steps import Set

from .heartbeat import Beat, Heartbeat
from .messages import Begin, Energised, Hold, Open, OutputsOff, Pipe, Reply

# Seconds of silence after which a process counts as hung. A front that hangs leaves the worker
# in charge, with its limits, so it is given longer.
WORKER_PATIENCE = 5.0
FRONT_PATIENCE = 10.0
# With the outputs off, as while it loads its libraries.
_IDLE_PATIENCE = 120.0
_PIPE_ENDS: WeakSet[IO[bytes]] = WeakSet()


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


class Link:
    """Passes all but replies to `deliver`, and last of all a WorkerLost if the worker dies.

    If outputs may then be on, `rescue` first gets the set-up's name, and returns its failures.
    """

    def __init__(
        self,
        file: BenchFile,
        deliver: Callable[[object], None],
        rescue: Callable[[str], list[str]],
        is_responsive: Callable[[], bool],
    ) -> None:
        # In a group of its own, Ctrl-C reaches the front alone, which stops the run in good order.
        if sys.platform == "win32":
            flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        else:
            flags = 0
        # -P keeps files in the user's folder from standing in for libraries.
        self.process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", "labctl.engine.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
            creationflags=flags,
        )
        assert process.stdin is not None
        assert process.stdout is not None
        _PIPE_ENDS.update((process.stdin, process.stdout))
        self._pipe = Pipe(process.stdout, process.stdin)
        self._deliver, self._rescue = deliver, rescue
        self._ordering = threading.Lock()
        self._awaited: deque[tuple[object, Future[Any]]] = deque()
        self._closing = self._hung = self._delivering = False
        self._energised: str | None = None
        self._held = Set()
        self.lost: WorkerLost | None = None
        self.opened = self.request(Open(file, Holder.this_program(), FRONT_PATIENCE))
        self._heartbeat = Heartbeat(
            lambda: self.send(Beat()) if is_responsive() else None, self._patience, self._end_hung
        )
        self._receiver = threading.Thread(target=self._receive, name="link", daemon=True)
        self._receiver.start()

    def send(self, message: object) -> None:
        self._pipe.send(message)

    def request(self, message: object) -> Future[Any]:
        """Send a message that the worker replies to."""
        reply: Future[Any] = Future()
        # What has been sent cannot be taken back.
        reply.set_running_or_notify_cancel()
        with self._ordering:
            if self.lost:
                reply.set_exception(self.lost)
            else:
                self._awaited.append((message, reply))
                self.send(message)
        return reply

    def held(self, setup: str) -> Set:
        """The conditions that were set by hand on this set-up, and still stand."""
        return self._held if setup == self._energised else Set()

    def hang_up(self) -> None:
        """The worker takes this as the order to make safe and leave."""
        self._closing = True
        self._pipe.hang_up()

    def join(self) -> None:
        """Wait until the worker has gone."""
        # A wait without a timeout cannot be interrupted on Windows.
        while self._receiver.is_alive():
            self._receiver.join(0.05)

    def _patience(self) -> float:
        if self._delivering:
            # The user's listener is what keeps us from hearing.
            return math.inf
        return _IDLE_PATIENCE if self._at_stake() is None else WORKER_PATIENCE

    def _at_stake(self) -> str | None:
        """The set-up whose outputs may be on: empty if unknown, and None if none may be."""
        if self._energised is not None or not self.opened.done() or self.opened.exception():
            return self._energised
        # What the worker said last may not have reached us.
        asked = (message for message, _ in self._awaited.copy())
        return next((m.setup for m in asked if isinstance(m, Begin | Hold | OutputsOff)), None)

    def _end_hung(self) -> None:
        """It holds the card and the ports, so it must go before anyone else can reach them."""
        self._hung = True
        self.process.kill()

    def _receive(self) -> None:
        try:
            for message in self._pipe:
                self._delivering = True
                self._take(message)
                self._heartbeat.hear()
                self._delivering = False
        except BaseException:
            # A worker that nobody listens to must not keep its outputs.
            self.process.kill()
            raise
        finally:
            self._see_off()

    def _see_off(self) -> None:
        code = self.process.wait()
        self._heartbeat.end()
        self._pipe.hang_up()
        cause = "the worker process " + ("hung" if self._hung else f"ended (exit code {code})")
        setup = self._at_stake()
        failures = [] if setup is None else self._rescue(setup)
        with self._ordering:
            self.lost = WorkerLost(cause, setup is not None, failures)
        if not self._closing or self.lost.rescued:
            self._deliver(self.lost)
        while self._awaited:
            self._awaited.popleft()[1].set_exception(self.lost)

    def _take(self, message: object) -> None:
        match message:
            case Reply(value, None):
                self._awaited.popleft()[1].set_result(value)
            case Reply(_, error):
                self._awaited.popleft()[1].set_exception(error)
            case Energised(setup, held):
                self._energised, self._held = setup, held
            case Beat():
                pass
            case _:
                self._deliver(message)
