"""The simulated beam, and the amplifier that turns its travel into volts."""

import cmath
import math

import numpy as np

from labctl.core.arrays import Floats
from labctl.core.drives import decay_time
from labctl.core.recorded import Part
from labctl.devices.device import Conditions

from .integrator import BeamMotion
from .setup import BeamSetup, ReadoutOptions

_HARSH_BANDWIDTH, _HARSH_OFFSET, _HARSH_HUM, _MAINS = 400e3, 0.05, 0.02, 50.0
# The harsh feedthrough is half the small-signal peak at this bias.
_USUAL_BIAS = 30.0


class SimulatedBeam:
    def __init__(self, setup: BeamSetup, options: ReadoutOptions) -> None:
        self.readout, self.noise = BeamReadout(setup, options), options.noise
        self.motion = BeamMotion(setup.model)

    def respond(self, volts: Floats, rate: float, conditions: Conditions) -> Floats:
        q = self.motion.beam.q(conditions["pressure"])
        bias, temperature = conditions["bias"], conditions["temperature"]
        return self.readout.read(
            self.motion.advance(volts[0], rate, bias, q, temperature), volts[0]
        )

    def memory(self, conditions: Conditions) -> float:
        beam = self.motion.beam
        return 20 * decay_time(beam.natural_frequency, max(beam.q(conditions["pressure"]), 1))

    def load(self, index: int, rng: np.random.Generator) -> Part:
        self.motion = BeamMotion(self.motion.beam)
        return Part(f"beam {index + 1}")


class BeamReadout:
    def __init__(self, setup: BeamSetup, options: ReadoutOptions) -> None:
        self._rate, self._is_harsh = setup.sample_rate, options.readout == "harsh"
        step = math.tau * setup.resonance / setup.sample_rate
        size, lead = options.feedthrough, options.feedthrough_phase
        self.travel = _Filter.turning(cmath.rect(options.gain, options.phase), step)
        if self._is_harsh:
            beam = setup.model
            peak = 2 * beam.gamma * _USUAL_BIAS * setup.q / beam.softening(_USUAL_BIAS)
            size, lead = options.gain * peak / 2, math.pi / 2
            speed = options.gain / (2 * math.sin(step / 2))
            lag = math.exp(-math.tau * _HARSH_BANDWIDTH / setup.sample_rate)
            self.travel = _Filter((1 - lag) * speed * np.array([1, -1]), lag)
        # The DAQ's steps are half a sample ahead of the smooth wave, and a little higher.
        steps = cmath.rect(1 / np.sinc(step / math.tau), step / 2)
        self.leak = _Filter.turning(size if lead is None else cmath.rect(size, lead) / steps, step)
        self._sample = 0

    def read(self, travel: Floats, drive: Floats) -> Floats:
        volts = self.travel.apply(travel)
        volts += self.leak.apply(drive)
        if self._is_harsh:
            time = (self._sample + np.arange(len(volts))) / self._rate
            self._sample += len(volts)
            volts += _HARSH_OFFSET + _HARSH_HUM * np.sin(math.tau * _MAINS * time)
        return volts


class _Filter:
    """A first-order filter: two taps, and the share of its last output that it keeps."""

    def __init__(self, taps: Floats, lag: float = 0.0) -> None:
        self.taps, self._lag, self._state = taps, lag, np.zeros(1)

    @classmethod
    def turning(cls, gain: complex, step: float) -> "_Filter":
        """Return the filter with this complex gain at `step` radians a sample."""
        second = -gain.imag / math.sin(step) if gain.imag else 0.0
        return cls(np.array([gain.real - second * math.cos(step), second]))

    def apply(self, values: Floats) -> Floats:
        if not self.taps[1]:
            return np.asarray(self.taps[0] * values)
        from scipy.signal import lfilter

        filtered, self._state = lfilter(self.taps, [1, -self._lag], values, zi=self._state)
        return np.asarray(filtered)
