"""Samples through the device: the steps that play them, and the nodes that come back."""

import cmath
import math
from collections.abc import Iterable, Iterator

import numpy as np

from labctl import Carrier, InputError, Play, Set, Step
from labctl.core.arrays import Complexes, Floats
from labctl.core.recorded import RecordedUnit
from labctl.devices.beam.setup import BeamSetup
from labctl.fitting.resonance_search import ResonanceSearch
from labctl.reservoir import Layout, Settings, encoding_for

from .saved import Device

_MOST_FEATURES = 8000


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
        """How many features the readout has."""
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
        (gain, phase), (leak, leak_phase) = cmath.polar(fit.gain), cmath.polar(fit.feedthrough)
        return Device(
            **plain, gain=gain, gain_phase=phase, feedthrough=leak, feedthrough_phase=leak_phase
        )

    def nodes(self, unit: RecordedUnit, device: Device) -> Complexes:
        """Less the feedthrough, which would drown the device's own amplitude."""
        from labctl.reservoir.twin import drive_at_nodes

        drive = drive_at_nodes(
            self.settings, unit.streams["nodes"]["drive"], self._beam.sample_rate
        )
        leak = cmath.rect(device.feedthrough, device.feedthrough_phase)
        return np.asarray(unit.nodes.values - leak * drive)
