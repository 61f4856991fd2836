"""The Extractor as a script uses it, on a small device that is no accelerometer."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import labctl
from labctl import Extractor, InputError

TIME = np.arange(80) / 1e3


@dataclass
class Thermometer:
    """A probe that settles after a step of heat. It implements DeviceModel."""

    gain_tolerance: float = 0.002

    def __post_init__(self):
        self.name, self.target_units = "thermometer", {"tau": "s", "height": "K"}
        self.part_variables = {"conductance": (50, 4), "height": (2, 0.1)}
        self.factors, self.constants = frozenset({"conductance"}), {}
        self.bench_errors = {"gain": (0, self.gain_tolerance)}
        self.shape, self.rate, self.volts, self.noise, self.hum = (1, 80), 1e3, 1, 0.01, 0

    def transients(self, parts, errors):
        return (1 + errors) * parts[:, 1:] * (1 - np.exp(-parts[:, :1] * TIME))

    def targets(self, parts):
        return np.column_stack([1 / parts[:, 0], parts[:, 1]])

    def is_valid(self, parts):
        return parts[:, 0] > 0

    description = asdict


def probes(count, seed=0, conductance=50):
    rng = np.random.default_rng(seed)
    tau, height = 1 / rng.normal(conductance, 4, (count, 1)), rng.normal(2, 0.1, (count, 1))
    exact = rng.normal(1, 0.002, (count, 1)) * height * -np.expm1(-TIME / tau)
    return exact + rng.normal(0, 0.01, exact.shape), np.hstack([tau, height])


X, Y = probes(100)


@pytest.fixture(scope="module")
def fitted():
    return Extractor().fit(X, {"Tau (ms)": 1e3 * Y[:, 0], "Height": Y[:, 1]})


def test_another_device_trains_predicts_refits_and_is_saved():
    trained = Extractor(model=Thermometer(), parts=3000).fit()
    for conductance, verdict in [(50, "trusted"), (150, "refitted")]:
        transients, truth = probes(1000, 1, conductance)
        found = trained.predict(transients)
        assert np.mean(found.verdict == verdict) > 0.95
        covered = np.mean((found.low < truth) & (truth < found.high), axis=0)
        np.testing.assert_allclose(covered, 0.95, atol=0.025)
        assert np.nanmedian((found.high - found.low) / truth, axis=0).max() < 0.025
    path = trained.save("probe.npz")
    np.testing.assert_array_equal(
        Extractor.load(path, Thermometer()).predict(transients).low, found.low
    )
    assert set(Extractor.load(path).predict(transients).verdict) == {"rejected"}
    with pytest.raises(InputError, match="not trained on this model"):
        Extractor.load(path, Thermometer(gain_tolerance=0.05))


def test_tables_and_arrays_give_the_same(fitted):
    expected = fitted.predict(X).estimate
    assert fitted.targets_ == {"tau": "s", "height": ""}
    np.testing.assert_allclose(expected, Y, 0.03)
    frame = pd.DataFrame(X).add_prefix("t").assign(serial=[f"S{n}" for n in range(100)])
    labels = frame[["serial"]].assign(tau=Y[:, 0], height=Y[:, 1])
    for given in [(X, Y), (frame, labels[::-1]), (frame.merge(labels), ["tau", "height"])]:
        np.testing.assert_allclose(Extractor().fit(*given).predict(given[0]).estimate, expected)
    flat = Extractor.load(Extractor().fit(X, Y[:, 0]).save("flat.npz"))
    assert flat.predict(X[0]).low.shape == (1,)


def test_it_behaves_like_an_estimator_of_scikit_learn(fitted):
    copy = clone(Extractor("mdn", width=8)).set_params(seed=3)
    assert repr(copy) == "Extractor(method='mdn', width=8, seed=3)"
    assert len(repr(fitted.predict(X)).splitlines()) < 12
    assert repr(fitted.held_out_).startswith("<100 held-out parts")
    with pytest.warns(UserWarning, match="Left out 1 parts with empty cells"):
        Extractor().fit(X, np.where(np.arange(100) == 3, np.nan, Y[:, 0]))


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda _: Extractor().predict(X), "not fitted"),
        (lambda _: Extractor().fit(), "give either X and y"),
        (lambda _: Extractor().fit(X), "y: give the true values"),
        (lambda _: Extractor(model=Thermometer()).fit(X, Y), "give either X and y"),
        (lambda _: Extractor().fit(X, Y[1:]), "99 rows of labels for 100 parts"),
        (lambda _: Extractor().fit(X, Y * [1, 0]), "y2 never varies"),
        (lambda _: Extractor().fit(pd.DataFrame(X).assign(k=1), "k"), "k never varies"),
        (lambda _: Extractor().fit(X[:, :5], Y), "8 or more samples"),
        (lambda _: Extractor().fit(pd.DataFrame(X), pd.DataFrame(Y)[::-1]), "different indexes"),
        (lambda _: Extractor("forest").fit(X, Y), "forest is not installed"),
        (lambda _: Extractor(width=8).fit(X, Y), "width is for the networks"),
        (lambda _: Extractor(segments=0).fit(X, Y), "segments: should be greater"),
        (lambda fitted: fitted.predict(X.T), "trained for 80 samples, but the data has 100"),
        (lambda fitted: fitted.predict(X * 1j), "real numbers"),
        (lambda fitted: fitted.predict(X[:0]), "a row of numbers"),
    ],
)
def test_bad_input_is_refused_with_its_cause(fitted, call, reason):
    with pytest.raises(InputError, match=reason):
        call(fitted)


def test_a_saved_extractor_serves_an_experiment_and_is_only_data(fitted):
    np.save("new.npy", X)
    run = labctl.run("extract", file="new.npy", extractor=fitted.save("probe"), limits="tau<20ms")
    np.testing.assert_allclose(run.results["low"]["tau"], fitted.predict(X).low[:, 0])
    with pytest.raises(InputError, match="never overwritten"):
        fitted.save("probe")
    Path("cut").write_bytes(Path("probe").read_bytes()[:-99])
    np.savez("pickled.npz", **dict(np.load("probe")) | {"widest": np.array([print], object)})
    np.savez("other.npz", X)
    for name in ("cut", "pickled.npz", "other.npz"):
        with pytest.raises(InputError, match="damaged"):
            Extractor.load(name)
