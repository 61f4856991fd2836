"""Reads the bias, the chamber and the stage."""

from collections.abc import Callable

from labctl.core.errors import Stopped, explain
from labctl.core.events import Readings

from .rack import Rack
from .roles import Role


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
