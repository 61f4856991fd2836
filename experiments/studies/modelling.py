"""Fits the candidate models to a table, chooses one for each response, and reports on all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from labctl import Axis, Bars, Fraction, Line, Plot, Points, Row, Unit
from labctl.core.arrays import Floats, Integers
from labctl.surrogates import Coverage, Family, Forecaster, Say, comparison
from labctl.surrogates.comparison import Score, accuracy, losses_for, mean_absolute_error

from .own_tables import short
from .samples import Samples
from .study import StudyResult
from .variables import Variable, listed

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
