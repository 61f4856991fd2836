"""Repairs a run file whose writer died, which plain HDF5 readers would refuse."""

import json
import os
import socket
from pathlib import Path
from typing import Any

import h5py
import psutil

from .layout import JOURNAL

_COPY_ROWS = 1 << 22


def open_for_reading(path: Path) -> Any:
    """Opens finished, running and abandoned files alike, and never holds up a writer."""
    try:
        return h5py.File(path, "r", swmr=True, locking=False)
    except OSError:
        # HDF5 refuses other flags than those with which this process has the file open already.
        return h5py.File(path, "r")


def writer_is_dead(writer: str) -> bool:
    """False when unsure, as for a file that another computer is writing."""
    host, pid, created = json.loads(writer)
    if host != socket.gethostname():
        return False
    try:
        process = psutil.Process(pid)
        # Process numbers are reused, and the start time can shift with the system's clock.
        return abs(process.create_time() - created) > 60 or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False


def repair(path: Path) -> None:
    """Copy the committed rows to a new file, marked interrupted, which then replaces this one."""
    copy = path.with_name(f"{path.name}.{os.getpid()}.repair")
    try:
        with open_for_reading(path) as old, h5py.File(copy, "w", libver=("v110", "v110")) as new:
            new.attrs.update(old.attrs)
            new.attrs.update(status="interrupted", error="the process writing this run ended")
            old.copy("committed", new)
            _copy_rows(old[JOURNAL], new, old[f"committed/{JOURNAL}"][0])
            new.create_group("data")
            for stream, group in old["data"].items():
                new.create_group(group.name).attrs.update(group.attrs)
                for dataset in group.values():
                    _copy_rows(dataset, new, old[f"committed/{stream}"][0])
        copy.replace(path)
    finally:
        copy.unlink(missing_ok=True)


def _copy_rows(source: Any, file: Any, rows: int) -> None:
    target = file.create_dataset(source.name, (rows,), source.dtype)
    target.attrs.update(source.attrs)
    for start in range(0, rows, _COPY_ROWS):
        piece = slice(start, min(start + _COPY_ROWS, rows))
        target[piece] = source[piece]
