"""The simulated bench in this process: the world, with an instrument for each role."""

from typing import cast

from labctl.bench.instruments.roles import Instrument

from . import instruments
from .daq import SimulatedDaq
from .instruments import SimulatedOperator
from .world import World

_INSTRUMENTS: dict[str, type[instruments.Simulated]] = {
    "daq": SimulatedDaq,
    "bias": instruments.SimulatedBias,
    "generator": instruments.SimulatedGenerator,
    "lock_in": instruments.SimulatedLockIn,
    "pressure_gauge": instruments.SimulatedGauge,
    "pressure_controller": instruments.SimulatedValve,
    "temperature_controller": instruments.SimulatedHeater,
    "stage": instruments.SimulatedStage,
    "handler": instruments.SimulatedHandler,
}


class Simulator(World):
    def instrument(self, role: str) -> Instrument:
        instrument = _INSTRUMENTS.get(role, instruments.Simulated)(self)
        for channel in map(self.channels.__getitem__, self.other_values):
            if role in channel.sensors:
                instrument.serve(channel)
        return cast(Instrument, instrument)

    def mirror(self, role: str, manual: Instrument) -> Instrument:
        return cast(Instrument, SimulatedOperator(manual, self.instrument(role), self.advance))
