"""What the experiments that first find their resonance share."""

from collections.abc import Iterator

from pydantic import Field

from labctl import (
    BiasVolts,
    DriveHertz,
    DriveVolts,
    Experiment,
    InputError,
    Set,
    Step,
)
from labctl.core.units import format_quantity
from labctl.devices.beam.setup import BeamSetup

from .conditions import HeldTemperature, UsualPressure
from .probing import Prober, around


def checked_range(start: float, stop: float) -> tuple[float, float]:
    if not start < stop:
        start_text, stop_text = format_quantity(start, "Hz"), format_quantity(stop, "Hz")
        raise InputError(fields={"stop": f"{stop_text} must be above start, {start_text}"})
    return start, stop


class Searching(Experiment):
    has_stages = True

    start: DriveHertz | None = Field(None, gt=0)
    """The lowest frequency at which to look. Default: 1% below the set-up's resonance."""
    stop: DriveHertz | None = Field(None, gt=0)
    """The highest. Default: 1% above it."""
    vac: DriveVolts | None = Field(None, ge=1e-6)
    """The largest drive to use. Default: a fifth of the set-up's limit."""
    temperature: HeldTemperature = None

    def outlook(self) -> Iterator[Step]:
        return self.prober.outlook(*self.span)

    def largest_staged_drive(self) -> float:
        return self.vac or self.setup.limits.drive / 5

    @property
    def beam(self) -> BeamSetup:
        return self.setup_as(BeamSetup)

    @property
    def prober(self) -> Prober:
        volts = self.largest_staged_drive()
        return Prober(self.beam, volts, may_widen=not (self.start or self.stop))

    @property
    def span(self) -> tuple[float, float]:
        low, high = around(self.beam, 0.01)
        return checked_range(self.start or low, self.stop or high)


class AtOnePoint(Searching):
    vdc: BiasVolts = 30
    """The bias on both electrodes."""
    pressure: UsualPressure = None

    def plan(self) -> Iterator[Step]:
        yield Set(
            pressure=self.pressure or self.setup.pressure,
            temperature=self.temperature,
            bias=self.vdc,
        )
