"""Before a run: can these instruments do it, and is anything already on?"""

from labctl.core.errors import InputError, InstrumentError, LimitError
from labctl.core.units import format_quantity

from .conditions import Conditions, read_bias
from .demands import UNITS, Demands
from .limits import check_limit
from .rack import Rack
from .roles import DRIVES, SOURCES, Daq
from .setups import Setup

# A wrong gain is what a loopback is there to find, so it gets the widest range.
_LOOPBACK_RANGE = 10.0


def configure_daq(daq: Daq, setup: Setup, loopback: bool = False) -> None:
    if loopback and setup.loopback:
        daq.configure(setup.sample_rate, setup.outputs, setup.loopback, _LOOPBACK_RANGE)
    else:
        daq.configure(setup.sample_rate, setup.outputs, setup.input, setup.input_range)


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
                        f"the plan needs a {quantity} of {format_quantity(value, unit, 4)} at the "
                        f"{role} itself, which reaches only from {format_quantity(low, unit, 4)} "
                        f"to {format_quantity(high, unit, 4)}"
                    )


def start_clean(rack: Rack, setup: Setup, demands: Demands, conditions: Conditions) -> None:
    """Bring to zero whatever source was left on, and arm the instruments' own cut-outs."""
    for role, why in rack.missing.items():
        rack.operator.warn(f"This run goes without the {role}: {why}")
    for role in DRIVES:
        if (drive := rack.instruments.get(role)) and not drive.by_hand:
            if live := drive.live_output():
                rack.operator.warn(f"The {role} was already on, at {live}, and is switched off.")
            drive.make_safe()
    if "bias" in rack.instruments and not rack.bias.by_hand:
        _zero_bias(rack, setup, conditions)
    if "bias" in demands.roles:
        rack.bias.set_ceiling(setup.limits.bias / abs(setup.bias_gain))
    if "temperature_controller" in demands.roles:
        rack.heater.set_ceiling(setup.limits.temperature[1])


def _zero_bias(rack: Rack, setup: Setup, conditions: Conditions) -> None:
    """A source's range and compliance can be set without a glitch only while it is off."""
    try:
        check_limit("bias", found := read_bias(rack), setup)
    except LimitError as error:
        raise InstrumentError(f"the bias was already on: {error}") from None
    if found:
        rack.operator.warn(
            f"The bias was already on, at {format_quantity(found, 'V')}, and is ramped down first."
        )
        conditions.ramp(0.0)
    rack.bias.make_safe()
