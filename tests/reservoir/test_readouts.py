import numpy as np
import pytest
from sklearn.linear_model import Ridge, RidgeCV

from labctl.reservoir import OnlineRidge, cross_validate
from labctl.reservoir.ridge import fit_ridge, stratified_folds


def classes(samples, features, separation=0.6):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.arange(samples) % 4)
    centres = separation * rng.normal(size=(4, features))
    return 3 + centres[labels] + rng.normal(size=(samples, features)), labels


@pytest.mark.parametrize("shape", [(200, 30), (40, 90)])
def test_ridge_and_its_penalty_agree_with_scikit_learn(shape):
    x, labels = classes(*shape)
    targets = np.eye(4)[labels]
    ours = fit_ridge(x, targets)
    theirs = RidgeCV(alphas=ours.penalty * 10 ** np.linspace(-1, 1, 9)).fit(x, targets)
    assert theirs.alpha_ == pytest.approx(ours.penalty)
    np.testing.assert_allclose(ours.scores(x + 1), theirs.predict(x + 1), atol=1e-8)


def test_online_ridge_equals_ridge_on_all_it_has_seen():
    x, labels = classes(80, 30)
    targets, online = np.eye(4)[labels], OnlineRidge(30, 4, penalty=5.0)
    for row, target in zip(x[:-1], targets, strict=False):
        online.learn(row, target)
    expected = Ridge(alpha=5.0).fit(x[:-1], targets[:-1]).predict(x[-1:])[0]
    np.testing.assert_allclose(online.scores(x[-1]), expected, atol=1e-4)


def test_folds_hold_every_class_equally():
    _, labels = classes(200, 1)
    counts = np.zeros((10, 4))
    np.add.at(counts, (stratified_folds(labels, 10), labels), 1)
    assert (counts == 5).all()


def test_features_that_say_nothing_score_at_chance():
    assert cross_validate(*classes(200, 500, separation=0)).accuracy < 0.35
    assert cross_validate(np.ones((200, 5)), classes(200, 1)[1]).accuracy == 0.25
    assert cross_validate(*classes(200, 500)).accuracy > 0.95
