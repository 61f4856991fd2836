"""Repairs a run file whose writer died, which plain HDF5 readers would refuse."""

import errno
import glob
import json
import os
import shutil
from pathlib import Path
from typing import Any

import h5py
import psutil

from . import open_runs
from .layout import CHANGING, LOGS
from .overview import level_names
from .reader import datasets_of, ending_in_journal, open_for_reading

_COPY_ROWS = 1 << 22
_SPARE_BYTES = 8_000_000


def repair(path: Path) -> None:
    """Copy the committed rows to a new file, which then replaces this one."""
    for stale in path.parent.glob(f"{glob.escape(path.name)}.*.repair"):
        if not psutil.pid_exists(int(stale.suffixes[-2][1:])):
            stale.unlink()
    # HDF5 can crash the process on a disk that fills under it.
    if shutil.disk_usage(path.parent).free < 1.1 * path.stat().st_size + _SPARE_BYTES:
        raise OSError(errno.ENOSPC, "its disk has no room for a copy")
    copy = path.with_name(f"{path.name}.{os.getpid()}.repair")
    try:
        with (
            open_for_reading(path) as old,
            h5py.File(copy, "w", libver=("v110", "v110"), locking=False) as new,
        ):
            new.attrs.update({name: old.attrs[name] for name in old.attrs if name not in CHANGING})
            old.copy("committed", new)
            for log in LOGS:
                _copy_rows(old[log], new, old[f"committed/{log}"][0])
            new.attrs.update(ending_in_journal(old))
            new.create_group("data")
            for stream in old["data"]:
                columns = datasets_of(old, stream)
                new.create_group(f"data/{stream}").attrs["columns"] = json.dumps(list(columns))
                rows = old[f"committed/{stream}"][0]
                for dataset in columns.values():
                    _copy_rows(dataset, new, rows)
                for name, size in level_names(stream):
                    _copy_rows(old[name], new, rows // size)
        copy.replace(path)
        open_runs.remove(path)
    finally:
        copy.unlink(missing_ok=True)


def _copy_rows(source: Any, file: Any, rows: int) -> None:
    shape = (rows, *source.shape[1:])
    target = file.create_dataset(
        source.name, shape, source.dtype, maxshape=source.maxshape, chunks=source.chunks
    )
    target.attrs.update(source.attrs)
    for start in range(0, rows, _COPY_ROWS):
        piece = slice(start, min(start + _COPY_ROWS, rows))
        target[piece] = source[piece]
