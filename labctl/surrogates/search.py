"""Finds the best design, the Pareto front, and the designs worth simulating next."""

from collections.abc import Callable
from typing import Any

import numpy as np

from labctl.core.arrays import Floats, Integers

from .desirability import Goals
from .forecaster import Forecaster
from .space import Space

_POPULATION, _GENERATIONS = 80, 400
# The local search may step outside, where it is put back on the edge. Optima often lie there.
_OVERHANG = 0.15
_MOST_ON_FRONT = 300
_DRAWS, _HOPE, _CANDIDATES = 64, 0.9, 2000


def refine(
    merit: Callable[[Floats], Floats], space: Space, starts: Floats, rng: np.random.Generator
) -> Floats:
    """From `starts`, best first. Differential evolution minds neither kinks nor whole numbers."""
    from scipy.optimize import differential_evolution

    if not space.free.any():
        return np.asarray(starts[0])
    best = space.unit(starts[: _POPULATION * 3 // 4])
    fresh = rng.random((_POPULATION - len(best), best.shape[1]))
    # Its stubs do not know of the vectorised form.
    evolve: Any = differential_evolution
    found = evolve(
        lambda unit: -merit(space.at(unit.reshape(len(unit), -1).T)),
        [(-_OVERHANG, 1 + _OVERHANG)] * best.shape[1],
        init=np.vstack([best, fresh]),
        maxiter=_GENERATIONS,
        tol=1e-9,
        recombination=0.9,
        polish=False,
        vectorized=True,
        updating="deferred",
        seed=rng,
    )
    return np.asarray(space.at(found.x[None])[0])


def pareto_front(merits: Floats, rng: np.random.Generator) -> Integers:
    """Rows that no other beats in every column: all of them, or 300 spread over the front."""
    left, found = np.arange(len(merits)), list[int]()
    if not left.size:
        return left
    columns = np.ascontiguousarray(((merits - merits.min(0)) / np.ptp(merits, 0).clip(1e-300)).T)
    while left.size and len(found) < _MOST_ON_FRONT:
        # The furthest along a ray cannot be beaten in every column. Sums would find only corners.
        along = (columns / rng.dirichlet(np.full(len(columns), 2.0))[:, None]).min(axis=0)
        best = int(np.argmax(along + 1e-6 * columns.sum(axis=0)))
        found.append(int(left[best]))
        better_somewhere = (columns > columns[:, best, None]).any(axis=0)
        left, columns = left[better_somewhere], columns[:, better_somewhere]
    return np.array(found, int)


def worth_simulating(
    forecaster: Forecaster,
    goals: Goals,
    space: Space,
    ranked: Floats,
    known: Floats,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """The first of `ranked`, then those that may be best, apart from each other and `known`."""
    near_best = space.unit(ranked[:1]) + 0.15 * rng.standard_normal((500, space.free.sum()))
    pool = np.vstack([ranked[:_CANDIDATES], space.at(near_best), rng.choice(ranked, _CANDIDATES)])
    errors = forecaster.errors(rng.standard_normal((_DRAWS, len(forecaster))))
    hope = np.quantile(goals.guide(forecaster.outcomes(pool, errors[:, None])), _HOPE, axis=0)
    places, chosen = space.unit(pool), list[int]()

    def distance(to: Floats) -> Floats:
        return np.asarray(np.linalg.norm(places - to, axis=1))

    gaps = np.min([distance(row) for row in space.unit(known)], axis=0)
    apart = 0.1 * np.sqrt(space.free.sum())
    hope[0] = np.inf
    while len(chosen) < count and gaps.max() > 1e-6:
        while not (gaps > apart).any():
            apart /= 2
        allowed = gaps > apart
        allowed[0] = gaps[0] > 1e-6
        chosen.append(int(np.argmax(np.where(allowed, hope, -np.inf))))
        gaps = np.minimum(gaps, distance(places[chosen[-1]]))
    return pool[chosen]
