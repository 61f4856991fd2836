"""The yield studies on the synthetic kirigami: 20 draws of 22 samples, scored on fresh parts."""

from collections import defaultdict

import numpy as np
import shap

from labctl.core.threads import one_thread
from labctl.surrogates import comparison
from labctl.surrogates.comparison import accuracy
from labctl.surrogates.families import family
from labctl.surrogates.forecaster import Forecaster
from labctl.surrogates.process import Process
from labctl.surrogates.shapley import shapley_values
from labctl.surrogates.space import Coverage
from labctl.surrogates.stand_ins import (
    KIRIGAMI_NOMINAL,
    KIRIGAMI_SPREAD,
    kirigami_samples,
    tensile_curve,
)
from labctl.surrogates.tensile import fit_tensile
from labctl.surrogates.yields import MonteCarlo

from .measuring import median_times, report

DRAWS = range(1, 21)
LIMITS = np.array([[0.4, 0.5], [28, 31]])
MODELS = ("power-law", "linear", "gaussian-process", "mlp", "catboost")
UNMEASURED = {"none": [], "lambda": [3], "w and lambda": [2, 3], "lambda, of known spread": [3]}


def ratios(x):
    return np.column_stack([x[:, 0] / x[:, 1], x[:, 2], x[:, 3] / x[:, 1]])


def one_draw(seed, found):
    rng = np.random.default_rng(seed)
    (x, y), (fresh, tested) = kirigami_samples(22, rng), kirigami_samples(2000, rng)
    folds = comparison.draw_folds(x, y, rng)
    scores = {
        name + suffix: comparison.cross_validate(family(name, encode, rng), x, y, folds)
        for name in MODELS
        for suffix, encode in (("", np.asarray), (" on ratios", ratios))
    }
    chosen = []
    for n, column in enumerate(y.T):
        for name, own in scores.items():
            found[name].append(accuracy(own[n].predict(fresh), tested[:, n]))
        best, held_out = comparison.choose([own[n] for own in scores.values()], column, folds, 1)
        chosen.append(best)
        found["default"].append(accuracy(best.predict(fresh), tested[:, n]))
        found["claimed"].append(accuracy(held_out, column))
        searched = [own[n] for own in scores.values() if own[n].setting]
        papers = max(searched, key=lambda score: accuracy(score.flattered, column))
        found["flattered"].append(accuracy(papers.flattered, column))
        found["nested"].append(accuracy(comparison.choose(searched, column, folds, 0)[1], column))
        found["true"].append(accuracy(papers.predict(fresh), tested[:, n]))
    carlo = MonteCarlo(Forecaster.of(chosen, x, y, folds), LIMITS, 4, 1000, seed)
    known = Process(KIRIGAMI_NOMINAL, KIRIGAMI_SPREAD * KIRIGAMI_NOMINAL, np.eye(4), {}, {})
    for name, lacking in UNMEASURED.items():
        process = known if "known" in name else Process.measured(x, [0] * 4)
        dies = np.where(np.isin(range(4), lacking), np.nan, fresh)
        found[name].append(carlo.chances(process, dies, Coverage(x, [0] * 4)).overall)
    found["passed"].append(((tested >= LIMITS[:, 0]) & (tested <= LIMITS[:, 1])).all(axis=1))
    return x, y, folds, scores


def calibration(chances, passed):
    """The mean and the largest gap between chance and outcome, in bins of 10 points."""
    bins = np.minimum(10 * chances, 9).astype(int)
    counts, gaps = np.bincount(bins), np.abs(np.bincount(bins, chances - passed))
    return gaps.sum() / counts.sum(), (gaps / counts.clip(1))[counts >= 200].max()


def speeds(x, y, folds, scores):
    windows = dict(enumerate(zip(x.min(axis=0), x.max(axis=0), strict=True)))
    process = Process(x.mean(axis=0), x.std(axis=0), np.eye(4), windows, {})
    rng = np.random.default_rng(1)
    for name in ("power-law", "gaussian-process", "mlp", "catboost"):
        forecaster = Forecaster.of(scores[name], x, y, folds)

        def papers(forecaster=forecaster):
            carlo = MonteCarlo(forecaster, LIMITS, 4, 1000, 1)
            return [
                carlo.curve(process, n, np.linspace(0, x[:, n].std() / 2, 100)) for n in range(4)
            ]

        taken = median_times({"": papers}, 3)[""]
        report(f"The paper's 400,000 parts: {name}", f"{taken:.2f} s", "2 s", taken < 2)
    predict = Forecaster.of(scores["power-law"], x, y, folds).predict
    jobs = {
        "labctl": lambda: shapley_values(predict, x, x, rng),
        "shap": lambda: shap.ExactExplainer(predict, x)(x, silent=True).values,
    }
    times, gap = median_times(jobs, 5), np.abs(jobs["labctl"]() - jobs["shap"]()).max()
    ratio = times["shap"] / times["labctl"]
    found = f"{ratio:.0f} times as fast, within {gap:.0e}"
    report("Shapley values against shap", found, "2 times", ratio > 2 and gap < 1e-9)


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
                f"Accuracy: {name}", f"{mean[name]:.2%}; on ratios {mean[name + ' on ratios']:.2%}"
            )
        best = max(mean[name] for name in last[3])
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
        tensile()
