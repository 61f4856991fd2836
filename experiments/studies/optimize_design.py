"""Plans designs for FEM, and finds the best design from a table of their results."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from labctl import Advanced, Axis, InputError, Plot, Points, Recording
from labctl.core import entries
from labctl.core.arrays import Floats
from labctl.core.entries import Listed
from labctl.surrogates import Goals, Say, Space, families, search
from labctl.surrogates.encoding import one_hot

from . import examples
from .design_plots import effect_plots, front_plot
from .designs import in_words, shown, space_of, variables_of_plan
from .goals import Wishes
from .modelling import BASELINE, ModelledResult, ModelRow, Models
from .own_tables import as_table_rows, columns_of, write_csv
from .samples import MOST_INPUTS, Samples
from .study import Output, StudyResult, TableStudy
from .variables import Variable, listed

_MODELS = (BASELINE, "linear", "gaussian-process", "network")
_GOALS = ("maximize", "minimize", "hit")
# As in the paper: 3,125 generated rows, of which a fifth is held out.
_D_ROWS, _D_TRAINING_ROWS = 3125, 2500


class Plan(StudyResult):
    designs: int
    csv: str


class _Optimum(StudyResult):
    best: dict[str, float | str]
    desirability: float
    desirability_in_table: float
    """Of the table's best row."""
    predicted: dict[str, float]
    low: dict[str, float]
    high: dict[str, float]
    """With `low`, the 95% interval."""
    extrapolated: bool
    d_network_mae: float = math.nan


class Optimum(ModelledResult, _Optimum):
    pareto_designs: int
    next_designs: list[str]
    """The table `designs` and the CSV have all their digits."""


