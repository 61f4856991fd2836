"""Runs a reader in another process, because a damaged file can crash or hang its library.

One flipped bit is enough for SciPy's MATLAB reader, and would take the window and a live run with
it. The process stays until the program ends, so that many files pay for one start. It is no pool
of loky or multiprocessing, because those cannot start inside the workers of a user's own pool.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from labctl.core.errors import InputError

from .table import Table

# Each limit is a base and a share for each megabyte of the file. The time is that of the
# processor, so that a slow disk or a busy computer does not count.
SECONDS, SECONDS_FOR_A_MEGABYTE = 5.0, 5.0
# Deflate packs at most a thousand bytes into one.
MEGABYTES, MEGABYTES_FOR_A_MEGABYTE = 500.0, 1000.0
_ONE_AT_A_TIME = threading.Lock()
# By the id of the process that started it, because a fork must not share its parent's.
_READERS: dict[int, "subprocess.Popen[bytes]"] = {}


def read_isolated(library: str, reader: Callable[..., Table], path: Path, *options: Any) -> Table:
    """`library` is imported before the time starts to count."""
    size, finished = path.stat().st_size / 1e6, threading.Event()
    with _ONE_AT_A_TIME, ThreadPoolExecutor(1) as threads:
        requests, replies = _pipes()
        watching = None
        try:
            _send(requests, (library, reader, (path.absolute(), *options)))
            watching = threads.submit(_watch, pickle.load(replies), size, finished)
            outcome: Table | Exception = pickle.load(replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            finished.set()
            _end_reader()
            cause = (watching and watching.result()) or "its reader crashed"
            raise InputError(f"it seems to be damaged: {cause}") from None
        except BaseException:
            _end_reader()
            raise
        finally:
            finished.set()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _pipes() -> tuple[IO[bytes], IO[bytes]]:
    process = _READERS.get(os.getpid())
    if process is None or process.poll() is not None:
        _end_reader()
        flags = 0
        if sys.platform == "win32":
            flags = subprocess.CREATE_NO_WINDOW
        process = _READERS[os.getpid()] = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            creationflags=flags,
        )
    assert process.stdin
    assert process.stdout
    return process.stdin, process.stdout


@atexit.register
def _end_reader() -> None:
    if process := _READERS.pop(os.getpid(), None):
        with suppress(OSError), process:
            process.kill()


def _watch(pid: int, size: float, finished: threading.Event) -> str:
    """Ends the process when it passes a limit, and returns the reason."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        most_seconds = sum(process.cpu_times()[:2]) + SECONDS + SECONDS_FOR_A_MEGABYTE * size
        most_bytes = process.memory_info().rss + 1e6 * (MEGABYTES + MEGABYTES_FOR_A_MEGABYTE * size)
        while not finished.wait(0.05):
            is_slow = sum(process.cpu_times()[:2]) > most_seconds
            if is_slow or process.memory_info().rss > most_bytes:
                process.kill()
                return f"reading it takes far too much {'time' if is_slow else 'memory'}"
    return ""


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def serve() -> None:
    """The other process. It ends when its input closes."""
    # Ctrl-C is for the caller, which then ends this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # What a library prints must not get among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    with suppress(EOFError, BrokenPipeError):
        while True:
            _send(replies, _answer(replies, *pickle.load(sys.stdin.buffer)))


def _answer(
    replies: IO[bytes], library: str, reader: Callable[..., Table], arguments: tuple[Any, ...]
) -> Table | Exception:
    # The reader says so itself if its library is missing.
    with suppress(ImportError):
        import_module(library)
    # On Windows, the process that the caller started may be only a launcher.
    _send(replies, os.getpid())
    try:
        return reader(*arguments)
    except InputError as error:
        return error
    # A library's own error may not survive pickling, and a panic in Rust is no Exception.
    except BaseException as error:
        return RuntimeError(getattr(error, "strerror", None) or str(error))
