"""A bias source and a generator whose commands the bench file gives."""

import math
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from labctl.core.units import Hertz, Volts, format_quantity

from .links import Link, VisaBackend

_LONGEST_ERROR_QUEUE = 50
_PER_PEAK_VOLT = {"Vpp": 2.0, "Vrms": math.sqrt(0.5), "Vpeak": 1.0}


def _holds(placeholder: str) -> AfterValidator:
    def check(command: str) -> str:
        if re.findall(r"\{.*?\}|[{}?]", command) != ([placeholder] if placeholder else []):
            raise ValueError(f"must be a command with {placeholder or 'no {value}'} and no query")
        return command

    return AfterValidator(check)


_Line = Annotated[str, StringConstraints(pattern=r"^[ -~]{1,200}$")]
Command = Annotated[_Line, _holds("")]
Setter = Annotated[_Line, _holds("{value}")]
Query = Annotated[str, StringConstraints(pattern=r"^[ -:<-~]{1,100}\?[ -:<-~]{0,50}$")]


def _meaning(answer: str) -> str | float:
    """Normalise an answer, so that 0, +0.0E+00 and OFF are the same."""
    word = answer.strip(" \"'").upper()
    try:
        return float({"OFF": "0", "ON": "1"}.get(word, word))
    except ValueError:
        return word


class _GenericScpi(VisaBackend):
    """Each command is a message of its own, since not every model takes chains."""

    class Options(VisaBackend.Options):
        model: _Line
        """Text that the answer to *IDN? must hold."""
        setup: tuple[Command, ...] = Field((), max_length=50)
        """These commands are sent each time before the output is switched on."""
        expect: dict[Query, _Line] = Field({}, max_length=50)
        """Queries, each with the answer that it must give after `setup`."""
        output_on: Command = "OUTP ON"
        output_off: Command = "OUTP OFF"
        get_output: Query = "OUTP?"
        get_error: Query | Literal[""] = "SYST:ERR?"
        """The query for errors. It is empty for a model without an error queue."""

    _switched_on = False

    def open_link(self) -> Link:
        self.title, self.model = self.options.model, re.escape(self.options.model)
        return super().open_link()

    def connect(self) -> None:
        super().connect()
        self._errors()

    def make_safe(self) -> None:
        self._switched_on = False
        self.link.send(self.options.output_off)
        if self._is_on():
            raise self.failure(f"its output stays on after {self.options.output_off}")
        self._errors()

    def _is_on(self) -> bool:
        reply = self.link.ask(self.options.get_output).upper()
        return reply == "ON" or (reply != "OFF" and bool(self.link.number(reply)))

    def _errors(self) -> list[str]:
        errors: list[str] = []
        while self.options.get_error and len(errors) < _LONGEST_ERROR_QUEUE:
            if re.match(
                r'"?\+?0+\b|"?no err', error := self.link.ask(self.options.get_error), re.I
            ):
                break
            errors.append(error)
        return errors

    def _command(self, *commands: str) -> None:
        for command in commands:
            with self.link.lock:
                self.link.send(command)
                if errors := self._errors():
                    raise self.failure(f"{command} gave the error {errors[0]}")

    def _set(self, name: str, value: float, tolerance: float) -> None:
        with self.link.lock:
            self._command(getattr(self.options, f"set_{name}").replace("{value}", f"{value:.12g}"))
            self.confirm(
                name, self.link.ask(getattr(self.options, f"get_{name}")), value, tolerance
            )

    def _set_up(self, *then: str) -> None:
        self._command(*self.options.setup, *then)
        if self._is_on():
            self.make_safe()
            raise self.failure("a command in `setup` switches its output on")
        for query, wanted in self.options.expect.items():
            if _meaning(answer := self.link.ask(query)) != _meaning(wanted):
                raise self.failure(f"it answers {query} with {answer!r:.120}, not {wanted!r}")

    def _switch_on(self) -> None:
        self._command(self.options.output_on)
        self._switched_on = True
        if not self._is_on():
            raise self.failure(f"its output stays off after {self.options.output_on}")


