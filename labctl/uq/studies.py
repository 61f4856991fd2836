"""The studies of "Towards Reliable Parameter Extraction in MEMS Final Module Testing Using
Bayesian Inference". A case is one training, with all the tests that are made of it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from labctl.core.arrays import Floats

from .device_model import DeviceModel, draw_parts
from .estimators import Labelled, Options, Prediction
from .metrics import radar_area, scores
from .training import Trainer
from .verdicts import CalibratedEstimator

PARTS, SIZES = 200, (100, 200, 400)
# The noise levels are shares of the mean transient's peak.
NOISES = (0.0, 0.01, 0.025, 0.05)
KL_WEIGHTS = (1e-5, 1e-3, 0.1, 1.0)
PASSES, _REPEATS = (2, 5, 10, 20, 50, 100, 200), 10
_PARTS_FOR_PASSES = 50


@dataclass(frozen=True)
class Case:
    study: str
    """The study that it is trained for: `sizes`, `noise`, `conditions` or `kl`."""
    conditions: Mapping[str, DeviceModel]
    """The device under each condition. The first is the usual one."""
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
    """Each score has a value for each target. The two variances are shares of the target's own."""


Means = dict[tuple[str, str, bool], dict[str, dict[str, float]]]
"""The mean of each score: by study, method and calibration, and then by setting."""


def cases(
    conditions: Mapping[str, DeviceModel], given: Options, tested: int, studies: Sequence[str]
) -> Iterator[Case]:
    usual, method = Case("sizes", conditions, given, tested, studies), given.method
    yield from (replace(usual, parts=n) for n in (SIZES if "sizes" in studies else [PARTS]))
    yield from (replace(usual, study=name) for name in ("noise", "conditions") if name in studies)
    for weight in KL_WEIGHTS if "kl" in studies and "bnn" in method else ():
        yield replace(usual, study="kl", options=given.model_copy(update={"kl_weight": weight}))


def run_case(case: Case) -> list[Outcome]:
    """All cases with one seed are tested on the same parts."""
    models, rng = list(case.conditions.values()), np.random.default_rng([case.options.seed, 0])
    tests = {name: draw_parts(model, case.tested, rng) for name, model in case.conditions.items()}
    usual = next(iter(tests.values()))
    peak = np.abs(usual.transients.mean(axis=0)).max()
    noisy = {f"{level:g}": _with_noise(usual, level * peak, rng) for level in NOISES}
    data = draw_parts(models[0], case.parts, rng)
    if case.study == "noise":
        data = _with_noise(data, peak * np.resize(NOISES, (case.parts, 1)), rng)
    elif case.study == "conditions":
        lots = [draw_parts(model, -(-case.parts // len(models)), rng) for model in models]
        data = Labelled(*map(np.concatenate, zip(*lots, strict=True)))
    trained = Trainer(case.options).on_labelled(data).calibrated
    trials = {
        "sizes": {"sizes": {str(case.parts): usual}},
        "kl": {"kl": {f"{case.options.kl_weight:g}": usual}},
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
        for outcome in _tested(trained, study, setting, test)
    ]
    if is_usual and "passes" in case.studies:
        outcomes += _by_passes(trained, usual.rows(slice(_PARTS_FOR_PASSES)))
    return outcomes


def mean_scores(outcomes: Sequence[Outcome]) -> Means:
    groups, means = defaultdict(list), Means()
    for each in outcomes:
        groups[each.study, each.method, each.calibrated, each.setting].append(each.scores)
    for (study, method, calibrated, setting), group in groups.items():
        means.setdefault((study, method, calibrated), {})[setting] = {
            name: float(np.mean([each[name] for each in group])) for name in group[0]
        }
    return means


def compare_methods(means: Means, methods: Sequence[str]) -> dict[str, Any]:
    """Return each method's scores with the usual number of parts, and the methods' ranking."""
    found: dict[str, Any] = {}
    for prefix, calibrated in (("", True), ("raw_", False)):
        usual = {method: means["sizes", method, calibrated][str(PARTS)] for method in methods}
        found["nrmse"] = {method: each["nrmse"] for method, each in usual.items()}
        found[f"{prefix}coverage"] = {method: each["cicp"] for method, each in usual.items()}
        found[f"{prefix}radar_area"] = {
            method: radar_area(each["nrmse"], each["nmciw"], each["cicp"])
            for method, each in usual.items()
        }
    return found | {"ranking": sorted(methods, key=found["radar_area"].__getitem__)}


def _tested(
    trained: CalibratedEstimator, study: str, setting: str, test: Labelled
) -> Iterator[Outcome]:
    found = trained.estimator(test.transients)
    outliers, deviation = trained.detector(test.transients), trained.calibration * found.deviation
    flagged = np.asarray(np.mean(trained.reasons(test.transients, outliers, deviation) > 0))
    for calibrated in (False, True):
        scored = _scored(trained, found, test, calibrated) | {"flagged": flagged}
        yield Outcome(study, setting, trained.options.method, calibrated, scored)


def _by_passes(trained: CalibratedEstimator, test: Labelled) -> Iterator[Outcome]:
    from .network_training import NetworkPredictor

    predictor = trained.estimator
    if isinstance(predictor, NetworkPredictor) and predictor.network.is_random:
        for passes, repeat in np.ndindex(len(PASSES), _REPEATS):
            found = predictor(test.transients, PASSES[passes], repeat)
            scored = _scored(trained, found, test, calibrated=False) | {"flagged": np.array(np.nan)}
            yield Outcome("passes", str(PASSES[passes]), trained.options.method, False, scored)


def _scored(
    trained: CalibratedEstimator, found: Prediction, test: Labelled, calibrated: bool
) -> dict[str, Floats]:
    # A plain ResNet has no spread until it is calibrated.
    raw = np.nan if trained.options.method == "resnet" else 1.0
    factors, variance = trained.calibration if calibrated else raw, test.targets.var(axis=0)
    return scores(found.mean, factors * found.deviation, test.targets) | {
        "aleatoric": factors**2 * found.aleatoric.mean(axis=0) / variance,
        "epistemic": factors**2 * found.epistemic.mean(axis=0) / variance,
    }


def _with_noise(data: Labelled, size: Floats | float, rng: np.random.Generator) -> Labelled:
    return data._replace(transients=data.transients + size * rng.normal(size=data.transients.shape))
