"""A stepped frequency sweep of a resonator."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from labctl import (
    Advanced,
    BiasVolts,
    DriveHertz,
    DriveVolts,
    Experiment,
    Fraction,
    Hertz,
    Recording,
    Row,
    Seconds,
    Set,
    Step,
    Unit,
    Volts,
    Wait,
)
from labctl.bench.acquirers.acquirer import Acquirer, Route, find_acquirer
from labctl.core.arrays import Complexes, Floats
from labctl.core.drives import decay_time
from labctl.core.units import Radians, format_quantity, round_significant
from labctl.devices.beam.setup import BeamSetup
from labctl.fitting.resonance_search import NoResonance, ResonanceSearch, range_around
from labctl.fitting.sweep import SweepFit
from labctl.fitting.sweep_curve import SweepCurve, fit_sweep_curve

from .base import FitResult, HeldTemperature, UsualPressure, checked_range

# In units of the amplitude's decay time, Q / (pi f0).
_DWELL = 8.0
_SHORTEST_SETTLED_DWELL = 4.0
# In line widths: away from the bend, and along it.
_BEHIND, _AHEAD = 3, 7
_COARSEST_STEP = 0.5


class Point(Row):
    table: ClassVar[str] = "points"
    unit: int
    frequency: Hertz
    direction: str
    amplitude: Volts
    phase: Radians
    x: Volts
    y: Volts


class SweepResult(FitResult):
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
    q_flank: float = math.nan
    """From the flank without a jump alone."""
    q_half_power: float = math.nan
    """From the width at -3 dB."""
    other_modes: list[dict[str, float]] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)


class _Path(NamedTuple):
    frequency: Floats
    """In the order played."""
    dwell: float


class Sweep(Experiment):
    """Sweep the frequency up and down, and fit f0 and Q.

    A few short chirps first find the resonance and its Q, which set the range and the dwell. Driven
    hard, the beam shows hysteresis: it jumps between two branches, at one frequency on the way up
    and another on the way down.
    """

    has_stages = True
    tables = (Point,)

    start: DriveHertz | None = Field(None, gt=0)
    """The lowest frequency. Default: a few line widths below the resonance."""
    stop: DriveHertz | None = Field(None, gt=0)
    """The highest. In a range too wide for its points, the sweep closes in on the resonance."""
    points: int = Field(401, ge=2, le=100_000)
    """Frequencies in each direction."""
    vac: DriveVolts = Field(0.5, ge=1e-6)
    """The drive's peak amplitude."""
    vdc: BiasVolts = 30
    """The bias on both electrodes."""
    direction: Literal["up", "down", "both"] = "both"
    """Both goes up, lets the device come to rest, and goes down."""
    dwell: Annotated[Seconds | None, Advanced] = Field(None, ge=1e-3, le=600)
    """Time at each frequency. Default: 8 decay times. With a dwell, there is no search first."""
    pressure: UsualPressure = None
    temperature: HeldTemperature = None
    route: Annotated[Route, Advanced] = "daq"
    """The signal path: the DAQ, the function generator with the lock-in, or one of your own."""
    average: Annotated[Fraction, Advanced] = Field(0.33, ge=0.01, le=1)
    """The share of each dwell, at its end, over which the DAQ's envelope is averaged."""

    def plan(self) -> Iterator[Step]:
        yield Set(
            pressure=self.pressure or self.setup.pressure,
            temperature=self.temperature,
            bias=self.vdc,
        )

    def outlook(self) -> Iterator[Step]:
        if self._searches:
            yield from self._search.outlook(*self._search_range)
        yield from self._steps(self._path(self._beam.resonance, self._beam.q))

    def largest_staged_drive(self) -> float:
        return self.vac

    def analyse(self, recording: Recording) -> Iterator[SweepResult | Point]:
        path = self._choose_path(recording)
        frequency, response, clipped = path.frequency, np.empty(len(path.frequency), complex), False
        for n, unit in enumerate(recording.stage(lambda: self._steps(path), last=True)):
            envelope = unit.envelope
            settled = envelope.after(min(path.dwell * (1 - self.average), envelope.time[-1]))
            response[n] = z = complex(settled.values.mean())
            clipped |= unit.clipped
            yield Point(
                unit=unit.number,
                frequency=frequency[n],
                direction="up" if self.direction != "down" and n < self.points else "down",
                amplitude=abs(z),
                phase=np.angle(z),
                x=z.real,
                y=z.imag,
            )
            yield SweepResult(fit=SweepFit.from_curve(SweepCurve(), frequency, response[: n + 1]))
        yield self._fitted(path, response, clipped)

    def _choose_path(self, recording: Recording) -> _Path:
        if self._searches:
            with suppress(NoResonance):
                found = self._search.find(recording, *self._search_range)
                found = self._search.measure(recording, found, q_error=0.02, duffing_error=0.3).fit
                shows = abs(found.duffing) > 2 * found.duffing_error
                bend = shows * found.duffing * abs(found.gain * self.vac) ** 2
                f0, q, bend = map(round_significant, (found.f0, found.q, bend), (8, 3, 2))
                path = self._path(f0, q, bend)
                span = " to ".join(format_quantity(end(path.frequency), "Hz") for end in (min, max))
                dwell = format_quantity(path.dwell, "s", 3)
                recording.say(
                    f"Found Q = {format_quantity(found.q, '', 3)} near "
                    f"{format_quantity(found.f0, 'Hz')}. "
                    f"Sweeping {span}, {dwell} a point."
                )
                return path
        return self._path(self._beam.resonance, self._beam.q, may_zoom=False)

    def _path(self, f0: float, q: float, bend: float = 0, may_zoom: bool = True) -> _Path:
        """`bend` is how far the drive would shift the peak, in hertz."""
        lower_branch_ends = 1.5 * (abs(bend) * q / (2 * f0)) ** (1 / 3)
        ahead = max(_AHEAD, 2 * lower_branch_ends)
        below, above = (ahead, _BEHIND) if bend < 0 else (_BEHIND, ahead)
        near = max(f0 - below * f0 / q, f0 / 2), min(f0 + above * f0 / q, 2 * f0)
        start, stop = checked_range(self.start or near[0], self.stop or near[1])
        coarse = (
            stop - start > max(_COARSEST_STEP * (self.points - 1), 2 * (_BEHIND + ahead)) * f0 / q
        )
        if may_zoom and self._searches and coarse and start < f0 < stop:
            start, stop = max(start, near[0]), min(stop, near[1])
        up = np.linspace(start, stop, self.points)
        frequency = np.concatenate(
            {"up": [up], "down": [up[::-1]], "both": [up, up[::-1]]}[self.direction]
        )
        return _Path(frequency, self.dwell or max(_DWELL * decay_time(f0, q), 5e-3))

    def _steps(self, path: _Path) -> Iterator[Step]:
        acquirer = self._acquirer
        for n, frequency in enumerate(path.frequency.tolist()):
            # From rest, the way down starts on the lower branch even if the way up never left.
            if n % self.points == 0:
                yield Wait(2 * path.dwell)
            yield acquirer.tone(frequency, self.vac, path.dwell, continues=n % self.points > 0)

    def _fitted(self, path: _Path, response: Complexes, clipped: bool) -> SweepResult:
        fit = fit_sweep_curve(path.frequency, response, electrodes=True)
        decay = decay_time(fit.f0, fit.q)
        if clipped:
            fit = SweepCurve(problem="No fit: the input clipped.")
        elif path.dwell < _SHORTEST_SETTLED_DWELL * decay:
            needed = format_quantity(_DWELL * decay, "s", digits=2)
            fit = SweepCurve(problem=f"No fit: the points had not settled. Set dwell to {needed}.")
        result = SweepResult.of(SweepFit.from_curve(fit, path.frequency, response))
        outward = self.direction != ("down" if fit.duffing > 0 else "up")
        if outward and not math.isnan(result.jump_up) and math.isnan(result.jump_down):
            result.warnings.append(
                "The sweep ended on the upper branch. Widen it to see the jump down."
            )
        return result

    @property
    def _beam(self) -> BeamSetup:
        return self.setup_as(BeamSetup)

    @property
    def _acquirer(self) -> Acquirer:
        return find_acquirer(self.route, self.setup)

    @property
    def _searches(self) -> bool:
        return self._acquirer.records_transients and self.dwell is None

    @property
    def _search(self) -> ResonanceSearch:
        return ResonanceSearch(self._beam, self.vac)

    @property
    def _search_range(self) -> tuple[float, float]:
        low, high = range_around(self._beam, 0.03)
        return checked_range(self.start or low, self.stop or high)
