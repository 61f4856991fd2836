"""Alicat PCD pressure controller, on the chamber."""

import math
import re

from labctl.core.units import parse_quantity

from .emulator import Emulator


class Alicat(Emulator):
    reply_ending = "\r"
    troubles = ("stream", "analog_set_point", "leak")

    def power_up(self) -> None:
        self.letter: str = self.options["letter"]
        self._pascals = parse_quantity(f"1 {self.options['unit']}", "Pa")
        self._full_scale = self.options["full_scale"] / self._pascals
        self._decimals = max(0, 4 - math.floor(math.log10(self._full_scale)))
        self.set_point = self.world.around.pressure / self._pascals
        self.held = self._leaking = False
        self._takes_serial = True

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
            return f"{letter}   10v05.0-R24 EMULATED"
        elif command == "LS":
            return f"{letter} {self._number(self.set_point)} {self._number(self.set_point)} 2 ---"
        elif command == "R122":
            return f"{letter}   122 = 34"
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
        flags = " POV" * (pressure > 1.02 * self._full_scale) + " HLD" * self.held
        return f"{self.letter} {self._number(pressure)} {self._number(self.set_point)}{flags}"

    def _number(self, value: float) -> str:
        return f"{value:+07.{self._decimals}f}"
