"""Keithley 2400 SourceMeter as the bias source.

:MEAS?, :CONF and *RST are never sent: the first two switch the output on, and the last drops it.
"""

from typing import Annotated, Literal

from pydantic import Field

from labctl.core.units import Unit, format_quantity

from .links import ScpiBackend

_HIGHEST = 210.0
# It rounds any other ceiling down, and these are good to 5%.
_CEILINGS = (20, 40, 60, 80, 100, 120, 160)
_STEPS_IN_RANGE = 40_000
_COMPLIANCE_BITS = 1 << 3 | 1 << 16
_CEILING_BIT = 1 << 4
_FOUR_WIRE_BIT = 1 << 22
# Whatever the last user left, in the order in which it must be sent.
_SETTINGS: dict[str, str | float] = {
    # In 4-wire sense with open leads, the output rises to the end of its range.
    ":SYST:RSEN": 0,
    # In automatic ohms, the source refuses every change.
    ":SENS:RES:MODE": "MAN",
    ":SOUR:FUNC": "VOLT",
    ":SOUR:VOLT:MODE": "FIX",
    ":SOUR:VOLT": 0,
    ":SOUR:CLE:AUTO": 0,
    ":OUTP:SMOD": "ZERO",
    ":SYST:GUAR": "CABL",
    # With these, :READ? gives one reading, at once and as text.
    ":ARM:SOUR": "IMM",
    ":ARM:COUN": 1,
    ":TRIG:SOUR": "IMM",
    ":TRIG:COUN": 1,
    ":TRIG:DEL": 0,
    ":SOUR:DEL": 0,
    ":SENS:AVER:STAT": 0,
    ":FORM:DATA": "ASC",
}


class Keithley2400(ScpiBackend):
    class Options(ScpiBackend.Options):
        compliance: Annotated[float, Unit("A")] = Field(10e-6, ge=1e-9, le=0.1)
        terminals: Literal["front", "rear"] | None = None
        """The terminals that the device is wired to. By default the panel's choice is kept."""

    title = "Keithley 2400"
    model = r"KEITHLEY.*MODEL 2400"
    serial_terminator = "cr"
    _highest = _HIGHEST
    _switched_on = False
    # False for an output that was found on, whose settings cannot be changed without a glitch.
    _configured = False

    def reach(self) -> dict[str, tuple[float, float]]:
        return {"bias": (-_HIGHEST, _HIGHEST)}

    def settings(self) -> dict[str, object]:
        names = ("output", "function", "level", "range", "compliance", "terminals")
        queries = ":OUTP?;:SOUR:FUNC?;:SOUR:VOLT?;:SOUR:VOLT:RANG?;:SENS:CURR:PROT?;:ROUT:TERM?"
        return dict(zip(names, self.exchange(queries), strict=True))

    def live_output(self) -> str:
        if not self._is_on():
            return ""
        return self._unknown_output() or format_quantity(self.voltage(), "V")

    def voltage(self) -> float:
        output, level = self.exchange(":OUTP?", ":SOUR:VOLT?")
        if not self.link.number(output):
            return 0.0
        self._check_output_is_known()
        return self.link.number(level)

    def set_ceiling(self, highest: float) -> None:
        self._highest = min(highest, _HIGHEST)

    def set_voltage(self, volts: float) -> None:
        if not self._switched_on:
            if self._is_on():
                self._check_output_is_known()
            else:
                self._switch_on()
        self._switched_on = True
        level, span, output = self.exchange(
            f":SOUR:VOLT {volts:.7e};:SOUR:VOLT?;:SOUR:VOLT:RANG?;:OUTP?"
        )
        self.confirm("level", level, volts, self.link.number(span) / _STEPS_IN_RANGE)
        self.confirm("output", output, 1)

    def fault(self) -> str:
        # With the output off, :READ? would get no answer.
        if not self._is_on():
            return "the bias source's output has gone off" if self._switched_on else ""
        # With someone else's settings, :READ? could start a sweep.
        if not self._configured:
            return ""
        (reading,) = self.exchange(":FORM:ELEM VOLT,CURR,RES,TIME,STAT", ":READ?")
        status = int(self.link.number(reading.rpartition(",")[2]))
        if status & _FOUR_WIRE_BIT:
            return "the bias source has been switched to 4-wire sense"
        if status & _COMPLIANCE_BITS:
            limit = format_quantity(self.options.compliance, "A")
            return f"the bias source is in compliance at {limit}: a leak, or too fast a bias_slew"
        return "the bias source is at its voltage ceiling" if status & _CEILING_BIT else ""

    def make_safe(self) -> None:
        self._switched_on = self._configured = False
        # A sweep holds up other commands. The other off states can leave the electrode charged.
        # The level goes last: it may be refused, and the rest of the message dropped with it.
        self.link.send(":ABOR;:OUTP:SMOD ZERO;:OUTP 0;:SYST:RSEN 0;:SOUR:VOLT 0")
        self.confirm("output", self.link.ask("*CLS;:OUTP?"), 0)

    def _is_on(self) -> bool:
        return bool(self.link.ask_number(":OUTP?"))

    def _unknown_output(self) -> str:
        """Why the level does not tell the voltage of an output that is on. Empty if it does."""
        function, four_wire = self.exchange(":SOUR:FUNC?", ":SYST:RSEN?")
        if not function.upper().startswith("VOLT"):
            return "sourcing current"
        return "in 4-wire sense, at an unknown voltage" if self.link.number(four_wire) else ""

    def _check_output_is_known(self) -> None:
        if state := self._unknown_output():
            raise self.failure(
                f"it is {state}. Switch it off by hand, or with `labctl bench safe`."
            )

    def _switch_on(self) -> None:
        """The range is fixed while off, because a change of range can glitch."""
        ceiling = next((volts for volts in _CEILINGS if 0.95 * volts >= self._highest), "NONE")
        self.ensure(_SETTINGS)
        if self.options.terminals:
            self.ensure({":ROUT:TERM": self.options.terminals.upper()[:4]})
        compliance, level, triggered_level = self.exchange(
            f":SOUR:VOLT:RANG {self._highest:.6e};:SOUR:VOLT:PROT {ceiling}",
            ':SENS:FUNC:OFF "RES";:SENS:FUNC "CURR";:SENS:CURR:RANG:AUTO 1;:SENS:CURR:NPLC 0.1',
            f":SENS:CURR:PROT {self.options.compliance:.3e};:SENS:CURR:PROT?;:SOUR:VOLT?",
            ":SOUR:VOLT:TRIG?",
        )
        self.confirm(
            "compliance", compliance, self.options.compliance, self.options.compliance / 100
        )
        self.confirm("level", level, 0)
        self.confirm("level for a trigger", triggered_level, 0)
        self.exchange(":OUTP 1")
        self._configured = True
