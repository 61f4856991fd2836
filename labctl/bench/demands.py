"""What a plan will ask of each instrument, at that instrument's own terminals."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from labctl.core.drives import Carrier
from labctl.core.steps import Action, LoadPart, Measure, Play, Set

from .roles import Role
from .setups import Setup

UNITS = {
    "drive": "V",
    "amplitude": "V",
    "frequency": "Hz",
    "bias": "V",
    "pressure": "Pa",
    "temperature": "K",
    "angle": "rad",
}
_SETTERS: dict[str, Role] = {
    "bias": "bias",
    "pressure": "pressure_controller",
    "temperature": "temperature_controller",
    "angle": "stage",
}


@dataclass
class Demands:
    roles: dict[Role, dict[str, tuple[float, float]]] = field(default_factory=dict)
    """For each role in use, the lowest and highest value of each quantity."""
    loopback: bool = False

    def add(self, action: Action, setup: Setup) -> Self:
        match action:
            case Set():
                for quantity, value in action.targets().items():
                    gain = setup.bias_gain if quantity == "bias" else 1
                    self._widen(_SETTERS[quantity], quantity, value / gain)
            case LoadPart():
                self.roles.setdefault("handler", {})
            case Play(drive):
                steps = drive.peak / abs(setup.drive_gain)
                if isinstance(drive, Carrier):
                    steps /= float(np.sinc(drive.frequency / setup.sample_rate))
                self._widen("daq", "drive", steps)
                self.loopback |= action.loopback
            case Measure(frequency, amplitude):
                self._widen("generator", "frequency", frequency)
                self._widen("lock_in", "frequency", frequency)
                if amplitude:
                    self._widen("generator", "amplitude", amplitude / abs(setup.generator_gain))
        return self

    def _widen(self, role: Role, quantity: str, value: float) -> None:
        spans = self.roles.setdefault(role, {})
        low, high = spans.get(quantity, (value, value))
        spans[quantity] = min(low, value), max(high, value)
