"""On a linear Gaussian problem, whose posterior has a closed form."""

import numpy as np
import pytest

from labctl.uq import Extractor, Labelled, coverage, nrmse, train_extractor

MIXING = np.random.default_rng(0).normal(size=(2, 60))
NOISE = 0.5


def parts(count, seed):
    rng = np.random.default_rng(seed)
    targets = rng.normal(size=(count, 2))
    return Labelled(targets @ MIXING + rng.normal(0, NOISE, (count, 60)), targets)


@pytest.fixture(scope="module")
def extractor():
    return train_extractor(parts(16_000, 0), parts(8000, 1))


def test_intervals_are_the_posterior_ones(extractor):
    transients, targets = parts(4000, 2)
    found = extractor(transients)
    deviation = np.sqrt(np.diag(np.linalg.inv(np.eye(2) + MIXING @ MIXING.T / NOISE**2)))
    assert found.familiar.mean() > 0.998
    np.testing.assert_allclose(
        np.nanmean(found.high - found.low, axis=0), 2 * 1.96 * deviation, 0.05
    )
    np.testing.assert_allclose(coverage(found.low, found.high, targets), 0.95, atol=0.015)


def test_strange_transients_get_no_estimate(extractor):
    good = parts(1, 3)[0][0]
    strange = [good + 2 * np.sin(np.arange(60)), [12, 0] @ MIXING, good * np.nan]
    found = extractor(np.array([good, *strange]))
    assert found.familiar.tolist() == [True, False, False, False]
    assert np.isnan(found.estimate[1:]).all()


def test_survives_as_plain_arrays(extractor):
    transients, _ = parts(5, 4)
    copy = Extractor.from_arrays(extractor.to_arrays())
    np.testing.assert_array_equal(copy(transients).high, extractor(transients).high)


def test_metrics_by_hand():
    reference = np.array([[0.0], [10.0]])
    assert nrmse(reference + np.array([[1], [-1]]), reference) == [0.1]
    assert coverage(reference * 0 - 1, reference * 0 + 1, reference) == [0.5]
