import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge, RidgeCV

from labctl.reservoir import Layout, OnlineRidge, States, Task, cross_validate, fit_ridge
from labctl.reservoir import task as tasks
from labctl.reservoir.lapack_without_gil import products, tridiagonal
from labctl.reservoir.scoring import probabilities


def classes(samples, features, separation=0.6):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.arange(samples) % 4)
    centres = separation * rng.normal(size=(4, features))
    return (3 + centres[labels] + rng.normal(size=(samples, features))).astype("f4"), labels


def labelled(labels):
    return Task(Layout("sequences", (0, 1)), [], labels, "accuracy", list("abcd"))


def score(features, task, folds=10):
    (states := States()).add(features)
    return cross_validate(states, task, task.folds(folds))[0]


@pytest.mark.parametrize("shape", [(400, 30), (40, 90), (60, 50)])
def test_ridge_and_its_penalty_agree_with_scikit_learn(shape):
    x, labels = classes(*shape)
    x, targets = x.astype(float), np.eye(4)[labels]
    ours = fit_ridge(x, targets)
    theirs = RidgeCV(alphas=[ours.penalty]).fit(x, targets)
    np.testing.assert_allclose(ours.scores(x + 1), theirs.predict(x + 1), atol=1e-8)
    left_out_in_turn = RidgeCV(alphas=np.logspace(-3, 5, 50)).fit(x, targets)
    assert theirs.best_score_ == pytest.approx(left_out_in_turn.best_score_, rel=0.03)


def test_a_faint_feature_beside_a_strong_one_is_not_lost_to_rounding():
    rng = np.random.default_rng(1)
    y, strong = rng.normal(size=(2, 80, 1))
    x = strong * rng.normal(size=100) + 3e-4 * y * rng.normal(size=100)
    assert np.std(fit_ridge(x[:60], y[:60]).scores(x[60:]) - y[60:]) < 0.05


def test_online_ridge_equals_ridge_on_all_it_has_seen():
    x, labels = classes(80, 30)
    x, targets, online = x.astype(float), np.eye(4)[labels], OnlineRidge(30, 4, penalty=5.0)
    for row, target in zip(x[:-1], targets, strict=False):
        online.learn(row, target)
    expected = Ridge(alpha=5.0).fit(x[:-1], targets[:-1]).predict(x[-1:])[0]
    np.testing.assert_allclose(online.scores(x[-1]), expected, atol=1e-4)


def test_folds_hold_every_class_equally_and_spare_the_tuning_rows():
    task, counts = labelled(classes(200, 1)[1]), np.zeros((10, 4))
    np.add.at(counts, (task.folds(10), task.targets), 1)
    assert (counts == 5).all()
    assert np.flatnonzero(task.folds(10, np.arange(200) < 66) < 0).tolist() == list(range(66))


@pytest.mark.parametrize("features", [500, 100])
def test_features_that_say_nothing_score_at_chance(features):
    x, labels = classes(200, features, separation=0)
    assert score(x, labelled(labels)).value < 0.35
    assert score(np.ones((200, features)), labelled(labels)).value == 0.25
    assert score(classes(200, features)[0], labelled(labels)).value > 0.95


def test_confidence_is_calibrated():
    x, labels = classes(6000, 10, separation=0.4)
    sharpness = score(x[:3000], labelled(labels[:3000])).sharpness
    readout = fit_ridge(x[:3000], np.eye(4)[labels[:3000]])
    probability = probabilities(readout.scores(x[3000:]), sharpness)
    for part in np.split(np.argsort(probability.max(axis=1)), 3):
        right = np.mean(probability[part].argmax(axis=1) == labels[3000:][part])
        assert probability[part].max(axis=1).mean() == pytest.approx(right, abs=0.04)


def test_a_series_never_learns_from_its_future():
    x = np.random.default_rng(2).uniform(size=(1000, 1))
    changed = np.where(np.arange(1000)[:, None] < 900, x, -5 * x)
    found = score(x, tasks.series_task(x, changed, "nmse", washout=0), folds=5)
    assert found.rows.tolist() == list(range(500, 1000))
    np.testing.assert_allclose(found.outputs, x[500:], atol=1e-4)


def test_a_forecast_is_trained_only_on_targets_that_were_known():
    task = replace(
        tasks.series_task(np.zeros((100, 1)), np.zeros((100, 1)), "nmse", washout=0), horizon=7
    )
    assert task.trained_for(task.folds(5), 1).sum() == 60 - 7


def test_narma_has_the_published_linear_error():
    """Regression on the last 40 inputs leaves 0.14 of the variance."""
    task = tasks.narma10(20_000, np.random.default_rng(3))
    inputs = np.concatenate([tasks.delayed(piece, 40)[50:] for piece in task.samples])
    assert score(inputs, task).value == pytest.approx(0.145, abs=0.02)


def test_a_delay_line_has_the_capacity_of_its_length():
    task = tasks.memory(4000, np.random.default_rng(4))
    inputs = np.concatenate([tasks.delayed(piece, 8)[50:] for piece in task.samples])
    assert score(inputs, task).value == pytest.approx(7, abs=0.05)


def test_memory_does_not_grow_with_the_features_of_more_samples():
    def peak(thousands):
        x, labels = classes(1000, 300)
        tracemalloc.start()
        states, task = States(), labelled(np.tile(labels, thousands))
        for _ in range(thousands):
            states.add(x)
        cross_validate(states, task, task.folds(3))
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(80) - peak(20) < 0.15 * 60_000 * 300 * 4


def test_the_lapack_calls_agree_with_numpy_and_report_a_refusal():
    x = np.random.default_rng(0).normal(size=(50, 20))
    for layout in (x, np.asfortranarray(x), x.astype("f4"), x[:, ::2]):
        assert products(layout) == pytest.approx(layout.T @ layout, abs=1e-4)
    _, diagonal, off_diagonal, _ = tridiagonal(x.T @ x)
    form = np.diag(diagonal) + np.diag(off_diagonal, -1)
    assert np.linalg.eigvalsh(form) == pytest.approx(np.linalg.eigvalsh(x.T @ x))
    with pytest.raises(np.linalg.LinAlgError, match="argument 4"):
        tridiagonal(np.empty((0, 0)))
