"""Checks the arrays, dicts and DataFrames that are given to a Surrogate."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from labctl.core.arrays import Flags, Floats
from labctl.core.errors import InputError
from labctl.readers import Column, Table
from labctl.readers.headings import split_heading

from .variables import Variable, VariableTable, counted, is_identifier, listed


def is_named(data: Any) -> bool:
    """Tell whether the columns have headings. The default ones of pandas do not count."""
    headings = data if isinstance(data, Mapping) else getattr(data, "columns", [0])
    return all(isinstance(heading, str) for heading in headings)


def as_table(data: Any, field: str, categories: Sequence[str] = ()) -> VariableTable:
    """Columns without headings are called x1, x2 and so on, or y, y1, y2 and so on."""
    import pandas as pd

    is_one_row = isinstance(data, Mapping) and all(map(np.isscalar, data.values()))
    try:
        frame = pd.DataFrame([data] if is_one_row else data).infer_objects()
    except (ValueError, TypeError) as error:
        reason = f"give a DataFrame, a dict of equally long columns, or an array ({error})"
        raise InputError(fields={field: reason}) from None
    if frame.empty:
        raise InputError(fields={field: "it is empty"})
    columns = []
    for n, (label, values) in enumerate(frame.items(), 1):
        default = "y" if field == "y" and frame.shape[1] == 1 else f"{field.lower()}{n}"
        name, unit = split_heading(heading := label if isinstance(label, str) else default)
        kind = pd.api.types.infer_dtype(values)
        if kind in ("string", "categorical", "boolean"):
            cells = values.to_numpy(object, na_value="").astype(str)
        elif kind in ("floating", "integer", "mixed-integer-float", "empty"):
            cells = values.to_numpy(float, na_value=np.nan)
        else:
            reason = f"{heading} must hold only real numbers or only text, but it is {kind}"
            raise InputError(fields={field: reason})
        columns.append(Column(name, frame.attrs.get("units", {}).get(label, unit), cells, heading))
    return VariableTable(Table(columns, "Python"), [], categories, may_have_summaries=False)


def inputs_and_responses(
    X: Any, y: Any, categories: Sequence[str]
) -> tuple[VariableTable, list[Variable], list[Variable], bool]:
    """The last value says whether the response was given with one dimension."""
    table, names = as_table(X, "X", categories), [y] if isinstance(y, str) else y
    inputs = table.variables()
    if isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names):
        responses, is_flat = table.named(names, "y"), isinstance(y, str)
        inputs = [each for each in inputs if each.position not in {r.position for r in responses}]
    else:
        other = as_table(y, "y")
        if other.rows != table.rows:
            raise InputError(f"X has {counted(table.rows, 'row')}, but y has {other.rows:,}")
        if hasattr(X, "iloc") and hasattr(y, "iloc") and not X.index.equals(y.index):
            raise InputError("X and y have different indexes, so their rows may not match")
        responses, is_flat = other.variables(), not isinstance(y, Mapping) and np.ndim(y) == 1
        table.notes += other.notes
    if both := {each.heading for each in inputs} & {each.heading for each in responses}:
        raise InputError(f"{min(both)} is in both X and y. Give only its name as y")
    for each in inputs:
        _check_filled(each)
        if each.levels and is_identifier(each, table.columns[each.position]):
            reason = f"most rows have a {each.name} of their own. Drop it, or convert it to numbers"
            raise InputError(fields={"X": reason})
    return table, inputs, responses, is_flat


def values_of_inputs(
    table: VariableTable, columns: Sequence[Variable], by_name: bool
) -> tuple[Floats, Flags]:
    """Give the inputs that varied in training, and the rows in which a constant has changed."""
    if not by_name and len(table.columns) != len(columns):
        count, names = counted(len(table.columns), "value"), listed(c.name for c in columns)
        raise InputError(fields={"X": f"each row has {count}, but the inputs are {names}"})
    x, differs, used = [], np.zeros(table.rows, bool), dict[int, str]()
    for n, each in enumerate(columns):
        position = table.find_like(each, "X") if by_name else n
        if position is None:
            if each.is_constant:
                continue
            raise InputError(fields={"X": f"it has no column {each.name}. {table.contents()}"})
        if (other := used.setdefault(position, each.name)) != each.name:
            raise InputError(fields={"X": f"it needs a column each for {other} and {each.name}"})
        values = table.values_like(position, each, "X")
        if each.is_constant:
            differs |= ~np.isclose(values, each.values[0], rtol=1e-9, atol=0)
        else:
            _check_filled(replace(each, values=values))
            x.append(values)
    return np.column_stack(x), differs


def _check_filled(variable: Variable) -> None:
    if (empty := np.isnan(variable.values)).any():
        what = f"is none of {listed(variable.levels)}" if variable.levels else "is NaN or infinite"
        rows = f"{counted(empty.sum(), 'row')}, first at index {empty.argmax()}"
        raise InputError(fields={"X": f"{variable.name} {what} in {rows}"})
