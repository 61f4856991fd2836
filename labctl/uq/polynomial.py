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
        terms = _terms((transients - self.mean) @ self.components, self.factors)
        noise = np.exp((terms[:, : len(self.spread)] @ self.spread).clip(-700, 700))
        leverage = np.sum((terms @ self.doubt) ** 2, axis=1, keepdims=True)
        return Prediction(terms @ self.weights, noise, noise * leverage)

    def arrays(self) -> dict[str, Floats]:
        return vars(self)

    @classmethod
    def restore(cls, arrays: Mapping[str, Floats], options: Options) -> Self:
        return cls(**arrays)

    @classmethod
    def fit(cls, data: Labelled, options: Options, poll: Poll) -> Self:
        mean, components, strengths = principal_components(data.transients, options.segments)
        scores, rows = (data.transients - mean) @ components, len(data.targets)
        factors, prior = _likeliest_terms(strengths)
        terms, origin = _terms(scores, factors), data.targets.mean(axis=0)
        terms *= prior
        powers, vectors = np.linalg.eigh(terms.T @ terms)
        basis, wanted = terms @ vectors, data.targets - origin
        projected = basis.T @ wanted
        inverses = 1 / (powers.clip(0) + rows * _PENALTIES[:, np.newaxis])
        spare = 1 - basis**2 @ inverses.T
        left_out = [
            np.mean(((wanted - basis @ (inverse[:, np.newaxis] * projected)) / each) ** 2, axis=0)
            for inverse, each in zip(inverses, spare.T[..., np.newaxis], strict=True)
        ]
        best = np.argmin(left_out, axis=0)
        shrunk, usual = inverses[best].T * projected, inverses[int(np.median(best))]
        weights = prior[:, np.newaxis] * (vectors @ shrunk)
        weights[0] += origin
        squares = (wanted - basis @ shrunk) ** 2 / spare[:, best].clip(1e-3) + 1e-300
        spread = _log_spread(terms[:, :_SPREAD_TERMS] / prior[:_SPREAD_TERMS], squares)
        doubt = prior[:, np.newaxis] * vectors * np.sqrt(usual)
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
