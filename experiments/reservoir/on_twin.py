"""What the tuner and the studies share: make a twin, try much on it, and a little on the bench."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from labctl import Advanced, BiasVolts, DriveVolts, Recording, Set, Step
from labctl.core.units import round_significant
from labctl.devices.beam.twin import matching_beam
from labctl.fitting.resonance_search import ResonanceSearch
from labctl.reservoir import Score, Settings, States, Task, cross_validate

from ..resonators.base import Searching
from .playing import Player
from .protocols import HEADROOM

if TYPE_CHECKING:
    from labctl.fitting.envelope import EnvelopeFit
    from labctl.reservoir.twin import Twin

# The gas damping comes from a second pressure, this much above the usual one.
_DENSER = 10


class OnTwin(Searching):
    vac: DriveVolts | None = Field(None, ge=1e-6)
    """The largest drive on the bench. Default: 80% of the set-up's limit."""
    vdc: BiasVolts = 30
    """The bias on both electrodes."""
    verify: Annotated[int, Advanced] = Field(3, ge=0, le=100)
    """How many points to measure on the bench."""

    def plan(self) -> Iterator[Step]:
        yield Set(pressure=self.setup.pressure, bias=self.vdc)

    def largest_staged_drive(self) -> float:
        return self.vac or HEADROOM * self.setup.limits.drive

    @property
    def search(self) -> ResonanceSearch:
        volts = min(self.vac or math.inf, self.setup.limits.drive / 5)
        return ResonanceSearch(self.beam, volts, may_widen=not (self.start or self.stop))

    def outlook_on(self, task: Task, settings: Settings, count: int) -> Iterator[Step]:
        """With time to measure so many points at settings like these."""
        encoding = Player(self.beam, settings, task.layout).encoding
        symbols = len(encoding.symbols(task.samples[0])) * len(task.samples)
        yield from super().outlook()
        yield from self.search.silence(count * symbols * settings.symbol_time)

    def identified(self, recording: Recording) -> "tuple[Twin, EnvelopeFit]":
        from labctl.reservoir.twin import Twin

        search, setup = self.search, self.beam
        fit = search.measure(recording, search.find(recording, *self.span), 0.005, 0.02).fit
        found = {"f0": fit.f0, "q": fit.q, "duffing": fit.duffing, "gain": abs(fit.gain)}
        beam, travel_gain = matching_beam(
            found | {"pressure": setup.pressure}, self.vdc, setup.model, setup.travel_gain
        )
        unbiased = beam.natural_frequency / fit.f0
        usual, denser = (
            setup.pressure or 0,
            min(_DENSER * (setup.pressure or 0), setup.limits.pressure[1]),
        )
        if denser > 2 * usual:
            recording.stage(partial(list, [Set(pressure=denser)]))
            q = search.measure(recording, search.find(recording, *self.span), 0.01).fit.q
            slope = max((1 / q - 1 / fit.q) / (denser - usual), 1e-15)
            rest = max(1 / fit.q - slope * usual, 0.02 / fit.q)
            damping = {"intrinsic_q": unbiased / rest, "damping_pressure": unbiased / slope}
            beam = beam.model_copy(update=damping)
        twin = Twin(beam, travel_gain, fit.noise, setup.sample_rate, fit.q * unbiased)
        return twin, replace(fit, f0=round_significant(fit.f0, 7))

    def bounds(self, twin: "Twin", fit: "EnvelopeFit") -> tuple[float, float]:
        """The largest drive and travel that keep clear of every limit, trip and overload."""
        setup, leak = self.beam, abs(fit.feedthrough)
        unstated, volts = max(leak - setup.feedthrough, 0), self.largest_staged_drive()
        levels = ((setup.input_range / abs(setup.readout_gain), leak), (setup.trip_level, unstated))
        volts = min(
            volts, *(round_significant(0.7 * level / (share + 1e-9), 2) for level, share in levels)
        )
        response = min(level - share * volts for level, share in levels)
        return volts, HEADROOM * min(setup.travel_limit, response / twin.travel_gain)

    def measured(self, recording: Recording, task: Task, settings: Settings, folds: int) -> Score:
        player, states = Player(self.beam, settings, task.layout), States()
        opening = [player.conditions(), player.probe()]
        units = iter(recording.stage(lambda: chain(opening, player.plays(task.samples))))
        device = player.device(next(units))
        for unit in units:
            states.add(player.encoding.features(player.nodes(unit, device)))
        return cross_validate(states, task, task.folds(folds), poll=recording.check_cancelled)[0]
