"""Outputs that are found on: reported on connecting, and brought to zero before a run."""

from contextlib import suppress

from labctl.core.errors import InstrumentError, LimitError
from labctl.core.units import format_quantity

from labctl.bench.channels.control import Conditions
from .requirements import Demands
from .limits import check_limit
from labctl.bench.instruments.rack import Rack
from labctl.bench.channels.control import read_bias
from labctl.bench.instruments.roles import DRIVES
from labctl.devices.setup import Setup


def report_live_outputs(rack: Rack) -> None:
    """On connecting, which must not change them."""
    for role, instrument in rack.instruments.items():
        with suppress(InstrumentError):
            if live := instrument.live_output():
                if role == "temperature_controller":
                    rack.cooling.set()
                rack.operator.warn(
                    f"The {role} is ON: {live}. Outputs off, or `labctl bench safe`, ends that."
                )


def start_clean(rack: Rack, setup: Setup, conditions: Conditions) -> None:
    """Bring to zero whatever source was left on."""
    for role, why in rack.missing.items():
        rack.operator.warn(f"This run goes without the {role}: {why}")
    for role in DRIVES:
        if (drive := rack.instruments.get(role)) and not drive.by_hand:
            if live := drive.live_output():
                rack.operator.warn(f"The {role} was already on ({live}), and is switched off.")
            drive.make_safe()
    if "bias" in rack.instruments and not rack.bias.by_hand:
        _zero_bias(rack, setup, conditions)


def arm_cut_outs(rack: Rack, setup: Setup, demands: Demands) -> None:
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
