"""The rows and columns of a table that can be modelled, with a note on all that cannot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from labctl import InputError
from labctl.core.arrays import Floats
from labctl.surrogates.warps import has_one_sign

from .variables import Sheet, Variable, counted, listed

FEWEST_ROWS, MOST_ROWS = 10, 2000
MOST_INPUTS, MOST_RESPONSES, _MOST_COLUMNS = 50, 20, 200


@dataclass(frozen=True)
class Samples:
    """The rows that have every input, and the inputs that vary in them."""

    inputs: list[Variable]
    responses: list[Variable]
    constants: list[Variable]

    @classmethod
    def of(
        cls,
        sheet: Sheet,
        inputs: Sequence[Variable] | None,
        responses: Sequence[Variable],
        rng: np.random.Generator,
        unwanted: Sequence[Variable] = (),
    ) -> "Samples":
        """Without `inputs`, they are all the other columns but the `unwanted`."""
        _check_responses(responses, inputs or ())
        responses = [_without_failures(each, sheet.notes) for each in responses]
        rows = np.logical_or.reduce([np.isfinite(each.values) for each in responses])
        if not rows.all():
            sheet.notes.append(f"{counted((~rows).sum(), 'row')} without a response: not modelled.")
        chosen = list(inputs or _mostly_filled(sheet, sheet.others([*responses, *unwanted]), rows))
        for each in chosen:
            if (empty := rows & np.isnan(each.values)).any():
                sheet.notes.append(f"{counted(empty.sum(), 'row')} without {each.name}: left out.")
                rows &= ~empty
        kept = np.flatnonzero(rows)
        if len(kept) > MOST_ROWS:
            sheet.notes.append(
                f"Of {len(kept):,} rows, {MOST_ROWS:,} drawn at random are modelled."
            )
            kept = np.sort(rng.choice(kept, MOST_ROWS, replace=False))
        chosen, responses = ([each.at(kept) for each in some] for some in (chosen, responses))
        for each in responses:
            _check_values(each, sheet.notes)
        varying = sheet.varying(chosen)
        if inputs is None:
            sheet.notes.append(f"Taken as inputs: {listed((each.name for each in varying), 50)}.")
        _check_inputs(varying, len(kept), sheet.notes)
        return cls(varying, list(responses), [each for each in chosen if each.is_constant])

    @property
    def x(self) -> Floats:
        return np.column_stack([each.values for each in self.inputs])

    @property
    def y(self) -> Floats:
        return np.column_stack([each.values for each in self.responses])

    @property
    def levels(self) -> list[int]:
        return [len(each.levels) for each in self.inputs]

    def input_named(self, sheet: Sheet, name: str, field: str) -> int:
        positions = [each.position for each in self.inputs]
        if (position := sheet.position(name, field)) not in positions:
            raise InputError(fields={field: f"{name} is not an input that varies in the table"})
        return positions.index(position)


def _without_failures(response: Variable, notes: list[str]) -> Variable:
    """A simulation that failed is often saved as 0, among measures that never come near it."""
    zeros = response.values == 0
    others = response.values[np.isfinite(response.values) & ~zeros]
    if 0 < zeros.sum() <= 0.1 * len(others) and has_one_sign(others) and (others % 1).any():
        notes.append(
            f"{counted(zeros.sum(), 'row')} with {response.name} exactly 0: taken as "
            "failed, and so as empty."
        )
        return replace(response, values=np.where(zeros, np.nan, response.values))
    return response


def _mostly_filled(sheet: Sheet, variables: list[Variable], rows: np.ndarray) -> list[Variable]:
    sparse = [each for each in variables if 2 * np.isnan(each.values[rows]).sum() > rows.sum()]
    if sparse:
        sheet.notes.append(f"Left out as mostly empty: {listed(each.name for each in sparse)}.")
    return [each for each in variables if each not in sparse]


def _check_responses(responses: Sequence[Variable], inputs: Sequence[Variable]) -> None:
    if len(responses) > MOST_RESPONSES:
        raise InputError(f"a study may have at most {MOST_RESPONSES} responses")
    for each in responses:
        if each.position in (other.position for other in inputs):
            raise InputError(fields={"inputs": f"{each.name} cannot be a response as well"})
        if each.levels:
            what = (
                "is empty" if each.is_constant else f"holds text, such as {each.levels[-1]!r:.40}"
            )
            raise InputError(f"{each.name} {what}, and a response must be numbers")


def _check_values(response: Variable, notes: list[str]) -> None:
    known = int(np.isfinite(response.values).sum())
    if known < FEWEST_ROWS:
        raise InputError(
            f"{response.name} has {counted(known, 'row')} with every input, and a model needs "
            f"{FEWEST_ROWS}. {' '.join(notes)}".rstrip()
        )
    if response.is_constant:
        raise InputError(f"{response.name} is the same in every row, so there is nothing to model")
    if empty := len(response.values) - known:
        notes.append(f"{counted(empty, 'row')} without {response.name}: used for the others only.")


def _check_inputs(inputs: Sequence[Variable], rows: int, notes: list[str]) -> None:
    columns = sum(len(each.levels) or 1 for each in inputs)
    if not inputs:
        raise InputError(fields={"inputs": f"none varies in the table. {' '.join(notes)}".rstrip()})
    if len(inputs) > MOST_INPUTS or columns > _MOST_COLUMNS:
        reason = (
            f"at most {MOST_INPUTS} can be modelled, with {_MOST_COLUMNS} categories in all. "
            "select-variables finds those that matter"
        )
        raise InputError(fields={"inputs": reason})
    if rows < 2 * columns:
        notes.append(f"{rows} rows are few for {columns} inputs and categories.")
