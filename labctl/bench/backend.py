"""What a back end is built from, and how one is found."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from labctl.core.declared import Declared
from labctl.core.plugins import plugins

from .clock import Clock
from .roles import Instrument, Role
from .setups import Setup

SIMULATED = "simulated"


class Operator(Protocol):
    """The person at the bench."""

    def ask(self, text: str, wants_reply: bool = False) -> str:
        """Wait for a confirmation or a typed reply."""

    def warn(self, text: str) -> None:
        """Say something that must not be missed, without waiting."""

    def instruct(self, text: str) -> None:
        """Say what must be switched off by hand, without waiting."""


class Simulator(Clock, Protocol):
    """The world that simulated instruments share. It is also their clock."""

    def check(self, name: str, setup: Setup) -> None:
        """Raise InputError if the set-up's `simulation` table is wrong."""

    def mount(self, name: str, setup: Setup, seed: int, realtime: bool) -> None:
        """Wire this set-up's device to the instruments for a run."""

    def mirror(self, manual: Instrument, simulated: Instrument) -> Instrument:
        """An instrument that does to the simulated one what the operator confirms."""


@dataclass(frozen=True)
class Station:
    """What every back end on a bench shares."""

    clock: Clock
    operator: Operator


class Backend:
    """Base of back ends, registered as `ROLE.NAME` in the entry-point group `labctl.backends`.

    A subclass adds its role's methods. `Options` declares its keys in the bench file.
    Building one never changes an output.
    """

    class Options(Declared):
        pass

    by_hand: ClassVar[bool] = False

    def __init__(self, station: Station, options: Any) -> None:
        self.station = station
        self.options = options

    def settings(self) -> dict[str, object]:
        return {}

    def close(self) -> None:
        pass


def backends() -> dict[str, list[str]]:
    """The names of the installed back ends for each role."""
    found: dict[str, list[str]] = {}
    for role, _, name in (key.partition(".") for key in sorted(plugins("backends"))):
        found.setdefault(role, []).append(name)
    return found


def build(role: Role, name: str, options: Mapping[str, Any], station: Station) -> Any:
    backend: type[Backend] = plugins("backends")[f"{role}.{name}"].load()
    return backend(station, backend.Options.parse(options, within=f"instruments.{role}"))
