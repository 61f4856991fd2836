"""Checks values and steps against a set-up's limits.

The front checks a whole plan before it plays, and the worker checks each step again.
"""

import math
from collections.abc import Collection, Iterator, Mapping

from labctl.bench.acquirers.acquirer import Need, Routing
from labctl.bench.channels.channel import Channel, channels_of, units_of
from labctl.core.errors import InputError, LimitError
from labctl.core.parameters import Declared
from labctl.core.steps import FREQUENCY_RANGE, Action, Excitation, Read, as_action
from labctl.core.units import format_quantity
from labctl.devices.setup import Setup


def check_channel(channel: Channel, value: float, is_reading: bool = False) -> None:
    """Raise LimitError unless the value is allowed. A reading may scatter about a limit."""
    low, high = channel.limits or (-math.inf, math.inf)
    slack = channel.scatter_at(low if value < low else high) if is_reading and channel.limits else 0
    _check(channel.name, channel.unit, value, low, high, slack)


def check_limit(quantity: str, value: float, setup: Setup) -> None:
    """The quantity is "drive", "frequency" or the name of a channel."""
    if quantity == "drive":
        _check(quantity, "V", value, -setup.limits.drive, setup.limits.drive)
    elif quantity == "frequency":
        _check(quantity, "Hz", value, *FREQUENCY_RANGE)
    elif channel := channels_of(setup).get(quantity):
        check_channel(channel, value)
    else:
        raise LimitError(f"the bench has no channel {quantity!r}")


def check_values(values: Mapping[str, tuple[str, float]], setup: Setup) -> None:
    """Refuse by name each value that lies beyond the limit of its quantity."""
    reasons = {}
    for name, (quantity, value) in values.items():
        try:
            check_limit(quantity, value, setup)
        except LimitError as error:
            reasons[name] = str(error)
    if reasons:
        raise LimitError(fields=reasons)


def check_fields(fields: Declared, setup: Setup) -> None:
    """Refuse by name each field that is declared with a limit and lies beyond it."""
    units = units_of(channels_of(setup))
    for spec in fields.specs():
        if (unit := units.get(spec.limit or "", spec.unit)) != spec.unit:
            reason = f"it is declared in {spec.unit}, but the {spec.limit} is in {unit}"
            raise InputError(fields={spec.name: reason})
    given = ((spec, getattr(fields, spec.name)) for spec in fields.specs())
    check_values({s.name: (s.limit, v) for s, v in given if s.limit and v is not None}, setup)


class StepChecker:
    """Checks actions in the order in which they play, since the bias limits the drive."""

    def __init__(self, setup: Setup, roles: Collection[str]) -> None:
        self._setup, self._roles = setup, roles
        self.channels, self.acquirer_for = channels_of(setup), Routing(setup, roles)
        self.values: dict[str, float] = {}
        """The value to which each channel has last been set."""

    @property
    def has_output_on(self) -> bool:
        channels = self.channels
        return any(channels[k].safe not in (None, value) for k, value in self.values.items())

    def check(self, action: Action) -> list[Need]:
        """Return what the action needs of the instruments, or raise InputError."""
        as_action(action).check()
        check_limit("drive", action.peak, self._setup)
        for name, value in action.targets.items():
            if not self.channels[name].set:
                raise InputError(f"the channel {name} can only be read")
            check_channel(self.channels[name], value)
        needs = list(self._needs(action))
        if lacking := {role: None for role, _, _ in needs if role not in self._roles}:
            raise InputError(f"the plan needs {' and '.join(lacking)}, which the bench file lacks")
        self.values |= action.targets
        self._check_total(self.values.get("bias", 0.0), action.peak)
        return needs

    def _needs(self, action: Action) -> Iterator[Need]:
        roles = [*action.instruments]
        for name, value in action.targets.items():
            yield self.channels[name].instrument, name, value / self.channels[name].gain
        if isinstance(action, Read):
            for sensors in (self.channels[name].sensors for name in action.channels):
                roles += [role for role in sensors if role in self._roles][-1:] or sensors[-1:]
        if isinstance(action, Excitation):
            (acquirer := self.acquirer_for(action)).check(action)
            roles += acquirer.instruments
            yield from acquirer.needs(action)
        yield from ((role, "", 0.0) for role in roles)

    def _check_total(self, bias: float, drive: float) -> None:
        if abs(bias) + drive > (total := self._setup.limits.total or math.inf) * (1 + 1e-12):
            raise LimitError(
                f"{format_quantity(bias, 'V')} of bias and {format_quantity(drive, 'V')} of "
                f"drive add up to more than the total limit of {format_quantity(total, 'V')}"
            )


def _check(
    quantity: str, unit: str, value: float, low: float, high: float, slack: float = 0
) -> None:
    if not low - slack <= value <= high + slack:
        raise LimitError(
            f"{format_quantity(value, unit, 4 if slack else 12)} is beyond the set-up's {quantity} "
            f"limit of {format_quantity(low if value < low else high, unit)}"
        )
