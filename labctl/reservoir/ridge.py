"""A ridge classifier, scored by cross-validation with its penalty chosen inside each fold."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from labctl.core.arrays import Floats, Integers

# Relative to the mean eigenvalue of the features' Gram matrix.
_PENALTIES = np.logspace(-6, 2, 33)


@dataclass(frozen=True)
class Ridge:
    weights: Floats
    intercept: Floats
    penalty: float

    def scores(self, features: Floats) -> Floats:
        return features @ self.weights + self.intercept


@dataclass(frozen=True)
class CrossValidation:
    predictions: Integers
    """For each sample, from the readout that did not see it."""
    accuracy: float
    accuracy_error: float
    """The standard error, from the spread over folds."""


def fit_ridge(features: Floats, targets: Floats) -> Ridge:
    """Features are centred, not scaled. The penalty has the least leave-one-out squared error."""
    feature_mean, target_mean = features.mean(axis=0, dtype=float), targets.mean(axis=0)
    x, y = features - feature_mean, targets - target_mean
    # One decomposition, of the smaller Gram matrix, serves every penalty.
    dual = len(x) <= x.shape[1]
    powers, vectors = np.linalg.eigh(x @ x.T if dual else x.T @ x)
    kept = powers > 1e-12 * powers[-1]
    powers, vectors = powers[kept], vectors[:, kept]
    if not len(powers):
        return Ridge(np.zeros((x.shape[1], y.shape[1])), target_mean, math.inf)
    basis = vectors if dual else x @ vectors / np.sqrt(powers)
    projected = basis.T @ y
    penalties = _PENALTIES * powers.mean()
    shrinks = powers[:, None] / (powers[:, None] + penalties)
    leverage = basis**2 @ shrinks + 1 / len(x)
    fitted = basis @ (shrinks[:, :, None] * projected[:, None, :]).reshape(len(powers), -1)
    misses = (y[:, None, :] - fitted.reshape(len(x), len(penalties), -1)) / (1 - leverage)[
        ..., None
    ]
    penalty = float(penalties[np.argmin((misses**2).sum(axis=(0, 2)))])
    weights = x.T @ (basis @ (projected / (powers + penalty)[:, None]))
    return Ridge(weights, target_mean - feature_mean @ weights, penalty)


def stratified_folds(labels: Integers, folds: int) -> Integers:
    """Deals each class's samples, in their order, round the folds."""
    fold = np.empty(len(labels), int)
    fold[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % folds
    return fold


def cross_validate(
    features: Floats,
    labels: Integers,
    folds: int = 10,
    before_fold: Callable[[], None] = lambda: None,
) -> CrossValidation:
    """Labels are whole numbers from 0. `before_fold` may raise, to cancel."""
    targets = np.eye(labels.max() + 1)[labels]
    fold, predictions = stratified_folds(labels, folds), np.empty_like(labels)
    accuracies = []
    for test in (fold == number for number in range(folds)):
        before_fold()
        readout = fit_ridge(features[~test], targets[~test])
        predictions[test] = readout.scores(features[test]).argmax(axis=1)
        accuracies.append(np.mean(predictions[test] == labels[test]))
    error = float(np.std(accuracies, ddof=1)) / math.sqrt(folds)
    return CrossValidation(predictions, float(np.mean(predictions == labels)), error)
