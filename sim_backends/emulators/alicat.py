"""Alicat PCD pressure controller, on the chamber."""

import math
import re

from labctl.core.units import parse_quantity

from .emulator import Emulator

_ABSOLUTE_PRESSURE, _GAUGE_PRESSURE = 34, 38


class Alicat(Emulator):
    reply_ending = "\r"
    troubles = ("stream", "analog_set_point", "leak", "misconfigured", "firmware_7", "firmware_gp")

    def power_up(self) -> None:
        self.letter: str = self.options["letter"]
        self._pascals = parse_quantity(f"1 {self.options['unit']}", "Pa")
        self._full_scale = self.options["full_scale"] / self._pascals
        self._decimals = max(0, 4 - math.floor(math.log10(self._full_scale)))
        self.set_point = self.world.around.pressure / self._pascals
        self.held = self._leaking = False
        self._takes_serial = True
        self.firmware, self.locked = "10v05.0-R24", False
        self.unit_label: str = self.options["unit"].upper()
        self.regulated = _ABSOLUTE_PRESSURE

    def misconfigured(self) -> None:
        self.regulated = _GAUGE_PRESSURE

    def firmware_7(self) -> None:
        self.firmware = "7v09.0-R22"

    def firmware_gp(self) -> None:
        self.firmware = "GP07R100"

    def stream(self) -> None:
        self.letter = "@"

    def analog_set_point(self) -> None:
        self._takes_serial = False

    def leak(self) -> None:
        self._leaking = True
        self._steer()

    def chatter(self) -> str | None:
        return self._frame()[2:] if self.letter == "@" else None

    def answer(self, message: str) -> str | None:
        letter, command = message[:1].upper(), message[1:].upper().replace("$$", "")
        if letter != self.letter:
            return None
        is_gp = self.firmware.startswith("GP")
        if command == "??M*":
            lines = ["Alicat Scientific", "Model PCD EMULATED", f"Software {self.firmware}"]
            padding = "\b" * is_gp
            return "\r".join(f"{letter} M{n} {padding}{line}" for n, line in enumerate(lines))
        if is_gp and not re.fullmatch(r"\d*|\$\$[HC]|@=.", message[1:].upper()):
            return None
        if found := re.fullmatch(r"@[= ]([A-Z@])", command):
            self.letter = found[1]
            return None
        if found := re.fullmatch(r"S ?(\d*\.?\d+)|(\d+)", command):
            wanted = float(found[1] or int(found[2]) / 64_000 * self._full_scale)
            if self._takes_serial and wanted <= self._full_scale:
                self.set_point = wanted
        elif command in ("H", "HC", "HP", "C"):
            self.held = command != "C"
        elif command in ("VE", "??M9"):
            return f"{letter}   {self.firmware} EMULATED"
        elif command == "LS" and int(self.firmware.partition("v")[0]) >= 9:
            set_point = self._number(self.set_point)
            return f"{letter} {set_point} {set_point} 2 {self.unit_label}"
        elif command.startswith("L"):
            self.locked = True
        elif command == "R122":
            return f"{letter}   122 = {self.regulated}"
        elif command:
            return "?"
        if command:
            self._steer()
        return self._frame()

    def _steer(self) -> None:
        target = self.world.around.pressure if self.held else self.set_point * self._pascals
        self.world.targets.pressure = 101_325.0 if self._leaking else target

    def _frame(self) -> str:
        pressure = self.world.around.pressure / self._pascals
        flags = (
            " POV" * (pressure > 1.02 * self._full_scale)
            + " HLD" * self.held
            + " LCK" * self.locked
        )
        return f"{self.letter} {self._number(pressure)} {self._number(self.set_point)}{flags}"

    def _number(self, value: float) -> str:
        return f"{value:+07.{self._decimals}f}"
