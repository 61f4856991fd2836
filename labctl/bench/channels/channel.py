"""The extension point for a slow quantity."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from pydantic import Field, StrictInt

from labctl.core.errors import InputError
from labctl.core.parameters import Declared
from labctl.core.plugins import load_plugin, plugins, working_plugins
from labctl.core.units import Number, Seconds, is_si_unit, parse_quantity
from labctl.devices.setup import Setup

_NAME = r"^[A-Za-z][A-Za-z0-9_.]{0,63}$"
# These words have another meaning where channels are named.
_RESERVED = {"drive", "frequency", "setup", "realtime", "unit", "time", "kind", "self"}
_TOLERANCE_SHARE = 1e-3


class _Keys(Declared):
    """The keys of a bench file's `[channels.NAME]`. Quantities are in the channel's own unit."""

    unit: str = Field("", pattern=r"^([^\W\d]|[°%/]|\*|\^-?\d){0,24}$")
    instrument: str = Field("", pattern=f"^$|{_NAME}")
    get: str = Field("", pattern=f"^$|{_NAME}")
    set: str = Field("", pattern=f"^$|{_NAME}")
    limits: tuple[float | str, float | str] | None = None
    slew: float | str | None = None
    safe: float | str | None = None
    tolerance: float | str | None = None
    order: StrictInt = 0
    gain: Number = 1
    longest_settling: Seconds = Field(60, gt=0, le=86_400)


class Channel:
    """A named slow quantity with a unit, which can be read and perhaps set.

    A table `[channels.NAME]` in the bench file makes one. A subclass in the entry-point group
    `labctl.channels` gives the defaults for its name, and may change how it is read and set.

    Parameters
    ----------
    name : str
        The name that `Set`, `Read`, scans and the window use.
    setup : Setup
        The set-up that is wired.

    Attributes
    ----------
    unit : str
        The SI unit.
    instrument : str
        The name of its instrument in the bench file.
    get, set : str
        The names of the instrument's methods. Without `set`, the channel is only read.
    limits : tuple of float
        The lowest and the highest value. A reading beyond them trips a run.
    slew : float
        The speed of its ramps, in its unit for each second. Without one, it is set at once.
    safe : float
        The value to which it returns when a run ends, however that happens.
    tolerance : float
        How near it must come to a target. By default this is 0.1% of its range.
    order : int
        Channels are set in rising order, and made safe in falling order. The bias has 0.
    gain : float
        The value at the device for a value of 1 at the instrument.
    longest_settling : float
        The seconds after which a target that has not been reached fails the run.

    Examples
    --------
    >>> class MagneticField(labctl.Channel):
    ...     unit, instrument = "T", "magnet"
    ...     get, set = "field", "set_field"
    ...     safe = 0.0
    """

    unit: str = ""
    instrument: str = ""
    get: str = ""
    set: str = ""
    limits: tuple[float, float] | None = None
    slew: float | None = None
    safe: float | None = None
    tolerance: float | None = None
    order: int = 0
    gain: float = 1.0
    longest_settling: float = 60.0

    better_sensor: ClassVar[str] = ""
    """The role of an instrument whose readings count before those of its own, if there is one."""
    required_keys: ClassVar[tuple[str, ...]] = ()
    """The keys that a set-up must state if a real bench has its instrument."""
    poll_interval: ClassVar[float] = 0.05
    """The seconds between two readings while it settles. With 0, nothing waits for it."""
    is_slow: ClassVar[bool] = False
    """Whether it takes minutes to change. Waits are then announced, and scans change it least."""
    is_monitored: ClassVar[bool] = True
    drifts_back: ClassVar[bool] = False
    """Whether it drifts after it has been let go, so that a run must wait until it is steady."""
    digits: ClassVar[int] = 3
    """The digits that a display shows."""

    def __init__(self, name: str, setup: Setup) -> None:
        self.name = name
        if name in setup.channels:
            self._take_keys(setup.channels[name])

    @property
    def is_output(self) -> bool:
        """An output is set last, and must be in range at all times. The others are the chamber."""
        return self.safe is not None

    @property
    def sensors(self) -> tuple[str, ...]:
        """The roles that can read it, with the best one last."""
        return tuple(filter(None, (self.instrument, self.better_sensor)))

    @property
    def ceiling(self) -> float | None:
        """The level at which its instrument's own cut-out is armed."""
        return None

    def is_on(self, value: float) -> bool:
        """Say whether a reading shows an output away from its safe value."""
        return self.safe is not None and not abs(value - self.safe) <= self.tolerance_at(self.safe)

    def ramp_time(self, start: float | None, target: float | None) -> float:
        """Return the seconds that a ramp takes. None stands for the safe value."""
        first, last = ((self.safe or 0.0) if each is None else each for each in (start, target))
        return abs(last - first) / self.slew if self.slew else 0.0

    def read(self, instrument: Any) -> float:
        return float(getattr(instrument, self.get)()) * self.gain + 0.0

    def write(self, instrument: Any, value: float) -> None:
        getattr(instrument, self.set)(value / self.gain + 0.0)

    def after_settling(self, instrument: Any) -> None:
        """A subclass may wait here for more than the reading shows."""

    def tolerance_at(self, value: float) -> float:
        low, high = self.limits or (0, abs(value))
        return self.tolerance or _TOLERANCE_SHARE * (high - low)

    def scatter_at(self, limit: float) -> float:
        """Return how far a reading may pass a limit, since a target at the limit is allowed."""
        return self.tolerance_at(limit)

    def negligible_change_at(self, value: float) -> float:
        """Return the change that the pull-in guard's margin covers."""
        return 2 * self.tolerance_at(value)

    def assumed_value(self, roles: Collection[str] | None) -> float | None:
        """Return what the guard takes it to be until it is read or set, on a bench with `roles`."""
        return self.safe or 0.0

    def check_complete(self) -> None:
        """Raise unless the channel is safe to use. This is asked once its instrument is there."""
        needed = ("instrument", "get", *(("limits", "safe") if self.set else ()))
        if lacking := [key for key in needed if getattr(self, key) in (None, "")]:
            raise InputError(fields={f"channels.{self.name}.{k}": "is required" for k in lacking})

    def _take_keys(self, table: Mapping[str, Any]) -> None:
        within = f"channels.{self.name}"
        if not (self.name.isidentifier() and self.name.isascii()) or self.name in _RESERVED:
            raise InputError(fields={within: "give it another name, of letters, digits and _"})
        keys = _Keys.parse(table, within)
        stated = {key: value for key, value in keys if key in keys.model_fields_set}
        if not is_si_unit(unit := stated.get("unit", self.unit)):
            reason = (
                "write the SI unit, without a prefix. `gain` converts the instrument's own unit"
            )
            raise InputError(fields={f"{within}.unit": reason})
        for key, value in stated.items():
            try:
                if key == "limits":
                    value = tuple(_in_unit(end, unit) for end in value)
                elif key in ("slew", "safe", "tolerance"):
                    value = _in_unit(value, f"{unit or 1}/s" if key == "slew" else unit)
                if key in ("slew", "tolerance") and value <= 0:
                    raise ValueError("must be more than 0")
                if key == "gain" and not value:
                    raise ValueError("cannot be 0")
            except ValueError as error:
                raise InputError(fields={f"{within}.{key}": str(error)}) from None
            setattr(self, key, value)
        if self.limits and not self.limits[0] < self.limits[1]:
            raise InputError(fields={f"{within}.limits": "write [lowest, highest]"})
        if (
            self.limits
            and self.safe is not None
            and not self.limits[0] <= self.safe <= self.limits[1]
        ):
            raise InputError(fields={f"{within}.safe": "lies beyond the channel's limits"})


def channels_of(setup: Setup) -> dict[str, Channel]:
    """Return every installed channel and those of the bench file, in the order they are set."""
    kinds = working_plugins("channels") | {
        name: load_plugin("channels", name) if name in plugins("channels") else Channel
        for name in setup.channels
    }
    channels: list[Channel] = [kind(name, setup) for name, kind in kinds.items()]
    return {each.name: each for each in sorted(channels, key=lambda each: each.order)}


def settable_units(setup: Setup | None = None) -> dict[str, str]:
    """Return the unit of each channel that can be set. No set-up means the installed ones."""
    channels = channels_of(setup) if setup else working_plugins("channels")
    return {name: channel.unit for name, channel in channels.items() if channel.set}


def units_of(channels: Mapping[str, Channel]) -> dict[str, str]:
    return {name: channel.unit for name, channel in channels.items()}


def _in_unit(value: float | str, unit: str) -> float:
    return parse_quantity(value, unit) if isinstance(value, str) else float(value)
