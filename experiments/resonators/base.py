"""The parameters and base classes that the resonator experiments share."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, InstanceOf

from labctl import (
    Advanced,
    BiasVolts,
    ChamberKelvin,
    ChamberPascals,
    DriveHertz,
    DriveVolts,
    Experiment,
    InputError,
    Plot,
    Recording,
    Result,
    Set,
    Step,
)
from labctl.core.units import format_quantity
from labctl.devices.beam.setup import BeamSetup
from labctl.fitting.decay import DecayFit
from labctl.fitting.resonance_search import Measured, ResonanceSearch, range_around
from labctl.fitting.sweep import SweepFit
from labctl.readers import Table, read_table

UsualPressure = Annotated[
    ChamberPascals | None, Field(gt=0, description="Default: the set-up's usual pressure.")
]
HeldTemperature = Annotated[
    ChamberKelvin | None,
    Advanced,
    Field(gt=0, description="Default: the one set by hand, or else the heater stays off."),
]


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
        return self.search.outlook(*self.span)

    def largest_staged_drive(self) -> float:
        return self.vac or self.setup.limits.drive / 5

    def measure_resonance(
        self, recording: Recording, q_error: float, duffing_error: float = math.inf
    ) -> Measured:
        """Find the resonance, and measure it to these relative errors."""
        found = self.search.find(recording, *self.span)
        return self.search.measure(recording, found, q_error, duffing_error)

    @property
    def beam(self) -> BeamSetup:
        return self.setup_as(BeamSetup)

    @property
    def search(self) -> ResonanceSearch:
        volts = self.largest_staged_drive()
        return ResonanceSearch(self.beam, volts, may_widen=not (self.start or self.stop))

    @property
    def span(self) -> tuple[float, float]:
        low, high = range_around(self.beam, 0.01)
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


class FromFile(Experiment):
    file: Path
    """A table in any format that labctl reads, such as text, a spreadsheet, MATLAB or HDF5."""
    columns: str = ""
    """Which column is what, where the file does not say, as in frequency=1:GHz,x=2,y=3."""
    part: Annotated[str | None, Advanced] = None
    """The sheet, group or array, in a file that has several."""
    decimal: Annotated[Literal["point", "comma"] | None, Advanced] = None
    """For a text in which 1,234 could mean either."""

    def read(self) -> Table:
        return read_table(self.file, self.part, self.decimal)

    @contextmanager
    def naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.file}: {error}") from None


class FitResult(Result):
    """A result whose reported fields are the attributes of a fit with the same names."""

    fit: InstanceOf[SweepFit] | InstanceOf[DecayFit]
    response_unit: tuple[str] = ("V",)

    @classmethod
    def of(cls, fit: SweepFit | DecayFit, **others: Any) -> Self:
        reported = {name: getattr(fit, name) for name in cls.units().keys() - others.keys()}
        return cls(fit=fit, **reported, **others)

    def plots(self) -> Sequence[Plot]:
        return self.fit.plots(*self.response_unit)
