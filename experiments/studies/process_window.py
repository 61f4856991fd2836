"""How the yield depends on the spread of each dimension, and the tolerances that it needs."""

import math
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from labctl import Axis, Bars, Fraction, InputError, Line, Plot, Recording, Row
from labctl.core.arrays import Floats
from labctl.surrogates import Say
from labctl.surrogates.shapley import EXACT_UP_TO, shapley_values
from labctl.surrogates.yields import WIDEST, MonteCarlo, jackknife_error, scaled

from .modelling import ModelRow, Models
from .own_tables import short
from .study import Output, StudyResult
from .variables import listed
from .yield_study import YieldResult, YieldStudy

_CURVE_POINTS, _FINE_DRAWS = 100, 4096
_SHAPLEY_ROWS, _MOST_PLOTS, _MOST_LINES = 32, 6, 8
_NOTABLY_OUTSIDE = 0.05


class CurveRow(Row):
    table: ClassVar[str] = "curves"
    dimension: str
    spread: float
    expected_yield: Fraction


class ImportanceRow(Row):
    table: ClassVar[str] = "importance"
    response: str
    dimension: str
    shapley: float
    """The mean of its sizes, in the response's unit."""
    share: Fraction


class _Window(StudyResult):
    expected_yield: Fraction
    expected_yield_error: Fraction
    yield_in_table: Fraction
    yield_without_spread: Fraction
    """What the centring and the model's error allow."""
    spread: dict[str, float]
    spread_factor: float
    """On all the spreads together, to meet the target."""
    tolerance: dict[str, float]
    """The standard deviation that meets the target, with the other dimensions as they are."""
    tolerance_alone: dict[str, float]
    """The same, with the others held at their centres."""
    critical: dict[str, str]
    """The dimension that moves each response most."""
    extrapolated: Fraction


class Window(YieldResult, _Window):
    pass


