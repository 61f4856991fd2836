"""Writes a run file in SWMR mode, so that whatever was committed survives a crash."""

import socket
from collections.abc import Mapping
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import psutil
from numpy.typing import NDArray

from labctl.core.arrays import Columns
from labctl.core.recorded import Schema

from .layout import FORMAT_VERSION, JOURNAL, Header, as_attribute

_CHUNK_ROWS = {"raw": 1 << 18, "envelope": 1 << 13, "nodes": 1 << 12, "signal": 1 << 12}
_TABLE_CHUNK_ROWS = 256
_JOURNAL_CHUNK_BYTES = 1 << 14


class RunWriter:
    """Streams are declared up front, because SWMR readers cannot see later ones."""

    def __init__(self, path: Path, header: Header, schemas: Mapping[str, Schema]) -> None:
        # No chunk cache: rows are written once, and a cache would only grow.
        self._file = file = h5py.File(path, "w", libver=("v110", "v110"), rdcc_nbytes=0)
        process = psutil.Process()
        attributes = vars(header) | {
            "format_version": FORMAT_VERSION,
            "software": f"labctl {version('mems-labctl')}",
            "started": datetime.now().astimezone().isoformat(timespec="seconds"),
            "writer": [socket.gethostname(), process.pid, process.create_time()],
            "status": "running",
            "error": "",
            "results": {},
            "result_units": {},
        }
        file.attrs.update({name: as_attribute(value) for name, value in attributes.items()})
        file.create_group("data")
        self._columns = {JOURNAL: {"bytes": self._declare(JOURNAL, "u1", _JOURNAL_CHUNK_BYTES)}}
        for stream, schema in schemas.items():
            self._columns[stream] = {}
            for name, column in schema.items():
                chunk = _CHUNK_ROWS.get(stream, _TABLE_CHUNK_ROWS)
                dataset = self._declare(f"data/{stream}/{name}", column.dtype, chunk)
                dataset.attrs["units"] = column.unit
                self._columns[stream][name] = dataset
            file[f"data/{stream}"].attrs["columns"] = as_attribute(list(schema))
        self._rows = dict.fromkeys(self._columns, 0)
        self._committed = {
            stream: file.create_dataset(f"committed/{stream}", data=[0], dtype="i8")
            for stream in self._columns
        }
        file.swmr_mode = True

    def commit(self, batch: Mapping[str, Columns]) -> None:
        """Append rows. Their count is flushed after them, so it never points past good data."""
        for stream, columns in batch.items():
            start = self._rows[stream]
            for name, dataset in self._columns[stream].items():
                _append(dataset, start, columns[name])
            self._rows[stream] += len(next(iter(columns.values())))
        self._file.flush()
        for stream in batch:
            self._committed[stream][0] = self._rows[stream]
        self._file.flush()

    def close(self, attributes: Mapping[str, object]) -> None:
        """Finish through the open handle: a reader's lock would keep us from reopening."""
        with self._file as file:
            for name, value in attributes.items():
                file.attrs.modify(name, as_attribute(value))

    def _declare(self, name: str, dtype: str, chunk: int) -> Any:
        stored = h5py.string_dtype("utf-8", int(dtype[1:])) if dtype[0] == "S" else dtype
        return self._file.create_dataset(name, (0,), stored, maxshape=(None,), chunks=(chunk,))


def _append(dataset: Any, start: int, values: NDArray[Any]) -> None:
    dataset.resize((start + len(values),))
    dataset[start:] = np.asarray(values, dataset.dtype)
