"""Starts the worker so that it outlives its program, for as long as a ramp down takes."""

import subprocess
import sys
from contextlib import suppress
from typing import IO

import psutil

# On Windows, Jupyter and `taskkill /T` end all of a program's descendants. A worker is not
# among them once the process that started it has ended. Elsewhere, its own session is enough.
DETACHED = sys.platform == "win32"

# -P keeps files in the user's folder from standing in for libraries.
_WORKER = [sys.executable, "-P", "-m", "labctl.engine.worker"]
_LAUNCHER = (
    "import subprocess, sys; "
    "print(subprocess.Popen(sys.argv[1:], stdin=sys.stdin, stdout=sys.stdout).pid, flush=True)"
)


class WorkerProcess:
    def __init__(self) -> None:
        # In a group of its own, Ctrl-C reaches the front alone, which stops the run in good order.
        if sys.platform == "win32":
            flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        else:
            flags = 0
        self._child = child = subprocess.Popen(
            [sys.executable, "-ISc", _LAUNCHER, *_WORKER] if DETACHED else _WORKER,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
            creationflags=flags,
        )
        assert child.stdin is not None
        assert child.stdout is not None
        self.input: IO[bytes] = child.stdin
        self.output: IO[bytes] = child.stdout
        self.pid = int(self.output.readline()) if DETACHED else child.pid
        self._process = psutil.Process(self.pid)
        if DETACHED:
            child.wait()

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._process.kill()

    def wait(self) -> int | None:
        """Return the exit code, where the system still knows it."""
        return self._child.wait() if self.pid == self._child.pid else self._process.wait()
