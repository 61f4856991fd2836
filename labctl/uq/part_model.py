"""A lot as a bench sees it, and the maximum a posteriori fit of one of its parts.

A part has four variables, and the bench four errors. Transients are in femtofarads.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labctl.core.arrays import Flags, Floats
from labctl.core.errors import InputError
from labctl.devices.accelerometer.model import Accelerometer, Parts, ReleaseTest

from .blocks import blocks
from .methods import Labelled

_GAS, GAIN, OFFSET, DRIVE, DELAY = range(3, 8)
_FEMTO = 1e-15
_STEPS = 20
# In the lot's own spreads.
_NUDGE, _LONGEST_STEP = 1e-3, 6.0
# Of the nominal part's: beyond it the equation is too stiff to be worth following.
_FASTEST = 30.0


class Fit(NamedTuple):
    """A row for each part."""

    variables: Floats
    covariance: Floats
    estimate: Floats
    deviation: Floats
    residuals: Floats
    converged: Flags


@dataclass(frozen=True)
class PartModel:
    design: Accelerometer
    test: ReleaseTest
    noise: float
    errors: tuple[float, ...] = (0, 0, 0, 0)
    """The bench's gain, offset, drive and delay, as far as they are known."""
    tolerances: tuple[float, ...] = (0, 0, 0, 0)
    """Bounds. Taken as standard deviations, they also cover a bench with all errors at theirs."""
    hum: float = 0.0
    """Noise so slow that it shifts each segment as a whole."""

    @property
    def means(self) -> Floats:
        return np.append(self.design.means, self.errors)

    def spreads(self, widening: Floats | float = 1.0) -> Floats:
        return np.append(widening * self.design.spreads, self.tolerances)

    def draw(self, count: int, rng: np.random.Generator, widening: float = 1.0) -> Labelled:
        """Each part on a bench of its own."""
        variables = rng.normal(self.means, self.spreads(widening), (count, 8))
        if not (parts := self._parts(variables)).can_exist():
            raise InputError("the spreads in the set-up's model give parts that cannot exist")
        transients = np.empty((count, len(self.test.segments) * self.test.samples))
        for block in blocks(count):
            exact = self.transients(variables[block])
            transients[block] = exact + self.noise * rng.standard_normal(exact.shape, np.float32)
        if self.hum:
            segments = transients.reshape(-1, self.test.samples)
            segments += rng.normal(0, self.hum, (len(segments), 1))
        return Labelled(transients, parts.targets())

    def whitened(self, transients: Floats) -> Floats:
        """With each segment's mean shrunk, so that hum and noise together are white noise."""
        if not self.hum:
            return transients
        segments = transients.reshape(-1, self.test.samples)
        kept = (1 + self.test.samples * (self.hum / self.noise) ** 2) ** -0.5
        shrunk = segments - (1 - kept) * segments.mean(axis=1, keepdims=True)
        return np.asarray(shrunk).reshape(transients.shape)

    def transients(self, variables: Floats) -> Floats:
        from labctl.devices.accelerometer.motion import release_transients

        found = release_transients(self._parts(variables), self.test, 1 + variables[:, DRIVE])
        found *= (1 + variables[:, GAIN, np.newaxis]) / _FEMTO
        if variables[:, DELAY].any():
            segments = found.reshape(len(found), -1, self.test.samples)
            slopes = np.asarray(np.gradient(segments, axis=2))
            slopes[..., 0] = 0
            found -= self.test.rate * variables[:, DELAY, np.newaxis] * slopes.reshape(found.shape)
        found += variables[:, OFFSET, np.newaxis]
        return found

    def fit(self, transients: Floats, means: Floats, spreads: Floats) -> Fit:
        """By Gauss-Newton, with each part's own noise. `means` has one row, or one for each."""
        free, count = np.flatnonzero(spreads), len(transients)
        transients = self.whitened(transients)
        units = np.where(np.arange(8) < 4, self.spreads(), spreads)[free]
        prior, centre = (units / spreads[free]) ** 2, np.broadcast_to(means, (count, 8))
        nudges = np.zeros((len(free) + 1, 8))
        nudges[1:, free] = np.diag(_NUDGE * units)
        variables, residuals = centre.copy(), np.empty_like(transients, float)
        normals, busy = np.empty((count, len(free), len(free))), np.arange(count)
        for _ in range(_STEPS):
            nearby = (variables[busy, np.newaxis] + nudges).reshape(-1, 8)
            model = self.whitened(self.transients(nearby)).reshape(len(busy), len(nudges), -1)
            left, slopes = transients[busy] - model[:, 0], (model[:, 1:] - model[:, :1]) / _NUDGE
            variance = np.mean(left**2, axis=1, keepdims=True).clip(self.noise**2)
            normal = slopes @ slopes.mT / variance[..., np.newaxis] + np.diag(prior)
            away = (variables[busy] - centre[busy])[:, free] / units
            pull = (slopes @ left[..., np.newaxis])[..., 0] / variance - prior * away
            step = np.linalg.solve(normal, pull[..., np.newaxis])[..., 0]
            normals[busy], residuals[busy] = normal, left - (step[:, np.newaxis] @ slopes)[:, 0]
            moved = variables[busy]
            longest = np.full(step.shape, _LONGEST_STEP)
            # The gas changes by a factor, and so never passes zero.
            longest[:, _GAS] = moved[:, _GAS] / units[_GAS] * np.where(step[:, _GAS] > 0, 1, 0.6)
            moved[:, free] += units * step / (np.abs(step) / longest).max(1, keepdims=True).clip(1)
            sane = self._is_sane(moved)
            variables[busy[sane]] = moved[sane]
            normals[busy[~sane]] = np.nan
            if not len(busy := busy[sane & (np.sum(step * pull, axis=1) > 0.5)]):
                break
        converged = np.isfinite(normals[:, 0, 0])
        converged[busy] = False
        covariance = np.zeros((count, 8, 8))
        covariance[:, free[:, None], free] = np.linalg.inv(normals) * np.outer(units, units)
        return Fit(
            variables, covariance, *self._targets(variables, covariance), residuals, converged
        )

    def _targets(self, variables: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        sizes = _NUDGE * self.design.spreads
        nearby = variables[:, np.newaxis, :4] + np.vstack([np.zeros(4), np.diag(sizes)])
        found = self._parts(nearby.reshape(-1, 4)).targets().reshape(len(variables), 5, -1)
        slopes = (found[:, 1:] - found[:, :1]) / sizes[:, np.newaxis]
        return found[:, 0], np.sqrt(np.sum(slopes * (covariance[:, :4, :4] @ slopes), axis=1))

    def _is_sane(self, variables: Floats) -> Flags:
        parts = self._parts(np.vstack([self.means, variables]))
        rates = np.array([parts.drag, parts.stiffness]) / parts.mass
        is_centred = np.abs(parts.offset) < 0.4 * parts.gap
        return np.asarray(parts.possible() & is_centred & (rates < _FASTEST * rates[:, :1]).all(0))[
            1:
        ]

    def _parts(self, variables: Floats) -> Parts:
        return Parts(self.design, *variables.T[:4])
