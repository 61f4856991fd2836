"""Chooses and checks the rows and columns that a model is fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from labctl.core.arrays import Flags, Floats
from labctl.core.errors import InputError

from .formulas import parse_formula
from .transforms import Encoding, has_one_sign
from .variables import Variable, VariableTable, counted, listed, varying

FEWEST_ROWS, MOST_ROWS = 10, 2000
MOST_INPUTS, MOST_RESPONSES, _MOST_COLUMNS = 50, 20, 200
# A row may lie this far beyond the table: in ranges, and in distances from its centre.
_MARGIN, _FURTHEST = 0.05, 1.5


@dataclass(frozen=True)
class TrainingData:
    """Every row has all the inputs, and at least one response."""

    columns: Sequence[Variable]
    """These are the inputs and the constants, in the order in which they were given."""
    responses: Sequence[Variable]

    @classmethod
    def from_table(
        cls,
        table: VariableTable,
        inputs: Sequence[Variable] | None,
        responses: Sequence[Variable],
        rng: np.random.Generator,
        unwanted: Sequence[Variable] = (),
    ) -> "TrainingData":
        """Leave out the rows that cannot be used. By default, all other columns are inputs."""
        notes = table.notes
        _check_responses(responses, inputs or ())
        responses = [_without_failures(each, notes) for each in responses]
        rows = _rows_with_a_response(responses, notes)
        chosen = list(inputs or _mostly_filled(table, table.others([*responses, *unwanted]), rows))
        for each in chosen:
            if (empty := rows & np.isnan(each.values)).any():
                notes.append(f"{counted(empty.sum(), 'row')} without {each.name}: left out.")
                rows &= ~empty
        data = cls._checked(chosen, responses, rows, rng, notes)
        table.note_categories(data.inputs)
        if inputs is None:
            notes.append(f"Taken as inputs: {listed((each.name for each in data.inputs), 50)}.")
        return data

    @classmethod
    def from_columns(
        cls,
        inputs: Sequence[Variable],
        responses: Sequence[Variable],
        rng: np.random.Generator,
        notes: list[str],
    ) -> "TrainingData":
        """Take the values as they are. The inputs must have no empty cell."""
        _check_responses(responses, ())
        return cls._checked(inputs, responses, _rows_with_a_response(responses, notes), rng, notes)

    @classmethod
    def _checked(
        cls,
        inputs: Sequence[Variable],
        responses: Sequence[Variable],
        rows: Flags,
        rng: np.random.Generator,
        notes: list[str],
    ) -> "TrainingData":
        kept = np.flatnonzero(rows)
        if len(kept) > MOST_ROWS:
            notes.append(f"Of {len(kept):,} rows, {MOST_ROWS:,} drawn at random are modelled.")
            kept = np.sort(rng.choice(kept, MOST_ROWS, replace=False))
        data = cls([each.at(kept) for each in inputs], [each.at(kept) for each in responses])
        for each in data.responses:
            _check_values(each, notes)
        _check_inputs(varying(data.columns, notes), len(kept), notes)
        return data

    @cached_property
    def inputs(self) -> list[Variable]:
        return [each for each in self.columns if not each.is_constant]

    @property
    def constants(self) -> list[Variable]:
        return [each for each in self.columns if each.is_constant]

    @property
    def x(self) -> Floats:
        return np.column_stack([each.values for each in self.inputs])

    @property
    def y(self) -> Floats:
        return np.column_stack([each.values for each in self.responses])

    @property
    def category_counts(self) -> list[int]:
        return [len(each.levels) for each in self.inputs]

    @property
    def region(self) -> "TrainingRegion":
        return TrainingRegion(self.x, self.category_counts)

    def encoding(self, table: VariableTable, features: Sequence[str]) -> Encoding:
        """Check that each formula names numeric inputs, and has a value in every row."""
        if len(features) > MOST_INPUTS:
            raise InputError(fields={"features": f"there may be at most {MOST_INPUTS}"})
        numeric = {each.position: n for n, each in enumerate(self.inputs) if not each.levels}
        column_of_name = {}

        def column_of(name: str) -> int | None:
            if (position := table.find(name, "features")) is not None and position in numeric:
                column_of_name[name] = numeric[position]
            return column_of_name.get(name)

        for text in features:
            try:
                values = parse_formula(text, column_of)(self.x)
            except InputError as error:
                raise InputError(fields=error.fields or {"features": str(error)}) from None
            if bad := int((~(np.abs(values) < 1e100)).sum()):
                raise InputError(fields={"features": f"{text} has no value in {bad} rows"})
        return Encoding(self.category_counts, features, column_of_name)


class TrainingRegion:
    """A row is outside if it is beyond an input's range, or far from all the table's rows."""

    def __init__(self, x: Floats, category_counts: Sequence[int]) -> None:
        self._numeric = np.array(category_counts) == 0
        x = x[:, self._numeric]
        self._centre, self._range = (x.max(axis=0) + x.min(axis=0)) / 2, np.ptp(x, axis=0)
        z = (x - self._centre) / self._range
        self._mean, ridge = z.mean(axis=0), 1e-4 * np.eye(x.shape[1])
        self._precision = np.linalg.inv((z - self._mean).T @ (z - self._mean) / len(z) + ridge)
        # Were the inputs unrelated, a corner would be this far. Only a hole is further.
        corner = float((0.25 / (z.var(axis=0) + 1e-4)).sum())
        self._limit = _FURTHEST**2 * max(corner, self._squares(z).max())

    def is_outside(self, x: Floats) -> Flags:
        z = (x[..., self._numeric] - self._centre) / self._range
        beyond = (np.abs(z) > 0.5 + _MARGIN).any(axis=-1)
        return np.asarray(beyond | (self._squares(z) > self._limit))

    def _squares(self, z: Floats) -> Floats:
        return np.asarray((((z - self._mean) @ self._precision) * (z - self._mean)).sum(axis=-1))


def _rows_with_a_response(responses: Sequence[Variable], notes: list[str]) -> Flags:
    rows: Flags = np.logical_or.reduce([np.isfinite(each.values) for each in responses])
    if not rows.all():
        notes.append(f"{counted((~rows).sum(), 'row')} without a response: not modelled.")
    return rows


def _without_failures(response: Variable, notes: list[str]) -> Variable:
    """A simulation that failed is often saved as 0, among values that never come near it."""
    zeros = response.values == 0
    others = response.values[np.isfinite(response.values) & ~zeros]
    if 0 < zeros.sum() <= 0.1 * len(others) and has_one_sign(others) and (others % 1).any():
        notes.append(
            f"{counted(zeros.sum(), 'row')} with {response.name} exactly 0: taken as "
            "failed, and so as empty."
        )
        return replace(response, values=np.where(zeros, np.nan, response.values))
    return response


def _mostly_filled(
    table: VariableTable, variables: list[Variable], rows: np.ndarray
) -> list[Variable]:
    sparse = [each for each in variables if 2 * np.isnan(each.values[rows]).sum() > rows.sum()]
    if sparse:
        table.notes.append(f"Left out as mostly empty: {listed(each.name for each in sparse)}.")
    return [each for each in variables if each not in sparse]


def _check_responses(responses: Sequence[Variable], inputs: Sequence[Variable]) -> None:
    if len(responses) > MOST_RESPONSES:
        raise InputError(f"there may be at most {MOST_RESPONSES} responses")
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
