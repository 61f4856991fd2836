"""Keithley 2400 SourceMeter as the bias source.

:MEAS?, :CONF and *RST are never sent: the first two switch the output on, and the last drops it.
"""

from typing import Annotated

from pydantic import Field

from labctl.core.units import Unit, format_quantity

from .links import ScpiBackend

_HIGHEST = 210.0
# It rounds any other ceiling down, and these are good to 5%.
_CEILINGS = (20, 40, 60, 80, 100, 120, 160)
_STEPS_IN_RANGE = 40_000
_COMPLIANCE_BITS = 1 << 3 | 1 << 16
_CEILING_BIT = 1 << 4


class Keithley2400(ScpiBackend):
    class Options(ScpiBackend.Options):
        compliance: Annotated[float, Unit("A")] = Field(10e-6, ge=1e-9, le=0.1)

    title = "Keithley 2400"
    model = r"KEITHLEY.*MODEL 2400"
    serial_terminator = "cr"
    _highest = _HIGHEST
    _switched_on = False

    def reach(self) -> dict[str, tuple[float, float]]:
        return {"bias": (-_HIGHEST, _HIGHEST)}

    def settings(self) -> dict[str, object]:
        names = ("output", "function", "level", "range", "compliance", "terminals")
        queries = ":OUTP?;:SOUR:FUNC?;:SOUR:VOLT?;:SOUR:VOLT:RANG?;:SENS:CURR:PROT?;:ROUT:TERM?"
        return dict(zip(names, self.exchange(queries), strict=True))

    def live_output(self) -> str:
        return format_quantity(self.voltage(), "V") if self._is_on() else ""

    def voltage(self) -> float:
        output, function, level = self.exchange(":OUTP?", ":SOUR:FUNC?", ":SOUR:VOLT?")
        if not self.link.number(output):
            return 0.0
        if not function.upper().startswith("VOLT"):
            raise self.failure("it is sourcing current. Switch its output off by hand.")
        return self.link.number(level)

    def set_ceiling(self, highest: float) -> None:
        self._highest = min(highest, _HIGHEST)

    def set_voltage(self, volts: float) -> None:
        if not (self._switched_on or self._is_on()):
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
        if not self._switched_on:
            return ""
        (reading,) = self.exchange(":FORM:ELEM VOLT,CURR,RES,TIME,STAT", ":READ?")
        status = int(self.link.number(reading.rpartition(",")[2]))
        if status & _COMPLIANCE_BITS:
            limit = format_quantity(self.options.compliance, "A")
            return f"the bias source is in compliance at {limit}: a leak, or too fast a bias_slew"
        return "the bias source is at its voltage ceiling" if status & _CEILING_BIT else ""

    def make_safe(self) -> None:
        self._switched_on = False
        # The other off states can leave the electrode charged.
        self.link.send(":SOUR:VOLT 0;:OUTP:SMOD ZERO;:OUTP 0")
        self.confirm("output", self.link.ask(":OUTP?"), 0)

    def _is_on(self) -> bool:
        return bool(self.link.ask_number(":OUTP?"))

    def _switch_on(self) -> None:
        """The range is fixed while off, because a change of range can glitch."""
        ceiling = next((volts for volts in _CEILINGS if 0.95 * volts >= self._highest), "NONE")
        compliance, level = self.exchange(
            ":SOUR:FUNC VOLT;:SOUR:VOLT:MODE FIX;:SOUR:VOLT 0",
            f":SOUR:VOLT:RANG {self._highest:.6e};:SOUR:VOLT:PROT {ceiling}",
            ':SENS:FUNC:OFF "RES";:SENS:FUNC "CURR";:SENS:CURR:RANG:AUTO 1;:SENS:CURR:NPLC 0.1',
            f":SENS:CURR:PROT {self.options.compliance:.3e};:SENS:CURR:PROT?;:SOUR:VOLT?",
        )
        self.confirm(
            "compliance", compliance, self.options.compliance, self.options.compliance / 100
        )
        self.confirm("level", level, 0)
        self.exchange(":OUTP:SMOD ZERO;:SOUR:CLE:AUTO 0;:TRIG:COUN 1;:OUTP 1")
