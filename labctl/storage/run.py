"""Reads a run file, finished or still running."""

import json
import math
import time
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from labctl.core.arrays import Columns
from labctl.core.errors import InputError
from labctl.core.events import Status
from labctl.core.paths import user_path
from labctl.core.plots import Plot

from . import open_runs
from .examining import DamagedFile, examine, is_left_open, needs_repair
from .frames import as_pandas, as_xarray
from .layout import FORMAT_VERSION, PLOTS
from .plots import decode_plots
from .recovery import (
    UNREADABLE,
    committed_lines,
    datasets_of,
    ending_in_journal,
    journal_entries,
    open_for_reading,
    repair,
)
from .view import view, viewable

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_TRIES = 5
_TEXTS = (
    "experiment",
    "source",
    "status",
    "error",
    "sample",
    "note",
    "setup",
    "started",
    "software",
    "bench",
    "bench_path",
    "replay_of",
)
_JSON = (
    "parameters",
    "parameter_units",
    "options",
    "files",
    "results",
    "result_units",
    "instruments",
    "tables",
    "setup_values",
)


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
    options: dict[str, Any] = field(repr=False)
    files: dict[str, dict[str, str]] = field(repr=False)
    seed: int = field(repr=False)
    source: str = field(repr=False)
    code: str = field(repr=False)
    error: str = field(repr=False)
    sample: str = field(repr=False)
    note: str = field(repr=False)
    setup: str = field(repr=False)
    started: str = field(repr=False)
    software: str = field(repr=False)
    bench: str = field(repr=False)
    bench_path: str = field(repr=False)
    replay_of: str = field(repr=False)
    setup_values: dict[str, Any] = field(repr=False)
    instruments: dict[str, Any] = field(repr=False)
    parameter_units: dict[str, str] = field(repr=False)
    result_units: dict[str, str] = field(repr=False)
    tables: list[str] = field(repr=False)
    streams: dict[str, Stream] = field(repr=False)

    def main_stream(self) -> str:
        """The experiment's own table, or else the response."""
        for name in (*self.tables, "envelope", "signal", *self.streams):
            if name in self.streams and self.streams[name].rows:
                return name
        raise InputError(f"{self.path} has no rows")

    def read(self, stream: str | None = None) -> Columns:
        """A whole stream, by default the main one, as an array for each column."""
        stream = stream or self.main_stream()
        return next(self.chunks(stream, max(self._stream(stream).rows, 1)))

    def chunks(self, stream: str, rows: int, columns: Sequence[str] = ()) -> Iterator[Columns]:
        """A stream in pieces of at most `rows`. An empty stream gives one empty piece."""
        found = self._stream(stream)
        with open_for_reading(self.path) as file:
            datasets = {name: file[f"data/{stream}/{name}"] for name in columns or found.units}
            if any(len(dataset) < found.rows for dataset in datasets.values()):
                raise ValueError(f"{stream} has lost rows since the run was loaded")
            for start in range(0, max(found.rows, 1), rows):
                piece = slice(start, min(start + rows, found.rows))
                yield {name: _decoded(dataset[piece]) for name, dataset in datasets.items()}

    def to_pandas(self, stream: str | None = None) -> "pd.DataFrame":
        """With each column's unit in `attrs["units"]`."""
        return as_pandas(self, stream or self.main_stream())

    def to_xarray(self, stream: str | None = None) -> "xr.Dataset":
        """With `units` on each variable. A scan's grid has a dimension for each name."""
        return as_xarray(self, stream or self.main_stream())

    def viewable(self, stream: str) -> list[str]:
        """The columns that `view` takes. The first is its default."""
        self._stream(stream)
        return viewable(self, stream)

    def view(
        self,
        stream: str,
        column: str | None = None,
        start: float = -math.inf,
        stop: float = math.inf,
        bins: int = 1000,
    ) -> Plot:
        """A line through the least and greatest value of each bin, or through every row if few."""
        return view(self, stream, column, start, stop, bins)

    def journal(self, *kinds: str) -> list[dict[str, Any]]:
        """Every command, reading and message in order, or only these kinds."""
        with open_for_reading(self.path) as file:
            return list(journal_entries(file, *kinds))

    def plots(self) -> list[Plot]:
        """Of the last result. A run that is still going, or whose program was killed, has none."""
        with open_for_reading(self.path) as file:
            lines = committed_lines(file, PLOTS)
        try:
            return decode_plots(lines[-1]) if lines else []
        except UNREADABLE as error:
            raise InputError(f"the plots in {self.path} are damaged: {error}") from None

    def _stream(self, name: str) -> Stream:
        if name not in self.streams:
            raise InputError(f"the run has no stream {name!r}; it has {', '.join(self.streams)}")
        return self.streams[name]


