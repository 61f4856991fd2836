"""The studies of "Towards Reliable Parameter Extraction in MEMS Final Module Testing Using
Bayesian Inference". A case is one training, with all the tests that are made of it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from labctl.core.arrays import Floats

from .extractor import Extractor
from .methods import Labelled, Options, Prediction
from .metrics import scores
from .part_model import PartModel
from .training import train

PARTS, SIZES = 200, (100, 200, 400)
# As shares of the mean transient's peak.
NOISES = (0.0, 0.01, 0.025, 0.05)
# The gas factors, as multiples of the model's.
CONDITIONS = {"A": 1.0, "B": 1.6, "C": 2.2}
KL_WEIGHTS = (1e-5, 1e-3, 0.1, 1.0)
PASSES, _REPEATS = (2, 5, 10, 20, 50, 100, 200), 10
_PARTS_FOR_PASSES = 50


@dataclass(frozen=True)
class Case:
    study: str
    """`sizes`, `noise`, `conditions` or `kl`: what it is trained on."""
    model: PartModel
    options: Options
    tested: int
    studies: Sequence[str]
    parts: int = PARTS


class Outcome(NamedTuple):
    study: str
    setting: str
    method: str
    calibrated: bool
    scores: dict[str, Floats]
    """Of each target. The two variances are shares of the target's own."""


def cases(model: PartModel, given: Options, tested: int, studies: Sequence[str]) -> Iterator[Case]:
    usual, method = Case("sizes", model, given, tested, studies), given.method
    yield from (replace(usual, parts=n) for n in (SIZES if "sizes" in studies else [PARTS]))
    yield from (replace(usual, study=name) for name in ("noise", "conditions") if name in studies)
    for weight in KL_WEIGHTS if "kl" in studies and "bnn" in method else ():
        yield replace(usual, study="kl", options=replace(given, kl_weight=weight))


def run_case(case: Case) -> list[Outcome]:
    """All cases with one seed are tested on the same parts."""
    model, rng = case.model, np.random.default_rng([case.options.seed, 0])
    tests = {name: _under(model, name).draw(case.tested, rng) for name in CONDITIONS}
    peak = np.abs(tests["A"].transients.mean(axis=0)).max()
    noisy = {f"{level:g}": _with_noise(tests["A"], level * peak, rng) for level in NOISES}
    data = model.draw(case.parts, rng)
    if case.study == "noise":
        data = _with_noise(data, peak * np.resize(NOISES, (case.parts, 1)), rng)
    elif case.study == "conditions":
        lots = [_under(model, name).draw(-(-case.parts // 3), rng) for name in CONDITIONS]
        data = Labelled(*map(np.concatenate, zip(*lots, strict=True)))
    extractor = train(data, case.options).extractor
    trials = {
        "sizes": {"sizes": {str(case.parts): tests["A"]}},
        "kl": {"kl": {f"{case.options.kl_weight:g}": tests["A"]}},
        "noise": {"noise, trained on it": noisy},
        "conditions": {"conditions, mixed": tests},
    }[case.study]
    is_usual = case.study == "sizes" and case.parts == PARTS
    if is_usual and "noise" in case.studies:
        trials["noise, unseen"] = noisy
    if is_usual and "conditions" in case.studies:
        trials["conditions, unseen"] = tests
    outcomes = [
        outcome
        for study, settings in trials.items()
        for setting, test in settings.items()
        for outcome in _tested(extractor, study, setting, test)
    ]
    if is_usual and "passes" in case.studies:
        outcomes += _by_passes(extractor, tests["A"].rows(slice(_PARTS_FOR_PASSES)))
    return outcomes


def _tested(extractor: Extractor, study: str, setting: str, test: Labelled) -> Iterator[Outcome]:
    found = extractor.predictor(test.transients)
    look, deviation = extractor.screen(test.transients), extractor.widening * found.deviation
    flagged = np.asarray(np.mean(extractor.doubts(test.transients, look, deviation) > 0))
    for calibrated in (False, True):
        scored = _scored(extractor, found, test, calibrated) | {"flagged": flagged}
        yield Outcome(study, setting, extractor.options.method, calibrated, scored)


def _by_passes(extractor: Extractor, test: Labelled) -> Iterator[Outcome]:
    from .network_training import NetworkPredictor

    predictor = extractor.predictor
    if isinstance(predictor, NetworkPredictor) and predictor.network.is_random:
        for passes, repeat in np.ndindex(len(PASSES), _REPEATS):
            found = predictor(test.transients, PASSES[passes], repeat)
            scored = _scored(extractor, found, test, calibrated=False) | {
                "flagged": np.array(np.nan)
            }
            yield Outcome("passes", str(PASSES[passes]), extractor.options.method, False, scored)


def _scored(
    extractor: Extractor, found: Prediction, test: Labelled, calibrated: bool
) -> dict[str, Floats]:
    # A plain ResNet has no spread until it is calibrated.
    raw = np.nan if extractor.options.method == "resnet" else 1.0
    widening, variance = extractor.widening if calibrated else raw, test.targets.var(axis=0)
    return scores(found.mean, widening * found.deviation, test.targets) | {
        "aleatoric": widening**2 * found.aleatoric.mean(axis=0) / variance,
        "epistemic": widening**2 * found.epistemic.mean(axis=0) / variance,
    }


def _under(model: PartModel, condition: str) -> PartModel:
    gas_factor = CONDITIONS[condition] * model.design.gas_factor
    return replace(model, design=model.design.model_copy(update={"gas_factor": gas_factor}))


def _with_noise(data: Labelled, size: Floats | float, rng: np.random.Generator) -> Labelled:
    return data._replace(transients=data.transients + size * rng.normal(size=data.transients.shape))
