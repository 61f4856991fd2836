"""A study of the set-up's beam from its full equation. It touches no instrument."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np
from pydantic import Field

from labctl import (
    Advanced,
    Axis,
    Experiment,
    Hertz,
    InputError,
    Line,
    Pascals,
    Plot,
    Points,
    Recording,
    Result,
    Row,
    Unit,
    Volts,
)
from labctl.core.drives import decay_time
from labctl.devices.beam.setup import BeamSetup

if TYPE_CHECKING:
    from labctl.devices.beam.orbits_and_chaos import Orbit

Rate = Annotated[float, Unit("1/s")]
# In decay times.
_SETTLING = 10
_FEWEST_SETTLING_CYCLES = 300
_MOST_CYCLES = 1e8
_SECTION_SHOWN = 40
_SCAN = 40


class AtDrive(Row):
    table: ClassVar[str] = "drives"
    vac: Volts
    peak_travel: float
    steady_travel: float
    lyapunov: Rate
    lyapunov_error: Rate


class DynamicsResult(Result):
    static_pull_in: Volts
    """The bias beyond which no equilibrium is stable."""
    dynamic_pull_in: Volts
    """The lowest drive found to pull in when it is switched on at once."""
    travel: float
    """The steady amplitude at `vac`, in gaps."""
    lyapunov: Rate
    """The largest exponent at `vac`. Above zero is chaos."""
    lyapunov_error: Rate
    chaos_margin: float
    """Minus that exponent over the beam's own decay rate: 1 for a plain resonance, 0 at the edge.
    """
    chaos_margin_error: float
    chaos_from: Volts
    """The lowest drive of the diagram that is chaotic."""
    warnings: list[str] = Field(default_factory=list)

    figures: tuple[Plot, ...]

    def plots(self) -> Sequence[Plot]:
        return self.figures


class Dynamics(Experiment):
    """Equilibria, pull-in, orbits and the largest Lyapunov exponent of the set-up's beam model.

    It touches no instrument, so its voltages are not held to the set-up's limits.
    """

    tables = (AtDrive,)

    vac: Volts = Field(5, ge=1e-6, le=1e4)
    """The drive for the portrait, the section and the exponent."""
    vdc: Volts = Field(30, ge=-900, le=900)
    """The bias on both electrodes."""
    frequency: Hertz | None = Field(None, ge=1, le=1e8)
    """Default: 0.19% above the set-up's resonance."""
    pressure: Pascals | None = Field(None, ge=1e-9, le=1e8)
    """Default: the set-up's usual pressure."""
    vac_to: Volts | None = Field(None, ge=1e-6, le=1e4)
    """The end of the bifurcation diagram. Default: the dynamic pull-in."""
    points: int = Field(80, ge=2, le=5000)
    """Drives in that diagram."""
    cycles: Annotated[int | None, Advanced] = Field(None, ge=80, le=1_000_000)
    """Of each orbit, after it has settled. Default: 24 decay times, from 2,000 to 100,000."""

    def needs_setup(self) -> bool:
        return True

    def analyse(self, recording: Recording) -> Iterator[DynamicsResult | AtDrive]:
        from labctl.devices.beam.orbits_and_chaos import orbit, static_pull_in

        setup = self.setup_as(BeamSetup)
        beam, pressure = setup.model, self.pressure or setup.pressure
        frequency, q = (
            self.frequency or setup.resonance * 189_500 / 189_146,
            beam.q(pressure) if pressure else setup.q,
        )
        decay = 1 / decay_time(beam.natural_frequency, q)
        settling = max(_FEWEST_SETTLING_CYCLES, math.ceil(_SETTLING * frequency / decay))
        cycles = self.cycles or int(np.clip(24 * frequency / decay, 2000, 100_000))
        swings = (settling + cycles) * max(1, beam.natural_frequency / frequency)
        if swings * (self.points + _SCAN) > _MOST_CYCLES:
            raise InputError(
                "this would take more than 100 million cycles: lower points, cycles or Q"
            )

        def at(vac: float, cycles: int = cycles) -> "Orbit":
            recording.check_cancelled()
            return orbit(beam, frequency, vac, self.vdc, q, settling, cycles)

        highest = static_pull_in(beam)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            pull_in = _lowest(lambda vac: at(vac, 8).peak == 1, 2 * highest)
            drives = np.linspace(
                0,
                self.vac_to or np.nan_to_num(0.999 * pull_in, nan=2 * self.vac) or self.vac,
                self.points + 1,
            )[1:]
            chosen, orbits = at(self.vac), list(pool.map(lambda v: _thinned(at(v)), drives))
        for vac, found in zip(drives, orbits, strict=True):
            yield AtDrive(
                vac=vac,
                peak_travel=found.peak,
                steady_travel=_travel(found),
                lyapunov=found.lyapunov,
                lyapunov_error=found.lyapunov_error,
            )
        chaotic = (
            vac
            for vac, found in zip(drives, orbits, strict=True)
            if found.lyapunov > 4 * found.lyapunov_error + 0.01 * decay
        )
        yield DynamicsResult(
            static_pull_in=highest,
            dynamic_pull_in=pull_in,
            travel=_travel(chosen),
            lyapunov=chosen.lyapunov,
            lyapunov_error=chosen.lyapunov_error,
            chaos_margin=-chosen.lyapunov / decay,
            chaos_margin_error=chosen.lyapunov_error / decay,
            chaos_from=next(chaotic, math.nan),
            warnings=["At this vac the beam pulls in."] * (chosen.peak == 1),
            figures=(self._equilibria(highest), *_figures(chosen, drives, orbits)),
        )

    def _equilibria(self, highest: float) -> Plot:
        from labctl.devices.beam.orbits_and_chaos import equilibria

        biases, series = np.linspace(0, 1.1 * highest, 200)[1:], []
        found = [equilibria(self.setup_as(BeamSetup).model, bias) for bias in biases]
        for n, name in enumerate(("Stable", "Unstable")):
            counts = [len(both[n]) for both in found]
            series.append(
                Points(np.repeat(biases, counts), np.concatenate([both[n] for both in found]), name)
            )
        return Plot("Equilibria", series, Axis("Bias", "V"), Axis("Travel / gap"))


