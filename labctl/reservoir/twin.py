"""Simulates a reservoir on a twin of the beam, with the bench's demodulator and noise."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from labctl.core.arrays import Complexes, Floats
from labctl.core.drives import decay_time
from labctl.core.units import round_significant
from labctl.devices.beam.envelope import BeamEnvelope
from labctl.devices.beam.model import Beam
from labctl.devices.beam.setup import BeamSetup
from labctl.devices.beam.twin import matching_beam
from labctl.devices.constants import ROOM_TEMPERATURE
from labctl.dsp.filter_design import decimation_for, window_for
from labctl.fitting.envelope import EnvelopeFit

from .encodings import encoding_for
from .scoring import Score, cross_validate
from .settings import HEADROOM, Settings
from .states import States
from .task import Task

# In radians of the envelope's own turning, between the points that the demodulator's window sees.
_FINE_STEP = 1.5
_LINEAR = {"youngs_modulus": 1e18, "cubic": 0.0, "damping_pressure": 1e30}


@dataclass(frozen=True)
class Twin:
    beam: Beam
    travel_gain: float
    noise: float
    """This is the noise of one sample."""
    sample_rate: float
    usual_q: float
    """This Q holds where the settings leave the pressure alone."""

    @classmethod
    def linear(
        cls, f0: float, q: float, gain: float, noise: float, sample_rate: float, vdc: float
    ) -> Self:
        """Make a twin without a cubic term: so stiff a beam that its electrodes stay linear too."""
        beam = Beam(natural_frequency=f0, intrinsic_q=min(q, 1e7), **_LINEAR)
        travel_gain = gain / (2 * q * beam.gamma * (abs(vdc) or 1))
        return cls(beam, travel_gain, noise, sample_rate, q)

    @classmethod
    def from_fit(cls, setup: BeamSetup, fit: EnvelopeFit, vdc: float) -> Self:
        """Match a device that was measured at the set-up's usual pressure."""
        found = {"f0": fit.f0, "q": fit.q, "duffing": fit.duffing, "gain": abs(fit.gain)}
        beam, travel_gain = matching_beam(
            found | {"pressure": setup.pressure}, vdc, setup.model, setup.travel_gain
        )
        unbiased_q = fit.q * (beam.natural_frequency / fit.f0)
        return cls(beam, travel_gain, fit.noise, setup.sample_rate, unbiased_q)

    def with_gas_damping(self, pressures: tuple[float, float], q: tuple[float, float]) -> Self:
        """Separate gas and intrinsic damping, from Q at the usual pressure and at a higher one."""
        slope = max((1 / q[1] - 1 / q[0]) / (pressures[1] - pressures[0]), 1e-15)
        intrinsic, unbiased = max(1 / q[0] - slope * pressures[0], 0.02 / q[0]), self.usual_q / q[0]
        damping = {"intrinsic_q": unbiased / intrinsic, "damping_pressure": unbiased / slope}
        return replace(self, beam=self.beam.model_copy(update=damping))

    def bounds(self, setup: BeamSetup, feedthrough: float, volts: float) -> tuple[float, float]:
        """Return the largest drive, up to `volts`, and travel that keep clear of every limit."""
        levels = (
            (setup.input_range / abs(setup.readout_gain), feedthrough),
            (setup.trip_level, max(feedthrough - setup.feedthrough, 0)),
        )
        volts = min(
            volts, *(round_significant(0.7 * level / (share + 1e-9), 2) for level, share in levels)
        )
        response = min(level - share * volts for level, share in levels)
        return volts, HEADROOM * min(setup.travel_limit, response / self.travel_gain)

    def without_cubic(self, settings: Settings) -> Self:
        """Return a linear twin with the same small-signal response at these settings."""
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
        """The largest travel so far, in gaps. It is 1 once the beam has pulled in."""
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
    """Return the drive as the demodulator would show it, for taking the feedthrough out."""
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
    """Resample the window to values `spacing` samples apart, between which `shape` interpolates."""
    places, shares = np.divmod((np.arange(len(window)) - len(window) // 2) / spacing, 1)
    reach, later = 1 - int(places[0]), shape(shares) * window
    taps = np.zeros(2 * reach + 1, complex)
    np.add.at(taps, reach + places.astype(int), window - later)
    np.add.at(taps, reach + places.astype(int) + 1, later)
    return taps


def _filtered(values: Complexes | Floats, taps: Complexes | Floats) -> Complexes | Floats:
    return np.convolve(np.pad(values, len(taps) // 2, mode="edge"), taps[::-1], "valid")


@dataclass(frozen=True)
class Trial:
    settings: Settings
    travel: float
    """This is the largest travel, in gaps."""
    sample_time: float
    """This is the bench time for each target."""
    score: Score | None = None
    """There is no score if the travel passed its limit."""

    @property
    def loss(self) -> float:
        return self.score.loss if self.score else math.inf

    def scored(self, score: Score) -> "Trial":
        return replace(self, score=score)


@dataclass(frozen=True)
class Trials:
    """Scores settings on a twin. It can be sent to any core or cluster."""

    twin: Twin
    task: Task
    folds: int
    seed: int
    travel_limit: float

    def __call__(self, settings: Settings) -> Trial:
        states, travel = self.states(settings)
        seconds = sample_time(self.task, settings, self.twin.sample_rate)
        if travel > self.travel_limit:
            return Trial(settings, travel, seconds)
        score, _ = cross_validate(states, self.task, self.task.folds(self.folds))
        return Trial(settings, travel, seconds, score)

    def states(
        self, settings: Settings, check_cancelled: Callable[[], None] = lambda: None
    ) -> tuple[States, float]:
        """Return the states and the largest travel. They end where the travel passes its limit."""
        encoding = encoding_for(settings, self.task.layout, self.twin.sample_rate)
        simulation = Simulation(self.twin, settings, np.random.default_rng(self.seed))
        states = States()
        for sample in self.task.samples:
            check_cancelled()
            states.add(encoding.features(simulation.nodes(encoding.symbols(sample))))
            if simulation.travel > self.travel_limit:
                break
        return states, simulation.travel


def sample_time(task: Task, settings: Settings, sample_rate: float) -> float:
    """Return the mean bench time for an image, a sequence, or a step of a series."""
    first: Floats = task.samples[0]
    symbols = len(encoding_for(settings, task.layout, sample_rate).symbols(first))
    if task.layout.kind == "images":
        return symbols * settings.symbol_time
    steps = 1 if task.layout.kind == "series" else np.mean([len(each) for each in task.samples])
    return float(symbols / len(first) * steps * settings.symbol_time)
