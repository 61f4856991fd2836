"""On a linear Gaussian problem, whose posterior has a closed form, and on the device model."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn import metrics as peer

from labctl.devices.accelerometer.model import Accelerometer, Parts, ReleaseTest
from labctl.devices.accelerometer.release_test import ReleaseModel
from labctl.uq import NETWORKS, Extractor, Labelled, method_names
from labctl.uq.device_model import draw_parts, fit_parts, prior, simulate
from labctl.uq.metrics import coverage, nrmse, radar_area, scores
from labctl.uq.readout_calibration import fit_bench

# The fit leaves out a few good parts that look odd, and the models here have exact benches.
pytestmark = pytest.mark.filterwarnings("ignore:(Left out|The intervals are for an exactly)")

TIME = np.linspace(0, 1, 64)
MIXING = 2 * np.array([np.cos(3 * TIME), np.sin(7 * TIME)])
NOISE = 0.5
MODEL = ReleaseModel(Accelerometer(), ReleaseTest(), 0.1)


def linear_parts(count, seed):
    rng = np.random.default_rng(seed)
    targets = rng.normal(size=(count, 2))
    return Labelled(10 * TIME + targets @ MIXING + rng.normal(0, NOISE, (count, 64)), targets)


def lot(count, model=MODEL, **changes):
    design = model.design.model_copy(update=changes)
    return draw_parts(replace(model, design=design), count, np.random.default_rng(99))


def covered(found, truth):
    return coverage(found.low, found.high, truth)


@pytest.fixture(scope="module")
def extractor():
    return Extractor(model=MODEL).fit()


def test_intervals_are_the_posterior_ones():
    transients, targets = linear_parts(4000, 2)
    estimate, found = (
        Extractor().fit(*linear_parts(16_000, 0)).stored.calibrated.predict(transients)
    )
    deviation = np.sqrt(np.diag(np.linalg.inv(np.eye(2) + MIXING @ MIXING.T / NOISE**2)))
    np.testing.assert_allclose(found.mean(axis=0), deviation, 0.05)
    np.testing.assert_allclose((estimate - targets).std(axis=0), deviation, 0.05)


@pytest.mark.filterwarnings("ignore:.* does worse than a linear fit")
@pytest.mark.parametrize("method", method_names())
def test_each_method_learns_is_calibrated_and_survives_saving(method):
    small = {"steps": 120, "width": 8, "learning_rate": 0.02, "passes": 30}
    fitted = Extractor(method, **small if method in NETWORKS else {}).fit(*linear_parts(1200, 0))
    extractor = fitted.stored.calibrated
    transients, targets = linear_parts(500, 1)
    estimate, deviation = extractor.predict(transients)
    found = scores(estimate, deviation, targets)
    assert found["r2"].min() > 0.8
    np.testing.assert_allclose(found["cicp"], 0.95, atol=0.04)
    copy = Extractor.load(fitted.save("saved.npz")).stored.calibrated
    np.testing.assert_array_equal(copy.predict(transients), (estimate, deviation))
    split = extractor.estimator(transients[:5])
    assert split.epistemic.any() == (method in ("polynomial", "bnn", "pbnn"))
    assert split.aleatoric.any() == (method != "bnn")


def test_the_refit_is_scipys_optimum():
    (transient,), _ = lot(1)
    means, spreads = prior(MODEL)

    def residuals(z):
        variables = means + spreads * np.append(z, np.zeros(4))
        return np.append((simulate(MODEL, variables[np.newaxis])[0] - transient) / 0.1, z)

    best = optimize.least_squares(residuals, np.zeros(4))
    errors = spreads[:4] * np.sqrt(np.diag(np.linalg.inv(best.jac.T @ best.jac)))
    fit = fit_parts(MODEL, transient[np.newaxis])
    assert (abs(fit.variables[0] - means)[:4] / errors) == pytest.approx(
        abs(best.x) * spreads[:4] / errors, abs=0.05
    )
    np.testing.assert_allclose(np.sqrt(np.diag(fit.covariance[0]))[:4], errors, 0.06)


def test_the_fit_of_a_bench_is_scipys_optimum():
    transients, truth = lot(3, replace(MODEL, errors=(0.02, -0.1, 0.01, 2e-6)))
    spreads, errors = np.array([0.04, 0.2, 0.02, 4e-6]), 0.002 * np.abs(truth).max(axis=0)

    def residuals(z):
        parts = MODEL.design.means + MODEL.design.spreads * z[4:].reshape(3, 4)
        found = simulate(MODEL, np.hstack([parts, [spreads * z[:4]] * 3]))
        misses = (Parts(MODEL.design, *parts.T).targets() - truth) / errors
        return np.r_[(found - transients).ravel() / 0.1, misses.ravel(), z[:4], z[4:] / 10]

    best = optimize.least_squares(residuals, np.zeros(16))
    deviations = spreads * np.sqrt(np.diag(np.linalg.inv(best.jac.T @ best.jac)))[:4]
    fit = fit_bench(MODEL, spreads, transients, truth, errors)
    np.testing.assert_allclose(
        fit.errors / deviations, spreads * best.x[:4] / deviations, atol=0.01
    )
    np.testing.assert_allclose(fit.deviations, deviations, 0.01)


def test_the_default_is_at_the_limit_of_the_fit(extractor):
    transients, truth = lot(2000)
    found, fit = extractor.predict(transients), fit_parts(MODEL, transients)
    assert nrmse(found.estimate, truth).mean() < 1.1 * nrmse(fit.estimate, truth).mean()
    assert ((found.high - found.low).mean(0) < 1.25 * 3.92 * fit.deviation.mean(0)).all()
    np.testing.assert_allclose(covered(found, truth), 0.95, atol=0.02)
    assert np.mean(found.verdict != "trusted") < 0.02


def test_200_labelled_parts_are_enough():
    transients, truth = lot(2000)
    found = []
    for seed in range(10):
        data = draw_parts(MODEL, 200, np.random.default_rng(seed))
        calibrated = Extractor(segments=4).fit(*data).stored.calibrated
        found.append(scores(*calibrated.predict(transients), truth))
    np.testing.assert_allclose(np.mean([each["cicp"] for each in found], axis=0), 0.95, atol=0.02)
    assert np.mean([each["nrmse"] for each in found]) < 0.006


@pytest.mark.parametrize("gas_factor", [1.6, 2.2])
def test_leaky_parts_are_refitted(extractor, gas_factor):
    transients, truth = lot(1000, gas_factor=gas_factor)
    found = extractor.predict(transients)
    assert np.mean(found.verdict == "refitted") >= 0.99
    assert covered(found, truth).min() > 0.93


@pytest.mark.parametrize(("gas_factor", "noise"), [(0.1, 0.1), (5, 0.1), (1, 1e-6)])
def test_whatever_the_model_explains_gets_an_estimate(extractor, gas_factor, noise):
    changes = {"gas_factor": gas_factor, "gas_factor_spread": 0.08 * gas_factor}
    transients, truth = lot(100, replace(MODEL, noise=noise), **changes)
    assert covered(extractor.predict(transients), truth).min() > 0.88


@pytest.mark.parametrize("step", [0.003, 0.02, 0.05, 0.1])
def test_rounding_is_not_taken_for_clipping(extractor, step):
    rounded = step * np.round(lot(500).transients / step)
    assert np.mean(extractor.predict(rounded).verdict == "rejected") < 0.01
    assert set(extractor.predict(rounded.clip(-6, 6)).verdict) == {"rejected"}


def test_three_times_the_noise_still_covers(extractor):
    transients, truth = lot(500, replace(MODEL, noise=0.3))
    found = extractor.predict(transients)
    assert np.mean(found.verdict == "rejected") <= 0.05
    assert covered(found, truth).min() > 0.9


@pytest.mark.parametrize("has_model", [True, False])
def test_faults_are_rejected_with_their_reasons(extractor, has_model):
    good, noise = lot(1).transients[0], np.random.default_rng(0).normal(0, 0.1, 384)
    faults = [
        (noise, "no motion"),
        (300 + noise, "no motion"),
        (np.zeros(384), "no motion"),
        (good.clip(-8, 8), "clipped"),
        (np.where(np.arange(384) == 200, np.nan, good), "missing"),
        (np.where(np.arange(384) == 9, np.inf, good), "missing"),
        (good + 0.3 * np.sin(np.arange(384) / 5), "not explained"),
        (np.where(np.arange(384) == 50, good + 2, good), "not explained"),
        (np.where(np.arange(384) // 96 == 2, noise, good), "not explained"),
    ]
    judge = extractor if has_model else Extractor(segments=4).fit(*lot(2500))
    found = judge.predict(np.array([good, *(transient for transient, _ in faults)]))
    assert found.verdict.tolist() == ["trusted"] + ["rejected"] * len(faults)
    assert [
        why for (_, why), told in zip(faults, found.reason[1:], strict=True) if why not in told
    ] == []
    assert np.isnan([found.estimate[1:], found.low[1:]]).all()


def test_metrics_against_peers():
    rng = np.random.default_rng(0)
    truth, deviation = rng.normal(5, 3, (50, 2)), rng.uniform(0.5, 2, (50, 2))
    estimate = truth + rng.normal(size=(50, 2))
    raw, span = {"multioutput": "raw_values"}, np.ptp(truth, axis=0)
    low, high = stats.norm.interval(0.95, estimate, deviation)
    expected = {
        "nrmse": peer.root_mean_squared_error(truth, estimate, **raw) / span,
        "r2": peer.r2_score(truth, estimate, **raw),
        "mae": peer.mean_absolute_error(truth, estimate, **raw),
        "maxae": list(map(peer.max_error, truth.T, estimate.T)),
        "cicp": np.mean((low < truth) & (truth < high), axis=0),
        "nmciw": (high - low).mean(axis=0) / span,
        "nll": -stats.norm.logpdf(truth, estimate, deviation).mean(0) - np.log(truth.std(0)),
    }
    for name, found in scores(estimate, deviation, truth).items():
        np.testing.assert_allclose(found, expected[name], 1e-6)
    corners = np.array([0.1, 0.2, 0.3]) * np.exp(2j * np.pi * np.arange(3) / 3)
    shoelace = np.sum(corners.conj() * np.roll(corners, -1)).imag / 2
    assert radar_area(0.1, 0.2, 0.7) == pytest.approx(shoelace)
