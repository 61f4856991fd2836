"""Before a run: can these instruments do it?"""

from labctl.core.errors import InputError, InstrumentError
from labctl.core.units import format_quantity

from .demands import UNITS, Demands
from .rack import Rack
from .roles import SOURCES, Daq
from .setups import Setup

# A wrong gain is what a loopback is there to find, so it gets the widest range.
_LOOPBACK_RANGE = 10.0


def configure_daq(daq: Daq, setup: Setup, loopback: bool = False) -> None:
    if loopback and setup.loopback:
        daq.configure(setup.sample_rate, setup.outputs, [setup.loopback], _LOOPBACK_RANGE)
    else:
        inputs = [setup.input, *setup.extra_inputs]
        daq.configure(setup.sample_rate, setup.outputs, inputs, setup.input_range)


def check_instruments(rack: Rack, setup: Setup, demands: Demands) -> None:
    """Raise unless the instruments can do all that the plan asks. No output moves."""
    # A source that cannot be reached may be on, whether or not the plan uses it.
    lacking = [role for role in rack.missing if role in demands.roles or role in SOURCES]
    if lacking:
        raise InstrumentError("\n".join(f"{role}: {rack.missing[role]}" for role in lacking))
    if "daq" in demands.roles:
        configure_daq(rack.daq, setup, demands.loopback)
    for role, spans in demands.roles.items():
        reach = rack.instruments[role].reach()
        for quantity in spans.keys() & reach.keys():
            (low, high), unit = reach[quantity], UNITS[quantity]
            for value in spans[quantity]:
                if not low <= value <= high:
                    raise InputError(
                        f"the plan needs the {role} to give {format_quantity(value, unit, 4)}, but "
                        f"its {quantity} reaches only from {format_quantity(low, unit, 4)} "
                        f"to {format_quantity(high, unit, 4)}"
                    )
