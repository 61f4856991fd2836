"""A stepped frequency sweep of a resonator."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, InstanceOf

from labctl import (
    Axis,
    BiasVolts,
    ChamberPascals,
    DriveHertz,
    DriveVolts,
    Experiment,
    Fraction,
    Hertz,
    InputError,
    Line,
    Measure,
    Play,
    Plot,
    Recording,
    Result,
    Row,
    Seconds,
    Set,
    Step,
    Unit,
    Volts,
    Wait,
    tone,
)
from labctl.bench import BeamSetup
from labctl.core.arrays import Complexes, Flags, Floats
from labctl.core.units import Radians, format_quantity
from labctl.fitting import DuffingFit, find_jumps, fit_duffing

# In units of the amplitude's decay time, Q / (pi f0).
_DWELL = 8.0
_SHORTEST_SETTLED_DWELL = 4.0


class Point(Row):
    table: ClassVar[str] = "points"
    unit: int
    frequency: Hertz
    direction: str
    amplitude: Volts
    phase: Radians
    x: Volts
    y: Volts


class SweepResult(Result):
    f0: Hertz = math.nan
    """The small-signal resonance."""
    f0_error: Hertz = math.nan
    q: float = math.nan
    """f0 over the small-signal line width."""
    q_error: float = math.nan
    duffing: Annotated[float, Unit("Hz/V^2")] = math.nan
    """The backbone's shift for each squared volt of response."""
    duffing_error: Annotated[float, Unit("Hz/V^2")] = math.nan
    jump_up: Hertz = math.nan
    """Where the amplitude jumps up."""
    jump_down: Hertz = math.nan
    """Where the amplitude jumps down."""
    warnings: list[str] = Field(default_factory=list)

    frequency: np.ndarray
    rising: np.ndarray
    response: np.ndarray
    fit: InstanceOf[DuffingFit] = DuffingFit()

    def plots(self) -> Sequence[Plot]:
        span = float(self.frequency.min()), float(self.frequency.max())
        axis, measured = Axis("Frequency", "Hz", span), len(self.response)
        frequency, rising = self.frequency[:measured], self.rising[:measured]
        curves = [
            ("Up", frequency[rising], self.response[rising]),
            ("Down", frequency[~rising], self.response[~rising]),
        ]
        if self.fit.curve:
            curves.append(("Duffing fit", *self.fit.curve.trace(1.02 * self.fit.highest)))
        amplitudes = [Line(f, np.abs(z), name, guide="fit" in name) for name, f, z in curves]
        # Wrapped about the mean phase, so that the curve does not break in its middle.
        middle = np.angle(self.response.sum())
        phases = [
            Line(f, np.degrees(np.angle(z * np.exp(-1j * middle)) + middle), guide="fit" in name)
            for name, f, z in curves
        ]
        return [
            Plot("Amplitude", amplitudes, axis, Axis("Response", "V")),
            Plot("Phase", phases, axis, Axis("Phase", "deg")),
        ]


