"""The resonance against the bias: spring softening, and with it a calibration of the travel."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from labctl import (
    Advanced,
    Axis,
    BiasVolts,
    InputError,
    Line,
    Metres,
    Plot,
    Points,
    Recording,
    Set,
    Step,
)
from labctl.core.units import format_quantity, round_significant
from labctl.fitting.resonance_search import NoResonance, range_around
from labctl.fitting.softening import AtBias, SofteningFit, fit_softening, squared_f0

from .base import Searching, UsualPressure

# The share of f0 by which it may stray from where the last points lead one to expect it.
_STRAY = 0.01
# Of the bias at which f0 would reach zero. Unequal gaps pull in before that.
_SAFE_SHARE = 0.7


class Softening(SofteningFit):
    rows: tuple[AtBias, ...]

    def plots(self) -> Sequence[Plot]:
        bias, f0, q = ([getattr(row, name) for row in self.rows] for name in ("bias", "f0", "q"))
        volts, axis = np.linspace(0, max(bias, key=abs), 100), Axis("Bias", "V")
        curve = Line(
            volts,
            self.natural_frequency * np.sqrt(1 - self.softening * volts**2),
            "Fit",
            guide=True,
        )
        return [
            Plot("Resonance", [Points(bias, f0, "Measured"), curve], axis, Axis("f0", "Hz")),
            Plot("Q", [Points(bias, q)], axis, Axis("Q")),
        ]


def _danger(rows: list[AtBias], lost: list[float], bias: float) -> str:
    """Say why this bias should not be tried, if there is a reason."""
    if rows and lost and abs(bias) > abs(lost[-1]) > max(abs(row.bias) for row in rows):
        return "the resonance was lost at the last bias, as it would be near pull-in"
    if len({abs(row.bias) for row in rows}) > 1 and squared_f0(rows, bias / _SAFE_SHARE) <= 0:
        return f"that is more than {_SAFE_SHARE:.0%} of the pull-in to which f0 is heading"
    if len(lost) > 1 and not rows:
        return "no resonance showed at the first two"
    return ""


class BiasSweep(Searching):
    """Measure f0 against the bias, for the spring softening and a calibration of the travel.

    The calibration holds for a beam between two like electrodes, with the same bias on both and the
    drive on one.
    """

    tables = (AtBias,)

    vdc_from: BiasVolts = 10
    """The first bias. The resonance must show there, within start and stop."""
    vdc: BiasVolts = 40
    """The last bias."""
    points: int = Field(7, ge=3, le=1000)
    """Biases, in even steps."""
    gap: Annotated[Metres | None, Advanced] = Field(None, ge=1e-10, le=0.1)
    """For the sensitivity in volts a metre.

    Default: that of the set-up's model, if it states one.
    """
    pressure: UsualPressure = None

    def plan(self) -> Iterator[Step]:
        if abs(self.vdc) == abs(self.vdc_from) and self.vdc * self.vdc_from >= 0:
            raise InputError(fields={"vdc": "must differ from vdc_from"})
        yield Set(
            pressure=self.pressure or self.setup.pressure,
            temperature=self.temperature,
            bias=self.vdc_from,
        )

    def outlook(self) -> Iterator[Step]:
        for bias in np.linspace(self.vdc_from, self.vdc, self.points).tolist():
            yield Set(bias=bias)
            yield from super().outlook()

    def analyse(self, recording: Recording) -> Iterator[Softening | AtBias]:
        rows: list[AtBias] = []
        lost: list[float] = []
        warnings = []
        for bias in np.linspace(self.vdc_from, self.vdc, self.points).tolist():
            if reason := _danger(rows, lost, bias):
                warnings.append(f"It stopped short of {format_quantity(bias, 'V', 4)}: {reason}.")
                break
            recording.stage(partial(list, [Set(bias=bias)]))
            try:
                found = self.search.find(recording, *self._expected_range(rows, bias))
                fit = self.search.measure(recording, found, q_error=0.005).fit
            except NoResonance:
                lost.append(bias)
                continue
            numbers = {
                name: getattr(fit, name)
                for name in ("f0", "f0_error", "q", "q_error", "gain_error")
            }
            rows.append(AtBias(bias=bias, gain=abs(fit.gain), **numbers))
            yield rows[-1]
            yield Softening(rows=tuple(rows))
        if len({abs(row.bias) for row in rows}) < 3:
            raise NoResonance(
                "the resonance showed at fewer than three biases. "
                + "".join(warnings or ["Widen the range, or raise vac."])
            )
        warnings += [f"No resonance showed at {format_quantity(v, 'V', 4)}." for v in lost]
        model = self.beam.model
        gap = self.gap or (model.gap if "gap" in model.model_fields_set else math.nan)
        fitted = fit_softening(rows, gap)
        fitted.warnings[:0] = warnings
        yield Softening(**dict(fitted), rows=tuple(rows))

    @property
    def span(self) -> tuple[float, float]:
        """The set-up's resonance is for its usual bias, which the first need not be."""
        low, high = range_around(self.beam, 0.03)
        return super().span if self.start and self.stop else (self.start or low, self.stop or high)

    def _expected_range(self, rows: list[AtBias], bias: float) -> tuple[float, float]:
        if len({abs(row.bias) for row in rows}) < 2:
            return self.span
        f0, reach = math.sqrt(squared_f0(rows, bias)), max(_STRAY, 3 / rows[-1].q)
        return round_significant(f0 * (1 - reach), 6), round_significant(f0 * (1 + reach), 6)
