"""Lets a DataFrame or an array stand wherever an experiment takes the path of a file.

The data is written to a temporary file, so that an experiment may open it in any way: a DataFrame
as CSV, and an array as .npy. `read_table` gets a DataFrame's columns directly, so it loses no
digit and guesses nothing.
"""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from numbers import Number
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from labctl.core.errors import InputError
from labctl.core.parameters import FieldSpec

from .headings import normal_unit, split_heading
from .simulated_mark import SIMULATED_NOTE, without_mark
from .table import Column, Table, check_size, number_columns

if TYPE_CHECKING:
    import pandas as pd

_BY_PATH = weakref.WeakValueDictionary[Path, "PythonData"]()
_REAL_KINDS = ("floating", "integer", "mixed-integer-float", "decimal", "empty")


class PythonData:
    """A copy of a DataFrame or an array. Its file goes with this object, or at `delete`."""

    def __init__(self, data: Any) -> None:
        self._table: Table | None = None
        write: Callable[[IO[bytes]], None]
        if isinstance(data, np.ndarray):
            name, size, write = "array", f"shape {data.shape}", partial(np.save, arr=_filled(data))
        else:
            frame = _as_frame(data)
            self._table = _as_table(frame, getattr(data, "attrs", {}))
            headings = ", ".join(map(str, frame.columns[:12])) + ", ..." * (frame.shape[1] > 12)
            name, size = "DataFrame", f"{len(frame)} rows: {headings}"
            write = partial(frame.to_csv, index=False, lineterminator="\n")
        self.simulated = bool(self._table and SIMULATED_NOTE in self._table.notes)
        self.description = f"<{name} of {size}>"
        """A run records this in the place of a path."""
        folder = tempfile.mkdtemp(prefix="labctl-")
        self.delete = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        # Results and messages show this name.
        self.path = Path(folder, name)
        with self.path.open("wb") as file:
            write(file)
        _BY_PATH[self.path] = self

    def read(self) -> Table | None:
        """Return a DataFrame as a table that the caller may change. An array gives None."""
        return deepcopy(self._table)


def is_python_data(value: object) -> bool:
    """Tell whether a value is an array, a DataFrame, a Series or a dict of columns."""
    return isinstance(value, np.ndarray | Mapping) or hasattr(type(value), "iloc")


def python_data_at(path: object) -> PythonData | None:
    """Return the data for which a temporary file stands, if `path` is such a file."""
    return _BY_PATH.get(path) if isinstance(path, Path) else None


def table_of_frame(frame: "pd.DataFrame") -> Table:
    return _as_table(_as_frame(frame), frame.attrs)


def require_paths(settings: Mapping[str, Any], specs: Iterable[FieldSpec]) -> None:
    """Refuse a DataFrame or an array in settings that are to be kept as text."""
    for spec in specs:
        if spec.kind is Path and is_python_data(settings.get(spec.name)):
            reason = "a queue or a command cannot hold the data itself: save it, and give the path"
            raise InputError(fields={spec.name: reason})


def _filled(array: np.ndarray) -> np.ndarray:
    """Return the array with NaN in the place of its masked values."""
    if array.dtype.hasobject:
        raise InputError("the array holds Python objects: give numbers, or a DataFrame")
    if isinstance(array, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(array), np.nan, array.data)
    return array


def _as_frame(data: Any) -> "pd.DataFrame":
    """The index becomes the first columns, unless it only numbers the rows or repeats a column."""
    import pandas as pd

    try:
        frame = pd.DataFrame(data).copy(deep=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"it is not a table of equally long columns: {error}") from None
    if frame.empty:
        raise InputError("it is empty")
    check_size(*frame.shape)
    frame.columns = frame.columns.to_flat_index()
    for level, name in reversed(list(enumerate(frame.index.names))):
        values = frame.index.get_level_values(level)
        if name is None and values.dtype.kind not in "iu":
            frame.insert(0, "time" if values.dtype.kind == "m" else "index", values, True)
        elif name is not None and name not in frame.columns:
            frame.insert(0, name, values)
    return frame


def _as_table(frame: "pd.DataFrame", attributes: Mapping[Any, Any]) -> Table:
    if not isinstance(units := attributes.get("units", {}), Mapping):
        raise InputError('its attrs["units"] must be a dict from headings to units')
    columns: list[Column] = []
    for number, (label, cells) in enumerate(frame.items(), 1):
        words = " ".join(map(str, label if isinstance(label, tuple) else [label])).strip()
        heading = f"column {number}" if isinstance(label, Number) or not words else words
        columns += _columns(heading, normal_unit(str(units.get(label) or "")), cells)
    table = without_mark(Table(columns, "DataFrame"))
    return replace(table, notes=[SIMULATED_NOTE]) if attributes.get("simulated") else table


def _columns(heading: str, stated_unit: str, cells: "pd.Series[Any]") -> list[Column]:
    import pandas as pd

    name, own_unit = split_heading(heading)
    if stated_unit and own_unit and stated_unit != own_unit:
        raise InputError(f'{heading} is in {own_unit}, but attrs["units"] says {stated_unit}')
    unit, kind = stated_unit or own_unit, pd.api.types.infer_dtype(cells)
    heading = heading if own_unit else ""
    if kind == "complex":
        return number_columns(name, unit, cells.to_numpy(complex))
    if kind.startswith("timedelta"):
        return [Column(name, "s", pd.to_timedelta(cells).dt.total_seconds().to_numpy(float))]
    if kind in _REAL_KINDS:
        return [Column(name, unit, cells.to_numpy(float, copy=True, na_value=np.nan), heading)]
    if kind.startswith("mixed"):
        raise InputError(f"its column {name} must hold only numbers or only text")
    texts = cells.astype(object).to_numpy(object, copy=True, na_value="").astype(str)
    return [Column(name, unit, texts, heading)]
