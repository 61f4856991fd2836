"""Plans designs, and finds the best design, the Pareto front, and what to simulate next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labctl.core import entries
from labctl.core.arrays import Flags, Floats, Integers
from labctl.core.errors import InputError
from labctl.readers.headings import split_heading
from labctl.surrogates import Surrogate
from labctl.surrogates.models import Callbacks
from labctl.surrogates.predictive_distribution import PredictiveDistribution
from labctl.surrogates.training_data import TrainingData
from labctl.surrogates.variables import Variable, listed, value_ranges

from .design_goals import Goals

_POPULATION, _GENERATIONS = 80, 400
# The local search may step outside, where it is put back on the edge. Optima often lie there.
_OVERHANG = 0.15
_MOST_ON_FRONT = 300
_DRAWS, _UPPER_QUANTILE, _CANDIDATES = 64, 0.9, 2000
# As in the paper, the D network gets 3,125 generated rows, of which a fifth is held out.
_D_ROWS, _D_TRAINING_ROWS = 3125, 2500


@dataclass(frozen=True)
class DesignSpace:
    """In this box, an input is fixed where its ends meet, and categories are `whole` numbers."""

    low: Floats
    high: Floats
    whole: Flags

    @property
    def free(self) -> Flags:
        return self.high > self.low

    def at(self, unit: Floats) -> Floats:
        """Map points of the unit cube to designs. Each whole number gets an equal share."""
        shares = np.zeros((len(unit), len(self.low)))
        shares[:, self.free] = unit
        x = self.low + shares * (self.high - self.low + self.whole)
        return np.asarray(np.clip(np.where(self.whole, np.floor(x), x), self.low, self.high))

    def to_unit(self, x: Floats) -> Floats:
        width = (self.high - self.low + self.whole)[self.free]
        return np.asarray((x - self.low + self.whole / 2)[:, self.free] / width)

    def random(self, count: int, rng: np.random.Generator) -> Floats:
        return self.at(rng.random((count, self.free.sum())))

    def latin_hypercube(self, count: int, rng: np.random.Generator) -> Floats:
        """Put one design in each of `count` slices of each input, and spread them evenly."""
        from scipy.stats import qmc

        even = count * self.free.sum() <= 5000 and count > 2 and self.free.sum() > 1
        engine = qmc.LatinHypercube(
            int(self.free.sum()), optimization="random-cd" if even else None, seed=rng
        )
        return self.at(engine.random(count))


def variables_of_plan(ranges: dict[str, str], fixed: dict[str, str]) -> list[Variable]:
    """Without a table, the ranges name the inputs. `Si|SiC` gives categories."""
    found = []
    for name, text in (ranges | fixed).items():
        is_number = name in fixed and text[0] in "+-.0123456789"
        is_range = name not in fixed and "|" not in text
        levels = () if is_number or is_range else tuple(each.strip() for each in text.split("|"))
        values = np.array([0, len(levels) - 1.0] if levels else [-np.inf, np.inf])
        in_name = split_heading(name)[1]
        unit = in_name or ("" if levels else entries.unit_after(text))
        heading = f"{name} ({unit})" if unit and not in_name else name
        found.append(Variable(name, heading, unit, values, levels))
    return found


def read_space(
    inputs: Sequence[Variable],
    index_of: Callable[[str, str], int],
    ranges: dict[str, str],
    fixed: dict[str, str],
    integers: Sequence[str],
) -> DesignSpace:
    """An input that the parameters do not mention keeps its range in the table."""
    low, high = value_ranges(inputs)
    whole = np.array([bool(each.levels) for each in inputs])
    for name, text in ranges.items():
        each = inputs[n := index_of(name, "ranges")]
        if not each.levels:
            least, most = entries.span(text, each.unit, "ranges")
            low[n] = least if np.isfinite(least) else min(low[n], most)
            high[n] = most if np.isfinite(most) else max(high[n], least)
        elif each.position >= 0:
            raise InputError(fields={"ranges": f"{name} has categories. Choose one with fixed"})
    for name, text in fixed.items():
        n = index_of(name, "fixed")
        low[n] = high[n] = inputs[n].parse(text, "fixed")
    for name in integers:
        n = index_of(name, "integers")
        low[n], high[n], whole[n] = np.ceil(low[n]), np.floor(high[n]), True
        if low[n] > high[n]:
            raise InputError(fields={"integers": f"the range of {name} holds no whole number"})
    if (open_ended := ~np.isfinite(high - low)).any():
        raise InputError(
            fields={"ranges": f"{inputs[int(open_ended.argmax())].name} needs both ends"}
        )
    return DesignSpace(low, high, whole)


def split_off_constants(space: DesignSpace, data: TrainingData) -> tuple[DesignSpace, Floats]:
    """The space is that of the inputs and then the constants, which must keep their values."""
    n = len(data.inputs)
    for each, low, high in zip(data.constants, space.low[n:], space.high[n:], strict=True):
        if not np.allclose([low, high], each.values[0], rtol=1e-9, atol=0):
            raise InputError(f"{each.name} never varies in the table, so its effect is unknown")
    return DesignSpace(space.low[:n], space.high[:n], space.whole[:n]), space.low[n:]


@dataclass(frozen=True)
class SearchResult:
    designs: Floats
    """These are all the designs that were tried, with the best first."""
    predicted: Floats
    front: Integers
    suggested: Floats
    extrapolated: bool
    warnings: list[str]


def find_best_design(
    surrogate: Surrogate,
    goals: Goals,
    objective: Callable[[Floats], Floats],
    space: DesignSpace,
    points: int,
    suggest: int,
    rng: np.random.Generator,
    callbacks: Callbacks,
) -> SearchResult:
    """Maximise `objective` of the predicted responses, first at random and then locally."""
    distribution, data = surrogate.distribution, surrogate.data

    def predict(x: Floats) -> Floats:
        callbacks.check_cancelled()
        return distribution.median(x)

    callbacks.report(f"Searching {points:,} designs.")
    x = space.random(points, rng)
    y = np.vstack([predict(some) for some in np.array_split(x, 50)])
    order = np.argsort(-objective(y))
    best = refine(lambda x: objective(predict(x)), space, x[order], rng)[None]
    x, y = np.vstack([best, x[order]]), np.vstack([predict(best), y[order]])
    allowed = np.flatnonzero(goals.within_limits(y))
    front = np.sort(allowed[pareto_front(goals.scores(y[allowed]), rng)])
    suggested = x[:0]
    if suggest:
        suggested = suggest_designs(distribution, goals, space, x, data.x, suggest, rng)
    warnings = _unmet_goals(goals, y[0], data.responses)
    if extrapolated := bool(data.region.is_outside(best)[0]):
        warnings.append("The best design lies outside what the table covers: simulate it.")
    return SearchResult(x, y, front, suggested, extrapolated, warnings)


def train_d_network(
    surrogate: Surrogate,
    goals: Goals,
    space: DesignSpace,
    rng: np.random.Generator,
    callbacks: Callbacks,
) -> tuple[Callable[[Floats], Floats], float]:
    """Give the paper's learned objective, and its held-out error. The limits stay exact."""
    from labctl.surrogates.networks import fit_deep_network

    callbacks.report("Training the D network.")
    y, split = surrogate.distribution.median(space.random(_D_ROWS, rng)), _D_TRAINING_ROWS
    exact, steps = goals.desirability(y), 3 * surrogate.steps
    (network,) = fit_deep_network(y[:split], exact[:split, None], steps, rng, callbacks)

    def objective(y: Floats) -> Floats:
        return np.where(goals.within_limits(y), network.predict(y), goals.search_objective(y))

    return objective, float(np.abs(network.predict(y[split:]) - exact[split:]).mean())


