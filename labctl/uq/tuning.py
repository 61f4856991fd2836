"""Searches a network's hyperparameters, on a split of the training parts alone."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from labctl.core.arrays import Floats
from labctl.core.errors import LabctlError
from labctl.core.search import narrowing_search

from .methods import Labelled, Options, fit

_VALIDATION = 0.2


class Attempt(NamedTuple):
    options: Options
    loss: float
    """The log of the calibrated standard deviation, which is the NLL but for a constant."""


Spread = Callable[[Callable[[Options], Attempt], Iterable[Options]], Iterable[Attempt]]


def search(data: Labelled, given: Options, count: int, spread: Spread = map) -> Iterator[Attempt]:
    """The `given` options come first, so that a search never does worse by its own measure."""
    attempt = partial(_attempt, data)
    yield from spread(attempt, [given])
    yield from narrowing_search(
        4,
        count,
        np.random.default_rng(given.seed),
        lambda points: spread(attempt, [_options_at(point, given) for point in points]),
    )


def _options_at(point: Floats, given: Options) -> Options:
    width, rate, dropout, weight = point.tolist()
    return replace(
        given,
        width=round(16 * 4**width),
        learning_rate=float(f"{3e-4 * 60**rate:.2g}"),
        dropout=round(max(0, 0.5 * dropout - 0.2), 2),
        kl_weight=float(f"{1e-4 * 1e4**weight:.2g}") if "bnn" in given.method else given.kl_weight,
    )


def _attempt(data: Labelled, options: Options) -> Attempt:
    split = round(_VALIDATION * len(data.targets))
    try:
        found = fit(data.rows(slice(split, None)), options)(data.transients[:split])
    except LabctlError:
        return Attempt(options, np.inf)
    deviation = found.deviation + 1e-300
    widening = np.sqrt(np.mean(((found.mean - data.targets[:split]) / deviation) ** 2, axis=0))
    return Attempt(options, float(np.mean(np.log(widening * deviation / data.targets.std(axis=0)))))
