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
from labctl.fitting.resonance_search import ResonanceSearch
from labctl.reservoir import Score, Settings, States, Task, cross_validate
from labctl.reservoir.playback import Player
from labctl.reservoir.settings import HEADROOM

from ..resonators.base import Searching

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
        """Yield the outlook, with time to measure so many points at settings like these."""
        encoding = Player(self.beam, settings, task.layout).encoding
        symbols = len(encoding.symbols(task.samples[0])) * len(task.samples)
        yield from super().outlook()
        yield from self.search.silence(count * symbols * settings.symbol_time)

    def identified(self, recording: Recording) -> "tuple[Twin, EnvelopeFit]":
        from labctl.reservoir.twin import Twin

        setup, usual = self.beam, self.setup.pressure or 0
        fit = self.measure_resonance(recording, 0.005, 0.02).fit
        twin = Twin.from_fit(setup, fit, self.vdc)
        if (denser := min(_DENSER * usual, setup.limits.pressure[1])) > 2 * usual:
            recording.stage(partial(list, [Set(pressure=denser)]))
            q = self.measure_resonance(recording, 0.01).fit.q
            twin = twin.with_gas_damping((usual, denser), (fit.q, q))
        return twin, replace(fit, f0=round_significant(fit.f0, 7))

    def measured(self, recording: Recording, task: Task, settings: Settings, folds: int) -> Score:
        player = Player(self.beam, settings, task.layout)
        opening = [player.conditions(), player.probe()]
        units = iter(recording.stage(lambda: chain(opening, player.plays(task.samples))))
        device = player.device(next(units))
        states = States.of(player.encoding.features(player.nodes(unit, device)) for unit in units)
        return cross_validate(
            states, task, task.folds(folds), check_cancelled=recording.check_cancelled
        )[0]
