"""Plans designs for FEM, and finds the best design from a table of their results."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from labctl import Advanced, Axis, InputError, Line, Plot, Points
from labctl.core import entries
from labctl.core.arrays import Flags, Floats
from labctl.core.entries import Listed
from labctl.storage.atomic_files import numbered
from labctl.storage.named_arrays import ArrayRow, ValueRow
from labctl.studies import design_search, examples
from labctl.studies.design_goals import Goals, StatedGoals
from labctl.studies.design_search import DesignSpace, SearchResult
from labctl.surrogates import Surrogate
from labctl.surrogates.models import Callbacks
from labctl.surrogates.surrogate import FAMILIES, NETWORK_STEPS
from labctl.surrogates.training_data import MOST_INPUTS, TrainingData
from labctl.surrogates.transforms import log_if_wide
from labctl.surrogates.variables import Variable, listed, value_ranges

from .model_study import ModelResult, ModelRow, ModelStudy
from .study import Output, StudyResult, as_table_rows, columns_of, write_csv

_GOALS = ("maximize", "minimize", "hit")
_CURVE_POINTS, _MOST_LINES, _MOST_PLOTS = 41, 8, 9


class Plan(StudyResult):
    designs: int
    csv: str


class _Optimum(StudyResult):
    best: dict[str, float | str]
    desirability: float
    desirability_in_table: float
    """The desirability of the table's best row."""
    predicted: dict[str, float]
    low: dict[str, float]
    high: dict[str, float]
    """`low` and `high` are the ends of the 95% interval."""
    extrapolated: bool
    d_network_mae: float = math.nan


class Optimum(ModelResult, _Optimum):
    pareto_designs: int
    next_designs: list[str]
    """The table `designs` and the CSV have all their digits."""


