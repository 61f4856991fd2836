import numpy as np
import pytest

from labctl.surrogates.desirability import Goal, Goals
from labctl.surrogates.search import pareto_front, refine
from labctl.surrogates.space import Coverage, Space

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
    assert (np.diff(goals.guide(np.linspace(-50, 80, 100)[:, None])) > 0).all()


def test_a_hypercube_has_one_design_in_each_slice(rng):
    space = Space(np.array([1.0, -5, 7, 0]), np.array([3.0, 5, 7, 3]), np.arange(4) == 3)
    x = space.latin_hypercube(20, rng)
    assert sorted((x[:, 0] - 1) // 0.1) == sorted((x[:, 1] + 5) // 0.5) == list(range(20))
    assert set(x[:, 2]) == {7}
    assert np.bincount(x[:, 3].astype(int)).tolist() == [5] * 4


def test_the_local_search_reaches_a_kink_an_edge_and_a_whole_number(rng):
    space = Space(np.zeros(3), np.full(3, 9.0), np.arange(3) == 2)
    starts = space.at(rng.random((100, 3)))
    best = refine(
        lambda x: x[:, 1] - abs(x[:, 0] - np.pi) - (x[:, 2] - 4.3) ** 2, space, starts, rng
    )
    assert best == pytest.approx([np.pi, 9, 4], abs=1e-5)


def test_the_front_is_that_of_comparing_all_pairs(rng):
    merits = rng.random((400, 3))
    beaten = (merits[:, None] < merits).all(axis=2).any(axis=1)
    assert sorted(pareto_front(merits, rng)) == np.flatnonzero(~beaten).tolist()


def test_an_unseen_combination_is_outside_though_each_value_is_not(rng):
    x = rng.random((40, 1)) + 0.02 * rng.standard_normal((40, 2))
    asked = np.array([[0.5, 0.5], [0.2, 0.8], [1.3, 1.3]])
    assert Coverage(x, [0, 0]).is_outside(asked).tolist() == [False, True, True]
