"""The runs in a folder. What each file says is cached, so that only new ones are opened."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any, NamedTuple

from labctl.core.errors import InputError
from labctl.core.folders import cache_folder

from .naming import replace_text_file
from .recovery import open_for_reading
from .run import load

MOST_FILES = 500_000
DEEPEST = 8
_TEXTS = ("experiment", "sample", "note", "started", "status")
_UNREADABLE = (OSError, KeyError, ValueError, TypeError, RuntimeError, InputError)


class Listed(NamedTuple):
    path: str
    experiment: str
    sample: str
    note: str
    started: str
    """ISO 8601, in the time zone of the bench."""
    status: str
    simulated: bool
    bytes: int


def list_runs(
    folder: str | os.PathLike[str] = "runs",
    search: str = "",
    *,
    progress: Callable[[int, int], None] = lambda done, total: None,
    **filters: Any,
) -> list[Listed]:
    """Newest first, with subfolders. `search` and `filters` are those of `matching`.

    `progress` is called before each file that must be opened. It may raise, to cancel.
    """
    root = Path(folder).absolute()
    if not root.is_dir():
        raise InputError(f"{folder} is not a folder")
    cache = cache_folder() / "index" / f"{hashlib.sha256(bytes(root)).hexdigest()[:16]}-1.json"
    known: dict[str, list[Any]] = {}
    with suppress(OSError, ValueError):
        known = json.loads(cache.read_bytes())
    stamps = dict(_stamps(root))
    # Windows may not show a new size or time while a file is open.
    rows = {
        path: row
        for path, stamp in stamps.items()
        if (row := known.get(path)) and row[:2] == stamp and row[-2:-1] != ["running"]
    }
    new = [path for path in stamps if path not in rows]
    try:
        for done, path in enumerate(new):
            progress(done, len(new))
            with suppress(*_UNREADABLE):
                rows[path] = stamps[path] + _read(Path(path))
    finally:
        if rows != known:
            with suppress(OSError, InputError):
                cache.parent.mkdir(parents=True, exist_ok=True)
                replace_text_file(cache, json.dumps(rows))
    runs = [Listed._make((path, *row[2:], row[1])) for path, row in rows.items() if row[2:]]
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
    """Those that have every word of `search` somewhere, in any case. Both days count."""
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


def _stamps(root: Path) -> Iterator[tuple[str, list[Any]]]:
    """Each HDF5 file's path, with its time and size."""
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


def _read(path: Path) -> list[Any]:
    """Nothing for a file that is someone else's."""
    with open_for_reading(path) as file:
        if "committed" not in file:
            return []
        texts = {name: str(file.attrs[name]) for name in _TEXTS}
        simulated = bool(file.attrs["simulated"])
    _moment(texts["started"])
    if texts["status"] == "running":
        # Its writer may have died.
        texts["status"] = load(path).status
    return [*texts.values(), simulated]


def _moment(started: str) -> float:
    return datetime.fromisoformat(started).timestamp()


def _day(day: date | str) -> str:
    try:
        return (date.fromisoformat(day) if isinstance(day, str) else day).isoformat()[:10]
    except ValueError:
        raise InputError(f"write a date as 2027-01-31, not {day!r:.40}") from None
