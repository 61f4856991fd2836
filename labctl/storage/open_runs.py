"""Lists the run files being written, so that a later start can find those left open."""

import hashlib
import json
import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from labctl.core.paths import state_folder

Writer = list[str | float]
"""A writer is known by its host, its process number and its start time."""


def this_writer() -> Writer:
    return [socket.gethostname(), os.getpid(), psutil.Process().create_time()]


def is_dead(writer: Writer) -> bool:
    """Say whether a writer has died. The answer is False if it is on another computer."""
    host, pid, created = writer
    if host != socket.gethostname():
        return False
    try:
        process = psutil.Process(int(pid))
        # Process numbers are reused, and the start time can shift with the system's clock.
        reused = abs(process.create_time() - float(created)) > 60
        return reused or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False


def add(path: Path) -> None:
    """List a file as open. This never fails, because loading repairs an unlisted file too."""
    with suppress(OSError):
        _entry(path).parent.mkdir(parents=True, exist_ok=True)
        _entry(path).write_text(json.dumps([str(path.absolute()), this_writer()]), encoding="utf-8")


def remove(path: Path) -> None:
    with suppress(OSError):
        _entry(path).unlink()


def is_listed(path: Path) -> bool:
    """Say whether a writer on this computer began this file and did not finish it."""
    return _entry(path).exists()


def is_being_written(path: Path) -> bool:
    with suppress(OSError, ValueError):
        return not is_dead(json.loads(_entry(path).read_text(encoding="utf-8"))[1])
    return False


def abandoned() -> Iterator[Path]:
    for entry in (state_folder() / "running").glob("*.json"):
        with suppress(OSError, ValueError):
            path, writer = json.loads(entry.read_text(encoding="utf-8"))
            if is_dead(writer):
                yield Path(path)


def _entry(path: Path) -> Path:
    name = hashlib.sha256(os.fsencode(path.absolute())).hexdigest()[:16]
    return state_folder() / "running" / f"{name}.json"
