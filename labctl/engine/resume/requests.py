"""Turns a run file into a request to resume it or to replay it."""

import tomllib
from collections.abc import Mapping
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

from labctl.bench import BenchFile, Setup, read_bench_file
from labctl.bench.channels.channel import channels_of, settable_units, units_of
from labctl.bench.config.bench_file import parse_bench_text
from labctl.bench.safety.limits import check_fields
from labctl.core.errors import InputError
from labctl.core.toml_files import blaming
from labctl.devices.device import parse_setup
from labctl.devices.setup import FREE_ON_RESUME
from labctl.engine.catalogue import experiment_names, find_experiment
from labctl.engine.experiment import Experiment
from labctl.engine.plan.stage import FixedSteps
from labctl.engine.run.options import ReplayOptions, ResumeOptions, RunOptions
from labctl.engine.run.request import STORED_OPTIONS, Request, informed_setup
from labctl.engine.scan.experiment import Scan, own_class, scan_of
from labctl.storage import Run, load
from labctl.storage.layout import SCAN_PREFIX, UNITS

from .digests import code_digest, parameters_again
from .recorded_run import RecordedRun

RunPath = str | PathLike[str]
Kind = str | type[Experiment] | None


def bench_of(path: RunPath) -> BenchFile:
    """A real bench is read from its file as that stands now, with today's limits and addresses."""
    run = _recorded(path, "resumed")
    if not run.bench:
        return read_bench_file()
    stored = parse_bench_text(run.bench, run.bench_path) if run.simulated else None
    if stored and not stored.emulator:
        return stored
    if not Path(run.bench_path).is_file():
        raise InputError(f"its bench file, {run.bench_path}, is not there: give one with --bench")
    return read_bench_file(run.bench_path)


def to_resume(path: RunPath, kind: Kind, settings: Mapping[str, Any], file: BenchFile) -> Request:
    """`settings` holds the options, and any DataFrame or array with which the run began."""
    run, rest = _recorded(path, "resumed"), dict(settings)
    data = {name: rest.pop(name) for name in settings.keys() & run.given_in_python}
    chosen = ResumeOptions.parse(rest)
    if run.status in ("finished", "running"):
        state = "is still running" if run.status == "running" else "has finished"
        raise InputError(f"{run.path.name} {state}, so it cannot be resumed")
    found = experiment_of(run, kind)
    if run.code and run.code != code_digest(own_class(found)):
        raise InputError(
            f"the code of {run.experiment} has changed since {run.path.name} began, so old and "
            "new rows would not match. Undo the change, or start a new run"
        )
    copies = found.copy_python_data(data)
    data |= {name: copy.path for name, copy in copies.items()}
    experiment = found(**parameters_again(run, data, may_differ=False))
    request = partial(Request, temporary=tuple(copies.values()))
    stored = {name: value for name, value in run.options.items() if name in STORED_OPTIONS}
    options = RunOptions.parse(stored | chosen.model_dump() | {"out": run.path})
    if isinstance(experiment, Scan) and not experiment.drives_bench():
        study = experiment.bound(_setup_of(run), run.seed).going_on_from(run)
        return request(study, options, run.setup, run.seed, RecordedRun(run, None))
    if run.simulated != file.simulated:
        raise InputError("simulated and real data cannot share a run")
    name = file.choose_setup(experiment.device, run.setup)
    if file.wired not in (None, name):
        raise InputError(f"the run is on set-up {name!r}, but {file.wired!r} is wired now")
    setup = informed_setup(file, name, options)
    _check_unchanged(parse_setup(run.setup_values), setup)
    experiment = experiment.bound(setup, run.seed)
    check_fields(experiment, experiment.setup)
    return request(experiment, options, name, run.seed, RecordedRun(run, setup))


