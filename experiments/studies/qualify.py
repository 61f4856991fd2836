"""The chance that each die will meet its specification, before all of it is measured."""

from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from labctl import Axis, Bars, Fraction, InputError, Line, Plot, Points, Recording, Row, Rows, Tiles
from labctl.core.arrays import Flags, Floats
from labctl.core.entries import Listed
from labctl.core.plots import Series
from labctl.readers import read_table
from labctl.surrogates import Chances, MonteCarlo, Process

from . import examples
from .dies import Dies
from .modelling import ModelRow
from .own_tables import columns_of, short
from .samples import Samples
from .study import Output, StudyResult
from .variables import Sheet, Variable, counted, listed
from .yield_study import YieldResult, YieldStudy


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
    """Of each die, in the order of their table."""


class Qualified(YieldResult, _Qualified):
    pass


class Qualify(YieldStudy):
    """Map the chance that each die will qualify, while some dimensions are unmeasured.

    It models each response from a table of tested samples. Chances include the model's error.
    """

    tables = (DieRow, ModelRow)

    dies: Path | None = None
    """A table of the dies' dimensions so far. Default: the rows of file without a response."""
    position: Listed = ""
    """The two columns of a die's place. Default: x and y, die_x and die_y, or col and row."""
    threshold: Fraction = Field(0.5, ge=0.001, le=1)
    """A die with a lower chance is at risk."""

    def study(self, recording: Recording) -> Output:
        samples, limits = self.samples_and_limits(self.position)
        dies, inputs = self._dies(samples), samples.inputs
        is_example = not (self.file or self.dies or self.inputs or self.spread)
        process = self.process(samples, self.or_example("window") if is_example else "")
        models = self.fit(samples, recording.say)
        yield from models.rows()

        recording.say(f"Drawing {counted(len(dies.names), 'die')}, {self.draws:,} times each.")
        seed = int(self.rng(4).integers(2**32))
        carlo = MonteCarlo(models.forecaster, limits, len(inputs), self.draws, seed)
        chances = carlo.chances(process, dies.sizes, models.coverage, recording.say)
        if (tested := np.isfinite(dies.tested)).any():
            passed = (dies.tested >= limits[:, 0]) & (dies.tested <= limits[:, 1])
            chances.by_response[tested] = passed[tested]
            known = tested.any(axis=1)
            chances.overall[known] = chances.by_response[known].prod(axis=1)
            self.notes.append(
                f"{counted(known.sum(), 'die')} with a measured response, which counts as read."
            )
        outside, lacking = chances.outside > 0.5, np.isnan(dies.sizes)
        if outside.any():
            self.notes.append(
                f"{counted(outside.sum(), 'die')} outside what the samples cover: extrapolated."
            )
        if not dies.place:
            self.notes.append("There is no wafer map: name the dies' x and y in position.")
        yield self._rows(dies, samples, chances, outside)
        self._write(dies, samples, chances, outside)
        yield Qualified(
            dies=len(dies.names),
            expected_yield=chances.overall.mean(),
            at_risk=(chances.overall < self.threshold).sum(),
            extrapolated=outside.sum(),
            unmeasured=[v.name for v, own in zip(inputs, lacking.T, strict=True) if own.any()],
            probability=chances.overall.tolist(),
            figures=(
                *self._maps(dies, chances, outside),
                _draws_plot(carlo, process, dies, samples.responses, chances, limits),
                *models.plots(),
            ),
            **self.accuracies(models),
        )

    def _dies(self, samples: Samples) -> Dies:
        if self.dies or not self.file:
            table = (
                read_table(self.dies, None, self.decimal)
                if self.dies
                else examples.wafer(self.rng(5))
            )
            sheet = Sheet(table, self.notes)
            return Dies.of(sheet, np.ones(sheet.rows, bool), samples, self.position)
        tested = [self.sheet.variable(each.position).values for each in samples.responses]
        if not (rows := np.logical_and.reduce(np.isnan(tested))).any():
            names = listed(each.name for each in samples.responses)
            reason = f"give their table here, or add them to {self.file.name} with {names} empty"
            raise InputError(fields={"dies": reason})
        return Dies.of(self.sheet, rows, samples, self.position)

    def _rows(self, dies: Dies, samples: Samples, chances: Chances, outside: Flags) -> Rows:
        x, y = [each.values for each in dies.place] or (np.nan, np.nan)
        names = np.array([each.name for each in samples.inputs])
        responses = np.array([short(each.name) for each in samples.responses])
        return DieRow.many(
            die=list(map(short, dies.names)),
            x=x,
            y=y,
            probability=chances.overall,
            extrapolated=outside,
            weakest=responses[chances.by_response.argmin(axis=1)],
            unmeasured=[short(", ".join(names[own])) for own in np.isnan(dies.sizes)],
        )

    def _write(self, dies: Dies, samples: Samples, chances: Chances, outside: Flags) -> None:
        columns: list[tuple[str, ArrayLike]] = [("die", dies.names)]
        columns += [
            column for each in dies.place for column in columns_of([each], each.values[:, None])
        ]
        columns += columns_of(samples.inputs, dies.sizes)
        columns += [("probability", chances.overall), ("extrapolated", outside)]
        for n, each in enumerate(samples.responses):
            columns.append((f"predicted {each.heading}", chances.expected[:, n]))
            columns.append((f"probability of {each.name}", chances.by_response[:, n]))
        self.write_csv(columns)

    def _maps(self, dies: Dies, chances: Chances, outside: Flags) -> list[Plot]:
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
        verdict = np.where(mean(outside) > 0.5, 2, chance < self.threshold)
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
    responses: list[Variable],
    chances: Chances,
    limits: Floats,
) -> Plot:
    """For the die that is most in doubt, against the two responses that fail it most."""
    die = int(np.abs(chances.overall - 0.5).argmin())
    outcomes = carlo.outcomes(carlo.completed(process, dies.sizes[die, None])[0])[:1000]
    passes = carlo.passes(outcomes).all(axis=1)
    ends = np.where(np.isfinite(limits), limits, np.nanquantile(outcomes, [0, 1], axis=0).T)
    worst = np.sort(np.argsort(chances.by_response[die])[:2])
    b = worst[-1]
    if len(worst) == 2:
        x, across, axis = outcomes[:, worst[0]], ends[worst[0]], Axis(responses[worst[0]].heading)
    else:
        x, across, axis = (
            np.arange(float(len(outcomes))),
            np.array([0, len(outcomes)]),
            Axis("Draw"),
        )
    series: list[Series] = [
        Points(x[passes], outcomes[passes, b], "pass"),
        Points(x[~passes], outcomes[~passes, b], "fail"),
        Line(across[[0, 1, 1, 0, 0]], ends[b, [0, 0, 1, 1, 0]], guide=True),
    ]
    return Plot(f"Die {dies.names[die]}", series, axis, Axis(responses[b].heading))
