"""Finds the transients in a table, whichever way round it is, and their labels."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile
from typing import Self

import numpy as np

from labctl import InputError
from labctl.core.arrays import Flags, Floats, Integers
from labctl.readers import Column, Table, naming_column

from .part_tables import identifiers, numbers
from .release import Release
from .saved import Protocol

_FEWEST_SAMPLES = 8
_NUMBER = re.compile(r"[-+.,]?\d+(?:e[-+]?\d+)?")


@dataclass(frozen=True)
class Transients:
    values: Floats
    protocol: Protocol
    others: list[Column]
    """Identifiers, positions and labels."""
    clipped: Flags | bool = False
    release: Release | None = None
    notes: list[str] = field(default_factory=list)

    def labelled(self, labels: Table) -> Self:
        """By identifier where both have them, or else row by row."""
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


def split(table: Table, targets: Sequence[str] = ()) -> tuple[list[Column], list[Column]]:
    """The samples are the largest family of headings that differ only in their numbers."""
    named, families = set(map(table.find, targets)), defaultdict(list)
    for column in table.columns:
        if column not in named:
            families[_NUMBER.sub("#", column.name.lower())].append(column)
    series = max(families.values(), key=len, default=[])
    # Without a header, identifiers are of the family too.
    series = list(dropwhile(lambda column: not column.is_numeric, series))
    chosen = set(series)
    return series, [column for column in table.columns if column not in chosen]


def in_table(
    table: Table, expected: Protocol | None, labelled: int | None, targets: Sequence[str]
) -> Transients:
    """The `expected` length, or else the number of `labelled` parts, shows its way round."""
    series, others = split(table, targets)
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


def _by_rows(series: list[Column], others: list[Column], expected: Protocol | None) -> Transients:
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
    return Transients(values, Protocol(values.shape[1], rate), others)


def _by_columns(table: Table) -> Transients:
    parts, rate = list(table.columns), None
    if parts[0].is_numeric and (parts[0].is_counter or _even_step(parts[0].values)):
        clock = parts.pop(0)
        rate = float(1 / np.nanmedian(np.diff(numbers(clock, "s")))) if clock.unit else None
    names = [re.sub(r"^column \d+$", "", column.name) for column in parts]
    others = [Column("part", "", np.array(names))]
    return Transients(_in_femtofarads(parts), Protocol(table.rows, rate), others)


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
    """Of sample numbers or times, which may start again in each segment. Otherwise 0."""
    steps = np.diff(values)
    if len(steps) and steps[0] > 0 and np.isclose(steps, steps[0], 1e-4, 0).mean() > 0.9:
        return float(steps[0])
    return 0.0
