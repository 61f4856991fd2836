"""A Gaussian process about a plane, with a length for each input.

    k(a, b) = amplitude shape(|a - b| / lengths) + slope a.b + 1 + noise [a is b]

The marginal likelihood chooses these, the shape, and whether to take logarithms.

scikit-learn's GaussianProcessRegressor gives the same likelihood, which a test checks. It is not
used, because its one fit takes longer than all five that are tried here, and is less accurate.
A study would then be slower than a plain script. benchmarks/design.py measures the two.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from labctl.core.arrays import Floats

from .models import Model
from .transforms import IDENTITY, Scaling, Transform, log_or_asinh

# The hyperparameters need far fewer rows than the fit, and each step costs the cube of the rows.
_TUNING_ROWS = 200
_BLOCK_VALUES, _BLOCK_ROWS = 200_000, 2000
_LOG_LENGTH, _LOG_LENGTH_SPREAD = 1.0, 1.5
_LENGTH_BOUNDS = (-3.5, 7.0)
_VARIANCE_BOUNDS = [(-18.0, 7.0), (-12.0, 5.0), (-20.0, 1.0)]


def squared_exponential(squares: Floats) -> tuple[Floats, Floats]:
    """Overwrite squared distances with correlations. Also give -2 times their derivatives."""
    values = np.minimum(squares, 200, out=squares)
    values *= -0.5
    np.exp(values, out=values)
    return values, values


def matern(squares: Floats) -> tuple[Floats, Floats]:
    r = np.sqrt(5 * np.clip(squares, 0, 2000))
    decay = np.exp(-r)
    return (1 + r + r * r / 3) * decay, 5 / 3 * (1 + r) * decay


_SHAPES = {"squared-exponential": squared_exponential, "matern": matern}


@dataclass(frozen=True)
class Kernel:
    shape: str
    logs: Floats
    """These are the logarithms of the lengths, the amplitude, the slope and the noise."""

    @property
    def variances(self) -> Floats:
        return np.exp(self.logs[-3:])

    def correlations(self, a: Floats, b: Floats) -> tuple[Floats, Floats]:
        lengths = np.exp(self.logs[:-3])
        a, b = a / lengths, b / lengths
        # One product gives |a - b|^2 faster than the sum of its three terms does.
        left = np.column_stack([a, (a * a).sum(axis=1), np.ones(len(a))])
        right = np.vstack([-2 * b.T, np.ones(len(b)), (b * b).sum(axis=1)])
        return _SHAPES[self.shape](left @ right)

    def between(self, a: Floats, b: Floats) -> Floats:
        amplitude, slope, _ = self.variances
        return np.asarray(amplitude * self.correlations(a, b)[0] + slope * a @ b.T + 1)

    def cost(self, x: Floats, y: Floats) -> tuple[float, Floats]:
        """Give the negative log marginal likelihood, without its constant, and its gradient."""
        amplitude, slope, noise = self.variances
        (shape, derivative), plane = self.correlations(x, x), x @ x.T
        covariance = amplitude * shape + slope * plane + 1
        covariance.flat[:: len(y) + 1] += noise
        factor, failed = lapack.dpotrf(covariance, lower=True)
        if failed:
            return 1e10, np.zeros_like(self.logs)
        inverse = lapack.dtrtri(factor, lower=True)[0]
        whitened = inverse @ y
        weights = inverse.T @ whitened
        excess = inverse.T @ inverse - np.outer(weights, weights)
        weighted, z = amplitude * excess * derivative, x / np.exp(self.logs[:-3])
        by_length = weighted.sum(axis=1) @ z**2 - ((weighted @ z) * z).sum(axis=0)
        traces = [np.vdot(excess, shape), np.vdot(excess, plane), np.trace(excess)]
        cost = whitened @ whitened / 2 + np.log(np.diag(factor)).sum()
        return float(cost), np.concatenate([by_length, self.variances * traces / 2])


@dataclass(frozen=True)
class _Trial:
    scaling: Scaling
    transform: Transform
    kernel: Kernel
    cost: float = np.inf


@dataclass(frozen=True)
class GaussianProcess(Model):
    scaling: Scaling
    kernel: Kernel
    x: Floats
    weights: Floats
    inverse_factor: Floats
    """This is the inverse Cholesky factor of the covariance of the first rows of `x`."""
    noise: float
    offset: float
    scale: float

    @classmethod
    def fit(cls, x: Floats, y: Floats) -> "GaussianProcess":
        order = np.random.default_rng(0).permutation(len(y))
        x, y, rows = x[order], y[order], np.arange(min(len(y), _TUNING_ROWS))
        best = min((_tuned(t, x, y, rows) for t in _starts(x, y)), key=lambda trial: trial.cost)
        rougher = _tuned(replace(best, kernel=replace(best.kernel, shape="matern")), x, y, rows)
        best = min(best, rougher, key=lambda trial: trial.cost)
        z, kernel = best.scaling(x), best.kernel
        target, offset, scale = _standardised(best.transform.forward(y))
        covariance, noise = kernel.between(z, z), float(kernel.variances[2])
        # All the rows may need more noise to be factorised than those that tuned the kernel.
        while (found := lapack.dpotrf(covariance + noise * np.eye(len(y)), lower=True))[1]:
            noise *= 10
        weights = lapack.dpotrs(found[0], target, lower=True)[0]
        # The error's scale costs the square of the rows, so it rests on the first few. The factor
        # of their covariance is the corner of the whole factor.
        inverse = lapack.dtrtri(found[0][:_TUNING_ROWS, :_TUNING_ROWS], lower=True)[0]
        return cls(best.transform, best.scaling, kernel, z, weights, inverse, noise, offset, scale)

    def mean(self, x: Floats) -> Floats:
        amplitude, slope, _ = self.kernel.variances
        plane, z = slope * self.weights @ self.x, self.scaling(x)
        local = [self.kernel.correlations(b, self.x)[0] @ self.weights for b in _blocks(z, self.x)]
        mean = amplitude * np.concatenate(local) + z @ plane + self.weights.sum()
        return np.asarray(self.offset + self.scale * mean)

    def error_scale(self, x: Floats) -> Floats:
        amplitude, slope, _ = self.kernel.variances
        variances, first = [], self.x[: len(self.inverse_factor)]
        for z in _blocks(self.scaling(x), first):
            explained = ((self.kernel.between(z, first) @ self.inverse_factor.T) ** 2).sum(axis=1)
            variances.append(amplitude + slope * (z * z).sum(axis=1) + 1 - explained)
        return np.asarray(self.scale * np.sqrt(np.concatenate(variances).clip(0) + self.noise))


def _blocks(z: Floats, against: Floats) -> list[Floats]:
    return np.array_split(z, 1 + len(z) // min(_BLOCK_ROWS, _BLOCK_VALUES // len(against)))


def _standardised(y: Floats) -> tuple[Floats, float, float]:
    offset, scale = float(y.mean()), float(y.std()) or 1.0
    return (y - offset) / scale, offset, scale


def _starts(x: Floats, y: Floats) -> Iterator[_Trial]:
    for logs in (False, True) if (x.min(axis=0) > 0).any() else (False,):
        scaling = Scaling.fit(x, logs)
        plane = np.column_stack([scaling(x), np.ones(len(y))])
        for transform in (IDENTITY, log_or_asinh(y)):
            target = _standardised(transform.forward(y))[0]
            unexplained = np.var(target - plane @ np.linalg.lstsq(plane, target)[0]) + 1e-6
            start = [0.5] * x.shape[1] + np.log([unexplained, 0.3, unexplained / 30]).tolist()
            yield _Trial(scaling, transform, Kernel("squared-exponential", np.array(start)))


def _tuned(trial: _Trial, x: Floats, y: Floats, rows: np.ndarray) -> _Trial:
    target, _, scale = _standardised(trial.transform.forward(y))
    z, target = trial.scaling(x[rows]), target[rows]

    def cost(logs: Floats) -> tuple[float, Floats]:
        value, gradient = Kernel(trial.kernel.shape, logs).cost(z, target)
        # Without this weak prior, a few rows would be explained by tiny lengths.
        from_prior = (logs[:-3] - _LOG_LENGTH) / _LOG_LENGTH_SPREAD
        gradient[:-3] += from_prior / _LOG_LENGTH_SPREAD
        return value + float(from_prior @ from_prior) / 2, gradient

    found = minimize(
        cost,
        trial.kernel.logs.astype(np.float64),
        jac=True,
        method="L-BFGS-B",
        bounds=[_LENGTH_BOUNDS] * x.shape[1] + _VARIANCE_BOUNDS,
        options={"maxiter": 60, "ftol": 1e-4},
    )
    comparable = found.fun + len(rows) * np.log(scale) - trial.transform.log_jacobian(y[rows])
    return replace(trial, kernel=Kernel(trial.kernel.shape, found.x), cost=comparable)
