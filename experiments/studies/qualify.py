"""The chance that each die will meet its specification, before all of it is measured."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from labctl import Axis, Bars, Fraction, InputError, Line, Plot, Points, Row, Rows, Tiles
from labctl.core.arrays import Flags, Floats
from labctl.core.entries import Listed
from labctl.core.plots import Series
from labctl.readers import read_table
from labctl.storage.named_arrays import ArrayRow, ValueRow
from labctl.studies import examples
from labctl.studies.dies import Chances, Dies, apply_test_results, chances_of_passing
from labctl.studies.process_variation import Process
from labctl.studies.yields import MonteCarlo
from labctl.surrogates.models import Callbacks
from labctl.surrogates.training_data import TrainingData
from labctl.surrogates.variables import Variable, VariableTable, counted, listed

from .model_study import ModelRow, YieldResult, YieldStudy
from .study import Output, StudyResult, columns_of, short


class DieRow(Row):
    table: ClassVar[str] = "dies"
    die: str
    x: float
    y: float
    probability: Fraction
    extrapolated: bool
    weakest: str
    """The response that is least likely to pass."""
    unmeasured: str


class _Qualified(StudyResult):
    dies: int
    expected_yield: Fraction
    at_risk: int
    """How many are below the threshold."""
    extrapolated: int
    unmeasured: list[str]
    probability: list[float]
    """The chance of each die, in the order of their table."""


class Qualified(YieldResult, _Qualified):
    pass


class Qualify(YieldStudy):
    """Map the chance that each die will qualify, while some dimensions are unmeasured.

    It models each response from a table of tested samples. Chances include the model's error.
    """

    tables = (DieRow, ModelRow, ArrayRow, ValueRow)

    dies: Path | None = None
    """A table of the dies' dimensions so far. Default: the rows of file without a response."""
    position: Listed = ""
    """The two columns of a die's place. Default: x and y, die_x and die_y, or col and row."""
    threshold: Fraction = Field(0.5, ge=0.001, le=1)
    """A die with a lower chance is at risk."""

    def place_names(self) -> str:
        return self.position

    def study(self, callbacks: Callbacks) -> Output:
        limits = self.limits(data := self.training_data())
        dies, inputs = self._dies(data), data.inputs
        is_example = not (self.file or self.dies or self.inputs or self.spread)
        process = self.process(data, self.or_example("window") if is_example else "")
        surrogate, comparison = self.fit(data, callbacks)
        yield from self.model_rows(surrogate, comparison)

        callbacks.report(f"Drawing {counted(len(dies.names), 'die')}, {self.draws:,} times each.")
        seed = int(self.rng(4).integers(2**32))
        carlo = MonteCarlo(surrogate.distribution, limits, len(inputs), self.draws, seed)
        chances = chances_of_passing(carlo, process, dies.sizes, data.region, callbacks)
        apply_test_results(chances, dies, carlo, self.notes)
        outside, lacking = chances.extrapolated, np.isnan(dies.sizes)
        if outside.any():
            self.notes.append(
                f"{counted(outside.sum(), 'die')} outside what the samples cover: extrapolated."
            )
        if not dies.place:
            self.notes.append("There is no wafer map: name the dies' x and y in position.")
        yield self._rows(dies, data, chances)
        self._write(dies, data, chances)
        yield Qualified(
            dies=len(dies.names),
            expected_yield=chances.overall.mean(),
            at_risk=(chances.overall < self.threshold).sum(),
            extrapolated=outside.sum(),
            unmeasured=[v.name for v, own in zip(inputs, lacking.T, strict=True) if own.any()],
            probability=chances.overall.tolist(),
            figures=(
                *self._maps(dies, chances),
                _draws_plot(carlo, process, dies, data.responses, chances),
                *self.model_plots(surrogate, comparison),
            ),
            **self.model_results(surrogate, comparison),
        )

    def _dies(self, data: TrainingData) -> Dies:
        if self.dies or not self.file:
            table = self.dies and read_table(self.dies, None, self.decimal)
            variables = VariableTable(table or examples.wafer(self.rng(5)), self.notes)
            return Dies.read(variables, np.ones(variables.rows, bool), data, self.position)
        tested = [self.variables.variable(each.position).values for each in data.responses]
        if not (rows := np.logical_and.reduce(np.isnan(tested))).any():
            names = listed(each.name for each in data.responses)
            reason = f"give their table here, or add them to {self.file.name} with {names} empty"
            raise InputError(fields={"dies": reason})
        return Dies.read(self.variables, rows, data, self.position)

    def _rows(self, dies: Dies, data: TrainingData, chances: Chances) -> Rows:
        x, y = [each.values for each in dies.place] or (np.nan, np.nan)
        names = np.array([each.name for each in data.inputs])
        responses = np.array([short(each.name) for each in data.responses])
        return DieRow.many(
            die=list(map(short, dies.names)),
            x=x,
            y=y,
            probability=chances.overall,
            extrapolated=chances.extrapolated,
            weakest=responses[chances.by_response.argmin(axis=1)],
            unmeasured=[short(", ".join(names[own])) for own in np.isnan(dies.sizes)],
        )

    def _write(self, dies: Dies, data: TrainingData, chances: Chances) -> None:
        columns: list[tuple[str, ArrayLike]] = [("die", dies.names)]
        columns += [
            column for each in dies.place for column in columns_of([each], each.values[:, None])
        ]
        columns += columns_of(data.inputs, dies.sizes)
        columns += [("probability", chances.overall), ("extrapolated", chances.extrapolated)]
        for n, each in enumerate(data.responses):
            columns.append((f"predicted {each.heading}", chances.median[:, n]))
            columns.append((f"probability of {each.name}", chances.by_response[:, n]))
        self.write_csv(columns)

    def _maps(self, dies: Dies, chances: Chances) -> list[Plot]:
        counts = np.histogram(chances.overall, 5, (0, 1))[0]
        bars = Bars([f"{20 * n}–{20 * n + 20}" for n in range(5)], counts)
        plots = [Plot("Chances", [bars], Axis("Chance of qualifying", "%"), Axis("Dies"))]
        if not dies.place:
            return plots
        x, y = (each.values for each in dies.place)
        placed, axes = np.isfinite(x + y), [Axis(each.heading) for each in dies.place]
        spots, spot = np.unique(np.column_stack([x, y])[placed], axis=0, return_inverse=True)
        if len(spots) < len(x):
            self.notes.append(
                "Some dies share a place or have none. The map shows the mean of each."
            )

        def mean(values: Floats | Flags) -> Floats:
            return np.bincount(spot.ravel(), values[placed]) / np.bincount(spot.ravel())

        (across, up), chance = spots.T, mean(chances.overall)
        verdict = np.where(mean(chances.extrapolated) > 0.5, 2, chance < self.threshold)
        names = ("likely", "at risk", "extrapolated")
        return [
            Plot("Chance of qualifying", [Tiles(across, up, 100 * chance, "%")], *axes),
            Plot("Verdict", [Tiles(across, up, verdict, names=names)], *axes),
            *plots,
        ]


