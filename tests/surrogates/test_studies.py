from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from labctl.studies.design_goals import Goal, Goals
from labctl.studies.design_search import DesignSpace, pareto_front, refine
from labctl.studies.dies import chances_of_passing
from labctl.studies.examples import kirigami, kirigami_samples
from labctl.studies.process_variation import Process, normal_draws
from labctl.studies.yields import MonteCarlo, shapley_values
from labctl.surrogates.cross_validation import compare
from labctl.surrogates.models import NO_CALLBACKS
from labctl.surrogates.surrogate import make_family
from labctl.surrogates.training_data import TrainingRegion

TABLE = np.array([0.0, 10.0])


def test_desirability_is_the_weighted_geometric_mean():
    goals = Goals(
        [
            Goal.over(TABLE, "maximize", weight=2),
            Goal.over(TABLE, "minimize"),
            Goal.over(TABLE, "hit", target=2),
            Goal.over(TABLE, "limit", limits=(-np.inf, 5)),
        ]
    )
    y = np.array([[5, 1, 4, 5], [12, -1, 2, 0], [5, 1, 4, 5.1], [-1, 1, 4, 5]])
    assert goals.desirability(y) == pytest.approx([(0.5**2 * 0.9 * 0.75) ** 0.25, 1, 0, 0])


def test_the_search_has_a_slope_where_desirability_is_flat():
    goals = Goals([Goal.over(TABLE, "maximize", limits=(20, np.inf))])
    assert (np.diff(goals.search_objective(np.linspace(-50, 80, 100)[:, None])) > 0).all()


def test_a_hypercube_has_one_design_in_each_slice(rng):
    space = DesignSpace(np.array([1.0, -5, 7, 0]), np.array([3.0, 5, 7, 3]), np.arange(4) == 3)
    x = space.latin_hypercube(20, rng)
    assert sorted((x[:, 0] - 1) // 0.1) == sorted((x[:, 1] + 5) // 0.5) == list(range(20))
    assert set(x[:, 2]) == {7}
    assert np.bincount(x[:, 3].astype(int)).tolist() == [5] * 4


def test_the_local_search_reaches_a_kink_an_edge_and_a_whole_number(rng):
    space = DesignSpace(np.zeros(3), np.full(3, 9.0), np.arange(3) == 2)
    starts = space.at(rng.random((100, 3)))
    best = refine(
        lambda x: x[:, 1] - abs(x[:, 0] - np.pi) - (x[:, 2] - 4.3) ** 2, space, starts, rng
    )
    assert best == pytest.approx([np.pi, 9, 4], abs=1e-5)


def test_the_front_is_that_of_comparing_all_pairs(rng):
    scores = rng.random((400, 3))
    beaten = (scores[:, None] < scores).all(axis=2).any(axis=1)
    assert sorted(pareto_front(scores, rng)) == np.flatnonzero(~beaten).tolist()


def test_an_unseen_combination_is_outside_though_each_value_is_not(rng):
    x = rng.random((40, 1)) + 0.02 * rng.standard_normal((40, 2))
    asked = np.array([[0.5, 0.5], [0.2, 0.8], [1.3, 1.3]])
    assert TrainingRegion(x, [0, 0]).is_outside(asked).tolist() == [False, True, True]


def fitted(name, x, y, rng):
    return compare([make_family(name, rng)], [name], x, y, 0, rng, NO_CALLBACKS).distribution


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
        process, region = Process.measured(x, [0] * 4), TrainingRegion(x, [0] * 4)
        chances += [*chances_of_passing(carlo, process, dies, region).overall]
        passed += [*((tested > limits[:, 0]) & (tested < limits[:, 1])).all(axis=1)]
    gaps = np.bincount((10 * np.array(chances)).astype(int), np.subtract(chances, passed))
    assert np.abs(gaps).sum() / len(passed) < 0.05
    assert np.corrcoef(chances, passed)[0, 1] > 0.3