def _unmet_goals(goals: Goals, y: Floats, responses: Sequence[Variable]) -> list[str]:
    paired, found = list(zip(responses, goals.each, y, strict=True)), []
    if broken := [each.name for each, goal, value in paired if goal.excess(value) > 0]:
        found.append(f"No design meets all the limits. The nearest fails {listed(broken)}.")
    elif not goals.desirability(y):
        found.append("No design scores above 0 on every goal. This one comes nearest.")
    missed = [
        r.name for r, g, value in paired if abs(value - g.target) > 0.02 * np.nanstd(r.values)
    ]
    return found + [f"The best design misses the target of {listed(missed)}."] * bool(missed)


def refine(
    objective: Callable[[Floats], Floats],
    space: DesignSpace,
    starts: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Improve on `starts`, best first. Differential evolution copes with kinks and integers."""
    from scipy.optimize import differential_evolution

    if not space.free.any():
        return np.asarray(starts[0])
    best = space.to_unit(starts[: _POPULATION * 3 // 4])
    fresh = rng.random((_POPULATION - len(best), best.shape[1]))
    # Its stubs do not know of the vectorised form.
    evolve: Any = differential_evolution
    found = evolve(
        lambda unit: -objective(space.at(unit.reshape(len(unit), -1).T)),
        [(-_OVERHANG, 1 + _OVERHANG)] * best.shape[1],
        init=np.vstack([best, fresh]),
        maxiter=_GENERATIONS,
        tol=1e-9,
        recombination=0.9,
        polish=False,
        vectorized=True,
        updating="deferred",
        seed=rng,
    )
    return np.asarray(space.at(found.x[None])[0])


def pareto_front(scores: Floats, rng: np.random.Generator) -> Integers:
    """Find the rows that no other beats in every column, or 300 spread over that front."""
    left, found = np.arange(len(scores)), list[int]()
    if not left.size:
        return left
    columns = np.ascontiguousarray(((scores - scores.min(0)) / np.ptp(scores, 0).clip(1e-300)).T)
    while left.size and len(found) < _MOST_ON_FRONT:
        # The furthest along a ray cannot be beaten in every column. Sums would find only corners.
        along = (columns / rng.dirichlet(np.full(len(columns), 2.0))[:, None]).min(axis=0)
        best = int(np.argmax(along + 1e-6 * columns.sum(axis=0)))
        found.append(int(left[best]))
        better_somewhere = (columns > columns[:, best, None]).any(axis=0)
        left, columns = left[better_somewhere], columns[:, better_somewhere]
    return np.array(found, int)


def suggest_designs(
    distribution: PredictiveDistribution,
    goals: Goals,
    space: DesignSpace,
    ranked: Floats,
    known: Floats,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """Choose the best design, then others that may be best, away from each other and `known`."""
    near_best = space.to_unit(ranked[:1]) + 0.15 * rng.standard_normal((500, space.free.sum()))
    pool = np.vstack([ranked[:_CANDIDATES], space.at(near_best), rng.choice(ranked, _CANDIDATES)])
    errors = distribution.errors(rng.standard_normal((_DRAWS, len(distribution.responses))))
    outcomes = distribution.outcomes(pool, errors[:, None])
    upper_bound = np.quantile(goals.search_objective(outcomes), _UPPER_QUANTILE, axis=0)
    points, chosen = space.to_unit(pool), list[int]()

    def distance(to: Floats) -> Floats:
        return np.asarray(np.linalg.norm(points - to, axis=1))

    gaps = np.min([distance(row) for row in space.to_unit(known)], axis=0)
    apart = 0.1 * np.sqrt(space.free.sum())
    upper_bound[0] = np.inf
    while len(chosen) < count and gaps.max() > 1e-6:
        while not (gaps > apart).any():
            apart /= 2
        allowed = gaps > apart
        allowed[0] = gaps[0] > 1e-6
        chosen.append(int(np.argmax(np.where(allowed, upper_bound, -np.inf))))
        gaps = np.minimum(gaps, distance(points[chosen[-1]]))
    return pool[chosen]
