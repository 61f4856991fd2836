"""Fits 1 / Q = 1 / intrinsic_q + (p / damping_pressure) / (1 + p / viscous_pressure)."""

import math
from typing import NamedTuple

import numpy as np

from labctl.core.arrays import Floats

from .least_squares import finite_differences, linear_fit, solve


class GasDamping(NamedTuple):
    """The constants of the fit. Those that the data does not show are NaN."""

    intrinsic_q: float
    intrinsic_q_error: float
    damping_pressure: float
    damping_pressure_error: float
    viscous_pressure: float
    viscous_pressure_error: float

    def q(self, pressure: Floats) -> Floats:
        own, gas, knee = np.nan_to_num(1 / np.array(self[::2]))
        return np.asarray(1 / (own + gas * pressure / (1 + knee * pressure)))


def fit_gas_damping(
    pressure: Floats, q: Floats, q_error: Floats, pressure_error: float
) -> GasDamping:
    """`pressure_error` is relative. The last term is kept only if the data needs it."""
    p, errors = pressure / pressure.max(), np.hypot(q_error / q, pressure_error / 2) / q
    line, covariance = linear_fit([np.ones(len(p)), p], 1 / q, errors)
    values, spread = np.append(line, 0), np.append(np.sqrt(np.diag(covariance)), math.inf)
    scale = np.array([1 / q.max(), 1 / q.min(), 1])
    if len(p) > 4:

        def curve(scaled: Floats) -> Floats:
            own, gas, knee = scaled * scale
            return np.asarray((own + gas * p / (1 + knee * p)) / errors)

        bent = solve(
            finite_differences(curve, 1 / (q * errors)), values / scale, range(3), steps=100
        )
        if bent.values[2] > max(4 * bent.error(2), 4 * pressure_error):
            values, spread = bent.values * scale, np.sqrt(np.diag(bent.covariance)) * scale
    found = []
    for value, error, unit in zip(values, spread, (1, pressure.max(), pressure.max()), strict=True):
        found += [unit / value, unit * error / value**2] if value > 3 * error else [math.nan] * 2
    return GasDamping(*found)
