"""The bias, the pressure, the temperature and the angle, whose limits are keys of the set-up."""

import math
from collections.abc import Collection
from typing import Any

from labctl.core.errors import InputError
from labctl.devices.constants import ROOM_TEMPERATURE
from labctl.devices.setup import Setup

from .channel import Channel


class _BuiltIn(Channel):
    longest_settling = 3600.0

    def __init__(self, name: str, setup: Setup) -> None:
        if name in setup.channels:
            reason = "this channel is built in, and takes its limits from the set-up"
            raise InputError(fields={f"channels.{name}": reason})
        self.name, self._setup = name, setup

    def check_complete(self) -> None:
        pass


class Bias(_BuiltIn):
    unit, instrument = "V", "bias"
    get, set = "voltage", "set_voltage"
    safe = 0.0
    required_keys = ("bias_gain", "limits.bias_slew")
    # Its drivers confirm each level themselves.
    poll_interval = 0.0

    def __init__(self, name: str, setup: Setup) -> None:
        super().__init__(name, setup)
        self.limits = -setup.limits.bias, setup.limits.bias
        self.slew, self.gain = setup.limits.bias_slew, setup.bias_gain

    @property
    def ceiling(self) -> float:
        return self._setup.limits.bias / abs(self.gain)

    def tolerance_at(self, value: float) -> float:
        return 0.0

    def scatter_at(self, limit: float) -> float:
        return 0.01 + 1e-3 * abs(limit)


class Pressure(_BuiltIn):
    unit, instrument, better_sensor = "Pa", "pressure_controller", "pressure_gauge"
    get, set = "pressure", "set_pressure"
    order, poll_interval, is_slow = -20, 0.5, True
    required_keys = ("limits.pressure",)

    def __init__(self, name: str, setup: Setup) -> None:
        super().__init__(name, setup)
        self.limits = setup.limits.pressure

    def tolerance_at(self, value: float) -> float:
        return self._setup.pressure_tolerance * value

    def scatter_at(self, limit: float) -> float:
        return 4 * self.tolerance_at(limit)

    def negligible_change_at(self, value: float) -> float:
        return 0.04 * value

    def assumed_value(self, roles: Collection[str] | None) -> float | None:
        """An earlier run may have left any pressure, and the lowest one is the worst.

        Without a pressure instrument, no run can have changed it. If `roles` is None, a set-up
        that states a pressure is taken to have such an instrument.
        """
        setup = self._setup
        has_chamber = setup.pressure if roles is None else any(r in roles for r in self.sensors)
        return setup.limits.pressure[0] if has_chamber else setup.pressure


class Temperature(_BuiltIn):
    unit, instrument = "K", "temperature_controller"
    get, set = "temperature", "set_temperature"
    order, poll_interval, is_slow, drifts_back, digits = -30, 2.0, True, True, 5
    required_keys = ("limits.temperature",)

    def __init__(self, name: str, setup: Setup) -> None:
        super().__init__(name, setup)
        self.limits, self.tolerance = setup.limits.temperature, setup.temperature_tolerance

    @property
    def ceiling(self) -> float:
        return self._setup.limits.temperature[1]

    def scatter_at(self, limit: float) -> float:
        return 10 * self.tolerance_at(limit)

    def negligible_change_at(self, value: float) -> float:
        return 0.1

    def assumed_value(self, roles: Collection[str] | None) -> float:
        return ROOM_TEMPERATURE


class Angle(_BuiltIn):
    unit, instrument = "rad", "stage"
    get, set = "angle", "set_angle"
    limits, tolerance, order = (-math.tau, math.tau), math.radians(0.05), -10
    # A run reads its stage itself, and must be the one to learn of a move that failed.
    is_monitored = False

    def after_settling(self, instrument: Any) -> None:
        instrument.come_to_rest()
