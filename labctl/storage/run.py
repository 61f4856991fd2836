"""Reads a run file, finished or still running."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from labctl.core.arrays import Columns
from labctl.core.errors import InputError
from labctl.core.events import Status

from .layout import FORMAT_VERSION, JOURNAL
from .recovery import open_for_reading, repair, writer_is_dead

_TEXTS = (
    "experiment",
    "status",
    "error",
    "sample",
    "note",
    "setup",
    "started",
    "software",
    "bench",
)
_JSON = ("parameters", "parameter_units", "results", "result_units", "instruments", "tables")


@dataclass(frozen=True)
class Stream:
    """How many rows a stream has, and the unit of each column."""

    rows: int
    units: dict[str, str]


@dataclass(frozen=True)
class Run:
    """A run as it stood when it was loaded. Data is read on demand, and no file stays open."""

    path: Path
    experiment: str
    status: Status
    results: dict[str, Any]
    simulated: bool
    parameters: dict[str, Any] = field(repr=False)
    seed: int = field(repr=False)
    error: str = field(repr=False)
    sample: str = field(repr=False)
    note: str = field(repr=False)
    setup: str = field(repr=False)
    started: str = field(repr=False)
    software: str = field(repr=False)
    bench: str = field(repr=False)
    instruments: dict[str, Any] = field(repr=False)
    parameter_units: dict[str, str] = field(repr=False)
    result_units: dict[str, str] = field(repr=False)
    tables: list[str] = field(repr=False)
    streams: dict[str, Stream] = field(repr=False)

    def read(self, stream: str) -> Columns:
        """A whole stream, as an array for each column."""
        return next(self.chunks(stream, max(self._stream(stream).rows, 1)))

    def chunks(self, stream: str, rows: int) -> Iterator[Columns]:
        """A stream in pieces of at most `rows`. An empty stream gives one empty piece."""
        found = self._stream(stream)
        with open_for_reading(self.path) as file:
            datasets = {name: file[f"data/{stream}/{name}"] for name in found.units}
            for start in range(0, max(found.rows, 1), rows):
                piece = slice(start, min(start + rows, found.rows))
                yield {name: _decoded(dataset[piece]) for name, dataset in datasets.items()}

    def journal(self) -> list[dict[str, Any]]:
        """Every command, reading and message, in order."""
        with open_for_reading(self.path) as file:
            length = file[f"committed/{JOURNAL}"][0]
            return [json.loads(line) for line in file[JOURNAL][:length].tobytes().splitlines()]

    def _stream(self, name: str) -> Stream:
        if name not in self.streams:
            raise InputError(f"the run has no stream {name!r}; it has {', '.join(self.streams)}")
        return self.streams[name]


def load(path: str | PathLike[str]) -> Run:
    """Open a run file. One whose writer has died is repaired first."""
    path = Path(path).absolute()
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    try:
        fields, abandoned = _read_header(path)
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise InputError(f"{path} is not a labctl run, or is damaged: {error}") from None
    if abandoned:
        # The writer may have finished and left since that look.
        fields, abandoned = _read_header(path)
    if abandoned:
        fields["status"] = "interrupted"
        # In a read-only folder the committed rows can still be read.
        with suppress(OSError):
            repair(path)
            fields, _ = _read_header(path)
    return Run(path=path, **fields)


def _read_header(path: Path) -> tuple[dict[str, Any], bool]:
    with open_for_reading(path) as file:
        attributes = file.attrs
        if attributes["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer labctl: upgrade to read it")
        fields = {name: str(attributes[name]) for name in _TEXTS}
        # SWMR readers do not check this, and would wait for the missing part without end.
        if fields["status"] != "running" and file.id.get_filesize() > path.stat().st_size:
            raise ValueError("its end is missing")
        fields |= {name: json.loads(attributes[name]) for name in _JSON}
        streams = {
            name: Stream(
                int(file[f"committed/{name}"][0]),
                {key: group[key].attrs["units"] for key in json.loads(group.attrs["columns"])},
            )
            for name, group in file["data"].items()
        }
        rest = {"seed": int(attributes["seed"]), "simulated": bool(attributes["simulated"])}
        abandoned = fields["status"] == "running" and writer_is_dead(attributes["writer"])
    return {**fields, **rest, "streams": streams}, abandoned


def _decoded(values: Any) -> Any:
    return np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values
