"""Decides whether each part's estimate is trusted, refitted with the model, or rejected."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from labctl.core.arrays import Flags, Floats, Integers

from .device_model import DeviceModel, fit_parts, is_factor, prior
from .estimators import Estimator, Options, by_blocks
from .principal_components import principal_components

VERDICTS = ("trusted", "refitted", "rejected")
UNEXPLAINED = "not explained by the model"
REASONS = (
    "",
    "unlike the parts of training",
    "noisier than in training",
    "too uncertain",
    UNEXPLAINED,
    "clipped",
    "values are missing",
    "no motion: an open contact or a stuck mass",
    "too noisy",
)
_UNLIKE, _NOISIER, _UNCERTAIN, _UNEXPLAINED, _CLIPPED, _MISSING, _STILL, _TOO_NOISY = range(1, 9)
_TRUSTED, _REFITTED, _REJECTED = range(3)
WORST_MISFIT = 2.3
# Each test of the outlier detector flags this share of good parts.
_FALSE_ALARMS = 0.0015
_AVERAGED_SAMPLES, _LEADING_COMPONENTS = 8, 6
# These are multiples of the noise, and of the motion, in training.
_NOISY, _NOISIEST, _LEAST_MOTION = 1.2, 10.0, 0.01
# These are in standard deviations of the lot. A refitted part is not typical, so its prior is wide.
_WIDE_PRIOR, _FACTOR_PRIOR, _FARTHEST = 10.0, 100.0, 40.0


class OutlierScores(NamedTuple):
    """The distance and the misfit are shares of their limits. The next two are 1 if typical."""

    distance: Floats
    misfit: Floats
    noise: Floats
    motion: Floats
    is_still: Flags


@dataclass(frozen=True)
class OutlierDetector:
    """Measures how far a transient is from those that an extractor learned from."""

    mean: Floats
    components: Floats
    patterns: Floats
    """The shape of each component, as a transient."""
    limits: Floats
    """The limit of the misfit, and those of the distance along the first 1, 2, ... components."""
    typical: Floats
    """The typical noise, and the typical motion, which is the variance that is not noise."""

    def __call__(self, transients: Floats) -> OutlierScores:
        noise, misfit, motion, *distances = self._measures(transients)
        usual_noise, usual_motion = self.typical
        distance = (np.transpose(distances) / self.limits[1:]).max(axis=1)
        # Where phases differ from part to part, a flat line is the most ordinary transient of all.
        is_still = motion < np.minimum(np.maximum(noise, usual_noise) ** 2, 0.1 * usual_motion)
        return OutlierScores(
            distance, misfit / self.limits[0], noise / usual_noise, motion / usual_motion, is_still
        )

    def project(self, transients: Floats) -> Floats:
        return transients @ self.components - self.mean @ self.components

    @classmethod
    def fit(cls, transients: Floats, segments: int) -> Self:
        """Set the limits by cross-validation, since components fit their own parts too well."""

        def without_limits(rows: Floats) -> "OutlierDetector":
            mean, components, _ = principal_components(rows, segments)
            return cls(mean, components, np.linalg.pinv(components), np.empty(0), np.zeros(2))

        whole, fold = without_limits(transients), np.arange(len(transients)) % 5
        noise, misfit, motion, *distances = whole._measures(transients)
        for test in (fold == number for number in range(5 * (len(transients) < 5000))):
            held_out = without_limits(transients[~test])._measures(transients[test])
            noise[test], misfit[test], motion[test] = held_out[:3]
        # The largest value among a few parts is no bound for the many that follow.
        margin = max(1, math.log(1 / _FALSE_ALARMS) / math.log(len(transients)))
        limits = margin * np.quantile([misfit, *distances], 1 - _FALSE_ALARMS, 1)
        typical = np.median([noise, motion.clip(1e-300)], axis=1)
        return cls(whole.mean, whole.components, whole.patterns, limits, typical)

    def _measures(self, transients: Floats) -> Floats:
        """Return the noise, the misfit, the motion and the distances, as rows."""

        def measured(rows: Floats) -> Floats:
            centred = rows - self.mean
            scores = centred @ self.components
            noise, misfit = noise_and_misfit(centred - scores @ self.patterns, self.typical[0])
            distances = np.cumsum(scores[:, :_LEADING_COMPONENTS] ** 2, axis=1)
            return np.column_stack([noise, misfit, rows.var(axis=1) - noise**2, distances])

        return by_blocks(measured, transients).T


@dataclass(frozen=True)
class CalibratedEstimator:
    """Everything that training finds. Without a model, it cannot refit a part."""

    options: Options
    estimator: Estimator
    detector: OutlierDetector
    calibration: Floats
    """The factors that turn the estimator's standard deviations into calibrated ones."""
    widest: Floats
    """The largest calibrated standard deviations that are trusted."""
    linear_weights: Floats
    """The baseline's weights: a row for the constant, and one for each principal component."""
    model: DeviceModel | None = None

    def predict(self, transients: Floats) -> tuple[Floats, Floats]:
        """Return the estimate and its calibrated standard deviation, without a verdict."""
        found = self.estimator(transients)
        return found.mean, self.calibration * found.deviation

    def baseline(self, transients: Floats) -> Floats:
        """Return the estimate of a linear fit to the principal components."""
        weights = self.linear_weights
        return np.asarray(weights[0] + self.detector.project(transients) @ weights[1:])

    def reasons(
        self,
        transients: Floats,
        scores: OutlierScores,
        deviation: Floats,
        clipped: Flags | bool = False,
    ) -> Integers:
        """Return the index in REASONS of why each part is not trusted, or 0 if it is."""
        reason = np.zeros(len(transients), int)
        reason[(deviation > self.widest).any(axis=1)] = _UNCERTAIN
        reason[scores.distance > 1] = _UNLIKE
        reason[scores.noise > _NOISY] = _NOISIER
        reason[scores.misfit > 1] = _UNEXPLAINED
        reason[clipped | _is_clipped(transients, scores, self.detector.typical[0])] = _CLIPPED
        reason[scores.is_still | ((reason > 0) & (scores.motion < _LEAST_MOTION))] = _STILL
        reason[scores.noise > _NOISIEST] = _TOO_NOISY
        reason[~np.isfinite(scores.noise)] = _MISSING
        return reason

    def judge(
        self, transients: Floats, clipped: Flags
    ) -> tuple[Floats, Floats, Integers, Integers]:
        """Return the estimate, its standard deviation, and the indices of verdict and reason."""
        scores = self.detector(transients)
        is_whole = np.isfinite(scores.noise).all()
        estimate, deviation = self.predict(transients if is_whole else np.nan_to_num(transients))
        reason = self.reasons(transients, scores, deviation, clipped)
        verdict = np.where(reason, _REJECTED, _TRUSTED)
        if not verdict.any():
            return estimate, deviation, verdict, reason
        again = np.flatnonzero((reason > 0) & (reason <= _UNEXPLAINED))
        if (model := self.model) is None:
            # Noise alone leaves the estimate sound, and only widens its interval.
            noisy = (reason == _NOISIER) & (scores.distance <= 1)
            deviation[noisy] *= scores.noise[noisy, np.newaxis]
            verdict[noisy] = _TRUSTED
        elif len(again):
            factors, (means, spreads) = is_factor(model), prior(model)
            fit = fit_parts(model, transients[again], np.where(factors, _FACTOR_PRIOR, _WIDE_PRIOR))
            is_near = np.abs(fit.variables - means) < _FARTHEST * spreads
            good = fit.converged & (is_near[:, : len(factors)] | factors).all(axis=1)
            good &= noise_and_misfit(fit.residuals, model.noise)[1] < WORST_MISFIT
            estimate[again], deviation[again] = fit.estimate, fit.deviation
            verdict[again[good]], reason[again[~good]] = _REFITTED, _UNEXPLAINED
        estimate[verdict == _REJECTED] = np.nan
        return estimate, deviation, verdict, reason


