"""Tables whose columns have the user's headings, for the run file and as CSV."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from labctl.core.arrays import Floats
from labctl.core.recorded import TEXT_BYTES, Column
from labctl.engine.run.tables import TableRows
from labctl.storage.export import cells
from labctl.storage.naming import new_text_file

from .variables import Variable

Headed = Sequence[tuple[str, ArrayLike]]


def columns_of(variables: Iterable[Variable], values: Floats) -> list[tuple[str, ArrayLike]]:
    """`values` has a column for each variable."""
    return [
        (each.heading, np.array([*each.levels, ""])[_places(own)] if each.levels else own)
        for each, own in zip(variables, values.T, strict=True)
    ]


def as_table_rows(table: str, columns: Headed) -> TableRows:
    """`labctl export` puts the names and units together again."""
    schema, values = {}, {}
    for heading, column in columns:
        name, bracket, unit = heading.removesuffix(")").rpartition(" (")
        name, unit = (name, unit) if bracket and heading.endswith(")") else (heading, "")
        # HDF5 takes these for a path.
        name = name.replace("/", "_").replace("\0", "") if name.strip(".") else "_"
        while name in schema:
            name += "_"
        values[name] = own = np.asarray(column)
        schema[name] = Column(f"S{own.itemsize}" if own.dtype.kind == "U" else "f8", unit)
    return TableRows(table, schema, values)


def write_csv(path: Path, columns: Headed) -> None:
    lines = [
        cells(np.array([heading for heading, _ in columns], str)),
        *zip(*(_texts(np.asarray(column)) for _, column in columns), strict=True),
    ]
    with new_text_file(path) as file:
        # Excel needs the mark to read µ, and some FEM programs stumble over it.
        file.write("" if all("".join(line).isascii() for line in lines) else "\ufeff")
        csv.writer(file).writerows(lines)


def short(text: str) -> str:
    """For a Row's cell. The results and the CSV have the whole text."""
    whole = text.encode()
    if len(whole) <= TEXT_BYTES:
        return text
    return whole[: TEXT_BYTES - 3].decode(errors="ignore") + "…"


def _places(codes: Floats) -> np.ndarray:
    return np.nan_to_num(codes, nan=-1).astype(int)


def _texts(values: np.ndarray) -> list[Any]:
    if values.dtype.kind == "U":
        return cells(values)
    return ["" if np.isnan(value) else f"{value:.10g}" for value in values.astype(float)]
