"""A simulated lot of accelerometers, with a readout that has errors, noise and hum."""

import math

import numpy as np

from labctl.core.arrays import Floats
from labctl.core.errors import InstrumentError
from labctl.core.recorded import Part
from labctl.core.steps import SHORT
from labctl.devices.constants import STANDARD_GRAVITY
from labctl.devices.device import Conditions

from .integrator import AccelerometerMotion
from .model import TARGET_UNITS, Accelerometer
from .setup import AccelerometerSetup, LotOptions

_MAINS = 50 * math.tau


class SimulatedAccelerometer:
    _motion: AccelerometerMotion
    _is_connected: bool
    _mains: float

    def __init__(self, setup: AccelerometerSetup, options: LotOptions) -> None:
        self.noise = setup.readout_noise if options.noise is None else options.noise
        self._options, self._last = options, 0.0
        self._volts_per_farad = 1e15 * setup.readout_gain * (1 + options.errors.gain)
        gas_factor = options.gas_factor or setup.model.gas_factor
        self._lot: Accelerometer = setup.model.model_copy(update={"gas_factor": gas_factor})
        self.load(0, np.random.default_rng(0))

    def respond(self, volts: Floats, rate: float, conditions: Conditions) -> Floats:
        acceleration = STANDARD_GRAVITY * math.sin(conditions["angle"])
        errors = self._options.errors
        farads = self._motion.advance(volts * (1 + errors.drive), rate, acceleration)
        readout = self._volts_per_farad * farads * self._is_connected
        steps, self._last = np.diff(readout, prepend=self._last), readout[-1]
        readout += errors.offset - errors.delay * rate * steps
        if hum := math.sqrt(2) * self._options.hum:
            phases = self._mains + _MAINS / rate * np.arange(len(readout) + 1)
            self._mains, readout = phases[-1], readout + hum * np.sin(phases[:-1])
        return np.asarray(readout)

    def memory(self, conditions: Conditions) -> float:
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
