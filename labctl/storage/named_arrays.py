"""Stores a trained model as named arrays of numbers: in an .npz file, or in a run's tables."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from labctl.core.arrays import Floats
from labctl.core.errors import InputError
from labctl.core.results import Row, Rows

from .atomic_files import new_file
from .run import Run

_MOST_BYTES = 2_000_000_000


class ArrayRow(Row):
    """The values of all the arrays lie end to end in the table `values`."""

    table: ClassVar[str] = "arrays"
    name: str
    shape: str


class ValueRow(Row):
    table: ClassVar[str] = "values"
    value: float


MODEL_TABLES = (ArrayRow.table, ValueRow.table)


def as_rows(arrays: Mapping[str, Floats]) -> Iterator[Rows]:
    shapes = [" ".join(map(str, array.shape)) for array in arrays.values()]
    yield ArrayRow.many(name=list(arrays), shape=shapes)
    yield ValueRow.many(value=np.concatenate([array.ravel() for array in arrays.values()]))


def read_from_run(run: Run) -> dict[str, Floats]:
    index, values, arrays = run.read(ArrayRow.table), run.read(ValueRow.table)["value"], {}
    for name, text in zip(index["name"].tolist(), index["shape"], strict=True):
        shape = tuple(map(int, text.split()))
        own, values = np.split(values, [np.prod(shape, dtype=int)])
        arrays[name] = own.reshape(shape)
    return arrays


def write_npz(path: Path, arrays: Mapping[str, Any]) -> None:
    with new_file(path) as file:
        np.savez_compressed(file, **arrays)


def is_npz(path: Path) -> bool:
    """zipfile would look only at the end of the file, where a run may hold any bytes."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def read_npz(path: Path) -> dict[str, Floats]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
            raise InputError(f"{path} would unpack to more than 2 GB")
    with np.load(path, allow_pickle=False) as file:
        return dict(file)


def json_as_array(description: Mapping[str, Any]) -> Floats:
    return np.frombuffer(json.dumps(description).encode(), np.uint8).astype(float)


def json_from_array(array: Floats) -> Any:
    return json.loads(array.astype(np.uint8).tobytes())