class ScpiBias(_GenericScpi):
    class Options(_GenericScpi.Options):
        range: tuple[Volts, Volts]
        set_voltage: Setter = "VOLT {value}"
        get_voltage: Query = "VOLT?"
        resolution: Volts = Field(0.01, gt=0)

    def reach(self) -> dict[str, tuple[float, float]]:
        return {"bias": self.options.range}

    def settings(self) -> dict[str, object]:
        return {"output": self._is_on(), "voltage": self.voltage()}

    def live_output(self) -> str:
        return format_quantity(self.voltage(), "V") if self._is_on() else ""

    def fault(self) -> str:
        gone_off = self._switched_on and not self._is_on()
        return "the bias source's output has gone off" if gone_off else ""

    def voltage(self) -> float:
        return self.link.ask_number(self.options.get_voltage) if self._is_on() else 0.0

    def set_voltage(self, volts: float) -> None:
        if not (self._switched_on or self._is_on()):
            # Not read back yet: a query that measures may switch the output on.
            self._command(zero := self.options.set_voltage.replace("{value}", "0"))
            self._set_up(zero)
            self._switch_on()
        self._set("voltage", volts, self.options.resolution)


class ScpiGenerator(_GenericScpi):
    class Options(_GenericScpi.Options):
        set_shape: Command | Literal[""] = "FUNC SIN"
        set_load: Command | Literal[""] = "OUTP:LOAD INF"
        """Left at 50 ohm, a generator gives an electrode twice the amplitude."""
        set_unit: Command | Literal[""] = "VOLT:UNIT VPP"
        amplitude_unit: Literal["Vpp", "Vrms", "Vpeak"] = "Vpp"
        amplitude_range: tuple[Volts, Volts]
        """The smallest and the largest amplitude, in peak volts."""
        highest_frequency: Hertz = Field(gt=0)
        set_frequency: Setter = "FREQ {value}"
        get_frequency: Query = "FREQ?"
        set_amplitude: Setter = "VOLT {value}"
        get_amplitude: Query = "VOLT?"
        set_offset: Setter = "VOLT:OFFS {value}"
        get_offset: Query = "VOLT:OFFS?"

        @model_validator(mode="after")
        def _unit_is_consistent(self) -> Self:
            if len({"set_unit", "amplitude_unit"} & self.model_fields_set) == 1:
                raise ValueError("state set_unit and amplitude_unit together")
            return self

    def reach(self) -> dict[str, tuple[float, float]]:
        options = self.options
        return {"amplitude": options.amplitude_range, "frequency": (0, options.highest_frequency)}

    def settings(self) -> dict[str, object]:
        queries = {"frequency": self.options.get_frequency, "amplitude": self.options.get_amplitude}
        return {"output": self._is_on()} | {k: self.link.ask(v) for k, v in queries.items()}

    def live_output(self) -> str:
        return "its output" if self._is_on() else ""

    def set_sine(self, frequency: float, amplitude: float) -> None:
        low, high = self.options.amplitude_range
        if amplitude and not low <= amplitude <= high:
            raise self.failure(f"its amplitude reaches from {low:g} to {high:g}, not {amplitude:g}")
        if not (amplitude and self._switched_on):
            self._prepare()
        self._set("frequency", frequency, 1e-6 * frequency)
        if amplitude:
            volts = amplitude * _PER_PEAK_VOLT[self.options.amplitude_unit]
            self._set("amplitude", volts, 0.01 * volts)
            if not self._switched_on:
                self._switch_on()

    def _prepare(self) -> None:
        """It is turned right down before `setup`, in case that switches it on."""
        options = self.options
        scale = [command for command in (options.set_load, options.set_unit) if command]
        self.make_safe()
        self._command(*filter(None, [options.set_shape]), *scale)
        lowest = 2 * options.amplitude_range[0] * _PER_PEAK_VOLT[options.amplitude_unit]
        self._set("offset", 0, 0)
        self._set("amplitude", lowest, lowest / 2)
        self._set_up(*scale)
        self._set("offset", 0, 0)
