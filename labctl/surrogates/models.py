"""The interface of a fitted model, and the linear, boosted and neural models.

A model is a dataclass of numbers and arrays, so that it can be saved as data. The least squares
are written out because scikit-learn gives no prediction interval.
"""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from labctl.core.arrays import Flags, Floats

from .transforms import (
    IDENTITY,
    Encoding,
    Scaling,
    Transform,
    has_one_sign,
    log_if_wide,
    log_or_asinh,
)

_BOOSTING_GRID, _TREE_COUNTS = list(product((2, 4), (0.1, 0.3), (1, 5))), (30, 100)
BOOSTING_SETTINGS = [
    f"depth {depth}, rate {rate}, penalty {penalty}, {trees} trees"
    for (depth, rate, penalty), trees in product(_BOOSTING_GRID, _TREE_COUNTS)
]
_ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0, out=x),
    "elu": lambda x: np.maximum(x, np.exp(np.minimum(x, 0)) - 1),
}


@dataclass(frozen=True)
class Callbacks:
    """Long work calls these. `check_cancelled` stops the work by raising an exception."""

    report: Callable[[str], None] = lambda text: None
    check_cancelled: Callable[[], None] = lambda: None


NO_CALLBACKS = Callbacks()


@dataclass(frozen=True)
class Model(ABC):
    """A model predicts one response. Its `mean` and `error_scale` are on the transformed scale."""

    transform: Transform

    @abstractmethod
    def mean(self, x: Floats) -> Floats: ...

    def error_scale(self, x: Floats) -> Floats:
        """Say how the error varies from row to row. Cross-validation finds its overall size."""
        return np.ones(len(x))

    def degrees_of_freedom(self) -> int:
        """This is 0 unless the error is exactly `error_scale` times Student's t."""
        return 0

    def predict(self, x: Floats) -> Floats:
        return self.transform.inverse(self.mean(x))


Fits = list[list[list[Model]]]
"""The models are indexed by set of training rows, by response, and by setting."""
Fitter = Callable[[Floats, Floats, Flags, Callbacks], Fits]
"""It takes inputs, responses (NaN where unknown), and a row of flags for each training set."""


@dataclass(frozen=True)
class Family:
    """A family is a kind of model, with the hyperparameter settings to search."""

    name: str
    fit: Fitter
    settings: Sequence[str] = ("",)
    encode: Encoding = field(default_factory=Encoding)

    @property
    def label(self) -> str:
        return self.name + " on features" * bool(self.encode.features)


def one_by_one(fit: Callable[[Floats, Floats], Sequence[Model]]) -> Fitter:
    """Adapt a function that fits one training set and one response at a time."""

    def fit_all(x: Floats, y: Floats, training: Flags, callbacks: Callbacks) -> Fits:
        def fit_known(rows: Flags, response: Floats) -> list[Model]:
            callbacks.check_cancelled()
            known = rows & np.isfinite(response)
            return list(fit(x[known], response[known]))

        return [[fit_known(rows, response) for response in y.T] for rows in training]

    return fit_all


@dataclass(frozen=True)
class Linear(Model):
    """A plane is fitted by least squares. Through logarithms, it is a power law."""

    scaling: Scaling
    centre: Floats
    intercept: float
    slopes: Floats
    whitening: Floats
    rows: int
    noise: float

    @classmethod
    def fit(cls, x: Floats, y: Floats, logs: bool = False) -> "Linear":
        """With `logs`, each column that has only one sign enters as its logarithm."""
        transform = log_or_asinh(y) if logs and has_one_sign(y) else IDENTITY
        scaling = Scaling.fit(x, logs)
        z, target = scaling(x), transform.forward(y)
        centre, intercept = z.mean(axis=0), float(target.mean())
        left, singular, right = np.linalg.svd(z - centre, full_matrices=False)
        kept = singular > 1e-9 * singular[0]
        whitening = right[kept].T / singular[kept]
        slopes = whitening @ (left[:, kept].T @ (target - intercept))
        residuals, freedom = target - intercept - (z - centre) @ slopes, len(y) - kept.sum() - 1
        noise = float(np.sqrt(residuals @ residuals / freedom)) if freedom > 2 else 1.0
        return cls(transform, scaling, centre, intercept, slopes, whitening, len(y), noise)

    def mean(self, x: Floats) -> Floats:
        return np.asarray(self.intercept + (self.scaling(x) - self.centre) @ self.slopes)

    def error_scale(self, x: Floats) -> Floats:
        whitened = (self.scaling(x) - self.centre) @ self.whitening
        leverage = 1 / self.rows + np.einsum("ij,ij->i", whitened, whitened)
        return np.asarray(self.noise * np.sqrt(1 + leverage))

    def degrees_of_freedom(self) -> int:
        # With hardly more rows than slopes, the residuals say nothing about the error.
        freedom: int = self.rows - self.whitening.shape[1] - 1
        return freedom if freedom > 2 else 0


