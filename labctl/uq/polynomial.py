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

from .blocks import blocks, by_blocks
from .methods import Labelled, Options, Poll, Prediction
from .summary import principal_components

_HIGHEST_DEGREE, _MOST_TERMS = 5, 250
_PENALTIES = np.logspace(-14, 1, 31)
# By how much less each further degree is expected to matter.
_FADING = 0.1
_FEWEST_FOR_SPREAD, _SPREAD_TERMS = 5000, 24


@dataclass(frozen=True)
class Polynomial:
    mean: Floats
    components: Floats
    factors: Floats
    weights: Floats
    """A row for each term."""
    spread: Floats
    """The log of the residual variance, as a linear function of the first terms."""
    doubt: Floats
    """The terms times this have the squared length by which that variance grows."""

    def __call__(self, transients: Floats) -> Prediction:
        return Prediction(*np.hsplit(by_blocks(self._predicted, transients), 3))

    def _predicted(self, transients: Floats) -> Floats:
        terms = _terms((transients - self.mean) @ self.components, self.factors)
        noise = np.exp((terms[:, : len(self.spread)] @ self.spread).clip(-700, 700))
        leverage = np.sum((terms @ self.doubt) ** 2, axis=1, keepdims=True)
        return np.hstack([terms @ self.weights, noise, noise * leverage])

    def arrays(self) -> dict[str, Floats]:
        return vars(self)

    @classmethod
    def restore(cls, arrays: Mapping[str, Floats], options: Options) -> Self:
        return cls(**arrays)

    @classmethod
    def fit(cls, data: Labelled, options: Options, poll: Poll) -> Self:
        mean, components, strengths = principal_components(data.transients, options.segments)
        scores = by_blocks(lambda rows: (rows - mean) @ components, data.transients)
        (factors, prior), origin = _likeliest_terms(strengths), data.targets.mean(axis=0)
        wanted, rows = data.targets - origin, len(scores)
        products, pulls = np.zeros((len(prior), len(prior))), np.zeros((len(prior), len(origin)))
        for block in blocks(rows):
            terms = _terms(scores[block], factors)
            products += terms.T @ terms
            pulls += terms.T @ wanted[block]
        powers, vectors = np.linalg.eigh(products * np.outer(prior, prior))
        vectors *= prior[:, np.newaxis]
        inverses = 1 / (powers.clip(0)[:, np.newaxis] + rows * _PENALTIES)
        # By eigenvector, penalty and target.
        shrunk = inverses[..., np.newaxis] * (vectors.T @ pulls)[:, np.newaxis]
        spare, left_out = np.empty((rows, len(_PENALTIES))), np.zeros(shrunk.shape[1:])
        for block in blocks(rows):
            poll()
            basis = _terms(scores[block], factors) @ vectors
            spare[block] = 1 - basis**2 @ inverses
            misses = wanted[block, np.newaxis] - np.tensordot(basis, shrunk, 1)
            left_out += np.sum((misses / spare[block, :, np.newaxis]) ** 2, axis=0)
        best = left_out.argmin(axis=0)
        weights = vectors @ shrunk[:, best, np.arange(len(best))]
        weights[0] += origin
        fitted = by_blocks(lambda some: _terms(some, factors) @ weights, scores)
        squares = (data.targets - fitted) ** 2 / spare[:, best].clip(1e-3) + 1e-300
        spread = _log_spread(_terms(scores, factors[:_SPREAD_TERMS]), squares)
        doubt = vectors * np.sqrt(inverses[:, int(np.median(best))])
        return cls(mean, components, factors, weights, spread, doubt)


def _log_spread(design: Floats, squares: Floats) -> Floats:
    level = np.log(squares.mean(axis=0))
    if len(design) < _FEWEST_FOR_SPREAD:
        return np.asarray(level[np.newaxis])
    relative = np.log(squares) - level
    slopes = np.linalg.lstsq(design, relative.clip(-10))[0]
    slopes[0] += np.log(np.mean(squares / np.exp(design @ slopes), axis=0))
    return np.asarray(slopes)


def _terms(scores: Floats, factors: Floats) -> Floats:
    padded = np.ones((scores.shape[1] + 1, len(scores)))
    padded[1:] = scores.T
    first, *others = factors.T.astype(int)
    terms = padded[first]
    for factor in others:
        terms *= padded[factor]
    return np.asarray(terms.T)


def _likeliest_terms(strengths: Floats) -> tuple[Floats, Floats]:
    """The components in each term, from 1, and its expected size. The linear ones come first."""
    every = combinations_with_replacement(range(len(strengths) + 1), _HIGHEST_DEGREE)
    factors = np.array(list(every))
    # A weak component is mostly noise, and bends the relation little.
    trust = np.append(1, _FADING * (strengths / (strengths[0] or 1)).clip(1e-12) ** 0.15)
    prior = np.where(np.count_nonzero(factors, axis=1) <= 1, 1, trust[factors].prod(axis=1))
    prior[0] = 100
    kept = np.argsort(-prior, kind="stable")[:_MOST_TERMS]
    return factors[kept], prior[kept]
