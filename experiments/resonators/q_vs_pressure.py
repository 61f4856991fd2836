"""Q against the chamber's pressure, with a fit of the gas damping."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import ClassVar

import numpy as np
from pydantic import Field

from labctl import (
    Axis,
    BiasVolts,
    ChamberPascals,
    Hertz,
    InputError,
    Line,
    Pascals,
    Plot,
    Points,
    Recording,
    Result,
    Row,
    Set,
    Step,
)
from labctl.fitting.gas_damping import GasDamping, fit_gas_damping

from .base import Searching


class AtPressure(Row):
    table: ClassVar[str] = "points"
    pressure: Pascals
    f0: Hertz
    f0_error: Hertz
    q: float
    q_error: float


class Damping(Result):
    intrinsic_q: float = math.nan
    """Without gas."""
    intrinsic_q_error: float = math.nan
    damping_pressure: Pascals = math.nan
    """1 / Q = 1 / intrinsic_q + pressure / damping_pressure, while the gas is rarefied."""
    damping_pressure_error: Pascals = math.nan
    viscous_pressure: Pascals = math.nan
    """Where the gas's damping has fallen to half of that line, if the data shows it."""
    viscous_pressure_error: Pascals = math.nan
    warnings: list[str] = Field(default_factory=list)

    rows: tuple[AtPressure, ...]
    fit: GasDamping | None = None

    def plots(self) -> Sequence[Plot]:
        pressure, q, f0 = (
            np.array([getattr(row, name) for row in self.rows]) for name in ("pressure", "q", "f0")
        )
        fine, axis = (
            np.geomspace(pressure.min(), pressure.max(), 100),
            Axis("Pressure", "Pa", log=True),
        )
        curve = Line(fine, self.fit.q(fine) if self.fit else np.nan * fine, "Fit", guide=True)
        return [
            Plot("Q", [Points(pressure, q, "Measured"), curve], axis, Axis("Q", log=True)),
            Plot("Resonance", [Points(pressure, f0)], axis, Axis("f0", "Hz")),
        ]


class QVsPressure(Searching):
    """Measure Q over a range of pressures, and fit the gas damping and the intrinsic Q."""

    tables = (AtPressure,)

    pressure_from: ChamberPascals = Field(1000, gt=0)
    """The first pressure."""
    pressure_to: ChamberPascals = Field(10, gt=0)
    """The last pressure."""
    points: int = Field(9, ge=3, le=1000)
    """Pressures, in even ratios."""
    vdc: BiasVolts = 30
    """The bias on both electrodes."""

    @classmethod
    def command_name(cls) -> str:
        return "q-vs-pressure"

    def plan(self) -> Iterator[Step]:
        if self.pressure_from == self.pressure_to:
            raise InputError(fields={"pressure_to": "must differ from pressure_from"})
        yield Set(pressure=self.pressure_from, temperature=self.temperature, bias=self.vdc)

    def outlook(self) -> Iterator[Step]:
        for pressure in np.geomspace(self.pressure_from, self.pressure_to, self.points).tolist():
            yield Set(pressure=pressure)
            yield from super().outlook()

    def analyse(self, recording: Recording) -> Iterator[Damping | AtPressure]:
        rows: list[AtPressure] = []
        pressures = np.geomspace(self.pressure_from, self.pressure_to, self.points)
        for pressure in pressures.tolist():
            recording.stage(partial(list, [Set(pressure=pressure)]))
            found = self.measure_resonance(recording, q_error=0.003).fit
            rows.append(
                AtPressure(
                    pressure=pressure,
                    f0=found.f0,
                    f0_error=found.f0_error,
                    q=found.q,
                    q_error=found.q_error,
                )
            )
            yield rows[-1]
            yield Damping(rows=tuple(rows))
        q, errors = np.array([(row.q, row.q_error) for row in rows]).T
        fit = fit_gas_damping(pressures, q, errors, self.setup.pressure_tolerance)
        hidden = (
            "The gas rules at every pressure, so the intrinsic Q does not show. Pump further down."
        )
        yield Damping(
            **fit._asdict(),
            warnings=[hidden] * math.isnan(fit.intrinsic_q),
            rows=tuple(rows),
            fit=fit,
        )
