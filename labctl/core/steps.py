"""The steps of a plan. They are plain data: only the engine touches instruments."""

from dataclasses import dataclass

from .drives import Drive


@dataclass(frozen=True, kw_only=True)
class Set:
    """Bring conditions to these values and wait until they are there. None leaves one alone."""

    bias: float | None = None
    pressure: float | None = None
    temperature: float | None = None
    angle: float | None = None

    def targets(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class Wait:
    """Let time pass on the bench's clock."""

    seconds: float


@dataclass(frozen=True)
class Ask:
    """Show the operator a message and wait for a confirmation."""

    message: str


@dataclass(frozen=True)
class LoadPart:
    """Have the handler put this part of the lot, counted from 0, in the socket."""

    index: int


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


Action = Set | Wait | Ask | LoadPart | Play | Measure


class Together:
    """Actions recorded as one unit, such as the whole test of a part.

    A Play or a Measure outside a Together is a unit by itself.
    """

    def __init__(self, *actions: Action) -> None:
        self.actions = actions


Step = Action | Together