class OptimizeDesign(TableStudy):
    """Find the best design from a table of simulations, or plan that table.

    It models each response, searches for the design that best meets all the goals, and suggests
    what to simulate next. Values are in the table's own units.
    """

    example = examples.ACCELEROMETER
    own_tables = ("designs", "pareto")
    tables = (ModelRow,)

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
    """Of the search that comes before the local one."""
    steps: Annotated[int, Advanced] = Field(families.NETWORK_STEPS, ge=10, le=100_000)
    """For which each network trains."""

    def needs_torch(self) -> bool:
        networks = self.model in ("best", "network") or self.desirability == "network"
        return networks and not self.hypercube

    def is_synthetic(self) -> bool:
        return self.file is None and not (self.hypercube and self.ranges)

    def study(self, recording: Recording) -> Output:
        if self.hypercube:
            yield from self._plan(self.hypercube)
            return
        samples, goals = self._goals()
        space = self._space(samples.inputs + samples.constants)
        names = [name for name in _MODELS if self.model in ("best", name) or name == BASELINE]
        encode = partial(one_hot, levels=samples.levels)
        kinds = [families.family(name, encode, self.rng(2), self.steps) for name in names]
        models = Models.fit(samples, kinds, self.model, 0, self.rng(3), recording.say)
        self.notes.extend(models.doubts())
        yield from models.rows()
        yield from self._optimise(models, goals, space, recording.say)

    def _plan(self, designs: int) -> Output:
        if self.is_synthetic() or self.file:
            if not (named := entries.names(self.or_example("inputs"))):
                raise InputError(fields={"inputs": "name those to plan over the table's ranges"})
            inputs = [v.at(np.isfinite(v.values)) for v in self.sheet.named(named, "inputs")]
            if empty := [each.name for each in inputs if not each.values.size]:
                raise InputError(fields={"inputs": f"the table has no value for {listed(empty)}"})
        else:
            inputs = variables_of_plan(*self._ranges_and_fixed())
        space = self._space(inputs)
        if not 0 < space.free.sum() <= MOST_INPUTS:
            raise InputError(fields={"ranges": f"1 to {MOST_INPUTS} inputs must be free to vary"})
        x = space.latin_hypercube(designs, self.rng(1))
        numbered = (Path(f"designs{f'-{n}' * (n > 1)}.csv") for n in count(1))
        path = self.csv or next(each for each in numbered if not each.exists())
        yield as_table_rows("designs", columns := columns_of(inputs, x))
        write_csv(path, columns)
        a, b = np.flatnonzero(space.free)[[0, min(1, space.free.sum() - 1)]]
        axes = Axis(inputs[a].heading), Axis(inputs[b].heading)
        plot = Plot("Latin hypercube", [Points(x[:, a], x[:, b])], *axes)
        yield Plan(designs=designs, csv=str(path.absolute()), figures=(plot,))

    def _goals(self) -> tuple[Samples, Goals]:
        sheet, own_goals = self.sheet, any(getattr(self, field) for field in _GOALS)
        maximize, minimize, hit = (
            getattr(self, field) if own_goals else self.or_example(field) for field in _GOALS
        )
        wishes = Wishes.read(sheet, maximize, minimize, hit, self.weights, self.limits)
        inputs = sheet.named(entries.names(self.or_example("inputs")), "inputs")
        if clash := [each.name for each in inputs if wishes.aims.get(each.position) == "limit"]:
            raise InputError(fields={"limits": f"{clash[0]} is an input, so give it in ranges"})
        samples = Samples.of(sheet, inputs or None, wishes.responses, self.rng(1))
        return samples, Goals(list(map(wishes.goal, samples.responses)))

    def _ranges_and_fixed(self) -> tuple[dict[str, str], dict[str, str]]:
        """The example's own apply only to its own inputs, and yield to the user's."""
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

    def _space(self, inputs: list[Variable]) -> Space:
        def place_of(name: str, field: str) -> int:
            for n, each in enumerate(inputs):
                if each.name == name or 0 <= each.position == self.sheet.position(name, field):
                    return n
            raise InputError(fields={field: f"{name} is not one of the inputs"})

        return space_of(inputs, place_of, *self._ranges_and_fixed(), entries.names(self.integers))

    def _optimise(self, models: Models, goals: Goals, whole_space: Space, say: Say) -> Output:
        samples, forecaster, rng = models.samples, models.forecaster, self.rng(4)
        space, held = self._varying_part(whole_space, samples)
        guide: Callable[[Floats], Floats] = goals.guide
        d_error = math.nan
        if self.desirability == "network":
            guide, d_error = self._d_network(models, goals, space, say)

        def predict(x: Floats) -> Floats:
            say("")
            return forecaster.predict(x)

        say(f"Searching {self.points:,} designs.")
        x = space.at(rng.random((self.points, space.free.sum())))
        y = np.vstack([predict(some) for some in np.array_split(x, 50)])
        order = np.argsort(-guide(y))
        best = search.refine(lambda x: guide(predict(x)), space, x[order], rng)[None]
        x, y = np.vstack([best, x[order]]), np.vstack([forecaster.predict(best), y[order]])
        allowed = np.flatnonzero(goals.are_met(y))
        front = np.sort(allowed[search.pareto_front(goals.merits(y[allowed]), rng)])
        following = x[:0]
        if self.suggest:
            following = search.worth_simulating(
                forecaster, goals, space, x, samples.x, self.suggest, rng
            )

        inputs, responses = samples.inputs + samples.constants, samples.responses
        yield as_table_rows("designs", columns := columns_of(inputs, held(following)))
        self.write_csv(columns)
        on_front = columns_of(inputs + responses, np.hstack([held(x[front]), y[front]]))
        yield as_table_rows("pareto", [*on_front, ("desirability", goals.desirability(y[front]))])
        extrapolated = bool(models.coverage.is_outside(best)[0])
        self._warn(goals, y[0], extrapolated, responses)
        aimed = [n for n, goal in enumerate(goals.each) if goal.weight]
        predicted, low, high = (
            dict(zip((each.name for each in responses), row[0], strict=True))
            for row in (y, *forecaster.interval(best))
        )
        yield Optimum(
            best=shown(inputs, held(best)[0]),
            desirability=float(goals.desirability(y[0])),
            desirability_in_table=np.nan_to_num(goals.desirability(samples.y)).max(),
            predicted=predicted,
            low=low,
            high=high,
            extrapolated=extrapolated,
            d_network_mae=d_error,
            pareto_designs=len(front),
            next_designs=[in_words(samples.inputs, design, space.free) for design in following],
            figures=(
                *front_plot(responses, aimed, goals.merits(y[front]), y[front], y[0]),
                *effect_plots(forecaster.predict, samples.inputs, responses),
                *models.plots(),
            ),
            **models.summary(),
        )

    def _varying_part(
        self, space: Space, samples: Samples
    ) -> tuple[Space, Callable[[Floats], Floats]]:
        """The space without the table's constants, and a function that puts them back."""
        n = len(samples.inputs)
        for each, low, high in zip(samples.constants, space.low[n:], space.high[n:], strict=True):
            if not np.allclose([low, high], each.values[0], rtol=1e-9, atol=0):
                raise InputError(f"{each.name} never varies in the table, so its effect is unknown")
        varying = replace(space, low=space.low[:n], high=space.high[:n], whole=space.whole[:n])
        return varying, lambda x: np.hstack([x, np.tile(space.low[n:], (len(x), 1))])

    def _d_network(
        self, models: Models, goals: Goals, space: Space, say: Say
    ) -> tuple[Callable[[Floats], Floats], float]:
        """Its error is held out. The limits stay exact."""
        from labctl.surrogates.deep_network import DeepNetwork

        say("Training the D network.")
        rng, split = self.rng(5), _D_TRAINING_ROWS
        y = models.forecaster.predict(space.at(rng.random((_D_ROWS, space.free.sum()))))
        exact = goals.desirability(y)[:, None]
        network = DeepNetwork(y[:split], exact[:split], 3 * self.steps, rng, say)

        def guide(y: Floats) -> Floats:
            return np.where(goals.are_met(y), network.predict(y)[:, 0], goals.guide(y))

        return guide, float(np.abs(network.predict(y[split:]) - exact[split:]).mean())

    def _warn(self, goals: Goals, y: Floats, extrapolated: bool, responses: list[Variable]) -> None:
        paired = list(zip(responses, goals.each, y, strict=True))
        if broken := [each.name for each, goal, value in paired if goal.excess(value) > 0]:
            self.notes.append(
                f"No design meets all the limits. The nearest fails {listed(broken)}."
            )
        elif not goals.desirability(y):
            self.notes.append("No design scores above 0 on every goal. This one comes nearest.")
        missed = [
            each.name
            for each, goal, value in paired
            if abs(value - goal.target) > 0.02 * np.nanstd(each.values)
        ]
        if missed:
            self.notes.append(f"The best design misses the target of {listed(missed)}.")
        if extrapolated:
            self.notes.append("The best design lies outside what the table covers: simulate it.")
