"""The yield studies on the synthetic kirigami: 20 draws of 22 samples, scored on fresh parts."""

import time
import warnings
from collections import defaultdict
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import shap
from sklearn.neural_network import MLPRegressor

from labctl.core.threads import one_thread
from labctl.fitting.tensile import fit_tensile
from labctl.studies.dies import chances_of_passing
from labctl.studies.examples import (
    KIRIGAMI_NOMINAL,
    KIRIGAMI_SPREAD,
    kirigami_samples,
    tensile_curve,
)
from labctl.studies.process_variation import Process
from labctl.studies.yields import MonteCarlo, shapley_values
from labctl.surrogates.cross_validation import accuracy, choose, compare, cross_validate, draw_folds
from labctl.surrogates.models import NO_CALLBACKS
from labctl.surrogates.surrogate import make_family
from labctl.surrogates.training_data import TrainingRegion
from labctl.surrogates.transforms import Encoding, Scaling

from .measuring import median_times, report

DRAWS = range(1, 21)
LIMITS = np.array([[0.4, 0.5], [28, 31]])
MODELS = ("power-law", "linear", "gaussian-process", "mlp", "catboost")
UNMEASURED = {"none": [], "lambda": [3], "w and lambda": [2, 3], "lambda, of known spread": [3]}
RATIOS = Encoding([0] * 4, ["l/s", "w", "lambda/s"], {"l": 0, "s": 1, "w": 2, "lambda": 3})


def one_draw(seed, found):
    rng = np.random.default_rng(seed)
    (x, y), (fresh, tested) = kirigami_samples(22, rng), kirigami_samples(2000, rng)
    encodings = (Encoding(), RATIOS)
    families = [replace(make_family(name, rng), encode=e) for name, e in product(MODELS, encodings)]
    compared = compare(families, MODELS, x, y, 1, rng, NO_CALLBACKS)
    for n, (column, scores) in enumerate(zip(y.T, compared.scores, strict=True)):
        for score in scores:
            found[score.family.label].append(accuracy(score.predict(fresh), tested[:, n]))
        found["default"].append(accuracy(compared.chosen[n].predict(fresh), tested[:, n]))
        found["claimed"].append(accuracy(compared.held_out[n], column))
        searched = [score for score in scores if score.setting]
        papers = max(searched, key=lambda score: accuracy(score.optimistic, column))
        found["flattered"].append(accuracy(papers.optimistic, column))
        found["nested"].append(accuracy(choose(searched, column, compared.folds, 0)[1], column))
        found["true"].append(accuracy(papers.predict(fresh), tested[:, n]))
    carlo = MonteCarlo(compared.distribution, LIMITS, 4, 1000, seed)
    known = Process(KIRIGAMI_NOMINAL, KIRIGAMI_SPREAD * KIRIGAMI_NOMINAL, np.eye(4), {}, {})
    for name, lacking in UNMEASURED.items():
        process = known if "known" in name else Process.measured(x, [0] * 4)
        dies = np.where(np.isin(range(4), lacking), np.nan, fresh)
        found[name].append(
            chances_of_passing(carlo, process, dies, TrainingRegion(x, [0] * 4)).overall
        )
    found["passed"].append(((tested >= LIMITS[:, 0]) & (tested <= LIMITS[:, 1])).all(axis=1))
    return x, y


def calibration(chances, passed):
    """The mean and the largest gap between chance and outcome, in bins of 10 points."""
    bins = np.minimum(10 * chances, 9).astype(int)
    counts, gaps = np.bincount(bins), np.abs(np.bincount(bins, chances - passed))
    return gaps.sum() / counts.sum(), (gaps / counts.clip(1))[counts >= 200].max()


