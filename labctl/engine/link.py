"""The front's end of one worker process."""

import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import IO
from weakref import WeakSet

from labctl.bench import BenchFile
from labctl.core.errors import LabctlError

from .messages import Pipe, Reply

_PIPE_ENDS: WeakSet[IO[bytes]] = WeakSet()


def _let_go_of_workers() -> None:
    """A forked child that held our ends open would hide the front's death from the worker."""
    with Path(os.devnull).open("wb") as nowhere:
        for end in _PIPE_ENDS:
            if not end.closed:
                os.dup2(nowhere.fileno(), end.fileno(), inheritable=False)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_let_go_of_workers)


class WorkerLost(LabctlError):
    """The worker process ended without being asked to."""


class Link:
    """Passes all but replies to `deliver`, and last of all a WorkerLost if the worker dies."""

    def __init__(self, file: BenchFile, deliver: Callable[[object], None]) -> None:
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
        self._deliver = deliver
        self._ordering = threading.Lock()
        self._awaited: deque[Future[None]] = deque()
        self._closing = False
        self.lost: WorkerLost | None = None
        self.opened = self.request(file)
        self._receiver = threading.Thread(target=self._receive, name="link", daemon=True)
        self._receiver.start()

    def send(self, message: object) -> None:
        self._pipe.send(message)

    def request(self, message: object) -> Future[None]:
        """Send a message that the worker replies to."""
        reply: Future[None] = Future()
        with self._ordering:
            if self.lost:
                reply.set_exception(self.lost)
            else:
                self._awaited.append(reply)
                self.send(message)
        return reply

    def close(self) -> None:
        """Hang up, which the worker takes as the order to make safe and leave."""
        self._closing = True
        self._pipe.hang_up()
        self.join()

    def join(self) -> None:
        """Wait until the worker has gone."""
        self._receiver.join()

    def _receive(self) -> None:
        for message in self._pipe:
            if not isinstance(message, Reply):
                self._deliver(message)
            elif message.error:
                self._awaited.popleft().set_exception(message.error)
            else:
                self._awaited.popleft().set_result(None)
        code = self.process.wait()
        self._pipe.hang_up()
        with self._ordering:
            self.lost = WorkerLost(f"the worker process ended (exit code {code})")
        if not self._closing:
            self._deliver(self.lost)
        while self._awaited:
            self._awaited.popleft().set_exception(self.lost)
