"""What each instrument says of itself, found without moving an output."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from labctl.bench.acquirers.acquirer import acquirers_of
from labctl.bench.safety.limits import check_channel
from labctl.core.errors import explain
from labctl.core.units import format_quantity

from .rack import Rack


@dataclass
class InstrumentReport:
    identity: str = ""
    reading: str = ""
    live_output: str = ""
    settings: dict[str, object] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def survey(rack: Rack) -> dict[str, InstrumentReport]:
    return {role: _examine(rack, role) for role in rack.file.instruments}


def _examine(rack: Rack, role: str) -> InstrumentReport:
    if role in rack.missing:
        return InstrumentReport(problems=[rack.missing[role]])
    instrument = rack.instruments[role]
    found = InstrumentReport(instrument.identity())

    def attempt(action: Callable[[], object], about: str = "") -> None:
        try:
            action()
        except Exception as error:
            found.problems.append(about + explain(error))

    def look() -> None:
        found.live_output, found.settings = instrument.live_output(), instrument.settings()
        channels = [c for c in rack.channels.values() if role in rack.automatic_sensors(c)]
        values = {channel: channel.read(instrument) for channel in channels}
        found.reading = ", ".join(
            f"{c.name} " * (len(values) > 1) + format_quantity(value, c.unit, digits=5)
            for c, value in values.items()
        )
        # A run can bring its chamber into range, but not a channel that can only be read.
        for channel, value in values.items():
            if not channel.set:
                attempt(partial(check_channel, channel, value, is_reading=True))

    attempt(look)
    for name, setup in rack.file.setups.items():
        for acquirer in acquirers_of(setup).values():
            if acquirer.instruments[:1] == (role,) and set(acquirer.instruments) <= set(
                rack.instruments
            ):
                attempt(partial(acquirer.prepare, rack.instruments, ()), f"for set-up {name}: ")
    return found
