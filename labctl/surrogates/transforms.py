"""Turns inputs and responses into the numbers that a model is fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from labctl.core.arrays import Floats

from .formulas import Formula, parse_formula

_TINY = 1e-300
# Beyond this, exp and sinh overflow.
_LARGEST_EXPONENT = 300.0


@dataclass(frozen=True)
class Transform:
    """A response y is modelled as y, as log(y / scale), or as asinh(y / scale)."""

    kind: Literal["identity", "log", "asinh"] = "identity"
    scale: float = 1.0

    def forward(self, y: Floats) -> Floats:
        if self.kind == "log":
            return np.asarray(np.log(np.maximum(y / self.scale, _TINY)))
        return np.asarray(np.arcsinh(y / self.scale)) if self.kind == "asinh" else y

    def inverse(self, z: Floats) -> Floats:
        if self.kind == "identity":
            return z
        z = np.clip(z, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
        return np.asarray(self.scale * (np.exp(z) if self.kind == "log" else np.sinh(z)))

    def log_jacobian(self, y: Floats) -> float:
        """This term makes likelihoods under different transforms comparable."""
        if self.kind == "identity":
            return 0.0
        return -float(np.log(np.hypot(y, self.scale * (self.kind == "asinh"))).sum())


IDENTITY = Transform()


def has_one_sign(y: Floats) -> bool:
    return bool((y > 0).all() or (y < 0).all())


def log_or_asinh(y: Floats) -> Transform:
    """Choose the logarithm, or asinh if the values include zero or both signs."""
    if has_one_sign(y):
        return Transform("log", float(np.median(y)))
    return Transform("asinh", float(np.quantile(np.abs(y[y != 0]), 0.1))) if y.any() else IDENTITY


def log_if_wide(y: Floats) -> Transform:
    """Choose a logarithm only if the largest values would hide the differences among most."""
    size = np.abs(y[y != 0])
    if not size.size:
        return IDENTITY
    low, middle, high = np.quantile(size, [0.05, 0.5, 1])
    return log_or_asinh(y) if high > 100 * low and high > 10 * middle else IDENTITY


@dataclass(frozen=True)
class Scaling:
    """Brings each input to the range from -1 to 1, after taking the logarithm of `log_columns`."""

    log_columns: tuple[int, ...]
    floor: Floats
    centre: Floats
    width: Floats

    @classmethod
    def fit(cls, x: Floats, logs: bool = False) -> "Scaling":
        low = x.min(axis=0)
        log_columns = tuple(np.flatnonzero((low > 0) & logs).tolist())
        # A random draw may fall below zero, where there is no logarithm.
        floor = low * 1e-6
        z = cls(log_columns, floor, np.zeros(x.shape[1]), np.ones(x.shape[1]))(x)
        span = np.ptp(z, axis=0)
        return cls(log_columns, floor, z.min(axis=0) + span / 2, np.where(span > 0, span / 2, 1))

    def __call__(self, x: Floats) -> Floats:
        z = np.array(x, float, order="F")
        for column in self.log_columns:
            z[:, column] = np.log(np.maximum(z[:, column], self.floor[column]))
        z -= self.centre
        z /= self.width
        return z


@dataclass(frozen=True)
class Encoding:
    """Each category gets a column of its own. Any `features` replace the numeric inputs."""

    category_counts: Sequence[int] = ()
    """Each input has this many categories, and 0 means that it is a number."""
    features: Sequence[str] = ()
    column_of_name: dict[str, int] = field(default_factory=dict)

    @cached_property
    def formulas(self) -> list[Formula]:
        return [parse_formula(text, self.column_of_name.get) for text in self.features]

    def __call__(self, x: Floats) -> Floats:
        if not (self.features or any(self.category_counts)):
            return x
        columns = [formula(x) for formula in self.formulas]
        for values, count in zip(x.T, self.category_counts, strict=True):
            if count or not self.features:
                columns.append(values[:, None] == np.arange(count) if count else values)
        return np.column_stack(columns).astype(float, copy=False)
