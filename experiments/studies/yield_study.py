"""What process-window and qualify share: a specification, and models of what it limits."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from labctl import Advanced, InputError
from labctl.core import entries
from labctl.core.arrays import Floats
from labctl.core.entries import Listed
from labctl.surrogates import Family, Process, Say, comparison, families, parse_formula
from labctl.surrogates.comparison import accuracy
from labctl.surrogates.encoding import one_hot

from . import examples
from .dies import places
from .modelling import BASELINE, ON_FEATURES, Fractions, ModelledResult, Models
from .samples import MOST_INPUTS, Samples
from .study import TableStudy
from .variables import Variable, listed

_MODELS = (BASELINE, "linear", "gaussian-process", "mlp", "catboost")


class YieldResult(ModelledResult):
    accuracy: Fractions
    """One minus the mean relative error, held out."""
    accuracy_power_law: Fractions
    flattery: Fractions
    """What the best MLP or CatBoost seems to gain when it is chosen on its test folds."""


class YieldStudy(TableStudy):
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
    """Of the Monte Carlo, for each die or each point of a curve."""

    def needs_torch(self) -> bool:
        return self.model in ("best", "mlp")

    def samples_and_limits(self, position: str = "") -> tuple[Samples, Floats]:
        sheet = self.sheet
        spec = entries.assignments(self.or_example("spec"), "spec", "NAME=LOW..HIGH")
        if not (responses := sheet.named(spec, "spec")):
            reason = f"give the limits, as in NAME=0.4..0.5. {sheet.contents()}"
            raise InputError(fields={"spec": reason})
        inputs = sheet.named(entries.names(self.or_example("inputs")), "inputs")
        # The samples need not have the dies' places, and x and y may be sizes.
        named = all(sheet.find(name, "position") is not None for name in entries.names(position))
        place = () if inputs else places(sheet, position if named else "")
        place = place if position or all(not np.nansum(v.values % 1) for v in place) else ()
        if place:
            self.notes.append(f"Left out as a die's place: {listed(v.name for v in place)}.")
        samples = Samples.of(sheet, inputs or None, responses, self.rng(1), place)
        pairs = zip(spec.values(), responses, strict=True)
        limits = np.array([entries.span(text, each.unit, "spec") for text, each in pairs])
        for each, (least, most) in zip(samples.responses, limits, strict=True):
            low, high = np.nanmin(each.values), np.nanmax(each.values)
            if high < least or low > most:
                self.notes.append(
                    f"The limits of {each.name} lie beyond all its values, {low:.4g} to "
                    f"{high:.4g}. Are they in the table's unit?"
                )
        return samples, limits

    def fit(self, samples: Samples, say: Say) -> Models:
        kinds = list(self._families(samples))
        models = Models.fit(samples, kinds, self.model, 1, self.rng(3), say)
        self.notes.extend(models.doubts())
        return models

    def process(self, samples: Samples, usual_window: str = "") -> Process:
        """As in the table, but for what the parameters say."""
        process = Process.measured(samples.x, samples.levels)
        centre, spread, windows = process.centre.copy(), process.spread.copy(), {}
        nominal = self.nominal if self.inputs else self.or_example("nominal")
        for n, each, text in self._dimensions(samples, "nominal", nominal, "NAME=VALUE"):
            centre[n] = each.parse(text, "nominal")
        for n, each, text in self._dimensions(samples, "spread", self.spread, "NAME=DEVIATION"):
            if text.endswith("%") and each.unit != "%":
                spread[n] = abs(centre[n]) * entries.number(text, "fraction", "spread")
            else:
                spread[n] = each.parse(text, "spread")
            process.estimated.pop(n, None)
            if spread[n] < 0:
                raise InputError(fields={"spread": f"that of {each.name} cannot be negative"})
        window = self.window or usual_window
        for n, each, text in self._dimensions(samples, "window", window, "NAME=LOW..HIGH"):
            if self.window and spread[n] != process.spread[n]:
                raise InputError(
                    fields={"window": f"{each.name} has a spread too: give one of them"}
                )
            low, high = windows[n] = entries.span(text, each.unit, "window")
            if not np.isfinite(high - low):
                raise InputError(fields={"window": f"that of {each.name} needs both ends"})
            centre[n], spread[n] = (low + high) / 2, (high - low) / np.sqrt(12)
        return replace(process, centre=centre, spread=spread, windows=windows)

    def accuracies(self, models: Models) -> dict[str, Any]:
        """The fields of a YieldResult."""
        flattery = {}
        for response, scores in zip(models.samples.responses, models.scores, strict=True):
            if searched := [score for score in scores if score.setting]:
                y = response.values
                honest = accuracy(comparison.choose(searched, y, models.folds, 0)[1], y)
                flattery[response.name] = max(accuracy(s.flattered, y) for s in searched) - honest
        return models.summary() | {
            "accuracy": models.by_response(accuracy, models.held_out),
            "accuracy_power_law": models.by_response(accuracy, models.baseline),
            "flattery": flattery,
        }

    def _dimensions(
        self, samples: Samples, field: str, text: str, form: str
    ) -> Iterator[tuple[int, Variable, str]]:
        for name, value in entries.assignments(text, field, form).items():
            each = samples.inputs[n := samples.input_named(self.sheet, name, field)]
            if each.levels:
                raise InputError(fields={field: f"{name} has categories, not sizes"})
            yield n, each, value

    def _families(self, samples: Samples) -> Iterator[Family]:
        names = [name for name in _MODELS if self.model in ("best", name) or name == BASELINE]
        if "catboost" in names and not families.has_catboost():
            how = "install labctl with its extra, [catboost]"
            if self.model == "catboost":
                raise InputError(fields={"model": f"CatBoost is missing: {how}"})
            names.remove("catboost")
            self.notes.append(f"CatBoost was not among the models. For that, {how}.")
        features = self._features(samples)
        for name in names:
            yield families.family(name, partial(one_hot, levels=samples.levels), self.rng(2))
            if features:
                yield replace(families.family(name, features, self.rng(2)), name=name + ON_FEATURES)

    def _features(self, samples: Samples) -> Callable[[Floats], Floats] | None:
        texts = entries.entries(self.features if self.inputs else self.or_example("features"))
        if len(texts) > MOST_INPUTS:
            raise InputError(fields={"features": f"there may be at most {MOST_INPUTS}"})
        numeric = {v.position: n for n, v in enumerate(samples.inputs) if not v.levels}

        def column_of(name: str) -> int | None:
            position = self.sheet.find(name, "features")
            return None if position is None else numeric.get(position)

        try:
            formulas = [parse_formula(text, column_of) for text in texts]
        except InputError as error:
            raise InputError(fields=error.fields or {"features": str(error)}) from None
        for formula in formulas:
            if bad := int((~(np.abs(formula(samples.x)) < 1e100)).sum()):
                raise InputError(fields={"features": f"{formula.text} has no value in {bad} rows"})
        levels = np.array(samples.levels)

        def encode(x: Floats) -> Floats:
            categories = one_hot(x[:, levels > 0], levels[levels > 0].tolist())
            return np.column_stack([*(formula(x) for formula in formulas), categories])

        return encode if formulas else None
