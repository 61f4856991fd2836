"""Settings in the types that JSON, TOML and a Python literal all have."""

from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from typing import Any

import numpy as np

from labctl.core.declared import NONE, FieldSpec


def plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(plain, value))
    if isinstance(value, PathLike):
        return fspath(value)
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value


def without_idle_nones(settings: Mapping[str, Any], specs: Iterable[FieldSpec]) -> dict[str, Any]:
    """A None stays where it differs from leaving the name out, which would bring the default."""
    idle = {s.name for s in specs if not s.takes_none or (s.default is None and not s.required)}
    return {k: value for k, value in settings.items() if value is not None or k not in idle}


def nones_as_words(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A command line and a plan file have only a word for None. `with_nones` reads it back."""
    return {name: NONE if value is None else value for name, value in settings.items()}
