"""Reads NumPy, MATLAB, HDF5 and netCDF files, which are trees of arrays, as tables."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.core.errors import InputError
from labctl.core.file_marks import is_run

from .array_tables import Array, table_of_arrays
from .simulated_mark import SIMULATED_NOTE
from .table import Table

_MOST_ARRAYS = 100_000
_DEEPEST = 32
# The numbers are those that the HDF Group has registered.
_FILTERS = {307: "bzip2", 32001: "Blosc", 32004: "LZ4", 32008: "bitshuffle", 32013: "ZFP"}
_FILTERS |= {4: "SZIP", 32015: "Zstandard", 32026: "Blosc2"}
_MATLAB_NUMBERS = ("double", "single", "logical", "int", "uint")
_ONLY_A_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


def read_numpy(path: Path, part: str | None) -> Table:
    loaded = np.load(path, allow_pickle=False, mmap_mode="r")
    if isinstance(loaded, np.ndarray):
        # Records of several channels, as for a network, become one row each.
        loaded = loaded.reshape(len(loaded), -1) if loaded.ndim == 3 else loaded
        return table_of_arrays({"data": Array.of(loaded)}, part, "NumPy")
    with loaded:
        return table_of_arrays({name: Array.of(loaded[name]) for name in loaded}, part, "NumPy")


def read_matlab(path: Path, part: str | None) -> Table:
    from scipy.io import loadmat

    tree = loadmat(str(path), simplify_cells=True)
    return table_of_arrays(dict(_flattened(tree, "", 0)), part, "MATLAB")


def read_classic_netcdf(path: Path, part: str | None) -> Table:
    from scipy.io import netcdf_file

    with netcdf_file(path, mmap=False) as file:
        arrays = {
            name: Array(
                each.data.shape,
                each.data.dtype,
                partial(_unpacked, each.data, vars(each)),
                partial(_unit, vars(each)),
                tuple(each.dimensions),
            )
            for name, each in file.variables.items()
            if each.data.dtype.kind != "S"
        }
        return table_of_arrays(arrays, part, "netCDF")


def read_hdf5(path: Path, part: str | None) -> Table:
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        if any("MATLAB_class" in getattr(item, "attrs", ()) for item in islice(file.values(), 9)):
            return table_of_arrays(_limited(_matlab_arrays(file, "", 0)), part, "MATLAB 7.3")
        arrays: dict[str, Array] = {}

        def collect(name: str, item: Any) -> bool | None:
            if _is_own_dataset(item) and _ONLY_A_DIMENSION not in _text(item.attrs.get("NAME", "")):
                arrays[name] = _lazy(item)
            return True if len(arrays) > _MOST_ARRAYS else None

        file.visititems(collect)
        arrays = _limited(iter(arrays.items()))
        if not is_run(file):
            is_netcdf = "_NCProperties" in file.attrs
            return table_of_arrays(arrays, part, "netCDF" if is_netcdf else "HDF5")
        order = {
            f"{stream}/{column}": arrays[f"data/{stream}/{column}"]
            for stream, group in file["data"].items()
            for column in json.loads(group.attrs["columns"])
        }
        own = next(iter(json.loads(file.attrs["tables"])), "envelope")
        table = table_of_arrays(order, part or own, "labctl run")
        simulated = [SIMULATED_NOTE] * int(file.attrs["simulated"])
        return replace(table, notes=table.notes + simulated)


def _limited(arrays: Iterator[tuple[str, Array]]) -> dict[str, Array]:
    if len(found := dict(islice(arrays, _MOST_ARRAYS + 1))) > _MOST_ARRAYS:
        raise InputError(f"it holds more than {_MOST_ARRAYS:,} arrays")
    return found


def _check_depth(depth: int) -> None:
    if depth > _DEEPEST:
        raise InputError(f"it is nested more than {_DEEPEST} deep")


def _flattened(tree: object, name: str, depth: int) -> Iterator[tuple[str, Array]]:
    _check_depth(depth)
    is_cell = isinstance(tree, np.ndarray) and tree.dtype.kind == "O"
    tree = list(np.ravel(np.asarray(tree), "F")) if is_cell else tree
    if isinstance(tree, Mapping | list):
        for key, branch in tree.items() if isinstance(tree, Mapping) else enumerate(tree, 1):
            yield from _flattened(branch, f"{name}/{key}".lstrip("/"), depth + 1)
    elif isinstance(tree, np.ndarray | float | int):
        yield name, Array.of(np.asarray(tree))


def _matlab_arrays(item: Any, name: str, depth: int) -> Iterator[tuple[str, Array]]:
    """Find the numbers in a file of version 7.3, which also stores text and objects as numbers."""
    import h5py

    _check_depth(depth)
    if {"MATLAB_empty", "MATLAB_sparse", "MATLAB_object_decode"} & {*item.attrs}:
        return
    kind = _text(item.attrs.get("MATLAB_class", "double"))
    if isinstance(item, h5py.Group):
        for key in item:
            if not key.startswith("#") and isinstance(item.get(key, getlink=True), h5py.HardLink):
                yield from _matlab_arrays(item[key], f"{name}/{key}".lstrip("/"), depth + 1)
    elif _is_own_dataset(item) and h5py.check_ref_dtype(item.dtype):
        group, _, field = name.rpartition("/")
        for n, reference in enumerate(np.ravel(_read(item)), 1):
            # Without a class, it is one field of an array of structures.
            inner = f"{name}/{n}" if "MATLAB_class" in item.attrs else f"{group}/{n}/{field}"
            yield from _matlab_arrays(item.file[reference], inner, depth + 1)
    elif _is_own_dataset(item) and kind.startswith(_MATLAB_NUMBERS):
        # MATLAB stores columns first.
        yield name, Array(item.shape[::-1], item.dtype, lambda: _read(item).T)


def _is_own_dataset(item: Any) -> bool:
    """Tell whether an item holds values. A virtual or external dataset would read other files."""
    import h5py

    is_dataset = isinstance(item, h5py.Dataset) and item.shape is not None
    return is_dataset and not (item.is_virtual or item.external)


def _lazy(dataset: Any) -> Array:
    scales = dataset.attrs.get("DIMENSION_LIST", ()) if dataset.ndim > 1 else ()
    return Array(
        dataset.shape,
        dataset.dtype,
        lambda: _unpacked(_read(dataset), dataset.attrs),
        lambda: _unit(dataset.attrs),
        tuple(dataset.file[each[0]].name.lstrip("/") for each in scales if len(each)),
    )


def _read(dataset: Any) -> NDArray[Any]:
    from h5py import h5z

    try:
        return np.asarray(dataset[()])
    except OSError:
        settings = dataset.id.get_create_plist()
        for number, _, _, own in map(settings.get_filter, range(settings.get_nfilters())):
            if not h5z.filter_avail(number):
                name = _FILTERS.get(number) or _text(own) or "unnamed"
                raise InputError(
                    f"{dataset.name.lstrip('/')} is compressed with HDF5 filter {number} ({name}), "
                    "which labctl lacks. Save it with gzip, or without compression."
                ) from None
        raise


def _unpacked(values: NDArray[Any], attributes: Mapping[str, Any]) -> NDArray[Any]:
    """Apply netCDF's marks for a missing value, and its scale and offset."""
    if values.dtype.kind not in "fiu":
        return values
    for key in ("_FillValue", "missing_value"):
        if key in attributes:
            values = np.where(np.isin(values, attributes[key]), np.nan, values)
    if "scale_factor" in attributes or "add_offset" in attributes:
        scale, offset = attributes.get("scale_factor", 1), attributes.get("add_offset", 0)
        values = values.astype(float) * scale + offset
    return values


def _unit(attributes: Mapping[str, Any]) -> str:
    stated = (attributes[key] for key in attributes if key.lower() in ("unit", "units"))
    return _text(next(stated, ""))


def _text(attribute: Any) -> str:
    first = next(iter(np.ravel(attribute)), "")
    return first.decode(errors="replace") if isinstance(first, bytes) else str(first)
