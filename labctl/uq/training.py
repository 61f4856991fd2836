"""Trains an extractor, and calibrates it on parts that it did not learn from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from labctl.core.arrays import Floats

from .extractor import Extractor
from .methods import Labelled, Options, Poll, Prediction, fit
from .metrics import Z95
from .part_model import PartModel
from .screen import Screen

_FOLDS, _MOST_FOR_FOLDS, _HELD_OUT = 20, 2000, 0.25
# A model's parts are drawn this much wider, so that no familiar part needs an extrapolation.
_WIDENING = 1.3
_CALIBRATION_PARTS = 10_000

Tune = Callable[[Labelled, Options], Options]
"""Chooses the options. It sees none of the held-out parts."""


@dataclass(frozen=True)
class Trained:
    """With parts that it did not learn from, and what it made of them."""

    extractor: Extractor
    held_out: Labelled
    prediction: Prediction
    deviation: Floats
    """Calibrated, each by other parts than its own."""


def train(
    data: Labelled, options: Options, poll: Poll = lambda: None, tune: Tune | None = None
) -> Trained:
    """With few parts and a quick method, each is held out in turn. Otherwise a quarter is."""
    data = data.rows(np.random.default_rng(options.seed).permutation(len(data.targets)))
    if options.method != "polynomial" or len(data.targets) > _MOST_FOR_FOLDS:
        split = round(_HELD_OUT * len(data.targets))
        taught, held_out = data.rows(slice(split, None)), data.rows(slice(split))
        return _calibrated(taught, held_out, data, tune(taught, options) if tune else options, poll)
    found = []
    for test in np.array_split(rows := np.arange(len(data.targets)), _FOLDS):
        poll()
        found.append(fit(data.rows(np.delete(rows, test)), options)(data.transients[test]))
    prediction = Prediction(*map(np.concatenate, zip(*found, strict=True)))
    return _calibrated(data, data, data, options, poll, prediction)


def train_on_model(
    model: PartModel,
    count: int,
    options: Options,
    poll: Poll = lambda: None,
    tune: Tune | None = None,
) -> Trained:
    rng = np.random.default_rng(options.seed)
    data, held_out = model.draw(count, rng, _WIDENING), model.draw(_CALIBRATION_PARTS, rng)
    options = tune(data, options) if tune else options
    return _calibrated(data, held_out, held_out, options, poll, model=model)


def conformal(misses: Floats, level: float = 0.95) -> Floats:
    """The miss that a new part stays below, with this probability."""
    return np.asarray(np.quantile(misses, level, axis=0, method="weibull"))


def _calibrated(
    data: Labelled,
    held_out: Labelled,
    typical: Labelled,
    options: Options,
    poll: Poll,
    prediction: Prediction | None = None,
    model: PartModel | None = None,
) -> Trained:
    predictor = fit(data, options, poll)
    prediction = prediction or predictor(held_out.transients)
    raw = prediction.deviation + 1e-300
    misses, fold = np.abs(prediction.mean - held_out.targets) / raw, np.arange(len(raw)) % 10
    deviation = raw * np.array([conformal(misses[fold != n]) / Z95 for n in range(10)])[fold]
    widening = conformal(misses) / Z95
    widest = widening * np.maximum(
        1.5 * np.quantile(raw, 0.998, axis=0), 3 * np.median(raw, axis=0)
    )
    screen = Screen.fit(typical.transients, options.segments)
    scores = screen.scores(data.transients)
    linear = np.linalg.lstsq(np.column_stack([np.ones(len(scores)), scores]), data.targets)[0]
    return Trained(
        Extractor(options, predictor, screen, widening, widest, linear, model),
        held_out,
        prediction,
        deviation,
    )