class Sweep(Experiment):
    """Sweep the frequency up and down, and fit f0 and Q.

    Driven hard, the beam shows hysteresis: it jumps between two branches, at one frequency on
    the way up and another on the way down.
    """

    tables = (Point,)

    start: DriveHertz | None = Field(None, gt=0)
    """The lowest frequency. Default: 3 line widths below the set-up's resonance."""
    stop: DriveHertz | None = Field(None, gt=0)
    """The highest frequency. Default: 7 line widths above the set-up's resonance."""
    points: int = Field(401, ge=2, le=100_000)
    """Frequencies in each direction."""
    vac: DriveVolts = Field(0.5, ge=1e-6)
    """The drive's peak amplitude."""
    vdc: BiasVolts = 30
    """The bias on both electrodes."""
    direction: Literal["up", "down", "both"] = "both"
    """Both goes up, lets the device come to rest, and goes down."""
    dwell: Seconds | None = Field(None, ge=1e-3, le=600)
    """Time at each frequency. Default: 8 decay times at the set-up's Q."""
    pressure: ChamberPascals | None = Field(None, gt=0)
    """Default: the set-up's usual pressure."""
    route: Literal["daq", "lock-in"] = "daq"
    """Drive and read with the DAQ, or with the function generator and the lock-in."""
    average: Fraction = Field(0.33, ge=0.01, le=1)
    """The share of each dwell, at its end, over which the DAQ's envelope is averaged."""

    def plan(self) -> Iterator[Step]:
        frequencies, _ = self._path
        yield Set(pressure=self.pressure or self.setup.pressure, bias=self.vdc)
        for n, frequency in enumerate(frequencies.tolist()):
            # From rest, the way down starts on the lower branch even if the way up never left.
            if n == self.points:
                yield Wait(2 * self._dwell)
            continues = n % self.points > 0
            if self.route == "daq":
                yield Play(tone(frequency, self.vac, self._dwell), continues)
            else:
                yield Measure(frequency, self.vac, self._dwell, continues)

    def analyse(self, recording: Recording) -> Iterator[SweepResult | Point]:
        frequency, rising = self._path
        response = np.empty(len(frequency), complex)
        clipped = False
        for unit in recording:
            n = unit.number
            envelope = unit.envelope
            settled = envelope.after(min(self._dwell * (1 - self.average), envelope.time[-1]))
            response[n] = z = complex(settled.values.mean())
            clipped |= unit.clipped
            yield Point(
                unit=n,
                frequency=frequency[n],
                direction="up" if rising[n] else "down",
                amplitude=abs(z),
                phase=np.angle(z),
                x=z.real,
                y=z.imag,
            )
            yield SweepResult(frequency=frequency, rising=rising, response=response[: n + 1])
        yield self._fitted(frequency, rising, response, clipped)

    def _fitted(
        self, frequency: Floats, rising: Flags, response: Complexes, clipped: bool
    ) -> SweepResult:
        fit = fit_duffing(frequency, response)
        decay_time = fit.q / (math.pi * fit.f0)
        if clipped:
            fit = DuffingFit(problem="No fit: the input clipped.")
        elif self._dwell < _SHORTEST_SETTLED_DWELL * decay_time:
            needed = format_quantity(_DWELL * decay_time, "s", digits=2)
            fit = DuffingFit(problem=f"No fit: the points had not settled. Set dwell to {needed}.")
        jump_up, jump_down = find_jumps(frequency, response, fit)
        warnings = [fit.problem] if fit.problem else []
        outward = rising.any() if fit.duffing > 0 else not rising.all()
        if outward and not math.isnan(jump_up) and math.isnan(jump_down):
            warnings.append("The sweep ended on the upper branch. Widen it to see the jump down.")
        return SweepResult(
            f0=fit.f0,
            f0_error=fit.f0_error,
            q=fit.q,
            q_error=fit.q_error,
            duffing=fit.duffing,
            duffing_error=fit.duffing_error,
            jump_up=jump_up,
            jump_down=jump_down,
            warnings=warnings,
            frequency=frequency,
            rising=rising,
            response=response,
            fit=fit,
        )

    @property
    def _beam(self) -> BeamSetup:
        return self.setup_as(BeamSetup)

    @cached_property
    def _path(self) -> tuple[Floats, Flags]:
        """Every frequency in the order played, and whether the sweep is rising there."""
        width = self._beam.resonance / self._beam.q
        start = self.start or max(self._beam.resonance - 3 * width, self._beam.resonance / 2)
        stop = self.stop or min(self._beam.resonance + 7 * width, self._beam.resonance * 2)
        if not start < stop:
            start_text, stop_text = format_quantity(start, "Hz"), format_quantity(stop, "Hz")
            raise InputError(fields={"stop": f"{stop_text} must be above start, {start_text}"})
        up = np.linspace(start, stop, self.points)
        legs = {"up": [True], "down": [False], "both": [True, False]}[self.direction]
        frequency = np.concatenate([up if rising else up[::-1] for rising in legs])
        return frequency, np.repeat(legs, self.points)

    @cached_property
    def _dwell(self) -> float:
        return self.dwell or max(_DWELL * self._beam.q / (math.pi * self._beam.resonance), 5e-3)