def speeds(x, y):
    windows = dict(enumerate(zip(x.min(axis=0), x.max(axis=0), strict=True)))
    process = Process(x.mean(axis=0), x.std(axis=0), np.eye(4), windows, {})
    rng = np.random.default_rng(1)
    for name in ("catboost", "mlp", "gaussian-process", "power-law"):
        fitted = compare([make_family(name, rng)], [name], x, y, 0, rng, NO_CALLBACKS).distribution

        def papers(fitted=fitted):
            carlo = MonteCarlo(fitted, LIMITS, 4, 1000, 1)
            return [
                carlo.curve(process, n, np.linspace(0, x[:, n].std() / 2, 100)) for n in range(4)
            ]

        taken = median_times({"": papers}, 3)[""]
        report(f"The paper's 400,000 parts: {name}", f"{taken:.2f} s", "2 s", taken < 2)
    predict = fitted.median
    jobs = {
        "labctl": lambda: shapley_values(predict, x, x, rng),
        "shap": lambda: shap.ExactExplainer(predict, x)(x, silent=True).values,
    }
    times, gap = median_times(jobs, 5), np.abs(jobs["labctl"]() - jobs["shap"]()).max()
    ratio = times["shap"] / times["labctl"]
    found = f"{ratio:.0f} times as fast, within {gap:.0e}"
    report("Shapley values against shap", found, "2 times", ratio > 2 and gap < 1e-9)


def against_scikit_learn(x, y):
    """Both train the MLPs of one nested grid search: 8 settings, 16 sets of rows, 2 responses."""
    warnings.filterwarnings("ignore", module="sklearn")
    rng, z, targets = np.random.default_rng(1), Scaling.fit(x)(x), (y - y.mean(0)) / y.std(0)
    folds, start = draw_folds(x, y, rng), time.process_time()
    cross_validate(make_family("mlp", rng), x, y, folds)
    ours, start = time.process_time() - start, time.process_time()
    sets = [~np.isin(folds, out) for count in range(3) for out in combinations(range(5), count)]
    settings = {"activation": "tanh", "max_iter": 300, "n_iter_no_change": 300}
    for layers, width, rate, rows, target in product(
        (1, 2), (8, 32), (0.003, 0.02), sets, targets.T
    ):
        peer = MLPRegressor(
            hidden_layer_sizes=[width] * layers, learning_rate_init=rate, **settings
        )
        peer.fit(z[rows], target[rows])
    ratio = (time.process_time() - start) / ours
    report(
        "The MLPs' grid against scikit-learn", f"{ratio:.0f} times as fast", "2 times", ratio > 2
    )


def tensile():
    rng, errors = np.random.default_rng(1), []
    for modulus, limit in kirigami_samples(200, rng)[1] / [1, 100]:
        fit = fit_tensile(*tensile_curve(modulus, limit, rng), 0.002, rng)
        # Past its knee, the curve leaves the line by 0.75 of any further strain.
        errors.append([fit.modulus / modulus - 1, fit.elastic_limit / (limit + 0.002 / 0.75) - 1])
    modulus, limit = np.sqrt(np.mean(np.square(errors), axis=0))
    report("fit-tensile, 200 curves: rms error", f"modulus {modulus:.2%}, limit {limit:.2%}")


def main(options):
    found = defaultdict(list)
    with one_thread(with_torch=True):
        for seed in DRAWS:
            last = one_draw(seed, found)
        mean = {name: np.mean(values) for name, values in found.items()}
        for name in MODELS:
            report(
                f"Accuracy: {name}",
                f"{mean[name]:.2%}; on ratios {mean[name + ' on features']:.2%}",
            )
        best = max(mean[name + suffix] for name in MODELS for suffix in ("", " on features"))
        own = f"{mean['default']:.2%}; its own estimate {mean['claimed']:.2%}"
        report("Accuracy: the default", own, "the best's", mean["default"] > best - 0.001)
        flattery = f"{mean['flattered']:.2%}; nested {mean['nested']:.2%}, true {mean['true']:.2%}"
        report("MLP or CatBoost, chosen on its test folds", flattery)
        for name in UNMEASURED:
            usual, worst = calibration(np.ravel(found[name]), np.ravel(found["passed"]))
            each = np.mean(
                [calibration(*pair)[0] for pair in zip(found[name], found["passed"], strict=True)]
            )
            gaps = (
                f"{100 * usual:.1f} points; worst bin {100 * worst:.1f}; in a draw {100 * each:.1f}"
            )
            report(f"Calibration, unmeasured: {name}", gaps, "5 points", usual < 0.05)
        speeds(*last)
        against_scikit_learn(*last)
        tensile()
