"""Fits the spring softening of a biased beam, and calibrates its travel from that."""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from labctl.core.results import Result, Row
from labctl.core.units import Hertz, Unit, Volts

from .least_squares import linear_fit


class AtBias(Row):
    table: ClassVar[str] = "points"
    bias: Volts
    f0: Hertz
    f0_error: Hertz
    q: float
    q_error: float
    gain: float
    gain_error: float


class SofteningFit(Result):
    natural_frequency: Hertz = math.nan
    """Without bias."""
    natural_frequency_error: Hertz = math.nan
    softening: Annotated[float, Unit("1/V^2")] = math.nan
    """f0^2 = natural_frequency^2 (1 - softening V^2)."""
    softening_error: Annotated[float, Unit("1/V^2")] = math.nan
    pull_in_bias: Volts = math.nan
    """Where f0 would reach zero. Unequal gaps make it lower."""
    pull_in_bias_error: Volts = math.nan
    travel_gain: Volts = math.nan
    """The response to a travel of one gap, for the set-up's key of that name."""
    travel_gain_error: Volts = math.nan
    sensitivity: Annotated[float, Unit("V/m")] = math.nan
    sensitivity_error: Annotated[float, Unit("V/m")] = math.nan
    warnings: list[str] = Field(default_factory=list)


def squared_f0(rows: Sequence[AtBias], bias: float) -> float:
    """Extrapolate f0^2 to another bias."""
    line = np.polyfit([row.bias**2 for row in rows], [row.f0**2 for row in rows], 1)
    return float(np.polyval(line, bias**2))


def fit_softening(rows: Sequence[AtBias], gap: float = math.nan) -> SofteningFit:
    """Fit three biases or more, for a beam between two like electrodes that is driven on one."""
    bias, f0, f0_error, q, q_error, gain, gain_error = np.array(
        [list(row.model_dump().values()) for row in rows]
    ).T
    (square, fall), covariance = linear_fit(
        [np.ones(len(f0)), -(bias**2)], f0**2, 2 * f0 * f0_error
    )
    natural, softening = math.sqrt(square), fall / square
    relative_error = math.sqrt(covariance[1, 1]) / abs(fall)
    found = {
        "natural_frequency": natural,
        "natural_frequency_error": math.sqrt(covariance[0, 0]) / (2 * natural),
        "softening": softening,
        "softening_error": relative_error * abs(softening),
    }
    if not (softening > 0 and relative_error < 0.2):
        warning = "f0 does not clearly fall with the bias, so the travel cannot be calibrated."
        return SofteningFit(**found, warnings=[warning])
    # The softening gives the electrodes' force, and so the travel at resonance for each volt.
    gains = gain / (q * softening * np.abs(bias) / 2 * (natural / f0) ** 2)
    errors = gains * np.hypot(gain_error / gain, q_error / q)
    (travel_gain,), variance = linear_fit([np.ones(len(gains))], gains, errors)
    error, warnings = math.sqrt(variance[0, 0]), []
    if np.ptp(gains) > max(0.05 * travel_gain, 6 * errors.max()):
        warnings.append(
            "The response to a given travel changes with the bias, as a motional "
            "current's does. travel_gain is that at the last bias."
        )
        travel_gain, error = gains[-1], errors[-1]
    error = math.hypot(error, travel_gain * relative_error)
    return SofteningFit(
        **found,
        pull_in_bias=softening**-0.5,
        pull_in_bias_error=softening**-0.5 * relative_error / 2,
        travel_gain=travel_gain,
        travel_gain_error=error,
        sensitivity=travel_gain / gap,
        sensitivity_error=error / gap,
        warnings=warnings,
    )
