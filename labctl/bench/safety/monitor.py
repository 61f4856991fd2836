"""Reads the slow instruments all the time, and trips a run that leaves its limits.

Each instrument has a thread, so that neither the stream nor another reading waits for it.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from labctl.bench.channels.channel import Channel
from labctl.bench.instruments.calls import unlogged
from labctl.bench.instruments.rack import Rack
from labctl.bench.instruments.roles import UNPOLLED
from labctl.core.errors import LimitError, Stopped, Tripped, explain
from labctl.core.events import Event, Notice, Readings

from .limits import check_channel

INTERVAL = 0.25
_IDLE_EVERY = 4


@dataclass
class _Armed:
    """The monitor's state while outputs may be on."""

    trip: Callable[[Tripped], None]
    enforced: set[str]
    """The channels that must stay in range. A chamber may start outside it, and be brought in."""
    answered: set[str] = field(default_factory=set)
    missed: set[str] = field(default_factory=set)


class Monitor:
    def __init__(self, rack: Rack, emit: Callable[[Event], None]) -> None:
        self._rack, self._emit = rack, emit
        self._armed: _Armed | None = None
        self._closed = threading.Event()
        for role in rack.file.instruments.keys() - UNPOLLED:
            threading.Thread(target=self._poll, args=(role,), name=role, daemon=True).start()

    def arm(self, trip: Callable[[Tripped], None]) -> None:
        self._armed = _Armed(trip, {output.name for output in self._rack.outputs()})

    def disarm(self) -> None:
        self._armed = None

    def close(self) -> None:
        self._closed.set()

    def before_voltage(self) -> None:
        """From here on the chamber must be in range. Raises if it is not."""
        armed, rack = self._armed, self._rack
        monitored = [channel for channel in rack.channels.values() if channel.is_monitored]
        if armed is None or armed.enforced.issuperset(channel.name for channel in monitored):
            return
        armed.enforced.update(channel.name for channel in monitored)
        chamber = (channel for channel in monitored if not channel.is_output)
        for role in {role: None for channel in chamber for role in rack.automatic_sensors(channel)}:
            self._look(role, armed)

    def _poll(self, role: str) -> None:
        for tick in count(1):
            if self._closed.wait(INTERVAL):
                return
            armed, instrument = self._armed, self._rack.instruments.get(role)
            is_monitored = all(channel.is_monitored for channel in self._channels_read_by(role))
            is_due = is_monitored if armed else tick % _IDLE_EVERY == 0
            if is_due and instrument and not instrument.by_hand:
                try:
                    with unlogged():
                        self._look(role, armed)
                except Tripped as trip:
                    if armed and armed is self._armed:
                        armed.trip(trip)

    def _channels_read_by(self, role: str) -> list[Channel]:
        return [channel for channel in self._rack.channels.values() if role in channel.sensors]

    def _look(self, role: str, armed: _Armed | None) -> None:
        rack = self._rack
        try:
            # Held until the reading is out, so that it cannot overtake a later step of a ramp.
            with rack.exclusive(role):
                if self._closed.is_set():
                    return
                fault = rack[role].fault() if armed else ""
                values = {each: each.read(rack[role]) for each in self._channels_read_by(role)}
                best = {
                    c.name: v for c, v in values.items() if rack.automatic_sensors(c)[-1] == role
                }
                if best:
                    self._emit(Readings(best))
        except Stopped:
            raise
        except Exception as error:
            if armed and armed is self._armed:
                self._miss(role, armed, explain(error))
            return
        if armed:
            armed.answered.add(role)
            armed.missed.discard(role)
            if fault:
                raise Tripped(fault)
            for channel, value in values.items():
                _judge(channel, value, armed)

    def _miss(self, role: str, armed: _Armed, why: str) -> None:
        """One lost reply is forgiven, and so is a sensor that has not worked in this run."""
        if role not in armed.missed:
            armed.missed.add(role)
            self._emit(Notice(f"The {role} missed a reading: {why}", warning=True))
        elif role in armed.answered or self._rack.outputs(role):
            raise Tripped(f"the {role} can no longer be watched: {why}")


def _judge(channel: Channel, value: float, armed: _Armed) -> None:
    try:
        check_channel(channel, value, is_reading=True)
    except LimitError as error:
        if channel.name in armed.enforced:
            raise Tripped(f"{error}, so the run was stopped") from None
    else:
        armed.enforced.add(channel.name)
