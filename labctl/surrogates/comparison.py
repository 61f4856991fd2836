"""Scores families of models by cross-validation, with each grid search nested inside the folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from labctl.core.arrays import Floats, Integers

from .surrogate import Family, Say, Surrogate, quiet
from .warps import for_decades, has_one_sign

FOLDS = 5


@dataclass(frozen=True)
class Score:
    """One family on one response."""

    family: Family
    setting: str
    surrogate: Surrogate
    """Fitted to all the rows."""
    by_fold: Sequence[Surrogate]
    """Each was fitted, and its setting chosen, without its fold."""
    held_out: Floats
    """What those predict for their folds."""
    flattered: Floats
    """The same, but with the one setting that suits these very folds best."""

    def predict(self, x: Floats) -> Floats:
        return self.surrogate.predict(self.family.encode(x))


def draw_folds(x: Floats, y: Floats, rng: np.random.Generator) -> Integers:
    """Repeats of one design share a fold, and so cannot vouch for each other.

    Rows with the same empty cells are dealt out in turn, so that each fold has each response.
    """
    _, first, design = np.unique(x, axis=0, return_index=True, return_inverse=True)
    if len(first) < 2 * FOLDS:
        first = design = np.arange(len(x))
    order = np.lexsort([rng.random(len(x))[first], *np.isnan(y[first]).T])
    return np.asarray(np.argsort(order)[design.ravel()] % FOLDS)


def mean_absolute_error(predicted: Floats, y: Floats) -> float:
    return float(np.nanmean(np.abs(predicted - y)))


def accuracy(predicted: Floats, y: Floats) -> float:
    """One minus the mean relative error. A response that reaches zero has none."""
    relative = has_one_sign(y[np.isfinite(y)])
    return 1 - float(np.nanmean(np.abs(predicted / y - 1))) if relative else np.nan


def losses_for(y: Floats) -> Callable[[Floats], Floats]:
    """Each row's absolute error: of the logarithm, where the response spans decades."""
    warp = for_decades(y[np.isfinite(y)])
    return lambda predicted: np.abs(warp.forward(predicted) - warp.forward(y))


def cross_validate(
    family: Family, x: Floats, y: Floats, folds: Integers, say: Say = quiet
) -> list[Score]:
    """A score for each response.

    A fit without folds a and b serves the search of both, which halves the work of nesting.
    """
    left_out: list[tuple[int, ...]] = [(), *combinations(range(FOLDS), 1)]
    if len(family.settings) > 1:
        left_out += combinations(range(FOLDS), 2)
    z = family.encode(x)
    training = np.array([~np.isin(folds, out) for out in left_out])
    fits = dict(zip(left_out, family.fit(z, y, training, say), strict=True))
    scores = []
    for response, column in enumerate(y.T):
        own = {out: fit[response] for out, fit in fits.items()}
        # By setting and row. Layer f was predicted without fold f as well as the row's own.
        guesses = np.full((FOLDS + 1, len(family.settings), len(x)), np.nan)
        for out in left_out[1:]:
            rows = np.flatnonzero(np.isin(folds, out))
            layer = FOLDS if len(out) == 1 else sum(out) - folds[rows]
            for setting, surrogate in enumerate(own[out]):
                guesses[layer, setting, rows] = surrogate.predict(z[rows])
        *nested, overall = np.nansum(losses_for(column)(guesses), axis=2).argmin(axis=1)
        scores.append(
            Score(
                family,
                family.settings[overall],
                own[()][overall],
                [own[fold,][setting] for fold, setting in enumerate(nested)],
                guesses[FOLDS, np.array(nested)[folds], np.arange(len(x))],
                guesses[FOLDS, overall],
            )
        )
    return scores


def choose(
    scores: Sequence[Score], y: Floats, folds: Integers, margin: float
) -> tuple[Score, Floats]:
    """The first whose error is within `margin` standard errors of the lowest.

    With it come held-out predictions for which that choice, too, was made without their fold.
    """
    held_out = np.array([score.held_out for score in scores])
    losses = losses_for(y)(held_out)

    def first_good(among: Floats) -> int:
        means = among.mean(axis=1)
        error = among[means.argmin()].std(ddof=1) / np.sqrt(among.shape[1])
        return int(np.argmax(means <= means.min() + margin * error))

    known = np.isfinite(y)
    by_fold = np.array([first_good(losses[:, known & (folds != fold)]) for fold in range(FOLDS)])
    return scores[first_good(losses[:, known])], held_out[by_fold[folds], np.arange(len(y))]
