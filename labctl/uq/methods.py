"""The one interface of all methods: train on labelled transients, and predict with a spread."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, get_args

import numpy as np

from labctl.core.arrays import Flags, Floats, Integers

Method = Literal["polynomial", "resnet", "bnn", "mdn", "pbnn", "bayesflow"]
METHODS: tuple[Method, ...] = get_args(Method)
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
    method: Method = "polynomial"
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


class Predictor(Protocol):
    def __call__(self, transients: Floats, /) -> Prediction: ...

    def arrays(self) -> dict[str, Floats]:
        """Plain arrays, so that a stored extractor is data and never code."""


def fit(data: Labelled, options: Options, poll: Poll = lambda: None) -> Predictor:
    """`poll` may raise, to cancel."""
    if options.method == "polynomial":
        from .polynomial import Polynomial

        return Polynomial.fit(data, options.segments)
    from .network_training import NetworkPredictor

    return NetworkPredictor.fit(data, options, poll)


def restore(arrays: Mapping[str, Floats], options: Options) -> Predictor:
    if options.method == "polynomial":
        from .polynomial import Polynomial

        return Polynomial(**arrays)
    from .network_training import NetworkPredictor

    return NetworkPredictor.restore(arrays, options)