class OptimizeDesign(ModelStudy):
    """Find the best design from a table of simulations, or plan that table.

    It models each response, searches for the design that best meets all the goals, and suggests
    what to simulate next. Values are in the table's own units.
    """

    example = examples.ACCELEROMETER
    own_tables = ("designs", "pareto")
    tables = (ModelRow, ArrayRow, ValueRow)

    inputs: Listed = ""
    """The design's columns. Default: all but the responses."""
    maximize: Listed = ""
    """Responses to make large."""
    minimize: Listed = ""
    """Responses to make small."""
    hit: Listed = ""
    """Responses to bring to a value, as in frequency=3000."""
    weights: Listed = ""
    """How much a goal counts, as in noise=2. Default: 1."""
    limits: Listed = ""
    """What responses must keep to, as in pull_in=6.., noise=..0.9."""
    fixed: Listed = ""
    """Inputs to hold, as in temperature=300."""
    ranges: Listed = ""
    """Where to search or plan, as in width=6..8. Default: the table's."""
    integers: Annotated[Listed, Advanced] = ""
    """Inputs that take only whole numbers."""
    hypercube: int | None = Field(None, ge=2, le=100_000)
    """Optimise nothing, but plan so many designs over the ranges, as a Latin hypercube."""
    suggest: int = Field(5, ge=0, le=200)
    """How many designs to suggest for the next simulations."""
    model: Literal["best", "gaussian-process", "network", "power-law", "linear"] = "best"
    """best takes the lowest cross-validated error for each response."""
    desirability: Annotated[Literal["exact", "network"], Advanced] = "exact"
    """network searches with the paper's D network in place of the formula."""
    points: Annotated[int, Advanced] = Field(100_000, ge=100, le=1_000_000)
    """The number of random designs that are tried before the local search."""
    steps: Annotated[int, Advanced] = Field(NETWORK_STEPS, ge=10, le=100_000)
    """The number of training steps of each network."""

    def needs_torch(self) -> bool:
        return (super().needs_torch() or self.desirability == "network") and not self.hypercube

    def is_synthetic(self) -> bool:
        return self.file is None and not (self.hypercube and self.ranges)

    def new_surrogate(self) -> Surrogate:
        return Surrogate(
            self.model, candidates=FAMILIES[:4], margin=0, steps=self.steps, seed=self._seed
        )

    def training_data(self) -> TrainingData:
        table, stated = self.variables, self._stated_goals
        inputs = table.named(entries.names(self.or_example("inputs")), "inputs")
        if clash := [each.name for each in inputs if stated.aims.get(each.position) == "limit"]:
            raise InputError(fields={"limits": f"{clash[0]} is an input, so give it in ranges"})
        return TrainingData.from_table(table, inputs or None, stated.responses, self.rng(1))

    def study(self, callbacks: Callbacks) -> Output:
        yield from self._plan(self.hypercube) if self.hypercube else self._optimise(callbacks)

    def _optimise(self, callbacks: Callbacks) -> Output:
        data = self.training_data()
        goals, inputs = self._stated_goals.goals(data.responses), data.inputs + data.constants
        space, constants = design_search.split_off_constants(self._space(inputs), data)
        surrogate, comparison = self.fit(data, callbacks)
        yield from self.model_rows(surrogate, comparison)

        objective: Callable[[Floats], Floats] = goals.search_objective
        d_error = math.nan
        if self.desirability == "network":
            objective, d_error = design_search.train_d_network(
                surrogate, goals, space, self.rng(5), callbacks
            )
        found = design_search.find_best_design(
            surrogate, goals, objective, space, self.points, self.suggest, self.rng(4), callbacks
        )
        self.notes.extend(found.warnings)

        def with_constants(x: Floats) -> Floats:
            return np.hstack([x, np.tile(constants, (len(x), 1))])

        yield as_table_rows(
            "designs", columns := columns_of(inputs, with_constants(found.suggested))
        )
        self.write_csv(columns)
        best, front = found.designs[:1], found.predicted[found.front]
        columns = columns_of(inputs, with_constants(found.designs[found.front]))
        columns += [*columns_of(data.responses, front), ("desirability", goals.desirability(front))]
        yield as_table_rows("pareto", columns)
        predicted, low, high = (
            dict(zip(surrogate.responses_, rows[0], strict=True))
            for rows in (found.predicted, *surrogate.distribution.interval(best))
        )
        yield Optimum(
            best=_by_name(inputs, with_constants(best)[0]),
            desirability=float(goals.desirability(found.predicted[0])),
            desirability_in_table=np.nan_to_num(goals.desirability(data.y)).max(),
            predicted=predicted,
            low=low,
            high=high,
            extrapolated=found.extrapolated,
            d_network_mae=d_error,
            pareto_designs=len(front),
            next_designs=[_as_text(data.inputs, each, space.free) for each in found.suggested],
            figures=(
                *_front_plot(data.responses, goals, found),
                *_effect_plots(surrogate),
                *self.model_plots(surrogate, comparison),
            ),
            **self.model_results(surrogate, comparison),
        )

    def _plan(self, designs: int) -> Output:
        if self.is_synthetic() or self.file:
            if not (named := entries.names(self.or_example("inputs"))):
                raise InputError(fields={"inputs": "name those to plan over the table's ranges"})
            inputs = [v.at(np.isfinite(v.values)) for v in self.variables.named(named, "inputs")]
            if empty := [each.name for each in inputs if not each.values.size]:
                raise InputError(fields={"inputs": f"the table has no value for {listed(empty)}"})
        else:
            inputs = design_search.variables_of_plan(*self._ranges_and_fixed())
        space = self._space(inputs)
        if not 0 < space.free.sum() <= MOST_INPUTS:
            raise InputError(fields={"ranges": f"1 to {MOST_INPUTS} inputs must be free to vary"})
        x = space.latin_hypercube(designs, self.rng(1))
        path = self.csv or next(each for each in numbered(Path("designs.csv")) if not each.exists())
        yield as_table_rows("designs", columns := columns_of(inputs, x))
        write_csv(path, columns)
        a, b = np.flatnonzero(space.free)[[0, min(1, space.free.sum() - 1)]]
        axes = Axis(inputs[a].heading), Axis(inputs[b].heading)
        plot = Plot("Latin hypercube", [Points(x[:, a], x[:, b])], *axes)
        yield Plan(designs=designs, csv=str(path.absolute()), figures=(plot,))

    @cached_property
    def _stated_goals(self) -> StatedGoals:
        has_own = any(getattr(self, field) for field in _GOALS)
        maximize, minimize, hit = (
            getattr(self, field) if has_own else self.or_example(field) for field in _GOALS
        )
        return StatedGoals.read(self.variables, maximize, minimize, hit, self.weights, self.limits)

    def _ranges_and_fixed(self) -> tuple[dict[str, str], dict[str, str]]:
        """The example's ranges apply only to its own inputs, and the user's replace them."""
        ranges = entries.assignments(self.ranges, "ranges", "NAME=LOW..HIGH")
        fixed = entries.assignments(self.fixed, "fixed", "NAME=VALUE")
        if both := ranges.keys() & fixed.keys():
            raise InputError(fields={"fixed": f"{both.pop()} has a range as well"})
        if self.is_synthetic() and not self.inputs:
            usual, held = (
                entries.assignments(self.example.settings[field], field, "")
                for field in ("ranges", "fixed")
            )
            held = {name: text for name, text in held.items() if name not in ranges}
            return usual | ranges, ({} if self.hypercube else held) | fixed
        return ranges, fixed

    def _space(self, inputs: list[Variable]) -> DesignSpace:
        def index_of(name: str, field: str) -> int:
            for n, each in enumerate(inputs):
                if each.name == name or 0 <= each.position == self.variables.position(name, field):
                    return n
            raise InputError(fields={field: f"{name} is not one of the inputs"})

        integers = entries.names(self.integers)
        return design_search.read_space(inputs, index_of, *self._ranges_and_fixed(), integers)


