"""A set-up is a device with its wiring and its limits."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, cast

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from labctl.core.parameters import Advanced, Declared
from labctl.core.plugins import load_plugin
from labctl.core.units import Fraction, Hertz, Kelvin, Number, Pascals, Seconds, Unit, Volts


def _is_a_gain(gain: float) -> float:
    if not 1e-6 <= abs(gain) <= 1e9:
        raise ValueError(f"{gain:g} is no gain: use 1 where there is no amplifier")
    return gain


def _is_a_terminal(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z]+\d{1,3}", name):
        raise ValueError(f"write a channel such as ao0 or ai1, without the card, not {name!r}")
    return name.lower()


def _constants_of_its_device(table: object, info: ValidationInfo) -> Declared:
    constants: type[Declared] = load_plugin("devices", info.data["device"]).Constants
    return constants.model_validate(table)


_OF_ITS_DEVICE = PlainValidator(_constants_of_its_device)
Gain = Annotated[Number, AfterValidator(_is_a_gain)]
Terminal = Annotated[str, AfterValidator(_is_a_terminal)]
OneOrMany = BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
_WIDEST_INPUT = 10.0
FREE_ON_RESUME = {"limits", "pressure_tolerance", "temperature_tolerance", "simulation", "channels"}
"""A run may go on under other limits, but not on other wiring."""


class Limits(Declared):
    """These limits hold at the device, behind any amplifier."""

    drive: Volts = Field(gt=0, le=1000)
    """The largest amplitude or level on any drive output."""
    bias: Volts = Field(ge=0, le=10_000)
    """The largest bias of either sign."""
    bias_slew: Annotated[float, Unit("V/s")] = Field(20, ge=0.01)
    total: Volts | None = Field(None, gt=0)
    """The largest sum of bias and drive. By default, that of their limits."""
    travel: Fraction | None = Field(None, gt=0, lt=1)
    """The largest travel, as a share of the gap. The default is safely short of pull-in."""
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
    """The keys that every set-up has. A kind of device may add its own in a subclass."""

    default_travel: ClassVar[float] = 0.8
    device: str
    limits: Limits
    outputs: Annotated[tuple[Terminal, ...], OneOrMany] = Field(("ao0",), min_length=1)
    """The DAQ's outputs, one for each driven electrode."""
    input: Terminal = "ai0"
    extra_inputs: Annotated[tuple[Terminal, ...], OneOrMany] = Field((), max_length=31)
    """More inputs to record, in volts at the DAQ's terminals."""
    input_range: Volts = Field(10, gt=0)
    """The input's range at the DAQ's terminals."""
    loopback: Terminal | None = None
    """A spare input, wired to the first output behind its amplifier."""
    loopback_gain: Gain = 1
    """The gain from the device's electrode to that input, such as a divider's ratio."""
    drive_gain: Gain = 1
    """The gain from the DAQ's outputs to the device. It is negative if the amplifier inverts."""
    generator_gain: Gain = 1
    bias_gain: Gain = 1
    readout_gain: Gain = 1
    """The gain from the device to the input of the DAQ or the lock-in."""
    travel_gain: Volts | None = Field(None, gt=0)
    """The response to a travel of one gap, once that has been calibrated."""
    feedthrough: Fraction = Field(0, ge=0)
    """The share of the drive that reaches the readout directly, and that a trip allows for."""
    offset: Volts = 0
    """The readout's steady level while the device rests, from which a trip measures."""
    sample_rate: Hertz = Field(2e6, ge=1e3, le=10e6)
    delay: Seconds | None = Field(None, ge=0, le=1e-3)
    """The delay from the device to the DAQ's input. The default is one sample."""
    pressure: Pascals | None = Field(None, gt=0)
    """The usual working pressure."""
    pressure_tolerance: Fraction = Field(0.005, gt=0, lt=1)
    temperature_tolerance: Number = Field(0.05, gt=0)
    """The tolerance in kelvin."""
    simulation: dict[str, Any] = Field(default_factory=dict)
    """Only the simulator reads these keys."""
    model: Annotated[SerializeAsAny[Declared], _OF_ITS_DEVICE] = cast(Declared, {})
    """The device's constants."""
    channels: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """A copy of the bench file's `channels`, so that a run's file holds all that a replay needs."""

    @model_validator(mode="after")
    def _terminals_differ(self) -> Self:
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

    def with_usual(self, conditions: Mapping[str, float]) -> Self:
        """Return the set-up in which these are the conditions that experiments go to by default."""
        usual = {name: value for name, value in conditions.items() if name == "pressure"}
        return self.model_copy(update=usual) if usual else self

    @property
    def input_gain(self) -> float:
        """The input's volts are divided by this before they are recorded."""
        return self.readout_gain

    @property
    def travel_limit(self) -> float:
        return self.limits.travel or self.default_travel

    @property
    def known_travel(self) -> float:
        """The travel beyond which the model is an extrapolation."""
        return math.inf

    @property
    def travel_is_guessed(self) -> bool:
        return False

    @property
    def has_own_model(self) -> bool:
        """Whether `model` describes the lab's device, and not merely labctl's example of it."""
        return True

    @property
    def trip_level(self) -> float:
        """The response in volts at which a run trips."""
        by_travel = self.travel_limit * (self.travel_gain or math.inf)
        return min(self.limits.response or math.inf, by_travel)

    @property
    def delay_samples(self) -> float:
        return 1.0 if self.delay is None else self.delay * self.sample_rate

    @property
    def usual_frequency(self) -> float | None:
        """The frequency of a tone for which the user gives none."""
        return None


class KnownDevice(Declared):
    """The options of a run that say what an earlier run has learned of its device."""

    nominal_f0: Annotated[Hertz | None, Advanced] = Field(None, ge=1, le=1e9)
    """The beam's resonance, from which defaults follow. Default: the set-up's, or the twin's."""
    nominal_q: Annotated[Number | None, Advanced] = Field(None, ge=0.1, le=1e10)
    """Its Q at the set-up's usual pressure."""
    twin: Annotated[Path | None, Advanced] = None
    """A run of identify on this beam. The pull-in guard asks it too."""
