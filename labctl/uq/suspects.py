"""Labelled parts that would spoil a training: dead ones, and those with a mistaken label."""

import numpy as np

from labctl.core.arrays import Flags

from .methods import Labelled, Options, Poll, fit
from .screen import Screen

# In robust standard deviations.
_WILD = 10.0
# More than this share are hard parts rather than mistakes, and the intervals must cover them.
_MOST_WILD = 0.02
_FOLDS, _ROUNDS = 5, 4


def still_parts(data: Labelled, segments: int) -> Flags:
    return Screen.fit(data.transients, segments)(data.transients).is_still


def wild_parts(data: Labelled, segments: int, poll: Poll) -> Flags:
    """The wildest first, since it also bends the fit to the others."""
    wild = np.zeros(len(data.targets), bool)
    for _ in range(_ROUNDS):
        rows, misses = np.flatnonzero(~wild), []
        for test in np.array_split(rows, _FOLDS):
            poll()
            predictor = fit(data.rows(np.setdiff1d(rows, test)), Options(segments=segments))
            misses.append(np.abs(predictor(data.transients[test]).mean - data.targets[test]))
        sizes = np.concatenate(misses)
        worst = np.max(sizes / (1.48 * np.median(sizes, axis=0) + 1e-9 * data.targets.std(0)), 1)
        found = rows[worst > max(_WILD, worst.max() / 3)]
        if not len(found) or wild.sum() + len(found) > 1 + _MOST_WILD * len(wild):
            break
        wild[found] = True
    return wild
