"""A queue as a TOML file. See docs/scans-and-queues.md."""

import os
import secrets
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, StrictBool

from labctl.core.declared import Declared
from labctl.core.errors import InputError
from labctl.core.events import Status
from labctl.core.toml_files import blaming, read_toml_text
from labctl.storage.naming import new_text_file

from .catalogue import find_experiment, is_file_name
from .options import RunOptions
from .plain import plain
from .scan_design import ScanOptions

MOST_RUNS = 1000


class QueuedRun(Declared):
    experiment: str
    settings: dict[str, Any]
    carry: StrictBool = False
    """Take what the nearest run before it that does not carry has found. Its own settings win."""
    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    status: Status | Literal["waiting"] = "waiting"
    path: str = ""
    """Its run file. One that waits with a file will be resumed."""
    error: str = ""


class Plan(Declared):
    runs: tuple[QueuedRun, ...] = ()
    stop_on_failure: bool = True
    bench: str = ""


class _Written(Declared):
    bench: str = ""
    stop_on_failure: StrictBool = True
    every: dict[str, Any] = Field(default_factory=dict)
    run: list[dict[str, Any]] = Field(min_length=1, max_length=MOST_RUNS)


def queued(experiment: str, settings: Mapping[str, Any], carry: bool, folder: Path) -> QueuedRun:
    """Paths are taken from `folder`, so that they mean the same wherever the queue is started."""

    def anchored(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(anchored, value))
        # Unlike a Path, this keeps the last slash, which says that a folder is meant.
        return os.path.join(folder, value) if value and isinstance(value, str) else value  # noqa: PTH118

    name = anchored(experiment) if is_file_name(experiment) else experiment
    specs = (*find_experiment(name).specs(), *RunOptions.specs(), *ScanOptions.specs())
    paths, given = {spec.name for spec in specs if spec.kind is Path}, plain(settings)
    given = {key.replace("-", "_"): value for key, value in given.items()}
    if unknown := given.keys() - {spec.name for spec in specs}:
        raise InputError(fields=dict.fromkeys(sorted(unknown), "is not a known name"))
    for values in (given, scan if isinstance(scan := given.get("scan"), dict) else {}):
        for key in paths & values.keys():
            values[key] = anchored(values[key])
    return QueuedRun.parse({"experiment": name, "settings": given, "carry": carry})


def read_plan(path: str | os.PathLike[str]) -> Plan:
    folder, runs = Path(path).absolute().parent, []
    with blaming(f"plan {path}", 'vac = "50 mV", and a Windows path in single ones'):
        written = _Written.parse(tomllib.loads(read_toml_text(Path(path))))
        for number, table in enumerate(written.run, 1):
            settings = written.every | table
            try:
                if not isinstance(name := settings.pop("experiment", None), str):
                    raise InputError('it needs a line such as experiment = "sweep"')
                carry = settings.pop("carry", False)
                runs.append(queued(name, settings, carry, folder))
            except InputError as error:
                raise InputError(f"run {number}: {error}") from None
    bench = written.bench and str(folder / written.bench)
    return Plan(runs=tuple(runs), stop_on_failure=written.stop_on_failure, bench=bench)


def write_plan(plan: Plan, path: Path) -> None:
    import tomlkit

    runs = [
        {"experiment": run.experiment, **({"carry": True} if run.carry else {}), **run.settings}
        for run in plan.runs
    ]
    about = {"bench": plan.bench or None, "stop_on_failure": plan.stop_on_failure, "run": runs}
    text = tomlkit.dumps(plain(about))
    with new_text_file(path) as file:
        file.write(text)
