"""A set-up is a device with its wiring and its limits."""

import math
import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    TypeAdapter,
    field_validator,
    model_validator,
)

from labctl.core.parameters import Declared
from labctl.core.units import Fraction, Hertz, Kelvin, Number, Pascals, Seconds, Unit, Volts
from labctl.devices.accelerometer.model import Accelerometer, BenchErrors, Tolerances
from labctl.devices.beam.model import Beam


def _is_a_gain(gain: float) -> float:
    if not 1e-6 <= abs(gain) <= 1e9:
        raise ValueError(f"{gain:g} is no gain: use 1 where there is no amplifier")
    return gain


def _is_a_channel(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z]+\d{1,3}", name):
        raise ValueError(f"write a channel such as ao0 or ai1, without the card, not {name!r}")
    return name.lower()


Gain = Annotated[Number, AfterValidator(_is_a_gain)]
Channel = Annotated[str, AfterValidator(_is_a_channel)]
_Listed = BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
_WIDEST_INPUT = 10.0


class Limits(Declared):
    """At the device, after any amplifier."""

    drive: Volts = Field(gt=0, le=1000)
    """The largest amplitude or level on any drive output."""
    bias: Volts = Field(ge=0, le=10_000)
    """The largest bias of either sign."""
    bias_slew: Annotated[float, Unit("V/s")] = Field(20, ge=0.01)
    total: Volts | None = Field(None, gt=0)
    """The largest sum of bias and drive. By default, that of their limits."""
    travel: Fraction | None = Field(None, gt=0, lt=1)
    """As a share of the gap. By default, safely short of the device's pull-in."""
    response: Volts | None = Field(None, gt=0)
    """The response at which a run trips."""
    pressure: tuple[Pascals, Pascals] = (0.01, 110e3)
    temperature: tuple[Kelvin, Kelvin] = (273.15, 353.15)

    @field_validator("pressure", "temperature")
    @classmethod
    def _rises(cls, span: tuple[float, float]) -> tuple[float, float]:
        if not 0 < span[0] <= span[1]:
            raise ValueError('write [lowest, highest] with units, such as ["0 degC", "80 degC"]')
        return span


class Setup(Declared):
    """What all kinds of set-up state."""

    default_travel: ClassVar[float]
    device: str
    limits: Limits
    outputs: tuple[Channel, ...]
    """The DAQ's outputs, one for each driven electrode."""
    input: Channel = "ai0"
    extra_inputs: Annotated[tuple[Channel, ...], _Listed] = Field((), max_length=31)
    """Recorded beside it, in volts at the DAQ's terminals."""
    input_range: Volts = Field(10, gt=0)
    """At the DAQ's terminals."""
    loopback: Channel | None = None
    """A spare input, wired to the first output behind its amplifier."""
    loopback_gain: Gain = 1
    """From the device's electrode to that input: a divider's ratio."""
    drive_gain: Gain = 1
    """From the DAQ's outputs to the device. Negative for an amplifier that inverts."""
    generator_gain: Gain = 1
    bias_gain: Gain = 1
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

    @model_validator(mode="after")
    def _channels_differ(self) -> Self:
        channels = [*self.outputs, self.input, self.loopback]
        if len(set(channels)) < len(channels):
            raise ValueError("outputs, input and loopback must be different channels")
        if len({self.input, *self.extra_inputs}) <= len(self.extra_inputs):
            raise ValueError("input and extra_inputs must be different channels")
        if self.loopback and self.limits.drive * abs(self.loopback_gain) > _WIDEST_INPUT:
            raise ValueError(
                f"the drive could put more than {_WIDEST_INPUT:g} V on the loopback input: "
                "add a divider, and state its ratio as loopback_gain"
            )
        return self

    @property
    def input_gain(self) -> float:
        """What the input's volts are divided by before they are recorded."""
        return 1.0

    @property
    def travel_limit(self) -> float:
        return self.limits.travel or self.default_travel

    @property
    def known_travel(self) -> float:
        """Beyond it, the model is an extrapolation."""
        return math.inf

    @property
    def trip_level(self) -> float:
        """In volts of response."""
        return self.limits.response or math.inf

    @property
    def delay_samples(self) -> float:
        return 1.0 if self.delay is None else self.delay * self.sample_rate


class BeamSetup(Setup):
    default_travel = 0.8
    device: Literal["beam"]
    outputs: Annotated[tuple[Channel], _Listed] = ("ao0",)
    readout_gain: Gain = 1
    """From the device to the input of the DAQ or the lock-in."""
    sample_rate: Hertz = Field(2e6, ge=1e3, le=10e6)
    travel_gain: Volts | None = Field(None, gt=0)
    """The response to a travel of one gap, once that has been calibrated."""
    feedthrough: Fraction = Field(0, ge=0)
    """The share of the drive that reaches the readout directly, and that a trip allows for."""
    offset: Volts = 0
    """The readout's steady level while the device rests, from which a trip measures."""
    twin: str | None = None
    """A run of `identify`, from which the model and the nominal values follow."""
    twin_travel: Fraction | None = Field(None, gt=0)
    resonance: Hertz = Field(gt=0)
    """Nominal, at the usual bias. Experiments take their defaults from it."""
    q: Number = Field(gt=0)
    """Nominal, at the usual pressure."""
    model: Beam = Beam()

    @property
    def input_gain(self) -> float:
        return self.readout_gain

    @property
    def known_travel(self) -> float:
        return self.twin_travel or math.inf

    @property
    def travel_is_guessed(self) -> bool:
        """A twin knows the response. Only a calibration or the geometry makes travel of that."""
        return bool(self.twin) and not (self.travel_gain or "gap" in self.model.model_fields_set)

    @property
    def trip_level(self) -> float:
        return min(super().trip_level, self.travel_limit * (self.travel_gain or math.inf))


class Calibration(Declared):
    """What a run of `calibrate-readout` found."""

    errors: BenchErrors
    tolerances: Tolerances
    noise: Volts = Field(gt=0)
    hum: Volts = Field(ge=0)


class AccelerometerSetup(Setup):
    default_travel = 0.3
    device: Literal["accelerometer"]
    outputs: tuple[Channel, Channel] = ("ao0", "ao1")
    sample_rate: Hertz = Field(125e3, ge=1e3, le=10e6)
    readout_gain: Annotated[float, Unit("V/fF")] = Field(0.1, gt=0)
    readout_noise: Volts = Field(0.01, gt=0)
    """Root mean square of one sample. The extractor's intervals rest on it."""
    readout_hum: Volts = Field(0.001, ge=0)
    """Root mean square of the noise that is slower than a segment, as mains hum is."""
    tolerances: Tolerances = Tolerances()
    calibration: Calibration | None = None
    """A bench file names its run."""
    model: Accelerometer = Accelerometer()

    @property
    def readout(self) -> Calibration:
        """As well as it is known."""
        return self.calibration or Calibration(
            errors=BenchErrors(),
            tolerances=self.tolerances,
            noise=self.readout_noise,
            hum=self.readout_hum,
        )


def _device_in_lower_case(table: object) -> object:
    if isinstance(table, dict) and isinstance(table.get("device"), str):
        return table | {"device": table["device"].lower()}
    return table


AnySetup = Annotated[
    BeamSetup | AccelerometerSetup,
    Field(discriminator="device"),
    BeforeValidator(_device_in_lower_case),
]


def parse_setup(values: dict[str, Any]) -> Setup:
    """From what `model_dump` gave."""
    return TypeAdapter[Setup](AnySetup).validate_python(values)