def _by_name(variables: Sequence[Variable], design: Floats) -> dict[str, float | str]:
    return {each.name: each.decoded(value) for each, value in zip(variables, design, strict=True)}


def _as_text(variables: Sequence[Variable], design: Floats, free: Flags) -> str:
    pairs = compress(_by_name(variables, design).items(), free)
    return ", ".join(f"{name}={v if isinstance(v, str) else f'{v:.4g}'}" for name, v in pairs)


def _axis(variable: Variable) -> Axis:
    """The unit is in the label, because a view would put a prefix before it."""
    known = variable.values[np.isfinite(variable.values)]
    return Axis(variable.heading, log=log_if_wide(known).kind == "log" and known[0] > 0)


def _effect_plots(surrogate: Surrogate) -> list[Plot]:
    """Each input runs across its range in the table, with the others in the middle of theirs."""
    inputs, responses = surrogate.data.inputs, surrogate.data.responses
    space = DesignSpace(*value_ranges(inputs), np.array([bool(each.levels) for each in inputs]))
    across = np.linspace(0, 1, _CURVE_POINTS)
    moved = np.eye(len(inputs), dtype=bool)[:, None]
    designs = map(space.at, np.where(moved, across[:, None], 0.5))
    curves = np.array([surrogate.distribution.median(x) for x in designs])
    # Every plot has the same lines, so that each input keeps its colour.
    sizes = np.ptp(curves, axis=1)
    strength = (sizes / sizes.max(axis=0).clip(1e-300)).max(axis=1)
    drawn = np.sort(np.argsort(-strength)[:_MOST_LINES])
    return [
        Plot(
            "Effects",
            [Line(100 * across, curves[i, :, n], inputs[i].name) for i in drawn],
            Axis("Across the input's range", "%"),
            _axis(response),
        )
        for n, response in enumerate(responses[:_MOST_PLOTS])
    ]


def _front_plot(responses: Sequence[Variable], goals: Goals, found: SearchResult) -> list[Plot]:
    """The plot shows the two goals that conflict most."""
    aimed = [n for n, goal in enumerate(goals.each) if goal.weight]
    best, front = found.predicted[0], found.predicted[found.front]
    if len(aimed) < 2 or not len(front):
        return []
    centred = goals.scores(front) - goals.scores(front).mean(axis=0)
    unit = centred / np.linalg.norm(centred, axis=0).clip(1e-300)
    agreement = unit.T @ unit + 3 * np.eye(len(aimed))
    a, b = (aimed[n] for n in divmod(int(agreement.argmin()), len(aimed)))
    series = [
        Points(responses[a].values, responses[b].values, "table"),
        Points(front[:, a], front[:, b], "front"),
        Points([best[a]], [best[b]], "best"),
    ]
    return [Plot("Pareto front", series, _axis(responses[a]), _axis(responses[b]))]