def _travel(found: "Orbit") -> float:
    return float(np.abs(found.path[:, 0]).max()) if len(found.path) else math.nan


def _thinned(found: "Orbit") -> "Orbit":
    """Keep only what the diagram needs of an orbit."""
    farthest = np.argsort(np.abs(found.path[:, 0]))[-1:]
    return found._replace(path=found.path[farthest], section=found.section[-_SECTION_SHOWN:].copy())


def _lowest(pulls_in: Callable[[float], bool], highest: float) -> float:
    """Scan from below, since a stronger drive need not pull in where a weaker one does."""
    safe = 0.0
    for unsafe in np.geomspace(highest / 1000, highest, _SCAN).tolist():
        if pulls_in(unsafe):
            for _ in range(10):
                middle = (safe + unsafe) / 2
                safe, unsafe = (safe, middle) if pulls_in(middle) else (middle, unsafe)
            return float(unsafe)
        safe = unsafe
    return math.nan


def _figures(chosen: "Orbit", drives: np.ndarray, orbits: list["Orbit"]) -> Iterator[Plot]:
    travel, speed, drive = Axis("Travel / gap"), Axis("Speed"), Axis("Drive", "V")
    yield Plot("Phase portrait", [Line(*chosen.path.T)], travel, speed)
    reach = 1.1 * np.abs(chosen.path).max(initial=1e-9)
    yield Plot(
        "Poincaré section",
        [Points(*chosen.section[-5000:].T)],
        Axis(travel.label, span=(-reach, reach)),
        Axis(speed.label, span=(-reach, reach)),
    )
    sections = [found.section[:, 0] for found in orbits]
    yield Plot(
        "Bifurcation diagram",
        [Points(np.repeat(drives, list(map(len, sections))), np.concatenate(sections))],
        drive,
        travel,
    )
    exponents = Line(drives, [found.lyapunov for found in orbits])
    yield Plot(
        "Largest Lyapunov exponent",
        [exponents, Line(drives[[0, -1]], [0, 0], guide=True)],
        drive,
        Axis("Exponent", "1/s"),
    )
