"""Opens a run file safely, and reads its header, its journal and its datasets."""

import json
import os
import time
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

import h5py

from labctl.core.errors import InputError
from labctl.core.events import Status
from labctl.core.file_marks import is_run

from . import open_runs
from .damage_check import DamagedFile, check_for_damage, is_left_open
from .layout import FORMAT_VERSION, JOURNAL, SCAN

UNREADABLE = (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError)
"""h5py and json raise these errors for damaged contents."""
# What labctl reads from each kind of entry in the journal.
_NEEDED = {
    "ended": ("status", "error"),
    "part": ("unit", "identifier", "reference"),
    "resumed": ("unit", "after"),
    "stage": ("number", "fingerprint"),
} | dict.fromkeys(("told", "warning", "instruction"), ("text",))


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


@contextmanager
def open_for_reading(path: Path) -> Iterator[Any]:
    """Open a finished, running or abandoned file, without holding up its writer.

    Whatever goes wrong in reading it becomes an InputError that names the file.
    """
    try:
        check_for_damage(path)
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
    """Yield all the journal's entries, or only those of these kinds."""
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
    """Return a stream's columns in order. A scan's table is unsafe to read before its first row."""
    if stream == SCAN and not file[f"committed/{stream}"][0]:
        return {}
    group = file[f"data/{stream}"]
    return {name: group[name] for name in json.loads(group.attrs["columns"])}


def ending_in_journal(file: Any) -> dict[str, str]:
    """Return the attributes that change, as they should be now that the writer has gone."""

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


def read_header(path: Path) -> tuple[dict[str, Any], bool]:
    """A writer that is changing the attributes just now makes them unreadable for a moment."""
    # What the damage check finds is final, and may have taken seconds.
    with suppress(OSError):
        check_for_damage(path)
    for _ in range(_TRIES - 1):
        with suppress(DamagedFile):
            return _try_to_read_header(path)
        time.sleep(0.05)
    return _try_to_read_header(path)


def _try_to_read_header(path: Path) -> tuple[dict[str, Any], bool]:
    with open_for_reading(path) as file:
        attributes = file.attrs
        if attributes.get("format_version", 0) > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer labctl: upgrade to read it")
        if not is_run(file):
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
    if bad := [name for name, is_sound in sound.items() if not is_sound]:
        raise ValueError(f"its attribute {bad[0]} makes no sense")


def _is_abandoned(path: Path, attributes: Any, left_open: bool) -> bool:
    if not (left_open or attributes["status"] == "running") or open_runs.is_being_written(path):
        return False
    try:
        return open_runs.is_dead(json.loads(attributes["writer"]))
    except OSError:
        return True
