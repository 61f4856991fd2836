"""Repairs a run file whose writer died, which plain HDF5 readers would refuse."""

import errno
import glob
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import psutil

from labctl.core.errors import InputError

from . import open_runs
from .examining import DamagedFile, examine
from .layout import CHANGING, JOURNAL, LOGS, SCAN
from .overview import level_names

_COPY_ROWS = 1 << 22
_SPARE_BYTES = 8_000_000
UNREADABLE = (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError)
"""What h5py and json raise for damaged contents."""
# What labctl reads from each kind of entry in the journal.
_NEEDED = {
    "ended": ("status", "error"),
    "part": ("unit", "identifier", "reference"),
    "resumed": ("unit", "after"),
    "stage": ("number", "fingerprint"),
} | dict.fromkeys(("told", "warning", "instruction"), ("text",))


@contextmanager
def open_for_reading(path: Path) -> Iterator[Any]:
    """Opens finished, running and abandoned files alike, and never holds up a writer.

    Whatever goes wrong in reading it becomes an InputError that names the file.
    """
    try:
        examine(path)
        try:
            file = h5py.File(path, "r", swmr=True, locking=False)
        except OSError:
            # HDF5 refuses other flags than those with which this process has the file open.
            file = h5py.File(path, "r")
        with file:
            yield file
    except UNREADABLE as error:
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"{path} cannot be read: {os.strerror(error.errno)}") from None
        raise DamagedFile(path, error) from None


def journal_entries(file: Any, *kinds: str, last_first: bool = False) -> Iterator[dict[str, Any]]:
    """All of them, or only these kinds."""
    marks = [f'"kind": "{kind}"'.encode() for kind in kinds] or [b""]
    numbered = list(enumerate(committed_lines(file, JOURNAL), 1))
    for number, line in reversed(numbered) if last_first else numbered:
        if any(mark in line for mark in marks):
            try:
                entry = json.loads(line)
                needed = "wall", *_NEEDED.get(entry["kind"], ())
                is_whole = isinstance(entry["time"], int | float) and entry.keys() >= set(needed)
            except UNREADABLE:
                is_whole = False
            if not is_whole:
                raise ValueError(f"line {number} of its journal cannot be read")
            yield entry


def committed_lines(file: Any, log: str) -> list[bytes]:
    text: bytes = file[log][: file[f"committed/{log}"][0]].tobytes()
    return text.splitlines()


def datasets_of(file: Any, stream: str) -> dict[str, Any]:
    """In order. A scan's table gets its columns with its first row, and is unsafe before."""
    if stream == SCAN and not file[f"committed/{stream}"][0]:
        return {}
    group = file[f"data/{stream}"]
    return {name: group[name] for name in json.loads(group.attrs["columns"])}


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


def ending_in_journal(file: Any) -> dict[str, str]:
    """The attributes that change, as they should be now that the writer has gone."""

    def last(*kinds: str) -> dict[str, Any]:
        return next(journal_entries(file, *kinds, last_first=True), {})

    ending, results = last("ended", "resumed"), last("results")
    cut_off = ending.get("kind") != "ended"
    return {
        "writer": json.dumps(open_runs.this_writer()),
        "status": "interrupted" if cut_off else ending["status"],
        "error": "the process writing this run ended" if cut_off else ending["error"],
        "results": json.dumps(results.get("results", {})),
        "result_units": json.dumps(results.get("units", {})),
    }


def _copy_rows(source: Any, file: Any, rows: int) -> None:
    shape = (rows, *source.shape[1:])
    target = file.create_dataset(
        source.name, shape, source.dtype, maxshape=source.maxshape, chunks=source.chunks
    )
    target.attrs.update(source.attrs)
    for start in range(0, rows, _COPY_ROWS):
        piece = slice(start, min(start + _COPY_ROWS, rows))
        target[piece] = source[piece]
