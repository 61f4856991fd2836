"""The slow simulated instruments. Each is a thin handle on the shared world."""

from collections.abc import Callable
from typing import Any

from labctl.bench import Backend, Channel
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

    def serve(self, channel: Channel) -> None:
        """Gain the methods that a channel of the bench file names."""
        values, name, gain = self.world.other_values, channel.name, channel.gain
        setattr(self, channel.get, lambda: values[name] / gain)
        if channel.set:
            setattr(self, channel.set, lambda value: values.update({name: value * gain}))

    def identity(self) -> str:
        return "Simulated"

    def end_drive(self) -> None:
        self.make_safe()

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
