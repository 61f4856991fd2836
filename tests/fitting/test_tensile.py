import numpy as np
import pytest

from labctl.fitting.tensile import fit_tensile

STRAIN = np.linspace(0, 0.5, 400)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def bent(after):
    """A modulus of 2 up to a strain of 0.3, and `after` times that beyond."""
    return 2 * (STRAIN - (1 - after) * np.maximum(STRAIN - 0.3, 0))


@pytest.mark.parametrize("after", [0, 0.5, 4])
@pytest.mark.parametrize("noise", [0, 0.002, 0.01])
def test_a_knee_is_found_whether_the_curve_softens_or_stiffens(rng, after, noise):
    fit = fit_tensile(STRAIN + 0.04, bent(after) + noise * rng.standard_normal(400), 0.002, rng)
    assert abs(fit.modulus - 2) < 3.5 * fit.modulus_error + 1e-9 < 0.05
    limit = 0.3 + 0.002 / abs(1 - after)
    assert abs(fit.elastic_limit - limit) < 3.5 * fit.elastic_limit_error + 1e-3 < 0.03
    assert fit.slack == pytest.approx(0.04, abs=0.003)


def test_a_metal_gives_its_proof_strain(rng):
    stress, strain = np.linspace(0, 400, 9999), np.linspace(0, 0.1, 1500)
    ramberg_osgood = np.interp(strain, stress / 70e3 + 0.002 * (stress / 300) ** 15, stress)
    fit = fit_tensile(-strain, -ramberg_osgood + rng.normal(0, 0.5, 1500), 0.002, rng)
    assert (fit.modulus, fit.elastic_limit) == pytest.approx((70e3, 300 / 70e3 + 0.002), rel=0.01)


def test_unloading_and_the_break_are_left_out(rng):
    back = np.r_[299:200:-1, 200:300]
    strain = np.r_[STRAIN[:300], STRAIN[back], STRAIN[300:], 0.51, 0.52]
    stress = np.r_[
        bent(0.2)[:300], bent(0.2)[299] - 2 * (STRAIN[299] - STRAIN[back]), bent(0.2)[300:], 0, 0
    ]
    fit = fit_tensile(strain, stress, 0.002, rng)
    assert (fit.modulus, fit.elastic_limit) == pytest.approx((2, 0.3025), rel=1e-3)
    assert "unloaded" in fit.remarks[0]


def test_what_a_curve_does_not_show_is_not_given(rng):
    brittle = fit_tensile(STRAIN, bent(1) + rng.normal(0, 0.002, 400), 0.002, rng)
    assert np.isnan(brittle.elastic_limit)
    assert "above" in brittle.remarks[0]
    assert np.isnan(fit_tensile(STRAIN, rng.standard_normal(400), 0.002, rng).modulus)
