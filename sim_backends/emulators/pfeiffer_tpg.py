"""Pfeiffer TPG 262, or 362, with a gauge on the chamber."""

import re

from .emulator import Emulator

_ACK, _NAK = "\x06", "\x15"
_PASCALS = (100.0, 133.322, 1.0, 0.133322, 100.0, 1.0)
_NO_SENSOR = "5,2.0000E-2"


class PfeifferTpg(Emulator):
    reply_ending = "\r\n"
    # ENQ and ETX need no terminator, and ETX drops what came before it.
    message = re.compile(r"[^\r\x03\x05]*[\r\x03\x05]")
    troubles = ("no_sensor", "misconfigured")

    def power_up(self) -> None:
        self.is_36x = False
        self.unit = 0
        self._sensor = int(self.options["channel"])
        self._streaming = True
        self._request, self._error = "", "0000"
        self.factor, self.offset, self.gas = 1.0, 0.0, 0

    def misconfigured(self) -> None:
        self.factor = 2.5

    def no_sensor(self) -> None:
        self._sensor = 0

    def chatter(self) -> str | None:
        return self._value("PRX") if self._streaming else None

    def answer(self, message: str) -> str | None:
        self._streaming = False
        if not message or message.endswith("\x03"):
            return None
        if message.endswith("\x05"):
            return self._value(self._request or "ERR")
        name, *parameters = message.replace(" ", "").upper().split(",")
        known = {"PR1", "PR2", "PRX", "UNI", "PNR", "TID", "BAU", "ERR", "COM", "CAL", "OFC", "FSR"}
        if name not in known | ({"AYT", "GAS"} if self.is_36x else set()):
            return self._refuse("0001")
        if name == "UNI" and parameters:
            if parameters[0] not in map(str, range(6 if self.is_36x else 3)):
                return self._refuse("0010")
            self.unit = int(parameters[0])
        self._request, self._streaming = name, name == "COM"
        return _ACK

    def _refuse(self, error: str) -> str:
        self._request, self._error = "", error
        return _NAK

    def _value(self, name: str) -> str:
        if name == "ERR":
            error, self._error = self._error, "0000"
            return error
        # A logarithmic gauge fills only two decimals.
        pascals = self.factor * self.world.around.pressure - self.offset
        pressure = float(f"{pascals / _PASCALS[self.unit]:.2E}")
        good = f"0,{pressure:+.4E}" if self.is_36x else f"0,{pressure:.4E}"
        first, second = (good if n == self._sensor else _NO_SENSOR for n in (1, 2))
        return {
            "PR1": first,
            "PR2": second,
            "UNI": str(self.unit),
            "PNR": "010100" if self.is_36x else "302-510-A",
            "AYT": "TPG362,PTG28290,EMULATED,010100,010100",
            "TID": ",".join("PKR" if n == self._sensor else "noSEn" for n in (1, 2)),
            "BAU": "0",
            "FSR": "5,5",
            "CAL": self._of_each_channel(f"{self.factor:.3f}", "1.000"),
            "OFC": self._of_each_channel(str(int(bool(self.offset))), "0"),
            "GAS": self._of_each_channel(str(self.gas), "0"),
        }.get(name, f"{first},{second}")

    def _of_each_channel(self, ours: str, default: str) -> str:
        return ",".join(ours if n == self._sensor else default for n in (1, 2))
