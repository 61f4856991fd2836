"""Makes tables from named arrays, and joins each matrix to its axes."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from labctl.core.errors import InputError

from .headings import normal_unit, split_heading
from .table import MOST_VALUES, Column, Table, check_size, choose_part, number_columns

_RATES, _STEPS = ("fs", "rate", "sample_rate", "samplerate"), ("dt", "tinterval", "sample_interval")
_AXIS_NAME = re.compile(r"(?i)[tf]|(.*[\W_])?(time|freq|frequency)s?([\W_].*)?")
_COMPLEX_FIELDS = ("real", "imag")


@dataclass(frozen=True)
class Array:
    """An array in a file. Its values are read only if they are needed."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[], NDArray[Any]]
    unit: Callable[[], str] = str
    axes: tuple[str, ...] = ()
    """These name the array of coordinates for each dimension, where the file states them."""

    @classmethod
    def of(cls, values: NDArray[Any]) -> Self:
        return cls(values.shape, values.dtype, lambda: values)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def lengths(self) -> tuple[int, ...]:
        """Return the shape without its dimensions of length 1."""
        return tuple(length for length in self.shape if length != 1)

    @property
    def is_records(self) -> bool:
        return self.dtype.names not in (None, _COMPLEX_FIELDS)


@dataclass
class _Candidate:
    rows: int
    arrays: dict[str, Array] = field(default_factory=dict)
    axes: dict[str, Array] = field(default_factory=dict)
    is_grid: bool = False
    """A grid has a row for each combination of its axes."""

    @property
    def size(self) -> int:
        return self.rows * len(self.axes) + sum(array.size for array in self.arrays.values())


