"""Monte Carlo yields and tolerances, which include the model's error, and Shapley importance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import comb, isnan

import numpy as np

from labctl.core.arrays import Flags, Floats
from labctl.core.errors import InputError
from labctl.surrogates import Surrogate
from labctl.surrogates.models import Callbacks
from labctl.surrogates.predictive_distribution import PredictiveDistribution
from labctl.surrogates.training_data import TrainingData
from labctl.surrogates.variables import listed

from .process_variation import Process, normal_draws

BLOCK_ROWS, _FINE_DRAWS, _CURVE_POINTS = 20_000, 4096, 100
# A tolerance may be at most this many times the present spread.
_WIDEST = 8.0
_EXACT_UP_TO, _ORDERS, _SHAPLEY_ROWS = 10, 24, 32
_NOTABLY_OUTSIDE = 0.05


class MonteCarlo:
    """Every question is asked of the same draws, so curves are smooth and differences are real."""

    def __init__(
        self,
        distribution: PredictiveDistribution,
        limits: Floats,
        inputs: int,
        draws: int,
        seed: int,
    ) -> None:
        """`limits` has the least and the most for each response."""
        normal = normal_draws(
            draws, inputs + len(distribution.responses), np.random.default_rng(seed)
        )
        self._distribution, self.limits = distribution, limits
        self.normal, self._errors = normal[:, :inputs], distribution.errors(normal[:, inputs:])

    def parts(self, process: Process) -> Floats:
        return process.draw(self.normal)

    def outcomes(self, x: Floats) -> Floats:
        return self._distribution.outcomes(x, self._errors)

    def passes(self, outcomes: Floats) -> Flags:
        return np.asarray((outcomes >= self.limits[:, 0]) & (outcomes <= self.limits[:, 1]))

    def yield_of(self, process: Process) -> float:
        return float(self.passes(self.outcomes(self.parts(process))).all(axis=-1).mean())

    def curve(self, process: Process, dimension: int, spreads: Floats) -> Floats:
        """Give the yield for each standard deviation of one dimension, which is then normal."""
        x, found = self.parts(process.with_spread(dimension, 1)), []
        scatter = x[:, dimension] - process.centre[dimension]
        for some in np.array_split(spreads, _block_count(len(spreads), len(x))):
            lots = np.repeat(x[None], len(some), axis=0)
            lots[..., dimension] = process.centre[dimension] + some[:, None] * scatter
            found.append(self.passes(self.outcomes(lots)).all(axis=-1).mean(axis=-1))
        return np.concatenate(found)

    def tolerance(self, process: Process, dimension: int, size: float, target: float) -> float:
        """Find the standard deviation of one dimension up to which the yield meets `target`."""

        def yield_at(factor: float) -> float:
            return self.yield_of(process.with_spread(dimension, factor * size))

        return size * _first_shortfall(yield_at, target)

    def common_factor(self, process: Process, target: float) -> float:
        """Find the factor on all the spreads up to which the yield meets `target`."""
        return _first_shortfall(lambda factor: self.yield_of(process.scaled(factor)), target)


def _first_shortfall(yield_at: Callable[[float], float], target: float) -> float:
    """The result is NaN if the yield falls short even at 0, and _WIDEST if it never does."""
    if yield_at(0) < target:
        return np.nan
    low, high = 0.0, _WIDEST / 64
    while yield_at(high) >= target:
        if high >= _WIDEST:
            return _WIDEST
        low, high = high, 2 * high
    for _ in range(7):
        middle = (low + high) / 2
        low, high = (middle, high) if yield_at(middle) >= target else (low, middle)
    return low


@dataclass(frozen=True)
class Tolerancing:
    """The fields are those of process-window's result. Each dict's keys name the dimensions."""

    expected_yield: float
    expected_yield_error: float
    yield_in_table: float
    yield_without_spread: float
    spread: dict[str, float]
    spread_factor: float
    tolerance: dict[str, float]
    tolerance_alone: dict[str, float]
    extrapolated: float


@dataclass(frozen=True)
class YieldCurves:
    """Each curve gives the yield when a dimension's `size` is multiplied by the `factors`."""

    factors: Floats
    size: dict[str, float]
    by_dimension: dict[str, Floats]
    all_together: Floats


def numeric_inputs(data: TrainingData) -> dict[str, int]:
    if not (found := {each.name: n for n, each in enumerate(data.inputs) if not each.levels}):
        raise InputError(fields={"inputs": "none is a number, so none has a spread"})
    return found


