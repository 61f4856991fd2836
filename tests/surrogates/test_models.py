import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, PredefinedSplit

from labctl.studies import examples
from labctl.surrogates import gaussian_process as gp
from labctl.surrogates.cross_validation import accuracy, cross_validate, draw_folds
from labctl.surrogates.models import NO_CALLBACKS, Family, Linear, one_by_one
from labctl.surrogates.networks import fit_deep_network
from labctl.surrogates.surrogate import make_family


def test_the_example_devices_give_the_printed_design_and_the_middle_of_the_limits():
    design = np.array([[153.6, 403.6, 500, 6.26, 25, 300, 760, 0.5]])
    printed = [3036.4, 0.903, 6.76, 676.2, 0.81]
    assert examples.accelerometer(design)[0] == pytest.approx(printed, rel=0.007)
    nominal = examples.kirigami(examples.KIRIGAMI_NOMINAL[None])[0]
    assert nominal == pytest.approx([0.45, 29.5], rel=0.015)


def test_a_power_law_has_the_textbook_interval(rng):
    x = rng.uniform(1, 9, (15, 1))
    y = -3 * x[:, 0] ** 2.5 * rng.lognormal(0, 0.1, 15)
    law, line = Linear.fit(x, y, logs=True), stats.linregress(np.log(x[:, 0]), np.log(-y))
    assert law.predict(np.array([[20.0]])) == pytest.approx(
        -np.exp(line.intercept) * 20**line.slope
    )
    # At x = 1 the line's own error is that of its intercept.
    noise = line.stderr * np.log(x).std() * np.sqrt(15)
    assert law.error_scale(np.ones((1, 1))) == pytest.approx(np.hypot(noise, line.intercept_stderr))
    assert law.degrees_of_freedom() == 13


@pytest.mark.parametrize(("shape", "nu"), [("squared-exponential", np.inf), ("matern", 2.5)])
def test_the_likelihood_is_scikit_learns_and_its_gradient_is_right(rng, shape, nu):
    x, y = rng.uniform(-1, 1, (30, 2)), rng.standard_normal(30)
    logs = np.log([0.7, 2, 1.5, 0.3, 0.1])
    kernel = 1.5 * kernels.Matern([0.7, 2], nu=nu) + 0.3 * kernels.DotProduct(0) + 1
    peer = GaussianProcessRegressor(kernel, alpha=0.1, optimizer=None)
    with np.errstate(divide="ignore"):
        expected = -peer.fit(x, y).log_marginal_likelihood_value_ - 15 * np.log(2 * np.pi)
    cost, gradient = gp.Kernel(shape, logs).cost(x, y)
    assert cost == pytest.approx(expected)
    by_steps = optimize.approx_fprime(logs, lambda at: gp.Kernel(shape, at).cost(x, y)[0], 1e-7)
    assert gradient == pytest.approx(by_steps, rel=1e-3)


@pytest.mark.parametrize(
    "truth",
    [
        lambda a, b: 1e-18 * np.exp(14 * a + np.sin(4 * b)),
        lambda a, b: -np.exp(9 * a * b + 3 * b),
        lambda a, b: 5 + np.sin(5 * a) * b,
    ],
)
def test_a_gaussian_process_is_as_good_on_small_values_as_on_large(rng, truth):
    x, fresh = rng.random((50, 2)), rng.uniform(0.05, 0.95, (300, 2))
    predicted = gp.GaussianProcess.fit(x, truth(*x.T)).predict(fresh)
    assert np.abs(predicted / truth(*fresh.T) - 1).max() < 0.02


def test_it_has_under_half_the_error_of_the_papers_network(rng):
    low, high = examples.ACCELEROMETER_LOW, examples.ACCELEROMETER_HIGH
    x, fresh = rng.uniform(low, high, (80, 8)), rng.uniform(low, high, (500, 8))
    y, truth = examples.accelerometer(x), examples.accelerometer(fresh)
    outputs = [each.predict(fresh) for each in fit_deep_network(x, y, 300, rng, NO_CALLBACKS)]
    network = np.abs(np.transpose(outputs) - truth).mean(axis=0)
    ours = np.column_stack([gp.GaussianProcess.fit(x, column).predict(fresh) for column in y.T])
    assert (network < 0.3 * truth.std(axis=0)).all()
    assert (np.abs(ours - truth).mean(axis=0) < network / 2).all()


def test_the_nested_search_is_scikit_learns(rng):
    x, penalties = rng.standard_normal((25, 8)), [0.1, 3, 10, 30, 300]
    y = x[:, :1] + 1.5 * rng.standard_normal((25, 1))
    fit = one_by_one(lambda x, y: [Ridge(each).fit(x, y) for each in penalties])
    folds = draw_folds(x, y, rng)
    (score,) = cross_validate(Family("", fit, list(map(str, penalties))), x, y, folds)
    chosen = set()
    for fold in range(5):
        rest = folds != fold
        inner = PredefinedSplit(folds[rest])
        search = GridSearchCV(
            Ridge(), {"alpha": penalties}, scoring="neg_mean_absolute_error", cv=inner
        )
        assert score.held_out[~rest] == pytest.approx(
            search.fit(x[rest], y[rest, 0]).predict(x[~rest])
        )
        chosen.add(search.best_params_["alpha"])
    assert len(chosen) > 1
    assert np.abs(score.optimistic - y[:, 0]).mean() < np.abs(score.held_out - y[:, 0]).mean()


def test_repeats_of_a_design_share_a_fold(rng):
    x = np.repeat(rng.random((12, 2)), 3, axis=0)
    folds = draw_folds(x, rng.random((36, 1)), rng).reshape(12, 3)
    assert (folds == folds[:, :1]).all()
    assert set(folds[:, 0]) == set(range(5))


@pytest.mark.parametrize(("name", "least"), [("mlp", 0.96), ("catboost", 0.92)])
def test_the_searched_models_learn_the_kirigami(rng, name, least):
    pytest.importorskip("catboost" if name == "catboost" else "torch")
    (x, y), (fresh, tested) = (examples.kirigami_samples(count, rng) for count in (22, 500))
    # A response may be tiny in its unit, and may have a gap.
    y = 1e-15 * y[:, 1:]
    y[0] = np.nan
    (score,) = cross_validate(make_family(name, rng), x, y, draw_folds(x, y, rng))
    constant = accuracy(np.full(500, np.nanmean(y)), 1e-15 * tested[:, 1])
    assert accuracy(score.predict(fresh), 1e-15 * tested[:, 1]) > max(least, constant + 0.01)
