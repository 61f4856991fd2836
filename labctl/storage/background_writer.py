"""Takes rows and journal entries from any thread, and commits them from one of its own."""

import json
import os
import shutil
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from pydantic_core import to_json

from labctl.core.arrays import Columns
from labctl.core.errors import LabctlError
from labctl.core.recorded import Schema, concatenate

from . import open_runs
from .atomic_files import draft_in, numbered, publish
from .damage_check import mark_as_sound
from .layout import JOURNAL
from .reader import open_for_reading
from .writer import RunWriter

RESERVE = 32_000_000
"""A run ends while this many bytes are still free, so that its file can be closed."""
_COMMIT_INTERVAL = 0.25
_COMMIT_BYTES = 8_000_000
_PIECE_BYTES = 2_000_000
_MOST_PENDING_BYTES = 256_000_000


class BackgroundWriter:
    def __init__(self, path: Path, keep: Mapping[str, int] | None = None) -> None:
        try:
            self._writer = RunWriter(path, keep)
            self._file = _LiveFile(path)
        except OSError as error:
            raise LabctlError(f"cannot write {path}: {error}") from None
        self._nearly_full = False
        self._changed = threading.Condition()
        self._pending: dict[str, list[Columns]] = {}
        self._pending_bytes = 0
        self._late: dict[str, Schema] = {}
        self._closing = False
        self._failure: Exception | None = None
        self._thread = threading.Thread(
            target=self._commit_until_closed, name="run log", daemon=True
        )
        self._thread.start()

    @property
    def path(self) -> Path:
        """Return the file's latest path. It may have been renamed since the run began."""
        return self._file.path

    def append(self, stream: str, columns: Columns) -> None:
        """Queue rows. This never waits."""
        with self._changed:
            self._pending.setdefault(stream, []).append(columns)
            self._pending_bytes += sum(column.nbytes for column in columns.values())
            if self._pending_bytes > _COMMIT_BYTES:
                self._changed.notify_all()

    def declare(self, stream: str, schema: Schema) -> None:
        """Give columns to a stream that was made without them. Call this before its first rows."""
        self._late = self._late | {stream: schema}

    def journal(self, bench_time: float, kind: str, **details: object) -> None:
        entry = {"time": round(bench_time, 7), "wall": time.time(), "kind": kind, **details}
        # Results can be millions of numbers, which this writes five times as fast.
        results = b', "results": ' + to_json(entry.pop("results")) if "results" in entry else b""
        self.add_line(JOURNAL, json.dumps(entry, default=str)[:-1].encode() + results + b"}\n")

    def add_line(self, log: str, line: bytes) -> None:
        self.append(log, {"bytes": np.frombuffer(line, np.uint8)})

    def has_room(self, timeout: float) -> bool:
        """Say whether the disk keeps up, or catches up in time. Raise if writing has failed."""
        with self._changed:
            room = self._changed.wait_for(
                lambda: self._failure or self._pending_bytes < _MOST_PENDING_BYTES, timeout
            )
        self._raise_failure()
        if self._nearly_full:
            raise LabctlError(f"the disk of {self.path} is full. Make room, and resume the run.")
        return bool(room)

    def close(self, attributes: Mapping[str, object]) -> Path:
        """Commit what is left, set the final attributes and close the file. Returns its path."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join()
        try:
            # After a failure, new attributes could point past the file's end and spoil it all.
            self._writer.close({} if self._failure else attributes)
            self._file.settle()
        except (OSError, RuntimeError) as error:
            self._failure = self._failure or error
        finally:
            self._file.release()
        self._raise_failure()
        if attributes:
            open_runs.remove(self.path)
            mark_as_sound(self.path)
        return self.path

    def _raise_failure(self) -> None:
        if self._failure:
            number = getattr(self._failure, "errno", None)
            cause = os.strerror(number) if number else self._failure
            raise LabctlError(f"cannot write {self.path}: {cause}")

    def _commit_until_closed(self) -> None:
        closing = False
        while not (closing or self._failure):
            with self._changed:
                self._changed.wait_for(
                    lambda: self._closing or self._pending_bytes > _COMMIT_BYTES, _COMMIT_INTERVAL
                )
                closing, batch = self._closing, self._pending
                self._pending, self._pending_bytes = {}, 0
                self._changed.notify_all()
            try:
                for stream in batch.keys() & self._late.keys():
                    self._writer.give_columns(stream, self._late[stream])
                if batch:
                    self._writer.commit({name: _joined(rows) for name, rows in batch.items()})
                    self._file.follow()
                    # Its folder may have been deleted.
                    with suppress(FileNotFoundError):
                        self._nearly_full |= shutil.disk_usage(self.path.parent).free < RESERVE
            except Exception as error:
                self._failure = error


def _joined(blocks: list[Columns]) -> Iterator[Columns]:
    """Join blocks into pieces that fit in the processor's cache."""
    step = 1 + _PIECE_BYTES // (1 + sum(column.nbytes for column in blocks[0].values()))
    return (concatenate(blocks[start : start + step]) for start in range(0, len(blocks), step))


class _LiveFile:
    """Keeps hold of a file that others may rename, replace or delete while it is written.

    Windows refuses all three for an open file. Other systems allow them without a word.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        """The path at which the file was last seen."""
        self._held = path.open("rb")
        open_runs.add(self.path)

    def follow(self) -> bool:
        """Bring `path` up to date. Returns whether the file still has a name."""
        if self._is_at(self.path):
            return True
        for each in psutil.Process().open_files():
            if self._is_at(moved := Path(each.path)):
                self._move_to(moved)
                return True
        return False

    def settle(self) -> None:
        """If the closed file has lost its name, write it out under a new one."""
        if self.follow():
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with draft_in(self.path.parent, self.path) as draft:
            with draft.open("wb") as copy:
                shutil.copyfileobj(self._held, copy)
            if _is_same_run(self.path, draft):
                draft.replace(self.path)
            else:
                self._move_to(publish(draft, numbered(self.path)))

    def release(self) -> None:
        self._held.close()

    def _move_to(self, path: Path) -> None:
        open_runs.add(path)
        if path != self.path:
            open_runs.remove(self.path)
        self.path = path

    def _is_at(self, path: Path) -> bool:
        with suppress(OSError):
            return os.path.samestat(path.stat(), os.fstat(self._held.fileno()))
        return False


def _is_same_run(one: Path, other: Path) -> bool:
    names = ("writer", "started", "seed", "experiment", "parameters")
    with (
        suppress(LabctlError),
        open_for_reading(one) as first,
        open_for_reading(other) as second,
    ):
        return all(first.attrs[name] == second.attrs[name] for name in names)
    return False
