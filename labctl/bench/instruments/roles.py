"""The methods that labctl asks of an instrument in each of the built-in roles.

A role is an instrument's name in the bench file. A new channel or acquirer brings its own roles.

Values are SI, and volts are peak volts at the instrument's own terminals: the engine applies the
set-up's gains.
"""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from labctl.core.arrays import Counts, Floats
from labctl.core.recorded import Part

# These are busy or have nothing to say during a run, so they are not asked for faults.
UNPOLLED = ("daq", "handler")


@runtime_checkable
class Instrument(Protocol):
    by_hand: bool
    """Each call costs the operator a prompt, so the engine neither polls nor ramps."""

    def identity(self) -> str: ...

    def settings(self) -> dict[str, object]:
        """Return its settings, for the run file."""

    def reach(self) -> dict[str, tuple[float, float]]:
        """Return the range of its drive, amplitude or frequency, or of a channel that it sets."""

    def live_output(self) -> str:
        """Say in a few words what is switched on. Return "" if nothing is known to be."""

    def fault(self) -> str:
        """Say what is wrong now, such as a source in compliance. Return "" if nothing is."""

    def set_ceiling(self, highest: float) -> None:
        """Arm its own cut-out, if it has one. A bias source is off when it gets this."""

    def make_safe(self) -> None:
        """Switch off or hold still. Never waits for the operator."""

    def close(self) -> None: ...


@runtime_checkable
class Daq(Instrument, Protocol):
    """Outputs and inputs on one clock. `make_safe` drops the queue and writes 0 V."""

    def configure(
        self, rate: float, outputs: Sequence[str], inputs: Sequence[str], volts: float
    ) -> None:
        """Prepare a stream at exactly this rate, with this input range. No output moves."""

    def scaling(self) -> Sequence[Sequence[float]]:
        """Return each input's volts as a polynomial in the raw count, constant term first."""

    def rails(self) -> tuple[int, int]:
        """The lowest and highest raw count, at which an input clips. Valid after `configure`."""

    def write(self, samples: Floats) -> None:
        """Queue volts, a row for each output."""

    def start(self) -> None: ...

    def read(self, count: int) -> Counts:
        """Wait for the next samples, a row for each input. Raises GapError after a break."""


@runtime_checkable
class BiasSource(Instrument, Protocol):
    def voltage(self) -> float: ...

    def set_voltage(self, volts: float) -> None:
        """Go there at once, with the output on. The engine does the ramping."""


@runtime_checkable
class FunctionGenerator(Instrument, Protocol):
    def set_sine(self, frequency: float, amplitude: float) -> None:
        """Play this sine, with the output on and without a jump in phase."""


@runtime_checkable
class LockIn(Instrument, Protocol):
    def set_settling_time(self, seconds: float) -> None:
        """Choose a filter that settles to 0.1% within this time."""

    def response(self, frequency: float) -> complex:
        """Return the input at the generator's frequency, with phase 0 at the generator's phase."""


@runtime_checkable
class PressureGauge(Instrument, Protocol):
    def pressure(self) -> float: ...


@runtime_checkable
class PressureController(Instrument, Protocol):
    def pressure(self) -> float:
        """Read its own sensor, which is the one that it regulates."""

    def set_pressure(self, pascals: float) -> None: ...


@runtime_checkable
class TemperatureController(Instrument, Protocol):
    def temperature(self) -> float: ...

    def set_temperature(self, kelvin: float) -> None: ...


@runtime_checkable
class RotationStage(Instrument, Protocol):
    """At an angle a, the device feels an acceleration of g sin(a)."""

    def angle(self) -> float: ...

    def set_angle(self, radians: float) -> None:
        """Start the move."""

    def come_to_rest(self) -> None:
        """Return once the move is over and its shaking has died. The target is near already."""


@runtime_checkable
class PartHandler(Instrument, Protocol):
    def load(self, index: int) -> Part:
        """Return once that part of the lot is in the socket. -1 is a dummy that shorts it."""


PROTOCOLS: dict[str, type] = {
    "daq": Daq,
    "bias": BiasSource,
    "generator": FunctionGenerator,
    "lock_in": LockIn,
    "pressure_gauge": PressureGauge,
    "pressure_controller": PressureController,
    "temperature_controller": TemperatureController,
    "stage": RotationStage,
    "handler": PartHandler,
}
