"""How the yield depends on the spread of each dimension, and the tolerances that it needs."""

from dataclasses import asdict
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from labctl import Axis, Bars, Fraction, Line, Plot, Row
from labctl.core.arrays import Floats
from labctl.storage.named_arrays import ArrayRow, ValueRow
from labctl.studies import yields
from labctl.surrogates.models import Callbacks

from .model_study import ModelRow, YieldResult, YieldStudy
from .study import Output, StudyResult, short

_MOST_PLOTS, _MOST_LINES = 6, 8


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
    """The mean size of the Shapley values, in the response's unit."""
    share: Fraction


class _Window(StudyResult):
    expected_yield: Fraction
    expected_yield_error: Fraction
    yield_in_table: Fraction
    yield_without_spread: Fraction
    """What the centring and the model's error allow."""
    spread: dict[str, float]
    spread_factor: float
    """The factor on all the spreads together that meets the target."""
    tolerance: dict[str, float]
    """The standard deviation that meets the target, with the other dimensions as they are."""
    tolerance_alone: dict[str, float]
    """The standard deviation that meets the target, with the others held at their centres."""
    critical: dict[str, str]
    """The dimension that moves each response most."""
    extrapolated: Fraction


class Window(YieldResult, _Window):
    pass


class ProcessWindow(YieldStudy):
    """Find which dimensions decide the yield, and the tolerances that meet a target.

    It models each response from a table of measured samples. Yields include the model's error.
    """

    tables = (CurveRow, ImportanceRow, ModelRow, ArrayRow, ValueRow)

    target_yield: Fraction = Field(0.9, ge=0.01, le=0.999)
    """The yield for which to find tolerances."""
    protocol: Literal["measured", "paper"] = "measured"
    """measured: curves run to twice each spread, with the others normal. paper: to half, with the
    others uniform over the table's range."""

    def study(self, callbacks: Callbacks) -> Output:
        data, target = self.training_data(), self.target_yield
        limits, process, numeric = (
            self.limits(data),
            self.process(data),
            yields.numeric_inputs(data),
        )
        surrogate, comparison = self.fit(data, callbacks)
        yield from self.model_rows(surrogate, comparison)

        seed, as_in_paper = int(self.rng(4).integers(2**32)), self.protocol == "paper"
        jackknife = comparison.jackknife()
        found, curves = yields.find_tolerances(
            surrogate, jackknife, process, limits, target, as_in_paper, self.draws, seed, callbacks
        )
        for name, curve in curves.by_dimension.items():
            spreads = curves.factors * curves.size[name]
            yield CurveRow.many(dimension=short(name), spread=spreads, expected_yield=curve)
        self.write_csv(
            [
                ("dimension", [data.inputs[n].heading for n in numeric.values()]),
                ("centre", process.centre[list(numeric.values())]),
                *(
                    (field, [getattr(found, field).get(name, np.nan) for name in numeric])
                    for field in ("spread", "tolerance", "tolerance_alone")
                ),
            ]
        )

        importance = yields.importance(surrogate, self.rng(5), self.notes, callbacks)
        shares = importance / importance.sum(axis=0).clip(1e-300)
        names, responses = [each.name for each in data.inputs], surrogate.responses_
        yield ImportanceRow.many(
            response=list(map(short, responses)),
            dimension=[[short(name)] for name in names],
            shapley=importance,
            share=shares,
        )
        as_measured = not (self.nominal or self.spread or self.window)
        self.notes.extend(yields.tolerance_warnings(found, curves, data, target, as_measured))
        yield Window(
            **asdict(found),
            critical={r: names[n] for r, n in zip(responses, shares.argmax(axis=0), strict=True)},
            figures=(
                _yield_plot(curves, target),
                *map(partial(_importance_plot, names), responses[:_MOST_PLOTS], shares.T),
                *self.model_plots(surrogate, comparison),
            ),
            **self.model_results(surrogate, comparison),
        )


def _yield_plot(curves: yields.YieldCurves, target: float) -> Plot:
    factors, each = curves.factors, curves.by_dimension
    steepest = sorted(each, key=lambda name: -np.ptp(each[name]))[: _MOST_LINES - 1]
    lines = [Line(factors, 100 * each[name], name) for name in each if name in steepest]
    lines.append(Line(factors, 100 * curves.all_together, "all"))
    lines.append(Line(factors[[0, -1]], [100 * target] * 2, guide=True))
    return Plot("Yield", lines, Axis("Spread, over that of now"), Axis("Yield", "%"))


def _importance_plot(names: list[str], response: str, shares: Floats) -> Plot:
    order = np.argsort(-shares)[:_MOST_LINES]
    bars = Bars([names[n] for n in order], 100 * shares[order])
    return Plot(f"Shapley: {response}", [bars], y=Axis("Importance", "%"))
