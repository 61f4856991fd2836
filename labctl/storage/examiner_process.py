"""The process that tries out HDF5 files for `examining`, and that a damaged one may kill.

It reads a request as a line of JSON, writes an empty line, and then its answer as a line of JSON.
It runs as a script and imports nothing of labctl, because that would double its start-up time.
"""

import faulthandler
import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py

_IDLE_SECONDS = 20
_CHUNKS_IN_A_STEP = 1000


def end_after(seconds: float) -> None:
    """This timer needs no interpreter, so it ends a loop inside libhdf5 too."""
    faulthandler.dump_traceback_later(seconds, exit=True)


class Examination:
    def __init__(
        self, path: str, left_open: bool, patience: float, factor: int, version: int
    ) -> None:
        self._path, self._left_open = Path(path), left_open
        self._patience, self._factor, self._version = patience, factor, version

    def answer(self, attributes: list[str]) -> dict[str, Any]:
        """With `attributes`, only those are read. Otherwise all but the rows is."""
        end_after(self._patience)
        try:
            with h5py.File(self._path, "r", swmr=self._left_open, locking=False) as file:
                is_run = "committed" in file
                if attributes:
                    return {"attributes": {n: str(file.attrs[n]) for n in attributes if is_run}}
                # labctl reads no further into any other file.
                if file.attrs.get("format_version", 0) <= self._version and is_run:
                    self._examine_run(file)
        except Exception as error:
            return {"problem": str(error.args[-1] if error.args else repr(error))}
        return {}

    def _examine_run(self, file: Any) -> None:
        # A kill can spoil the attributes that change, and a repair then takes the journal's.
        self._read_attributes(file, strict=not self._left_open)
        counts = {name: int(count[0]) for name, count in self._members(file, "committed")}
        # A table that gets its columns with its first row is unsafe until it has one.
        unsafe = [f"/data/{name}" for name in counts if name == "scan" and not counts[name]]
        is_finished = not self._left_open and file.attrs["status"] == "finished"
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
            end_after(self._patience)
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
                return int(counts[stream] // self._factor ** int(level))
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
        size = self._path.stat().st_size
        for chunk in chunks:
            used = min(chunk.size, (rows - chunk.chunk_offset[0]) * row_bytes)
            if chunk.byte_offset + used > size:
                raise ValueError("its end is missing")

    def _chunks(self, dataset: Any, rows: int) -> list[Any]:
        """Those that hold the first `rows`. What follows them may never have been written."""
        found: list[Any] = []
        step = dataset.chunks[0]

        def note(chunk: Any) -> bool | None:
            if chunk.chunk_offset[0] < rows:
                found.append(chunk)
            if len(found) % _CHUNKS_IN_A_STEP == 0:
                end_after(self._patience)
            return True if chunk.chunk_offset[0] + step >= rows else None

        dataset.id.chunk_iter(note)
        return found

    def _read_attributes(self, item: Any, strict: bool) -> None:
        end_after(self._patience)
        for name in item.attrs:
            with suppress(*() if strict else (Exception,)):
                item.attrs[name]


def serve() -> None:
    end_after(_IDLE_SECONDS)
    for line in sys.stdin:
        print(flush=True)
        attributes = (request := json.loads(line)).pop("attributes")
        print(json.dumps(Examination(**request).answer(attributes)), flush=True)
        end_after(_IDLE_SECONDS)
    # A crash in tidying up after a damaged file would bring up the system's crash report.
    os._exit(0)


if __name__ == "__main__":
    serve()
