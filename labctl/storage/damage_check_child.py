"""The part of the damage check that runs in the child process, which a damaged file may kill.

It imports as little of labctl as it can, because every first look at a run waits for its start.
"""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py

from labctl.core.child_process import end_child_after
from labctl.core.file_marks import is_run

from .layout import FORMAT_VERSION, OVERVIEW_FACTOR, SCAN

_CHUNKS_IN_A_STEP = 1000


def read_attributes(
    paths: Sequence[str], names: Sequence[str], step_seconds: float
) -> list[dict[str, str] | None]:
    """Read attributes as text. Another program's file gives none, and a bad file gives None."""
    found: list[dict[str, str] | None] = []
    restarted = -math.inf
    for path in paths:
        # Restarting the timer makes a thread, which takes nearly as long as reading a file.
        if time.monotonic() - restarted > step_seconds / 10:
            end_child_after(step_seconds)
            restarted = time.monotonic()
        try:
            with h5py.File(path, "r", locking=False) as file:
                attributes = file.attrs
                found.append({n: str(attributes[n]) for n in names} if is_run(file) else {})
        except Exception:
            found.append(None)
    return found


@dataclass
class DamageCheck:
    path: Path
    left_open: bool
    step_seconds: float

    def run(self) -> str:
        """Read everything but the rows. Return what is wrong, or nothing."""
        end_child_after(self.step_seconds)
        try:
            with h5py.File(self.path, "r", swmr=self.left_open, locking=False) as file:
                # labctl reads no further into any other file.
                if file.attrs.get("format_version", 0) <= FORMAT_VERSION and is_run(file):
                    self._check_run(file)
        except Exception as error:
            return str(error.args[-1] if error.args else "") or repr(error)
        return ""

    def _check_run(self, file: Any) -> None:
        # A kill can spoil the attributes that change, and a repair then takes the journal's.
        self._read_attributes(file, strict=not self.left_open)
        counts = {name: int(count[0]) for name, count in self._members(file, "committed")}
        # A table that gets its columns with its first row is unsafe until it has one.
        unsafe = [f"/data/{name}" for name in counts if name == SCAN and not counts[name]]
        is_finished = not self.left_open and file.attrs["status"] == "finished"
        groups = [file["/"]]
        while groups:
            for _, item in self._members(groups.pop(), "."):
                if item.name in unsafe:
                    continue
                self._read_attributes(item, strict=True)
                if isinstance(item, h5py.Group):
                    groups.append(item)
                elif (rows := self._committed_rows(item.name, counts)) is not None:
                    if not 0 <= rows <= len(item) or (is_finished and rows != len(item)):
                        raise ValueError(f"{item.name} should have {rows} rows, not {len(item)}")
                    self._check_rows(item, rows)

    def _members(self, parent: Any, name: str) -> Iterator[tuple[str, Any]]:
        for key in (group := parent[name]):
            end_child_after(self.step_seconds)
            link = group.get(key, getlink=True)
            if isinstance(link, h5py.HardLink) and isinstance(item := group[key], h5py.Group):
                # A group that holds itself would be walked without end.
                if item.name.count("/") > 8:
                    raise ValueError("its groups are nested more than 8 deep")
            elif not isinstance(link, h5py.HardLink) or item.is_virtual or item.external:
                raise ValueError(f"{key} points to data elsewhere")
            yield key, item

    def _committed_rows(self, name: str, counts: dict[str, int]) -> int | None:
        match name.split("/")[1:]:
            case ["data", stream, _]:
                return counts[stream]
            case ["overview", stream, _, level]:
                return int(counts[stream] // OVERVIEW_FACTOR ** int(level))
            case [log]:
                return counts.get(log)
        return None

    def _check_rows(self, dataset: Any, rows: int) -> None:
        """HDF5 gives zeros for a chunk that is absent, or that lies past the end of the file."""
        if not (rows and dataset.chunks):
            return
        step, row_bytes = dataset.chunks[0], dataset.dtype.itemsize * dataset.size // len(dataset)
        chunks = self._chunks(dataset, rows)
        if len({chunk.chunk_offset[0] for chunk in chunks}) != -(-rows // step):
            raise ValueError(f"rows of {dataset.name} are missing")
        size = self.path.stat().st_size
        for chunk in chunks:
            used = min(chunk.size, (rows - chunk.chunk_offset[0]) * row_bytes)
            if chunk.byte_offset + used > size:
                raise ValueError("its end is missing")

    def _chunks(self, dataset: Any, rows: int) -> list[Any]:
        """Return the chunks of the first `rows`. Later chunks may never have been written."""
        found: list[Any] = []
        step = dataset.chunks[0]

        def note(chunk: Any) -> bool | None:
            if chunk.chunk_offset[0] < rows:
                found.append(chunk)
            if len(found) % _CHUNKS_IN_A_STEP == 0:
                end_child_after(self.step_seconds)
            return True if chunk.chunk_offset[0] + step >= rows else None

        dataset.id.chunk_iter(note)
        return found

    def _read_attributes(self, item: Any, strict: bool) -> None:
        end_child_after(self.step_seconds)
        for name in item.attrs:
            with suppress(*() if strict else (Exception,)):
                item.attrs[name]
