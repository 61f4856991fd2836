"""Reads dies whose dimensions are partly measured, and gives their chances of qualifying."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labctl.core import entries
from labctl.core.arrays import Flags, Floats
from labctl.core.errors import InputError
from labctl.readers import naming_column, place_columns
from labctl.surrogates.models import NO_CALLBACKS, Callbacks
from labctl.surrogates.training_data import TrainingData, TrainingRegion
from labctl.surrogates.variables import EMPTY, Variable, VariableTable, counted, listed

from .process_variation import Process
from .yields import BLOCK_ROWS, MonteCarlo

MOST_DIES = 200_000


@dataclass(frozen=True)
class Dies:
    names: list[str]
    sizes: Floats
    """There is a row for each die and a column for each input. NaN is not measured yet."""
    place: tuple[Variable, ...]
    """These are the dies' x and y on the wafer, if the table has them."""
    tested: Floats
    """These are the responses that have been measured, laid out like `sizes`."""

    @classmethod
    def read(cls, table: VariableTable, rows: Flags, data: TrainingData, position: str) -> "Dies":
        inputs = data.inputs
        if rows.sum() > MOST_DIES:
            raise InputError(fields={"dies": f"there may be at most {MOST_DIES:,}"})
        sizes = np.column_stack([_values(table, each) for each in inputs])[rows]
        if np.isnan(sizes).all():
            reason = f"they have none of {listed(each.name for each in inputs)}. {table.contents()}"
            raise InputError(fields={"dies": reason})
        if lacking := [inputs[n].name for n in np.flatnonzero(np.isnan(sizes).all(axis=0))]:
            text = f"No die has {listed(lacking)}, which is drawn from the process."
            table.notes.append(f"{text} {table.contents()}.")
        tested = np.column_stack([_values(table, each) for each in data.responses])[rows]
        categories = {each.heading for each in inputs if each.levels}
        column = naming_column(
            each for each in table.columns if (each.heading or each.name) not in categories
        )
        names = column.texts() if column else np.arange(1, table.rows + 1).astype(str)
        place = tuple(each.at(rows) for each in places(table, position))
        return cls(names[rows].tolist(), sizes, place, tested)


def places(table: VariableTable, position: str = "") -> tuple[Variable, ...]:
    """Give the two columns that `position` names, or else those named like a die's place."""
    if position:
        found = table.named(entries.names(position), "position")
        if len(found) != 2:
            raise InputError(fields={"position": "name two columns, for x and y"})
        return tuple(found)
    pair = place_columns([each for each in table.columns if each.filled or not each.is_numeric])
    return tuple(table.variable(table.columns.index(each)) for each in pair if len(pair) == 2)


def place_among_samples(table: VariableTable, position: str) -> Sequence[Variable]:
    """A place is no input. But the samples may have none, or have sizes named x and y."""
    is_named = all(table.find(name, "position") is not None for name in entries.names(position))
    place = places(table, position if is_named else "")
    if not place or not (position or all(not np.nansum(each.values % 1) for each in place)):
        return ()
    table.notes.append(f"Left out as a die's place: {listed(each.name for each in place)}.")
    return place


def _values(table: VariableTable, wanted: Variable) -> Floats:
    if (position := table.find_like(wanted, "dies")) is None:
        return np.full(table.rows, np.nan)
    values = table.values_like(position, wanted, "dies")
    if not wanted.levels:
        return values
    if new := (np.isnan(values) & (table.columns[position].texts() != "")).sum():
        dies = counted(new, "die")
        table.notes.append(f"{dies} with a {wanted.name} that no sample has: taken as unknown.")
    empty = wanted.levels.index(EMPTY) if EMPTY in wanted.levels else np.nan
    return np.where(values == empty, np.nan, values)


@dataclass(frozen=True)
class Chances:
    """Each array has a row for each die."""

    overall: Floats
    by_response: Floats
    extrapolated: Flags
    """This is true where most of a die's draws lie outside the table."""
    median: Floats


def chances_of_passing(
    carlo: MonteCarlo,
    process: Process,
    sizes: Floats,
    region: TrainingRegion,
    callbacks: Callbacks = NO_CALLBACKS,
) -> Chances:
    """The `sizes` that are NaN are drawn from the process, given the others."""
    count, shape = len(sizes), (len(sizes), len(carlo.limits))
    found = Chances(np.empty(count), np.empty(shape), np.empty(count, bool), np.empty(shape))
    patterns, pattern_of = np.unique(np.isnan(sizes), axis=0, return_inverse=True)
    block = max(1, BLOCK_ROWS // len(carlo.normal))
    for number, lacking in enumerate(patterns):
        alike = np.flatnonzero(pattern_of.ravel() == number)
        for rows in np.split(alike, range(block, len(alike), block)):
            callbacks.check_cancelled()
            x = process.complete(sizes[rows], carlo.normal) if lacking.any() else sizes[rows, None]
            passes = carlo.passes(outcomes := carlo.outcomes(x))
            found.overall[rows] = passes.all(axis=-1).mean(axis=1)
            found.by_response[rows] = passes.mean(axis=1)
            found.extrapolated[rows] = region.is_outside(x).mean(axis=1) > 0.5
            found.median[rows] = np.median(outcomes, axis=1)
    return found


def apply_test_results(chances: Chances, dies: Dies, carlo: MonteCarlo, notes: list[str]) -> None:
    """A response that has been measured either passes or fails."""
    if (tested := np.isfinite(dies.tested)).any():
        chances.by_response[tested] = carlo.passes(dies.tested)[tested]
        known = tested.any(axis=1)
        chances.overall[known] = chances.by_response[known].prod(axis=1)
        count = counted(known.sum(), "die")
        notes.append(f"{count} with a measured response, which counts as read.")