def find_tolerances(
    surrogate: Surrogate,
    jackknife: Sequence[PredictiveDistribution],
    process: Process,
    limits: Floats,
    target: float,
    as_in_paper: bool,
    draws: int,
    seed: int,
    callbacks: Callbacks,
) -> tuple[Tolerancing, YieldCurves]:
    """In the paper, curves run to half the spread, with the others uniform over the table."""
    data, x, numeric = surrogate.data, surrogate.data.x, numeric_inputs(surrogate.data)
    # Each yield is for the spread that is reported with it, so that spread counts as exact.
    process, count = replace(process, estimated={}), x.shape[1]
    sizes = np.where(process.spread > 0, process.spread, x.std(axis=0, ddof=1))
    if as_in_paper:
        ranges = {n: (x[:, n].min(), x[:, n].max()) for n in numeric.values()}
        process = replace(process, windows=ranges | process.windows, correlation=np.eye(count))
    callbacks.report("Drawing parts.")
    quick = MonteCarlo(surrogate.distribution, limits, count, draws, seed)
    fine, *without_a_fold = (
        MonteCarlo(each, limits, count, max(draws, _FINE_DRAWS), seed)
        for each in (surrogate.distribution, *jackknife)
    )
    factors = np.linspace(0, 0.5 if as_in_paper else 2, _CURVE_POINTS)
    curves, tolerance, alone = {}, {}, {}
    for name, n in numeric.items():
        callbacks.report(f"Varying {name}.")
        curves[name] = quick.curve(process, n, factors * sizes[n])
        tolerance[name] = fine.tolerance(process, n, sizes[n], target)
        alone[name] = fine.tolerance(process.scaled(0), n, sizes[n], target)
    tested = data.y[np.isfinite(data.y).all(axis=1)]
    estimates = [each.yield_of(process) for each in without_a_fold]
    found = Tolerancing(
        fine.yield_of(process),
        float(np.std(estimates) * np.sqrt(len(estimates) - 1)),
        fine.passes(tested).all(axis=1).mean() if len(tested) else np.nan,
        fine.yield_of(process.scaled(0)),
        {name: process.spread[n] for name, n in numeric.items()},
        fine.common_factor(process, target),
        {name: value for name, value in tolerance.items() if not isnan(value)},
        {name: value for name, value in alone.items() if not isnan(value)},
        data.region.is_outside(fine.parts(process)).mean(),
    )
    together = np.array([quick.yield_of(process.scaled(factor)) for factor in factors])
    return found, YieldCurves(factors, {k: sizes[n] for k, n in numeric.items()}, curves, together)


def tolerance_warnings(
    found: Tolerancing, curves: YieldCurves, data: TrainingData, target: float, as_measured: bool
) -> list[str]:
    """`as_measured` says that the process is the table's own, so that their yields should agree."""
    notes, wanted = [], f"{target:.1%}".replace(".0%", "%")
    if found.yield_without_spread < target:
        notes.append(
            f"No tolerance gives {wanted}: the centring and the model's error allow "
            f"{found.yield_without_spread:.0%}. Move the nominal, or measure more samples."
        )
    elif missing := [name for name in found.spread if name not in found.tolerance]:
        notes.append(f"Tightened alone, none of these can give {wanted}: {listed(missing)}.")
    ours, seen = found.expected_yield, found.yield_in_table
    if as_measured and abs(ours - seen) > 0.1 + 1.5 / len(data.x) ** 0.5:
        notes.append(
            f"The model gives {ours:.0%} where the table has {seen:.0%}, so do not trust it."
        )
    if (outside := found.extrapolated) > _NOTABLY_OUTSIDE:
        notes.append(f"{outside:.0%} of the drawn parts lie outside what the table covers.")
    beyond, unbounded = [], []
    for name, n in numeric_inputs(data).items():
        widest = max(found.tolerance.get(name, 0), found.tolerance_alone.get(name, 0))
        if widest >= _WIDEST * curves.size[name]:
            unbounded.append(name)
        elif widest > 1.2 * data.inputs[n].values.std(ddof=1):
            beyond.append(name)
    if beyond:
        notes.append(f"Wider than the table, so extrapolated: the tolerance of {listed(beyond)}.")
    if unbounded:
        notes.append(
            f"Extrapolated to the limit, {_WIDEST:g} times the spread: {listed(unbounded)}."
        )
    return notes


def importance(
    surrogate: Surrogate, rng: np.random.Generator, notes: list[str], callbacks: Callbacks
) -> Floats:
    """Give the mean size of the Shapley values of the table's rows, by input and response."""
    x = rng.permutation(surrogate.data.x)[:_SHAPLEY_ROWS]
    if x.shape[1] > _EXACT_UP_TO:
        notes.append(f"With over {_EXACT_UP_TO} inputs, the Shapley values are estimates.")

    def predict(rows: Floats) -> Floats:
        callbacks.check_cancelled()
        return surrogate.distribution.median(rows)

    return np.asarray(np.abs(shapley_values(predict, x, x, rng)).mean(axis=0))


def shapley_values(
    predict: Callable[[Floats], Floats], x: Floats, background: Floats, rng: np.random.Generator
) -> Floats:
    """Give each input's share of a prediction's difference from the mean prediction.

    The axes are row, input and response. An absent input takes each of its values in `background`.
    With many inputs, random orders and their reverses replace all the coalitions. The shap package
    gives the same values, but benchmarks/yields.py shows it to be many times slower.
    """
    count = x.shape[1]
    coalitions, weights = _all_coalitions(count) if count <= _EXACT_UP_TO else _sampled(count, rng)
    worth = []
    blocks = _block_count(len(coalitions), len(x) * len(background))
    for some in np.array_split(coalitions, blocks):
        mixed = np.where(some[:, None, None], x[:, None], background)
        found = predict(mixed.reshape(-1, count))
        worth.append(found.reshape(*mixed.shape[:3], -1).mean(axis=2))
    return np.asarray(np.einsum("ci,crk->rik", weights, np.concatenate(worth)))


def _block_count(items: int, rows_each: int) -> int:
    return min(items, 1 + items * rows_each // BLOCK_ROWS)


def _all_coalitions(count: int) -> tuple[Flags, Floats]:
    members = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    joining = np.array([1 / (count * comb(count - 1, others)) for others in range(count)] + [0])
    size = members.sum(axis=1, keepdims=True)
    return members, np.where(members, joining[size - 1], -joining[size])


def _sampled(count: int, rng: np.random.Generator) -> tuple[Flags, Floats]:
    turns = np.argsort(rng.random((_ORDERS // 2, 1, count)))
    turns, sizes = np.vstack([turns, count - 1 - turns]), np.arange(count + 1)[:, None]
    weights = ((turns == sizes - 1).astype(float) - (turns == sizes)) / _ORDERS
    return (turns < sizes).reshape(-1, count), weights.reshape(-1, count)
