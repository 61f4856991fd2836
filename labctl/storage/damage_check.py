"""Checks a run file for damage in a child process, before this process opens it.

On a damaged file libhdf5 can loop for ever or crash, while it holds Python's lock. That would
freeze the window, ignore Ctrl-C and end a live run. It also reads a missing end as zeros.
"""

import os
import struct
import time
import zlib
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from labctl.core.child_process import ChildDied, call_in_child
from labctl.core.errors import InputError
from labctl.core.paths import cache_folder

from . import open_runs
from .damage_check_child import DamageCheck, read_attributes

STEP_SECONDS = 3.0
"""Seconds that one step of the check may take. It normally takes a millisecond."""
_TRIES = 5
_SIGNATURE = b"\x89HDF\r\n\x1a\n"
# That of HDF5 1.10: signature, version, size of an address, flags, and the end of the file.
_SUPERBLOCK = struct.Struct("<8sBBxB16xQ")
_HEAD_BYTES = 1 << 18
_REMEMBERED_RUNS = 4096

_sound: deque[str] = deque(maxlen=200)


class DamagedFile(InputError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} is damaged: {cause}")


def check_for_damage(path: Path) -> None:
    """Raise InputError unless the file is safe to open and has all of its committed rows."""
    stamp = _stamp(path)
    if stamp in _sound:
        return
    with suppress(OSError, ValueError):
        if _verdict_file(stamp).read_text(encoding="ascii") == stamp:
            return
    _check_with_retries(path)
    if not is_left_open(path):
        _remember(stamp)


def run_attributes(paths: Sequence[str], names: Sequence[str]) -> list[dict[str, str] | None]:
    """Read a few attributes of many files in one call. None means that a file needs `load`."""
    try:
        return call_in_child("h5py", read_attributes, paths, names, STEP_SECONDS)
    except ChildDied:
        return [None] * len(paths)


def mark_as_sound(path: Path) -> None:
    """Spare a file the check, because labctl has just written and closed it."""
    with suppress(OSError):
        _remember(_stamp(path))


def is_hdf5(path: Path) -> bool:
    return _superblock(path)[0]


def is_left_open(path: Path) -> bool:
    """HDF5 marks a file while it is written, and plain readers refuse one that is marked."""
    return _superblock(path)[1]


def needs_repair(path: Path) -> bool:
    _, left_open, size = _superblock(path)
    return left_open or size > path.stat().st_size


def _remember(stamp: str) -> None:
    _sound.append(stamp)
    with suppress(OSError):
        _verdict_file(stamp).parent.mkdir(parents=True, exist_ok=True)
        _verdict_file(stamp).write_text(stamp, encoding="ascii")


def _verdict_file(stamp: str) -> Path:
    """Stamps share a fixed number of files, so that the cache cannot grow without end."""
    return cache_folder() / "sound-runs" / str(zlib.crc32(stamp.encode()) % _REMEMBERED_RUNS)


def _stamp(path: Path) -> str:
    """The stamp has a checksum, since a file's times advance only every few milliseconds."""
    with path.open("rb") as file:
        about, head = os.fstat(file.fileno()), zlib.crc32(file.read(_HEAD_BYTES))
    return f"{about.st_dev} {about.st_ino} {about.st_size} {about.st_mtime_ns} {head}"


def _superblock(path: Path) -> tuple[bool, bool, int]:
    """Return whether the file is HDF5, whether it is left open, and its stated size."""
    with path.open("rb") as file:
        head = file.read(_SUPERBLOCK.size).ljust(_SUPERBLOCK.size, b"\0")
    signature, version, address_bytes, flags, size = _SUPERBLOCK.unpack(head)
    is_recent = (signature, version, address_bytes) == (_SIGNATURE, 3, 8)
    return signature == _SIGNATURE, is_recent and bool(flags), size * is_recent


def _check_with_retries(path: Path) -> None:
    """A file that is being written, or is opened for that just now, can look bad for a moment."""
    for _ in range(_TRIES):
        _, left_open, size = _superblock(path)
        # A writer that was killed, or ran out of room, may not have reached the end that it noted.
        is_short = size > path.stat().st_size
        if is_short and not open_runs.is_listed(path):
            problem = "its end is missing"
        else:
            check = DamageCheck(path.absolute(), left_open or is_short, STEP_SECONDS)
            try:
                problem = call_in_child("h5py", check.run)
            except ChildDied:
                problem = f"the HDF5 library crashed on it, or hung for {STEP_SECONDS:g} s"
                break
        if not problem:
            return
        if not (left_open or is_left_open(path)):
            break
        time.sleep(0.05)
    if not is_hdf5(path):
        raise InputError(f"{path} is not a labctl run, or is damaged: {problem}")
    raise DamagedFile(path, problem)
