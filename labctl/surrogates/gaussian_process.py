"""A Gaussian process about a plane, with a length for each input.

    k(a, b) = amplitude shape(|a - b| / lengths) + slope a.b + 1 + noise [a is b]

The marginal likelihood chooses these, the shape, and whether to take logarithms.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from labctl.core.arrays import Floats

from .surrogate import Surrogate
from .warps import PLAIN, Scaling, Warp, compressing

# The settings need far fewer rows than the fit, and cost the cube of their number at each step.
_TUNING_ROWS = 200
_BLOCK_VALUES, _BLOCK_ROWS = 200_000, 2000
_LOG_LENGTH, _LOG_LENGTH_SPREAD = 1.0, 1.5
_LENGTH_BOUNDS = (-3.5, 7.0)
_VARIANCE_BOUNDS = [(-18.0, 7.0), (-12.0, 5.0), (-20.0, 1.0)]

Shape = Callable[[Floats], tuple[Floats, Floats]]
"""From squared distances to correlations, and -2 times their derivatives. It may overwrite."""


def squared_exponential(squares: Floats) -> tuple[Floats, Floats]:
    values = np.minimum(squares, 200, out=squares)
    values *= -0.5
    np.exp(values, out=values)
    return values, values


def matern(squares: Floats) -> tuple[Floats, Floats]:
    r = np.sqrt(5 * np.clip(squares, 0, 2000))
    decay = np.exp(-r)
    return (1 + r + r * r / 3) * decay, 5 / 3 * (1 + r) * decay


@dataclass(frozen=True)
class Kernel:
    shape: Shape
    logs: Floats
    """Of the lengths, then of the amplitude, the slope and the noise."""

    @property
    def variances(self) -> Floats:
        return np.exp(self.logs[-3:])

    def correlations(self, a: Floats, b: Floats) -> tuple[Floats, Floats]:
        lengths = np.exp(self.logs[:-3])
        a, b = a / lengths, b / lengths
        # |a - b|^2 as one product, which is faster than adding up its three terms.
        left = np.column_stack([a, (a * a).sum(axis=1), np.ones(len(a))])
        return self.shape(left @ np.vstack([-2 * b.T, np.ones(len(b)), (b * b).sum(axis=1)]))

    def between(self, a: Floats, b: Floats) -> Floats:
        amplitude, slope, _ = self.variances
        return np.asarray(amplitude * self.correlations(a, b)[0] + slope * a @ b.T + 1)

    def cost(self, x: Floats, y: Floats) -> tuple[float, Floats]:
        """Minus the log marginal likelihood without its constant, and the gradient by `logs`."""
        amplitude, slope, noise = self.variances
        (shape, steepness), plane = self.correlations(x, x), x @ x.T
        covariance = amplitude * shape + slope * plane + 1
        covariance.flat[:: len(y) + 1] += noise
        factor, failed = lapack.dpotrf(covariance, lower=True)
        if failed:
            return 1e10, np.zeros_like(self.logs)
        root = lapack.dtrtri(factor, lower=True)[0]
        whitened = root @ y
        weights = root.T @ whitened
        excess = root.T @ root - np.outer(weights, weights)
        pull, z = amplitude * excess * steepness, x / np.exp(self.logs[:-3])
        by_length = pull.sum(axis=1) @ z**2 - ((pull @ z) * z).sum(axis=0)
        traces = [np.vdot(excess, shape), np.vdot(excess, plane), np.trace(excess)]
        cost = whitened @ whitened / 2 + np.log(np.diag(factor)).sum()
        return float(cost), np.concatenate([by_length, self.variances * traces / 2])


@dataclass(frozen=True)
class _Trial:
    scaling: Scaling
    warp: Warp
    kernel: Kernel
    cost: float = np.inf


class GaussianProcess(Surrogate):
    def __init__(self, x: Floats, y: Floats) -> None:
        order = np.random.default_rng(0).permutation(len(y))
        x, y, rows = x[order], y[order], np.arange(min(len(y), _TUNING_ROWS))
        best = min((_tuned(t, x, y, rows) for t in _starts(x, y)), key=lambda trial: trial.cost)
        rougher = _tuned(replace(best, kernel=replace(best.kernel, shape=matern)), x, y, rows)
        best = min(best, rougher, key=lambda trial: trial.cost)
        self._scaling, self.warp, self.kernel = best.scaling, best.warp, best.kernel
        self._x = self._scaling(x)
        wanted, self._level, self._size = _standard(self.warp.forward(y))
        covariance, self._noise = self.kernel.between(self._x, self._x), self.kernel.variances[2]
        # All the rows may need more noise to be factorised than those that tuned the kernel.
        while (found := lapack.dpotrf(covariance + self._noise * np.eye(len(y)), lower=True))[1]:
            self._noise *= 10
        self._weights = lapack.dpotrs(found[0], wanted, lower=True)[0]
        # The spread costs the square of the rows, so it rests on the first few. The factor of
        # their covariance is the corner of that of all.
        self._root = lapack.dtrtri(found[0][:_TUNING_ROWS, :_TUNING_ROWS], lower=True)[0]

    def latent(self, x: Floats) -> Floats:
        amplitude, slope, _ = self.kernel.variances
        plane, z = slope * self._weights @ self._x, self._scaling(x)
        bumps = [
            self.kernel.correlations(block, self._x)[0] @ self._weights
            for block in _blocks(z, self._x)
        ]
        mean = amplitude * np.concatenate(bumps) + z @ plane + self._weights.sum()
        return np.asarray(self._level + self._size * mean)

    def spread(self, x: Floats) -> Floats:
        amplitude, slope, _ = self.kernel.variances
        variances, some = [], self._x[:_TUNING_ROWS]
        for z in _blocks(self._scaling(x), some):
            explained = ((self.kernel.between(z, some) @ self._root.T) ** 2).sum(axis=1)
            variances.append(amplitude + slope * (z * z).sum(axis=1) + 1 - explained)
        return np.asarray(self._size * np.sqrt(np.concatenate(variances).clip(0) + self._noise))


def _blocks(z: Floats, against: Floats) -> list[Floats]:
    return np.array_split(z, 1 + len(z) // min(_BLOCK_ROWS, _BLOCK_VALUES // len(against)))


def _standard(y: Floats) -> tuple[Floats, float, float]:
    level, size = float(y.mean()), float(y.std()) or 1.0
    return (y - level) / size, level, size


def _starts(x: Floats, y: Floats) -> Iterator[_Trial]:
    for logs in (False, True) if (x.min(axis=0) > 0).any() else (False,):
        scaling = Scaling.of(x, logs)
        plane = np.column_stack([scaling(x), np.ones(len(y))])
        for warp in (PLAIN, compressing(y)):
            wanted = _standard(warp.forward(y))[0]
            left = np.var(wanted - plane @ np.linalg.lstsq(plane, wanted)[0]) + 1e-6
            start = [0.5] * x.shape[1] + np.log([left, 0.3, left / 30]).tolist()
            yield _Trial(scaling, warp, Kernel(squared_exponential, np.array(start)))


def _tuned(trial: _Trial, x: Floats, y: Floats, rows: np.ndarray) -> _Trial:
    wanted, _, size = _standard(trial.warp.forward(y))
    z, wanted = trial.scaling(x[rows]), wanted[rows]

    def cost(logs: Floats) -> tuple[float, Floats]:
        value, gradient = Kernel(trial.kernel.shape, logs).cost(z, wanted)
        # A weak prior, without which a few rows are explained by tiny lengths.
        surprise = (logs[:-3] - _LOG_LENGTH) / _LOG_LENGTH_SPREAD
        gradient[:-3] += surprise / _LOG_LENGTH_SPREAD
        return value + float(surprise @ surprise) / 2, gradient

    found = minimize(
        cost,
        trial.kernel.logs.astype(np.float64),
        jac=True,
        method="L-BFGS-B",
        bounds=[_LENGTH_BOUNDS] * x.shape[1] + _VARIANCE_BOUNDS,
        options={"maxiter": 60, "ftol": 1e-4},
    )
    on_own_scale = found.fun + len(rows) * np.log(size) - trial.warp.log_slope(y[rows])
    return replace(trial, kernel=Kernel(trial.kernel.shape, found.x), cost=on_own_scale)
