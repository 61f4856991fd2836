"""One program at a time holds a real instrument. The system frees it when that program ends."""

import getpass
import hashlib
import json
import os
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import psutil
from filelock import FileLock, Timeout

from labctl.core.errors import BenchInUse
from labctl.core.folders import state_folder

from .backend import SIMULATED
from .bench_file import BenchFile

# For a worker that has outlived its program, and is still ramping down.
_WAIT_FOR_ORPHAN = 60.0


@dataclass(frozen=True)
class Holder:
    """The program that the user sees, whose worker holds the locks."""

    pid: int
    program: str
    user: str = field(default_factory=getpass.getuser)
    since: str = field(default_factory=lambda: time.strftime("%Y-%m-%d %H:%M"))

    @classmethod
    def this_program(cls) -> Self:
        process = psutil.Process()
        first, *rest = process.cmdline() or [process.name()]
        return cls(process.pid, " ".join([Path(first).name, *rest])[:200])

    def is_alive(self) -> bool:
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        return False


def claim(file: BenchFile, holder: Holder) -> ExitStack:
    """Lock each instrument by its address, so that a copy of the bench file is no way round."""
    with ExitStack() as held:
        for address in sorted(_addresses(file)):
            name = hashlib.sha256(address.encode()).hexdigest()[:16]
            path = state_folder() / "instruments" / f"{name}.lock"
            path.parent.mkdir(parents=True, exist_ok=True)
            lock, note = FileLock(path, thread_local=False), path.with_suffix(".json")
            _acquire(lock, note, address)
            held.callback(lock.release)
            note.write_text(json.dumps(asdict(holder)), encoding="utf-8")
        return held.pop_all()


def _addresses(file: BenchFile) -> set[str]:
    found = set()
    for role, binding in file.instruments.items():
        if binding.backend not in (SIMULATED, "manual"):
            options = binding.options(role).model_dump()
            place = next(
                (options[key] for key in ("address", "port", "device") if key in options), None
            )
            emulated = f" on the emulators at {file.emulator}" if file.emulator else ""
            found.add(f"{str(place or binding.backend).upper()}{emulated}")
    return found


def _acquire(lock: FileLock, note: Path, address: str) -> None:
    with suppress(Timeout):
        lock.acquire(timeout=0.2)
        return
    who = "another program"
    with suppress(OSError, ValueError, TypeError, Timeout):
        holder = Holder(**json.loads(note.read_text(encoding="utf-8")))
        who = f"{holder.user} since {holder.since}, in `{holder.program}` (process {holder.pid})"
        # Windows may be late in freeing the locks of this program's own dead worker.
        if (ours := holder.pid == os.getpid()) or not holder.is_alive():
            lock.acquire(timeout=3 if ours else _WAIT_FOR_ORPHAN)
            return
    raise BenchInUse(
        f"the bench is in use: {address} is held by {who}. Use that program, or end it, which "
        "makes its outputs safe."
    )
