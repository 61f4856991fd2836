"""Reads the slow instruments all the time, and trips a run that leaves its limits.

Each instrument has a thread, so that neither the stream nor another reading waits for it.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from labctl.core.errors import LimitError, Stopped, Tripped, explain
from labctl.core.events import Event, Notice, Readings

from labctl.bench.instruments.calls import unlogged
from .limits import check_limit
from labctl.bench.instruments.rack import Rack
from labctl.bench.channels.control import readers
from labctl.bench.instruments.roles import Role
from labctl.devices.setup import Setup

INTERVAL = 0.25
_IDLE_EVERY = 4
_CHAMBER = ("pressure", "temperature")


@dataclass
class _Duty:
    setup: Setup
    trip: Callable[[Tripped], None]
    held: set[str] = field(default_factory=lambda: {"bias"})
    """What must stay in range. A chamber may start outside it, and be brought in."""
    answered: set[Role] = field(default_factory=set)
    missed: set[Role] = field(default_factory=set)


class Watch:
    def __init__(self, rack: Rack, emit: Callable[[Event], None]) -> None:
        self._rack, self._emit = rack, emit
        self._duty: _Duty | None = None
        self._closed = threading.Event()
        for role in rack.file.instruments.keys() - {"daq", "handler"}:
            threading.Thread(target=self._patrol, args=(role,), name=role, daemon=True).start()

    def guard(self, setup: Setup, trip: Callable[[Tripped], None]) -> None:
        self._duty = _Duty(setup, trip)

    def stand_down(self) -> None:
        self._duty = None

    def close(self) -> None:
        self._closed.set()

    def before_voltage(self) -> None:
        """From here on the chamber must be in range. Raises if it is not."""
        duty = self._duty
        if duty is None or duty.held.issuperset(_CHAMBER):
            return
        duty.held.update(_CHAMBER)
        for role, (quantity, read) in readers(self._rack).items():
            if quantity in _CHAMBER:
                self._look(role, duty, (quantity, read))

    def _patrol(self, role: Role) -> None:
        for tick in count(1):
            if self._closed.wait(INTERVAL):
                return
            duty, instrument = self._duty, self._rack.instruments.get(role)
            # A run reads its stage itself, and must be the one to learn of a move that failed.
            due = role != "stage" if duty else tick % _IDLE_EVERY == 0
            if due and instrument and not instrument.by_hand:
                try:
                    with unlogged():
                        self._look(role, duty, readers(self._rack).get(role))
                except Tripped as trip:
                    if duty and duty is self._duty:
                        duty.trip(trip)

    def _look(
        self, role: Role, duty: _Duty | None, reader: tuple[str, Callable[[], float]] | None
    ) -> None:
        try:
            # Held until the reading is out, so that it cannot overtake a later step of a ramp.
            with self._rack.exclusive(role):
                if self._closed.is_set():
                    return
                fault = self._rack.instruments[role].fault() if duty else ""
                values = {reader[0]: reader[1]()} if reader else {}
                if values and (
                    role != "pressure_controller" or "pressure_gauge" not in readers(self._rack)
                ):
                    self._emit(Readings(values))
        except Stopped:
            raise
        except Exception as error:
            if duty and duty is self._duty:
                self._miss(role, duty, explain(error))
            return
        if duty:
            duty.answered.add(role)
            duty.missed.discard(role)
            if fault:
                raise Tripped(fault)
            for quantity, value in values.items():
                _judge(quantity, value, duty)

    def _miss(self, role: Role, duty: _Duty, why: str) -> None:
        """One lost reply is forgiven, and so is a sensor that has not worked in this run."""
        if role not in duty.missed:
            duty.missed.add(role)
            self._emit(Notice(f"The {role} missed a reading: {why}", warning=True))
        elif role in duty.answered or role == "bias":
            raise Tripped(f"the {role} can no longer be watched: {why}")


def _judge(quantity: str, value: float, duty: _Duty) -> None:
    """A set point at the very limit is allowed, and so is the scatter about it."""
    setup = duty.setup
    slack, share = {
        "bias": (0.01, 1e-3),
        "pressure": (0, 4 * setup.pressure_tolerance),
        "temperature": (10 * setup.temperature_tolerance, 0),
    }[quantity]
    try:
        check_limit(quantity, value, setup, slack, share)
    except LimitError as error:
        if quantity in duty.held:
            raise Tripped(f"{error}, so the run was stopped") from None
    else:
        duty.held.add(quantity)
