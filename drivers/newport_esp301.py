"""Newport ESP301 with a rotation stage. WS is never sent: it would block a stop."""

import math
from typing import Annotated

from pydantic import BeforeValidator, Field

from labctl.core.errors import InstrumentError
from labctl.core.units import Radians, Seconds, Unit, with_its_unit

from .links import SerialBackend

_RADIANS = {7: math.pi / 180, 9: 1.0}
_USB_BAUD = 921_600
# Trapezoid and S-curve. In the other modes the axis jogs, or follows another.
_POINT_TO_POINT = (1, 2)
_ERROR_QUEUE = 10
_POLL = 0.05
_ARRIVAL = math.radians(0.05)
_LONGEST_HOMING = 180.0
_LONGEST_STOP = 5.0
# Its own display is in degrees, so a bare number would hardly be meant in radians.
_SPELT_OUT = BeforeValidator(with_its_unit)
_Angle = Annotated[Radians, _SPELT_OUT]


class Esp301(SerialBackend):
    class Options(SerialBackend.Options):
        axis: int = Field(1, ge=1, le=3)
        level: _Angle = Field(0, ge=-math.tau, le=math.tau)
        """The position at which the device is level, which home is not."""
        travel: _Angle = Field(math.radians(95), validate_default=False, gt=0, le=math.tau)
        """How far from level the cables allow, either way."""
        speed: Annotated[float, Unit("rad/s"), _SPELT_OUT] | None = Field(None, gt=0)
        """The speed of a move. The default is the controller's."""
        dwell: Seconds = Field(0.3, ge=0, le=60)
        """The time to wait after each move, so that the shaking dies down."""

    title = "ESP301"
    model = "ESP"
    identity_query = "VE?"
    framing = {"baudrate": 19200, "rtscts": True}  # noqa: RUF012
    # Where the move in progress should end, and by when.
    _move: tuple[float, float] | None = None
    _homing = False

    def connect(self) -> None:
        try:
            super().connect()
        except InstrumentError:
            if self.options.baud or not self._answers_on_usb():
                raise
        self._axis = self.options.axis
        self._errors()
        self._identity += f", stage {self._ask_text('ID?')}"
        self._unit()

    def reach(self) -> dict[str, tuple[float, float]]:
        return {"angle": (-self.options.travel, self.options.travel)}

    def settings(self) -> dict[str, object]:
        return {"motor": self._ask("MO?"), "position": self._ask("TP"), "speed": self._ask("VA?")}

    def angle(self) -> float:
        """A refused or aborted move also counts as done, so its end is checked."""
        with self.link.lock:
            done = self._move is not None and self._ask("MD?")
            angle = self._ask("TP") * self._unit() - self.options.level
            if self._move and (done or self.station.clock.now() > self._move[1]):
                (target, _), self._move = self._move, None
                errors = self._errors()
                if errors or abs(angle - target) > _ARRIVAL:
                    where = f"{math.degrees(angle):.2f} deg, not {math.degrees(target):.2f} deg"
                    raise self.failure("; ".join(errors) or f"the stage is at {where}")
        return round(float(angle), 9) + 0.0

    def set_angle(self, radians: float) -> None:
        if (mode := self._ask("TJ?")) not in _POINT_TO_POINT:
            raise self.failure(
                f"axis {self._axis} has the trajectory mode {mode:g}, in which it jogs or follows "
                "another axis: set it to trapezoidal"
            )
        if self._homing or not self._ask("MO?"):
            self._home()
        level, travel, unit = self.options.level, self.options.travel, self._unit()
        low, high, target = ((level + angle) / unit for angle in (-travel, travel, radians))
        # Its software limits must hold zero between them.
        self._command(f"SL{min(low, 0):.5f}", f"SR{max(high, 0):.5f}")
        if self.options.speed:
            self._command(f"VA{self.options.speed / unit:.5f}")
        seconds = abs(target - self._ask("TP")) / max(self._ask("VA?"), 1e-6)
        with self.link.lock:
            self._command(f"PA{target:.5f}")
            self._move = radians, self.station.clock.now() + 2 * seconds + _LONGEST_STOP

    def come_to_rest(self) -> None:
        self._wait(_LONGEST_STOP)
        self.angle()
        self.station.clock.sleep(self.options.dwell)

    def make_safe(self) -> None:
        """The motor stays on, since the load may be out of balance."""
        self._move = None
        self.link.send(f"{self._axis}ST")
        self._wait(_LONGEST_STOP)
        self._errors()
        if self._homing:
            # A motor that is on passes for a stage that has found its home.
            self._command("MF")

    def _answers_on_usb(self) -> bool:
        """Its USB port looks like any serial port, but has another rate than its RS-232 port."""
        self.link.close()
        self.options = self.options.model_copy(update={"baud": _USB_BAUD})
        self.link = self.open_link()
        try:
            # This ends whatever it made of the question at the wrong rate.
            self.link.send("")
            super().connect()
        except InstrumentError:
            return False
        return True

    def _unit(self) -> float:
        """Return the axis's unit in radians.

        It is asked each time, since the panel can change it.
        """
        if (code := int(self._ask("SN?"))) not in _RADIANS:
            raise self.failure(f"axis {self._axis} has the unit code {code}: set it to degrees")
        return _RADIANS[code]

    def _home(self) -> None:
        """After power-up its position means nothing. Homing may turn it far, so it is asked."""
        if not self._ask("OM?"):
            raise self.failure(
                f"axis {self._axis} has the home search mode 0, which takes the position at "
                "power-up for home: choose a mode that finds the home switch"
            )
        question = "The stage must find its home, and may turn far. Type yes if it can turn freely."
        if self.station.operator.ask(question, wants_reply=True).strip().lower() != "yes":
            raise self.failure("it cannot move before it has found its home")
        self._homing = True
        self._command("MO", "OR")
        self._wait(_LONGEST_HOMING)
        if errors := self._errors():
            raise self.failure(f"homing failed: {errors[0]}")
        self._homing = False

    def _wait(self, seconds: float) -> None:
        clock = self.station.clock
        deadline = clock.now() + seconds
        while not self._ask("MD?"):
            if clock.now() > deadline:
                raise self.failure(f"the stage still moves after {seconds:g} s")
            clock.sleep(_POLL)

    def _command(self, *commands: str) -> None:
        message = ";".join(f"{self._axis}{command}" for command in commands)
        with self.link.lock:
            if errors := self._errors(f"{message};"):
                raise self.failure(f"{message} gave the error {errors[0]}")

    def _errors(self, before: str = "") -> list[str]:
        errors: list[str] = []
        while len(errors) < _ERROR_QUEUE:
            code, _, text = self.link.fields(self.link.ask(f"{before}TB?"), ",", 3)
            if not self.link.number(code):
                break
            errors.append(f"{code}, {text}")
            before = ""
        return errors

    def _ask_text(self, query: str) -> str:
        return self.link.ask(f"{self._axis}{query}")

    def _ask(self, query: str) -> float:
        return self.link.ask_number(f"{self._axis}{query}")