def noise_and_misfit(residuals: Floats, least_noise: float) -> tuple[Floats, Floats]:
    """Return each row's noise, and its misfit, which is about 1 for white noise of that size.

    A row with less noise than `least_noise` is not held to a stricter standard.
    """
    steps = residuals[:, 1:] - residuals[:, :-1]
    variance = np.einsum("ij,ij->i", steps, steps) / (2 * steps.shape[1]) + 1e-300
    size = min(_AVERAGED_SAMPLES, max(1, residuals.shape[1] // 8))
    sums = residuals[:, : residuals.shape[1] // size * size].reshape(len(steps), -1, size).sum(2)
    slow = np.einsum("ij,ij->i", sums, sums) / (size * sums.shape[1])
    spike = np.abs(residuals).max(axis=1) ** 2 / (2.5 * math.log(residuals.shape[1]))
    misfit = np.maximum(slow, spike) / np.maximum(variance, (0.9 * least_noise) ** 2)
    return np.sqrt(variance), misfit


def _is_clipped(transients: Floats, scores: OutlierScores, noise: float) -> Flags:
    """Noise seldom repeats a transient's extreme, unless its values are coarsely rounded."""
    top, bottom = transients.max(axis=1, keepdims=True), transients.min(axis=1, keepdims=True)
    ties = np.maximum((transients == top).sum(axis=1), (transients == bottom).sum(axis=1))
    clipped: Flags = ties > 2
    for row in np.flatnonzero(clipped):
        step = np.diff(np.unique(transients[row])).min(initial=np.inf)
        if step > noise / 20:
            clipped[row] = ties[row] > 5 and scores.misfit[row] > 1
    return clipped
