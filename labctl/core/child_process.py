"""Parses a file in a child process, because a damaged file can crash or hang its library.

One flipped bit is enough for libhdf5 or SciPy's MATLAB reader, and would take the window and a
live run with it. A child is reused, so that many files pay for one start. It is not from a pool of
loky or multiprocessing, because those cannot start inside the workers of a user's own pool.
"""

import atexit
import faulthandler
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import IO, Any, NamedTuple, TypeVar

from .errors import InputError, LabctlError

_Value = TypeVar("_Value")
_IDLE_SECONDS = 60
_idle: list["subprocess.Popen[bytes]"] = []


class Budget(NamedTuple):
    """What a call may use. The time is CPU time, so a slow disk or a busy host does not count."""

    seconds: float
    megabytes: float


class ChildDied(InputError):
    """The call crashed the child process, or passed a limit."""


def call_in_child(
    library: str, function: Callable[..., _Value], *arguments: Any, budget: Budget | None = None
) -> _Value:
    """Return the function's value. `library` is imported before the budget starts to count."""
    if budget:
        # The baseline must be taken as soon as the call begins.
        import_module("psutil")
    while True:
        # Each thread takes its own child, so that a damaged file holds up no other file.
        try:
            child, is_new = _idle.pop(), False
        except IndexError:
            child, is_new = _start(), True
        assert child.stdin
        assert child.stdout
        pid, reply, finished = 0, None, threading.Event()
        causes = ["its reader crashed"]
        try:
            with suppress(EOFError, OSError, pickle.UnpicklingError):
                _send(child.stdin, (library, function, arguments))
                pid = pickle.load(child.stdout)
                if budget:
                    watched = pid, budget, finished, causes
                    threading.Thread(target=_enforce, args=watched, daemon=True).start()
                reply = pickle.load(child.stdout)
        finally:
            finished.set()
            _idle.append(child) if reply else _end(child)
        if reply:
            value: _Value = reply[0]
            if isinstance(value, Exception):
                raise value
            return value
        if pid:
            raise ChildDied(f"it seems to be damaged: {causes[-1]}")
        # An older child may have ended by itself while it was idle.
        if is_new:
            raise LabctlError(f"the file cannot be read, because {sys.executable} does not start")


def end_child_after(seconds: float) -> None:
    """Restart the child's timer. It needs no interpreter, so it also ends a loop in C code."""
    faulthandler.dump_traceback_later(seconds, exit=True)


def _start() -> "subprocess.Popen[bytes]":
    # A group of its own keeps Ctrl-C for the caller, which then ends the child.
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        # On Windows, a process's working folder can be neither renamed nor deleted.
        cwd=sys.prefix,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,
        creationflags=flags,
    )


def _end(child: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), child:
        child.kill()


@atexit.register
def _end_idle() -> None:
    while _idle:
        _end(_idle.pop())


if sys.platform != "win32":
    # A fork of the caller would take the caller's replies.
    os.register_at_fork(after_in_child=_idle.clear)


def _enforce(pid: int, budget: Budget, finished: threading.Event, causes: list[str]) -> None:
    import psutil

    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(pid)
        most_seconds = sum(child.cpu_times()[:2]) + budget.seconds
        most_bytes = child.memory_info().rss + 1e6 * budget.megabytes
        while not finished.wait(0.05):
            is_slow = sum(child.cpu_times()[:2]) > most_seconds
            if is_slow or child.memory_info().rss > most_bytes:
                causes.append(f"reading it takes far too much {'time' if is_slow else 'memory'}")
                child.kill()


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def serve() -> None:
    """Answer calls in the child, until its input closes or it has been idle for long."""
    # What a library prints must not get among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    with suppress(EOFError, BrokenPipeError):
        while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
            faulthandler.cancel_dump_traceback_later()
            reply = [_answer(replies, *pickle.load(sys.stdin.buffer))]
            faulthandler.cancel_dump_traceback_later()
            _send(replies, reply)
            del reply
            end_child_after(_IDLE_SECONDS)
    # A crash in tidying up after a damaged file would bring up the system's crash report.
    os._exit(0)


def _answer(replies: IO[bytes], library: str, function: Any, arguments: Any) -> object:
    # The function says so itself if its library is missing.
    with suppress(ImportError):
        import_module(library)
    # On Windows, the process that the caller started may be only a launcher.
    _send(replies, os.getpid())
    try:
        return function(*arguments)
    except InputError as error:
        return error
    # A library's own error may not survive pickling, and a panic in Rust is no Exception.
    except BaseException as error:
        return RuntimeError(getattr(error, "strerror", None) or str(error))