class ProcessWindow(YieldStudy):
    """Find which dimensions decide the yield, and the tolerances that meet a target.

    It models each response from a table of measured samples. Yields include the model's error.
    """

    tables = (CurveRow, ImportanceRow, ModelRow)

    target_yield: Fraction = Field(0.9, ge=0.01, le=0.999)
    """The yield for which to find tolerances."""
    protocol: Literal["measured", "paper"] = "measured"
    """measured: curves run to twice each spread, with the others normal. paper: to half, with the
    others uniform over the table's range."""

    def study(self, recording: Recording) -> Output:
        samples, limits = self.samples_and_limits()
        # Each yield is for the spread that is reported with it, so that counts as exact.
        process, inputs = replace(self.process(samples), estimated={}), samples.inputs
        if not (sized := [n for n, each in enumerate(inputs) if not each.levels]):
            raise InputError(fields={"inputs": "none is a number, so none has a spread"})
        sizes = np.where(process.spread > 0, process.spread, samples.x.std(axis=0, ddof=1))
        if self.protocol == "paper":
            ranges = {n: (inputs[n].values.min(), inputs[n].values.max()) for n in sized}
            windows = ranges | process.windows
            process = replace(process, windows=windows, correlation=np.eye(len(inputs)))
        models = self.fit(samples, recording.say)
        yield from models.rows()

        recording.say("Drawing parts.")
        seed, draws = int(self.rng(4).integers(2**32)), max(self.draws, _FINE_DRAWS)
        quick = MonteCarlo(models.forecaster, limits, len(inputs), self.draws, seed)
        fine, *partial = (
            MonteCarlo(each, limits, len(inputs), draws, seed)
            for each in (models.forecaster, *models.forecaster.without_each_fold())
        )
        factors = np.linspace(0, 0.5 if self.protocol == "paper" else 2, _CURVE_POINTS)
        curves, tolerance, alone = {}, {}, {}
        for n in sized:
            recording.say(f"Varying {inputs[n].name}.")
            name, spreads = inputs[n].name, factors * sizes[n]
            curves[name] = quick.curve(process, n, spreads)
            tolerance[name] = fine.tolerance(process, n, sizes[n], self.target_yield)
            alone[name] = fine.tolerance(scaled(process, 0), n, sizes[n], self.target_yield)
            yield CurveRow.many(dimension=short(name), spread=spreads, expected_yield=curves[name])
        together = [quick.yield_of(scaled(process, factor)) for factor in factors]
        spread = {inputs[n].name: process.spread[n] for n in sized}
        self.write_csv(
            [
                ("dimension", [inputs[n].heading for n in sized]),
                ("centre", process.centre[sized]),
                ("spread", process.spread[sized]),
                ("tolerance", list(tolerance.values())),
                ("tolerance_alone", list(alone.values())),
            ]
        )

        importance = self._importance(models, recording.say)
        shares = importance / importance.sum(axis=0).clip(1e-300)
        yield ImportanceRow.many(
            response=[short(each.name) for each in samples.responses],
            dimension=[[short(each.name)] for each in inputs],
            shapley=importance,
            share=shares,
        )
        tested = samples.y[np.isfinite(samples.y).all(axis=1)]
        result = Window(
            expected_yield=fine.yield_of(process),
            expected_yield_error=jackknife_error([each.yield_of(process) for each in partial]),
            yield_in_table=fine.passes(tested).all(axis=1).mean() if len(tested) else math.nan,
            yield_without_spread=fine.yield_of(scaled(process, 0)),
            spread=spread,
            spread_factor=fine.common_factor(process, self.target_yield),
            tolerance=_reachable(tolerance),
            tolerance_alone=_reachable(alone),
            critical={
                response.name: inputs[n].name
                for response, n in zip(samples.responses, shares.argmax(axis=0), strict=True)
            },
            extrapolated=models.coverage.is_outside(fine.parts(process)).mean(),
            figures=(
                self._curve_plot(factors, curves, together),
                *_importance_plots(models, shares),
                *models.plots(),
            ),
            **self.accuracies(models),
        )
        self._warn(result, models, sizes)
        yield result

    def _importance(self, models: Models, say: Say) -> Floats:
        """By input and response."""
        rng, x = self.rng(5), models.samples.x
        if x.shape[1] > EXACT_UP_TO:
            self.notes.append(f"With over {EXACT_UP_TO} inputs, the Shapley values are estimates.")
        x = rng.permutation(x)[:_SHAPLEY_ROWS]

        def predict(rows: Floats) -> Floats:
            say("")
            return models.forecaster.predict(rows)

        return np.asarray(np.abs(shapley_values(predict, x, x, rng)).mean(axis=0))

    def _warn(self, result: Window, models: Models, sizes: Floats) -> None:
        target = f"{self.target_yield:.1%}".replace(".0%", "%")
        if result.yield_without_spread < self.target_yield:
            self.notes.append(
                f"No tolerance gives {target}: the centring and the model's error allow "
                f"{result.yield_without_spread:.0%}. Move the nominal, or measure more samples."
            )
        elif missing := [name for name in result.spread if name not in result.tolerance]:
            self.notes.append(
                f"Tightened alone, none of these can give {target}: {listed(missing)}."
            )
        seen, rows = result.yield_in_table, len(models.samples.x)
        is_as_measured = not (self.nominal or self.spread or self.window)
        if is_as_measured and abs(result.expected_yield - seen) > 0.1 + 1.5 / rows**0.5:
            self.notes.append(
                f"The model gives {result.expected_yield:.0%} where the table has "
                f"{seen:.0%}, so do not trust it."
            )
        if result.extrapolated > _NOTABLY_OUTSIDE:
            self.notes.append(
                f"{result.extrapolated:.0%} of the drawn parts lie outside what the table covers."
            )
        beyond, unbounded = [], []
        for each, size in zip(models.samples.inputs, sizes, strict=True):
            found = max(
                result.tolerance.get(each.name, 0), result.tolerance_alone.get(each.name, 0)
            )
            if found >= WIDEST * size:
                unbounded.append(each.name)
            elif found > 1.2 * each.values.std(ddof=1):
                beyond.append(each.name)
        if beyond:
            self.notes.append(
                f"Wider than the table, so extrapolated: the tolerance of {listed(beyond)}."
            )
        if unbounded:
            self.notes.append(
                f"Extrapolated to the limit, {WIDEST:g} times the spread: {listed(unbounded)}."
            )

    def _curve_plot(
        self, factors: Floats, curves: dict[str, Floats], together: list[float]
    ) -> Plot:
        steepest = sorted(curves, key=lambda name: -np.ptp(curves[name]))[: _MOST_LINES - 1]
        lines = [Line(factors, 100 * curves[name], name) for name in curves if name in steepest]
        target = Line(factors[[0, -1]], [100 * self.target_yield] * 2, guide=True)
        return Plot(
            "Yield",
            [*lines, Line(factors, 100 * np.array(together), "all"), target],
            Axis("Spread, over that of now"),
            Axis("Yield", "%"),
        )


def _reachable(tolerances: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in tolerances.items() if not math.isnan(value)}


def _importance_plots(models: Models, shares: Floats) -> list[Plot]:
    plots = []
    for response, own in zip(models.samples.responses[:_MOST_PLOTS], shares.T, strict=False):
        order = np.argsort(-own)[:_MOST_LINES]
        bars = Bars([models.samples.inputs[n].name for n in order], 100 * own[order])
        plots.append(Plot(f"Shapley: {response.name}", [bars], y=Axis("Importance", "%")))
    return plots
