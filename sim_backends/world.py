"""The one world that all simulated instruments share: a device, its chamber, and time."""

import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from labctl.bench import BenchFile, Setup
from labctl.core.arrays import Floats
from labctl.core.recorded import Part
from labctl.devices.constants import ROOM_TEMPERATURE, USUAL_PRESSURE
from labctl.devices.device import Simulation, device_of

from .lock_in_signal import SinePath

_PRESSURE_TIME_CONSTANT = 0.6
_TEMPERATURE_TIME_CONSTANT = 20.0
_LONGEST_PIECE = 1 << 17
# Gives the smooth wave that held samples stand for, one sample late, as the device's readout is.
_LOOPBACK_TAPS = np.array([-1, 13, 13, -1]) / 24
_BARE_INPUT_NOISE = 3e-4
# Keys that keep the world's random numbers apart from an experiment's own.
_NOISE, _LOT, _SENSORS = range(2**32 - 3, 2**32)


@dataclass
class Surroundings:
    bias: float = 0.0
    pressure: float = USUAL_PRESSURE
    temperature: float = ROOM_TEMPERATURE
    angle: float = 0.0


class World:
    """Its amplifiers and cables are those that the set-ups state."""

    def __init__(self, file: BenchFile) -> None:
        self.around = Surroundings()
        self.targets = Surroundings()
        self.sine = SinePath()
        self.stage_speed = math.tau
        self.bias_source = 0.0
        self.held: dict[str, float] = {}
        """The level at which each of the DAQ's outputs rests."""
        self.channels = file.channels_until_wired()
        self.other_values = {
            name: channel.safe if channel.safe is not None else fmean(channel.limits or [0])
            for name, channel in self.channels.items()
            if not hasattr(self.around, name)
        }
        """The values of the channels that the bench file adds, which change at once."""
        self._now = 0.0
        self._moving = threading.Lock()
        self._devices = {name: _simulate(name, setup) for name, setup in file.setups.items()}
        for name, setup in file.setups.items():
            # This compiles the device's kernels.
            silence = np.zeros((len(setup.outputs), 1))
            self._devices[name].respond(silence, setup.sample_rate, self.conditions)
        first = file.wired or next(iter(file.setups))
        self.mount(first, file.setups[first], 0, realtime=False)

    @property
    def conditions(self) -> dict[str, float]:
        return vars(self.around) | self.other_values

    def mount(
        self, name: str, setup: Setup, seed: int, realtime: bool, first_unit: int = 0
    ) -> None:
        self.device, self._setup, self._seed = self._devices[name], setup, seed
        self._noise = np.random.Generator(np.random.SFC64([seed, _NOISE, first_unit]))
        self._forces: object = None
        self._mounted_at, self._last_readout = self._now, 0.0
        self._last_drive: Floats = np.zeros(len(_LOOPBACK_TAPS) - 1)
        self.realtime = realtime
        self.keep_pace_from_now()

    def close(self) -> None:
        pass

    def sensor_noise(self) -> np.random.Generator:
        """It depends on the time alone, so that an extra reading changes no other."""
        moment = round((self._now - self._mounted_at) * 1e4)
        return np.random.default_rng([self._seed, _SENSORS, moment])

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
        self.advance(seconds, wake)

    def advance(self, seconds: float, wake: threading.Event | None = None) -> None:
        """Let simulated time pass with the DAQ at rest. `wake` cuts it short."""
        with self._moving:
            self._advance(seconds, wake or threading.Event())

    def _advance(self, seconds: float, wake: threading.Event) -> None:
        # Only the last stretch can still be seen in the device or the lock-in.
        setup, rate = self._setup, self._setup.sample_rate
        memory = self.device.memory(self.conditions) + self.sine.memory
        forces = (
            self.bias_source,
            dict(self.held),
            self.around.angle,
            self.targets.angle,
            dict(self.other_values),
        )
        if forces != self._forces or self.sine.playing:
            self._forces, self._disturbed_at = forces, self._now + seconds * self.sine.playing
        at_rest = self._now - self._disturbed_at > memory
        samples = 0 if at_rest else int(min(seconds, memory) * rate)
        self._pass(seconds - samples / rate)
        for start in range(0, samples, _LONGEST_PIECE):
            if start and wake.is_set():
                return
            volts = self._resting(min(_LONGEST_PIECE, samples - start))
            if self.sine.playing:
                self.sine.play(volts, setup.generator_gain, rate, self._respond)
            else:
                self._move(volts, rate)

    def convert(
        self, outputs: Sequence[str], volts: Floats, rate: float, inputs: Sequence[str]
    ) -> Floats:
        """Hold each column of volts on these outputs for one sample. Returns the inputs' volts."""
        setup, self._forces = self._setup, None
        if tuple(outputs) == setup.outputs:
            drive = volts if setup.drive_gain == 1 else volts * setup.drive_gain
        else:
            drive = self._resting(volts.shape[1])
            for name, row in zip(outputs, volts, strict=True):
                if name in setup.outputs:
                    drive[setup.outputs.index(name)] = row * setup.drive_gain
        if setup.input not in inputs:
            self._move(drive, rate)
        rows = [
            self._respond(drive, rate) if name == setup.input else self._spare_input(name, drive[0])
            for name in inputs
        ]
        return rows[0][np.newaxis] if len(rows) == 1 else np.array(rows).reshape(-1, volts.shape[1])

    def _spare_input(self, name: str, drive: Floats) -> Floats:
        seen: Floats = _BARE_INPUT_NOISE * self._noise.standard_normal(len(drive), np.float32)
        if name == self._setup.loopback:
            recent = np.concatenate((self._last_drive, drive))
            self._last_drive = recent[-len(self._last_drive) :]
            return seen + self._setup.loopback_gain * np.convolve(recent, _LOOPBACK_TAPS, "valid")
        return seen

    def load(self, index: int) -> Part:
        self._forces = None
        return self.device.load(index, np.random.default_rng([self._seed, _LOT, abs(index)]))

    def _resting(self, count: int) -> Floats:
        levels = [self.held.get(name, 0.0) * self._setup.drive_gain for name in self._setup.outputs]
        return np.repeat(np.array(levels)[:, np.newaxis], count, axis=1)

    def _respond(self, volts: Floats, rate: float) -> Floats:
        """Return the readout amplifier's output for the electrodes' volts, one sample late."""
        readout = np.empty(volts.shape[1], np.float32)
        self._noise.standard_normal(out=readout, dtype=np.float32)
        readout *= self.device.noise
        readout[0] += self._last_readout
        readout[1:] += self._move(volts, rate)[:-1]
        readout *= self._setup.input_gain
        return readout

    def _move(self, volts: Floats, rate: float) -> Floats:
        self.around.bias = self.bias_source * self._setup.bias_gain
        readout = self.device.respond(volts, rate, self.conditions)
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
        reach = self.stage_speed * seconds
        around.angle += min(max(targets.angle - around.angle, -reach), reach)


def _simulate(name: str, setup: Setup) -> Simulation:
    device = device_of(setup)
    return device.simulate(
        device.SimulationOptions.parse(setup.simulation, f"setups.{name}.simulation")
    )
