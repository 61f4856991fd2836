"""Named arrays in one HDF5 file, such as a trained model. Opening one never runs code."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
from numpy.typing import NDArray


def save_arrays(path: Path, arrays: Mapping[str, NDArray[Any]], description: str) -> None:
    """The file appears whole or not at all, even with two programs at it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}.part")
    with h5py.File(partial, "w") as file:
        file.attrs["description"] = description
        file.update(arrays)
    partial.replace(path)


def load_arrays(path: Path) -> tuple[dict[str, NDArray[Any]], str]:
    """The arrays and their description. Raises OSError or KeyError for any other file."""
    with h5py.File(path, "r") as file:
        description = str(file.attrs["description"])
        return {name: dataset[()] for name, dataset in file.items()}, description
