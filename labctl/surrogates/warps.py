"""Scales on which a quantity is easier to model."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from labctl.core.arrays import Floats

_TINY = 1e-300
# Beyond this, exp and sinh overflow.
_LARGEST_EXPONENT = 300.0


@dataclass(frozen=True)
class Warp:
    """y itself, log(y / scale), or asinh(y / scale), which also takes zero and both signs."""

    kind: Literal["plain", "log", "asinh"] = "plain"
    scale: float = 1.0

    def forward(self, y: Floats) -> Floats:
        if self.kind == "log":
            return np.asarray(np.log(np.maximum(y / self.scale, _TINY)))
        return np.asarray(np.arcsinh(y / self.scale)) if self.kind == "asinh" else y

    def back(self, z: Floats) -> Floats:
        if self.kind == "plain":
            return z
        z = np.clip(z, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
        return np.asarray(self.scale * (np.exp(z) if self.kind == "log" else np.sinh(z)))

    def log_slope(self, y: Floats) -> float:
        """The log Jacobian, which makes likelihoods on different scales comparable."""
        if self.kind == "plain":
            return 0.0
        return -float(np.log(np.hypot(y, self.scale * (self.kind == "asinh"))).sum())


PLAIN = Warp()


def has_one_sign(y: Floats) -> bool:
    return bool((y > 0).all() or (y < 0).all())


def compressing(y: Floats) -> Warp:
    """The logarithm, or what comes nearest to it for these values."""
    if has_one_sign(y):
        return Warp("log", float(np.median(y)))
    return Warp("asinh", float(np.quantile(np.abs(y[y != 0]), 0.1))) if y.any() else PLAIN


def for_decades(y: Floats) -> Warp:
    """Compresses only values whose largest would hide the differences among most."""
    size = np.abs(y[y != 0])
    if not size.size:
        return PLAIN
    low, middle, high = np.quantile(size, [0.05, 0.5, 1])
    return compressing(y) if high > 100 * low and high > 10 * middle else PLAIN


@dataclass(frozen=True)
class Scaling:
    """Brings each column to about -1 to 1, through its logarithm where `logged`."""

    logged: tuple[int, ...]
    floor: Floats
    centre: Floats
    width: Floats

    @classmethod
    def of(cls, x: Floats, logs: bool = False) -> "Scaling":
        low = x.min(axis=0)
        logged = tuple(np.flatnonzero((low > 0) & logs).tolist())
        # A random draw may fall below zero, where there is no logarithm.
        floor = low * 1e-6
        z = cls(logged, floor, np.zeros(x.shape[1]), np.ones(x.shape[1]))(x)
        span = np.ptp(z, axis=0)
        return cls(logged, floor, z.min(axis=0) + span / 2, np.where(span > 0, span / 2, 1))

    def __call__(self, x: Floats) -> Floats:
        z = np.array(x, float, order="F")
        for column in self.logged:
            z[:, column] = np.log(np.maximum(z[:, column], self.floor[column]))
        z -= self.centre
        z /= self.width
        return z
