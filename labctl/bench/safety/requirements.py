"""What a plan will ask of each instrument, at that instrument's own terminals."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from labctl.core.drives import Carrier
from labctl.core.steps import Action, LoadPart, Measure, Play, Set

from labctl.bench.instruments.roles import Role
from labctl.devices.setup import Setup

from labctl.core.errors import InputError, InstrumentError
from labctl.core.units import format_quantity

from labctl.bench.instruments.rack import Rack
from labctl.bench.instruments.roles import SOURCES, Daq
from labctl.devices.setup import Setup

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


# A wrong gain is what a loopback is there to find, so it gets the widest range.
_LOOPBACK_RANGE = 10.0


def configure_daq(daq: Daq, setup: Setup, loopback: bool = False) -> None:
    if loopback and setup.loopback:
        daq.configure(setup.sample_rate, setup.outputs, [setup.loopback], _LOOPBACK_RANGE)
    else:
        inputs = [setup.input, *setup.extra_inputs]
        daq.configure(setup.sample_rate, setup.outputs, inputs, setup.input_range)


def check_instruments(rack: Rack, setup: Setup, demands: Demands) -> None:
    """Raise unless the instruments can do all that the plan asks. No output moves."""
    # A source that cannot be reached may be on, whether or not the plan uses it.
    lacking = [role for role in rack.missing if role in demands.roles or role in SOURCES]
    if lacking:
        raise InstrumentError("\n".join(f"{role}: {rack.missing[role]}" for role in lacking))
    if "daq" in demands.roles:
        configure_daq(rack.daq, setup, demands.loopback)
    for role, spans in demands.roles.items():
        reach = rack.instruments[role].reach()
        for quantity in spans.keys() & reach.keys():
            (low, high), unit = reach[quantity], UNITS[quantity]
            for value in spans[quantity]:
                if not low <= value <= high:
                    raise InputError(
                        f"the plan needs the {role} to give {format_quantity(value, unit, 4)}, but "
                        f"its {quantity} reaches only from {format_quantity(low, unit, 4)} "
                        f"to {format_quantity(high, unit, 4)}"
                    )
