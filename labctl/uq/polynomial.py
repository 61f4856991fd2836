"""Bayesian ridge regression on a polynomial of the principal components.

A transient has few dimensions and depends smoothly on its part, so this needs few parts to learn
from, and comes close to the best possible fit with many.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from labctl.core.arrays import Floats

from .estimators import CheckCancelled, Labelled, Options, Prediction, blocks, by_blocks
from .principal_components import principal_components

_HIGHEST_DEGREE, _MOST_TERMS = 5, 250
_PENALTIES = np.logspace(-14, 1, 31)
# Each further degree is expected to matter this much less.
_DECAY = 0.1
_FEWEST_FOR_VARIANCE, _VARIANCE_TERMS = 5000, 24
# Files store the fields of a polynomial under these names.
_KEYS = ("mean", "components", "factors", "weights", "spread", "doubt")


@dataclass(frozen=True)
class Polynomial:
    mean: Floats
    components: Floats
    factors: Floats
    weights: Floats
    """The weights have a row for each term."""
    log_variance: Floats
    """The log of the residual variance, as a linear function of the first terms."""
    leverage_basis: Floats
    """A part's leverage is the squared length of its terms times this matrix."""

    def __call__(self, transients: Floats) -> Prediction:
        return Prediction(*np.hsplit(by_blocks(self._predicted, transients), 3))

    def _predicted(self, transients: Floats) -> Floats:
        terms = _terms((transients - self.mean) @ self.components, self.factors)
        noise = np.exp((terms[:, : len(self.log_variance)] @ self.log_variance).clip(-700, 700))
        leverage = np.sum((terms @ self.leverage_basis) ** 2, axis=1, keepdims=True)
        return np.hstack([terms @ self.weights, noise, noise * leverage])

    def arrays(self) -> dict[str, Floats]:
        return dict(zip(_KEYS, vars(self).values(), strict=True))

    @classmethod
    def restore(cls, arrays: Mapping[str, Floats], options: Options) -> Self:
        return cls(*(arrays[key] for key in _KEYS))

    @classmethod
    def fit(cls, data: Labelled, options: Options, check_cancelled: CheckCancelled) -> Self:
        mean, components, variances = principal_components(data.transients, options.segments)
        scores = by_blocks(lambda rows: (rows - mean) @ components, data.transients)
        (factors, prior), origin = _likeliest_terms(variances), data.targets.mean(axis=0)
        centred, rows = data.targets - origin, len(scores)
        gram, moments = np.zeros((len(prior), len(prior))), np.zeros((len(prior), len(origin)))
        for block in blocks(rows):
            terms = _terms(scores[block], factors)
            gram += terms.T @ terms
            moments += terms.T @ centred[block]
        eigenvalues, vectors = np.linalg.eigh(gram * np.outer(prior, prior))
        vectors *= prior[:, np.newaxis]
        inverses = 1 / (eigenvalues.clip(0)[:, np.newaxis] + rows * _PENALTIES)
        # The axes are the eigenvector, the penalty and the target.
        shrunk = inverses[..., np.newaxis] * (vectors.T @ moments)[:, np.newaxis]
        complement, loo_errors = np.empty((rows, len(_PENALTIES))), np.zeros(shrunk.shape[1:])
        for block in blocks(rows):
            check_cancelled()
            basis = _terms(scores[block], factors) @ vectors
            # A residual over 1 - leverage is the leave-one-out residual.
            complement[block] = 1 - basis**2 @ inverses
            residuals = centred[block, np.newaxis] - np.tensordot(basis, shrunk, 1)
            loo_errors += np.sum((residuals / complement[block, :, np.newaxis]) ** 2, axis=0)
        best = loo_errors.argmin(axis=0)
        weights = vectors @ shrunk[:, best, np.arange(len(best))]
        weights[0] += origin
        fitted = by_blocks(lambda some: _terms(some, factors) @ weights, scores)
        squares = (data.targets - fitted) ** 2 / complement[:, best].clip(1e-3) + 1e-300
        log_variance = _fit_log_variance(_terms(scores, factors[:_VARIANCE_TERMS]), squares)
        leverage_basis = vectors * np.sqrt(inverses[:, int(np.median(best))])
        return cls(mean, components, factors, weights, log_variance, leverage_basis)


def _fit_log_variance(design: Floats, squares: Floats) -> Floats:
    level = np.log(squares.mean(axis=0))
    if len(design) < _FEWEST_FOR_VARIANCE:
        return np.asarray(level[np.newaxis])
    relative = np.log(squares) - level
    weights = np.linalg.lstsq(design, relative.clip(-10))[0]
    weights[0] += np.log(np.mean(squares / np.exp(design @ weights), axis=0))
    return np.asarray(weights)


def _terms(scores: Floats, factors: Floats) -> Floats:
    padded = np.ones((scores.shape[1] + 1, len(scores)))
    padded[1:] = scores.T
    first, *others = factors.T.astype(int)
    terms = padded[first]
    for factor in others:
        terms *= padded[factor]
    return np.asarray(terms.T)


def _likeliest_terms(variances: Floats) -> tuple[Floats, Floats]:
    """Return each term's components, counted from 1, and its prior size, linear terms first."""
    every = combinations_with_replacement(range(len(variances) + 1), _HIGHEST_DEGREE)
    factors = np.array(list(every))
    # A weak component is mostly noise, and bends the relation little.
    scales = np.append(1, _DECAY * (variances / (variances[0] or 1)).clip(1e-12) ** 0.15)
    prior = np.where(np.count_nonzero(factors, axis=1) <= 1, 1, scales[factors].prod(axis=1))
    prior[0] = 100
    kept = np.argsort(-prior, kind="stable")[:_MOST_TERMS]
    return factors[kept], prior[kept]
