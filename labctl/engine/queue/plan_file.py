"""A queue as a TOML file. See docs/scans-and-queues.md."""

import os
import secrets
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, StrictBool

from labctl.core.errors import InputError
from labctl.core.events import Status
from labctl.core.parameters import Declared, nones_as_words, plain, with_nones, without_idle_nones
from labctl.core.paths import user_path
from labctl.core.toml_files import blaming, parse_toml, read_toml_text
from labctl.engine.catalogue import find_experiment, is_file_name
from labctl.engine.run.options import RunOptions
from labctl.engine.scan.axes_and_ranges import ScanOptions
from labctl.readers.python_data import require_paths
from labctl.storage.atomic_files import new_text_file

MOST_RUNS = 1000
RUNS_CODE = "run the code in"
_NO = (None, False, "false", "False")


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


class Unconfirmed(InputError):
    """A stored plan would do things that the user has not agreed to."""

    def __init__(self, risks: Iterable[str]) -> None:
        self.risks = list(dict.fromkeys(risks))
        super().__init__(f"the queue would {', and '.join(self.risks)}, which is not confirmed")


def risks_of(experiment: str, settings: Mapping[str, Any]) -> list[str]:
    """Lists what a run does that a stored file alone must not bring about. It runs no code."""
    given = {key.replace("-", "_"): value for key, value in settings.items()}
    scheduler, pulls_in = given.get("scheduler"), given.get("allow_pull_in")
    risks = {
        f"{RUNS_CODE} {experiment}": is_file_name(experiment),
        f"connect to the scheduler at {scheduler}": bool(scheduler),
        f"run {Path(experiment).name} without the pull-in guard": pulls_in not in _NO,
    }
    return [risk for risk, is_there in risks.items() if is_there]


def _anchored(value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [_anchored(each, folder) for each in value]
    if not (value and isinstance(value, str)):
        return value
    # Unlike a Path, this keeps the last slash, which says that a folder is meant.
    return os.path.join(folder, os.path.expanduser(value))  # noqa: PTH111, PTH118


def _located(experiment: str, folder: Path) -> str:
    return str(_anchored(experiment, folder)) if is_file_name(experiment) else experiment


def queued(experiment: str, settings: Mapping[str, Any], carry: bool, folder: Path) -> QueuedRun:
    """Paths are taken from `folder`, so that they mean the same wherever the queue is started."""
    name = _located(experiment, folder)
    specs = (*find_experiment(name).specs(), *RunOptions.specs(), *ScanOptions.specs())
    require_paths(settings, specs)
    paths, given = {spec.name for spec in specs if spec.kind is Path}, plain(settings)
    given = {key.replace("-", "_"): value for key, value in given.items()}
    if unknown := given.keys() - {spec.name for spec in specs}:
        raise InputError(fields=dict.fromkeys(sorted(unknown), "is not a known name"))
    given = without_idle_nones(with_nones(given, specs), specs)
    for values in (given, scan if isinstance(scan := given.get("scan"), dict) else {}):
        for key in paths & values.keys():
            values[key] = _anchored(values[key], folder)
    return QueuedRun.parse({"experiment": name, "settings": given, "carry": carry})


def read_plan(path: str | os.PathLike[str], is_confirmed: Callable[[str], bool]) -> Plan:
    """Reading a plan runs the Python files that it names, so each risk is confirmed first."""
    folder, runs = user_path(path).absolute().parent, []
    blamed = partial(blaming, f"plan {path}", 'vac = "50 mV", and a Windows path in single ones')
    with blamed():
        written = _Written.parse(parse_toml(read_toml_text(user_path(path))))
        bench = written.bench and str(folder / user_path(written.bench))
        tables = (written.every | table for table in written.run)
        risks = [r for t in tables for r in risks_of(_located(str(t.get("experiment")), folder), t)]
    if unconfirmed := [risk for risk in risks if not is_confirmed(risk)]:
        raise Unconfirmed(unconfirmed)
    with blamed():
        for number, table in enumerate(written.run, 1):
            settings = written.every | table
            try:
                if not isinstance(name := settings.pop("experiment", None), str):
                    raise InputError('it needs a line such as experiment = "sweep"')
                carry = settings.pop("carry", False)
                runs.append(queued(name, settings, carry, folder))
            except InputError as error:
                raise InputError(f"run {number}: {error}") from None
    return Plan(runs=tuple(runs), stop_on_failure=written.stop_on_failure, bench=bench)


def write_plan(plan: Plan, path: Path) -> None:
    import tomlkit

    runs = [
        {"experiment": run.experiment, **({"carry": True} if run.carry else {})}
        | nones_as_words(run.settings)
        for run in plan.runs
    ]
    bench = {"bench": plan.bench} if plan.bench else {}
    text = tomlkit.dumps(plain(bench | {"stop_on_failure": plan.stop_on_failure, "run": runs}))
    with new_text_file(path) as file:
        file.write(text)
