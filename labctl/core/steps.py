"""The steps of a plan. They are plain data: only the engine touches instruments."""

from dataclasses import dataclass
from numbers import Integral, Real

from .drives import Drive
from .errors import InputError
from .units import in_si


def _read_quantities(step: object, **units: str) -> None:
    """A step takes text with a unit wherever it takes a number."""
    for name, unit in units.items():
        value = in_si(getattr(step, name), unit)
        if not isinstance(value, Real) and not (value is None and isinstance(step, Set)):
            raise InputError(f"{type(step).__name__} takes a number, not {name}={value!r:.60}")
        object.__setattr__(step, name, value)


@dataclass(frozen=True, kw_only=True)
class Set:
    """Bring conditions to these values and wait until they are there. None leaves one alone."""

    bias: float | None = None
    pressure: float | None = None
    temperature: float | None = None
    angle: float | None = None

    def __post_init__(self) -> None:
        _read_quantities(self, bias="V", pressure="Pa", temperature="K", angle="rad")

    def targets(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class Wait:
    """Let time pass on the bench's clock."""

    seconds: float

    def __post_init__(self) -> None:
        _read_quantities(self, seconds="s")


@dataclass(frozen=True)
class Ask:
    """Show the operator a message and wait for a confirmation."""

    message: str


@dataclass(frozen=True)
class LoadPart:
    """Have the handler put this part of the lot, counted from 0, in the socket."""

    index: int

    def __post_init__(self) -> None:
        if not isinstance(self.index, Integral):
            raise InputError(f"LoadPart takes a whole number, not {self.index!r:.60}")


SHORT = -1
"""The index of a dummy part that shorts the readout's input."""


@dataclass(frozen=True)
class Play:
    """Play a drive through the DAQ and record the response. Plays in a row have no gap.

    `continues` says that the response depends on the plays before it, as on a hysteresis
    branch. After a pause the engine repeats those, unrecorded, to restore the device's state.
    No other kind of step may come between them.

    With `loopback`, the set-up's loopback input is recorded in place of the device's response.
    """

    drive: Drive
    continues: bool = False
    loopback: bool = False


@dataclass(frozen=True)
class Measure:
    """Drive with the function generator for `dwell` seconds, then read the lock-in."""

    frequency: float
    amplitude: float
    dwell: float
    continues: bool = False

    def __post_init__(self) -> None:
        _read_quantities(self, frequency="Hz", amplitude="V", dwell="s")


Action = Set | Wait | Ask | LoadPart | Play | Measure


class Together:
    """Actions recorded as one unit, such as the whole test of a part.

    A Play or a Measure outside a Together is a unit by itself.
    """

    def __init__(self, *actions: Action) -> None:
        self.actions = actions


Step = Action | Together
