"""Trains an estimator, and calibrates and scores it on parts that it did not learn from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from labctl.core.arrays import Flags, Floats
from labctl.core.errors import InputError, LabctlError
from labctl.core.narrowing_search import narrowing_search
from labctl.core.units import round_significant

from .device_model import DeviceModel, draw_parts
from .estimators import (
    DEFAULT_METHOD,
    MODEL_PARTS,
    CheckCancelled,
    Labelled,
    Options,
    Prediction,
    fit_estimator,
    never_cancelled,
)
from .metrics import Z95, HeldOut
from .verdicts import CalibratedEstimator, OutlierDetector

_FOLDS, _MOST_FOR_FOLDS, _HELD_OUT_SHARE, _SEARCH_SHARE = 20, 2000, 0.25, 0.2
# A model's parts are drawn this much wider, so that no ordinary part needs an extrapolation.
_WIDENING = 1.3
_CALIBRATION_PARTS = 10_000
# A label is a mistake if it is this many robust standard deviations from its estimate.
_MISTAKE = 10.0
# Beyond this share they are hard parts rather than mistakes, and the intervals must cover them.
_MOST_MISTAKES = 0.02


class Trial(NamedTuple):
    options: Options
    loss: float
    """The log of the calibrated standard deviation, which is the NLL but for a constant."""


Map = Callable[[Callable[[Options], Trial], Iterable[Options]], Iterable[Trial]]


class Trained(NamedTuple):
    calibrated: CalibratedEstimator
    held_out: HeldOut
    trials: list[Trial]


@dataclass(frozen=True)
class Trainer:
    options: Options
    check_cancelled: CheckCancelled = never_cancelled
    map_trials: Map = field(default=map)

    def on_model(self, model: DeviceModel) -> Trained:
        rng = np.random.default_rng(self.options.seed)
        data = draw_parts(model, self.options.parts or MODEL_PARTS, rng, _WIDENING)
        held_out = draw_parts(model, _CALIBRATION_PARTS, rng)
        return self._train(data, held_out, held_out, model=model)

    def on_labelled(self, data: Labelled) -> Trained:
        """Cross-validate the default method on few parts. Otherwise, hold out a quarter."""
        data = data.rows(np.random.default_rng(self.options.seed).permutation(len(data.targets)))
        if self.options.method != DEFAULT_METHOD or len(data.targets) > _MOST_FOR_FOLDS:
            split = round(_HELD_OUT_SHARE * len(data.targets))
            return self._train(data.rows(slice(split, None)), data.rows(slice(split)), data)
        return self._train(data, data, data, self._cross_validate(data, self.options, _FOLDS))

    def without_bad_parts(
        self, data: Labelled, names: Sequence[str], clipped: Flags | bool
    ) -> tuple[Labelled, list[str]]:
        """Leave out the parts that would spoil a training, and name them in warnings."""
        options, kept, warnings = self.options, np.array(names), []
        tests: dict[str, Callable[[Labelled], Flags]] = {
            "with empty cells, or clipped": lambda parts: np.asarray(
                clipped
                | ~(np.isfinite(parts.transients).all(1) & np.isfinite(parts.targets).all(1))
            ),
            "that do not move": lambda parts: (
                OutlierDetector.fit(parts.transients, options.segments)(parts.transients).is_still
            ),
            "whose labels are far from what their transients say": self._mislabelled,
        }
        for flaw, test in tests.items():
            if (bad := test(data)).any():
                warnings.append(f"Left out {bad.sum()} parts {flaw}: {', '.join(kept[bad][:8])}.")
                data, kept = data.rows(~bad), kept[~bad]
            if len(kept) < (fewest := options.parts or options.fewest_parts):
                raise InputError(
                    f"the data has {len(kept)} whole parts, and this takes {fewest} or more"
                )
        return data.rows(slice(options.parts)), warnings

    def _mislabelled(self, data: Labelled) -> Flags:
        """The worst labels go first, because they also distort the fit to the other parts."""
        bad, options = np.zeros(len(data.targets), bool), Options(segments=self.options.segments)
        for _ in range(4):
            rows, rest = np.flatnonzero(~bad), data.rows(~bad) if bad.any() else data
            errors = np.abs(self._cross_validate(rest, options, 5).mean - rest.targets)
            usual = 1.48 * np.median(errors, axis=0) + 1e-9 * data.targets.std(axis=0)
            worst = np.max(errors / usual, axis=1)
            found = rows[worst > max(_MISTAKE, worst.max() / 3)]
            if not len(found) or bad.sum() + len(found) > 1 + _MOST_MISTAKES * len(bad):
                break
            bad[found] = True
        return bad

    def _cross_validate(self, data: Labelled, options: Options, folds: int) -> Prediction:
        found = []
        for test in np.array_split(rows := np.arange(len(data.targets)), folds):
            self.check_cancelled()
            estimator = fit_estimator(data.rows(np.delete(rows, test)), options)
            found.append(estimator(data.transients[test]))
        return Prediction(*map(np.concatenate, zip(*found, strict=True)))

    def _search(self, data: Labelled) -> list[Trial]:
        """Try the given options first, so that a search never does worse by its own measure."""
        given, trial = self.options, partial(_trial, data)

        def try_points(points: Floats) -> Iterable[Trial]:
            return self.map_trials(trial, [_options_at(point, given) for point in points])

        if not given.search:
            return []
        later = narrowing_search(4, given.search, np.random.default_rng(given.seed), try_points)
        return [*self.map_trials(trial, [given]), *later]

    def _train(
        self,
        data: Labelled,
        held_out: Labelled,
        typical: Labelled,
        prediction: Prediction | None = None,
        model: DeviceModel | None = None,
    ) -> Trained:
        trials = self._search(data)
        options = min(trials, key=lambda trial: trial.loss).options if trials else self.options
        estimator = fit_estimator(data, options, self.check_cancelled)
        prediction = prediction or estimator(held_out.transients)
        raw = prediction.deviation + 1e-300
        errors, fold = np.abs(prediction.mean - held_out.targets) / raw, np.arange(len(raw)) % 10
        factors = _conformal_factors(errors)
        widest = factors * np.maximum(1.5 * np.quantile(raw, 0.998, 0), 3 * np.median(raw, 0))
        detector = OutlierDetector.fit(typical.transients, options.segments)
        scores = detector.project(data.transients)
        linear = np.linalg.lstsq(np.column_stack([np.ones(len(scores)), scores]), data.targets)[0]
        found = CalibratedEstimator(options, estimator, detector, factors, widest, linear, model)
        # For honest scores, each held-out part is calibrated by other parts than itself.
        deviation = raw * np.array([_conformal_factors(errors[fold != n]) for n in range(10)])[fold]
        baseline = found.baseline(held_out.transients)
        return Trained(
            found, HeldOut(held_out.targets, prediction.mean, deviation, baseline), trials
        )


def _conformal_factors(errors: Floats) -> Floats:
    """Return the factors on the standard deviations with which 95% of new parts are covered."""
    return np.asarray(np.quantile(errors, 0.95, axis=0, method="weibull") / Z95)


def _options_at(point: Floats, given: Options) -> Options:
    width, rate, dropout, weight = point.tolist()
    chosen = {
        "width": round(16 * 4**width),
        "learning_rate": round_significant(3e-4 * 60**rate, 2),
        "dropout": round(max(0, 0.5 * dropout - 0.2), 2),
    }
    if "bnn" in given.method:
        chosen["kl_weight"] = round_significant(1e-4 * 1e4**weight, 2)
    return given.model_copy(update=chosen)


def _trial(data: Labelled, options: Options) -> Trial:
    """Score the options on a split of the training parts, never on the held-out ones."""
    split = round(_SEARCH_SHARE * len(data.targets))
    try:
        found = fit_estimator(data.rows(slice(split, None)), options)(data.transients[:split])
    except LabctlError:
        return Trial(options, np.inf)
    deviation = found.deviation + 1e-300
    factors = np.sqrt(np.mean(((found.mean - data.targets[:split]) / deviation) ** 2, axis=0))
    return Trial(options, float(np.mean(np.log(factors * deviation / data.targets.std(axis=0)))))
