"""The runs in a folder. What each file says is cached, so that only new ones are opened."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any, NamedTuple, get_args

from labctl.core.errors import InputError
from labctl.core.events import Status
from labctl.core.folders import cache_folder
from labctl.core.paths import user_path

from .examining import DamagedFile, is_left_open, run_attributes
from .naming import replace_text_file
from .run import load

MOST_FILES = 500_000
DEEPEST = 8
_TEXTS = ("experiment", "sample", "note", "started", "status")
DAMAGED = "damaged"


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
    damaged: bool = False,
    **filters: Any,
) -> list[Listed]:
    """Newest first, with subfolders. `search` and `filters` are those of `matching`.

    `progress` is called before each file that must be opened. It may raise, to cancel.
    With `damaged`, damaged files are listed too. Their note gives the cause.
    """
    root = user_path(folder).absolute()
    if not root.is_dir():
        raise InputError(f"{folder} is not a folder")
    cache = cache_folder() / "index" / f"{hashlib.sha256(bytes(root)).hexdigest()[:16]}-2.json"
    known: dict[str, list[Any]] = {}
    with suppress(OSError, ValueError):
        known = json.loads(cache.read_bytes())
    stamps = dict(_stamps(root))
    # Windows may not show a new size or time while a file is open. A file that seemed damaged
    # may only have been on a slow disk.
    rows = {
        path: row
        for path, stamp in stamps.items()
        if (row := known.get(path))
        and row[:2] == stamp
        and row[-2:-1] not in (["running"], [DAMAGED])
    }
    new = [path for path in stamps if path not in rows]
    try:
        for done, path in enumerate(new):
            progress(done, len(new))
            with suppress(OSError, InputError):
                rows[path] = stamps[path] + _read(Path(path))
    finally:
        if rows != known:
            with suppress(OSError, InputError):
                cache.parent.mkdir(parents=True, exist_ok=True)
                replace_text_file(cache, json.dumps(rows))
    runs = [Listed._make((path, *row[2:], row[1])) for path, row in rows.items() if row[2:]]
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
    try:
        if not is_left_open(path):
            if not (found := run_attributes(path, [*_TEXTS, "simulated"])):
                return []
            if _is_settled(found):
                return [*(found[name] for name in _TEXTS), found["simulated"] == "1"]
        # Its writer may have died. Or else this says what is wrong with it.
        run = load(path)
    except DamagedFile as error:
        changed = datetime.fromtimestamp(path.stat().st_mtime).astimezone()
        cause = str(error).replace(str(path), path.name).encode(errors="replace").decode()
        return ["", "", cause, changed.isoformat(timespec="seconds"), DAMAGED, False]
    return [*(getattr(run, name) for name in _TEXTS), run.simulated]


def _is_settled(attributes: dict[str, str]) -> bool:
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
