"""The connected instruments of one bench, with every command to them logged."""

import math
import threading
from collections.abc import Collection
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, cast

from labctl.bench.acquirers.acquirer import drive_roles
from labctl.bench.channels.channel import Channel, channels_of
from labctl.bench.config.bench_file import BenchFile
from labctl.core.errors import InstrumentError, explain
from labctl.core.events import Connected
from labctl.core.plugins import plugins

from . import roles
from .backend import (
    Clock,
    Operator,
    Simulator,
    Station,
    WallClock,
    find_backend,
    has_backend,
)
from .background_call import BackgroundCall
from .calls import Log, LoggedInstrument
from .locks import DriftMark

HUNG = "its driver hangs"
# Seconds for which a call may show no sign of life, where the driver has no timeout to go by.
_TIME_LIMIT: dict[str, float] = {"handler": 120.0, "stage": 120.0}
_USUAL_TIME_LIMIT = 10.0
_CONNECTING = 60.0


class Rack:
    """Connects what it can. `missing` says why each of the others did not connect."""

    def __init__(self, file: BenchFile, operator: Operator, log: Log, connect: bool = True) -> None:
        self.file, self.operator = file, operator
        self.simulator: Simulator | None = None
        if file.simulated:
            kind = "remote" if file.emulator else "world"
            self.simulator = plugins("simulator")[kind].load()(file)
        self.clock: Clock = self.simulator or WallClock()
        self.instruments: dict[str, roles.Instrument] = {}
        self.missing: dict[str, str] = dict.fromkeys(file.instruments, "")
        self._calls = {
            role: LoggedInstrument(role, log, self._time_limit(role)) for role in file.instruments
        }
        self._changing = threading.Lock()
        self._drift_marks: dict[str, DriftMark] = {}
        self.setup, self.channels = file.wired or "", file.channels_until_wired()
        if connect:
            self.connect()

    def __getitem__(self, role: str) -> Any:
        return self.instruments[role]

    def automatic_sensors(self, channel: Channel) -> list[str]:
        """Return the roles that can read a channel without the operator, with the best one last."""
        found = self.instruments
        return [role for role in channel.sensors if role in found and not found[role].by_hand]

    def outputs(self, role: str | None = None) -> list[Channel]:
        """Return the output channels of the bench or of one role, in their shutdown order."""
        roles = self.file.instruments if role is None else [role]
        return [
            c for c in reversed(self.channels.values()) if c.is_output and c.instrument in roles
        ]

    def end_drive(self, role: str) -> None:
        """`make_safe` would also drop any output channel that the same instrument holds."""
        self[role].end_drive() if self.outputs(role) else self[role].make_safe()

    def drift_mark(self, channel: Channel) -> DriftMark:
        if channel.instrument not in self._drift_marks:
            self._drift_marks[channel.instrument] = DriftMark(self.file, channel.instrument)
        return self._drift_marks[channel.instrument]

    def connect(self) -> None:
        """Try the missing instruments, all at once, since each may take its timeout."""
        calls = {
            role: BackgroundCall(role, partial(self.connect_one, role)) for role in self.missing
        }
        for role, call in calls.items():
            if not call.wait(partial(self.is_hung, role)):
                self.missing[role] = HUNG

    def connect_one(self, role: str) -> None:
        if role in self.instruments:
            return
        calls = self._calls[role]
        try:
            with calls.lock, calls.timed(_CONNECTING):
                calls.instrument = self._build(role)
        except Exception as error:
            with self._changing:
                self.missing[role] = explain(error)
            raise
        with self._changing:
            found = self.instruments | {role: cast(roles.Instrument, calls)}
            self.instruments = {key: found[key] for key in self.file.instruments if key in found}
            self.missing = {key: why for key, why in self.missing.items() if key != role}

    def use(self, name: str) -> None:
        """Take this set-up as the one that is connected."""
        self.setup, self.channels = name, channels_of(self.file.setups[name])

    def wire(self, name: str, seed: int, realtime: bool, first_unit: int = 0) -> None:
        """Take this set-up as the one that is connected, and connect it if it is simulated."""
        self.use(name)
        if self.simulator:
            self.simulator.mount(name, self.file.setups[name], seed, realtime, first_unit)

    def is_hung(self, role: str) -> bool:
        return role in self._calls and self._calls[role].hung

    def exclusive(self, role: str) -> AbstractContextManager[object]:
        """Keeps other threads from the instrument."""
        return self._calls[role].lock

    def _time_limit(self, role: str) -> float:
        binding = self.file.instruments[role]
        if binding.backend == "manual":
            return math.inf
        timeout = getattr(binding.options(role), "timeout", None)
        return _TIME_LIMIT.get(role, 3 + 2 * timeout if timeout else _USUAL_TIME_LIMIT)

    def _build(self, role: str) -> roles.Instrument:
        binding = self.file.instruments[role]
        if self.simulator and not has_backend(role, binding.backend):
            return self.simulator.instrument(role)
        calls = self._calls[role]
        channels = [channel for channel in self.channels.values() if role in channel.sensors]
        station = Station(self.clock, _Unhurried(self.operator, calls), calls.exchanged, channels)
        built = find_backend(role, binding.backend)(station, binding.options(role))
        used = [c.get for c in channels] + [
            c.set for c in channels if c.set and role == c.instrument
        ]
        used += ["end_drive"] if role in drive_roles() and self.outputs(role) else []
        lacking = [name for name in used if not callable(getattr(built, name, None))]
        if lacking or not isinstance(built, roles.PROTOCOLS.get(role, roles.Instrument)):
            built.close()
            which = f"the method {lacking[0]}" if lacking else "methods"
            raise InstrumentError(f"{binding.backend} lacks {which} of the role {role}")
        instrument = cast(roles.Instrument, built)
        return (
            self.simulator.mirror(role, instrument)
            if self.simulator and built.by_hand
            else instrument
        )

    def connected(self) -> Connected:
        identities = {str(role): found.identity() for role, found in self.instruments.items()}
        return Connected(identities, {str(role): why for role, why in self.missing.items()})

    def snapshot(self, only: Collection[str] | None = None) -> dict[str, dict[str, object]]:
        """Return each instrument's identity and settings. One that fails to say becomes missing."""
        found: dict[str, dict[str, object]] = {}
        for role, instrument in self.instruments.items():
            try:
                if only is None or role in only:
                    found[role] = {
                        "identity": instrument.identity(),
                        "settings": instrument.settings(),
                    }
            except InstrumentError as error:
                with self._changing:
                    self.instruments = {k: v for k, v in self.instruments.items() if k != role}
                    self.missing = self.missing | {role: str(error)}
                instrument.close()
        return found

    def close(self) -> None:
        calls = {
            role: BackgroundCall(role, found.close) for role, found in self.instruments.items()
        }
        for role, call in calls.items():
            if call.wait(partial(self.is_hung, role)) and call.error:
                self.operator.warn(f"{role} did not close: {explain(call.error)}")
        if self.simulator:
            self.simulator.close()


class _Unhurried:
    """The operator, for whose answer a driver may wait without counting as hung."""

    def __init__(self, operator: Operator, calls: LoggedInstrument) -> None:
        self._operator, self._calls = operator, calls
        self.warn, self.instruct = operator.warn, operator.instruct

    def ask(self, text: str, wants_reply: bool = False) -> str:
        with self._calls.timed(math.inf):
            return self._operator.ask(text, wants_reply)
