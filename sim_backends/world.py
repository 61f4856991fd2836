"""The one world that all simulated instruments share: a device, its chamber, and time."""

import math
import threading
import time
from typing import Any, cast

import numpy as np

from labctl.bench import Setup
from labctl.bench.roles import Instrument
from labctl.core.arrays import Floats
from labctl.core.recorded import Part
from labctl.physics.constants import ROOM_TEMPERATURE

from .devices import Device, Surroundings, build_device
from .sine_path import SinePath

_PRESSURE_TIME_CONSTANT = 0.6
_TEMPERATURE_TIME_CONSTANT = 20.0
_STAGE_SPEED = math.tau
# An operator confirms a change once it has settled.
_OPERATOR_TIME = 300.0
_LONGEST_PIECE = 1 << 17
# Keys that keep the world's random numbers apart from an experiment's own.
_NOISE, _LOT, _GAUGES = range(2**32 - 3, 2**32)


class World:
    def __init__(self) -> None:
        self.around = Surroundings()
        self.targets = Surroundings()
        self.sine = SinePath()
        self.realtime = False
        self.gauge_noise = np.random.default_rng(0)
        self._devices: dict[str, Device] = {}
        self._device: Device | None = None
        self._now = 0.0
        self._wall_offset = 0.0

    def check(self, name: str, setup: Setup) -> None:
        """Builds the device, which then lasts as long as the bench, and compiles its kernels."""
        device = self._devices[name] = build_device(name, setup)
        device.respond(np.zeros((setup.outputs, 1)), setup.sample_rate, self.around)

    def mount(self, name: str, setup: Setup, seed: int, realtime: bool) -> None:
        self._device, self._setup, self._seed = self._devices[name], setup, seed
        self._noise = np.random.Generator(np.random.SFC64([seed, _NOISE]))
        self.gauge_noise = np.random.default_rng([seed, _GAUGES])
        self._last_readout = 0.0
        self.realtime = realtime
        self.keep_pace_from_now()

    def mirror(self, manual: Instrument, simulated: Instrument) -> Instrument:
        return cast(Instrument, _Mirror(manual, simulated, self))

    def now(self) -> float:
        return self._now

    def keep_pace_from_now(self) -> None:
        self._wall_offset = time.perf_counter() - self._now

    def lag(self) -> float:
        """How far the wall clock is ahead of the simulation. Always 0 unless in real time."""
        return time.perf_counter() - self._wall_offset - self._now if self.realtime else 0.0

    def sleep(self, seconds: float, wake: threading.Event | None = None) -> None:
        if self.realtime and seconds > 0:
            start = time.perf_counter()
            if (wake or threading.Event()).wait(seconds):
                seconds = min(seconds, time.perf_counter() - start)
        self.advance(seconds)

    def advance(self, seconds: float) -> None:
        """Let simulated time pass with the DAQ at 0 V."""
        if self._device is None:
            self._pass(seconds)
            return
        # Only the last stretch can still be seen in the device or the lock-in.
        rate = self._setup.sample_rate
        memory = self._device.memory(self.around) + self.sine.memory
        samples = int(min(seconds, memory) * rate)
        self._pass(seconds - samples / rate)
        for start in range(0, samples, _LONGEST_PIECE):
            volts = np.zeros((self._setup.outputs, min(_LONGEST_PIECE, samples - start)))
            if self.sine.playing:
                self.sine.play(volts, rate, self.respond)
            else:
                self._move(volts, rate)

    def respond(self, volts: Floats, rate: float) -> Floats:
        """Hold each column of volts for one sample. Returns the readout, one sample late."""
        assert self._device is not None
        readout = np.empty(volts.shape[1], np.float32)
        self._noise.standard_normal(out=readout, dtype=np.float32)
        readout *= self._device.noise
        readout[0] += self._last_readout
        readout[1:] += self._move(volts, rate)[:-1]
        return readout

    def load(self, index: int) -> Part:
        assert self._device is not None
        return self._device.load(index, np.random.default_rng([self._seed, _LOT, index]))

    def heater_off(self) -> None:
        self.targets.temperature = ROOM_TEMPERATURE

    def _move(self, volts: Floats, rate: float) -> Floats:
        assert self._device is not None
        readout = self._device.respond(volts, rate, self.around)
        self._last_readout = float(readout[-1])
        self._pass(volts.shape[1] / rate)
        return readout

    def _pass(self, seconds: float) -> None:
        around, targets = self.around, self.targets
        self._now += seconds
        around.pressure += (targets.pressure - around.pressure) * -math.expm1(
            -seconds / _PRESSURE_TIME_CONSTANT
        )
        around.temperature += (targets.temperature - around.temperature) * -math.expm1(
            -seconds / _TEMPERATURE_TIME_CONSTANT
        )
        reach = _STAGE_SPEED * seconds
        around.angle += min(max(targets.angle - around.angle, -reach), reach)


class _Mirror:
    """A manual instrument whose operator's actions also happen in the simulated world."""

    def __init__(self, manual: Instrument, simulated: Instrument, world: World) -> None:
        self._manual, self._simulated, self._world = manual, simulated, world

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._manual, name)
        if not callable(member):
            return member

        def both(*arguments: object) -> object:
            answer = member(*arguments)
            getattr(self._simulated, name)(*arguments)
            if name.startswith("set_"):
                self._world.advance(_OPERATOR_TIME)
            return answer

        return both
