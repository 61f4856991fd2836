"""The slow simulated instruments. Each is a thin handle on the shared world."""

from collections.abc import Callable
from functools import partial
from typing import Any

from labctl.bench import Backend
from labctl.bench.instruments.roles import Instrument
from labctl.core.recorded import Part
from labctl.core.units import format_quantity
from labctl.devices.constants import ROOM_TEMPERATURE

from .lock_in_signal import TIME_CONSTANTS_TO_SETTLE
from .world import World

_GAUGE_NOISE = 3e-4
_THERMOMETER_NOISE = 2e-3
_HANDLING_TIME = 0.3
# An operator confirms a change once it has settled.
_OPERATOR_TIME = 300.0


class Simulated(Backend):
    def __init__(self, world: World) -> None:
        self.world = world

    def identity(self) -> str:
        return "Simulated"

    def make_safe(self) -> None:
        pass


class SimulatedBias(Simulated):
    def voltage(self) -> float:
        return self.world.bias_source

    def set_voltage(self, volts: float) -> None:
        self.world.bias_source = volts

    def settings(self) -> dict[str, object]:
        return {"voltage": self.voltage()}

    def live_output(self) -> str:
        return format_quantity(self.voltage(), "V") if self.voltage() else ""

    def make_safe(self) -> None:
        self.set_voltage(0.0)


class SimulatedGenerator(Simulated):
    def set_sine(self, frequency: float, amplitude: float) -> None:
        self.world.sine.frequency, self.world.sine.amplitude = frequency, amplitude

    def settings(self) -> dict[str, object]:
        return {"frequency": self.world.sine.frequency, "amplitude": self.world.sine.amplitude}

    def live_output(self) -> str:
        return "a sine" if self.world.sine.amplitude else ""

    def make_safe(self) -> None:
        self.world.sine.amplitude = None


class SimulatedLockIn(Simulated):
    def set_settling_time(self, seconds: float) -> None:
        self.world.sine.time_constant = seconds / TIME_CONSTANTS_TO_SETTLE

    def response(self, frequency: float) -> complex:
        return self.world.sine.response

    def settings(self) -> dict[str, object]:
        return {"time_constant": self.world.sine.time_constant}


class SimulatedGauge(Simulated):
    def pressure(self) -> float:
        return self.world.around.pressure * self.world.sensor_noise().normal(1, _GAUGE_NOISE)


class SimulatedValve(SimulatedGauge):
    def set_pressure(self, pascals: float) -> None:
        self.world.targets.pressure = pascals

    def settings(self) -> dict[str, object]:
        return {"set_point": self.world.targets.pressure}

    def make_safe(self) -> None:
        self.set_pressure(self.world.around.pressure)


class SimulatedHeater(Simulated):
    def temperature(self) -> float:
        return self.world.sensor_noise().normal(self.world.around.temperature, _THERMOMETER_NOISE)

    def set_temperature(self, kelvin: float) -> None:
        self.world.targets.temperature = kelvin

    def settings(self) -> dict[str, object]:
        return {"set_point": self.world.targets.temperature}

    def live_output(self) -> str:
        return "the heater" if self.world.targets.temperature != ROOM_TEMPERATURE else ""

    def make_safe(self) -> None:
        self.set_temperature(ROOM_TEMPERATURE)


class SimulatedStage(Simulated):
    def angle(self) -> float:
        return self.world.around.angle

    def set_angle(self, radians: float) -> None:
        self.world.targets.angle = radians

    def come_to_rest(self) -> None:
        pass

    def settings(self) -> dict[str, object]:
        return {"angle": self.angle()}

    def make_safe(self) -> None:
        self.set_angle(self.angle())


class SimulatedHandler(Simulated):
    def load(self, index: int) -> Part:
        part = self.world.load(index)
        self.world.sleep(_HANDLING_TIME)
        return part


class SimulatedChannels(Simulated):
    """Any instrument that the bench file adds. It has the methods that its channels name."""

    def __init__(self, world: World, role: str) -> None:
        super().__init__(world)
        for name, channel in world.channels.items():
            if role in channel.sensors:
                setattr(self, channel.get, partial(self._get, name, channel.gain))
                if channel.set:
                    setattr(self, channel.set, partial(self._set, name, channel.gain))

    def _get(self, name: str, gain: float) -> float:
        return self.world.other_values[name] / gain

    def _set(self, name: str, gain: float, value: float) -> None:
        self.world.other_values[name] = value * gain


class SimulatedOperator:
    """Wraps a manual instrument, so that what its operator does also happens in the simulation."""

    def __init__(
        self, manual: Instrument, simulated: Instrument, advance: Callable[[float], None]
    ) -> None:
        self._manual, self._simulated, self._advance = manual, simulated, advance

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._manual, name)
        if not callable(member):
            return member

        def both(*arguments: object) -> object:
            answer = member(*arguments)
            getattr(self._simulated, name)(*arguments)
            if name.startswith("set_") and name != "set_ceiling":
                self._advance(_OPERATOR_TIME)
            return answer

        return both
