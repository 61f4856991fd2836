"""Settings in the types that JSON, TOML and a Python literal all have."""

from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    """A mapping loses its Nones, which stand for defaults."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple | range):
        return list(map(plain, value))
    if isinstance(value, PathLike):
        return fspath(value)
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value
