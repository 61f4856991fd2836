"""Plays samples through the device, reads the nodes that come back, and follows a drift."""

import cmath
import math
from collections.abc import Iterable, Iterator

import numpy as np

from labctl.core.arrays import Complexes, Floats
from labctl.core.drives import Carrier
from labctl.core.errors import InputError
from labctl.core.recorded import RecordedUnit
from labctl.core.steps import Play, Set, Step
from labctl.core.units import format_quantity
from labctl.devices.beam.setup import BeamSetup
from labctl.devices.setup import Setup
from labctl.fitting.resonance_search import ResonanceSearch
from labctl.storage import Run

from .encodings import encoding_for
from .saved_readout import Device
from .settings import Settings
from .task import Layout

_MOST_FEATURES = 8000
# The reference beam drifts by this share in 10 K.
_LARGEST_DRIFT = 3e-4
_Q_TOLERANCE, _GAIN_TOLERANCE, _PHASE_TOLERANCE = 0.1, 0.05, 0.2
_UNITS = {"vac": "V", "vdc": "V", "frequency": "Hz", "pressure": "Pa"}


class Player:
    def __init__(self, beam: BeamSetup, settings: Settings, layout: Layout) -> None:
        if layout.kind == "series" and settings.window > layout.washout + 1:
            raise InputError(fields={"window": f"must fit in the washout of {layout.washout}"})
        self.settings, self._beam = settings, beam
        self.encoding = encoding_for(settings, layout, beam.sample_rate)
        self._search = ResonanceSearch(beam, settings.vac / 3)
        reach = 0.075 / self._search.sample_interval(settings.frequency)
        between = max(-reach, min((beam.resonance - settings.frequency) / 2, reach))
        self._centre = settings.frequency + between

    def width(self, sample: Floats) -> int:
        """Return how many features the readout has."""
        return int(self.encoding.features(self.encoding.symbols(sample) + 0j).shape[1])

    def check_width(self, sample: Floats) -> None:
        width = max(self.width(sample), self.encoding.control(sample).shape[1])
        if width > _MOST_FEATURES:
            raise InputError(
                f"the readout or its control would have {width:,} features; the limit is "
                f"{_MOST_FEATURES:,}"
            )

    def conditions(self, temperature: float | None = None) -> Step:
        pressure = None if math.isnan(self.settings.pressure) else self.settings.pressure
        return Set(pressure=pressure, temperature=temperature, bias=self.settings.vdc)

    def probe(self, shift: float = 0.0) -> Step:
        return Play(self._search.quick_chirp(self._centre + shift))

    def plays(self, samples: Iterable[Floats], shift: float = 0.0) -> Iterator[Step]:
        settings = self.settings
        for sample in samples:
            volts = settings.vac * self.encoding.symbols(sample)
            yield Play(Carrier(settings.frequency + shift, volts, settings.symbol_time))

    def device(self, probed: RecordedUnit, shift: float = 0.0) -> Device:
        chirp = self._search.quick_chirp(self._centre + shift)
        if (fit := self._search.fit_quick_chirp(chirp, probed.envelope.values)) is None:
            return Device()
        plain = {name: getattr(fit, name) for name in ("f0", "f0_error", "q", "q_error", "noise")}
        (gain, phase), (feedthrough, feedthrough_phase) = (
            cmath.polar(fit.gain),
            cmath.polar(fit.feedthrough),
        )
        return Device(
            **plain,
            gain=gain,
            gain_phase=phase,
            feedthrough=feedthrough,
            feedthrough_phase=feedthrough_phase,
        )

    def nodes(self, unit: RecordedUnit, device: Device) -> Complexes:
        """Return the nodes less the feedthrough, which would drown the device's own amplitude."""
        from .twin import drive_at_nodes

        drive = drive_at_nodes(
            self.settings, unit.streams["nodes"]["drive"], self._beam.sample_rate
        )
        feedthrough = cmath.rect(device.feedthrough, device.feedthrough_phase)
        return np.asarray(unit.nodes.values - feedthrough * drive)


class DriftTracker:
    """Compares the device with how it was in training, and follows its resonance."""

    def __init__(self, trained: Device, follows: bool) -> None:
        self._trained, self._follows = trained, follows
        self.shift, self._found = 0.0, dict[str, str]()

    @property
    def warnings(self) -> list[str]:
        return list(self._found.values())

    def update(self, now: Device) -> list[str]:
        """Adjust the carrier's `shift` to a new measurement, and return any new warnings."""
        then, known = self._trained, len(self._found)
        drift = now.f0 - then.f0
        if self._follows and abs(drift - self.shift) > 3 * math.hypot(now.f0_error, then.f0_error):
            self.shift = round(drift, 1)
        tolerance = _LARGEST_DRIFT * then.f0 if self._follows else 0.05 * then.f0 / then.q
        force = now.gain / now.q / (then.gain / then.q) - 1
        margin = 3 * math.hypot(now.q_error / now.q, then.q_error / then.q)
        turn = math.remainder(now.gain_phase - then.gain_phase, math.tau)
        differences = {
            "none": (math.isnan(now.f0), "no resonance shows near the carrier"),
            "f0": (abs(drift) > tolerance, f"f0 has moved by {format_quantity(drift, 'Hz', 3)}"),
            "q": (
                abs(now.q / then.q - 1) > _Q_TOLERANCE + margin,
                f"Q is {now.q:.0f}, not {then.q:.0f}",
            ),
            "gain": (abs(force) > _GAIN_TOLERANCE + margin, f"its gain differs by {force:+.0%}"),
            "phase": (
                abs(turn) > _PHASE_TOLERANCE + margin,
                f"its phase differs by {math.degrees(turn):.0f}°",
            ),
        }
        for key, (differs, text) in differences.items():
            if differs and key not in self._found:
                self._found[key] = f"The device is not as in training: {text}."
        return self.warnings[known:]


def changed_settings(then: Settings, now: Settings, run: Run, setup: Setup) -> list[str]:
    pairs = {name: (getattr(then, name), getattr(now, name), unit) for name, unit in _UNITS.items()}
    pairs["sample_rate"] = run.setup_values["sample_rate"], setup.sample_rate, "Hz"
    return [
        f"{name} is {format_quantity(new, unit)}, but was {format_quantity(old, unit)} in training."
        for name, (old, new, unit) in pairs.items()
        if abs(new - old) > 0
    ]
