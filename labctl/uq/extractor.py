"""A trained extractor: an estimate with its interval, and a verdict, for each part."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Flags, Floats, Integers
from labctl.devices.accelerometer.model import Accelerometer, ReleaseTest

from .blocks import blocks
from .methods import Estimator, Options, Poll, estimator
from .metrics import Z95
from .part_model import PartModel
from .screen import Look, Screen, roughness

VERDICTS = ("trusted", "refitted", "rejected")
UNEXPLAINED = "not explained by the model"
REASONS = np.array(
    [
        "",
        "unlike the parts of training",
        "noisier than in training",
        "too uncertain",
        UNEXPLAINED,
        "clipped",
        "values are missing",
        "no motion: an open contact or a stuck mass",
        "too noisy",
    ]
)
_UNLIKE, _NOISIER, _UNCERTAIN, _UNEXPLAINED, _CLIPPED, _MISSING, _STILL, _TOO_NOISY = range(1, 9)
_TRUSTED, _REFITTED, _REJECTED = range(3)
# Beside the noise of training.
_NOISY, _NOISIEST = 1.2, 10.0
WORST_MISFIT = 2.3
_LEAST_MOTION = 0.01
# In the lot's spreads: a refit must not lean on the lot, of which its part is not typical.
# A leak may change the gas by any factor.
_LOOSE, _FARTHEST = np.array([10.0, 10.0, 10.0, 100.0]), 40.0


class Extraction(NamedTuple):
    """A row for each part, with 95% intervals. That of a rejected part is NaN."""

    estimate: Floats
    low: Floats
    high: Floats
    verdict: NDArray[np.str_]
    reason: NDArray[np.str_]


@dataclass(frozen=True)
class Extractor:
    options: Options
    predictor: Estimator
    screen: Screen
    widening: Floats
    """From the predictor's standard deviations to calibrated ones."""
    widest: Floats
    """Of the calibrated ones that are trusted."""
    linear: Floats
    """The baseline's weights: a row for the constant, and one for each principal component."""
    model: PartModel | None = None
    """Without one, nothing can be refitted."""

    def __call__(
        self, transients: Floats, clipped: Flags | bool = False, poll: Poll = lambda: None
    ) -> Extraction:
        clipped, batches = np.broadcast_to(clipped, len(transients)), []
        for rows in blocks(len(transients)):
            poll()
            batch = np.ascontiguousarray(transients[rows])
            with np.errstate(all="ignore"):
                batches.append(self._judged(batch, clipped[rows]))
        joined = map(np.concatenate, zip(*batches, strict=True)) if batches[1:] else batches[0]
        estimate, deviation, verdict, reason = joined
        estimate[verdict == _REJECTED], reach = np.nan, Z95 * deviation
        return Extraction(
            estimate,
            estimate - reach,
            estimate + reach,
            np.take(VERDICTS, verdict),
            REASONS[reason],
        )

    def predict(self, transients: Floats) -> tuple[Floats, Floats]:
        """The estimate and its calibrated standard deviation, with no verdict."""
        found = self.predictor(transients)
        return found.mean, self.widening * found.deviation

    def baseline(self, transients: Floats) -> Floats:
        """The estimate of a linear fit to the principal components."""
        return np.asarray(self.linear[0] + self.screen.scores(transients) @ self.linear[1:])

    def to_arrays(self) -> dict[str, Floats]:
        model = self.model and asdict(self.model) | {"design": self.model.design.model_dump()}
        arrays = {"widening": self.widening, "widest": self.widest, "linear": self.linear}
        arrays["description"] = as_array({"options": asdict(self.options), "model": model})
        arrays |= {f"predictor.{name}": each for name, each in self.predictor.arrays().items()}
        return arrays | {f"screen.{name}": each for name, each in vars(self.screen).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats]) -> Self:
        def of(owner: str) -> dict[str, Floats]:
            split = ((*name.partition("."), each) for name, each in arrays.items())
            return {name: each for prefix, _, name, each in split if prefix == owner}

        described = from_array(arrays["description"])
        options, model = Options(**described["options"]), described["model"]
        if model:
            design, test = Accelerometer.parse(model["design"]), ReleaseTest(**model["test"])
            errors, tolerances = tuple(model["errors"]), tuple(model["tolerances"])
            model = PartModel(design, test, model["noise"], errors, tolerances, model["hum"])
        predictor = estimator(options.method).restore(of("predictor"), options)
        screen = Screen(**of("screen"))
        return cls(
            options,
            predictor,
            screen,
            arrays["widening"],
            arrays["widest"],
            arrays["linear"],
            model,
        )

    def doubts(
        self, transients: Floats, look: Look, deviation: Floats, clipped: Flags | bool = False
    ) -> Integers:
        """The place in REASONS of why each part is not to be trusted, or 0."""
        reason = np.zeros(len(transients), int)
        reason[(deviation > self.widest).any(axis=1)] = _UNCERTAIN
        reason[look.distance > 1] = _UNLIKE
        reason[look.noise > _NOISY] = _NOISIER
        reason[look.misfit > 1] = _UNEXPLAINED
        reason[clipped | _is_clipped(transients, look, self.screen.typical[0])] = _CLIPPED
        reason[look.is_still | ((reason > 0) & (look.motion < _LEAST_MOTION))] = _STILL
        reason[look.noise > _NOISIEST] = _TOO_NOISY
        reason[~np.isfinite(look.noise)] = _MISSING
        return reason

    def _judged(self, transients: Floats, clipped: Flags) -> tuple[NDArray[Any], ...]:
        look = self.screen(transients)
        is_whole = np.isfinite(look.noise).all()
        estimate, deviation = self.predict(transients if is_whole else np.nan_to_num(transients))
        reason = self.doubts(transients, look, deviation, clipped)
        verdict = np.where(reason, _REJECTED, _TRUSTED)
        if not verdict.any():
            return estimate, deviation, verdict, reason
        again = np.flatnonzero((reason > 0) & (reason <= _UNEXPLAINED))
        if self.model is None:
            # Noise alone leaves the estimate sound, and only widens its interval.
            noisy = (reason == _NOISIER) & (look.distance <= 1)
            deviation[noisy] *= look.noise[noisy, np.newaxis]
            verdict[noisy] = _TRUSTED
        elif len(again):
            model = self.model
            fit = model.fit(transients[again], model.means, model.spreads(_LOOSE))
            away = np.abs(fit.variables - model.means)[:, :3] / model.design.spreads[:3]
            good = fit.converged & (roughness(fit.residuals, model.noise)[1] < WORST_MISFIT)
            good &= away.max(axis=1) < _FARTHEST
            estimate[again], deviation[again] = fit.estimate, fit.deviation
            verdict[again[good]], reason[again[~good]] = _REFITTED, _UNEXPLAINED
        return estimate, deviation, verdict, reason


def as_array(description: Mapping[str, Any]) -> Floats:
    return np.frombuffer(json.dumps(description).encode(), np.uint8).astype(float)


def from_array(array: Floats) -> Any:
    return json.loads(array.astype(np.uint8).tobytes())


def _is_clipped(transients: Floats, look: Look, noise: float) -> Flags:
    """Noise seldom repeats a transient's extreme, unless its values are coarsely rounded."""
    top, bottom = transients.max(axis=1, keepdims=True), transients.min(axis=1, keepdims=True)
    ties = np.maximum((transients == top).sum(axis=1), (transients == bottom).sum(axis=1))
    clipped: Flags = ties > 2
    for row in np.flatnonzero(clipped):
        step = np.diff(np.unique(transients[row])).min(initial=np.inf)
        if step > noise / 20:
            clipped[row] = ties[row] > 5 and look.misfit[row] > 1
    return clipped
