"""Identifies the code of a user's experiment, so that a resume can tell that it has changed.

The digest covers the class and all of the user's own code and constants that it refers to. It is
taken from the loaded code, since a notebook has no source file, and a script that resumes a run
differs from the script that began it. Comments and layout do not count.
"""

import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

from labctl.core.errors import InputError
from labctl.engine.experiment import Experiment
from labctl.readers.python_data import python_data_at
from labctl.storage import Run

_LABCTL = ("labctl", "labctl_experiments")
# A list that a run appends to is state and not code, so each counts as it was first seen.
_FIRST_SEEN: dict[int, tuple[object, list[str]]] = {}


def code_digest(kind: type) -> str:
    """A built-in experiment has no digest, because its runs also resume in later releases."""
    if _package(kind.__module__) in _LABCTL:
        return ""
    parts = _Describer(_package(kind.__module__)).describe(kind)
    return hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


class _Describer:
    def __init__(self, package: str) -> None:
        self._package = package
        self._visited: set[int] = set()

    def describe(self, value: object) -> Iterator[str]:
        match value:
            case None | int() | float() | complex() | str() | bytes() | PurePath() | np.generic():
                yield repr(value)
            case tuple():
                for item in value:
                    yield from self.describe(item)
            case set() | frozenset() | list() | dict() | np.ndarray():
                if id(value) not in _FIRST_SEEN:
                    parts: list[str] = []
                    _FIRST_SEEN[id(value)] = value, parts
                    parts += self._container(value)
                yield from _FIRST_SEEN[id(value)][1]
            case CodeType():
                yield f"{value.co_code.hex()} {value.co_names}"
                yield from self.describe(value.co_consts)
            case property():
                yield from self.describe(value.fget)
            case cached_property():
                yield from self.describe(value.func)
            case type() | FunctionType() if not self._is_own(value.__module__):
                yield value.__qualname__
            case type() | FunctionType() if id(value) not in self._visited:
                self._visited.add(id(value))
                yield from self._class(value) if isinstance(value, type) else self._function(value)
            case _ if callable(value) or isinstance(value, classmethod):
                yield from self.describe(getattr(value, "__wrapped__", None))

    def _container(self, value: object) -> Iterator[str]:
        if isinstance(value, np.ndarray):
            yield hashlib.sha256(b"" if value.dtype.hasobject else value.tobytes()).hexdigest()
        elif isinstance(value, set | frozenset):
            yield from sorted(part for item in value for part in self.describe(item))
        elif isinstance(value, dict | list):
            yield from self.describe(tuple(value.items() if isinstance(value, dict) else value))

    def _class(self, kind: type) -> Iterator[str]:
        yield from self.describe(kind.__bases__)
        for name, member in vars(kind).items():
            if isinstance(member, FunctionType) or not name.startswith(("__", "_abc", "model_")):
                yield name
                yield from self.describe(member)
        if issubclass(kind, BaseModel):
            yield from kind.model_fields
            yield from self.describe(tuple(p.default for p in kind.__private_attributes__.values()))

    def _function(self, function: FunctionType) -> Iterator[str]:
        yield from self.describe((function.__code__, function.__defaults__))
        yield from self.describe(tuple((function.__kwdefaults__ or {}).items()))
        names = sorted(set(_names_in(function.__code__)))
        used = [function.__globals__[name] for name in names if name in function.__globals__]
        used += inspect.getclosurevars(function).nonlocals.values()
        for value in used:
            if isinstance(value, ModuleType) and self._is_own(value.__name__):
                yield from self.describe(tuple(vars(value).get(name) for name in names))
            else:
                yield from self.describe(value)

    def _is_own(self, module: str | None) -> bool:
        """The experiment's own package is the user's, and so is anything that is not installed."""
        if _package(module) == self._package:
            return True
        file = getattr(sys.modules.get(module or ""), "__file__", None) or sys.prefix
        is_installed = file.startswith((sys.prefix, sys.base_prefix)) or "site-packages" in file
        return not is_installed and _package(module) not in _LABCTL


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def given_files(experiment: Experiment, with_paths: bool) -> dict[str, dict[str, str]]:
    """Return the path and the digest of each input. A DataFrame or an array has an empty path."""
    in_python = experiment.python_data()
    return {
        name: {"path": "" if name in in_python else str(value.absolute()), "sha256": _digest(value)}
        for name, value in experiment
        if name in in_python or (with_paths and isinstance(value, Path) and value.is_file())
    }


def parameters_again(run: Run, given_anew: Mapping[str, Any], may_differ: bool) -> dict[str, Any]:
    """Return a run's parameters with its inputs. A file may have moved with the working folder."""
    parameters = dict(run.parameters)
    for name, then in run.files.items():
        if name in given_anew:
            parameters[name] = anew = given_anew[name]
            if not (may_differ or (python_data_at(anew) and _digest(anew) == then["sha256"])):
                raise InputError(fields={name: "it is not the data with which the run began"})
            continue
        if not then["path"]:
            reason = (
                f"it was given in Python as {parameters[name]}, which the run does not hold. "
                f"Give it again in Python, as {name}=..."
            )
            raise InputError(fields={name: reason})
        paths = dict.fromkeys(Path(each).absolute() for each in (then["path"], parameters[name]))
        places = [path for path in paths if path.is_file()]
        if same := next((path for path in places if _digest(path) == then["sha256"]), None):
            parameters[name] = str(same)
        else:
            fate = "has changed" if places else "has gone"
            raise InputError(fields={name: f"{then['path']} {fate} since the run began"})
    return parameters


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
