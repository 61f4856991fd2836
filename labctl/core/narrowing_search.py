"""A search of the unit cube: an even spread first, then ever closer to the best points so far.

SciPy's differential evolution does about as well with as many trials (benchmarks/readouts.py). It
is not used, because it cannot yield each trial to a live view, and because a stored run of a tuner
replays and resumes only if the search proposes the same trials again.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

import numpy as np

from .arrays import Floats

_SPREADS = (0.2, 0.12, 0.07)
_PARENTS = 5


class Scored(Protocol):
    @property
    def loss(self) -> float: ...


_Trial = TypeVar("_Trial", bound=Scored)


def narrowing_search(
    dimensions: int, count: int, rng: np.random.Generator, run: Callable[[Floats], Iterable[_Trial]]
) -> Iterator[_Trial]:
    """Yield `count` trials. `run` tries a batch of points, on any number of cores."""
    from scipy.stats import qmc

    later = count // (len(_SPREADS) + 2)
    points = qmc.LatinHypercube(dimensions, seed=rng).random(count - len(_SPREADS) * later)
    losses: list[float] = []
    for spread in (0, *_SPREADS):
        if spread:
            parents = points[np.resize(np.argsort(losses, kind="stable")[:_PARENTS], later)]
            points = np.vstack([points, rng.normal(parents, spread).clip(0, 1)])
        for trial in run(points[len(losses) :]):
            losses.append(trial.loss)
            yield trial
