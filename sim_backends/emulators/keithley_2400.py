"""Keithley 2400, wired to the device's bias."""

import math
import struct
from functools import partial

from .scpi import ScpiEmulator, ScpiError, choice, flag, number

_RANGES = (0.2, 2.0, 20.0, 200.0)
_OVER_RANGE = 1.05
_CEILINGS = (20, 40, 60, 80, 100, 120, 160)
_ELEMENTS = ("VOLTage", "CURRent", "RESistance", "TIME", "STATus")
_NO_VALUE = 9.91e37
_LEVEL = "[:SOURce#]:VOLTage[:LEVel][:IMMediate][:AMPLitude]"


class Keithley2400(ScpiEmulator):
    identity = "KEITHLEY INSTRUMENTS INC.,MODEL 2400,EMULATED,C30   Mar 17 2006 09:29:29/A02  /K/J"
    troubles = ("already_on", "leak", "open_sense_leads", "misconfigured")

    def power_up(self) -> None:
        super().power_up()
        self.resistance, self._shown = 3e10, 0.0
        ending = {"cr": "\r", "crlf": "\r\n", "lfcr": "\n\r"}
        self.reply_ending = ending.get(self.options["terminator"], "\n")

        def stores(pattern: str, name: str, *keywords: str) -> None:
            read = (lambda text: choice(text, *keywords)) if keywords else flag
            self.stores(pattern, lambda _: self, name, read)

        stores(":SOURce#:VOLTage:MODE", "mode", "FIXed", "LIST", "SWEep")
        stores(":SOURce#:CLEar:AUTO", "auto_off")
        stores(":SYSTem:GUARd", "guard", "CABLe", "OHMS")
        stores(":ARM:SOURce", "arm_source", "IMMediate", "BUS", "MANual", "TLINk", "TIMer")
        stores(":TRIGger:SOURce", "trigger_source", "IMMediate", "TLINk")
        stores(":FORMat[:DATA]", "data_format", "ASCii", "SREal")
        stores("[:SENSe#]:AVERage[:STATe]", "averaging")
        stores(":OUTPut#[:STATe]", "output")
        stores(":OUTPut#:SMODe", "off_state", "NORMal", "ZERO", "HIMPedance", "GUARd")
        stores("[:SENSe#]:CURRent[:DC]:RANGe:AUTO", "current_autorange")
        stores("[:SENSe#]:RESistance:MODE", "ohms_mode", "MANual", "AUTO")
        for pattern, name, read in (
            (":SOURce#:FUNCtion[:MODE]", "function", self._function),
            (_LEVEL, "level", self._level),
            (":SOURce#:VOLTage[:LEVel]:TRIGgered", "triggered_level", partial(_within, -210, 210)),
            (":SYSTem:RSENse", "four_wire", self._four_wire),
            (":ARM:COUNt", "arm_count", partial(_within, 1, 2500)),
            (":TRIGger:DELay", "trigger_delay", partial(_within, 0, 1000)),
            (":SOURce#:DELay", "source_delay", partial(_within, 0, 10_000)),
            (":SOURce#:VOLTage:RANGe", "range", self._range),
            (":SOURce#:VOLTage:PROTection[:LEVel]", "ceiling", _ceiling),
            (
                "[:SENSe#]:CURRent[:DC]:PROTection[:LEVel]",
                "compliance",
                partial(_within, 1e-9, 1.05),
            ),
            ("[:SENSe#]:CURRent[:DC]:NPLCycles", "nplc", partial(_within, 0.01, 10)),
            (":TRIGger:COUNt", "count", partial(_within, 1, 2500)),
            (":ROUTe:TERMinals", "terminals", self._terminals),
            (":FORMat:ELEMents", "elements", _elements),
        ):
            self.stores(pattern, lambda _: self, name, read)
        self.on("[:SENSe#]:FUNCtion[:ON]", self._sense, lambda *_: self._sensed())
        self.on("[:SENSe#]:FUNCtion[:ON]:ALL", lambda *_: self._sense('"VOLT","CURR"'))
        self.on("[:SENSe#]:FUNCtion:OFF", self._sense_off)
        self.on(":ABORt", lambda *_: None)
        self.on(":READ", query=lambda *_: self._read())
        self.on(":MEASure:CURRent[:DC]", query=lambda *_: self._measure("CURR"))
        self.on(":MEASure:VOLTage[:DC]", query=lambda *_: self._measure("VOLT"))

    def reset(self) -> None:
        self.output = self.auto_off = False
        self.function, self.mode, self.off_state, self.terminals = "VOLT", "FIX", "NORM", "FRON"
        self.level, self.range, self.ceiling, self.compliance = 0.0, 20.0, 210.0, 105e-6
        self.autorange = self.current_autorange = True
        self.nplc, self.count, self.ohms_mode = 1.0, 1.0, "MAN"
        self.elements, self.sensing = "VOLT,CURR,RES,TIME,STAT", {"CURR"}
        self.four_wire = self.averaging = False
        self.arm_source, self.trigger_source = "IMM", "IMM"
        self.arm_count, self.trigger_delay, self.source_delay = 1.0, 0.0, 0.0
        self.data_format, self.guard, self.triggered_level = "ASC", "CABL", 0.0

    def open_sense_leads(self) -> None:
        """Switch to 4-wire sense, for which no sense leads are ever wired here."""
        self.answer(":SYST:RSEN 1")

    def misconfigured(self) -> None:
        self.answer(":SOUR:VOLT:MODE SWE;:SOUR:DEL 60;:ARM:SOUR BUS;:ARM:COUN 9;:TRIG:SOUR TLIN")
        self.answer(':FORM:DATA SRE;:SENS:AVER 1;:SENS:FUNC "RES";:SENS:RES:MODE AUTO')

    def already_on(self) -> None:
        self.answer(":SOUR:VOLT:RANG 20;:SOUR:VOLT 8.5;:OUTP 1")

    def leak(self) -> None:
        self.resistance = 1e4
        self.changed()

    def changed(self) -> None:
        if not self.output and self.off_state in ("HIMP", "GUAR"):
            # Nothing discharges the electrode.
            return
        reach = min(self.ceiling, self.compliance * self.resistance)
        sourcing = self.output and self.function == "VOLT"
        # Open sense leads show 0 V, so it raises its output as far as it can.
        level = (
            math.copysign(_OVER_RANGE * self.range, self.level) if self.four_wire else self.level
        )
        self.world.bias_source = max(-reach, min(level, reach)) if sourcing else 0.0
        if self._shown != self.world.bias_source:
            self._shown = self.world.bias_source
            self.report(self._shown)

    def _check_source_is_free(self) -> None:
        if self.ohms_mode == "AUTO" and "RES" in self.sensing:
            raise ScpiError(825, "Invalid with auto-ohms on")

    def _function(self, text: str) -> str:
        self._check_source_is_free()
        return choice(text, "VOLTage", "CURRent")

    def _four_wire(self, text: str) -> bool:
        self.output &= flag(text) == self.four_wire
        return flag(text)

    def _level(self, text: str) -> float:
        self._check_source_is_free()
        volts = _within(-210, 210, text)
        if self.autorange:
            self.range = _fitting_range(volts)
        _within(-_OVER_RANGE * self.range, _OVER_RANGE * self.range, text)
        step = self.range / 40_000
        self.triggered_level = round(volts / step) * step
        return self.triggered_level

    def _range(self, text: str) -> float:
        span, self.autorange = _fitting_range(_within(-210, 210, text)), False
        if self.output and span != self.range:
            # A change of range under way can glitch.
            self.report(0.0)
            self._shown = 0.0
        self.level = max(-_OVER_RANGE * span, min(self.level, _OVER_RANGE * span))
        return span

    def _terminals(self, text: str) -> str:
        self.output = False
        return choice(text, "FRONt", "REAR")

    def _sense(self, text: str, _: int = 1) -> None:
        self.sensing |= _functions(text)

    def _sense_off(self, text: str, _: int) -> None:
        self.sensing -= _functions(text)

    def _sensed(self) -> str:
        return ",".join(f'"{name}:DC"' for name in sorted(self.sensing, reverse=True))

    def _measure(self, function: str) -> str | None:
        self.sensing, self.output = {function}, True
        self.changed()
        return self._read()

    def _read(self) -> str | None:
        if not self.output:
            raise ScpiError(803, "Not permitted with OUTPUT off")
        waits = (self.arm_source, self.trigger_source) != ("IMM", "IMM")
        if waits or self.trigger_delay + self.source_delay > self.options["timeout"]:
            return None
        volts = self.world.bias_source
        limited = abs(volts) < abs(self.level)
        at_ceiling = limited and math.isclose(abs(volts), self.ceiling)
        status = 1 << 14 | 1 << 12 | 1 << 2 | at_ceiling << 4 | (limited and not at_ceiling) << 3
        status |= self.four_wire << 22
        values = {
            "VOLT": volts if "VOLT" in self.sensing else self.level,
            "CURR": volts / self.resistance if "CURR" in self.sensing else _NO_VALUE,
            "RES": _NO_VALUE,
            "TIME": self.world.now() % 100_000,
            "STAT": status,
        }
        fields = [value for name, value in values.items() if name in self.elements]
        fields *= int(self.arm_count * self.count)
        if self.data_format != "ASC":
            return "#0" + struct.pack(f">{len(fields)}f", *fields).decode("latin-1")
        return ",".join(f"{value:+.6E}" for value in fields)


def _within(low: float, high: float, text: str) -> float:
    if not low <= (value := number(text, MIN=low, MAX=high)) <= high:
        raise ScpiError(-222, "Parameter data out of range")
    return value


def _fitting_range(volts: float) -> float:
    return next(span for span in _RANGES if abs(volts) <= _OVER_RANGE * span)


def _ceiling(text: str) -> float:
    volts = abs(number(text, NON=210))
    return 210.0 if volts > 160 else float(max([20, *(c for c in _CEILINGS if c <= volts)]))


def _elements(text: str) -> str:
    return ",".join(choice(name.strip(), *_ELEMENTS) for name in text.split(","))


def _functions(text: str) -> set[str]:
    names = (name.strip(" \"'").partition(":")[0] for name in text.split(","))
    return {choice(name, *_ELEMENTS[:3]) for name in names}
