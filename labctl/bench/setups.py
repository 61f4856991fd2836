"""A set-up is a device with its wiring and its limits."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from labctl.core.declared import Declared
from labctl.core.units import Fraction, Hertz, Kelvin, Number, Pascals, Seconds, Unit, Volts
from labctl.physics import Accelerometer, Beam


class Limits(Declared):
    drive: Volts = Field(gt=0, le=10)
    """The largest amplitude or level on any drive output."""
    bias: Volts = Field(ge=0)
    """The largest bias of either sign."""
    bias_slew: Annotated[float, Unit("V/s")] = Field(20, ge=0.01)
    pressure: tuple[Pascals, Pascals] = (0.01, 110e3)
    temperature: tuple[Kelvin, Kelvin] = (273.15, 353.15)

    @model_validator(mode="after")
    def _ranges_rise(self) -> Self:
        if not all(0 < low <= high for low, high in (self.pressure, self.temperature)):
            raise ValueError("a range is [lowest, highest], both above zero")
        return self


class Setup(Declared):
    """What all kinds of set-up state."""

    outputs: ClassVar[int]
    device: str
    limits: Limits
    sample_rate: Hertz = Field(ge=1e3, le=10e6)
    delay: Seconds | None = Field(None, ge=0, le=1e-3)
    """From the device to the DAQ's input. By default one sample, as a DAQ's own is."""
    pressure: Pascals | None = Field(None, gt=0)
    """The usual working pressure."""
    pressure_tolerance: Fraction = Field(0.005, gt=0, lt=1)
    temperature_tolerance: Number = Field(0.05, gt=0)
    """In kelvin."""
    simulation: dict[str, Any] = Field(default_factory=dict)
    """Read by the simulator alone."""

    @property
    def delay_samples(self) -> float:
        return 1.0 if self.delay is None else self.delay * self.sample_rate


class BeamSetup(Setup):
    outputs = 1
    device: Literal["beam"]
    sample_rate: Hertz = Field(2e6, ge=1e3, le=10e6)
    resonance: Hertz = Field(gt=0)
    """Nominal, at the usual bias. Experiments take their defaults from it."""
    q: Number = Field(gt=0)
    """Nominal, at the usual pressure."""
    model: Beam = Beam()


class AccelerometerSetup(Setup):
    outputs = 2
    device: Literal["accelerometer"]
    sample_rate: Hertz = Field(125e3, ge=1e3, le=10e6)
    readout_gain: Annotated[float, Unit("V/fF")] = Field(0.1, gt=0)
    readout_noise: Volts = Field(0.01, gt=0)
    """Root mean square of one sample. The extractor's intervals rest on it."""
    model: Accelerometer = Accelerometer()


def _device_in_lower_case(table: object) -> object:
    if isinstance(table, dict) and isinstance(table.get("device"), str):
        return table | {"device": table["device"].lower()}
    return table


AnySetup = Annotated[
    BeamSetup | AccelerometerSetup,
    Field(discriminator="device"),
    BeforeValidator(_device_in_lower_case),
]
