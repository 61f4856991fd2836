"""Whether a transient is like those that an extractor learned from."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from labctl.core.arrays import Flags, Floats

from .blocks import by_blocks
from .summary import principal_components

# Of good parts, for each of its tests.
_FALSE_ALARMS = 0.0015
_BLOCK = 8
_LEADING = 6


class Look(NamedTuple):
    """The first two are shares of their limits, and the noise is one of that in training."""

    distance: Floats
    misfit: Floats
    noise: Floats
    motion: Floats
    """The variance that is not noise, over that of a typical part."""
    is_still: Flags


@dataclass(frozen=True)
class Screen:
    mean: Floats
    components: Floats
    patterns: Floats
    """What each component looks like."""
    limits: Floats
    """Of the misfit, and of the distance along the first 1, 2, ... components."""
    typical: Floats
    """The noise, and the variance that is not noise."""

    def __call__(self, transients: Floats) -> Look:
        (usual, motion), (noise, misfit, moved, *distances) = (
            self.typical,
            self._measures(transients),
        )
        distance = (np.transpose(distances) / self.limits[1:]).max(axis=1)
        # Where phases differ from part to part, a flat line is the most ordinary transient of all.
        is_still = moved < np.minimum(np.maximum(noise, usual) ** 2, 0.1 * motion)
        return Look(distance, misfit / self.limits[0], noise / usual, moved / motion, is_still)

    def scores(self, transients: Floats) -> Floats:
        return transients @ self.components - self.mean @ self.components

    @classmethod
    def fit(cls, transients: Floats, segments: int) -> Self:
        """Each fifth is measured by the others' components, which would flatter their own."""

        def unlimited(rows: Floats) -> "Screen":
            mean, components, _ = principal_components(rows, segments)
            return cls(mean, components, np.linalg.pinv(components), np.empty(0), np.zeros(2))

        whole, fold = unlimited(transients), np.arange(len(transients)) % 5
        noise, misfit, moved, *distances = whole._measures(transients)
        for test in (fold == number for number in range(5 * (len(transients) < 5000))):
            theirs = unlimited(transients[~test])._measures(transients[test])
            noise[test], misfit[test], moved[test] = theirs[:3]
        # The largest of a few is no bound for the many to come.
        margin = max(1, math.log(1 / _FALSE_ALARMS) / math.log(len(transients)))
        limits = margin * np.quantile([misfit, *distances], 1 - _FALSE_ALARMS, 1)
        typical = np.median([noise, moved.clip(1e-300)], axis=1)
        return cls(whole.mean, whole.components, whole.patterns, limits, typical)

    def _measures(self, transients: Floats) -> Floats:
        """As rows: the noise, the misfit, the variance that is not noise, and the distances."""

        def measured(rows: Floats) -> Floats:
            centred = rows - self.mean
            scores = centred @ self.components
            noise, misfit = roughness(centred - scores @ self.patterns, self.typical[0])
            distances = np.cumsum(scores[:, :_LEADING] ** 2, axis=1)
            return np.column_stack([noise, misfit, rows.var(axis=1) - noise**2, distances])

        return by_blocks(measured, transients).T


def roughness(residuals: Floats, least: float) -> tuple[Floats, Floats]:
    """The noise, and how far the rest is from white noise of that size, which gives about 1.

    Data with less noise than `least` is not held to a finer standard.
    """
    steps = residuals[:, 1:] - residuals[:, :-1]
    power = np.einsum("ij,ij->i", steps, steps) / (2 * steps.shape[1]) + 1e-300
    size = min(_BLOCK, max(1, residuals.shape[1] // 8))
    sums = residuals[:, : residuals.shape[1] // size * size].reshape(len(power), -1, size).sum(2)
    slow = np.einsum("ij,ij->i", sums, sums) / (size * sums.shape[1])
    spike = np.abs(residuals).max(axis=1) ** 2 / (2.5 * math.log(residuals.shape[1]))
    return np.sqrt(power), np.maximum(slow, spike) / np.maximum(power, (0.9 * least) ** 2)
