"""What a back end is built from, and how one is found."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from labctl.bench.channels.channel import Channel
from labctl.core.errors import InstrumentError
from labctl.core.events import Event, Instruction, Notice
from labctl.core.parameters import Declared
from labctl.core.plugins import load_plugin, plugins
from labctl.devices.setup import Setup

from .roles import PROTOCOLS, Instrument

SIMULATED = "simulated"
ANY_ROLE = "any"
"""A back end that is registered as `any.NAME` serves the channels of any role that a lab adds."""


class Clock(Protocol):
    """Settling and dwell use the bench's clock, so that a simulated hour takes seconds."""

    @property
    def realtime(self) -> bool:
        """Whether time passes by itself."""

    def now(self) -> float: ...

    def sleep(self, seconds: float, wake: threading.Event | None = None) -> None:
        """Let time pass, ending early if `wake` is set."""


class WallClock:
    realtime = True

    def now(self) -> float:
        return time.perf_counter()

    def sleep(self, seconds: float, wake: threading.Event | None = None) -> None:
        (wake or threading.Event()).wait(seconds)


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

    def instrument(self, role: str) -> Instrument:
        """The simulated instrument for this role."""

    def mirror(self, role: str, manual: Instrument) -> Instrument:
        """An instrument that does to the simulated one what the operator confirms."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Station:
    """What a back end is given of the bench."""

    clock: Clock
    operator: Operator
    log: Callable[[str], None]
    """Takes what goes over the wire, for the run's journal."""
    channels: Sequence[Channel] = ()
    """The channels that it reads or sets."""


class Backend:
    """The base of drivers, registered as `ROLE.NAME` in the entry-point group `labctl.backends`.

    A subclass adds `identity`, `make_safe` and the methods of its role. Its `Options` declare its
    keys in the bench file. Building one never changes an output.

    Parameters
    ----------
    station : Station
        The bench's clock, its operator and its log.
    options : Options
        The values of its keys.

    Examples
    --------
    >>> class Thermometer(Backend):
    ...     def identity(self):
    ...         return "A thermometer that always shows 295 K"
    ...
    ...     def temperature(self):
    ...         return 295.0
    ...
    ...     def make_safe(self):
    ...         pass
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
    """Return the names of the installed back ends for each role."""
    found: dict[str, list[str]] = {role: [SIMULATED] for role in (*PROTOCOLS, ANY_ROLE)}
    for role, _, name in (key.partition(".") for key in sorted(plugins("backends"))):
        found.setdefault(role, []).append(name)
    return found


def has_backend(role: str, name: str) -> bool:
    return _entry_point(role, name) in plugins("backends")


def find_backend(role: str, name: str) -> type[Backend]:
    backend: type[Backend] = load_plugin("backends", _entry_point(role, name))
    return backend


def _entry_point(role: str, name: str) -> str:
    is_general = role not in PROTOCOLS and f"{role}.{name}" not in plugins("backends")
    return f"{ANY_ROLE if is_general else role}.{name}"
