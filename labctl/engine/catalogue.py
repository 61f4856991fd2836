"""Finds an experiment by its installed name, or in a plain Python file."""

import importlib.util
import sys
from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary

from labctl.core.errors import InputError, explain
from labctl.core.paths import user_path
from labctl.core.plugins import load_plugin, plugins

from .experiment import Experiment

_SOURCES = WeakKeyDictionary[type[Experiment], str]()


def experiment_names() -> list[str]:
    return sorted(plugins("experiments"))


def is_file_name(name: str) -> bool:
    return name.lower().endswith(".py")


def find_experiment(name: str) -> type[Experiment]:
    if is_file_name(name):
        experiment, source = _from_file(user_path(name)), str(user_path(name).absolute())
    else:
        experiment, source = load_plugin("experiments", name), name
    _SOURCES[experiment] = source
    return experiment


def source_of(kind: type[Experiment]) -> str:
    """Return the name or the file that finds it again. A script's own class has neither."""
    with suppress(InputError):
        if kind not in _SOURCES:
            find_experiment(kind.command_name())
    return _SOURCES.get(kind, "")


def _from_file(path: Path) -> type[Experiment]:
    spec = importlib.util.spec_from_file_location(f"labctl_file_{path.stem}", path)
    if not path.is_file() or spec is None:
        raise InputError(f"{path} is not a file")
    # Registered, so that pydantic finds the source and with it each field's help.
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        # Cached bytecode would hide an edit that keeps the file's size and second.
        exec(compile(path.read_bytes(), path.absolute(), "exec", dont_inherit=True), vars(module))
    except Exception as error:
        raise InputError(f"{path} cannot be loaded: {explain(error)}") from error
    found = {
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Experiment)
        if value.__module__ == spec.name
    }
    if len(found) != 1:
        raise InputError(f"{path} must define one Experiment, not {len(found)}")
    return found.pop()
