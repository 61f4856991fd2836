"""Keysight 33522B. One channel is wired to the device, and its Sync to the lock-in."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from .scpi import ScpiEmulator, ScpiError, choice, flag, number

_SOURCE_OHMS = 50
_INFINITE = 9.9e37
_MODES = ("AM", "FM", "PM", "FSKey", "BPSK", "PWM", "SUM", "SWEep", "BURSt")
_PER_VPP = {"VPP": 1.0, "VRMS": 1 / math.sqrt(8)}


@dataclass
class _Channel:
    """Amplitude and offset are kept as into an open circuit: the load only rescales them."""

    output: bool = False
    load: float = 50.0
    function: str = "SIN"
    frequency: float = 1e3
    unit: str = "VPP"
    open_vpp: float = 0.2
    open_offset: float = 0.0
    autorange: bool = True
    polarity: str = "NORM"
    mode: str = ""
    frequency_mode: str = "CW"
    phase: float = 0.0
    gating: str = "NORM"
    sync_mode: str = "NORM"
    sync_polarity: str = "NORM"
    tracking: str = "OFF"
    feed: str = "NONE"

    @property
    def share(self) -> float:
        return self.load / (self.load + _SOURCE_OHMS)


class Keysight33500(ScpiEmulator):
    identity = "Agilent Technologies,33522B,EMULATED,4.00-1.19-2.00-58-00"
    no_error = '+0,"No error"'
    queue_depth = 20
    troubles = ("already_on", "misconfigured")

    def power_up(self) -> None:
        super().power_up()
        self._wired, self._shown = int(self.options.get("channel", 1)), 0.0
        # What the output really drives, which its own setting of the load cannot know.
        self._real_share = 0.5 if "50" in self.options.get("load", "") else 1.0
        for pattern, name, read in (
            (":OUTPut#[:STATe]", "output", flag),
            (":OUTPut#:LOAD", "load", _load),
            (":OUTPut#:POLarity", "polarity", _one_of("NORMal", "INVerted")),
            (":OUTPut#:MODE", "gating", _one_of("NORMal", "GATed")),
            (":OUTPut#:SYNC:MODE", "sync_mode", _one_of("NORMal", "CARRier", "MARKer")),
            (":OUTPut#:SYNC:POLarity", "sync_polarity", _one_of("NORMal", "INVerted")),
            ("[:SOURce#]:FREQuency:MODE", "frequency_mode", _one_of("CW", "LIST", "SWEep")),
            ("[:SOURce#]:PHASe", "phase", number),
            ("[:SOURce#]:TRACk", "tracking", _one_of("OFF", "ON", "INVerted")),
            ("[:SOURce#]:COMBine:FEED", "feed", _one_of("NONE", "CH1", "CH2")),
            ("[:SOURce#]:FUNCtion", "function", _shape),
            ("[:SOURce#]:FREQuency", "frequency", self._frequency),
            ("[:SOURce#]:VOLTage:UNIT", "unit", lambda text: choice(text, *_PER_VPP)),
            ("[:SOURce#]:VOLTage:RANGe:AUTO", "autorange", flag),
        ):
            self.stores(pattern, self._channel, name, read)
        self.stores(":OUTPut:SYNC", lambda _: self, "sync", flag)
        self.stores(":OUTPut:SYNC:SOURce", lambda _: self, "sync_source", _sync_source)
        self.stores("[:SOURce#]:FREQuency:COUPle[:STATe]", lambda _: self, "same_frequency", flag)
        self.stores("[:SOURce#]:VOLTage:COUPle[:STATe]", lambda _: self, "same_amplitude", flag)
        self.on("[:SOURce#]:VOLTage", self._set_amplitude, self._amplitude)
        self.on("[:SOURce#]:VOLTage:OFFSet", self._set_offset, self._offset)
        self.on("[:SOURce#]:APPLy:SINusoid", self._apply)
        for mode in _MODES:
            self._offer(mode)

    def reset(self) -> None:
        self.channels = {1: _Channel(), 2: _Channel()}
        self.sync, self.sync_source = True, "CH1"
        self.same_frequency = self.same_amplitude = False

    def misconfigured(self) -> None:
        n = self._wired
        self.answer(f":OUTP{n}:MODE GAT;SYNC:POL INV;:SOUR{n}:PHAS 40;FREQ:MODE LIST;COUP 1")
        self.answer(f":SOUR{n}:COMB:FEED CH{3 - n};:SOUR{3 - n}:VOLT 3;TRAC ON;VOLT:COUP 1")

    def already_on(self) -> None:
        self.answer(f":SOUR{self._wired}:APPL:SIN 150e3,0.4,0")

    def show(self, value: object) -> str:
        return f"{value:+.15E}" if isinstance(value, float) else super().show(value)

    def changed(self) -> None:
        channel, sine = self.channels[self._wired], self.world.sine
        other = self.channels[3 - self._wired]
        vpp = (channel if other.tracking == "OFF" else other).open_vpp
        vpp += other.open_vpp * (channel.feed != "NONE")
        # The phase is that against Sync, which is all that the lock-in can tell.
        peak = self._real_share * vpp / 2 * (1 if channel.polarity == channel.sync_polarity else -1)
        plain = (channel.function, channel.mode, channel.frequency_mode) == ("SIN", "", "CW")
        # Nothing is wired to the gate's input.
        plain &= channel.gating == "NORM"
        sine.amplitude = peak * plain if channel.output else None
        sine.frequency = channel.frequency
        sine.synchronised = self.sync and self.sync_source == f"CH{self._wired}"
        if self._shown != (
            level := (abs(peak) + abs(channel.open_offset) * self._real_share) * channel.output
        ):
            self._shown = level
            self.report(level)

    def _channel(self, n: int) -> _Channel:
        if n not in self.channels:
            raise ScpiError(-114, "Header suffix out of range")
        return self.channels[n]

    def _offer(self, mode: str) -> None:
        def switch(text: str, n: int) -> None:
            if flag(text) or self._channel(n).mode == mode:
                self._channel(n).mode = mode if flag(text) else ""

        self.on(
            f"[:SOURce#]:{mode}:STATe",
            switch,
            lambda _, n: self.show(self._channel(n).mode == mode),
        )

    def _clipped(self, text: str, low: float, high: float) -> float:
        """An error does not mean that nothing changed."""
        value = number(text, MIN=low, MAX=high)
        if not low * (1 - math.copysign(1e-9, low)) <= value <= high * (1 + 1e-9):
            side = "upper" if value > high else "lower"
            self.queue_error(-222, f"Data out of range;value clipped to {side} limit")
        return max(low, min(value, high))

    def _frequency(self, text: str) -> float:
        return round(self._clipped(text, 1e-6, 30e6), 6)

    def _amplitude(self, _: str, n: int) -> str:
        channel = self._channel(n)
        return self.show(channel.open_vpp * channel.share * _PER_VPP[channel.unit])

    def _set_amplitude(self, text: str, n: int) -> None:
        channel = self._channel(n)
        scale = channel.share * _PER_VPP[channel.unit]
        highest = 2 * (10 - abs(channel.open_offset))
        channel.open_vpp = (
            float(f"{self._clipped(text, 0.002 * scale, highest * scale):.4g}") / scale
        )

    def _offset(self, _: str, n: int) -> str:
        return self.show(self._channel(n).open_offset * self._channel(n).share)

    def _set_offset(self, text: str, n: int) -> None:
        channel = self._channel(n)
        room = (10 - channel.open_vpp / 2) * channel.share
        channel.open_offset = self._clipped(text, -room, room) / channel.share

    def _apply(self, text: str, n: int) -> None:
        channel = self._channel(n)
        frequency, amplitude, offset = [*map(str.strip, text.split(",")), "", ""][:3]
        channel.frequency = self._frequency(frequency) if frequency else channel.frequency
        if amplitude:
            self._set_amplitude(amplitude, n)
        if offset:
            self._set_offset(offset, n)
        channel.function, channel.mode, channel.autorange, channel.output = "SIN", "", True, True


def _one_of(*keywords: str) -> Callable[[str], str]:
    return lambda text: choice(text, *keywords)


def _load(text: str) -> float:
    ohms = number(text, INF=_INFINITE, MIN=1, MAX=1e4)
    return _INFINITE if ohms >= _INFINITE else float(max(1, min(ohms, 1e4)))


def _shape(text: str) -> str:
    return choice(text, "SINusoid", "SQUare", "TRIangle", "RAMP", "PULSe", "NOISe", "DC")


def _sync_source(text: str) -> str:
    return choice(text, "CH1", "CH2")
