"""Reads Universal File Format and Parquet files, whose libraries are extras."""

from collections import Counter
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from labctl.core.errors import InputError

from .headings import normal_unit
from .python_data import table_of_frame
from .table import Column, Table, check_size, choose_part, number_columns

_FUNCTION = 58
_AXES = {17: "Time", 18: "Frequency"}


def _library(name: str, extra: str, kind: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        package = name.partition(".")[0]
        raise InputError(
            f"reading {kind} needs {package}: install labctl with its extra, [{extra}], "
            f"or run `pip install {package}`"
        ) from None


def read_parquet(path: Path) -> Table:
    with _library("pyarrow.parquet", "parquet", "Parquet").ParquetFile(path) as file:
        check_size(file.metadata.num_rows, file.metadata.num_columns)
        frame = file.read(use_pandas_metadata=True).to_pandas()
    return replace(table_of_frame(frame), format="Parquet")


def read_uff(path: Path, part: str | None) -> Table:
    """Read the functions (dataset 58) of a UFF file. Those with the same axis share a table."""
    file = _library("pyuff", "uff", "UFF").UFF(str(path))
    with path.open("rb") as raw:
        raw.seek(max(0, path.stat().st_size - 200))
        if not raw.read().rstrip(b" \r\n\0\x1a").endswith(b"    -1"):
            raise InputError("it is damaged: its end is missing")
    alike: dict[tuple[str, str, bytes], dict[int, dict[str, Any]]] = {}
    for number, place in enumerate(np.flatnonzero(file.get_set_types() == _FUNCTION), 1):
        function = _whole(file.read_sets(int(place)), number)
        axis = _axis(function)
        alike.setdefault((axis.name, axis.unit, axis.values.tobytes()), {})[number] = function
    parts = {f"function {min(functions)}": functions for functions in alike.values()}
    if not parts:
        raise InputError("labctl finds no function (dataset 58) in this UFF file")
    largest = max(parts, key=lambda name: sum(each["num_pts"] for each in parts[name].values()))
    name, notes = choose_part(list(parts), part, largest)
    functions = parts[name]
    columns = [_axis(functions[min(functions)])]
    check_size(len(columns[0].values), len(functions))
    labels = {
        number: _stated(each, "ordinate_axis_lab") or _stated(each, "id1") or "function"
        for number, each in functions.items()
    }
    counts = Counter(labels.values())
    for number, each in functions.items():
        label = labels[number] + f" {number}" * (counts[labels[number]] > 1)
        columns += number_columns(label, _unit(each), each["data"])
    return Table(columns, "UFF 58", notes, name, list(parts) if len(parts) > 1 else [])


def _whole(function: dict[str, Any], number: int) -> dict[str, Any]:
    """Return a function without the zeros with which some programs fill its last line."""
    count, found = function["num_pts"], len(function["data"])
    if found < count or function["data"][count:].any():
        raise InputError(f"its function {number} has {found} values, but its header says {count}")
    return function | {"x": function["x"][:count], "data": function["data"][:count]}


def _stated(function: dict[str, Any], key: str) -> str:
    text = str(function.get(key) or "").strip()
    return "" if text.upper() == "NONE" else text


def _axis(function: dict[str, Any]) -> Column:
    kind = _AXES.get(function["abscissa_spec_data_type"], "abscissa")
    unit = normal_unit(_stated(function, "abscissa_axis_units_lab"))
    return Column(_stated(function, "abscissa_axis_lab") or kind, unit, function["x"].astype(float))


def _unit(function: dict[str, Any]) -> str:
    above, below = (
        normal_unit(_stated(function, f"{key}_axis_units_lab")) for key in ("ordinate", "orddenom")
    )
    return f"{above}/{below if below.isalpha() else f'({below})'}" if above and below else above
