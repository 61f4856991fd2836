"""The pull-in guard: it plays a plan on the device's model, before the bench plays any of it."""

import math
import time
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import NamedTuple

from labctl.bench.channels.channel import channels_of
from labctl.bench.config.bench_file import BenchFile
from labctl.core.errors import LimitError
from labctl.core.steps import Action, Set
from labctl.core.units import format_quantity, round_significant
from labctl.devices.device import MARGIN, Conditions, Plan, Travel, device_of
from labctl.devices.setup import Setup

_SMALLEST_VALUE = 1e-6


class PullIn(LimitError):
    """`quantity` is "drive" or the name of a channel, and `safe` is its largest safe value."""

    def __init__(self, quantity: str, message: str, safe: float = 0.0) -> None:
        super().__init__(message)
        self.quantity, self.safe = quantity, safe


def check_travel(
    plan: Plan, setup: Setup, ringing: float = 0.0, roles: Collection[str] | None = None
) -> Travel:
    """Return the travel over a plan. Beyond the limit, raise PullIn with the largest safe value.

    The device may start with any amplitude up to `ringing`, at any phase. The `Set` steps before
    the first drive say how the bench is, and take no time. For the other channels, the guard
    assumes the worst that a bench with these `roles` allows.
    """
    limit, channels = setup.travel_limit, channels_of(setup)
    stepped = [name for name, channel in channels.items() if channel.is_output and not channel.slew]
    predict = partial(
        device_of(setup, stepped).predict_travel, start=_assumed_conditions(setup, roles)
    )

    def passes(quantity: str, scale: float, ringing: float = ringing) -> bool:
        if quantity == "drive":
            return predict(plan, drive_scale=scale, ringing=ringing).peak <= limit
        scaled = partial(_with_scaled_channel, plan, quantity, MARGIN * scale)
        return predict(scaled, drive_scale=0.0, ringing=ringing).peak <= limit

    if (travel := predict(plan, drive_scale=1.0, ringing=ringing)).peak <= limit:
        return travel
    outcome = "pull the device in" if travel.peak >= 1 else "move the device too far"
    outcome += f", and its limit is {limit:.0%} of the gap"
    outputs = [name for name, channel in channels.items() if channel.is_output]
    quantity = next((name for name in ("drive", *outputs) if passes(name, 0.0)), "")
    if not (asked := max(_levels(plan, quantity), default=0.0)):
        raise PullIn("", f"by its model, this plan could {outcome}")
    safe = _largest_passing(lambda value: passes(quantity, value / asked), asked)
    unit, advice = channels[quantity].unit if quantity in channels else "V", ""
    if ringing and passes("drive", 1.0, ringing=0.0):
        advice = (
            f"Earlier drives may have left it ringing at {100 * ringing:.2g}% of the gap, and "
            "this is safe after a wait. "
        )
    raise PullIn(
        quantity,
        f"by its model, {format_quantity(asked, unit, 4)} could {outcome}. {advice}"
        f"The largest safe {quantity} here is {format_quantity(safe, unit, 3)}",
        safe,
    )


def ringing_after(ringing: float, seconds: float, setup: Setup, conditions: Conditions) -> float:
    """Return what is left of an amplitude after a time without drive."""
    if not ringing:
        return 0.0
    known = {**_assumed_conditions(setup, None), **conditions}
    return device_of(setup).ringing_after(ringing, max(seconds, 0.0), known)


class _Left(NamedTuple):
    amplitude: float
    conditions: Conditions
    drive: int
    since: float = math.inf
    """When the drive ended."""


class Ringing:
    """Remembers how strongly each set-up's device may still ring from earlier drives.

    Amplitudes are shares of the gap. `drives` counts the calls of `begin`.
    """

    def __init__(self, file: BenchFile) -> None:
        self._file, self._counted, self.drives = file, 0.0, 0
        self._left: dict[str, _Left] = {}

    def now(self, setup: str, conditions: Conditions) -> float:
        """The chamber may have changed at any time since, so the slower decay counts."""
        if not (left := self._left.get(setup)):
            return 0.0
        quiet, model = self._time() - left.since, self._file.setups[setup]
        return max(
            ringing_after(left.amplitude, quiet, model, each)
            for each in (left.conditions, conditions)
        )

    def begin(self, setup: str, conditions: Conditions, peak: float) -> int:
        """A drive starts, and `peak` stands until it has ended. Returns its number for `end`."""
        self.drives += 1
        self._left[setup] = _Left(peak, conditions, self.drives)
        return self.drives

    def end(self, setup: str, drive: int, ringing: float) -> None:
        """The drive has ended, and has left `ringing`. A later drive has allowed for that."""
        if (left := self._left[setup]).drive == drive:
            self._left[setup] = left._replace(amplitude=ringing, since=self._time())

    def count(self, seconds: float) -> None:
        """Simulated time passes only in steps. This much has passed in one without a drive."""
        self._counted += seconds

    def _time(self) -> float:
        return self._counted if self._file.simulated else time.monotonic()


def _assumed_conditions(setup: Setup, roles: Collection[str] | None) -> Conditions:
    assumed = {name: channel.assumed_value(roles) for name, channel in channels_of(setup).items()}
    return {name: value for name, value in assumed.items() if value is not None}


def _with_scaled_channel(plan: Plan, name: str, scale: float) -> Iterator[Action | None]:
    for action in plan():
        if action and name in action.targets:
            yield Set(**{**action.targets, name: scale * action.targets[name]})
        else:
            yield action


def _levels(plan: Plan, quantity: str) -> Iterator[float]:
    for action in filter(None, plan()):
        yield action.peak if quantity == "drive" else abs(action.targets.get(quantity, 0.0))


def _largest_passing(passes: Callable[[float], bool], refused: float) -> float:
    """The answer has three digits, and is itself tried, since a weaker drive may not be safer."""
    safe = 0.0
    while refused > _SMALLEST_VALUE:
        value = round_significant((safe + refused) / 2 if safe else refused / 3, 3)
        if not safe < value < refused:
            break
        safe, refused = (value, refused) if passes(value) else (safe, value)
    return safe
