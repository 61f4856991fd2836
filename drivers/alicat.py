"""Alicat PC and PCD pressure controllers. The tare commands are never sent."""

import math
import time
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field, StringConstraints, field_validator

from labctl.core.units import Pascals, parse_quantity

from .links import SerialBackend

# Below this share of full scale, its error is as large as the pressure.
_LOWEST = 1e-3
_STREAM_INTERVAL = 0.05


class Alicat(SerialBackend):
    class Options(SerialBackend.Options):
        letter: Annotated[str, StringConstraints(to_upper=True, pattern="^[A-Za-z]$")] = "A"
        unit: str
        """Of the numbers on its display, since its replies name none."""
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
    model = r"\dv\d|GP\d"

    def connect(self) -> None:
        self._letter = letter = self.options.letter
        self._pascals = parse_quantity(f"1 {self.options.unit}", "Pa")
        self.identity_query = f"{letter}VE"
        self.link.send("")
        heard, deadline = "", time.perf_counter() + 3 * _STREAM_INTERVAL
        while time.perf_counter() < deadline:
            heard += self.link.port.read_line(0)
        if len(heard.split()) > 1:
            # It is streaming, and deaf to its letter. Firmwares differ in how that is ended.
            self.link.send(f"@@={letter}\r@@ {letter}")
            time.sleep(2 * _STREAM_INTERVAL)
        self.link.port.discard()
        super().connect()

    def identity(self) -> str:
        return "Alicat " + " ".join(super().identity().split())

    def reach(self) -> dict[str, tuple[float, float]]:
        return {"pressure": (_LOWEST * self.options.full_scale, self.options.full_scale)}

    def settings(self) -> dict[str, object]:
        return {"frame": " ".join(self._frame("")), "unit": self.options.unit}

    def pressure(self) -> float:
        """Infinite above its range, as when a vented chamber is pumped down."""
        frame = self._frame("")
        return math.inf if "POV" in frame else self.link.number(frame[1]) * self._pascals

    def set_pressure(self, pascals: float) -> None:
        wanted = pascals / self._pascals
        with self.link.lock:
            # Without the S, the number would count 64,000ths of full scale.
            echo = self._frame(f"S{wanted:.6f}")[2]
            if not self._agrees(echo, wanted):
                # While it ramps, the frame shows the moving set point.
                echo = self._frame("LS")[2]
            if not self._agrees(echo, wanted):
                raise self.failure(
                    f"the set point stays at {echo}, not {wanted:g}. Set its set-point source "
                    "to Serial, and check the unit and full scale in the bench file."
                )
            # Only now, or it would chase the old set point.
            self._frame("C")

    def make_safe(self) -> None:
        """A set point of 0 would ask for a full pump-down, so the valves are held closed."""
        with self.link.lock:
            if not self.link.in_step:
                self.link.send(f"{self._letter}HC")
            self._frame("HC")

    def _agrees(self, echo: str, wanted: float) -> bool:
        found = self.link.number(echo)
        last_digit = 10.0 ** int(Decimal(echo).as_tuple().exponent)
        step: float = self.options.full_scale / self._pascals / 64_000
        return abs(found - wanted) <= last_digit + step

    def _frame(self, command: str) -> list[str]:
        """The letter, the pressure, the set point, and any flags."""
        reply = self.link.ask(self._letter + command)
        if reply == "?":
            raise self.failure(f"it does not know the command {self._letter}{command}")
        if len(frame := reply.upper().split()) < 3 or frame[0] != self._letter:
            raise self.link.garbled(reply)
        return frame
