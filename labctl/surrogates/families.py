"""The kinds of model, by the names that users give them. Each library loads on first use."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np

from labctl.core.arrays import Floats

from . import boosting
from .linear import Linear
from .surrogate import Family, one_by_one

NETWORK_STEPS = 600


def has_catboost() -> bool:
    return find_spec("catboost") is not None


def family(
    name: str,
    encode: Callable[[Floats], Floats],
    rng: np.random.Generator,
    steps: int = NETWORK_STEPS,
) -> Family:
    """`steps` is how long the deep network trains."""
    match name:
        case "power-law" | "linear":
            return Family(name, one_by_one(lambda x, y: [Linear(x, y, name != "linear")]), encode)
        case "gaussian-process":
            from .gaussian_process import GaussianProcess

            return Family(name, one_by_one(lambda x, y: [GaussianProcess(x, y)]), encode)
        case "network":
            from .deep_network import fit_deep_networks

            return Family(name, partial(fit_deep_networks, steps, rng), encode)
        case "mlp":
            from . import perceptron

            fit = partial(perceptron.fit_perceptrons, rng)
            return Family(name, fit, encode, perceptron.SETTINGS)
        case "catboost":
            return Family(name, one_by_one(boosting.fit_boosted_trees), encode, boosting.SETTINGS)
    raise ValueError(f"there is no model {name!r}")
