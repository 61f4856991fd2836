"""Writes a run file in SWMR mode, so that whatever was committed survives a crash."""

import math
import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5f, h5p, h5s
from numpy.typing import NDArray
from pydantic_core import to_json

from labctl.core.arrays import Columns
from labctl.core.recorded import STREAMS, Schema

from . import open_runs
from .atomic_files import draft_in, publish, run_names, writable_folder
from .damage_check import is_left_open
from .layout import FORMAT_VERSION, LOGS, OVERVIEW_FACTOR, UNITS, Header
from .overview import AMPLITUDE, LEVELS, column_values, level_name, summarised

_CHUNK_ROWS = {"raw": 1 << 18, "envelope": 1 << 13, "nodes": 1 << 12, "signal": 1 << 12}
_TABLE_CHUNK_ROWS = 256
_OVERVIEW_CHUNK_ROWS = 512
_LOG_CHUNK_BYTES = 1 << 14


def create_run(out: Path | None, header: Header, schemas: Mapping[str, Schema]) -> Path:
    """Make a file with its streams empty. It appears whole."""
    folder = writable_folder(out)
    attributes = vars(header) | {
        "format_version": FORMAT_VERSION,
        "software": f"labctl {version('mems-labctl')}",
        "started": datetime.now().astimezone().isoformat(timespec="seconds"),
        "writer": open_runs.this_writer(),
        "status": "interrupted",
        "error": "the process writing this run ended",
        "results": {},
        "result_units": {},
    }
    with draft_in(folder, out or folder) as draft:
        with h5py.File(draft, "w", libver=("v110", "v110"), locking=False) as file:
            file.attrs.update({name: _as_attribute(value) for name, value in attributes.items()})
            file.create_group("data")
            for log in LOGS:
                _declare(file, log, "u1", _LOG_CHUNK_BYTES)
            for stream, schema in schemas.items():
                _declare_columns(file.create_group(f"data/{stream}"), stream, schema)
                declare_overview(file, stream)
            for stream in (*LOGS, *schemas):
                file.create_dataset(f"committed/{stream}", data=[0], dtype="i8")
        path = publish(draft, run_names(out, header.experiment, header.sample))
    open_runs.add(path)
    return path


class RunWriter:
    """Appends to a run file. `keep` cuts some of its streams back to so many rows first."""

    def __init__(self, path: Path, keep: Mapping[str, int] | None = None) -> None:
        if is_left_open(path):
            raise OSError("another program is writing it, or its disk has no room for its repair")
        self._file = file = _open_for_appending(path)
        self._columns = {log: {"bytes": file[log]} for log in LOGS}
        self._columns |= {stream: dict(group.items()) for stream, group in file["data"].items()}
        self._committed = {stream: file[f"committed/{stream}"] for stream in self._columns}
        self._rows = {stream: int(count[0]) for stream, count in self._committed.items()}
        self._set({"writer": open_runs.this_writer(), "status": "running", "error": ""})
        for stream, rows in (keep or {}).items():
            self._rows[stream] = self._committed[stream][0] = rows
        file.flush()
        for stream in keep or {}:
            for dataset in self._columns[stream].values():
                dataset.resize((self._rows[stream],))
        self._overviews = {
            stream: [OverviewWriter(file, stream, name, rows) for name in summarised(stream)]
            for stream, rows in self._rows.items()
        }

    def give_columns(self, stream: str, schema: Schema) -> None:
        """SWMR does not protect this, so nobody looks into such a stream before it has a row."""
        if not self._columns[stream]:
            _declare_columns(group := self._file[f"data/{stream}"], stream, schema)
            self._columns[stream] = dict(group.items())

    def commit(self, batch: Mapping[str, Iterable[Columns]]) -> None:
        """Append rows. Their count is flushed after them, so it never points past good data."""
        for stream, columns in ((name, each) for name in batch for each in batch[name]):
            start = self._rows[stream]
            for name, dataset in self._columns[stream].items():
                append(dataset, start, columns[name])
            for overview in self._overviews[stream]:
                overview.append(columns)
            self._rows[stream] += len(next(iter(columns.values())))
        self._file.flush()
        # A unit counts as whole only once all that it recorded does, and its analysis only then.
        tables = batch.keys() - {*LOGS, *STREAMS}
        for streams in (batch.keys() - {UNITS} - tables, batch.keys() & {UNITS}, tables):
            for stream in streams:
                self._committed[stream][0] = self._rows[stream]
            if streams:
                self._file.flush()

    def close(self, attributes: Mapping[str, object]) -> None:
        """Finish through the open handle: a reader's lock would keep us from reopening."""
        with self._file:
            self._set(attributes)

    def _set(self, attributes: Mapping[str, object]) -> None:
        for name, value in attributes.items():
            self._file.attrs.modify(name, _as_attribute(value))


