"""Levenberg-Marquardt on a model's own slopes, and errors that allow for a model's flaws.

SciPy's solvers spend most of a small fit in their own overhead, and do not give the slopes back
for terms that are not yet in the model.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labctl.core.arrays import Floats

# The correlation of neighbouring residuals below which they pass for noise.
WHITE = 0.25
_SINGULAR = 1e-12

Model = Callable[[Floats, Sequence[int]], tuple[Floats, Floats]]
"""From parameters and some of their indices, to data less model, and a row of slopes for each."""


@dataclass(frozen=True)
class Solution:
    """`stride` is 2 where real and imaginary residuals alternate."""

    values: Floats
    free: list[int]
    residuals: Floats
    slopes: Floats
    normal: Floats
    """The slopes' products with each other."""
    stride: int = 1

    @cached_property
    def power(self) -> float:
        return float(self.residuals @ self.residuals) + 1e-300

    @cached_property
    def likeness(self) -> float:
        left, n = self.residuals, self.stride
        return float(np.clip(left[n:] @ left[:-n] / self.power, 0, 0.99))

    @cached_property
    def covariance(self) -> Floats:
        """Of all parameters. It takes the larger of the plain estimate and the sandwich's."""
        count, spare = len(self.residuals), max(1, len(self.residuals) - len(self.free))
        inverse = _inverse(self.normal)
        pulls = inverse @ self.slopes
        pulls *= self.residuals
        plain, sandwich = inverse * (self.power / spare), np.vecdot(pulls, pulls) * (count / spare)
        widening = np.sqrt(np.maximum(1, sandwich / (plain.diagonal() + 1e-300)))
        # Where neighbouring residuals agree, as on a model's flaw, there are fewer real points.
        widening *= math.sqrt((1 + self.likeness) / (1 - self.likeness))
        covariance = np.zeros((len(self.values),) * 2)
        covariance[np.ix_(self.free, self.free)] = plain * np.outer(widening, widening)
        return covariance

    def error(self, index: int) -> float:
        return math.sqrt(self.covariance[index, index])

    def error_of(self, function: Callable[[Floats], Floats]) -> Floats:
        """The standard errors of some functions of the parameters."""
        free, steps = self.free, 1e-3 * np.sqrt(self.covariance.diagonal()) + 1e-300
        moved = np.array([function(values) for values in self.values + np.diag(steps)[free]])
        slopes = (moved - function(self.values)).T / steps[free]
        errors: Floats = np.sqrt(np.vecdot(slopes @ self.covariance[free][:, free], slopes))
        return errors

    def with_more(self, slopes: Floats) -> tuple[float, Floats]:
        """To first order, the power that further terms would remove, and the step in all terms."""
        count, mixed = len(self.free), slopes @ self.slopes.T
        normal = np.empty((count + len(slopes),) * 2)
        normal[:count, :count], normal[:count, count:] = self.normal, mixed.T
        normal[count:, :count], normal[count:, count:] = mixed, slopes @ slopes.T
        pull = np.concatenate([self.slopes @ self.residuals, slopes @ self.residuals])
        step = _inverse(normal) @ pull
        return float(step @ pull), step

    def is_worth(self, gain: float, terms: int) -> bool:
        """Whether removing this much power justifies so many terms, by the Bayesian criterion."""
        count = len(self.residuals)
        return -count * math.log(max(1 - gain / self.power, 1e-12)) > terms * math.log(count) + 4


def solve(
    model: Model, start: Floats, free: Sequence[int], stride: int = 1, steps: int = 30
) -> Solution:
    """It ends once a step would move the parameters by a small share of their errors."""
    free, values, damping = list(free), np.array(start, float), 0.0
    residuals, slopes = model(values, free)
    normal, power = slopes @ slopes.T, residuals @ residuals
    if not math.isfinite(power + normal.trace()):
        raise ArithmeticError("the model cannot be evaluated at its start")
    for _ in range(steps):
        pull = slopes @ residuals
        step = _inverse(normal, damping) @ pull
        if step @ pull <= 0.003 * power / len(residuals):
            break
        trial = values.copy()
        trial[free] += step
        left, new_slopes = model(trial, free)
        if left @ left < power and math.isfinite((new_normal := new_slopes @ new_slopes.T).trace()):
            values, residuals, slopes, normal = trial, left, new_slopes, new_normal
            power, damping = left @ left, damping / 10
        elif step @ pull <= 0.3 * power / len(residuals):
            break
        else:
            damping = max(10 * damping, 1e-3)
    return Solution(values, free, residuals, slopes, normal, stride)


def differences(predict: Callable[[Floats], Floats], data: Floats, step: float = 1e-6) -> Model:
    """The model of a function whose parameters are all of a size near 1."""

    def model(values: Floats, wanted: Sequence[int]) -> tuple[Floats, Floats]:
        centre, nudges = predict(values), step * np.eye(len(values))[list(wanted)]
        return data - centre, np.array(
            [predict(values + nudge) - centre for nudge in nudges]
        ) / step

    return model


def fit_line(
    columns: Sequence[Floats], data: Floats, errors: Floats | float
) -> tuple[Floats, Floats]:
    """A linear fit and its covariance, widened if the data scatters by more than its errors."""
    rows = np.array(columns) / errors
    covariance = _inverse(rows @ rows.T)
    values = covariance @ (rows @ (data / errors))
    left = data / errors - values @ rows
    return values, covariance * max(1, left @ left / max(1, len(data) - len(rows)))


def median(values: Floats) -> float:
    """The upper one of two, at a fifth of NumPy's cost for a short array."""
    return float(np.partition(values, middle := len(values) // 2)[middle])


def _inverse(normal: Floats, damping: float = 0.0) -> Floats:
    """A direction that the data does not fix gets a huge variance, and no error."""
    size = np.sqrt(normal.diagonal()) + 1e-150
    scaled = normal / (scale := size[:, np.newaxis] * size)
    scaled.flat[:: len(size) + 1] += damping + _SINGULAR
    inverse: Floats = np.linalg.inv(scaled) / scale
    return inverse
