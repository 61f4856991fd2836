"""Ridge regression that chooses its own penalty from its training rows.

Features are centred, not scaled: scaling would lift those that hold only noise. One decomposition
serves every penalty.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from labctl.core.arrays import Flags, Floats

from .states import States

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
    """The penalty has the least squared error when each row is left out in turn."""

    def __init__(self, states: States, targets: Floats, penalties: Floats) -> None:
        features = states.whole()
        self._origin = features.mean(axis=0, dtype=float)
        self._x, self._y, self._penalties = features - self._origin, targets, penalties
        self._gram = self._x @ self._x.T

    def fit(self, chosen: Flags) -> Ridge:
        gram, y = self._gram[np.ix_(chosen, chosen)], self._y[chosen]
        means, y_mean = gram.mean(axis=0), y.mean(axis=0)
        powers, vectors = _decomposed(gram - means - means[:, np.newaxis] + means.mean())
        penalties, projected = self._penalties * _scale(powers), vectors.T @ (y - y_mean)
        shrinks = powers[:, np.newaxis] / (powers[:, np.newaxis] + penalties)
        spare = 1 - 1 / len(y) - vectors**2 @ shrinks
        fitted = np.tensordot(vectors, shrinks[..., np.newaxis] * projected[:, np.newaxis], 1)
        misses = ((y - y_mean)[:, np.newaxis] - fitted) / spare[..., np.newaxis]
        penalty = float(penalties[np.argmin((misses**2).sum(axis=(0, 2)))])
        shares = np.zeros((len(chosen), y.shape[1] + 1))
        shares[chosen, :-1] = vectors @ (projected / (powers + penalty)[:, np.newaxis])
        shares[chosen, -1] = 1 / len(y)
        found = self._x.T @ shares
        weights, x_mean = found[:, :-1], self._origin + found[:, -1]
        return Ridge(weights, y_mean - x_mean @ weights, penalty)


class _FromSums:
    """In memory that does not grow with the rows.

    The penalty is by generalised cross-validation.
    """

    def __init__(self, states: States, targets: Floats, penalties: Floats) -> None:
        self._states, self._y, self._penalties = states, targets, penalties
        self._origin = next(states.chunks())[1].mean(axis=0, dtype=float)
        self._total = self._sums(np.ones(states.rows, bool))

    def fit(self, chosen: Flags) -> Ridge:
        sums, width = self._total - self._sums(~chosen), self._states.width
        count, means = sums[0, 0], sums[0, 1:] / sums[0, 0]
        spread = sums[1:, 1:] - count * np.outer(means, means)
        powers, vectors = _decomposed(spread[:width, :width])
        penalties, projected = self._penalties * _scale(powers), vectors.T @ spread[:width, width:]
        shrinks = powers / (powers + penalties[:, np.newaxis])
        explained = (2 - shrinks) * shrinks @ ((projected**2).sum(axis=1) / powers)
        left = np.maximum(np.trace(spread[width:, width:]) - explained, 0)
        spare = count - 1 - shrinks.sum(axis=1)
        # That estimate fails where nearly every row has a parameter of its own.
        errors = np.where(spare > 0.1 * count, left / spare.clip(1e-9) ** 2, np.inf)
        penalty = float(penalties[::-1][np.argmin(errors[::-1])])
        weights = vectors @ (projected / (powers + penalty)[:, np.newaxis])
        return Ridge(weights, means[width:] - (self._origin + means[:width]) @ weights, penalty)

    def _sums(self, chosen: Flags) -> Floats:
        """Of the products of 1, the features and the targets."""
        width = self._states.width
        sums = np.zeros((1 + width + self._y.shape[1],) * 2)
        for rows, chunk in self._states.chunks() if chosen.any() else ():
            taken = slice(None) if chosen[rows].all() else chosen[rows]
            block = np.ones((chosen[rows].sum(), len(sums)))
            np.subtract(chunk[taken], self._origin, out=block[:, 1 : 1 + width])
            block[:, 1 + width :] = self._y[rows][taken]
            sums += block.T @ block
        return sums


def _decomposed(matrix: Floats) -> tuple[Floats, Floats]:
    powers, vectors = np.linalg.eigh(matrix)
    first = np.searchsorted(powers, max(1e-12 * powers[-1], 0), side="right")
    return powers[first:], vectors[:, first:]


def _scale(powers: Floats) -> float:
    return float(powers.mean()) if len(powers) else 1.0
