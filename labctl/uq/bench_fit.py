"""A bench's four errors, from parts whose values are known."""

from typing import NamedTuple

import numpy as np

from labctl.core.arrays import Floats
from labctl.devices.accelerometer.model import Parts

from .part_model import PartModel
from .screen import roughness

# In the bench's spreads.
REACH = 5.0
# In the lot's spreads.
_PRIOR, _NUDGE = 10.0, 1e-4
_STEPS, _HALVINGS, _LEAST_GAIN = 30, 10, 1e-4


class BenchFit(NamedTuple):
    errors: Floats
    deviations: Floats
    misfits: Floats
    """Of each part's transient: about 1 where the model explains it."""
    surprises: Floats
    """By part and target: how many of its own errors a reference value is away from the fit."""


def fit_bench(
    model: PartModel, spreads: Floats, transients: Floats, references: Floats, errors: Floats
) -> BenchFit:
    """All parts and the bench at once. `references` has NaN where a value is not known.

    The bench's prior is the model's errors with these `spreads`, and a part's is ten lots wide.
    """
    known = np.isfinite(references)
    units, bounds = np.append(model.design.spreads, spreads), np.repeat([_PRIOR, REACH], 4)
    # Each part's row holds the bench's errors too, and bears a share of their prior.
    prior = np.repeat([1 / _PRIOR, len(transients) ** -0.5], 4)

    def residuals(scaled: Floats) -> Floats:
        variables = model.means + units * scaled
        targets = Parts(model.design, *variables.T[:4]).targets()
        left = model.whitened(transients - model.transients(variables)) / model.noise
        return np.hstack(
            [left, np.where(known, (references - targets) / errors, 0), prior * scaled]
        )

    misses = residuals(scaled := np.zeros((len(transients), 8)))
    for _ in range(_STEPS):
        slopes = np.stack([misses - residuals(scaled + each) for each in _NUDGE * np.eye(8)], 1)
        step, covariance = _step(slopes / _NUDGE, misses, scaled[0, 4:])
        before = np.sum(misses**2)
        for share in 0.5 ** np.arange(_HALVINGS):
            moved = (scaled + share * step).clip(-bounds, bounds)
            if np.sum((theirs := residuals(moved)) ** 2) < before:
                scaled, misses = moved, theirs
                break
        if before - np.sum(misses**2) < _LEAST_GAIN:
            break
    left, surprises = np.split(misses[:, :-8], [transients.shape[1]], axis=1)
    bench, deviations = model.errors + spreads * scaled[0, 4:], np.sqrt(np.diag(covariance))
    return BenchFit(bench, spreads * deviations, roughness(left, 1)[1], surprises)


def _step(slopes: Floats, misses: Floats, bench: Floats) -> tuple[Floats, Floats]:
    """Gauss-Newton's, with the covariance of the bench's errors.

    Parts share only the bench, so each one's own variables are eliminated first (Schur complement).
    """
    system = np.concatenate([slopes @ slopes.mT, slopes @ misses[..., np.newaxis]], axis=2)
    own = np.linalg.solve(system[:, :4, :4], system[:, :4, 4:])
    shared = np.sum(system[:, 4:, 4:] - system[:, 4:, :4] @ own, axis=0)
    covariance = np.linalg.inv(shared[:, :4])
    of_bench = (bench + covariance @ shared[:, 4]).clip(-REACH, REACH) - bench
    of_parts = own[..., 4] - own[..., :4] @ of_bench
    return np.hstack([of_parts, np.broadcast_to(of_bench, of_parts.shape)]), covariance
