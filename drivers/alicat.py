"""Alicat PC and PCD pressure controllers. The tare commands are never sent."""

import math
import re
import time
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field, StringConstraints, field_validator

from labctl.core.units import Pascals, parse_quantity

from .links import SerialBackend

# Below this share of full scale, its error is as large as the pressure.
_LOWEST = 1e-3
_STREAM_INTERVAL = 0.05
_FULL_SCALE_COUNT = 64_000
_RAMP_SHOWS = 0.5
_VERSION = r"(\d+)v(\d+)"
# The first firmware that holds the valves closed, and the first with LS. Before that, LS locks
# the display. GP, the oldest, counts as version 0.
_GP, _HOLDS_CLOSED, _HAS_LS = (0, 0), (5, 7), (9, 0)
_ABSOLUTE_PRESSURE = "34"
_UNITS = {
    name.upper(): name
    for name in ("psi", "Torr", "mTorr", "bar", "mbar", "Pa", "hPa", "kPa", "MPa", "atm")
}


class Alicat(SerialBackend):
    class Options(SerialBackend.Options):
        letter: Annotated[str, StringConstraints(to_upper=True, pattern="^[A-Za-z]$")] = "A"
        unit: str
        """The unit of the numbers on its display, because its replies name none."""
        full_scale: Pascals = Field(gt=0)
        reference: Literal["absolute"]
        """One that reads against the atmosphere (PSIG, barG) cannot set a vacuum."""

        @field_validator("unit")
        @classmethod
        def _is_a_pressure(cls, unit: str) -> str:
            if unit.lower() in ("psig", "barg"):
                raise ValueError("a gauge-pressure controller cannot set a vacuum")
            unit = {"psia": "psi", "bara": "bar"}.get(unit.lower(), unit)
            parse_quantity(f"1 {unit}", "Pa")
            return unit

    title = "Alicat"
    framing = {"baudrate": 19200}  # noqa: RUF012
    reply_ending = "\r"

    def connect(self) -> None:
        self._letter = letter = self.options.letter
        self._pascals = parse_quantity(f"1 {self.options.unit}", "Pa")
        self.link.send("")
        heard, deadline = "", time.perf_counter() + 3 * _STREAM_INTERVAL
        while time.perf_counter() < deadline:
            heard += self.link.port.read_line(0)
        if len(heard.split()) > 1:
            # It is streaming, and deaf to its letter. Firmwares differ in how that is ended.
            self.link.send(f"@@={letter}\r@@ {letter}")
            time.sleep(2 * _STREAM_INTERVAL)
        self.link.port.discard()
        if self.link.probe(f"{letter}VE", f".*{_VERSION}"):
            self.identity_query, self.model = f"{letter}VE", _VERSION
        else:
            # GP firmware, and some of version 8, ignore VE. This list ends with the version.
            self.identity_query, self.model = f"{letter}??M*", rf"Software.*({_VERSION}|GP)"
        super().connect()
        found = re.search(_VERSION, self.identity(), re.IGNORECASE)
        self._firmware = (int(found[1]), int(found[2])) if found else _GP

    def identity(self) -> str:
        return "Alicat " + " ".join(_words(super().identity()))

    def reach(self) -> dict[str, tuple[float, float]]:
        return {"pressure": (_LOWEST * self.options.full_scale, self.options.full_scale)}

    def settings(self) -> dict[str, object]:
        return {"frame": " ".join(self._frame("")), "unit": self.options.unit}

    def pressure(self) -> float:
        """Read the pressure. It is infinite above the range, as in a vented chamber."""
        frame = self._frame("")
        self._check_unit()
        return math.inf if "POV" in frame else self.link.number(frame[1]) * self._pascals

    def set_pressure(self, pascals: float) -> None:
        wanted = pascals / self._pascals
        with self.link.lock:
            self._check_unit()
            self._check_regulates_pressure()
            frame = self._send_set_point(wanted)
            if not (self._agrees(frame[2], wanted) or self._is_ramping(frame[2], wanted)):
                raise self.failure(
                    f"the set point stays at {frame[2]}, not {wanted:g}. Set its set-point source "
                    "to Serial, and check the unit and full scale in the bench file."
                )
            # Only now, or it would chase the old set point.
            if self._firmware > _GP:
                self._frame("C")
            elif "HLD" in frame:
                self._frame("$$C")

    def make_safe(self) -> None:
        """A set point of 0 would ask for a full pump-down, so the pressure is kept as it is."""
        with self.link.lock:
            if self._firmware < _HOLDS_CLOSED:
                present = max(0.0, min(self.pressure(), self.options.full_scale)) / self._pascals
                if not self._agrees(echo := self._send_set_point(present)[2], present):
                    raise self.failure(f"it goes on regulating to {echo}")
                return
            if not self.link.in_step:
                self.link.send(f"{self._letter}HC")
            self._frame("HC")

    def _send_set_point(self, value: float) -> list[str]:
        if self._firmware > _GP:
            return self._frame(f"S{value:.6f}")
        # GP firmware has no S. A bare number counts parts of full scale.
        share = value * self._pascals / self.options.full_scale
        return self._frame(str(round(share * _FULL_SCALE_COUNT)))

    def _is_ramping(self, echo: str, wanted: float) -> bool:
        """While it ramps, the frame shows the moving set point."""
        if self._firmware >= _HAS_LS:
            return self._agrees(self._frame("LS")[2], wanted)
        self.station.clock.sleep(_RAMP_SHOWS)
        before, after = map(self.link.number, (echo, self._frame("")[2]))
        # An analog set point also moves, but only by its noise.
        return abs(before - wanted) - abs(after - wanted) > 3 * self._resolution(echo)

    def _check_unit(self) -> None:
        """Only the answer to LS names the unit, which the panel can change."""
        if self._firmware < _HAS_LS:
            return
        label = "".join(self._frame("LS")[4:5])
        if found := re.fullmatch(f"({'|'.join(_UNITS)})([AGD]?)", label):
            pascals = parse_quantity(f"1 {_UNITS[found[1]]}", "Pa")
            if found[2] in ("G", "D") or not math.isclose(pascals, self._pascals, rel_tol=1e-3):
                raise self.failure(
                    f"it shows {label}, and the bench file says absolute {self.options.unit}"
                )

    def _check_regulates_pressure(self) -> None:
        """Register 122 holds the quantity that the set point is for."""
        if self._firmware > _GP:
            found = re.search(r"122\s*=\s*(\d+)", self.link.ask(f"{self._letter}R122"))
            if found and found[1] != _ABSOLUTE_PRESSURE:
                raise self.failure(
                    f"it regulates quantity {found[1]}. Set its loop to absolute pressure."
                )

    def _agrees(self, echo: str, wanted: float) -> bool:
        return abs(self.link.number(echo) - wanted) <= self._resolution(echo)

    def _resolution(self, echo: str) -> float:
        last_digit = 10.0 ** int(Decimal(echo).as_tuple().exponent)
        return float(last_digit + self.options.full_scale / self._pascals / _FULL_SCALE_COUNT)

    def _frame(self, command: str) -> list[str]:
        """Read a frame, which holds the letter, the pressure, the set point and any flags."""
        reply = self.link.ask(self._letter + command)
        if reply == "?":
            raise self.failure(f"it does not know the command {self._letter}{command}")
        if len(frame := _words(reply.upper())) < 3 or frame[0] != self._letter:
            raise self.link.garbled(reply)
        return frame


def _words(reply: str) -> list[str]:
    """GP firmware pads its replies with backspaces."""
    return reply.replace("\b", " ").split()
