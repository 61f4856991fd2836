"""Finds the transients and their labels in a file, a DataFrame or an array."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile
from pathlib import Path
from typing import Any, Self

import numpy as np

from labctl.core.arrays import Flags, Floats, Integers
from labctl.core.errors import InputError
from labctl.core.units import format_quantity
from labctl.readers import Column, Table, naming_column, read_table, without_summaries
from labctl.readers.headings import split_heading
from labctl.readers.number_parsing import Decimal
from labctl.readers.simulated_mark import without_mark

from .device_model import DeviceModel
from .part_tables import identifiers, numbers, varies

_FEWEST_SAMPLES = 8
_NUMBER = re.compile(r"[-+.,]?\d+(?:e[-+]?\d+)?")


@dataclass(frozen=True)
class Sampling:
    """How transients were taken. None means that a value is unknown."""

    samples: int
    rate: float | None = None
    volts: float | None = None

    @classmethod
    def of(cls, model: DeviceModel) -> Self:
        return cls(math.prod(model.shape), model.rate, model.volts)

    def check_for_training(self, segments: int) -> None:
        if (samples := self.samples) < _FEWEST_SAMPLES:
            raise InputError(f"training takes 8 or more samples for each part, not {samples}")
        if samples % segments or samples < 4 * segments:
            raise InputError(fields={"segments": f"{samples} samples do not split into {segments}"})

    def check_same(self, other: Self) -> None:
        for name, unit in {"samples": "samples", "rate": "Hz", "volts": "V"}.items():
            own, theirs = getattr(self, name), getattr(other, name)
            if own and theirs and abs(own / theirs - 1) > 1e-5:
                own, theirs = format_quantity(own, unit), format_quantity(theirs, unit)
                what = "a drive of " if name == "volts" else ""
                reason = f"it was trained for {what}{own}, but the data has {theirs}"
                raise InputError(fields={"extractor": reason})


@dataclass(frozen=True)
class Transients:
    """A row of samples for each part, with all else that is known about the parts."""

    values: Floats
    sampling: Sampling
    others: list[Column] = field(default_factory=list)
    """The other columns hold identifiers, positions and labels."""
    clipped: Flags | bool = False
    notes: list[str] = field(default_factory=list)

    def labelled(self, labels: Table) -> Self:
        """Join labels by identifier where both tables have one, or else row by row."""
        theirs, ours = naming_column(labels.columns), naming_column(self.others)
        order, notes = np.arange(len(self.values)), self.notes + labels.notes
        if theirs and ours:
            rows = {
                name: row for row, name in enumerate(identifiers([theirs], labels.rows).tolist())
            }
            names = identifiers([ours], len(order)).tolist()
            if len(rows) < labels.rows or len(set(names)) < len(names):
                raise InputError(
                    f"an identifier comes twice in {ours.name} or the labels' {theirs.name}"
                )
            if lacking := [name for name in names if name not in rows]:
                raise InputError(f"the labels lack {len(lacking)} parts, such as {lacking[0]}")
            order = np.array([rows[name] for name in names])
        elif labels.rows != len(order):
            raise InputError(f"there are {labels.rows} rows of labels for {len(order)} parts")
        elif theirs or ours:
            notes.append("Only one of the tables names the parts, so they were joined row by row.")
        return replace(
            self, others=[*_rows_of(labels.columns, order), *filter(None, [ours])], notes=notes
        )


def from_file(
    path: Path,
    part: str | None,
    decimal: Decimal | None,
    expected: Sampling | None,
    labels: Table | None,
    targets: Sequence[str],
) -> Transients:
    """Read transients for an extractor that has `expected` them, or else for training."""
    table = without_summaries(read_table(path, part, decimal))
    if not (expected or labels or _split(table, targets)[1]):
        # An .npz, MATLAB or HDF5 file may keep its labels as vectors beside the matrix.
        beside = (read_table(path, name) for name in table.parts[:20] if name != table.part)
        labels = next((t for t in beside if t.rows in (table.rows, len(table.columns))), None)
    found = _in_table(table, expected, labels.rows if labels else None, () if labels else targets)
    return found.labelled(labels) if labels else found


def from_python(X: Any, targets: Sequence[str] = ()) -> Transients:
    """Read an array or a DataFrame. Unlike a file, it always has a row for each part."""
    others, notes = list[Column](), list[str]()
    if hasattr(X, "columns"):
        series, others = _split(table := _as_table(X, "X"), targets)
        X, notes = _in_femtofarads(series).T, table.notes
    try:
        values = np.atleast_2d(np.asarray(X).astype(float, casting="same_kind", copy=False))
    except (TypeError, ValueError):
        reason = (
            "give an array or a DataFrame of real numbers, with an equally long row for each part"
        )
        raise InputError(fields={"X": reason}) from None
    if not values.size or values.ndim > 3:
        raise InputError(
            fields={"X": f"it needs a row of numbers for each part, not {values.shape}"}
        )
    if np.ma.is_masked(X):
        values = np.where(X.mask, np.nan, values)
    values = values.reshape(len(values), -1)
    return Transients(values, Sampling(values.shape[1]), others, notes=notes)


def labelled_from_python(X: Any, y: Any) -> tuple[Transients, list[str], bool]:
    """Also return the names of the targets, and whether `y` has only one dimension."""
    names = [y] if isinstance(y, str) else y
    if y is None:
        raise InputError(fields={"y": "give the true values of the targets, or their columns in X"})
    if isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names):
        data = from_python(X, names)
        _refuse_constants(filter(None, map(Table(data.others).find, names)))
        return data, list(names), isinstance(y, str)
    data, labels = from_python(X), _as_table(y, "y")
    is_joined = naming_column(data.others) and naming_column(labels.columns)
    if not is_joined and hasattr(X, "iloc") and hasattr(y, "iloc") and not X.index.equals(y.index):
        raise InputError("X and y have different indexes, so their rows may not match")
    if unused := [each.name for each in data.others if each.is_numeric]:
        data.notes.append(f"These columns of X are not samples: {', '.join(unused[:12])}.")
    naming = naming_column(labels.columns)
    _refuse_constants(targets := [each for each in labels.columns if each is not naming])
    names = [each.name for each in targets]
    return data.labelled(labels), names, not isinstance(y, Mapping) and np.ndim(y) == 1


def _refuse_constants(targets: Iterable[Column]) -> None:
    """To leave such a target out would shift the columns of every prediction."""
    if constant := next((each for each in targets if not varies(each)), None):
        raise InputError(fields={"y": f"{constant.name} never varies, so it cannot be learned"})


def _as_table(data: Any, argument: str) -> Table:
    """Columns without headings are called y1, y2 and so on, after the `argument`."""
    import pandas as pd

    try:
        frame, columns = pd.DataFrame(data).infer_objects(), []
    except (TypeError, ValueError) as error:
        raise InputError(fields={argument: f"it is not a table: {error}"}) from None
    for n, (label, cells) in enumerate(frame.items(), 1):
        name, unit = split_heading(label if isinstance(label, str) else f"{argument}{n}")
        is_real = cells.dtype.kind in "fiu"
        values = cells.to_numpy(float, na_value=np.nan) if is_real else cells.to_numpy(str)
        columns.append(Column(name, frame.attrs.get("units", {}).get(label, unit), values))
    return without_mark(Table(columns))


def _split(table: Table, targets: Sequence[str] = ()) -> tuple[list[Column], list[Column]]:
    """The samples are the largest family of headings that differ only in their numbers."""
    named, families = set(map(table.find, targets)), defaultdict(list)
    for column in table.columns:
        if column not in named:
            families[_NUMBER.sub("#", column.name.lower())].append(column)
    series = max(families.values(), key=len, default=[])
    # Without a header, identifiers belong to the family too.
    series = list(dropwhile(lambda column: not column.is_numeric, series))
    chosen = set(series)
    return series, [column for column in table.columns if column not in chosen]


def _in_table(
    table: Table, expected: Sampling | None, labelled: int | None, targets: Sequence[str]
) -> Transients:
    """The `expected` length, or else the number of `labelled` parts, shows its orientation."""
    series, others = _split(table, targets)
    samples = expected.samples if expected else None
    if samples:
        is_upright = table.rows == samples and len(series) not in (samples, samples + 1)
    else:
        is_upright = (
            labelled is not None
            and len(table.columns) - labelled in (0, 1)
            and table.rows - labelled not in (0, 1)
        )
    found = _by_columns(table) if is_upright else _by_rows(series, others, expected)
    count, length = found.values.shape
    if length != (samples or max(length, _FEWEST_SAMPLES)) or not count:
        needed = (
            f"the extractor was trained for {samples}" if samples else "training takes 8 or more"
        )
        raise InputError(
            f"the file holds {count} by {length} samples, but {needed} in a row for each part"
        )
    return replace(found, notes=table.notes)


def _by_rows(series: list[Column], others: list[Column], expected: Sampling | None) -> Transients:
    values, rate = _in_femtofarads(series).T, None
    if len(values) and (step := _even_step(values[0, 1:])):
        values, others = values[1:], _rows_of(others, slice(1, None))
        if step != 1 and expected and expected.rate:
            # The heading gives no unit, so the nearest of s, ms, us and ns is taken.
            rate = 1000.0 ** round(math.log(expected.rate * step, 1000)) / step
        elif step < 1e-3:
            rate = 1 / step
    is_whole = len(values) and not (values[:, 0] % 1).any()
    if is_whole and (len(series) != expected.samples if expected else _even_step(values[:, 0])):
        values, others = values[:, 1:], [*others, Column("part", "", values[:, 0])]
    return Transients(values, Sampling(values.shape[1], rate), others)


def _by_columns(table: Table) -> Transients:
    parts, rate = list(table.columns), None
    if parts[0].is_numeric and (parts[0].is_counter or _even_step(parts[0].values)):
        clock = parts.pop(0)
        rate = float(1 / np.nanmedian(np.diff(numbers(clock, "s")))) if clock.unit else None
    names = [re.sub(r"^column \d+$", "", column.name) for column in parts]
    others = [Column("part", "", np.array(names))]
    return Transients(_in_femtofarads(parts), Sampling(table.rows, rate), others)


def _rows_of(columns: list[Column], rows: Integers | slice) -> list[Column]:
    return [replace(column, values=column.values[rows]) for column in columns]


def _in_femtofarads(columns: list[Column]) -> Floats:
    """Values in any other unit than a capacitance stay as they are."""
    rows = [
        numbers(column, "fF" if re.fullmatch(r"[apnµu]?F", column.unit) else None)
        for column in columns
    ]
    return np.array(rows) if rows else np.empty((0, 0))


def _even_step(values: Floats) -> float:
    """Return the step of sample numbers or times, which may restart in each segment, or else 0."""
    steps = np.diff(values)
    if len(steps) and steps[0] > 0 and np.isclose(steps, steps[0], 1e-4, 0).mean() > 0.9:
        return float(steps[0])
    return 0.0
