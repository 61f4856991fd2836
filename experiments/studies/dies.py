"""The dies to qualify, from a table that may lack some of their dimensions."""

from dataclasses import dataclass

import numpy as np

from labctl import InputError
from labctl.core import entries
from labctl.core.arrays import Flags, Floats
from labctl.readers import naming_column, place_columns
from labctl.readers.table import converted

from .samples import Samples
from .variables import EMPTY, Sheet, Variable, counted, listed, tidy

MOST_DIES = 200_000


@dataclass(frozen=True)
class Dies:
    names: list[str]
    sizes: Floats
    """By die and input. NaN is not measured."""
    place: tuple[Variable, ...]
    """x and y, or nothing."""
    tested: Floats
    """By die and response, the same."""

    @classmethod
    def of(cls, sheet: Sheet, rows: Flags, samples: Samples, position: str) -> "Dies":
        inputs = samples.inputs
        if rows.sum() > MOST_DIES:
            raise InputError(fields={"dies": f"there may be at most {MOST_DIES:,}"})
        sizes = np.column_stack([_sizes(sheet, each) for each in inputs])[rows]
        if np.isnan(sizes).all():
            reason = f"they have none of {listed(each.name for each in inputs)}. {sheet.contents()}"
            raise InputError(fields={"dies": reason})
        if lacking := [
            each.name for each, own in zip(inputs, sizes.T, strict=True) if np.isnan(own).all()
        ]:
            sheet.notes.append(
                f"No die has {listed(lacking)}, which is drawn from the process. "
                f"{sheet.contents()}."
            )
        tested = np.column_stack([_sizes(sheet, each) for each in samples.responses])[rows]
        sizing = {each.heading for each in inputs if each.levels}
        column = naming_column(
            each for each in sheet.columns if (each.heading or each.name) not in sizing
        )
        names = column.texts() if column else np.arange(1, sheet.rows + 1).astype(str)
        place = tuple(each.at(rows) for each in places(sheet, position))
        return cls(names[rows].tolist(), sizes, place, tested)


def places(sheet: Sheet, position: str = "") -> tuple[Variable, ...]:
    """The two columns that `position` names, or else that are named like a die's place."""
    if position:
        found = sheet.named(entries.names(position), "position")
        if len(found) != 2:
            raise InputError(fields={"position": "name two columns, for x and y"})
        return tuple(found)
    pair = place_columns([each for each in sheet.columns if each.filled or not each.is_numeric])
    return tuple(sheet.variable(sheet.columns.index(each)) for each in pair if len(pair) == 2)


def _sizes(sheet: Sheet, wanted: Variable) -> Floats:
    """In the unit, or with the categories, of the samples' table."""
    bare = wanted.heading.replace(wanted.unit, "").strip(" _/,()[]") if wanted.unit else wanted.name
    tried = (sheet.find(name, "dies") for name in (wanted.heading, wanted.name, bare))
    if (position := next((n for n in tried if n is not None), None)) is None:
        return np.full(sheet.rows, np.nan)
    own = sheet.variable(position)
    if wanted.levels:
        codes = {level.casefold(): n for n, level in enumerate(wanted.levels) if level != EMPTY}
        texts = [tidy(text).casefold() for text in sheet.columns[position].texts()]
        if new := sum(bool(text) and text not in codes for text in texts):
            sheet.notes.append(
                f"{counted(new, 'die')} with a {wanted.name} that no sample has: taken as unknown."
            )
        return np.array([codes.get(text, np.nan) for text in texts])
    if own.levels:
        if own.levels == (EMPTY,):
            return np.full(sheet.rows, np.nan)
        raise InputError(fields={"dies": f"{own.name} holds text, such as {own.levels[-1]!r:.40}"})
    # Headings in capitals turn um into UM.
    is_same = own.unit in (wanted.unit, wanted.unit.upper()) or own.unit.upper() == wanted.unit
    if is_same or not (own.unit and wanted.unit):
        return own.values
    try:
        values = converted(own.values, own.unit, wanted.unit)
    except ValueError:
        reason = f"{own.name} is in {own.unit}, but that of the samples is in {wanted.unit}"
        raise InputError(fields={"dies": reason}) from None
    sheet.notes.append(f"The dies' {wanted.name} was converted from {own.unit} to {wanted.unit}.")
    return values