def to_replay(path: RunPath, kind: Kind, settings: Mapping[str, Any]) -> Request:
    """`settings` holds the parameters to change, and the options."""
    run, changes = _recorded(path, "replayed"), dict(settings)
    given = {name: changes.pop(name) for name in ReplayOptions.model_fields if name in changes}
    chosen = ReplayOptions.parse({"note": run.note} | given)
    found, setup = experiment_of(run, kind), _setup_of(run)

    copies = found.copy_python_data(changes)
    changes |= {name: copy.path for name, copy in copies.items()}
    parameters = parameters_again(run, changes, may_differ=True)

    def changed(**values: Any) -> Experiment:
        return found(**parameters | values).bound(setup, run.seed)

    experiment, original = changed(**changes), changed()
    for name in changes:
        value = getattr(experiment, name)
        is_changed = value != getattr(original, name)
        if is_changed and _plan_digest(original) != _plan_digest(changed(**{name: value})):
            reason = "it changes what is played, which takes a new run on the bench"
            raise InputError(fields={name: reason})
    options = RunOptions(sample=run.sample, **chosen.model_dump())
    recorded, temporary = RecordedRun(run, setup), tuple(copies.values())
    return Request(
        experiment, options, run.setup, run.seed, recorded, replays=True, temporary=temporary
    )


def experiment_of(run: Run, kind: Kind = None) -> type[Experiment]:
    """A file that only the run names is never loaded, since that would run its code."""
    name = run.experiment.removeprefix(SCAN_PREFIX)
    if kind is None and run.source not in experiment_names():
        raise InputError(f"{run.source or name} is not installed: give its file with --experiment")
    found = kind if isinstance(kind, type) else find_experiment(kind or run.source)
    if found.command_name() != name:
        raise InputError(
            f"{run.path.name} is a run of {run.experiment}, not {found.command_name()}"
        )
    return found if name == run.experiment else scan_of(found, settable_units(_setup_of(run)))


def _recorded(path: RunPath, fate: str) -> Run:
    run = load(path)
    if run.replay_of:
        raise InputError(f"{run.path.name} is a replay. The recording is {run.replay_of}")
    if UNITS not in run.streams:
        raise InputError(f"{run.path.name} recorded nothing on a bench, so it cannot be {fate}")
    return run


def _setup_of(run: Run) -> Setup | None:
    """A default stays a default, since an analysis may ask whether a value was stated."""
    if not run.setup:
        return None
    setup = parse_setup(run.setup_values)
    with blaming(f"the bench file in {run.path.name}", 'drive = "5 V"'):
        stated = tomllib.loads(run.bench).get("setups", {}).get(run.setup, {})
    return parse_setup(
        _with_keys(setup.model_dump(exclude_defaults=True), stated, run.setup_values)
    )


def _with_keys(table: dict[str, Any], keys: Any, values: dict[str, Any]) -> dict[str, Any]:
    """`table`, with each key that `keys` has at any depth taken from `values`."""
    for key in values.keys() & (keys if isinstance(keys, dict) else ()):
        is_table = isinstance(values[key], dict)
        inner = table.get(key, {})
        table[key] = _with_keys(inner, keys[key], values[key]) if is_table else values[key]
    return table


def _check_unchanged(then: Setup, now: Setup) -> None:
    keys = [key for key in type(then).model_fields if key not in FREE_ON_RESUME]
    changed = [key for key in keys if getattr(then, key) != getattr(now, key, None)]
    channels = _fixed_channel_keys(then) ^ _fixed_channel_keys(now)
    if changed := changed + sorted({f"channels.{name}" for name, *_ in channels}):
        raise InputError(f"the set-up has changed since the run began: {', '.join(changed)}")


def _fixed_channel_keys(setup: Setup) -> set[tuple[object, ...]]:
    channels = channels_of(setup).values()
    return {(c.name, c.unit, c.gain, c.get, c.set) for c in channels if c.name in setup.channels}


def _plan_digest(experiment: Experiment) -> str:
    units = units_of(channels_of(experiment.setup)) if experiment.needs_setup() else {}
    steps = FixedSteps(lambda: chain(experiment.plan(), experiment.outlook()), units)
    for _ in steps():
        pass
    return steps.digest
