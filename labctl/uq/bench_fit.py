"""A bench's four errors, from parts whose values are known."""

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from labctl.core.arrays import Floats
from labctl.physics import Parts

from .part_model import PartModel
from .screen import roughness

# In the bench's spreads.
REACH = 5.0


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
    from scipy.optimize import least_squares

    count, known = len(transients), np.isfinite(references)
    units = np.append(np.tile(model.design.spreads, count), spreads)
    origin = np.append(np.tile(model.design.means, count), model.errors)

    def misses(scaled: Floats) -> tuple[Floats, Floats]:
        parts, bench = np.split(origin + units * scaled, [-4])
        variables = np.hstack([parts.reshape(count, 4), np.tile(bench, (count, 1))])
        targets = Parts(model.design, *variables.T[:4]).targets()
        left = model.whitened(transients - model.transients(variables)) / model.noise
        return left, np.where(known, (references - targets) / errors, 0)

    def residuals(scaled: Floats) -> Floats:
        return np.concatenate([*map(np.ravel, misses(scaled)), scaled[:-4] / 10, scaled[-4:]])

    bounds = np.append(np.full(4 * count, 10.0), np.full(4, REACH))
    with threadpool_limits(1):
        found = least_squares(
            residuals, np.zeros(len(units)), bounds=(-bounds, bounds), max_nfev=30
        )
    slopes = np.asarray(found.jac)
    variances = np.diag(np.linalg.inv(slopes.T @ slopes))[-4:]
    left, surprises = misses(found.x)
    bench = (origin + units * found.x)[-4:]
    return BenchFit(bench, spreads * np.sqrt(variances), roughness(left, 1)[1], surprises)
