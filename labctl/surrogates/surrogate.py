"""The one interface of all models: a Family is fitted, and gives Surrogates."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from labctl.core.arrays import Flags, Floats

from .warps import PLAIN, Warp

Say = Callable[[str], None]
"""Reports progress. It is also called with no text, so that it can raise to stop the work."""


def quiet(text: str) -> None:
    """For a caller that wants no progress."""


class Surrogate(ABC):
    """Predicts one response, on the scale of its `warp`."""

    warp: Warp = PLAIN
    freedom: int | None = None
    """Where `spread` is exactly the scale of a Student's t: its degrees of freedom."""

    @abstractmethod
    def latent(self, x: Floats) -> Floats: ...

    def spread(self, x: Floats) -> Floats:
        """How the error of `latent` varies from row to row. Cross-validation finds its size."""
        return np.ones(len(x))

    def predict(self, x: Floats) -> Floats:
        return self.warp.back(self.latent(x))


Fits = list[list[list[Surrogate]]]
"""By set of training rows, by response, and by setting."""
Fitter = Callable[[Floats, Floats, Flags, Say], Fits]
"""Takes inputs, responses (NaN where unknown), and a row of flags for each set of training rows."""


@dataclass(frozen=True)
class Family:
    """A kind of model, with the grid of settings to search."""

    name: str
    fit: Fitter
    encode: Callable[[Floats], Floats]
    """From the table's inputs to the model's."""
    settings: Sequence[str] = ("",)


def one_by_one(fit: Callable[[Floats, Floats], list[Surrogate]]) -> Fitter:
    """For a model that takes one set of rows and one response at a time."""

    def fit_all(x: Floats, y: Floats, training: Flags, say: Say) -> Fits:
        def fit_known(rows: Flags, column: Floats) -> list[Surrogate]:
            say("")
            known = rows & np.isfinite(column)
            return fit(x[known], column[known])

        return [[fit_known(rows, column) for column in y.T] for rows in training]

    return fit_all