def _draws_plot(
    carlo: MonteCarlo,
    process: Process,
    dies: Dies,
    responses: Sequence[Variable],
    chances: Chances,
) -> Plot:
    """The plot shows the die that is most in doubt, and the two responses that fail it most."""
    die = int(np.abs(chances.overall - 0.5).argmin())
    outcomes = carlo.outcomes(process.complete(dies.sizes[die, None], carlo.normal)[0])[:1000]
    passes, limits = carlo.passes(outcomes).all(axis=1), carlo.limits
    ends = np.where(np.isfinite(limits), limits, np.nanquantile(outcomes, [0, 1], axis=0).T)
    worst = np.sort(np.argsort(chances.by_response[die])[:2])
    b = worst[-1]
    if len(worst) == 2:
        x, across, axis = outcomes[:, worst[0]], ends[worst[0]], Axis(responses[worst[0]].heading)
    else:
        x, across, axis = np.arange(0.0, len(outcomes)), np.r_[0, len(outcomes)], Axis("Draw")
    series: list[Series] = [
        Points(x[passes], outcomes[passes, b], "pass"),
        Points(x[~passes], outcomes[~passes, b], "fail"),
        Line(across[[0, 1, 1, 0, 0]], ends[b, [0, 0, 1, 1, 0]], guide=True),
    ]
    return Plot(f"Die {dies.names[die]}", series, axis, Axis(responses[b].heading))
