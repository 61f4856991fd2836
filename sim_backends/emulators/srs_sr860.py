"""SRS SR865A, with the device's readout at its input and the generator's Sync at Ref In."""

import cmath
import math
import re

from .emulator import Emulator

# The highest index of each, and its value after power-up.
_INDICES = {
    "RSRC": (3, 0),
    "RTRG": (2, 0),
    "REFZ": (1, 0),
    "HARM": (99, 1),
    "IVMD": (1, 0),
    "ISRC": (1, 0),
    "ICPL": (1, 0),
    "ICUR": (1, 0),
    "IRNG": (4, 0),
    "OFLT": (21, 10),
    "SCAL": (27, 0),
    "OFSL": (3, 0),
    "ADVFILT": (1, 1),
    "SYNC": (1, 0),
    "IGND": (1, 0),
    "SCNENBL": (1, 0),
}
# X, Y and R each have these: the offset's switch and its percent, the ratio, and the expansion.
_OF_EACH_OUTPUT = ("COFA", "COFP", "CRAT", "CEXP")
# A ratio divides by an auxiliary input, in volts.
_AUXILIARY_INPUT = 0.5
_SCANNED_SINE = 0.5
_LEVELS = {"FREQ": (1e-3, 4e6), "SLVL": (0, 2), "SOFF": (-5, 5), "PHAS": (-360_000, 360_000)}
_RANGES = (1, 0.3, 0.1, 0.03, 0.01)
_UNLOCKED, _OVERLOADED = 1 << 3, 1 << 4
_EXECUTION_ERROR, _UNKNOWN_COMMAND, _POWER_ON = 1 << 4, 1 << 5, 1 << 7
_LOCKING_TIME = 0.04
_TRACKED_STEP = 0.01
_COMMAND = re.compile(r"(\*?[A-Z]+)\s*(\??)\s*(.*)")


class SR865A(Emulator):
    troubles = ("already_on", "greet", "overload", "unlock", "misconfigured", "scanning")
    _identity = "Stanford_Research_Systems,SR865A,EMULATED,v1.34"

    def power_up(self) -> None:
        self.settings: dict[str, float] = {name: value for name, (_, value) in _INDICES.items()}
        self.settings |= {"FREQ": 1e5, "SLVL": 0.0, "SOFF": 0.0, "PHAS": 0.0}
        self.settings |= {f"{name} {n}": 0.0 for name in _OF_EACH_OUTPUT for n in range(3)}
        self._events, self._latched = _POWER_ON, 0
        self._reference, self._locked_at = self.world.sine.frequency, 0.0
        self._greets = self._overloaded = self._cable_out = False

    def already_on(self) -> None:
        self.answer("SLVL 0.1")

    def misconfigured(self) -> None:
        self.answer("COFP 0,20;COFA 0,1;COFP 1,-5;COFA 1,1;CRAT 0,1;CRAT 1,1;HARM 2;PHAS 30")

    def scanning(self) -> None:
        """A scan of the sine output's amplitude is running."""
        self.answer("SCNENBL 1")

    def greet(self) -> None:
        """Greet each connection, as the instrument does on its telnet port."""
        self._greets = True

    def overload(self) -> None:
        self._overloaded = True

    def unlock(self) -> None:
        self._cable_out = True

    def greeting(self) -> str | None:
        return "SR865A telnet" if self._greets else None

    def tick(self) -> None:
        if self.settings["SCNENBL"] and not self.settings["SLVL"]:
            self._set("SLVL", str(_SCANNED_SINE))
        frequency = self.world.sine.frequency
        if abs(frequency / self._reference - 1) > _TRACKED_STEP:
            self._locked_at = self.world.now() + _LOCKING_TIME
        self._reference = frequency
        self._latched |= self._status()

    def answer(self, message: str) -> str | None:
        if not message:
            return "SR865A telnet"
        replies = []
        for part in message.upper().split(";"):
            try:
                found = _COMMAND.fullmatch(part.strip())
                name, asks, arguments = found.groups() if found else ("", "", "")
                if asks:
                    replies.append(self._query(name, arguments))
                else:
                    self._set(name, arguments)
            except KeyError:
                self._events |= _UNKNOWN_COMMAND
            except ValueError:
                self._events |= _EXECUTION_ERROR
        return ";".join(replies) or None

    def _set(self, name: str, text: str) -> None:
        if name == "*CLS":
            self._events = self._latched = 0
            return
        if name in _OF_EACH_OUTPUT:
            output, setting = text.split(",")
            self.settings[f"{name} {int(output)}"] = float(setting)
            return
        low, high = _LEVELS[name] if name in _LEVELS else (0, _INDICES[name][0])
        if not low <= (value := float(text)) <= high:
            raise ValueError
        digits = {"FREQ": 6, "SLVL": 3}.get(name, 9)
        self.settings[name] = float(f"{value:.{digits}g}")
        index, sine = int(self.settings["OFLT"]), self.world.sine
        sine.time_constant = (1, 3)[index % 2] * 10.0 ** (index // 2 - 6)
        sine.order = int(self.settings["OFSL"]) + 1
        if name == "SLVL":
            self.report(math.sqrt(2) * value)

    def _query(self, name: str, text: str) -> str:
        match name:
            case "*IDN":
                return self._identity
            case "*ESR":
                value, self._events = self._events, 0
            case "LIAS":
                value, self._latched = self._latched | self._status(), 0
            case "CUROVLDSTAT":
                value = self._status()
            case "ERRS":
                value = 0
            case "CAPTURERATEMAX":
                value = 1_250_000
            case "SNAP" | "OUTP":
                return ",".join(f"{self._output(item.strip()):.7g}" for item in text.split(","))
            case "FREQEXT" | "FREQDET":
                return f"{self._reference:.7g}"
            case _:
                return f"{self.settings[f'{name} {text}'.strip()]:.9g}"
        return str(value)

    def _output(self, item: str) -> float:
        """Without the generator's reference, the signal averages out."""
        following = self.settings["RSRC"] == self.settings["HARM"] == 1
        seen = following and not self._status() & _UNLOCKED and self.world.sine.playing
        rms = self.world.sine.response * cmath.rect(
            math.sqrt(0.5), -math.radians(self.settings["PHAS"])
        )
        rms *= seen
        outputs = [rms.real, rms.imag, abs(rms), math.degrees(cmath.phase(rms))]
        index = int(self.settings["SCAL"])
        sensitivity = (1, 0.5, 0.2)[index % 3] * 10.0 ** -(index // 3)
        for n in range(3):
            offset, percent, ratio, _ = (self.settings[f"{name} {n}"] for name in _OF_EACH_OUTPUT)
            outputs[n] -= offset * percent / 100 * sensitivity
            outputs[n] /= _AUXILIARY_INPUT if ratio else 1
        names = {"X": 0, "Y": 1, "R": 2, "TH": 3, "0": 0, "1": 1, "2": 2, "3": 3}
        return outputs[names[item[:2]]]

    def _status(self) -> int:
        sine = self.world.sine
        lost = self._cable_out or not sine.synchronised or self.world.now() < self._locked_at
        too_high = sine.playing and sine.input_peak > _RANGES[int(self.settings["IRNG"])]
        unlocked = lost and self.settings["RSRC"] == 1
        return _UNLOCKED * unlocked | _OVERLOADED * (too_high or self._overloaded)
