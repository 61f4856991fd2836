"""What a plan will ask of each instrument, and the check that the instruments can do it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from labctl.bench.acquirers.acquirer import Need, acquirers_of, drive_roles
from labctl.bench.channels.channel import units_of
from labctl.bench.instruments.rack import Rack
from labctl.core.errors import InputError, InstrumentError
from labctl.core.units import format_quantity

_DRIVE_UNITS = {"drive": "V", "amplitude": "V", "frequency": "Hz"}


@dataclass
class Requirements:
    roles: dict[str, dict[str, tuple[float, float]]] = field(default_factory=dict)
    """For each role in use, the lowest and highest value of each quantity at its terminals."""
    acquirers: set[str] = field(default_factory=set)

    def add(self, needs: Iterable[Need]) -> None:
        for role, quantity, value in needs:
            spans = self.roles.setdefault(role, {})
            if quantity:
                low, high = spans.get(quantity, (value, value))
                spans[quantity] = min(low, value), max(high, value)


def check_instruments(rack: Rack, required: Requirements) -> None:
    """Raise unless the instruments can do all that the plan asks. No output moves."""
    # A source that cannot be reached may be on, whether or not the plan uses it.
    sources = {*drive_roles(), *(output.instrument for output in rack.outputs())}
    if lacking := [role for role in rack.missing if role in required.roles or role in sources]:
        raise InstrumentError("\n".join(f"{role}: {rack.missing[role]}" for role in lacking))
    for name, acquirer in acquirers_of(rack.file.setups[rack.setup]).items():
        if name in required.acquirers:
            needed = {key for role in acquirer.instruments for key in required.roles[role]}
            acquirer.prepare(rack.instruments, needed)
    units = _DRIVE_UNITS | units_of(rack.channels)
    for role, spans in required.roles.items():
        reach = rack[role].reach()
        for quantity in spans.keys() & reach.keys():
            (low, high), unit = reach[quantity], units.get(quantity, "")
            for value in spans[quantity]:
                if not low <= value <= high:
                    raise InputError(
                        f"the plan needs the {role} to give {format_quantity(value, unit, 4)}, but "
                        f"its {quantity} reaches only from {format_quantity(low, unit, 4)} "
                        f"to {format_quantity(high, unit, 4)}"
                    )


def arm_cut_outs(rack: Rack, required: Requirements) -> None:
    for name, channel in reversed(rack.channels.items()):
        if name in required.roles.get(channel.instrument, ()) and channel.ceiling is not None:
            rack[channel.instrument].set_ceiling(channel.ceiling)
