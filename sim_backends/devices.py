"""The simulated devices with their readouts: volts in, volts out."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from pydantic import Field

from labctl.devices.accelerometer.setup import AccelerometerSetup
from labctl.devices.beam.setup import BeamSetup
from labctl.bench import Setup
from labctl.core.arrays import Floats
from labctl.core.parameters import Declared
from labctl.core.errors import InstrumentError
from labctl.core.recorded import Part
from labctl.core.steps import SHORT
from labctl.core.units import Fraction, Number, Volts
from labctl.devices.accelerometer.model import TARGET_UNITS, Accelerometer, BenchErrors
from labctl.devices.accelerometer.motion import AccelerometerMotion
from labctl.devices.beam.motion import BeamMotion
from labctl.devices.constants import ROOM_TEMPERATURE, STANDARD_GRAVITY

from labctl.devices.beam.simulation import BeamReadout

_MAINS = 50 * math.tau


@dataclass
class Surroundings:
    bias: float = 0.0
    pressure: float = 100.0
    temperature: float = ROOM_TEMPERATURE
    angle: float = 0.0


class Device(Protocol):
    noise: float
    """Of the readout, in volts rms for each sample."""

    def respond(self, volts: Floats, rate: float, around: Surroundings) -> Floats:
        """The noise-free readout at the start of each sample. `volts` has a row an output."""

    def memory(self, around: Surroundings) -> float:
        """The time after which the device has forgotten its past."""

    def load(self, index: int, rng: np.random.Generator) -> Part: ...


class SimulatedBeam:
    Options = BeamReadout.Options

    def __init__(self, setup: BeamSetup, options: BeamReadout.Options) -> None:
        self.readout, self.noise = BeamReadout(setup, options), options.noise
        self.motion = BeamMotion(setup.model)

    def respond(self, volts: Floats, rate: float, around: Surroundings) -> Floats:
        q = self.motion.beam.q(around.pressure)
        travel = self.motion.advance(volts[0], rate, around.bias, q, around.temperature)
        return self.readout.read(travel, volts[0])

    def memory(self, around: Surroundings) -> float:
        beam = self.motion.beam
        return 20 * max(beam.q(around.pressure), 1) / (math.pi * beam.natural_frequency)

    def load(self, index: int, rng: np.random.Generator) -> Part:
        self.motion = BeamMotion(self.motion.beam)
        return Part(f"beam {index + 1}")


class SimulatedAccelerometer:
    class Options(Declared):
        errors: BenchErrors = BenchErrors()
        hum: Volts = Field(0, ge=0)
        open_share: Fraction = Field(0, ge=0, le=1)
        stuck_share: Fraction = Field(0, ge=0, le=1)
        noise: Volts | None = Field(None, ge=0)
        """By default, the set-up's `readout_noise`."""
        gas_factor: Number | None = Field(None, gt=0)
        """The lot's mean, where it is not the model's: leaky parts have more."""

    _motion: AccelerometerMotion
    _is_connected: bool
    _mains: float

    def __init__(self, setup: AccelerometerSetup, options: Options) -> None:
        self.noise = setup.readout_noise if options.noise is None else options.noise
        self._options, self._last = options, 0.0
        self._volts_per_farad = 1e15 * setup.readout_gain * (1 + options.errors.gain)
        gas_factor = options.gas_factor or setup.model.gas_factor
        self._lot: Accelerometer = setup.model.model_copy(update={"gas_factor": gas_factor})
        self.load(0, np.random.default_rng(0))

    def respond(self, volts: Floats, rate: float, around: Surroundings) -> Floats:
        acceleration = STANDARD_GRAVITY * math.sin(around.angle)
        errors = self._options.errors
        farads = self._motion.advance(volts * (1 + errors.drive), rate, acceleration)
        readout = self._volts_per_farad * farads * self._is_connected
        steps, self._last = np.diff(readout, prepend=self._last), readout[-1]
        readout += errors.offset - errors.delay * rate * steps
        if hum := math.sqrt(2) * self._options.hum:
            phases = self._mains + _MAINS / rate * np.arange(len(readout) + 1)
            self._mains, readout = phases[-1], readout + hum * np.sin(phases[:-1])
        return np.asarray(readout)

    def memory(self, around: Surroundings) -> float:
        return self._memory

    def load(self, index: int, rng: np.random.Generator) -> Part:
        part = self._lot.draw(1, rng)
        if not part.can_exist():
            raise InstrumentError("the accelerometer's model gave a part that cannot exist")
        fault, self._mains = rng.random(), rng.uniform(0, math.tau)
        self._is_connected = index != SHORT and fault >= self._options.open_share
        self._motion = AccelerometerMotion(part, stuck=1 - fault <= self._options.stuck_share)
        slowest = max(part.drag / part.stiffness, 2 * part.mass / part.drag)[0]
        self._memory = float(20 * max(slowest, 1 / (2 * math.pi * self._lot.bandwidth)))
        reference = dict(zip(TARGET_UNITS, part.targets()[0].tolist(), strict=True))
        return Part("", {} if index == SHORT else reference)


def build_device(name: str, setup: Setup) -> Device:
    within = f"setups.{name}.simulation"
    if isinstance(setup, BeamSetup):
        return SimulatedBeam(setup, SimulatedBeam.Options.parse(setup.simulation, within))
    assert isinstance(setup, AccelerometerSetup)
    options = SimulatedAccelerometer.Options.parse(setup.simulation, within)
    return SimulatedAccelerometer(setup, options)