def _open_for_appending(path: Path) -> Any:
    """Open the file in SWMR mode from the start, and without locks, which network shares refuse."""
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_libver_bounds(h5f.LIBVER_V110, h5f.LIBVER_V110)
    access.set_file_locking(False, True)
    # No chunk cache: rows are written once, and a cache would only grow.
    access.set_cache(0, 521, 0, 0.75)
    return h5py.File(h5f.open(os.fsencode(path), h5f.ACC_RDWR | h5f.ACC_SWMR_WRITE, access))


def _declare_columns(group: Any, stream: str, schema: Schema) -> None:
    chunk = _CHUNK_ROWS.get(stream, _TABLE_CHUNK_ROWS)
    for name, column in schema.items():
        _declare(group, name, column.dtype, chunk).attrs["units"] = column.unit
    group.attrs.modify("columns", _as_attribute(list(schema)))


def _declare(file: Any, name: str, dtype: str, chunk: int) -> Any:
    stored = h5py.string_dtype("utf-8", int(dtype[1:])) if dtype[0] == "S" else dtype
    return file.create_dataset(name, (0,), stored, maxshape=(None,), chunks=(chunk,))


def declare_overview(file: Any, stream: str) -> None:
    for column in summarised(stream):
        dtype = file[f"data/{stream}/{'x' if column == AMPLITUDE else column}"].dtype
        for level in range(1, LEVELS + 1):
            name = level_name(stream, column, level)
            file.create_dataset(
                name, (0, 2), dtype, maxshape=(None, 2), chunks=(_OVERVIEW_CHUNK_ROWS, 2)
            )


class OverviewWriter:
    """Extends the overview of one column, in a stream that already has `rows`."""

    def __init__(self, file: Any, stream: str, column: str, rows: int) -> None:
        self._column = column
        self._levels = [file[level_name(stream, column, n)] for n in range(1, LEVELS + 1)]
        for n, level in enumerate(self._levels, 1):
            level.resize(rows // OVERVIEW_FACTOR**n, axis=0)
        last = slice(rows - rows % OVERVIEW_FACTOR, rows)
        # What has come since each level's last row.
        self._rests = [column_values(lambda name: file[f"data/{stream}/{name}"][last], column)]
        self._rests += [
            level[len(level) - len(level) % OVERVIEW_FACTOR :] for level in self._levels[:-1]
        ]

    def append(self, columns: Columns) -> None:
        values = column_values(columns.__getitem__, self._column)
        for n, level in enumerate(self._levels):
            # Only the first stretch is joined to the rest, which spares a copy of all the others.
            start = OVERVIEW_FACTOR - len(self._rests[n])
            self._rests[n] = first = np.concatenate([self._rests[n], values[:start]])
            if len(first) < OVERVIEW_FACTOR:
                return
            end = len(values) - (len(values) - start) % OVERVIEW_FACTOR
            self._rests[n] = values[end:].copy()
            values = np.concatenate([_extremes(first), _extremes(values[start:end])])
            append(level, level.id.shape[0], values)


def _extremes(values: NDArray[Any]) -> NDArray[Any]:
    flat, cuts = (
        values.ravel(),
        np.arange(0, values.size, OVERVIEW_FACTOR * math.prod(values.shape[1:])),
    )
    return np.column_stack([np.fmin.reduceat(flat, cuts), np.fmax.reduceat(flat, cuts)])


def _as_attribute(value: object) -> object:
    """Containers become JSON, and flags 0 or 1, which every HDF5 reader understands."""
    if isinstance(value, dict | list):
        return to_json(value, fallback=str).decode()
    return int(value) if isinstance(value, bool) else value


def append(dataset: Any, start: int, values: NDArray[Any]) -> None:
    """Write rows from `start` on. These low-level calls take a fifth of h5py's usual time."""
    values, handle = np.ascontiguousarray(values, dataset.dtype), dataset.id
    handle.set_extent((start + len(values), *values.shape[1:]))
    if values.size:
        place = handle.get_space()
        place.select_hyperslab((start, 0)[: values.ndim], values.shape)
        handle.write(h5s.create_simple(values.shape), place, values)
