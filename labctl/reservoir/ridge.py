"""Ridge regression that chooses its own penalty from its training rows.

Features are centred, not scaled: scaling would lift those that hold only noise.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import blas, eigvalsh_tridiagonal, lapack, solve_banded

from labctl.core.arrays import Flags, Floats

from .lapack_without_gil import products, tridiagonal
from .states import States

# Relative to the mean eigenvalue.
PENALTIES = np.logspace(-7, 2, 28)
# With more rows than this for each feature, sums over the rows take their place.
_TALL = 1.5
# A constant feature this large is all but free of the penalty, as an intercept should be.
_INTERCEPT = 1e3


@dataclass(frozen=True)
class Ridge:
    weights: Floats
    intercept: Floats
    penalty: float

    def scores(self, features: Floats) -> Floats:
        return features @ self.weights + self.intercept


class Trainer(Protocol):
    def fit(self, chosen: Flags) -> Ridge:
        """Fit a readout to the chosen rows."""


def trainer_for(states: States, targets: Floats, penalty: float | None = None) -> Trainer:
    """`penalty` is relative to the mean eigenvalue."""
    kind = _FromSums if states.rows > _TALL * states.width else _FromRows
    return kind(states, targets, PENALTIES if penalty is None else np.array([penalty]))


def fit_ridge(features: Floats, targets: Floats) -> Ridge:
    (states := States()).add(features)
    return trainer_for(states, targets).fit(np.ones(len(targets), bool))


class _FromRows:
    """Trains from the Gram matrix of the rows, which suits many features."""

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
        path = _PenaltyPath(gram, y - y_mean, self._penalties)
        squared_errors = path.penalties**2 * path.sizes
        penalty, solution = path.best(squared_errors, len(y))
        shares = np.zeros((len(chosen), y.shape[1] + 1))
        shares[chosen, :-1], shares[chosen, -1] = solution - solution.mean(axis=0), 1 / len(y)
        found = blas.dgemm(1.0, self._x.T, shares)
        weights, x_mean = found[:, :-1], self._origin + found[:, -1]
        return Ridge(weights, y_mean - x_mean @ weights, penalty)


class _FromSums:
    """Trains from sums over the rows, in memory that does not grow with their number."""

    def __init__(self, states: States, targets: Floats, penalties: Floats) -> None:
        self._states, self._y, self._penalties = states, targets, penalties
        self._origin = next(states.chunks())[1].mean(axis=0, dtype=float)
        self._total = self._sums(np.ones(states.rows, bool))

    def fit(self, chosen: Flags) -> Ridge:
        sums, width = self._total - self._sums(~chosen), self._states.width
        count, means = sums[0, 0], sums[0, 1:] / sums[0, 0]
        spread = sums[1:, 1:] - count * np.outer(means, means)
        path = _PenaltyPath(spread[:width, :width], spread[:width, width:], self._penalties)
        squared_errors = (
            np.trace(spread[width:, width:]) - path.overlaps - path.penalties * path.sizes
        )
        penalty, weights = path.best(squared_errors, count)
        return Ridge(weights, means[width:] - (self._origin + means[:width]) @ weights, penalty)

    def _sums(self, chosen: Flags) -> Floats:
        """Sum the products of 1, the features and the targets over the chosen rows."""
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


class _PenaltyPath:
    """Solves (matrix + penalty) x = right_side for every penalty, from one tridiagonal form.

    That takes half as long as eigenvectors would.
    """

    def __init__(self, matrix: Floats, right_side: Floats, penalties: Floats) -> None:
        self.penalties = penalties * (max(float(matrix.diagonal().mean()), 0) or 1.0)
        self._form = tridiagonal(matrix)
        _, diagonal, off_diagonal, _ = self._form
        self._eigenvalues = eigvalsh_tridiagonal(
            diagonal, off_diagonal, lapack_driver="sterf"
        ).clip(0)
        bands, rotated = (
            np.array([[0, *off_diagonal], diagonal, [*off_diagonal, 0]]),
            self._rotated(right_side, "T"),
        )
        shifted = (bands + np.c_[[0, penalty, 0]] for penalty in self.penalties)
        self._solutions = np.array([solve_banded((1, 1), each, rotated) for each in shifted])
        self.sizes = (self._solutions**2).sum(axis=(1, 2))
        self.overlaps = (self._solutions * rotated).sum(axis=(1, 2))

    def best(self, squared_errors: Floats, rows: float) -> tuple[float, Floats]:
        """Choose the penalty by generalised cross-validation, and return it with its solution."""
        used = (self._eigenvalues / (self._eigenvalues + self.penalties[:, np.newaxis])).sum(axis=1)
        chosen = int(np.argmin(squared_errors.clip(0) / (rows - 1 - used).clip(1e-9) ** 2))
        return float(self.penalties[chosen]), self._rotated(self._solutions[chosen], "N")

    def _rotated(self, values: Floats, way: str) -> Floats:
        reflectors, _, _, scales = self._form
        rotated = np.array(values, float)
        if len(rotated) > 1:
            rotated[1:] = lapack.dormqr(
                "L", way, reflectors[1:, :-1], scales, rotated[1:], 1 << 16
            )[0]
        return rotated


class OnlineRidge:
    """Recursive least squares. After each sample, it equals ridge regression on all so far."""

    def __init__(self, features: int, targets: int, penalty: float) -> None:
        # Transposed into the column order in which BLAS can update it in place.
        self._inverse = np.diag(np.full(features + 1, 1 / penalty)).T
        self._weights = np.zeros((features + 1, targets))
        self._constant = _INTERCEPT * np.sqrt(penalty)

    def scores(self, features: Floats) -> Floats:
        return np.append(features, self._constant) @ self._weights

    def learn(self, features: Floats, target: Floats) -> None:
        x = np.append(features, self._constant)
        direction = blas.dsymv(1.0, self._inverse, x)
        step = 1 / (1 + float(x @ direction))
        self._weights += np.outer(step * direction, target - x @ self._weights)
        self._inverse = blas.dsyr(-step, direction, a=self._inverse, overwrite_a=True)
