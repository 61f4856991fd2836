"""Ridge regression that chooses its own penalty from its training rows.

Features are centred, not scaled: scaling would lift those that hold only noise.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import blas, eigvalsh_tridiagonal, lapack, solve_banded

from labctl.core.arrays import Flags, Floats

from .states import States
from .unlocked_lapack import products, tridiagonal

# Relative to the mean eigenvalue.
PENALTIES = np.logspace(-7, 2, 28)
# With more rows than this for each feature, sums over the rows take their place.
_TALL = 1.5


@dataclass(frozen=True)
class Ridge:
    weights: Floats
    intercept: Floats
    penalty: float

    def scores(self, features: Floats) -> Floats:
        return features @ self.weights + self.intercept


class Trainer(Protocol):
    def fit(self, chosen: Flags) -> Ridge:
        """On some of the rows."""


def trainer_for(states: States, targets: Floats, penalty: float | None = None) -> Trainer:
    """`penalty` is relative to the mean eigenvalue."""
    kind = _FromSums if states.rows > _TALL * states.width else _FromRows
    return kind(states, targets, PENALTIES if penalty is None else np.array([penalty]))


def fit_ridge(features: Floats, targets: Floats) -> Ridge:
    (states := States()).add(features)
    return trainer_for(states, targets).fit(np.ones(len(targets), bool))


class _FromRows:
    def __init__(self, states: States, targets: Floats, penalties: Floats) -> None:
        features = states.whole()
        self._origin = features.mean(axis=0, dtype=float)
        self._x, self._y, self._penalties = features - self._origin, targets, penalties
        self._gram = products(self._x.T)

    def fit(self, chosen: Flags) -> Ridge:
        gram, y = self._gram[np.ix_(chosen, chosen)], self._y[chosen]
        means, y_mean = gram.mean(axis=0), y.mean(axis=0)
        gram -= means
        gram -= (means - means.mean())[:, np.newaxis]
        path = _Path(gram, y - y_mean, self._penalties)
        left = path.penalties**2 * path.sizes
        penalty, solution = path.best(left, len(y))
        shares = np.zeros((len(chosen), y.shape[1] + 1))
        shares[chosen, :-1], shares[chosen, -1] = solution - solution.mean(axis=0), 1 / len(y)
        found = blas.dgemm(1.0, self._x.T, shares)
        weights, x_mean = found[:, :-1], self._origin + found[:, -1]
        return Ridge(weights, y_mean - x_mean @ weights, penalty)


class _FromSums:
    """In memory that does not grow with the rows."""

    def __init__(self, states: States, targets: Floats, penalties: Floats) -> None:
        self._states, self._y, self._penalties = states, targets, penalties
        self._origin = next(states.chunks())[1].mean(axis=0, dtype=float)
        self._total = self._sums(np.ones(states.rows, bool))

    def fit(self, chosen: Flags) -> Ridge:
        sums, width = self._total - self._sums(~chosen), self._states.width
        count, means = sums[0, 0], sums[0, 1:] / sums[0, 0]
        spread = sums[1:, 1:] - count * np.outer(means, means)
        path = _Path(spread[:width, :width], spread[:width, width:], self._penalties)
        left = np.trace(spread[width:, width:]) - path.overlaps - path.penalties * path.sizes
        penalty, weights = path.best(left, count)
        return Ridge(weights, means[width:] - (self._origin + means[:width]) @ weights, penalty)

    def _sums(self, chosen: Flags) -> Floats:
        """Of the products of 1, the features and the targets."""
        width = self._states.width
        sums = np.zeros((1 + width + self._y.shape[1],) * 2)
        for rows, chunk in self._states.chunks() if chosen.any() else ():
            if not chosen[rows].any():
                continue
            taken = slice(None) if chosen[rows].all() else chosen[rows]
            block = np.ones((chosen[rows].sum(), len(sums)))
            np.subtract(chunk[taken], self._origin, out=block[:, 1 : 1 + width])
            block[:, 1 + width :] = self._y[rows][taken]
            sums += products(block)
        return sums


class _Path:
    """Solves (matrix + penalty) x = wanted for every penalty, from one tridiagonal form.

    That takes half as long as eigenvectors would.
    """

    def __init__(self, matrix: Floats, wanted: Floats, penalties: Floats) -> None:
        self.penalties = penalties * (max(float(matrix.diagonal().mean()), 0) or 1.0)
        self._form = tridiagonal(matrix)
        _, diagonal, beside, _ = self._form
        self._powers = eigvalsh_tridiagonal(diagonal, beside, lapack_driver="sterf").clip(0)
        bands, turned = np.array([[0, *beside], diagonal, [*beside, 0]]), self._turned(wanted, "T")
        shifted = (bands + np.c_[[0, penalty, 0]] for penalty in self.penalties)
        self._solutions = np.array([solve_banded((1, 1), each, turned) for each in shifted])
        self.sizes = (self._solutions**2).sum(axis=(1, 2))
        self.overlaps = (self._solutions * turned).sum(axis=(1, 2))

    def best(self, left: Floats, rows: float) -> tuple[float, Floats]:
        """By generalised cross-validation, from the squared error that each penalty leaves."""
        used = (self._powers / (self._powers + self.penalties[:, np.newaxis])).sum(axis=1)
        chosen = int(np.argmin(left.clip(0) / (rows - 1 - used).clip(1e-9) ** 2))
        return float(self.penalties[chosen]), self._turned(self._solutions[chosen], "N")

    def _turned(self, values: Floats, way: str) -> Floats:
        reflectors, _, _, scales = self._form
        turned = np.array(values, float)
        if len(turned) > 1:
            turned[1:] = lapack.dormqr("L", way, reflectors[1:, :-1], scales, turned[1:], 1 << 16)[
                0
            ]
        return turned
