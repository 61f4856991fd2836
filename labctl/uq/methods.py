"""The one interface of all methods: train on labelled transients, and predict with a spread."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from labctl.core.arrays import Flags, Floats, Integers
from labctl.core.errors import InputError
from labctl.core.plugins import plugins

NETWORKS = ("resnet", "bnn", "mdn", "pbnn", "bayesflow")
Poll = Callable[[], None]


class Labelled(NamedTuple):
    """A row of each for every part."""

    transients: Floats
    targets: Floats

    def rows(self, chosen: Flags | Integers | slice) -> "Labelled":
        return Labelled(self.transients[chosen], self.targets[chosen])


class Prediction(NamedTuple):
    """With the variance that comes from noise, and that from too few parts to learn from."""

    mean: Floats
    aleatoric: Floats
    epistemic: Floats

    @property
    def deviation(self) -> Floats:
        return np.sqrt(self.aleatoric + self.epistemic)


@dataclass(frozen=True)
class Options:
    method: str = "polynomial"
    segments: int = 1
    """A transient is so many equal stretches, end to end."""
    seed: int = 0
    # The rest is for the networks.
    steps: int = 2000
    width: int = 32
    learning_rate: float = 3e-3
    dropout: float = 0.0
    kl_weight: float = 0.1
    passes: int = 100


class Estimator(Protocol):
    """A class in the entry point group `labctl.estimators`."""

    @classmethod
    def fit(cls, data: Labelled, options: Options, poll: Poll) -> Self:
        """`poll` may raise, to cancel."""

    @classmethod
    def restore(cls, arrays: Mapping[str, Floats], options: Options) -> Self: ...

    def __call__(self, transients: Floats, /) -> Prediction: ...

    def arrays(self) -> dict[str, Floats]:
        """Plain arrays, so that a stored extractor is data and never code."""


def method_names() -> list[str]:
    """The default, the networks, and then a lab's own."""
    return list(dict.fromkeys([Options.method, *NETWORKS, *sorted(plugins("estimators"))]))


def estimator(method: str) -> type[Estimator]:
    if method not in plugins("estimators"):
        raise InputError(f"the method {method} is not installed")
    found: type[Estimator] = plugins("estimators")[method].load()
    return found


def fit(data: Labelled, options: Options, poll: Poll = lambda: None) -> Estimator:
    return estimator(options.method).fit(data, options, poll)
