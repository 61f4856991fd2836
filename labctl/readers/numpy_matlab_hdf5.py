"""Reads NumPy, MATLAB and HDF5 files, which are trees of arrays, as tables."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from labctl.core.errors import InputError
from labctl.core.file_marks import is_run

from .headings import normal_unit, split_heading
from .simulated_mark import SIMULATED_NOTE
from .table import Column, Table, check_size, choose_part, number_columns

_MOST_ARRAYS = 100_000
_DEEPEST = 32
_RATES, _STEPS = ("fs", "rate", "sample_rate", "samplerate"), ("dt", "tinterval", "sample_interval")


def read_numpy(path: Path, part: str | None) -> Table:
    loaded = np.load(path, allow_pickle=False, mmap_mode="r")
    if isinstance(loaded, np.ndarray):
        # Records of several channels, as for a network, become one row each.
        loaded = loaded.reshape(len(loaded), -1) if loaded.ndim == 3 else loaded
        return _choose({"data": loaded}, part, "NumPy")
    with loaded:
        return _choose(dict(loaded), part, "NumPy")


def read_matlab(path: Path, part: str | None) -> Table:
    from scipy.io import loadmat

    tree = loadmat(str(path), simplify_cells=True)
    return _choose(dict(_flattened(tree, "", 0)), part, "MATLAB")


def read_hdf5(path: Path, part: str | None) -> Table:
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        arrays: dict[str, Any] = {}

        def collect(name: str, item: Any) -> bool | None:
            # A virtual or external dataset would read other files.
            if isinstance(item, h5py.Dataset) and not (item.is_virtual or item.external):
                arrays[name] = item
            return True if len(arrays) > _MOST_ARRAYS else None

        if file.visititems(collect):
            raise InputError(f"it holds more than {_MOST_ARRAYS:,} arrays")
        if not is_run(file):
            return _choose(arrays, part, "HDF5")
        order = {
            f"{stream}/{column}": arrays[f"data/{stream}/{column}"]
            for stream, group in file["data"].items()
            for column in json.loads(group.attrs["columns"])
        }
        own = next(iter(json.loads(file.attrs["tables"])), "envelope")
        table = _choose(order, part or own, "labctl run")
        simulated = [SIMULATED_NOTE] * int(file.attrs["simulated"])
        return replace(table, notes=table.notes + simulated)


def _flattened(tree: object, name: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > _DEEPEST:
        raise InputError(f"it is nested more than {_DEEPEST} deep")
    if isinstance(tree, Mapping | list):
        for key, branch in tree.items() if isinstance(tree, Mapping) else enumerate(tree, 1):
            yield from _flattened(branch, f"{name}/{key}".lstrip("/"), depth + 1)
    elif isinstance(tree, np.ndarray | float | int):
        yield name, np.asarray(tree)


def _choose(arrays: Mapping[str, Any], part: str | None, format: str) -> Table:
    """Choose a table. Each matrix is one, and so are the equally long vectors of a group."""
    tables: dict[str, dict[str, Any]] = {}
    lengths: dict[str, int] = {}
    vectors = {name: array for name, array in arrays.items() if _shape(array)}
    for name in sorted(vectors, key=lambda name: -max(_shape(vectors[name]))):
        group, _, leaf = name.rpartition("/")
        array, key = vectors[name], name
        if len(shape := _shape(array)) == 1 and not array.dtype.names:
            key = group or "/"
            if lengths.setdefault(key, shape[0]) != shape[0]:
                key = f"{key} ({shape[0]} rows)"
        tables.setdefault(key, {})[leaf] = array
    if not tables:
        raise InputError("it holds no vector or matrix of numbers")
    names = sorted(
        tables,
        key=lambda name: [s.zfill(20) if s.isdigit() else s for s in re.split(r"(\d+)", name)],
    )
    largest = max(names, key=lambda name: sum(array.size for array in tables[name].values()))
    name, notes = choose_part(names, part, largest)
    rows = max(max(_shape(array)) for array in tables[name].values())
    check_size(rows, sum(array.size for array in tables[name].values()) // rows)
    columns = [column for leaf, array in tables[name].items() for column in _columns(leaf, array)]
    return _timed(Table(columns, format, notes, name, names if names[1:] else []), arrays)


def _shape(array: Any) -> tuple[int, ...]:
    """Return the shape of a vector or a matrix, and an empty shape for anything else."""
    shape = tuple(length for length in array.shape or () if length != 1)
    readable = array.dtype.names or array.dtype.kind in "fiucbSU"
    return shape if readable and len(shape) <= 2 and math.prod(shape) else ()


def _columns(name: str, array: Any) -> Iterator[Column]:
    attributes = getattr(array, "attrs", {})
    stated = next((attributes[key] for key in attributes if key.lower() in ("unit", "units")), "")
    stated = next(iter(np.ravel(stated)), "")
    values = np.squeeze(array[()])
    if values.dtype.names == ("real", "imag"):
        values = values["real"] + 1j * values["imag"]
    if values.dtype.names:
        for field in values.dtype.names:
            if _shape(values[field]):
                yield from _columns(field, values[field])
    elif values.ndim == 2:
        for n, column in enumerate(values.T if len(values) >= values.shape[1] else values):
            yield from _columns(f"column {n + 1}", column)
    else:
        whole, (name, unit) = name, split_heading(name)
        heading = whole if unit else ""
        unit = normal_unit(stated.decode() if isinstance(stated, bytes) else str(stated)) or unit
        if values.dtype.kind in "SU":
            text = (
                np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values
            )
            yield Column(name, unit, text, heading)
        else:
            columns = number_columns(name, unit, values)
            yield from columns if columns[1:] else [replace(columns[0], heading=heading)]


def _timed(table: Table, arrays: Mapping[str, Any]) -> Table:
    if not any(column.name.lower() in ("t", "time") for column in table.columns):
        for name, array in arrays.items():
            leaf = name.rpartition("/")[2].lower()
            if (
                leaf in _RATES + _STEPS
                and array.size == 1
                and (value := float(np.ravel(array)[0])) > 0
            ):
                return table.with_time(0, 1 / value if leaf in _RATES else value)
    return table
