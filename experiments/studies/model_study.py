"""What the studies with a Surrogate share: they fit it, store it, and report its errors."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from labctl import Advanced, Axis, Bars, Fraction, InputError, Line, Plot, Points, Row, Rows, Run
from labctl.core import entries
from labctl.core.arrays import Floats
from labctl.core.entries import Listed
from labctl.storage.named_arrays import as_rows
from labctl.studies import examples
from labctl.studies.dies import place_among_samples
from labctl.studies.process_variation import Process, read_limits, read_process
from labctl.surrogates import Surrogate
from labctl.surrogates.cross_validation import (
    Comparison,
    accuracy,
    error_over_constant,
    mean_absolute_error,
)
from labctl.surrogates.models import NO_CALLBACKS, Callbacks
from labctl.surrogates.saved import to_arrays
from labctl.surrogates.surrogate import FAMILIES
from labctl.surrogates.training_data import TrainingData

from .study import Fractions, StudyResult, TableStudy, short

_SHORT_NAMES = dict(zip(FAMILIES, ("law", "lin", "GP", "net", "MLP", "Cat"), strict=True))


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


class ModelResult(StudyResult):
    model: dict[str, str] = Field(default_factory=dict)
    cv_mae: dict[str, float] = Field(default_factory=dict)
    cv_mae_power_law: dict[str, float] = Field(default_factory=dict)


class YieldResult(ModelResult):
    accuracy: Fractions
    """One minus the mean relative error, held out."""
    accuracy_power_law: Fractions
    flattery: Fractions
    """What the best MLP or CatBoost seems to gain when it is chosen on its test folds."""


class ModelStudy(TableStudy):
    def training_data(self) -> TrainingData:
        raise NotImplementedError

    def new_surrogate(self) -> Surrogate:
        raise NotImplementedError

    def needs_torch(self) -> bool:
        return self.new_surrogate().trains_networks()

    def fit(self, data: TrainingData, callbacks: Callbacks) -> tuple[Surrogate, Comparison]:
        surrogate = self.new_surrogate()
        return surrogate, surrogate.compare_and_fit(data, self.variables, callbacks)

    @classmethod
    def fit_again(cls, run: Run) -> Surrogate:
        """A run of labctl 0.1.0 holds no model, but names its table, parameters and seed."""
        why = f"{run.path} holds no surrogate, because an earlier labctl wrote it"
        if (file := run.parameters["file"]) is not None:
            # The name may be relative to the folder in which the run began.
            folders = (Path(), run.path.parent.parent, run.path.parent)
            if not (file := next((f / file for f in folders if (f / file).is_file()), None)):
                raise InputError(f"{why}, and its table {run.parameters['file']} is not here")
        try:
            study = cls(**run.parameters | {"file": file}).bound(None, run.seed)
            surrogate, found = study.fit(study.training_data(), NO_CALLBACKS)
        except InputError as error:
            raise InputError(f"{why}, and it cannot be fitted again: {error}") from None
        results, rounding = study.model_results(surrogate, found), 1e-9 * np.nanstd(found.y, axis=0)

        def agrees(field: str, tolerance: float) -> bool:
            now, then = (np.array([*r[field].values()], float) for r in (results, run.results))
            return np.allclose(now, then, tolerance, rounding)

        # The power law's error shows any change to the table. A network's varies with the CPU.
        if not agrees("cv_mae_power_law", 1e-6):
            raise InputError(f"{why}, and its table has changed since. Run the study again")
        if results["model"] != run.results["model"] or not agrees("cv_mae", 0.05):
            raise InputError(f"{why}, and a new fit differs from its results. Run the study again")
        return surrogate

    def model_rows(self, surrogate: Surrogate, found: Comparison) -> Iterator[Row | Rows]:
        for response, scores, chosen in zip(
            surrogate.data.responses, found.scores, found.chosen, strict=True
        ):
            for score in scores:
                yield ModelRow(
                    response=short(response.name),
                    model=score.family.label,
                    setting=score.setting,
                    chosen=score is chosen,
                    mae=mean_absolute_error(score.held_out, response.values),
                    rmse=np.sqrt(np.nanmean((score.held_out - response.values) ** 2)),
                    accuracy=accuracy(score.held_out, response.values),
                    flattered_accuracy=accuracy(score.optimistic, response.values),
                )
        yield from as_rows(to_arrays(surrogate.state))

    def model_results(self, surrogate: Surrogate, found: Comparison) -> dict[str, Any]:
        baseline = _by_response(surrogate, mean_absolute_error, _baseline(found))
        return {
            "model": surrogate.model_,
            "cv_mae": surrogate.cv_mae_,
            "cv_mae_power_law": baseline,
        }

    def model_plots(self, surrogate: Surrogate, found: Comparison) -> list[Plot]:
        shares, parity = [], []
        for name, y, scores, predicted in zip(
            surrogate.responses_, found.y.T, found.scores, found.held_out, strict=True
        ):
            shares.append([100 * error_over_constant(score.held_out, y) for score in scores])
            across, up = 100 * (np.array([y, predicted]) - np.nanmin(y)) / np.ptp(y[~np.isnan(y)])
            parity.append(Points(across, up, name))
        families = [score.family for score in found.scores[0]]
        names = [_SHORT_NAMES[each.name] + "*" * bool(each.encode.features) for each in families]
        return [
            Plot(
                "Held-out error",
                [Bars(names, np.mean(shares, axis=0))],
                Axis("* on features" * bool(surrogate.features)),
                Axis("Of a constant's", "%"),
            ),
            Plot(
                "Held out",
                [*parity, Line([0, 100], [0, 100], guide=True)],
                Axis("In the table, across its range", "%"),
                Axis("Predicted", "%"),
            ),
        ]


class YieldStudy(ModelStudy):
    """process-window and qualify share a specification, and a process that makes the parts."""

    example = examples.KIRIGAMI

    inputs: Listed = ""
    """The dimensions' columns. Default: all but the responses."""
    spec: Listed = ""
    """The limits of each response, as in k_eff=0.4..0.5, eps_max=28.., in the table's units."""
    features: Listed = ""
    """Formulas to try in place of the raw dimensions, as in l/s, w, lambda/s."""
    model: Literal["best", "power-law", "linear", "gaussian-process", "mlp", "catboost"] = "best"
    """best takes the simplest within a standard error of the lowest cross-validated error."""
    nominal: Listed = ""
    """The centre of a dimension, as in l=236. Default: its mean in the table."""
    spread: Listed = ""
    """The standard deviation of a dimension, as in l=2 or l=1%. Default: that in the table."""
    window: Listed = ""
    """A dimension that is uniform between limits, as in lambda=9.8..10.2."""
    draws: Annotated[int, Advanced] = Field(1000, ge=100, le=100_000)
    """The number of Monte Carlo draws for each die, or for each point of a curve."""

    def new_surrogate(self) -> Surrogate:
        candidates = [name for name in FAMILIES if name != "network"]
        features = entries.entries(self.features if self.inputs else self.or_example("features"))
        return Surrogate(self.model, candidates=candidates, features=features, seed=self._seed)

    def place_names(self) -> str:
        return ""

    def training_data(self) -> TrainingData:
        table = self.variables
        if not (responses := table.named(self._spec, "spec")):
            reason = f"give the limits, as in NAME=0.4..0.5. {table.contents()}"
            raise InputError(fields={"spec": reason})
        inputs = table.named(entries.names(self.or_example("inputs")), "inputs")
        place = () if inputs else place_among_samples(table, self.place_names())
        return TrainingData.from_table(table, inputs or None, responses, self.rng(1), place)

    def limits(self, data: TrainingData) -> Floats:
        return read_limits(self._spec, data, self.notes)

    def process(self, data: TrainingData, default_window: str = "") -> Process:
        nominal = self.nominal if self.inputs else self.or_example("nominal")
        window = self.window or default_window
        return read_process(self.variables, data, nominal, self.spread, window)

    def model_results(self, surrogate: Surrogate, found: Comparison) -> dict[str, Any]:
        gains = {name: found.optimism(n) for n, name in enumerate(surrogate.responses_)}
        return super().model_results(surrogate, found) | {
            "accuracy": _by_response(surrogate, accuracy, found.held_out),
            "accuracy_power_law": _by_response(surrogate, accuracy, _baseline(found)),
            "flattery": {name: gain for name, gain in gains.items() if gain is not None},
        }

    @cached_property
    def _spec(self) -> dict[str, str]:
        return entries.assignments(self.or_example("spec"), "spec", "NAME=LOW..HIGH")


def _baseline(found: Comparison) -> list[Floats]:
    return [scores[0].held_out for scores in found.scores]


def _by_response(
    surrogate: Surrogate, metric: Callable[[Floats, Floats], float], predictions: Sequence[Floats]
) -> dict[str, float]:
    pairs = zip(surrogate.data.responses, predictions, strict=True)
    return {each.name: metric(predicted, each.values) for each, predicted in pairs}
