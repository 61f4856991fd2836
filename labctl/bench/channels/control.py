"""Brings bias, pressure, temperature and angle to their targets, on the bench's clock."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator

from labctl.core.errors import InstrumentError, LimitError, Stopped, Tripped
from labctl.core.events import READING_UNITS, Event, Notice, Readings
from labctl.core.steps import Set
from labctl.core.units import format_quantity

from labctl.bench.safety.limits import check_limit
from labctl.bench.instruments.rack import Rack
from labctl.bench.instruments.roles import Instrument
from labctl.devices.setup import Setup

from collections.abc import Callable

from labctl.core.errors import Stopped, explain
from labctl.core.events import Readings

from labctl.bench.instruments.rack import Rack
from labctl.bench.instruments.roles import Role

_RAMP_INTERVAL = 0.02
_LONGEST_SETTLING = 3600.0
# The temperature is steady once a minute's readings lie within the set-up's tolerance.
_STEADY_INTERVAL, _STEADY_READINGS, _LONGEST_COOLING = 5.0, 13, 4 * 3600.0
# Gauges are good to tens of percent, and Torr taken for mbar is off by a third.
_GAUGE_AGREEMENT = 1.25
_ANGLE_TOLERANCE = math.radians(0.05)


def ramp_bias(rack: Rack, target: float) -> Iterator[float]:
    """Step from the value that the source reports, yielding each level as it is set."""
    start = read_bias(rack)
    if rack.bias.by_hand:
        steps = int(start != target)
    else:
        steps = math.ceil(abs(target - start) / (rack.bias_slew * _RAMP_INTERVAL))
    for remaining in reversed(range(steps)):
        rack.clock.sleep(_RAMP_INTERVAL)
        level = target - (target - start) * remaining / steps if remaining else target
        rack.bias.set_voltage(level / rack.bias_gain + 0.0)
        yield level


class Conditions:
    """Carries out Set steps for one run. Setting `stop` ends any wait with Stopped.

    Setting `unbiased` brings the bias to zero, and keeps it there, while the chamber settles.
    """

    def __init__(
        self,
        rack: Rack,
        setup: Setup,
        stop: threading.Event,
        emit: Callable[[Event], None],
        unbiased: threading.Event | None = None,
    ) -> None:
        self._unbiased = unbiased or threading.Event()
        self._rack, self._setup, self._stop, self._emit = rack, setup, stop, emit

    def wait(self, seconds: float) -> None:
        self._rack.clock.sleep(seconds, self._stop)
        if self._stop.is_set():
            raise Stopped

    def apply(self, step: Set, before_bias: Callable[[], None] = lambda: None) -> None:
        """The bias goes last, so that a run does not switch it on while the chamber settles."""
        rack, setup = self._rack, self._setup
        if step.temperature is not None:
            rack.cooling.set()
            rack.heater.set_temperature(step.temperature)
        if step.pressure is not None:
            rack.valve.set_pressure(step.pressure)
        if step.angle is not None:
            rack.stage.set_angle(step.angle)
            self._settle("angle", step.angle, _ANGLE_TOLERANCE, rack.stage, 0.05)
            rack.stage.come_to_rest()
        if step.temperature is not None:
            tolerance = setup.temperature_tolerance
            self._settle("temperature", step.temperature, tolerance, rack.heater, 2.0)
        if step.pressure is not None:
            self._settle_pressure(step.pressure)
        if step.bias is not None and not self._unbiased.is_set():
            if step.bias:
                before_bias()
            self.ramp(step.bias)
            if fault := rack.bias.fault():
                raise Tripped(fault)

    def await_steady_temperature(self) -> None:
        """A run that leaves the temperature alone must not measure while the device cools."""
        rack, why = self._rack, "The heater was on earlier, and the device may still be cooling."
        if rack.heater.by_hand:
            rack.operator.ask(f"{why} Wait until the temperature is steady.")
        else:
            self._emit(Notice(f"{why} Waiting until the temperature is steady for a minute."))
            self._await_steady_readings()
        # A heater that is on now is switched off when this run ends.
        if not rack.heater.live_output():
            rack.cooling.clear()

    def _await_steady_readings(self) -> None:
        recent = deque[float](maxlen=_STEADY_READINGS)
        deadline = self._rack.clock.now() + _LONGEST_COOLING
        while True:
            recent.append(self._rack.heater.temperature())
            self._emit(Readings({"temperature": recent[-1]}))
            change = max(recent) - min(recent)
            if len(recent) == _STEADY_READINGS and change <= self._setup.temperature_tolerance:
                return
            if self._rack.clock.now() > deadline:
                raise InstrumentError(
                    f"after four hours the temperature still changes by {change:.2g} K a minute. "
                    "Set a temperature for the run, or raise temperature_tolerance"
                )
            self.wait(_STEADY_INTERVAL)

    def ramp(self, bias: float) -> None:
        for level in ramp_bias(self._rack, bias):
            self._emit(Readings({"bias": level}))
            self.wait(0)

    def _settle_pressure(self, target: float) -> None:
        """A controller regulates by its own sensor, so a gauge might never show the target."""
        rack, tolerance = self._rack, self._setup.pressure_tolerance * target
        has_gauge = "pressure_gauge" in rack.instruments
        if rack.valve.by_hand:
            self._settle(
                "pressure", target, tolerance, rack.gauge if has_gauge else rack.valve, 0.5
            )
            return
        self._settle("pressure", target, tolerance, rack.valve, 0.5)
        if has_gauge:
            try:
                self._emit(Readings({"pressure": (shown := rack.gauge.pressure())}))
            except InstrumentError as error:
                self._emit(Notice(f"The gauge cannot confirm the pressure: {error}", warning=True))
                return
            if not 1 / _GAUGE_AGREEMENT < shown / target < _GAUGE_AGREEMENT:
                text = (
                    f"The gauge shows {format_quantity(shown, 'Pa', digits=3)} where the "
                    f"controller holds {format_quantity(target, 'Pa')}. Check its unit and the gas."
                )
                self._emit(Notice(text, warning=True))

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
            if self._unbiased.is_set():
                self.ramp(0)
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



def read_bias(rack: Rack) -> float:
    """At the device."""
    return rack.bias.voltage() * rack.bias_gain + 0.0


def readers(rack: Rack) -> dict[Role, tuple[str, Callable[[], float]]]:
    """What can be read without troubling the operator. A gauge outranks a controller's sensor."""
    known: dict[Role, tuple[str, Callable[[], float]]] = {
        "bias": ("bias", lambda: read_bias(rack)),
        "pressure_controller": ("pressure", lambda: rack.valve.pressure()),
        "pressure_gauge": ("pressure", lambda: rack.gauge.pressure()),
        "temperature_controller": ("temperature", lambda: rack.heater.temperature()),
        "stage": ("angle", lambda: rack.stage.angle()),
    }
    automatic = {role for role, instrument in rack.instruments.items() if not instrument.by_hand}
    return {role: reader for role, reader in known.items() if role in automatic}


def read_conditions(rack: Rack, report: Callable[[str], None]) -> Readings:
    """A failure goes to `report`."""
    values = {}
    for quantity, read in readers(rack).values():
        try:
            values[quantity] = read()
        except Stopped:
            raise
        except Exception as error:
            report(f"The {quantity} cannot be read: {explain(error)}")
    return Readings(values)
