"""A beam's envelope model with a bench's demodulator and noise: nodes without the bench."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from labctl.core.arrays import Complexes, Floats
from labctl.core.drives import decay_time
from labctl.devices.beam.envelope import BeamEnvelope
from labctl.devices.beam.model import Beam
from labctl.devices.constants import ROOM_TEMPERATURE
from labctl.dsp.filter_design import decimation_for, window_for

from .settings import Settings

# In radians of the envelope's own turning, between the points that the demodulator's window sees.
_FINE_STEP = 1.5
_LINEAR = {"youngs_modulus": 1e18, "cubic": 0.0, "damping_pressure": 1e30}


@dataclass(frozen=True)
class Twin:
    beam: Beam
    travel_gain: float
    noise: float
    """Of one sample."""
    sample_rate: float
    usual_q: float
    """Where the settings leave the pressure alone."""

    @classmethod
    def linear(
        cls, f0: float, q: float, gain: float, noise: float, sample_rate: float, vdc: float
    ) -> Self:
        """With no cubic term: so stiff a beam hardly moves, and its electrodes stay linear too."""
        beam = Beam(natural_frequency=f0, intrinsic_q=min(q, 1e7), **_LINEAR)
        travel_gain = gain / (2 * q * beam.gamma * (abs(vdc) or 1))
        return cls(beam, travel_gain, noise, sample_rate, q)

    def without_cubic(self, settings: Settings) -> Self:
        """The same small-signal response at these settings."""
        beam, softening = self.beam, self.beam.softening(settings.vdc)
        f0, q = (math.sqrt(softening) * each for each in (beam.natural_frequency, self.q(settings)))
        gain = self.travel_gain * 2 * q * beam.gamma * abs(settings.vdc) / softening
        return self.linear(f0, q, gain, self.noise, self.sample_rate, settings.vdc)

    def q(self, settings: Settings) -> float:
        return self.usual_q if math.isnan(settings.pressure) else self.beam.q(settings.pressure)


class Simulation:
    """One run on a twin. Like the bench, it carries its state from one sample to the next."""

    def __init__(self, twin: Twin, settings: Settings, rng: np.random.Generator) -> None:
        self._twin, self._settings, self._rng = twin, settings, rng
        self._envelope, self._q = BeamEnvelope(twin.beam), twin.q(settings)
        f0 = twin.beam.natural_frequency * math.sqrt(max(twin.beam.softening(settings.vdc), 0))
        pole = complex(
            -1 / decay_time(f0, self._q) if f0 else 0, math.tau * (f0 - settings.frequency)
        )
        self._steps = min(4, math.ceil(abs(pole) * settings.symbol_time / _FINE_STEP))
        window = _window(settings.frequency, twin.sample_rate)
        self._noise = twin.noise * math.sqrt(2 * window @ window)
        step = settings.symbol_time / self._steps
        # Between two points the envelope spirals, unless they are too far apart to tell.
        turn = pole * step if abs(pole * step) < 2 * _FINE_STEP else 1e-9
        self._taps = _taps(
            window, step * twin.sample_rate, lambda share: np.expm1(turn * share) / np.expm1(turn)
        )

    @property
    def travel(self) -> float:
        """The largest so far, in gaps. 1 once it has pulled in."""
        return self._envelope.peak

    def nodes(self, symbols: Floats) -> Complexes:
        settings, steps = self._settings, self._steps
        volts = np.repeat(settings.vac * np.asarray(symbols, float), steps)
        durations = np.full(len(volts), settings.symbol_time / steps)
        conditions = settings.vdc, self._q, ROOM_TEMPERATURE
        travel = self._envelope.advance(settings.frequency, volts, durations, *conditions)
        seen = _filtered(travel, self._taps)[steps - 1 :: steps] * self._twin.travel_gain
        noise = self._rng.standard_normal(2 * len(seen), np.float32).view(np.complex64)
        return np.asarray(seen.astype(np.complex64) + np.float32(self._noise) * noise)


def drive_at_nodes(settings: Settings, volts: Floats, sample_rate: float) -> Floats:
    """The drive as the demodulator would show it, for taking the feedthrough out."""
    taps = _symbol_taps(settings.frequency, settings.symbol_time, sample_rate)
    return np.asarray(_filtered(volts, taps))


@lru_cache(maxsize=8)
def _symbol_taps(frequency: float, symbol_time: float, sample_rate: float) -> Floats:
    spacing = symbol_time * sample_rate
    window = _window(frequency, sample_rate)
    return _taps(window, spacing, lambda share: (0.5 + share * spacing).clip(0, 1)).real


def _window(frequency: float, sample_rate: float) -> Floats:
    return window_for(decimation_for(frequency / sample_rate))


def _taps(window: Floats, spacing: float, shape: Callable[[Floats], Any]) -> Complexes:
    """The window over values `spacing` samples apart. `shape` leads from each to the next."""
    places, shares = np.divmod((np.arange(len(window)) - len(window) // 2) / spacing, 1)
    reach, later = 1 - int(places[0]), shape(shares) * window
    taps = np.zeros(2 * reach + 1, complex)
    np.add.at(taps, reach + places.astype(int), window - later)
    np.add.at(taps, reach + places.astype(int) + 1, later)
    return taps


def _filtered(values: Complexes | Floats, taps: Complexes | Floats) -> Complexes | Floats:
    return np.convolve(np.pad(values, len(taps) // 2, mode="edge"), taps[::-1], "valid")
