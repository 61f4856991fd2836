"""What each instrument says of itself, found without moving an output."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from labctl.core.errors import explain
from labctl.core.events import READING_UNITS
from labctl.core.units import format_quantity

from labctl.bench.safety.requirements import configure_daq
from .rack import Rack
from labctl.bench.channels.control import readers
from .roles import Role


@dataclass
class Finding:
    identity: str = ""
    reading: str = ""
    live_output: str = ""
    settings: dict[str, object] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def survey(rack: Rack) -> dict[Role, Finding]:
    return {role: _examine(rack, role) for role in rack.file.instruments}


def _examine(rack: Rack, role: Role) -> Finding:
    if role in rack.missing:
        return Finding(problems=[rack.missing[role]])
    instrument = rack.instruments[role]
    found = Finding(instrument.identity())

    def attempt(action: Callable[[], object], about: str = "") -> None:
        try:
            action()
        except Exception as error:
            found.problems.append(about + explain(error))

    def look() -> None:
        found.live_output, found.settings = instrument.live_output(), instrument.settings()
        if role in (automatic := readers(rack)):
            quantity, read = automatic[role]
            found.reading = format_quantity(read(), READING_UNITS[quantity], digits=5)

    attempt(look)
    if role == "daq":
        for name, setup in rack.file.setups.items():
            attempt(partial(configure_daq, rack.daq, setup), f"for set-up {name}: ")
    return found
