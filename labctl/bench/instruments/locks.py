"""One program at a time holds a real instrument. The system frees it when that program ends."""

import getpass
import hashlib
import json
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

import psutil
from filelock import FileLock, Timeout

from labctl.bench.config.bench_file import BenchFile
from labctl.core.errors import BenchInUse
from labctl.core.paths import state_folder

from .addresses import instrument_names, names_of

_WAIT_FOR_RAMP, _WAIT_FOR_OWN = 60.0, 3.0


@dataclass(frozen=True)
class Holder:
    """The program that the user sees, whose worker holds the locks."""

    pid: int
    program: str
    user: str = field(default_factory=getpass.getuser)
    since: str = field(default_factory=lambda: time.strftime("%Y-%m-%d %H:%M"))
    is_leaving: bool = False

    @classmethod
    def this_program(cls) -> Self:
        process = psutil.Process()
        first, *rest = process.cmdline() or [process.name()]
        return cls(process.pid, " ".join([Path(first).name, *rest])[:200])

    def is_alive(self) -> bool:
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        return False


class InstrumentLocks(ExitStack):
    """Locks each instrument by its address, so that a copy of the bench file is no way round."""

    def __init__(self, file: BenchFile, holder: Holder) -> None:
        super().__init__()
        self._holder, self._names = holder, sorted(instrument_names(file))
        with ExitStack() as held:
            for name in self._names:
                lock = FileLock(state_file(name, ".lock"), thread_local=False)
                _acquire(lock, name, holder)
                held.callback(lock.release)
                _write_note(name, holder)
            self.push(held.pop_all())

    def announce_leaving(self) -> None:
        """Whoever wants the instruments next then waits while the outputs ramp down."""
        for name in self._names:
            with suppress(OSError):
                _write_note(name, replace(self._holder, is_leaving=True))


def state_file(instrument: str, suffix: str) -> Path:
    folder = state_folder() / "instruments"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / (hashlib.sha256(instrument.encode()).hexdigest()[:16] + suffix)


def _write_note(name: str, holder: Holder) -> None:
    state_file(name, ".json").write_text(json.dumps(asdict(holder)), encoding="utf-8")


def _acquire(lock: FileLock, name: str, asker: Holder) -> None:
    start, holder, time_limit = time.monotonic(), None, 0.2
    while time.monotonic() - start < time_limit:
        with suppress(Timeout):
            lock.acquire(timeout=0.2)
            return
        with suppress(OSError, ValueError, TypeError):
            holder = Holder(**json.loads(state_file(name, ".json").read_text(encoding="utf-8")))
            if holder.is_leaving or not holder.is_alive():
                time_limit = _WAIT_FOR_RAMP
            else:
                # Windows may be late in freeing the locks of this program's own dead worker.
                time_limit = _WAIT_FOR_OWN if holder.pid == asker.pid else 0
    if holder and holder.pid == asker.pid:
        raise BenchInUse(
            f"the bench is in use: {name} is held by another Bench in this program. Use that one, "
            "or close it. `outputs_off` on either makes the outputs safe."
        )
    who = "another program"
    if holder:
        who = f"{holder.user} since {holder.since}, in `{holder.program}` (process {holder.pid})"
    raise BenchInUse(
        f"the bench is in use: {name} is held by {who}. Use that program, or end it, which "
        "makes its outputs safe."
    )


class DriftMark:
    """Remembers that an instrument such as a heater has been on, until all is steady again.

    The mark of a real instrument is a file, since the next run may be another program's.
    """

    def __init__(self, file: BenchFile, role: str) -> None:
        self._is_set = False
        name = min(names_of(file, role), default="" if file.simulated else file.path)
        self._path = state_file(name, ".drifting") if name else None

    def __bool__(self) -> bool:
        return self._path.exists() if self._path else self._is_set

    def set(self) -> None:
        self._is_set = True
        if self._path:
            self._path.touch()

    def clear(self) -> None:
        self._is_set = False
        if self._path:
            self._path.unlink(missing_ok=True)
