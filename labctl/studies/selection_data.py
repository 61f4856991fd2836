"""Prepares the targets, the given variables and the candidates of a variable selection."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from labctl.core.arrays import Floats, Integers
from labctl.core.errors import InputError
from labctl.surrogates.transforms import IDENTITY, log_if_wide
from labctl.surrogates.variables import EMPTY, Variable, VariableTable, counted, listed, varying

_FEWEST_ROWS, _FEWEST_DEVICES = 20, 10
_MOST_COLUMNS, _MOST_VALUES, _MOST_ROWS_FITTED = 5000, 500_000_000, 5000
# Beyond this many standard deviations, a value would drown the others.
_FAR = 6.0
_IMPLIED, _DOMINATED = 0.03, 0.2
_KNOTS = (0.1, 0.25, 0.42, 0.5, 0.58, 0.75, 0.9)
# Below this, what is left of a target is the rounding of single precision.
_SMALLEST_RESIDUAL = 1e-3


def usable_variables(
    table: VariableTable, targets: list[Variable], given: list[Variable], candidates: list[Variable]
) -> tuple[list[Variable], list[Variable], list[Variable]]:
    """Keep the rows that have every target. Without `candidates`, all other columns are tried."""
    roles = (("given", given, targets), ("candidates", candidates, targets + given))
    for field, some, before in roles:
        if clash := [v.name for v in some if v.position in (b.position for b in before)]:
            raise InputError(fields={field: f"{clash[0]} has another role already"})
    candidates = candidates or table.others(targets + given)
    rows, notes = np.ones(table.rows, bool), table.notes
    for each in targets:
        code = each.levels.index(EMPTY) if EMPTY in each.levels else np.nan
        if (empty := rows & (np.isnan(each.values) | (each.values == code))).any():
            notes.append(f"{counted(empty.sum(), 'row')} without {each.name}: left out.")
            rows &= ~empty
    if rows.sum() < _FEWEST_ROWS:
        raise InputError(f"a selection needs {_FEWEST_ROWS} rows with a target, not {rows.sum()}")
    if not rows.all():
        targets, given, candidates = ([v.at(rows) for v in s] for s in (targets, given, candidates))
    if constant := [each.name for each in targets if each.is_constant]:
        raise InputError(fields={"target": f"{constant[0]} is the same in every row"})
    table.note_categories(kept := varying(targets + given + candidates, notes))
    given, candidates = ([v for v in some if v in kept] for some in (given, candidates))
    if not candidates:
        raise InputError(f"the table has no candidate to select. {' '.join(notes)}".rstrip())
    if gaps := [v.name for v in given + candidates if np.isnan(v.values).any()]:
        notes.append(f"An empty cell counts as a value of its own in {listed(gaps)}.")
    return [_transformed(each, notes) for each in targets], given, candidates


def _transformed(target: Variable, notes: list[str]) -> Variable:
    if target.levels or (transform := log_if_wide(target.values)) == IDENTITY:
        return target
    notes.append(f"{target.name} spans decades, so its errors are on a log scale.")
    return replace(target, values=transform.forward(target.values))


@dataclass(frozen=True)
class EncodedVariables:
    """The columns are standardised, in single precision. A variable may own several."""

    columns: Floats
    owners: Integers

    @property
    def count(self) -> int:
        return int(self.owners.max(initial=-1)) + 1


def encode_inputs(
    variables: Sequence[Floats], category_counts: Sequence[int], rows: int
) -> EncodedVariables:
    """An empty cell becomes the mean, with a flag beside it. Heavy tails become normal scores."""
    blocks = [
        _indicators(values, count) if count else _numbers(values)
        for values, count in zip(variables, category_counts, strict=True)
    ]
    return _joined(blocks, rows)


def encode_targets(variables: Sequence[Floats], category_counts: Sequence[int]) -> EncodedVariables:
    """Each target gets a total variance of one, so that they count alike."""
    blocks = []
    for values, count in zip(variables, category_counts, strict=True):
        block = _indicators(values, count) if count else values[:, None]
        block = block - block.mean(axis=0, dtype=float)
        blocks.append((block / np.sqrt(block.var(axis=0).sum())).astype(np.float32))
    return _joined(blocks, len(variables[0]))


def _joined(blocks: list[Floats], rows: int) -> EncodedVariables:
    owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    return EncodedVariables(np.hstack([np.empty((rows, 0), np.float32), *blocks]), owners)


def _indicators(values: Floats, count: int) -> Floats:
    flags: Floats = (values[:, None] == np.arange(count)).astype(np.float32)
    flags -= flags.mean(axis=0)
    flags *= 2
    return flags


def _numbers(values: Floats) -> Floats:
    from scipy.special import ndtri

    known = np.isfinite(values)
    own = values[known]
    scores = (own - own.mean()) / (own.std() or 1)
    if np.abs(scores).max() > _FAR or abs(np.mean(scores**3)) > 1.5:
        _, level, counts = np.unique(own, return_inverse=True, return_counts=True)
        scores = ndtri((np.cumsum(counts) - counts / 2) / len(own))[level]
        scores = (scores - scores.mean()) / scores.std()
    block = np.zeros((len(values), 1 if known.all() else 2), np.float32)
    block[known, 0] = scores
    block[~known, -1] = 2
    return block


@dataclass(frozen=True)
class SelectionData:
    candidates: EncodedVariables
    given: EncodedVariables
    targets: EncodedVariables

    def __len__(self) -> int:
        return len(self.targets.columns)

    @classmethod
    def from_variables(
        cls, targets: list[Variable], given: list[Variable], candidates: list[Variable]
    ) -> "SelectionData":
        def unpacked(some: list[Variable]) -> tuple[list[Floats], list[int]]:
            return [each.values for each in some], [len(each.levels) for each in some]

        rows = len(targets[0].values)
        columns = sum(len(each.levels) or 1 for each in targets + given + candidates)
        if columns > _MOST_COLUMNS or rows * columns > _MOST_VALUES:
            raise InputError(
                f"with a column for each category, {rows:,} rows of {columns:,} is more than the "
                f"limit of {_MOST_COLUMNS:,} columns and {_MOST_VALUES:,} values"
            )
        inputs = [encode_inputs(*unpacked(some), rows) for some in (candidates, given)]
        return cls(inputs[0], inputs[1], encode_targets(*unpacked(targets)))

    def accuracies(
        self, targets: Sequence[Variable], predicted: Floats, rows: Integers
    ) -> dict[str, float]:
        """Give the share of right answers for each target of classes."""
        found = {}
        for n, target in enumerate(targets):
            if target.levels:
                own = self.targets.owners == n
                # Each class's column was centred, so its least value means that it is absent.
                chances = predicted[:, own] - self.targets.columns.min(axis=0)[own]
                found[target.name] = float(np.mean(chances.argmax(axis=1) == target.values[rows]))
        return found

    def errors(self, predicted: Floats, rows: Integers) -> Floats:
        """Give each row's squared error, as a share of the targets' variance."""
        squares = (predicted - self.targets.columns[rows]) ** 2
        return np.asarray(squares.sum(axis=-1) / self.targets.count)

    def devices(self) -> tuple[Integers, Integers]:
        """Give the first row of each device, and the device of each row.

        Equal rows are one device, unless the table is a plan with a few levels for each input.
        """
        columns, rng = self.candidates.columns, np.random.default_rng(0)
        keys = np.zeros(len(self))
        for column in chain(columns.T, self.given.columns.T):
            keys += rng.random() * column.astype(float)
        _, first, device = np.unique(keys, return_index=True, return_inverse=True)
        if _FEWEST_DEVICES <= len(first) < len(self) and any(
            2 * len(np.unique(column)) > len(first) for column in columns[first].T
        ):
            return first, device
        return np.arange(len(self)), np.arange(len(self))

    def is_redundant(self, candidate: int, others: Collection[int]) -> bool:
        """Tell whether a candidate is nearly a sum of curves in the others and the given ones."""
        columns, owners = self.candidates.columns[self._fitted_rows], self.candidates.owners
        known = np.hstack(
            [self.given.columns[self._fitted_rows], columns[:, np.isin(owners, [*others])]]
        )
        own = columns[:, owners == candidate]
        curved = known[:, [len(np.unique(column)) > 2 for column in known.T]]
        knots = np.quantile(curved, _KNOTS, axis=0) if curved.size else ()
        bent = np.hstack([known, *(np.maximum(curved, knot) for knot in knots)])
        left = min(_plane(x, own)[1].sum() for x in (known, bent))
        return bool(left < _IMPLIED * own.var(axis=0).sum())

    def without_given_plane(self) -> tuple["SelectionData", Callable[[Floats, Integers], Floats]]:
        """Where a plane in the given variables explains most of a target, the rest is magnified.

        They stay inputs, so no interaction is lost. The function undoes this for predictions.
        """
        targets = self.targets.columns
        slopes, left = _plane(self.given.columns[self._fitted_rows], targets[self._fitted_rows])
        share = left / np.maximum(targets.var(axis=0), 1e-12)
        dominated = share < _DOMINATED
        plane = ((self.given.columns @ slopes[1:] + slopes[0]) * dominated).astype(np.float32)
        size = np.where(dominated, np.sqrt(share).clip(_SMALLEST_RESIDUAL), 1).astype(np.float32)
        residual = replace(self, targets=replace(self.targets, columns=(targets - plane) / size))
        return residual, lambda predicted, rows: predicted * size + plane[rows]

    @property
    def _fitted_rows(self) -> Integers:
        return np.random.default_rng(0).choice(len(self), min(len(self), _MOST_ROWS_FITTED), False)


def _plane(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Fit a plane, and give the variance that it leaves. Too few rows make that infinite."""
    x = np.column_stack([np.ones(len(x)), x])
    slopes, _, rank, _ = np.linalg.lstsq(x, y.astype(float), rcond=1e-6)
    if len(x) < 3 * rank:
        return slopes, np.full(y.shape[1], np.inf)
    return slopes, ((y - x @ slopes) ** 2).sum(axis=0) / (len(x) - rank)
