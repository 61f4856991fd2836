"""A sweep of the drive's amplitude at one frequency."""

import math
from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from labctl import (
    Advanced,
    Axis,
    BiasVolts,
    DriveHertz,
    DriveVolts,
    Experiment,
    Line,
    Play,
    Plot,
    Recording,
    Result,
    Row,
    Seconds,
    Set,
    Step,
    Volts,
    tone,
)
from labctl.core.arrays import Floats
from labctl.core.drives import decay_time
from labctl.core.units import Radians
from labctl.devices.beam.setup import BeamSetup
from labctl.fitting.sweep_features import find_hysteresis

from .base import HeldTemperature, UsualPressure

# In line widths. On the reference beam this is 189.5 kHz.
_DETUNING = 2.8
_DWELL = 8.0


class Level(Row):
    table: ClassVar[str] = "points"
    unit: int
    drive: Volts
    direction: str
    amplitude: Volts
    phase: Radians


class Hysteresis(Result):
    jump_up: Volts = math.nan
    """The drive at which the response jumps up."""
    jump_down: Volts = math.nan
    warnings: list[str] = Field(default_factory=list)

    drive: np.ndarray
    response: np.ndarray

    def plots(self) -> Sequence[Plot]:
        turn, axis = len(self.drive) // 2, Axis("Drive", "V", (0, float(self.drive.max())))
        ways = {"Up": slice(turn), "Down": slice(turn, None)}

        def lines(values: Floats) -> list[Line]:
            return [
                Line(self.drive[: len(values)][way], values[way], name)
                for name, way in ways.items()
            ]

        return [
            Plot("Amplitude", lines(np.abs(self.response)), axis, Axis("Response", "V")),
            Plot(
                "Phase",
                lines(np.degrees(np.unwrap(np.angle(self.response)))),
                axis,
                Axis("Phase", "deg"),
            ),
        ]


class AmplitudeSweep(Experiment):
    """Raise the drive and lower it again at one frequency, and find the two jumps.

    There is hysteresis only on the side to which the peak bends: above the resonance for a beam
    that hardens.
    """

    tables = (Level,)

    frequency: DriveHertz | None = Field(None, gt=0)
    """Default: 2.8 line widths above the set-up's resonance."""
    vac: DriveVolts = Field(1.5, ge=1e-6)
    """The largest drive."""
    points: int = Field(151, ge=2, le=100_000)
    """Amplitudes in each direction."""
    vdc: BiasVolts = 30
    """The bias on both electrodes."""
    dwell: Annotated[Seconds | None, Advanced] = Field(None, ge=1e-3, le=600)
    """Time at each amplitude. Default: 8 decay times at the set-up's Q."""
    pressure: UsualPressure = None
    temperature: HeldTemperature = None

    def plan(self) -> Iterator[Step]:
        beam = self.setup_as(BeamSetup)
        frequency = self.frequency or beam.resonance * (1 + _DETUNING / beam.q)
        dwell = self.dwell or max(_DWELL * decay_time(beam.resonance, beam.q), 5e-3)
        yield Set(
            pressure=self.pressure or beam.pressure, temperature=self.temperature, bias=self.vdc
        )
        for n, volts in enumerate(self._drives.tolist()):
            yield Play(tone(frequency, volts, dwell), continues=n > 0)

    def analyse(self, recording: Recording) -> Iterator[Hysteresis | Level]:
        drive = self._drives
        response, creep = np.empty((2, len(drive)), complex)
        for n, unit in enumerate(recording):
            response[n] = z = unit.envelope.after(unit.duration * 2 / 3).values.mean()
            middle = unit.envelope.between(unit.duration / 3, unit.duration * 2 / 3)
            creep[n] = z - middle.values.mean()
            direction = "up" if n < self.points else "down"
            yield Level(
                unit=n, drive=drive[n], direction=direction, amplitude=abs(z), phase=np.angle(z)
            )
            yield Hysteresis(drive=drive, response=response[: n + 1])
        up, down, warnings = find_hysteresis(drive, response, creep)
        yield Hysteresis(
            jump_up=up, jump_down=down, warnings=warnings, drive=drive, response=response
        )

    @property
    def _drives(self) -> Floats:
        up = np.linspace(0, self.vac, self.points + 1)[1:]
        return np.concatenate([up, up[::-1]])
