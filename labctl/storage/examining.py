"""Tries out an HDF5 file in another process before this one opens it.

On a damaged file libhdf5 can loop for ever or crash, while it holds Python's lock. That would
freeze the window, ignore Ctrl-C and end a live run. It also reads a missing end as zeros.
"""

import atexit
import json
import os
import struct
import subprocess
import sys
import time
import zlib
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from labctl.core.errors import InputError, LabctlError
from labctl.core.folders import cache_folder

from . import open_runs
from .layout import FORMAT_VERSION
from .overview import FACTOR

PATIENCE = 3.0
"""Seconds that one step of an examination may take. It normally takes a millisecond."""
_TRIES = 5
_SIGNATURE = b"\x89HDF\r\n\x1a\n"
# That of HDF5 1.10: signature, version, size of an address, flags, and the end of the file.
_SUPERBLOCK = struct.Struct("<8sBBxB16xQ")
_HEAD_BYTES = 1 << 18

_sound: deque[str] = deque(maxlen=200)
_idle: list["subprocess.Popen[bytes]"] = []


class DamagedFile(InputError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} is damaged: {cause}")


def examine(path: Path) -> None:
    """Raises InputError unless the file is safe to open and has all of its committed rows."""
    stamp = _stamp(path)
    if stamp in _sound:
        return
    if stamp != _last_written():
        _ask_patiently(path, ())
    if not is_left_open(path):
        _sound.append(stamp)


def run_attributes(path: Path, names: Sequence[str]) -> dict[str, str]:
    """Reads only these attributes, as text. A file that is not a run gives none."""
    found: dict[str, str] = _ask_patiently(path, names)["attributes"]
    return found


def vouch_for(path: Path) -> None:
    """Spares a file that labctl has just closed the examination, since it is loaded next."""
    with suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        (cache_folder() / "last-written").write_text(_stamp(path), encoding="ascii")


def is_left_open(path: Path) -> bool:
    """HDF5 marks a file while it is written, and plain readers refuse one that is marked."""
    return _superblock(path)[1]


def needs_repair(path: Path) -> bool:
    _, left_open, size = _superblock(path)
    return left_open or size > path.stat().st_size


def _last_written() -> str:
    with suppress(OSError, ValueError):
        return (cache_folder() / "last-written").read_text(encoding="ascii")
    return ""


def _stamp(path: Path) -> str:
    """The stamp has a checksum, since a file's times advance only every few milliseconds."""
    with path.open("rb") as file:
        about, head = os.fstat(file.fileno()), zlib.crc32(file.read(_HEAD_BYTES))
    return f"{about.st_dev} {about.st_ino} {about.st_size} {about.st_mtime_ns} {head}"


def _superblock(path: Path) -> tuple[bool, bool, int]:
    """Whether it starts as HDF5 does, whether it is left open, and the size that it should have."""
    with path.open("rb") as file:
        head = file.read(_SUPERBLOCK.size).ljust(_SUPERBLOCK.size, b"\0")
    signature, version, address_bytes, flags, size = _SUPERBLOCK.unpack(head)
    is_recent = (signature, version, address_bytes) == (_SIGNATURE, 3, 8)
    return signature == _SIGNATURE, is_recent and bool(flags), size * is_recent


def _ask_patiently(path: Path, attributes: Sequence[str]) -> dict[str, Any]:
    """A file that is being written, or is opened for that just now, can look bad for a moment."""
    for _ in range(_TRIES):
        is_hdf5, left_open, size = _superblock(path)
        # A writer that was killed, or ran out of room, may not have reached the end that it noted.
        is_short = size > path.stat().st_size
        if is_short and not open_runs.is_listed(path):
            answer = {"problem": "its end is missing"}
        else:
            answer = _ask(path, left_open or is_short, attributes)
        if "problem" not in answer:
            return answer
        if not (left_open or is_left_open(path)):
            break
        time.sleep(0.05)
    if not is_hdf5:
        raise InputError(f"{path} is not a labctl run, or is damaged: {answer['problem']}")
    raise DamagedFile(path, answer["problem"])


def _ask(path: Path, left_open: bool, attributes: Sequence[str]) -> dict[str, Any]:
    request: dict[str, object] = {
        "path": str(path.absolute()),
        "left_open": left_open,
        "attributes": attributes,
    }
    request |= {"patience": PATIENCE, "factor": FACTOR, "version": FORMAT_VERSION}
    line = json.dumps(request).encode() + b"\n"
    while True:
        # Each thread has its own, so that a damaged file holds up no other file.
        try:
            process, is_new = _idle.pop(), False
        except IndexError:
            process, is_new = _start(), True
        assert process.stdin is not None
        assert process.stdout is not None
        began = answer = b""
        try:
            with suppress(OSError):
                process.stdin.write(line)
                process.stdin.flush()
                began, answer = process.stdout.readline(), process.stdout.readline()
        finally:
            _idle.append(process) if answer.endswith(b"\n") else _end(process)
        if answer.endswith(b"\n"):
            return dict(json.loads(answer))
        if began:
            raise DamagedFile(path, f"the HDF5 library crashed on it, or hung for {PATIENCE:g} s")
        # One that had been idle for long has ended by itself.
        if is_new:
            raise LabctlError(f"{path} cannot be examined: {sys.executable} does not start")


def _start() -> "subprocess.Popen[bytes]":
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    else:
        flags = 0
    return subprocess.Popen(
        [sys.executable, "-P", str(Path(__file__).with_name("examiner_process.py"))],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        # On Windows, a process's working folder can be neither renamed nor deleted.
        cwd=sys.prefix,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,
        creationflags=flags,
    )


def _end(process: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), process:
        process.kill()


@atexit.register
def _end_idle() -> None:
    while _idle:
        _end(_idle.pop())


if sys.platform != "win32":
    # A forked child would take its parent's answers.
    os.register_at_fork(after_in_child=_idle.clear)
