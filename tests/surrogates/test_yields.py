from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from labctl.surrogates.comparison import cross_validate, draw_folds
from labctl.surrogates.families import family
from labctl.surrogates.forecaster import Forecaster
from labctl.surrogates.process import Process, normal_draws
from labctl.surrogates.shapley import shapley_values
from labctl.surrogates.space import Coverage
from labctl.surrogates.stand_ins import kirigami, kirigami_samples
from labctl.surrogates.yields import MonteCarlo


def fitted(name, x, y, rng):
    folds = draw_folds(x, y, rng)
    return Forecaster.of(cross_validate(family(name, np.asarray, rng), x, y, folds), x, y, folds)


def test_shapley_values_are_shaps(rng):
    shap = pytest.importorskip("shap")
    x, _ = kirigami_samples(8, rng)
    expected = shap.KernelExplainer(kirigami, x).shap_values(x, l1_reg=False, silent=True)
    assert shapley_values(kirigami, x, x, rng) == pytest.approx(expected, abs=1e-8)


def test_with_many_inputs_pairs_still_share_alike(rng):
    x, slopes = rng.standard_normal((5, 14)), np.arange(14.0)
    found = shapley_values(lambda x: x @ slopes + x[:, 0] * x[:, 1], x, np.zeros((1, 14)), rng)
    expected = x * slopes + (np.arange(14) < 2) * x[:, :1] * x[:, 1:2] / 2
    assert found[..., 0] == pytest.approx(expected)


def test_yields_and_tolerances_are_those_of_a_normal_sum(rng):
    x = rng.standard_normal((4000, 2))
    y = x @ [[1], [2]] + 0.3 * rng.standard_normal((4000, 1))
    carlo = MonteCarlo(fitted("linear", x, y, rng), np.array([[-2, 2]]), 2, 8192, seed=1)
    process = Process(np.zeros(2), np.array([0.5, 0.2]), np.eye(2), {}, {})
    spreads, rest = np.linspace(0, 2, 5), 0.4**2 + 0.3**2
    expected = 2 * norm.cdf(2 / np.sqrt(spreads**2 + rest)) - 1
    assert carlo.curve(process, 0, spreads) == pytest.approx(expected, abs=0.006)
    allowed = (2 / norm.ppf(0.95)) ** 2
    assert carlo.tolerance(process, 0, 0.5, 0.9) == pytest.approx(np.sqrt(allowed - rest), rel=0.02)
    factor = np.sqrt((allowed - 0.3**2) / (0.5**2 + 0.4**2))
    assert carlo.common_factor(process, 0.9) == pytest.approx(factor, rel=0.02)
    assert np.isnan(carlo.tolerance(replace(process, spread=np.ones(2)), 0, 1, 0.9))


def test_a_measured_dimension_tells_of_one_that_goes_with_it(rng):
    x = rng.multivariate_normal([10, 20], [[1, 1.6], [1.6, 4]], 5000)
    drawn = Process.measured(x, [0, 0]).complete(
        np.array([[11, np.nan]]), normal_draws(999, 2, rng)
    )
    assert (drawn[0, :, 1].mean(), drawn[0, :, 1].std()) == pytest.approx((21.6, 1.2), abs=0.06)


@pytest.mark.parametrize("lacking", [[], [3]])
def test_chances_from_22_samples_come_true(rng, lacking):
    limits, chances, passed = np.array([[0.4, 0.5], [28, 31]]), [], []
    for seed in range(20):
        (x, y), (dies, tested) = kirigami_samples(22, rng), kirigami_samples(400, rng)
        dies[:, lacking] = np.nan
        carlo = MonteCarlo(fitted("power-law", x, y, rng), limits, 4, 128, seed)
        chances += [
            *carlo.chances(Process.measured(x, [0] * 4), dies, Coverage(x, [0] * 4)).overall
        ]
        passed += [*((tested > limits[:, 0]) & (tested < limits[:, 1])).all(axis=1)]
    gaps = np.bincount((10 * np.array(chances)).astype(int), np.subtract(chances, passed))
    assert np.abs(gaps).sum() / len(passed) < 0.05
    assert np.corrcoef(chances, passed)[0, 1] > 0.3
