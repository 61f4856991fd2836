"""The interface of all methods: learn from labelled transients, and predict with a variance."""

from collections.abc import Callable, Mapping
from typing import Annotated, NamedTuple, Protocol, Self

import numpy as np
from pydantic import Field

from labctl.core.arrays import Flags, Floats, Integers
from labctl.core.errors import InputError
from labctl.core.parameters import Advanced, Declared
from labctl.core.plugins import plugins

DEFAULT_METHOD = "polynomial"
NETWORKS = ("resnet", "bnn", "mdn", "pbnn", "bayesflow")
MODEL_PARTS = 20_000
_FEWEST_PARTS, _FEWEST_FOR_NETWORK = 30, 80
_FOR_NETWORKS = {"search", "steps", "width", "learning_rate", "dropout", "kl_weight", "passes"}
# So many parts fit the processor's cache, and make a whole number of the integrator's groups.
_BLOCK_PARTS = 768

CheckCancelled = Callable[[], None]
"""A function that raises an error when the user has cancelled the work."""


class Labelled(NamedTuple):
    """Transients and their true targets, with a row for each part."""

    transients: Floats
    targets: Floats

    def rows(self, chosen: Flags | Integers | slice) -> "Labelled":
        return Labelled(self.transients[chosen], self.targets[chosen])


class Prediction(NamedTuple):
    """What an estimator returns, before calibration. Each array has a row for each part.

    Parameters
    ----------
    mean : ndarray
        The estimate of each target.
    aleatoric : ndarray
        The variance that comes from noise.
    epistemic : ndarray
        The variance that comes from having too few parts to learn from.

    Examples
    --------
    >>> Prediction(np.array([[5.0]]), np.array([[3.0]]), np.array([[1.0]])).deviation
    array([[2.]])
    """

    mean: Floats
    aleatoric: Floats
    epistemic: Floats

    @property
    def deviation(self) -> Floats:
        return np.sqrt(self.aleatoric + self.epistemic)


class TrainingSettings(Declared):
    """The settings that `train-extractor` and `Extractor` share."""

    method: str = DEFAULT_METHOD
    parts: int | None = Field(default=None, ge=_FEWEST_PARTS, le=500_000)
    """Parts to draw from the model: 20,000 by default. With a file, take only its first so many."""
    segments: Annotated[int | None, Advanced] = Field(default=None, ge=1, le=64)
    """The equal stretches of which a transient is made. Default: 4 for 384 samples, else 1."""
    search: Annotated[int | None, Advanced] = Field(default=None, ge=1, le=1000)
    """Trials in which to search a network's width, learning rate, dropout and KL weight."""
    steps: Annotated[int, Advanced] = Field(default=2000, ge=10, le=1_000_000)
    """The number of a network's training steps, each of which takes 64 parts."""
    width: Annotated[int, Advanced] = Field(default=32, ge=4, le=512)
    """The number of a network's channels."""
    learning_rate: Annotated[float, Advanced] = Field(default=3e-3, ge=1e-6, le=1)
    """The peak of a network's learning rate."""
    dropout: Annotated[float, Advanced] = Field(default=0, ge=0, le=0.9)
    """The share of a network's features that each step leaves out."""
    kl_weight: Annotated[float, Advanced] = Field(default=0.1, ge=1e-9, le=100)
    """How much the prior on the weights of bnn and pbnn counts in the loss."""
    passes: Annotated[int, Advanced] = Field(default=100, ge=2, le=10_000)
    """The number of random passes in each prediction of bnn, pbnn and bayesflow."""

    @property
    def fewest_parts(self) -> int:
        return _FEWEST_PARTS if self.method == DEFAULT_METHOD else _FEWEST_FOR_NETWORK

    def check_method(self) -> None:
        """Refuse the settings that do not suit the method."""
        changed = self.model_dump(include=_FOR_NETWORKS, exclude_defaults=True)
        if self.method not in NETWORKS and changed:
            raise InputError(f"{next(iter(changed))} is for the networks: choose one as method")
        if (self.parts or MODEL_PARTS) < self.fewest_parts:
            raise InputError(f"{self.method} takes {self.fewest_parts} parts or more")


class Options(TrainingSettings):
    """The settings as an estimator gets them."""

    segments: int = Field(default=1, ge=1, le=64)
    seed: int = Field(default=0, ge=0)


class Estimator(Protocol):
    """A class in the entry point group `labctl.estimators`."""

    @classmethod
    def fit(cls, data: Labelled, options: Options, check_cancelled: CheckCancelled, /) -> Self: ...

    @classmethod
    def restore(cls, arrays: Mapping[str, Floats], options: Options) -> Self: ...

    def __call__(self, transients: Floats, /) -> Prediction: ...

    def arrays(self) -> dict[str, Floats]:
        """Return plain arrays, so that a stored extractor is data and never code."""


def method_names() -> list[str]:
    """List the default method, the networks, and then a lab's own methods."""
    return list(dict.fromkeys([DEFAULT_METHOD, *NETWORKS, *sorted(plugins("estimators"))]))


def find_estimator(method: str) -> type[Estimator]:
    if method not in plugins("estimators"):
        known = ", ".join(method_names())
        raise InputError(f"the method {method} is not installed; the methods are {known}")
    found: type[Estimator] = plugins("estimators")[method].load()
    return found


def never_cancelled() -> None:
    """This is the default for `check_cancelled`."""


def fit_estimator(
    data: Labelled, options: Options, check_cancelled: CheckCancelled = never_cancelled
) -> Estimator:
    return find_estimator(options.method).fit(data, options, check_cancelled)


def blocks(count: int) -> list[slice]:
    """Split the parts into blocks, so that no step has to copy all transients."""
    return [slice(start, start + _BLOCK_PARTS) for start in range(0, count, _BLOCK_PARTS)]


def by_blocks(function: Callable[[Floats], Floats], rows: Floats) -> Floats:
    """Apply a function that gives few values for each row to one block at a time."""
    if len(rows) <= _BLOCK_PARTS:
        return function(rows)
    return np.concatenate([function(rows[block]) for block in blocks(len(rows))])
