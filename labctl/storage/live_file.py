"""Keeps hold of a run's file, which others may rename, replace or delete while it is written.

Windows refuses all three for an open file. Other systems allow them, and tell the writer nothing.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import psutil

from labctl.core.errors import LabctlError

from . import open_runs
from .naming import draft_in, numbered, publish
from .recovery import open_for_reading


class LiveFile:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        """Where it was last seen."""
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
        """Once the file is closed: if it has lost its name, write it out under one."""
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
