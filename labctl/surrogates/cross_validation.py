"""Compares families of models by cross-validation, with each grid search inside the folds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from labctl.core.arrays import Floats, Integers

from .models import NO_CALLBACKS, Callbacks, Family, Model
from .predictive_distribution import PredictiveDistribution, ResponseModel
from .transforms import has_one_sign, log_if_wide
from .variables import Variable, listed

FOLDS = 5
# A model whose error is above this share of that of a constant has learned little.
_POOR = 0.7
# A row is suspect if its error is this many times the usual one.
_OUTLIER = 30


@dataclass(frozen=True)
class Score:
    """This is the outcome of cross-validating one family on one response."""

    family: Family
    setting: str
    model: Model
    """This model was fitted to all the rows."""
    by_fold: Sequence[Model]
    """Each of these was fitted, and its setting chosen, without its fold."""
    held_out: Floats
    """Each row is predicted by the model that did not see it."""
    optimistic: Floats
    """These predictions use the one setting that suits these very folds best."""

    def predict(self, x: Floats) -> Floats:
        return self.model.predict(self.family.encode(x))

    def scaled_residuals(self, x: Floats, y: Floats, folds: Integers) -> Floats:
        z, residuals = self.family.encode(x), np.empty(len(x))
        for fold, model in enumerate(self.by_fold):
            rows = folds == fold
            error = model.transform.forward(y[rows]) - model.mean(z[rows])
            residuals[rows] = error / np.maximum(model.error_scale(z[rows]), 1e-150)
        return residuals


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
    """Give one minus the mean relative error, or NaN for a response that reaches zero."""
    relative = has_one_sign(y[np.isfinite(y)])
    return 1 - float(np.nanmean(np.abs(predicted / y - 1))) if relative else np.nan


def absolute_errors(predicted: Floats, y: Floats) -> Floats:
    """If the response spans decades, these are the errors of its logarithm."""
    transform = log_if_wide(y[np.isfinite(y)])
    return np.asarray(np.abs(transform.forward(predicted) - transform.forward(y)))


def error_of_constant(y: Floats) -> float:
    return float(np.nanmean(absolute_errors(np.full(1, np.nanmedian(y)), y)))


def error_over_constant(predicted: Floats, y: Floats) -> float:
    return float(np.nanmean(absolute_errors(predicted, y))) / error_of_constant(y)


def fit_warnings(responses: Sequence[Variable], held_out: Sequence[Floats]) -> list[str]:
    poor, found = [], []
    for response, predicted in zip(responses, held_out, strict=True):
        y, errors = response.values, absolute_errors(predicted, response.values)
        poor += [response.name] * (error_over_constant(predicted, y) > _POOR)
        usual = max(float(np.nanquantile(errors, 0.8)), 0.01 * error_of_constant(y))
        if errors[worst := int(np.nanargmax(errors))] > _OUTLIER * usual:
            found.append(
                f"Check the row with {response.name} = {y[worst]:.6g}: the others predict "
                f"{predicted[worst]:.4g}."
            )
    text = f"The inputs predict {listed(poor)} little better than a constant does."
    return [text] * bool(poor) + found


def cross_validate(
    family: Family, x: Floats, y: Floats, folds: Integers, callbacks: Callbacks = NO_CALLBACKS
) -> list[Score]:
    """Give a score for each response.

    A fit without folds a and b serves the search of both, which halves the work of nesting.
    """
    left_out: list[tuple[int, ...]] = [(), *combinations(range(FOLDS), 1)]
    if len(family.settings) > 1:
        left_out += combinations(range(FOLDS), 2)
    z = family.encode(x)
    training = np.array([~np.isin(folds, out) for out in left_out])
    fits = dict(zip(left_out, family.fit(z, y, training, callbacks), strict=True))
    scores = []
    for response, values in enumerate(y.T):
        models = {out: fit[response] for out, fit in fits.items()}
        # In layer f, each setting predicts each row without fold f and without the row's own.
        predictions = np.full((FOLDS + 1, len(family.settings), len(x)), np.nan)
        for out in left_out[1:]:
            rows = np.flatnonzero(np.isin(folds, out))
            layer = FOLDS if len(out) == 1 else sum(out) - folds[rows]
            for setting, model in enumerate(models[out]):
                predictions[layer, setting, rows] = model.predict(z[rows])
        *nested, overall = np.nansum(absolute_errors(predictions, values), axis=2).argmin(axis=1)
        scores.append(
            Score(
                family,
                family.settings[overall],
                models[()][overall],
                [models[fold,][setting] for fold, setting in enumerate(nested)],
                predictions[FOLDS, np.array(nested)[folds], np.arange(len(x))],
                predictions[FOLDS, overall],
            )
        )
    return scores


def choose(
    scores: Sequence[Score], y: Floats, folds: Integers, margin: float
) -> tuple[Score, Floats]:
    """Choose the first score whose error is within `margin` standard errors of the lowest.

    The held-out predictions that come with it had even that choice made without their fold.
    """
    held_out = np.array([score.held_out for score in scores])
    losses = absolute_errors(held_out, y)

    def first_good(errors: Floats) -> int:
        means = errors.mean(axis=1)
        standard_error = errors[means.argmin()].std(ddof=1) / np.sqrt(errors.shape[1])
        return int(np.argmax(means <= means.min() + margin * standard_error))

    known = np.isfinite(y)
    by_fold = np.array([first_good(losses[:, known & (folds != fold)]) for fold in range(FOLDS)])
    return scores[first_good(losses[:, known])], held_out[by_fold[folds], np.arange(len(y))]


@dataclass(frozen=True)
class Comparison:
    """It holds the score of every family, and the choice for each response."""

    y: Floats
    folds: Integers
    scores: list[list[Score]]
    """They are indexed by response and by family."""
    chosen: list[Score]
    held_out: list[Floats]
    distribution: PredictiveDistribution

    def jackknife(self) -> list[PredictiveDistribution]:
        """Give the distribution as it would be without each fold."""

        def without(fold: int, score: Score, whole: ResponseModel) -> ResponseModel:
            residuals = np.where(self.folds == fold, np.nan, whole.residuals)
            return ResponseModel(score.by_fold[fold], whole.encode, residuals)

        pairs = list(zip(self.chosen, self.distribution.responses, strict=True))
        return [PredictiveDistribution([without(n, *each) for each in pairs]) for n in range(FOLDS)]

    def optimism(self, response: int) -> float | None:
        """Give the accuracy that a grid search seems to gain if it is scored on its own folds."""
        if not (searched := [score for score in self.scores[response] if score.setting]):
            return None
        y = self.y[:, response]
        nested = accuracy(choose(searched, y, self.folds, 0)[1], y)
        return max(accuracy(score.optimistic, y) for score in searched) - nested


def compare(
    families: Sequence[Family],
    eligible: Collection[str],
    x: Floats,
    y: Floats,
    margin: float,
    rng: np.random.Generator,
    callbacks: Callbacks,
) -> Comparison:
    """Score all the families, and choose among those whose names are `eligible`."""
    folds, by_family = draw_folds(x, y, rng), []
    for family in families:
        callbacks.report(f"Cross-validating: {family.label}.")
        by_family.append(cross_validate(family, x, y, folds, callbacks))
    scores = [list(each) for each in zip(*by_family, strict=True)]
    chosen, held_out, models = [], [], []
    for candidates, values in zip(scores, y.T, strict=True):
        allowed = [score for score in candidates if score.family.name in eligible]
        best, predicted = choose(allowed, values, folds, margin)
        chosen.append(best)
        held_out.append(predicted)
        residuals = best.scaled_residuals(x, values, folds)
        models.append(ResponseModel(best.model, best.family.encode, residuals))
    return Comparison(y, folds, scores, chosen, held_out, PredictiveDistribution(models))
