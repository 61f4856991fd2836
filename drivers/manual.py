"""Back ends that ask the operator to turn the knob or read the dial."""

import cmath
import math
from functools import partial
from typing import Any

from labctl.bench import Backend, Channel, Station
from labctl.core.recorded import TEXT_BYTES, Part
from labctl.core.steps import SHORT
from labctl.core.units import format_quantity, parse_quantity, with_its_unit


class Manual(Backend):
    by_hand = True
    # What the operator must do to make it safe, once it has been switched on.
    _to_undo = ""

    def identity(self) -> str:
        return "By hand"

    def make_safe(self) -> None:
        if self._to_undo:
            self.station.operator.instruct(self._to_undo)
            self._to_undo = ""

    def _read(self, what: str, unit: str, example: str) -> float:
        """A unit is required: a gauge that shows mbar would otherwise be read as Pa."""
        question = f"Type {what} with its unit, such as {example}."
        complaint = ""
        while True:
            reply = self.station.operator.ask(complaint + question, wants_reply=True).strip()
            try:
                if not math.isfinite(value := parse_quantity(reply, unit)):
                    raise ValueError("that is too large")
                if unit:
                    with_its_unit(reply)
            except ValueError as error:
                complaint = f"Sorry, {error}. "
            else:
                return value


class ManualBias(Manual):
    _volts = math.nan

    def voltage(self) -> float:
        """The last value confirmed, or NaN when nobody knows."""
        return self._volts

    def set_voltage(self, volts: float) -> None:
        self._to_undo = "Turn the bias slowly down to 0 V and switch it off."
        self.station.operator.ask(f"Turn the bias slowly to {format_quantity(volts, 'V')}.")
        self._volts = volts
        if volts == 0:
            self._to_undo = ""

    def make_safe(self) -> None:
        super().make_safe()
        self._volts = math.nan


class ManualGenerator(Manual):
    def set_sine(self, frequency: float, amplitude: float) -> None:
        self._to_undo = "Switch the function generator's output off."
        self.station.operator.ask(
            f"Set the generator to a sine of {format_quantity(frequency, 'Hz', digits=9)}, "
            f"{format_quantity(amplitude, 'V')} peak, with its output on."
        )


class ManualLockIn(Manual):
    def set_settling_time(self, seconds: float) -> None:
        self.station.operator.ask(
            f"Set the lock-in's filter to settle within {format_quantity(seconds, 's', digits=2)}."
        )

    def response(self, frequency: float) -> complex:
        rms = self._read("the lock-in's R (rms, as it shows it)", "V", "12.5 mV")
        return cmath.rect(math.sqrt(2) * rms, self._read("its phase", "rad", "-90 deg"))


class ManualGauge(Manual):
    def pressure(self) -> float:
        return self._read("the pressure", "Pa", "1.2 mbar")


class ManualValve(ManualGauge):
    def set_pressure(self, pascals: float) -> None:
        wanted = f"{format_quantity(pascals, 'Pa')} ({pascals / 100:.4g} mbar)"
        self.station.operator.ask(f"Bring the pressure to {wanted} and let it settle.")


class ManualHeater(Manual):
    def temperature(self) -> float:
        return self._read("the temperature", "K", "25 degC")

    def set_temperature(self, kelvin: float) -> None:
        self._to_undo = "Switch the heater off."
        wanted = f"{kelvin:.2f} K ({kelvin - 273.15:.2f} degC)"
        self.station.operator.ask(f"Bring the temperature to {wanted} and let it settle.")


class ManualStage(Manual):
    _radians = math.nan

    def angle(self) -> float:
        """The last angle confirmed."""
        return self._radians

    def set_angle(self, radians: float) -> None:
        self.station.operator.ask(f"Turn the stage to {format_quantity(radians, 'rad')}.")
        self._radians = radians

    def come_to_rest(self) -> None:
        pass


class ManualHandler(Manual):
    def load(self, index: int) -> Part:
        if index == SHORT:
            self.station.operator.ask("Take the part out, and short the readout's input.")
            return Part("")
        question = f"Put part {index + 1} in the socket. Type its identifier, if it has one."
        complaint = ""
        while True:
            reply = self.station.operator.ask(complaint + question, wants_reply=True).strip()
            if len(reply.encode(errors="replace")) <= TEXT_BYTES and reply.isprintable():
                return Part(reply)
            complaint = f"Sorry, an identifier is at most {TEXT_BYTES} plain characters. "


class ManualChannels(Manual):
    """Any instrument that the bench file adds. It has the methods that its channels name."""

    def __init__(self, station: Station, options: Any) -> None:
        super().__init__(station, options)
        self._switched_on: dict[str, str] = {}
        for channel in station.channels:
            example = format_quantity(1, channel.unit)
            setattr(
                self, channel.get, partial(self._read, f"the {channel.name}", channel.unit, example)
            )
            if channel.set:
                setattr(self, channel.set, partial(self._set, channel))

    def make_safe(self) -> None:
        while self._switched_on:
            self.station.operator.instruct(self._switched_on.popitem()[1])

    def _set(self, channel: Channel, value: float) -> None:
        def sentence(level: float) -> str:
            return f"Bring the {channel.name} slowly to {format_quantity(level, channel.unit)}."

        self._switched_on[channel.name] = sentence(safe := (channel.safe or 0) / channel.gain)
        self.station.operator.ask(sentence(value))
        if value == safe:
            del self._switched_on[channel.name]
