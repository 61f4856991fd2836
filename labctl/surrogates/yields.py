"""Monte Carlo yields, tolerances and chances of qualifying, with the surrogate's error in them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from labctl.core.arrays import Flags, Floats

from .forecaster import Forecaster
from .process import Process, normal_draws
from .space import Coverage
from .surrogate import Say, quiet

_BLOCK_ROWS = 20_000
WIDEST = 8.0
"""How many times its present spread a tolerance may be."""


@dataclass(frozen=True)
class Chances:
    """By part."""

    overall: Floats
    by_response: Floats
    outside: Floats
    """The share of its draws that the table does not cover."""
    expected: Floats
    """The median of each response."""


class MonteCarlo:
    """Every question is asked of the same draws, so curves are smooth and differences are real."""

    def __init__(
        self, forecaster: Forecaster, limits: Floats, inputs: int, draws: int, seed: int
    ) -> None:
        """`limits` has the least and the most for each response."""
        normal = normal_draws(draws, inputs + len(forecaster), np.random.default_rng(seed))
        self._forecaster, self._limits = forecaster, limits
        self._normal, self._errors = normal[:, :inputs], forecaster.errors(normal[:, inputs:])

    def parts(self, process: Process) -> Floats:
        return process.draw(self._normal)

    def completed(self, process: Process, parts: Floats) -> Floats:
        return process.complete(parts, self._normal)

    def outcomes(self, x: Floats) -> Floats:
        return self._forecaster.outcomes(x, self._errors)

    def passes(self, outcomes: Floats) -> Flags:
        return np.asarray((outcomes >= self._limits[:, 0]) & (outcomes <= self._limits[:, 1]))

    def yield_of(self, process: Process) -> float:
        return float(self.passes(self.outcomes(self.parts(process))).all(axis=-1).mean())

    def curve(self, process: Process, dimension: int, spreads: Floats) -> Floats:
        """The yield for each standard deviation of one dimension, which is then normal."""
        x, found = self.parts(_with_spread(process, dimension, 1)), []
        scatter = x[:, dimension] - process.centre[dimension]
        for some in np.array_split(
            spreads, min(len(spreads), 1 + spreads.size * len(x) // _BLOCK_ROWS)
        ):
            lots = np.repeat(x[None], len(some), axis=0)
            lots[..., dimension] = process.centre[dimension] + some[:, None] * scatter
            found.append(self.passes(self.outcomes(lots)).all(axis=-1).mean(axis=-1))
        return np.concatenate(found)

    def tolerance(self, process: Process, dimension: int, size: float, target: float) -> float:
        """The standard deviation of one dimension up to which the yield meets `target`."""

        def yield_at(factor: float) -> float:
            return self.yield_of(_with_spread(process, dimension, factor * size))

        return size * _first_shortfall(yield_at, target)

    def common_factor(self, process: Process, target: float) -> float:
        """The factor on all the spreads up to which the yield meets `target`."""
        return _first_shortfall(lambda factor: self.yield_of(scaled(process, factor)), target)

    def chances(
        self, process: Process, parts: Floats, coverage: Coverage, say: Say = quiet
    ) -> Chances:
        """`parts` has NaN for what is not measured yet."""
        count, responses = len(parts), len(self._limits)
        shapes = [(count,), (count, responses)] * 2
        found = Chances(*(np.empty(shape) for shape in shapes))
        patterns, pattern_of = np.unique(np.isnan(parts), axis=0, return_inverse=True)
        for number, lacking in enumerate(patterns):
            alike = np.flatnonzero(pattern_of.ravel() == number)
            size = max(1, _BLOCK_ROWS // len(self._normal))
            for rows in np.split(alike, range(size, len(alike), size)):
                say("")
                x = self.completed(process, parts[rows]) if lacking.any() else parts[rows, None]
                passes = self.passes(outcomes := self.outcomes(x))
                found.overall[rows] = passes.all(axis=-1).mean(axis=1)
                found.by_response[rows] = passes.mean(axis=1)
                found.outside[rows] = coverage.is_outside(x).mean(axis=1)
                found.expected[rows] = np.median(outcomes, axis=1)
        return found


def scaled(process: Process, factor: float) -> Process:
    """Every spread and window, about its centre."""
    windows = {}
    for n, (low, high) in process.windows.items():
        middle, half = (low + high) / 2, factor * (high - low) / 2
        windows[n] = middle - half, middle + half
    return replace(process, spread=factor * process.spread, windows=windows)


def jackknife_error(estimates: list[float]) -> float:
    return float(np.std(estimates) * np.sqrt(len(estimates) - 1))


def _with_spread(process: Process, dimension: int, size: float) -> Process:
    spread = process.spread.copy()
    spread[dimension] = size
    windows = {n: window for n, window in process.windows.items() if n != dimension}
    return replace(process, spread=spread, windows=windows)


def _first_shortfall(yield_at: Callable[[float], float], target: float) -> float:
    """NaN if the yield falls short even at 0, and WIDEST if it never does."""
    if yield_at(0) < target:
        return np.nan
    low, high = 0.0, WIDEST / 64
    while yield_at(high) >= target:
        if high >= WIDEST:
            return WIDEST
        low, high = high, 2 * high
    for _ in range(7):
        middle = (low + high) / 2
        low, high = (middle, high) if yield_at(middle) >= target else (low, middle)
    return low
