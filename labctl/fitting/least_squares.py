"""Levenberg-Marquardt least squares, with errors that allow for a model's flaws.

SciPy's `least_squares` spends most of a small fit in its own overhead. With it, a sweep's fit is no
longer twice as fast as lmfit's, as benchmarks/fits.py shows.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labctl.core.arrays import Floats

# The correlation of neighbouring residuals below which they pass for noise.
WHITE_NOISE_LIMIT = 0.25
_SINGULAR = 1e-12

Model = Callable[[Floats, Sequence[int]], tuple[Floats, Floats]]
"""A model turns parameters and some of their indices into residuals and a Jacobian."""


@dataclass(frozen=True)
class Solution:
    """The result of a fit. `stride` is 2 where real and imaginary residuals alternate."""

    values: Floats
    free: list[int]
    residuals: Floats
    jacobian: Floats
    normal: Floats
    """The normal matrix is the Jacobian, which has a row for each parameter, times its transpose.
    """
    stride: int = 1

    @cached_property
    def sum_of_squares(self) -> float:
        return float(self.residuals @ self.residuals) + 1e-300

    @cached_property
    def autocorrelation(self) -> float:
        products = self.residuals[self.stride :] @ self.residuals[: -self.stride]
        return min(max(float(products) / self.sum_of_squares, 0.0), 0.99)

    @cached_property
    def covariance(self) -> Floats:
        """The covariance of all parameters is the larger of the plain and the sandwich estimate."""
        count, degrees_of_freedom = (
            len(self.residuals),
            max(1, len(self.residuals) - len(self.free)),
        )
        inverse = _inverse(self.normal)
        influence = inverse @ self.jacobian
        influence *= self.residuals
        plain, sandwich = (
            inverse * (self.sum_of_squares / degrees_of_freedom),
            np.vecdot(influence, influence) * (count / degrees_of_freedom),
        )
        widening = np.sqrt(np.maximum(1, sandwich / (plain.diagonal() + 1e-300)))
        # Where neighbouring residuals agree, as on a model's flaw, there are fewer real points.
        widening *= math.sqrt((1 + self.autocorrelation) / (1 - self.autocorrelation))
        covariance = np.zeros((len(self.values),) * 2)
        covariance[(free := np.array(self.free))[:, None], free] = (
            plain * widening[:, None] * widening
        )
        return covariance

    def error(self, index: int) -> float:
        return math.sqrt(self.covariance[index, index])

    def error_of(self, function: Callable[[Floats], Floats]) -> Floats:
        """Return the standard errors of some functions of the parameters."""
        free, steps = self.free, 1e-3 * np.sqrt(self.covariance.diagonal()) + 1e-300
        moved = np.array([function(values) for values in self.values + np.diag(steps)[free]])
        jacobian = (moved - function(self.values)).T / steps[free]
        errors: Floats = np.sqrt(np.vecdot(jacobian @ self.covariance[free][:, free], jacobian))
        return errors

    def try_terms(self, jacobians: Floats) -> tuple[Floats, Floats]:
        """Predict, to first order, what adding terms to the model would do.

        Return the fall in the sum of squares, and the step in the old and the new parameters.
        The Jacobians of several alternatives may be stacked, to get a result for each.
        """
        count, (*stack, added, _) = len(self.free), jacobians.shape
        normal = np.empty((*stack, count + added, count + added))
        normal[..., :count, :count] = self.normal
        normal[..., count:, :count] = mixed = _products(jacobians, self.jacobian)
        normal[..., :count, count:] = mixed.mT
        normal[..., count:, count:] = _products(jacobians, jacobians)
        gradient = np.empty((*stack, count + added))
        gradient[..., :count], gradient[..., count:] = self._gradient, jacobians @ self.residuals
        step = np.vecdot(_inverse(normal), gradient[..., None, :])
        return np.vecdot(step, gradient), step

    @cached_property
    def _gradient(self) -> Floats:
        return self.jacobian @ self.residuals

    def justifies(self, gain: float | Floats, terms: int) -> bool:
        """Tell whether this fall in the sum of squares pays for so many terms, by the BIC."""
        count = len(self.residuals)
        return (
            -count * math.log(max(1 - float(gain) / self.sum_of_squares, 1e-12))
            > terms * math.log(count) + 4
        )


def solve(
    model: Model, start: Floats, free: Sequence[int], stride: int = 1, steps: int = 30
) -> Solution:
    """Fit the `free` parameters, until a step would move them by a small share of their errors."""
    free, values, damping = list(free), np.array(start, float), 0.0
    residuals, jacobian = model(values, free)
    normal, sum_of_squares = _products(jacobian, jacobian), residuals @ residuals
    if not math.isfinite(sum_of_squares + normal.trace()):
        raise ArithmeticError("the model cannot be evaluated at its start")
    for _ in range(steps):
        gradient = jacobian @ residuals
        step = _inverse(normal, damping) @ gradient
        if step @ gradient <= 0.003 * sum_of_squares / len(residuals):
            break
        trial = values.copy()
        trial[free] += step
        new_residuals, new_jacobian = model(trial, free)
        if (new_sum := new_residuals @ new_residuals) < sum_of_squares and math.isfinite(
            (new_normal := _products(new_jacobian, new_jacobian)).trace()
        ):
            values, residuals, jacobian, normal = trial, new_residuals, new_jacobian, new_normal
            sum_of_squares, damping = new_sum, damping / 10
        elif step @ gradient <= 0.3 * sum_of_squares / len(residuals):
            break
        else:
            damping = max(10 * damping, 1e-3)
    return Solution(values, free, residuals, jacobian, normal, stride)


def finite_differences(
    predict: Callable[[Floats], Floats], data: Floats, step: float = 1e-6
) -> Model:
    """Make a model from a function whose parameters are all of a size near 1."""

    def model(values: Floats, wanted: Sequence[int]) -> tuple[Floats, Floats]:
        centre, shifts = predict(values), step * np.eye(len(values))[list(wanted)]
        return data - centre, np.array(
            [predict(values + shift) - centre for shift in shifts]
        ) / step

    return model


def linear_fit(
    columns: Sequence[Floats], data: Floats, errors: Floats | float
) -> tuple[Floats, Floats]:
    """Return a linear fit and its covariance, widened if the data scatters beyond its errors."""
    rows = np.array(columns) / errors
    covariance = _inverse(rows @ rows.T)
    values = covariance @ (rows @ (data / errors))
    residuals = data / errors - values @ rows
    return values, covariance * max(1, residuals @ residuals / max(1, len(data) - len(rows)))


def median(values: Floats) -> float:
    """Return the upper median, at a fifth of NumPy's cost for a short array."""
    (ordered := values.copy()).partition(middle := len(values) // 2)
    return float(ordered[middle])


def _products(rows: Floats, others: Floats) -> Floats:
    """Return `rows @ others.T`. For a few long rows, dot products are twice as fast as that."""
    products: Floats = np.vecdot(rows[..., None, :], others[..., None, :, :])
    return products


def _inverse(normal: Floats, damping: float = 0.0) -> Floats:
    """Invert a normal matrix. A direction that the data does not fix gets a huge variance."""
    size = np.sqrt(normal.diagonal(0, -2, -1)) + 1e-150
    scaled = normal / (scale := size[..., None] * size[..., None, :])
    scaled.reshape(-1, (count := size.shape[-1]) ** 2)[:, :: count + 1] += damping + _SINGULAR
    inverse: Floats = np.linalg.inv(scaled) / scale
    return inverse
