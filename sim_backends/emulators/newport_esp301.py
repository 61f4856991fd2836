"""Newport ESP301, with a rotation stage that carries the device."""

import math
import re
from collections import deque

from .emulator import Emulator

_COMMAND = re.compile(r"(\d?)([A-Z]{2})(.*)")
_ERROR_QUEUE = 10
_TEXTS = {
    0: "NO ERROR DETECTED",
    6: "COMMAND DOES NOT EXIST",
    7: "PARAMETER OUT OF RANGE",
    9: "AXIS NUMBER OUT OF RANGE",
    37: "AXIS NUMBER MISSING",
}
_AXIS_TEXTS = {
    3: "FOLLOWING ERROR THRESHOLD EXCEEDED",
    6: "POSITIVE SOFTWARE LIMIT DETECTED",
    7: "NEGATIVE SOFTWARE LIMIT DETECTED",
    10: "MAXIMUM VELOCITY EXCEEDED",
    13: "MOTOR NOT ENABLED",
    20: "HOMING ABORTED",
}


class _Refused(Exception):
    """This error takes the controller's error code."""


class Esp301(Emulator):
    reply_ending = "\r\n"
    troubles = ("power_cycle", "jam", "misconfigured")

    def power_up(self) -> None:
        self._axis = int(self.options["axis"])
        self._level = math.degrees(self.options["level"])
        self._errors: deque[int] = deque()
        self.settings = {"SN": 7.0, "VA": 80.0, "AC": 320.0, "AG": 320.0, "SL": -360.0, "SR": 360.0}
        self.settings |= {"TJ": 1.0, "OM": 1.0}
        self._motor, self._jammed = True, False
        # What the counter shows at home.
        self._origin = 0.0

    def power_cycle(self) -> None:
        self._stop()
        self._motor = False
        self._origin -= self._position() - 30

    def misconfigured(self) -> None:
        """The axis follows another, and takes its count of zero for home."""
        self.settings |= {"TJ": 4.0, "OM": 0.0}

    def jam(self) -> None:
        self._jammed = True

    def answer(self, message: str) -> str | None:
        replies = []
        for part in filter(None, message[:80].replace(" ", "").upper().split(";")):
            try:
                if not (found := _COMMAND.fullmatch(part)):
                    raise _Refused(6)
                replies.append(self._execute(*found.groups()))
            except (_Refused, ValueError) as error:
                self._queue(error.args[0] if isinstance(error, _Refused) else 7)
        return ",".join(reply for reply in replies if reply is not None) or None

    def _execute(self, axis: str, name: str, text: str) -> str | None:
        if name in ("TB", "TE"):
            code = self._errors.popleft() if self._errors else 0
            words = _TEXTS[code] if code < 100 else _AXIS_TEXTS[code % 100]
            return (
                f"{code}, {round(self.world.now() * 2500)}, {words}" if name == "TB" else str(code)
            )
        if name == "VE":
            return "ESP301 Version 3.0.1 EMULATED"
        if axis and int(axis) != self._axis:
            raise _Refused(9)
        if not axis and name not in ("ST", "AB", "MF"):
            raise _Refused(37)
        if text == "?" or name == "TP":
            return self._query(name)
        self._command(name, text)
        return None

    def _query(self, name: str) -> str:
        if name == "ID":
            return "URS100BCC, SN EMULATED"
        done = math.isclose(self.world.around.angle, self.world.targets.angle, abs_tol=1e-12)
        values = self.settings | {"TP": self._position(), "MD": done, "MO": self._motor}
        if name not in values:
            raise _Refused(6)
        return f"{values[name]:.5f}" if name == "TP" else f"{values[name]:g}"

    def _command(self, name: str, text: str) -> None:
        axis = 100 * self._axis
        if name in ("ST", "AB", "MF", "MO"):
            self._stop()
            self._motor = name == "MO" or (name == "ST" and self._motor)
        elif name == "OR":
            if not self._motor:
                raise _Refused(axis + 20)
            if self.settings["OM"]:
                self._origin = 0.0
            self._go(0.0)
        elif name in ("PA", "PR"):
            target = float(text) + (self._position() if name == "PR" else 0)
            if not self._motor:
                raise _Refused(axis + 13)
            if not self.settings["SL"] <= target <= self.settings["SR"]:
                raise _Refused(axis + (6 if target > 0 else 7))
            self._go(target)
        elif name == "VA" and float(text) > 80:
            raise _Refused(axis + 10)
        elif name in self.settings:
            self.settings[name] = float(text)
        else:
            raise _Refused(6)

    def tick(self) -> None:
        if self._jammed and self.world.around.angle != self.world.targets.angle:
            self._stop()
            self._queue(100 * self._axis + 3)

    def _go(self, position: float) -> None:
        self.world.stage_speed = math.radians(self.settings["VA"]) * (not self._jammed)
        self.world.targets.angle = math.radians(position - self._origin - self._level)

    def _stop(self) -> None:
        self.world.targets.angle = self.world.around.angle

    def _position(self) -> float:
        return math.degrees(self.world.around.angle) + self._level + self._origin

    def _queue(self, code: int) -> None:
        if len(self._errors) < _ERROR_QUEUE:
            self._errors.append(code)