@dataclass(frozen=True)
class ScaledModel(Model):
    """It wraps a regressor that works in single precision, and so needs all values near 1."""

    scaling: Scaling
    offset: float
    scale: float
    regressor: "Network | BoostedTrees | None"
    """Without one, the model is a constant."""
    output: int = 0

    def mean(self, x: Floats) -> Floats:
        if self.regressor is None:
            return np.full(len(x), self.offset)
        return self.offset + self.scale * self.regressor(self.scaling(x))[:, self.output]


@dataclass
class Network:
    """NumPy evaluates this trained dense network, so a saved one does not load torch."""

    weights: Sequence[Floats]
    biases: Sequence[Floats]
    activations: Sequence[str]

    def __post_init__(self) -> None:
        self._latest: tuple[Floats, Floats] = np.empty(0), np.empty(0)

    def __call__(self, x: Floats) -> Floats:
        # Each response asks in turn for the same rows, so the latest answer is kept.
        inputs, outputs = self._latest
        if not np.array_equal(x, inputs):
            blocks = np.array_split(x.astype(np.float32), 1 + len(x) // 1024)
            outputs = np.concatenate([self._forward(block) for block in blocks]).astype(float)
            self._latest = x, outputs
        return outputs

    def _forward(self, x: Floats) -> Floats:
        for n, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = x @ weights.astype(np.float32, copy=False)
            x += biases
            x = _ACTIVATIONS[self.activations[n]](x) if n < len(self.activations) else x
        return x


@dataclass(frozen=True)
class BoostedTrees:
    """These are the first `count` trees of a CatBoost model."""

    booster: Any
    count: int

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(self.booster.predict(x, ntree_end=self.count, thread_count=1))[:, None]

    def to_json(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            self.booster.save_model(str(path := Path(folder, "trees.json")), format="json")
            return path.read_text("utf-8")

    @classmethod
    def from_json(cls, text: str, count: int) -> "BoostedTrees":
        from catboost import CatBoost

        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "trees.json")).write_text(text, "utf-8")
            return cls(CatBoost().load_model(str(path), format="json"), count)


def fit_boosted_trees(x: Floats, y: Floats) -> list[Model]:
    """Fit a CatBoost model for each of BOOSTING_SETTINGS."""
    from catboost import CatBoost, Pool

    scaling, transform = Scaling.fit(x), log_if_wide(y)
    # CatBoost refuses rows in which nothing varies, and a fold may have no others.
    if not (np.ptp(y) and np.ptp(x, axis=0).any()):
        return [ScaledModel(IDENTITY, scaling, float(y.mean()), 0, None)] * len(BOOSTING_SETTINGS)
    target = transform.forward(y)
    offset, scale = float(target.mean()), float(target.std())
    rows = Pool(scaling(x), (target - offset) / scale, thread_count=1)
    fixed = {"thread_count": 1, "allow_writing_files": False, "logging_level": "Silent"}
    trees = []
    for depth, rate, penalty in _BOOSTING_GRID:
        setting = {"depth": depth, "learning_rate": rate, "l2_leaf_reg": penalty}
        booster = CatBoost(fixed | setting | {"iterations": max(_TREE_COUNTS), "border_count": 32})
        booster.fit(rows)
        trees += [BoostedTrees(booster, count) for count in _TREE_COUNTS]
    return [ScaledModel(transform, scaling, offset, scale, each) for each in trees]