def table_of_arrays(arrays: Mapping[str, Array], part: str | None, format: str) -> Table:
    """Choose a table. Each matrix is one, and so are the equally long vectors of a group."""
    if not (tables := _candidates(arrays)):
        raise InputError("it holds no vector or matrix of numbers")
    names = sorted(
        tables,
        key=lambda name: [s.zfill(20) if s.isdigit() else s for s in re.split(r"(\d+)", name)],
    )
    # Axes alone are no table that anyone misses.
    joined = {axis for table in tables.values() for axis in table.axes}
    listed = [name for name in names if not tables[name].arrays.keys() <= joined]
    largest = max(listed, key=lambda name: tables[name].size)
    name, notes = choose_part(names if part else listed, part, largest)
    chosen = tables[name]
    check_size(chosen.rows, chosen.size // chosen.rows)
    columns = list(_grid_columns(chosen) if chosen.is_grid else _plain_columns(chosen))
    return _timed(Table(columns, format, notes, name, listed if listed[1:] else []), arrays)


def _candidates(arrays: Mapping[str, Array]) -> dict[str, _Candidate]:
    readable = {name: array for name, array in arrays.items() if _is_readable(array)}
    tables: dict[str, _Candidate] = {}
    vectors: dict[tuple[str, int], _Candidate] = {}
    grids: dict[tuple[str, ...], _Candidate] = {}
    matrices: dict[str, Array] = {}
    for name in sorted(readable, key=lambda name: -max(readable[name].lengths)):
        array, group = readable[name], name.rpartition("/")[0] or "/"
        if len(array.lengths) == 1 and not array.is_records:
            if (group, array.size) not in vectors:
                key = f"{group} ({array.size} rows)" if group in tables else group
                tables[key] = vectors[group, array.size] = _Candidate(array.size)
            vectors[group, array.size].arrays[name] = array
        elif _is_grid(array, arrays):
            if array.axes not in grids:
                axes = {axis: arrays[axis] for axis in array.axes}
                tables[name] = grids[array.axes] = _Candidate(array.size, {}, axes, is_grid=True)
            grids[array.axes].arrays[name] = array
        elif len(array.lengths) <= 2:
            matrices[name] = array
    found: dict[tuple[str, int], dict[str, Array]] = {}
    for name, array in matrices.items():
        tables[name] = _Candidate(longest := max(array.lengths), {name: array})
        for rows in () if array.is_records else sorted(array.lengths, reverse=True):
            if (place := (name.rpartition("/")[0] or "/", rows)) in vectors and place not in found:
                found[place] = {n: a for n, a in vectors[place].arrays.items() if _is_axis(n, a)}
            # Along the short side, a rising vector is more often a setting of each column.
            beside = found.get(place, {}).items()
            if axes := {n: a for n, a in beside if rows == longest or _is_named_axis(n)}:
                tables[name] = _Candidate(rows, {name: array}, axes)
                break
    return tables


def _is_readable(array: Array) -> bool:
    return bool((array.dtype.names or array.dtype.kind in "fiucbSU") and array.size > 1)


def _is_grid(array: Array, arrays: Mapping[str, Array]) -> bool:
    shapes = [arrays[axis].shape for axis in array.axes if axis in arrays]
    is_whole = shapes == [(length,) for length in array.shape]
    return is_whole and len({*array.axes}) == len(shapes) and not array.is_records


def _is_named_axis(name: str) -> bool:
    return bool(_AXIS_NAME.fullmatch(_leaf(name)))


def _is_axis(name: str, vector: Array) -> bool:
    """Tell whether a vector is named as an axis, or only rises or only falls."""
    if vector.dtype.kind not in "fiu" or not 2 < vector.size <= MOST_VALUES:
        return False
    if _is_named_axis(name):
        return True
    steps = np.diff(np.ravel(vector.read()).astype(float))
    return bool((steps > 0).all() or (steps < 0).all())


def _leaf(name: str) -> str:
    return name.rpartition("/")[2]


def _plain_columns(table: _Candidate) -> Iterator[Column]:
    for name, array in (table.axes | table.arrays).items():
        values = np.squeeze(array.read())
        if values.ndim == 2 and len(values) != table.rows:
            values = values.T
        yield from _columns(_leaf(name), array.unit(), values, is_joined=bool(table.axes))


def _grid_columns(table: _Candidate) -> Iterator[Column]:
    axes = np.meshgrid(*(axis.read() for axis in table.axes.values()), indexing="ij")
    values = [*axes, *(array.read() for array in table.arrays.values())]
    for (name, array), each in zip((table.axes | table.arrays).items(), values, strict=True):
        yield from _columns(_leaf(name), array.unit(), np.ravel(each))


def _columns(
    whole: str, stated: str, values: NDArray[Any], is_joined: bool = False
) -> Iterator[Column]:
    name, own = split_heading(whole)
    unit, heading = normal_unit(stated) or own, whole if own else ""
    if values.dtype.names == _COMPLEX_FIELDS:
        values = values["real"] + 1j * values["imag"]
    if values.dtype.names:
        for each in values.dtype.names:
            if _is_readable(Array.of(cells := np.squeeze(values[each]))) and cells.ndim <= 2:
                yield from _columns(each, "", cells)
    elif values.ndim == 2:
        for n, column in enumerate(values.T, 1):
            yield from _columns(f"{name if is_joined else 'column'} {n}", unit, column)
    elif values.dtype.kind in "SUO":
        is_bytes = values.dtype.kind != "U"
        text = np.char.decode(values.astype("S"), "utf-8", "replace") if is_bytes else values
        yield Column(name, unit, text, heading)
    else:
        columns = number_columns(name, unit, values)
        yield from columns if columns[1:] else [replace(columns[0], heading=heading)]


def _timed(table: Table, arrays: Mapping[str, Array]) -> Table:
    if not any(column.name.lower() in ("t", "time") for column in table.columns):
        for name, array in arrays.items():
            leaf = _leaf(name).lower()
            is_number = array.size == 1 and array.dtype.kind in "fiu"
            if leaf in _RATES + _STEPS and is_number and (value := array.read().item()) > 0:
                return table.with_time(0, 1 / value if leaf in _RATES else value)
    return table
