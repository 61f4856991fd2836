"""What a selection of variables starts from."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from labctl.core.arrays import Floats, Integers

from .encoding import Encoded

_MOST_ROWS_FITTED = 5000
_FEWEST_DEVICES = 10
_IMPLIED, _DOMINATED = 0.03, 0.2
_KNOTS = (0.1, 0.25, 0.42, 0.5, 0.58, 0.75, 0.9)
# Below this, what is left of a target is the rounding of single precision.
_SMALLEST_REST = 1e-3


@dataclass(frozen=True)
class Problem:
    candidates: Encoded
    given: Encoded
    targets: Encoded

    def __len__(self) -> int:
        return len(self.targets.columns)

    def errors(self, predicted: Floats, rows: Integers) -> Floats:
        """Each row's squared error, as a share of the targets' variance."""
        squares = (predicted - self.targets.columns[rows]) ** 2
        return np.asarray(squares.sum(axis=-1) / self.targets.count)

    def devices(self) -> tuple[Integers, Integers]:
        """The first row of each, and each row's number among them.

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

    def is_implied(self, candidate: int, others: Collection[int]) -> bool:
        """Whether it is nearly a sum of curves in the others and in the given variables."""
        columns, owners = self.candidates.columns[self._some], self.candidates.owners
        known = np.hstack([self.given.columns[self._some], columns[:, np.isin(owners, [*others])]])
        own = columns[:, owners == candidate]
        curved = known[:, [len(np.unique(column)) > 2 for column in known.T]]
        knots = np.quantile(curved, _KNOTS, axis=0) if curved.size else ()
        bent = np.hstack([known, *(np.maximum(curved, knot) for knot in knots)])
        left = min(_plane(x, own)[1].sum() for x in (known, bent))
        return bool(left < _IMPLIED * own.var(axis=0).sum())

    def beyond_given(self) -> tuple["Problem", Callable[[Floats, Integers], Floats]]:
        """Where a plane in the given variables explains most of a target, the rest is magnified.

        They stay inputs, so no interaction is lost. The function undoes this for predictions.
        """
        targets = self.targets.columns
        slopes, left = _plane(self.given.columns[self._some], targets[self._some])
        share = left / np.maximum(targets.var(axis=0), 1e-12)
        dominated = share < _DOMINATED
        plane = ((self.given.columns @ slopes[1:] + slopes[0]) * dominated).astype(np.float32)
        size = np.where(dominated, np.sqrt(share).clip(_SMALLEST_REST), 1).astype(np.float32)
        rest = replace(self, targets=replace(self.targets, columns=(targets - plane) / size))
        return rest, lambda predicted, rows: predicted * size + plane[rows]

    @property
    def _some(self) -> Integers:
        return np.random.default_rng(0).choice(len(self), min(len(self), _MOST_ROWS_FITTED), False)


def _plane(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The intercept and slopes, and the variance that they leave: infinite with too few rows."""
    x = np.column_stack([np.ones(len(x)), x])
    slopes, _, rank, _ = np.linalg.lstsq(x, y.astype(float), rcond=1e-6)
    if len(x) < 3 * rank:
        return slopes, np.full(y.shape[1], np.inf)
    return slopes, ((y - x @ slopes) ** 2).sum(axis=0) / (len(x) - rank)
