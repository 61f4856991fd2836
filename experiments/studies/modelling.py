"""Fits the candidate models to a table, chooses one for each response, and reports on all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from labctl import Axis, Bars, Fraction, InputError, Line, Plot, Points, Row, Unit
from labctl.core.arrays import Floats, Integers
from labctl.surrogates import Coverage, Family, Forecaster, Say, comparison
from labctl.surrogates.comparison import Score, accuracy, losses_for, mean_absolute_error
from labctl.surrogates.warps import has_one_sign

from .own_tables import short
from .study import StudyResult
from .variables import Sheet, Variable, counted, listed

FEWEST_ROWS, MOST_ROWS = 10, 2000
MOST_INPUTS, MOST_RESPONSES, _MOST_COLUMNS = 50, 20, 200
BASELINE, ON_FEATURES = "power-law", " on features"
# A model whose error is above this share of that of a constant has learned little.
_POOR = 0.7
_WILD = 30
_SHORT_NAMES = {
    "power-law": "law",
    "linear": "lin",
    "gaussian-process": "GP",
    "network": "net",
    "catboost": "Cat",
    "mlp": "MLP",
}
Fractions = Annotated[dict[str, float], Unit("fraction")]


class ModelRow(Row):
    table: ClassVar[str] = "models"
    response: str
    model: str
    setting: str
    chosen: bool
    mae: float
    rmse: float
    accuracy: Fraction
    flattered_accuracy: Fraction


class ModelledResult(StudyResult):
    model: dict[str, str] = Field(default_factory=dict)
    cv_mae: dict[str, float] = Field(default_factory=dict)
    cv_mae_power_law: dict[str, float] = Field(default_factory=dict)


@dataclass(frozen=True)
class Samples:
    """The rows that have every input, and the inputs that vary in them."""

    inputs: list[Variable]
    responses: list[Variable]
    constants: list[Variable]

    @classmethod
    def of(
        cls,
        sheet: Sheet,
        inputs: Sequence[Variable] | None,
        responses: Sequence[Variable],
        rng: np.random.Generator,
        unwanted: Sequence[Variable] = (),
    ) -> "Samples":
        """Without `inputs`, they are all the other columns but the `unwanted`."""
        _check_responses(responses, inputs or ())
        responses = [_without_failures(each, sheet.notes) for each in responses]
        rows = np.logical_or.reduce([np.isfinite(each.values) for each in responses])
        if not rows.all():
            sheet.notes.append(f"{counted((~rows).sum(), 'row')} without a response: not modelled.")
        chosen = list(inputs or _mostly_filled(sheet, sheet.others([*responses, *unwanted]), rows))
        for each in chosen:
            if (empty := rows & np.isnan(each.values)).any():
                sheet.notes.append(f"{counted(empty.sum(), 'row')} without {each.name}: left out.")
                rows &= ~empty
        kept = np.flatnonzero(rows)
        if len(kept) > MOST_ROWS:
            sheet.notes.append(
                f"Of {len(kept):,} rows, {MOST_ROWS:,} drawn at random are modelled."
            )
            kept = np.sort(rng.choice(kept, MOST_ROWS, replace=False))
        chosen, responses = ([each.at(kept) for each in some] for some in (chosen, responses))
        for each in responses:
            _check_values(each, sheet.notes)
        varying = sheet.varying(chosen)
        if inputs is None:
            sheet.notes.append(f"Taken as inputs: {listed((each.name for each in varying), 50)}.")
        _check_inputs(varying, len(kept), sheet.notes)
        return cls(varying, list(responses), [each for each in chosen if each.is_constant])

    @property
    def x(self) -> Floats:
        return np.column_stack([each.values for each in self.inputs])

    @property
    def y(self) -> Floats:
        return np.column_stack([each.values for each in self.responses])

    @property
    def levels(self) -> list[int]:
        return [len(each.levels) for each in self.inputs]

    def input_named(self, sheet: Sheet, name: str, field: str) -> int:
        positions = [each.position for each in self.inputs]
        if (position := sheet.position(name, field)) not in positions:
            raise InputError(fields={field: f"{name} is not an input that varies in the table"})
        return positions.index(position)


@dataclass(frozen=True)
class Models:
    samples: Samples
    folds: Integers
    scores: list[list[Score]]
    """By response and family. The baseline comes first."""
    chosen: list[Score]
    held_out: list[Floats]
    forecaster: Forecaster
    coverage: Coverage

    @classmethod
    def fit(
        cls,
        samples: Samples,
        families: Sequence[Family],
        wanted: str,
        margin: float,
        rng: np.random.Generator,
        say: Say,
    ) -> "Models":
        """Chooses among the families named `wanted`, or among all for `best`."""
        x, y = samples.x, samples.y
        folds, by_family = comparison.draw_folds(x, y, rng), []
        for family in families:
            say(f"Cross-validating: {family.name}.")
            by_family.append(comparison.cross_validate(family, x, y, folds, say))
        scores = [list(each) for each in zip(*by_family, strict=True)]
        chosen, held_out = [], []
        for own, column in zip(scores, y.T, strict=True):
            allowed = [
                s for s in own if wanted in ("best", s.family.name.removesuffix(ON_FEATURES))
            ]
            best, predicted = comparison.choose(allowed, column, folds, margin)
            chosen.append(best)
            held_out.append(predicted)
        forecaster = Forecaster.of(chosen, x, y, folds)
        return cls(
            samples, folds, scores, chosen, held_out, forecaster, Coverage(x, samples.levels)
        )

    def summary(self) -> dict[str, Any]:
        """The fields of a ModelledResult."""
        names = [each.name for each in self.samples.responses]
        return {
            "model": dict(zip(names, (each.family.name for each in self.chosen), strict=True)),
            "cv_mae": self.by_response(mean_absolute_error, self.held_out),
            "cv_mae_power_law": self.by_response(mean_absolute_error, self.baseline),
        }

    @property
    def baseline(self) -> list[Floats]:
        return [own[0].held_out for own in self.scores]

    def by_response(self, measure: Any, predictions: Sequence[Floats]) -> dict[str, float]:
        pairs = zip(self.samples.responses, predictions, strict=True)
        return {each.name: measure(predicted, each.values) for each, predicted in pairs}

    def doubts(self) -> list[str]:
        shares = self.by_response(_share_of_constant, self.held_out)
        poor = [name for name, share in shares.items() if share > _POOR]
        text = f"The inputs predict {listed(poor)} little better than a constant does."
        doubts = [text] * bool(poor)
        for each, predicted in zip(self.samples.responses, self.held_out, strict=True):
            misses = losses_for(each.values)(predicted)
            worst = int(np.nanargmax(misses))
            usual = (
                np.nanquantile(misses, 0.8),
                0.01 * np.nanmean(losses_for(each.values)(np.full(1, np.nanmedian(each.values)))),
            )
            if misses[worst] > _WILD * max(usual):
                doubts.append(
                    f"Check the row with {each.name} = {each.values[worst]:.6g}: the others "
                    f"predict {predicted[worst]:.4g}."
                )
        return doubts

    def rows(self) -> list[ModelRow]:
        return [
            ModelRow(
                response=short(response.name),
                model=score.family.name,
                setting=score.setting,
                chosen=score is chosen,
                mae=mean_absolute_error(score.held_out, response.values),
                rmse=np.sqrt(np.nanmean((score.held_out - response.values) ** 2)),
                accuracy=accuracy(score.held_out, response.values),
                flattered_accuracy=accuracy(score.flattered, response.values),
            )
            for response, own, chosen in zip(
                self.samples.responses, self.scores, self.chosen, strict=True
            )
            for score in own
        ]

    def plots(self) -> list[Plot]:
        responses = self.samples.responses
        shares = [
            [100 * _share_of_constant(score.held_out, response.values) for score in own]
            for response, own in zip(responses, self.scores, strict=True)
        ]
        names = [
            _SHORT_NAMES[name.removesuffix(ON_FEATURES)] + "*" * name.endswith(ON_FEATURES)
            for name in (score.family.name for score in self.scores[0])
        ]
        parity = [
            Points(_across(each.values, each), _across(predicted, each), each.name)
            for each, predicted in zip(responses, self.held_out, strict=True)
        ]
        return [
            Plot(
                "Held-out error",
                [Bars(names, np.mean(shares, axis=0))],
                Axis("* on features" * any("*" in name for name in names)),
                Axis("Of a constant's", "%"),
            ),
            Plot(
                "Held out",
                [*parity, Line([0, 100], [0, 100], guide=True)],
                Axis("In the table, across its range", "%"),
                Axis("Predicted", "%"),
            ),
        ]


def _across(values: Floats, response: Variable) -> Floats:
    low, high = np.nanmin(response.values), np.nanmax(response.values)
    return np.asarray(100 * (values - low) / (high - low))


def _share_of_constant(predicted: Floats, y: Floats) -> float:
    losses = losses_for(y)
    return float(np.nanmean(losses(predicted)) / np.nanmean(losses(np.full(1, np.nanmedian(y)))))


def _without_failures(response: Variable, notes: list[str]) -> Variable:
    """A simulation that failed is often saved as 0, among measures that never come near it."""
    zeros = response.values == 0
    others = response.values[np.isfinite(response.values) & ~zeros]
    if 0 < zeros.sum() <= 0.1 * len(others) and has_one_sign(others) and (others % 1).any():
        notes.append(
            f"{counted(zeros.sum(), 'row')} with {response.name} exactly 0: taken as "
            "failed, and so as empty."
        )
        return replace(response, values=np.where(zeros, np.nan, response.values))
    return response


def _mostly_filled(sheet: Sheet, variables: list[Variable], rows: np.ndarray) -> list[Variable]:
    sparse = [each for each in variables if 2 * np.isnan(each.values[rows]).sum() > rows.sum()]
    if sparse:
        sheet.notes.append(f"Left out as mostly empty: {listed(each.name for each in sparse)}.")
    return [each for each in variables if each not in sparse]


def _check_responses(responses: Sequence[Variable], inputs: Sequence[Variable]) -> None:
    if len(responses) > MOST_RESPONSES:
        raise InputError(f"a study may have at most {MOST_RESPONSES} responses")
    for each in responses:
        if each.position in (other.position for other in inputs):
            raise InputError(fields={"inputs": f"{each.name} cannot be a response as well"})
        if each.levels:
            what = (
                "is empty" if each.is_constant else f"holds text, such as {each.levels[-1]!r:.40}"
            )
            raise InputError(f"{each.name} {what}, and a response must be numbers")


def _check_values(response: Variable, notes: list[str]) -> None:
    known = int(np.isfinite(response.values).sum())
    if known < FEWEST_ROWS:
        raise InputError(
            f"{response.name} has {counted(known, 'row')} with every input, and a model needs "
            f"{FEWEST_ROWS}. {' '.join(notes)}".rstrip()
        )
    if response.is_constant:
        raise InputError(f"{response.name} is the same in every row, so there is nothing to model")
    if empty := len(response.values) - known:
        notes.append(f"{counted(empty, 'row')} without {response.name}: used for the others only.")


def _check_inputs(inputs: Sequence[Variable], rows: int, notes: list[str]) -> None:
    columns = sum(len(each.levels) or 1 for each in inputs)
    if not inputs:
        raise InputError(fields={"inputs": f"none varies in the table. {' '.join(notes)}".rstrip()})
    if len(inputs) > MOST_INPUTS or columns > _MOST_COLUMNS:
        reason = (
            f"at most {MOST_INPUTS} can be modelled, with {_MOST_COLUMNS} categories in all. "
            "select-variables finds those that matter"
        )
        raise InputError(fields={"inputs": reason})
    if rows < 2 * columns:
        notes.append(f"{rows} rows are few for {columns} inputs and categories.")
