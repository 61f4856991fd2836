"""Lists and searches the runs in a folder. An index spares it opening any file twice."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any, NamedTuple, get_args

from labctl.core.errors import InputError
from labctl.core.paths import cache_folder, user_path

from .atomic_files import replace_text_file

MOST_FILES = 500_000
DEEPEST = 8
_BATCH = 100
_TEXTS = ("experiment", "sample", "note", "started", "status")
DAMAGED = "damaged"
# A file that seemed damaged may only have been on a slow disk, so that verdict expires.
DAMAGED_FOR_SECONDS = 24 * 3600


class Listed(NamedTuple):
    path: str
    experiment: str
    sample: str
    note: str
    started: str
    """The start time in ISO 8601, in the time zone of the bench."""
    status: str
    simulated: bool
    bytes: int


def list_runs(
    folder: str | os.PathLike[str] = "runs",
    search: str = "",
    *,
    progress: Callable[[int, int], None] = lambda done, total: None,
    damaged: bool = False,
    **filters: Any,
) -> list[Listed]:
    """List the runs in a folder and its subfolders. Only new and changed files are opened.

    Parameters
    ----------
    folder : str or Path
        The folder to search, down to 8 levels.
    search : str
        Words that must all occur in a run's file name, experiment, sample, note, date or status.
    progress : callable, optional
        It gets `done` and `total` for each file that is opened, and may raise to cancel.
    damaged : bool
        Whether to list damaged files too. Their `note` gives the cause.
    **filters
        Any of `sample`, `experiment`, `since` and `until`. Both days are included.

    Returns
    -------
    list of Listed
        The runs, newest first. Each has `path`, `experiment`, `sample`, `note`, `started`,
        `status`, `simulated` and `bytes`.

    Examples
    --------
    >>> [run.status for run in labctl.list_runs(".", experiment="sweep")]
    ['finished']
    """
    root = user_path(folder).absolute()
    if not root.is_dir():
        raise InputError(f"{folder} is not a folder")
    cache = cache_folder() / "index" / f"{hashlib.sha256(bytes(root)).hexdigest()[:16]}-3.json"
    known: dict[str, list[Any]] = {}
    with suppress(OSError, ValueError):
        known = json.loads(cache.read_bytes())
    stamps, now = dict(_stamps(root)), int(time.time())
    rows = {
        path: row
        for path, stamp in stamps.items()
        if (row := known.get(path)) and _is_current(row, stamp, now)
    }
    new = [path for path in stamps if path not in rows]
    try:
        for done, (path, attributes) in enumerate(_with_attributes(new)):
            progress(done, len(new))
            with suppress(OSError, InputError):
                rows[path] = [*stamps[path], now, *_row(path, attributes)]
    finally:
        if rows != known:
            with suppress(OSError, InputError):
                cache.parent.mkdir(parents=True, exist_ok=True)
                replace_text_file(cache, json.dumps(rows))
    runs = [Listed._make((path, *row[3:], row[1])) for path, row in rows.items() if row[3:]]
    runs = [run for run in runs if damaged or run.status != DAMAGED]
    runs.sort(key=lambda run: (_moment(run.started), rows[run.path][0]), reverse=True)
    return matching(runs, search, **filters)


def matching(
    runs: Iterable[Listed],
    search: str = "",
    *,
    sample: str | None = None,
    experiment: str | None = None,
    since: date | str | None = None,
    until: date | str | None = None,
) -> list[Listed]:
    """Keep the runs that have every word of `search`, in any case. Both days are included."""
    words, first, last = search.casefold().split(), _day(since or date.min), _day(until or date.max)

    def fits(run: Listed) -> bool:
        text = " ".join((os.path.basename(run.path), *run[1:6])).casefold()  # noqa: PTH119
        return (
            first <= run.started[:10] <= last
            and (sample is None or sample.casefold() == run.sample.casefold())
            and (experiment is None or experiment == run.experiment)
            and all(word in text for word in words)
        )

    return list(filter(fits, runs))


def _is_current(row: list[Any], stamp: list[Any], now: int) -> bool:
    """A row holds the file's time and size, when it was read, and then what the file said."""
    status = row[-2] if row[3:] else ""
    has_expired = status == DAMAGED and not 0 <= now - row[2] < DAMAGED_FOR_SECONDS
    # Windows may not show a new size or time while a file is open.
    return row[:2] == stamp and status != "running" and not has_expired


def _stamps(root: Path) -> Iterator[tuple[str, list[Any]]]:
    """Yield each HDF5 file's path, with its time and size."""
    folders, seen = [(str(root), 0)], 0
    while folders:
        folder, depth = folders.pop()
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if (seen := seen + 1) > MOST_FILES:
                    raise InputError(f"{root} holds more than {MOST_FILES:,} files: choose a part")
                with suppress(OSError):
                    if entry.is_dir(follow_symlinks=False):
                        if depth < DEEPEST and not entry.name.startswith("."):
                            folders.append((entry.path, depth + 1))
                    elif entry.name.lower().endswith((".h5", ".hdf5")) and entry.is_file():
                        yield entry.path, [(stat := entry.stat()).st_mtime_ns, stat.st_size]


def _with_attributes(paths: list[str]) -> Iterator[tuple[str, dict[str, str] | None]]:
    """Read in batches, because a call to the child process takes longer than a file does."""
    for start in range(0, len(paths), _BATCH):
        # A folder without new files is listed without loading h5py, NumPy or pydantic.
        from .damage_check import run_attributes

        batch = paths[start : start + _BATCH]
        yield from zip(batch, run_attributes(batch, [*_TEXTS, "simulated"]), strict=True)


def _row(name: str, attributes: dict[str, str] | None) -> list[Any]:
    """Return a file's row of the index, which is empty if the file is not a run."""
    if attributes and _has_ended(attributes):
        return [*(attributes[name] for name in _TEXTS), attributes["simulated"] == "1"]
    from .damage_check import DamagedFile, is_hdf5
    from .run import load

    if attributes == {} or not is_hdf5(path := Path(name)):
        return []
    try:
        # Its writer may have died. Or else this says what is wrong with it.
        run = load(path)
    except DamagedFile as error:
        changed = datetime.fromtimestamp(path.stat().st_mtime).astimezone()
        cause = str(error).replace(str(path), path.name).encode(errors="replace").decode()
        return ["", "", cause, changed.isoformat(timespec="seconds"), DAMAGED, False]
    return [*(getattr(run, name) for name in _TEXTS), run.simulated]


def _has_ended(attributes: dict[str, str]) -> bool:
    from labctl.core.events import Status

    try:
        _moment(attributes["started"])
        "".join(attributes.values()).encode()
    except ValueError:
        return False
    return attributes["status"] in set(get_args(Status)) - {"running"}


def _moment(started: str) -> float:
    return datetime.fromisoformat(started).timestamp()


def _day(day: date | str) -> str:
    try:
        return (date.fromisoformat(day) if isinstance(day, str) else day).isoformat()[:10]
    except ValueError:
        raise InputError(f"write a date as 2027-01-31, not {day!r:.40}") from None
