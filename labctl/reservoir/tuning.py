"""The settings among which the tuner searches."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from labctl.core.arrays import Floats
from labctl.core.narrowing_search import narrowing_search
from labctl.core.units import round_significant
from labctl.devices.beam.setup import BeamSetup

from .settings import Settings
from .task import Task
from .twin import Trial, Twin, sample_time

_DIMENSIONS = 9
_LOWEST_Q = 40
# In radians a symbol.
_MOST_PHASE_PER_SYMBOL = 2.0
# In rows of the envelope: a shorter symbol is lost in the demodulator, as is a larger detuning.
_SHORTEST_SYMBOL, _MOST_DETUNING = 1.2, 0.17


@dataclass(frozen=True)
class Space:
    """`base` has the largest drive, the resonance, and whatever is not searched."""

    base: Settings
    task: Task
    pressures: tuple[float, float]
    longest: float
    """This limits the bench time for each target."""
    row_time: float
    sample_rate: float

    def at(self, point: Floats) -> Settings:
        """Return the settings at a point of the unit cube."""
        drive, pressure, time, detuning, weight, *rest = point.tolist()
        values: dict[str, Any] = {"quadratures": round(max(0, 1.3 * weight - 0.3), 1)}
        if self.task.layout.kind == "images":
            values |= {"scans": (2, 4, 8, 8)[int(3.99 * rest[0])], "blur": round(3 * rest[1], 1)}
            values |= {"pooling": round(0.7 + 1.6 * rest[2], 1), "deskew": rest[3] > 0.25}
        else:
            values |= {"taps": 1 + int(3.99 * rest[0]), "floor": round(0.7 * rest[1] ** 2, 2)}
            values |= {"mask": "binary" if rest[2] < 0.5 else "uniform"}
        shortest = _SHORTEST_SYMBOL * self.row_time
        trial = self.base.model_copy(update=values | {"symbol_time": shortest})
        longest = 0.995 * shortest * self.longest / sample_time(self.task, trial, self.sample_rate)
        symbol_time = _between(min(shortest, longest), longest, time)
        reach = min(
            _MOST_PHASE_PER_SYMBOL / (math.tau * symbol_time), _MOST_DETUNING / self.row_time
        )
        values |= {
            "vac": min(self.base.vac, _between(self.base.vac / 20, 2 * self.base.vac, drive)),
            "pressure": _between(*self.pressures, pressure),
            "symbol_time": symbol_time,
            "frequency": round_significant(self.base.frequency + reach * (2 * detuning - 1), 5),
        }
        return self.base.model_copy(update=values)


def pressure_range(setup: BeamSetup, twin: Twin) -> tuple[float, float]:
    """Return the pressures to search: from half the usual one up to that of the lowest Q."""
    usual, (lowest, highest) = setup.pressure, setup.limits.pressure
    if not usual:
        return math.nan, math.nan
    densest = round_significant(twin.beam.damping_pressure / _LOWEST_Q, 2)
    return max(usual / 2, lowest), min(max(densest, usual), 100 * usual, highest)


def search(
    space: Space,
    count: int,
    rng: np.random.Generator,
    run: Callable[[list[Settings]], Iterable[Trial]],
) -> Iterator[Trial]:
    return narrowing_search(_DIMENSIONS, count, rng, lambda at: run(list(map(space.at, at))))


def _between(low: float, high: float, share: float) -> float:
    """Interpolate geometrically, to three digits, without leaving the range."""
    return float(np.clip(round_significant(low * (high / low) ** share, 3), low, high))
