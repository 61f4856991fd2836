"""The connected instruments of one bench, with every command to them logged."""

import math
import threading
from collections.abc import Collection
from contextlib import AbstractContextManager
from functools import partial
from typing import cast

from labctl.core.errors import InstrumentError, explain
from labctl.core.events import Connected
from labctl.core.plugins import plugins

from labctl.bench import roles
from .backend import SIMULATED, Operator, Simulator, Station, find_backend
from labctl.bench.config.bench_file import BenchFile
from .calls import Calls, Log
from .clock import Clock, WallClock
from .locks import CoolingMark
from .background_call import Errand

HUNG = "its driver hangs"
# Seconds for which a call may show no sign of life, where the driver has no timeout to go by.
_PATIENCE: dict[roles.Role, float] = {"handler": 120.0, "stage": 120.0}
_USUAL_PATIENCE = 10.0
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
        self.instruments: dict[roles.Role, roles.Instrument] = {}
        self.missing: dict[roles.Role, str] = dict.fromkeys(file.instruments, "")
        self._calls = {role: Calls(role, log, self._patience(role)) for role in file.instruments}
        self._changing = threading.Lock()
        self.cooling = CoolingMark(file)
        # Until a run names its set-up, the bias is read and ramped as the most delicate one needs.
        self.setup = file.wired or ""
        possible = [file.setups[file.wired]] if file.wired else file.setups.values()
        self.bias_gain = max((setup.bias_gain for setup in possible), key=abs)
        self.bias_slew = min(setup.limits.bias_slew for setup in possible)
        if connect:
            self.connect()

    def connect(self) -> None:
        """Try the missing instruments, all at once, since each may take its timeout."""
        errands = {role: Errand(role, partial(self.connect_one, role)) for role in self.missing}
        for role, errand in errands.items():
            if not errand.wait(partial(self.is_hung, role)):
                self.missing[role] = HUNG

    def connect_one(self, role: roles.Role) -> None:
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
        setup = self.file.setups[name]
        self.setup, self.bias_gain, self.bias_slew = name, setup.bias_gain, setup.limits.bias_slew

    def wire(self, name: str, seed: int, realtime: bool, first_unit: int = 0) -> None:
        """The same, and on a simulated bench, connect it."""
        self.use(name)
        if self.simulator:
            self.simulator.mount(name, self.file.setups[name], seed, realtime, first_unit)

    def is_hung(self, role: roles.Role) -> bool:
        return role in self._calls and self._calls[role].hung

    def exclusive(self, role: roles.Role) -> AbstractContextManager[object]:
        """Keeps other threads from the instrument."""
        return self._calls[role].lock

    def _patience(self, role: roles.Role) -> float:
        binding = self.file.instruments[role]
        if binding.backend == "manual":
            return math.inf
        timeout = getattr(binding.options(role), "timeout", None)
        return _PATIENCE.get(role, 3 + 2 * timeout if timeout else _USUAL_PATIENCE)

    def _build(self, role: roles.Role) -> roles.Instrument:
        binding = self.file.instruments[role]
        if self.simulator and binding.backend == SIMULATED:
            return self.simulator.instrument(role)
        calls = self._calls[role]
        station = Station(self.clock, _Unhurried(self.operator, calls), calls.exchanged)
        built = find_backend(role, binding.backend)(station, binding.options(role))
        if not isinstance(built, roles.PROTOCOLS[role]):
            built.close()
            raise InstrumentError(f"{binding.backend} lacks methods of the role {role}")
        instrument = cast(roles.Instrument, built)
        return (
            self.simulator.mirror(role, instrument)
            if self.simulator and built.by_hand
            else instrument
        )

    @property
    def daq(self) -> roles.Daq:
        return cast(roles.Daq, self.instruments["daq"])

    @property
    def bias(self) -> roles.BiasSource:
        return cast(roles.BiasSource, self.instruments["bias"])

    @property
    def generator(self) -> roles.FunctionGenerator:
        return cast(roles.FunctionGenerator, self.instruments["generator"])

    @property
    def lock_in(self) -> roles.LockIn:
        return cast(roles.LockIn, self.instruments["lock_in"])

    @property
    def gauge(self) -> roles.PressureGauge:
        return cast(roles.PressureGauge, self.instruments["pressure_gauge"])

    @property
    def valve(self) -> roles.PressureController:
        return cast(roles.PressureController, self.instruments["pressure_controller"])

    @property
    def heater(self) -> roles.TemperatureController:
        return cast(roles.TemperatureController, self.instruments["temperature_controller"])

    @property
    def stage(self) -> roles.RotationStage:
        return cast(roles.RotationStage, self.instruments["stage"])

    @property
    def handler(self) -> roles.PartHandler:
        return cast(roles.PartHandler, self.instruments["handler"])

    def connected(self) -> Connected:
        identities = {str(role): found.identity() for role, found in self.instruments.items()}
        return Connected(identities, {str(role): why for role, why in self.missing.items()})

    def snapshot(
        self, only: Collection[str] = tuple(roles.PROTOCOLS)
    ) -> dict[str, dict[str, object]]:
        """Each instrument's identity and settings. One that fails to say is missing from here."""
        found: dict[str, dict[str, object]] = {}
        for role, instrument in self.instruments.items():
            try:
                if role in only:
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
        errands = {role: Errand(role, found.close) for role, found in self.instruments.items()}
        for role, errand in errands.items():
            if errand.wait(partial(self.is_hung, role)) and errand.error:
                self.operator.warn(f"{role} did not close: {explain(errand.error)}")
        if self.simulator:
            self.simulator.close()


class _Unhurried:
    """The operator, for whose answer a driver may wait without counting as hung."""

    def __init__(self, operator: Operator, calls: Calls) -> None:
        self._operator, self._calls = operator, calls
        self.warn, self.instruct = operator.warn, operator.instruct

    def ask(self, text: str, wants_reply: bool = False) -> str:
        with self._calls.timed(math.inf):
            return self._operator.ask(text, wants_reply)
