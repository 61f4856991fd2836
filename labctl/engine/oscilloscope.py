"""An oscilloscope and a spectrum of the DAQ's input, outside a run. Nothing is logged."""

import threading
from collections.abc import Callable, Sequence

import numpy as np
from pydantic import Field

from labctl.bench import Setup
from labctl.core.drives import Levels, tone
from labctl.core.errors import InputError, Stopped
from labctl.core.events import Event, ScopeEnded, ScopeFrame
from labctl.core.parameters import Declared
from labctl.core.plots import Axis, Line, Plot
from labctl.core.recorded import RecordedUnit
from labctl.core.results import Result
from labctl.core.steps import Play
from labctl.core.units import DriveHertz, DriveVolts, Hertz, Seconds, Volts

_INTERVAL = 0.08
_SAMPLES_SHOWN = 400
_MOST_BINS_SHOWN = 2000
# Its top is flat, so a tone reads the same wherever it falls between two bins.
_FLAT_TOP = (0.21557895, -0.41663158, 0.277263158, -0.083578947, 0.006947368)


class ScopeSettings(Declared):
    vac: DriveVolts = Field(0, ge=0)
    """A tone to play during each frame. 0 only listens."""
    frequency: DriveHertz | None = Field(None, gt=0)
    """The frequency of that tone. Default: the set-up's resonance."""
    duration: Seconds = Field(0.02, ge=1e-3, le=1)
    """The length of a frame. A tone plays for as long again before it."""
    setup: str | None = None
    """The bench file's set-up that is wired."""

    def step(self, setup: Setup) -> Play:
        if not self.vac:
            return Play(Levels([0], self.duration))
        if not (frequency := self.frequency or setup.usual_frequency):
            raise InputError(fields={"frequency": "is required for a tone on this set-up"})
        return Play(tone(frequency, self.vac, 2 * self.duration), keep_samples=True)


class Sampled(Result):
    mean: Volts
    rms: Volts
    """This is taken about the mean."""
    peak_frequency: Hertz
    peak_amplitude: Volts
    """The peak volts of the spectrum's highest line."""

    time: np.ndarray
    volts: np.ndarray
    frequency: np.ndarray
    amplitude: np.ndarray

    def plots(self) -> Sequence[Plot]:
        trace = Line(self.time[:_SAMPLES_SHOWN], self.volts[:_SAMPLES_SHOWN])
        # The highest of each group of bins, so that no line is lost.
        group = -(-len(self.amplitude) // _MOST_BINS_SHOWN)
        groups = np.pad(self.amplitude, (0, -len(self.amplitude) % group)).reshape(-1, group)
        tops = groups.argmax(axis=1) + group * np.arange(len(groups))
        spectrum = Line(self.frequency[tops], self.amplitude[tops])
        return [
            Plot("Scope", [trace], Axis("Time", "s"), Axis("Response", "V")),
            Plot("Spectrum", [spectrum], Axis("Frequency", "Hz"), Axis("Peak", "V", log=True)),
        ]


def sampled(unit: RecordedUnit, duration: float, rate: float) -> Sampled:
    """Analyse the last `duration` of the unit."""
    volts = unit.signal.values[-max(round(duration * rate), 8) :].astype(float)
    turn = 2 * np.pi * np.arange(len(volts)) / len(volts)
    window = sum(weight * np.cos(n * turn) for n, weight in enumerate(_FLAT_TOP))
    amplitude = 2 * np.abs(np.fft.rfft((volts - volts.mean()) * window))[1:] / np.sum(window)
    frequency = np.fft.rfftfreq(len(volts), 1 / rate)[1:]
    return Sampled(
        mean=volts.mean(),
        rms=volts.std(),
        peak_frequency=frequency[amplitude.argmax()],
        peak_amplitude=amplitude.max(),
        time=np.arange(len(volts)) / rate,
        volts=volts,
        frequency=frequency,
        amplitude=amplitude,
    )


class Scope:
    """Takes one frame after another, on a thread of its own, until it is stopped or one fails."""

    def __init__(
        self, frame: Callable[[Callable[[], bool]], Sampled], emit: Callable[[Event], None]
    ) -> None:
        self._frame, self._emit = frame, emit
        self._stopped, self._replaced = threading.Event(), False
        threading.Thread(target=self._repeat, name="scope", daemon=True).start()

    def stop(self, replaced: bool = False) -> None:
        self._replaced = replaced
        self._stopped.set()

    def _repeat(self) -> None:
        error: Exception | None = None
        try:
            while not self._stopped.is_set():
                self._emit(ScopeFrame(self._frame(self._stopped.is_set)))
                self._stopped.wait(_INTERVAL)
        except Exception as raised:
            error = None if isinstance(raised, Stopped) or self._stopped.is_set() else raised
        if not self._replaced:
            self._emit(ScopeEnded(error))
