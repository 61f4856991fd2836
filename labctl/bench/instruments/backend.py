"""What a back end is built from, and how one is found."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from labctl.core.parameters import Declared
from labctl.core.errors import InstrumentError
from labctl.core.events import Event, Instruction, Notice
from labctl.core.plugins import plugins

from .clock import Clock
from .roles import PROTOCOLS, Instrument, Role
from labctl.devices.setup import Setup

SIMULATED = "simulated"


class Operator(Protocol):
    """The person at the bench."""

    def ask(self, text: str, wants_reply: bool = False) -> str:
        """Wait for a confirmation or a typed reply."""

    def warn(self, text: str) -> None:
        """Say something that must not be missed, without waiting."""

    def instruct(self, text: str) -> None:
        """Say what must be switched off by hand, without waiting."""


class Unattended:
    """The operator where nobody can be asked."""

    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit = emit

    def ask(self, text: str, wants_reply: bool = False) -> str:
        raise InstrumentError(f"this needs an operator, and so a run: {text}")

    def warn(self, text: str) -> None:
        self._emit(Notice(text, warning=True))

    def instruct(self, text: str) -> None:
        self._emit(Instruction(text))


class Simulator(Clock, Protocol):
    """The world that simulated instruments share. It is also their clock."""

    def mount(self, name: str, setup: Setup, seed: int, realtime: bool, first_unit: int) -> None:
        """Wire this set-up's device to the instruments, for a run that starts at this unit."""

    def instrument(self, role: Role) -> Instrument:
        """The simulated instrument for this role."""

    def mirror(self, role: Role, manual: Instrument) -> Instrument:
        """An instrument that does to the simulated one what the operator confirms."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Station:
    """What a back end is given of the bench."""

    clock: Clock
    operator: Operator
    log: Callable[[str], None]
    """Takes what goes over the wire, for the run's journal."""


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

    def reach(self) -> dict[str, tuple[float, float]]:
        return {}

    def live_output(self) -> str:
        return ""

    def fault(self) -> str:
        return ""

    def set_ceiling(self, highest: float) -> None:
        pass

    def rails(self) -> tuple[int, int]:
        """Only a DAQ is asked. One whose converter has fewer than 16 bits overrides this."""
        return -(2**15), 2**15 - 1

    def close(self) -> None:
        pass


def backends() -> dict[str, list[str]]:
    """The names of the installed back ends for each role."""
    found: dict[str, list[str]] = {role: [SIMULATED] for role in PROTOCOLS}
    for role, _, name in (key.partition(".") for key in sorted(plugins("backends"))):
        found.setdefault(role, []).append(name)
    return found


def find_backend(role: Role, name: str) -> type[Backend]:
    backend: type[Backend] = plugins("backends")[f"{role}.{name}"].load()
    return backend
