"""The connected instruments of one bench, with every command to them logged."""

from collections.abc import Callable
from typing import Any, cast

from labctl.core.errors import InstrumentError, explain
from labctl.core.plugins import plugins

from . import roles
from .backend import SIMULATED, Operator, Simulator, Station, build
from .bench_file import BenchFile
from .clock import Clock, WallClock

# Samples are logged as streams, and these queries as the run's header.
_UNLOGGED = {"write", "read", "scaling", "identity", "settings"}


class Rack:
    def __init__(self, file: BenchFile, operator: Operator, log: Callable[[str], None]) -> None:
        self.simulator: Simulator | None = None
        if file.simulated:
            self.simulator = simulator = plugins("simulator")["world"].load()()
            for name, setup in file.setups.items():
                simulator.check(name, setup)
        self.clock: Clock = self.simulator or WallClock()
        self.operator = operator
        self.instruments: dict[roles.Role, roles.Instrument] = {}
        station = Station(self.clock, operator)
        try:
            for role, binding in file.instruments.items():
                instrument = build(role, binding.backend, binding.model_extra or {}, station)
                if not isinstance(instrument, roles.PROTOCOLS[role]):
                    raise InstrumentError(f"{binding.backend} lacks methods of the role {role}")
                if self.simulator and binding.backend != SIMULATED:
                    stand_in = build(role, SIMULATED, {}, station)
                    instrument = self.simulator.mirror(cast(roles.Instrument, instrument), stand_in)
                self.instruments[role] = cast(roles.Instrument, _Logged(role, instrument, log))
        except BaseException:
            self.close()
            raise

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

    def identities(self) -> dict[str, str]:
        return {role: instrument.identity() for role, instrument in self.instruments.items()}

    def snapshot(self) -> dict[str, dict[str, object]]:
        return {
            role: {"identity": instrument.identity(), "settings": instrument.settings()}
            for role, instrument in self.instruments.items()
        }

    def close(self) -> None:
        for role, instrument in self.instruments.items():
            try:
                instrument.close()
            except Exception as error:
                self.operator.warn(f"{role} did not close: {explain(error)}")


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
            self._log(command if answer is None else f"{command} -> {answer}")
            return answer

        return logged
