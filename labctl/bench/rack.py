"""The connected instruments of one bench, with every command to them logged."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, cast

from labctl.core.errors import InstrumentError, explain
from labctl.core.events import Connected
from labctl.core.plugins import plugins

from . import roles
from .backend import SIMULATED, Operator, Simulator, Station, find_backend
from .bench_file import BenchFile
from .clock import Clock, WallClock

# Samples are logged as streams, and these queries as the run's header.
_UNLOGGED = {"write", "read", "scaling", "identity", "settings", "reach"}

Log = Callable[[str, str], None]
"""Takes a kind of journal entry, and its text."""


class Rack:
    """Connects what it can. `missing` says why each of the others did not connect."""

    def __init__(self, file: BenchFile, operator: Operator, log: Log) -> None:
        self.file, self.operator, self._log = file, operator, log
        self.simulator: Simulator | None = None
        if file.simulated:
            self.simulator = plugins("simulator")["remote" if file.emulator else "world"].load()(
                file
            )
        self.clock: Clock = self.simulator or WallClock()
        self.instruments: dict[roles.Role, roles.Instrument] = {}
        self.missing: dict[roles.Role, str] = dict.fromkeys(file.instruments, "")
        # Until a run names its set-up, the bias is read and ramped as the most delicate one needs.
        possible = [file.setups[file.wired]] if file.wired else file.setups.values()
        self.bias_gain = max((setup.bias_gain for setup in possible), key=abs)
        self.bias_slew = min(setup.limits.bias_slew for setup in possible)
        self.connect()

    def connect(self) -> None:
        """Try the missing instruments, all at once, since each may take its timeout."""
        with ThreadPoolExecutor(len(roles.PROTOCOLS)) as pool:
            attempts = {role: pool.submit(self._build, role) for role in self.missing}
        errors = {role: attempt.exception() for role, attempt in attempts.items()}
        built = {role: attempts[role].result() for role, error in errors.items() if not error}
        self.instruments = self.instruments | built
        self.missing = {role: explain(error) for role, error in errors.items() if error}

    def wire(self, name: str, seed: int, realtime: bool) -> None:
        """Take this set-up as the one that is connected."""
        setup = self.file.setups[name]
        self.bias_gain, self.bias_slew = setup.bias_gain, setup.limits.bias_slew
        if self.simulator:
            self.simulator.mount(name, setup, seed, realtime)

    def _build(self, role: roles.Role) -> roles.Instrument:
        binding = self.file.instruments[role]
        if self.simulator and binding.backend == SIMULATED:
            instrument = self.simulator.instrument(role)
        else:
            station = Station(self.clock, self.operator, partial(self._log_exchange, role))
            built = find_backend(role, binding.backend)(station, binding.options(role))
            if not isinstance(built, roles.PROTOCOLS[role]):
                built.close()
                raise InstrumentError(f"{binding.backend} lacks methods of the role {role}")
            instrument = cast(roles.Instrument, built)
            if self.simulator and instrument.by_hand:
                instrument = self.simulator.mirror(role, instrument)
        return cast(roles.Instrument, _Logged(role, instrument, partial(self._log, "command")))

    def _log_exchange(self, role: roles.Role, text: str) -> None:
        self._log("exchange", f"{role} {text}")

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

    def snapshot(self) -> dict[str, dict[str, object]]:
        return {
            role: {"identity": instrument.identity(), "settings": instrument.settings()}
            for role, instrument in self.instruments.items()
        }

    def close(self) -> None:
        with ThreadPoolExecutor(len(roles.PROTOCOLS)) as pool:
            closing = {role: pool.submit(found.close) for role, found in self.instruments.items()}
        for role, attempt in closing.items():
            if error := attempt.exception():
                self.operator.warn(f"{role} did not close: {explain(error)}")
        if self.simulator:
            self.simulator.close()


class _Logged:
    """Forwards calls to an instrument, and logs each with its answer."""

    def __init__(self, role: str, instrument: object, log: Callable[[str], None]) -> None:
        self._role, self._instrument, self._log = role, instrument, log

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._instrument, name)
        if name in _UNLOGGED or not callable(member):
            return member

        def logged(*arguments: object) -> object:
            command = f"{self._role}.{name}({', '.join(map(str, arguments))})"
            try:
                answer = member(*arguments)
            except Exception as error:
                self._log(f"{command} failed: {explain(error)}")
                raise
            self._log(command if answer in (None, "") else f"{command} -> {answer}")
            return answer

        return logged
