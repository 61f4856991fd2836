"""Brings bias, pressure, temperature and angle to their targets, on the bench's clock."""

import math
import threading
from collections.abc import Callable, Iterator

from labctl.core.errors import InstrumentError, LimitError, Stopped
from labctl.core.events import READING_UNITS, Event, Notice, Readings
from labctl.core.steps import Set
from labctl.core.units import format_quantity

from .limits import check_limit
from .rack import Rack
from .roles import Instrument
from .setups import Setup

_RAMP_INTERVAL = 0.02
_LONGEST_SETTLING = 3600.0
_ANGLE_TOLERANCE = math.radians(0.05)


def ramp_bias(rack: Rack, target: float, slew: float) -> Iterator[float]:
    """Step from the value that the source reports, yielding each level as it is set."""
    source = rack.bias
    start = source.voltage()
    if source.by_hand:
        if start != target:
            source.set_voltage(target)
        yield target
        return
    steps = math.ceil(abs(target - start) / (slew * _RAMP_INTERVAL))
    for remaining in reversed(range(steps)):
        rack.clock.sleep(_RAMP_INTERVAL)
        level = target - (target - start) * remaining / steps
        source.set_voltage(level)
        yield level


def read_conditions(rack: Rack) -> Readings:
    """Whatever can be read without troubling the operator."""
    readers: dict[tuple[str, str], Callable[[], float]] = {
        ("bias", "bias"): lambda: rack.bias.voltage(),
        ("pressure", "pressure_gauge"): lambda: rack.gauge.pressure(),
        ("temperature", "temperature_controller"): lambda: rack.heater.temperature(),
        ("angle", "stage"): lambda: rack.stage.angle(),
    }
    automatic = {role for role, instrument in rack.instruments.items() if not instrument.by_hand}
    return Readings({name: read() for (name, role), read in readers.items() if role in automatic})


class Conditions:
    """Carries out Set steps for one run. Setting `stop` ends any wait with Stopped."""

    def __init__(
        self, rack: Rack, setup: Setup, stop: threading.Event, emit: Callable[[Event], None]
    ) -> None:
        self._rack, self._setup, self._stop, self._emit = rack, setup, stop, emit

    def wait(self, seconds: float) -> None:
        self._rack.clock.sleep(seconds, self._stop)
        if self._stop.is_set():
            raise Stopped

    def apply(self, step: Set) -> None:
        """The bias goes last, so that a run does not switch it on while the chamber settles."""
        rack, setup = self._rack, self._setup
        if step.temperature is not None:
            rack.heater.set_temperature(step.temperature)
        if step.pressure is not None:
            rack.valve.set_pressure(step.pressure)
        if step.angle is not None:
            rack.stage.set_angle(step.angle)
            self._settle("angle", step.angle, _ANGLE_TOLERANCE, rack.stage, 0.05)
        if step.temperature is not None:
            tolerance = setup.temperature_tolerance
            self._settle("temperature", step.temperature, tolerance, rack.heater, 2.0)
        if step.pressure is not None:
            tolerance = setup.pressure_tolerance * step.pressure
            self._settle("pressure", step.pressure, tolerance, rack.gauge, 0.5)
        if step.bias is not None:
            for level in ramp_bias(rack, step.bias, setup.limits.bias_slew):
                self._emit(Readings({"bias": level}))
                self.wait(0)

    def _settle(
        self, quantity: str, target: float, tolerance: float, sensor: Instrument, interval: float
    ) -> None:
        """Wait for two readings in a row near the target, as one may be a swing through it."""
        unit = READING_UNITS[quantity]
        wanted = format_quantity(target, unit)
        deadline = self._rack.clock.now() + _LONGEST_SETTLING
        was_near = announced = False
        while True:
            value: float = getattr(sensor, quantity)()
            self._emit(Readings({quantity: value}))
            near = abs(value - target) <= tolerance
            seen = format_quantity(value, unit, digits=4)
            if near and (was_near or sensor.by_hand):
                return
            if sensor.by_hand:
                if self._accepted(quantity, value, f"The {quantity} is {seen}, not {wanted}."):
                    return
                continue
            if self._rack.clock.now() > deadline:
                raise InstrumentError(f"after an hour the {quantity} is {seen}, not {wanted}")
            if not (near or announced or quantity == "angle"):
                self._emit(Notice(f"Waiting for the {quantity} to reach {wanted}."))
                announced = True
            was_near = near
            self.wait(interval)

    def _accepted(self, quantity: str, value: float, mismatch: str) -> bool:
        """Lets the operator go on off target, but never beyond a limit."""
        try:
            check_limit(quantity, value, self._setup)
        except LimitError as error:
            self._rack.operator.ask(f"{error}. Correct it, and read it again.")
            return False
        question = f"{mismatch} Type yes to go on like this, or nothing to read it again."
        accepted = self._rack.operator.ask(question, wants_reply=True).strip().lower() == "yes"
        if accepted:
            self._emit(Notice(mismatch, warning=True))
        return accepted