def load(path: str | PathLike[str]) -> Run:
    """Open a run file. One whose writer has died is repaired first."""
    path = user_path(path).absolute()
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    fields, abandoned = _read_header_patiently(path)
    if abandoned:
        # The writer may have finished and left since that look.
        fields, abandoned = _read_header_patiently(path)
    if abandoned:
        # In a folder that is read-only or full, the committed rows can still be read.
        with suppress(OSError, InputError):
            repair(path)
    return Run(path=path, **fields)


def repair_abandoned() -> list[str]:
    """Repair the files whose writers have died on this computer. Returns a sentence for each."""
    told = []
    for path in list(open_runs.abandoned()):
        with suppress(InputError):
            status = load(path).status
            if needs_repair(path):
                told.append(
                    f"{path} was left open, and cannot be repaired yet. Make room for a "
                    "copy of it, and close any program that reads it."
                )
                continue
            if status != "finished":
                told.append(
                    f"A run was left open, and has been repaired. To go on: labctl resume {path}"
                )
        open_runs.remove(path)
    return told


def _read_header_patiently(path: Path) -> tuple[dict[str, Any], bool]:
    """A writer that is changing the attributes just now makes them unreadable for a moment."""
    # What the examination finds is final, and may have taken seconds.
    with suppress(OSError):
        examine(path)
    for _ in range(_TRIES - 1):
        with suppress(DamagedFile):
            return _read_header(path)
        time.sleep(0.05)
    return _read_header(path)


def _read_header(path: Path) -> tuple[dict[str, Any], bool]:
    with open_for_reading(path) as file:
        attributes = file.attrs
        if attributes.get("format_version", 0) > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer labctl: upgrade to read it")
        if "committed" not in file:
            raise InputError(f"{path} is not a labctl run")
        left_open = is_left_open(path)
        abandoned = _is_abandoned(path, attributes, left_open)
        if abandoned:
            attributes = ChainMap(ending_in_journal(file), attributes)
        fields = {name: str(attributes[name]) for name in _TEXTS}
        fields["code"] = str(attributes["code"]) if "code" in attributes else ""
        fields |= {name: json.loads(attributes[name]) for name in _JSON}
        streams = {
            name: Stream(
                int(file[f"committed/{name}"][0]),
                {key: column.attrs["units"] for key, column in datasets_of(file, name).items()},
            )
            for name in file["data"]
        }
        rest = {"seed": int(attributes["seed"]), "simulated": bool(attributes["simulated"])}
        _check_header(fields, streams)
    return {**fields, **rest, "streams": streams}, abandoned


def _check_header(fields: dict[str, Any], streams: dict[str, Stream]) -> None:
    """HDF5 keeps no checksum of an attribute's text, so one that is damaged may still be read."""
    units = [stream.units for stream in streams.values()]
    # Bytes that are not UTF-8 have been read as surrogates, which this refuses.
    json.dumps([fields | {"results": list(fields["results"])}, units], ensure_ascii=False).encode()
    datetime.fromisoformat(fields["started"])
    sound = {name: isinstance(fields[name], dict) for name in _JSON} | {
        "status": fields["status"] in get_args(Status),
        "tables": set(fields["tables"]) <= streams.keys(),
        "instruments": all("identity" in each for each in fields["instruments"].values()),
        "files": all(each.keys() >= {"path", "sha256"} for each in fields["files"].values()),
    }
    if spoilt := [name for name, is_sound in sound.items() if not is_sound]:
        raise ValueError(f"its attribute {spoilt[0]} makes no sense")


def _is_abandoned(path: Path, attributes: Any, left_open: bool) -> bool:
    if not (left_open or attributes["status"] == "running") or open_runs.is_being_written(path):
        return False
    try:
        return open_runs.is_dead(json.loads(attributes["writer"]))
    except OSError:
        return True


def _decoded(values: Any) -> Any:
    return np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values
