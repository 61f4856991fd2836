import numpy as np
import pytest

from labctl.fitting.sweep_curve import fit_sweep_curve
from labctl.fitting.sweep_features import find_jumps, flank_fit, half_power_fit

F0, Q = 50_000.0, 800.0
HALF_WIDTH = F0 / (2 * Q)


def sweep(shift, rng, noise=2e-3, highest=12):
    """Up and down along the roots of the textbook cubic. `shift` is in half widths at the peak."""
    up = F0 + HALF_WIDTH * np.linspace(-12, highest, 241)
    frequency, response, power = np.concatenate([up, up[::-1]]), [], 0.0
    for f in frequency:
        detuning, loss = Q * ((f / F0) ** 2 - 1), f / F0
        roots = np.roots([shift**2, -2 * shift * detuning, detuning**2 + loss**2, -1])
        stable = np.sort(roots[abs(roots.imag) < 1e-9].real)[[0, -1]]
        power = stable[np.argmin(abs(stable - power))]
        response.append(1 / (loss + 1j * (detuning - shift * power)))
    scatter = noise * (rng.normal(size=len(frequency)) + 1j * rng.normal(size=len(frequency)))
    return frequency, 0.7 * np.exp(2j) * np.array(response) + (0.03 - 0.02j) + scatter


@pytest.mark.parametrize("shift", [0, 1, 6, -6])
def test_recovers_the_truth_with_errors_that_cover_it(shift):
    rng = np.random.default_rng(1)
    frequency, clean = sweep(shift, rng, noise=0)
    noisy = clean + 2e-3 * rng.normal(size=(100, len(clean), 2)) @ [1, 1j]
    fits = [fit_sweep_curve(frequency, each) for each in noisy]
    truth = {"f0": F0, "q": Q, "duffing": shift * HALF_WIDTH / 0.7**2}
    for name, value in truth.items():
        pulls = [(getattr(fit, name) - value) / getattr(fit, f"{name}_error") for fit in fits]
        # With honest errors, this is 1 within 0.07.
        assert 0.75 < np.sqrt(np.mean(np.square(pulls))) < 1.25
    assert max(abs(fit.q / Q - 1) for fit in fits) < 0.01


@pytest.mark.parametrize("sign", [1, -1])
def test_jumps_are_at_the_turning_points(sign):
    frequency, response = sweep(6 * sign, np.random.default_rng(2))
    up, down = find_jumps(frequency, abs(response), fit_sweep_curve(frequency, response))
    power = np.linspace(0.05, 0.9999, 10_000)
    flank = 6 * power + np.sqrt(1 / power - 1)
    folds = flank[power < 0.6].min(), flank[power > 0.6].max()
    assert (up, down) == pytest.approx(
        F0 + sign * HALF_WIDTH * np.array(folds), abs=0.12 * HALF_WIDTH
    )


def test_a_steep_but_single_valued_curve_has_no_jumps():
    frequency, response = sweep(1, np.random.default_rng(3))
    assert np.isnan(
        find_jumps(frequency, abs(response), fit_sweep_curve(frequency, response))
    ).all()


def test_outliers_do_not_pull_the_fit():
    frequency, response = sweep(3, np.random.default_rng(4))
    response[[20, 100, 150, 300]] *= 1.5
    assert fit_sweep_curve(frequency, response).q == pytest.approx(Q, rel=0.01)


def test_the_drawn_curve_passes_through_the_data():
    frequency, response = sweep(6, np.random.default_rng(5), noise=1e-5)
    drawn_at, drawn = fit_sweep_curve(frequency, response).trace()
    misses = np.hypot(
        (frequency[:, None] - drawn_at) / HALF_WIDTH / 50, abs(response[:, None] - drawn)
    )
    assert np.nanmin(misses, axis=1).max() < 0.01


@pytest.mark.parametrize("kind", ["noise", "flat", "slope", "few", "nan"])
def test_what_is_no_resonance_gets_no_number(kind):
    rng = np.random.default_rng(6)
    frequency, one = sweep(0, rng)
    response = {
        "noise": rng.normal(size=len(one)) + 1j * rng.normal(size=len(one)),
        "flat": np.ones_like(one),
        "slope": (frequency - F0) * 1e-3 + 1e-3j * rng.normal(size=len(one)),
        "few": one[:5],
        "nan": one * np.nan,
    }[kind]
    fit = fit_sweep_curve(frequency[: len(response)], response)
    assert np.isnan([fit.f0, fit.q]).all()
    assert fit.problem.startswith("No fit")


def line(frequency, f0=F0, q=Q):
    return 1 / (1 + 1j * q * (frequency / f0 - f0 / frequency))


KINDS = {
    "peak": lambda f: line(f),
    "notch": lambda f: 1 - 0.8 * line(f),
    "skewed notch": lambda f: 1 - 0.6 * np.exp(0.5j) * line(f),
    "large background": lambda f: line(f) + 30 * np.exp(1j),
    "sloping background": lambda f: line(f) + 10j * f / F0 + (f - F0) / (20 * HALF_WIDTH),
    "cable": lambda f: (1 - 0.5 * line(f)) * np.exp(-1j * (f - F0) / HALF_WIDTH),
    "cable behind a peak": lambda f: line(f) * np.exp(-0.6j * (f - F0) / HALF_WIDTH),
    "neighbour": lambda f: line(f) + 0.4 * line(f, F0 + 7 * HALF_WIDTH, 1.3 * Q),
}


@pytest.mark.parametrize("seen", [np.asarray, np.conj, np.abs], ids=lambda way: way.__name__)
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_curve_needs_no_starting_values(kind, seen):
    frequency = F0 + HALF_WIDTH * np.linspace(-11, 15, 501)
    noise = 2e-3 * np.random.default_rng(7).normal(size=(501, 2)) @ [1, 1j]
    fit = fit_sweep_curve(frequency, 1e-6 * seen(KINDS[kind](frequency) + noise))
    assert fit.q == pytest.approx(Q, rel=0.02)
    assert abs(fit.q - Q) < 4 * fit.q_error
    assert abs(fit.f0 - F0) < 4 * fit.f0_error


def test_a_neighbouring_mode_is_reported():
    frequency = F0 + HALF_WIDTH * np.linspace(-11, 15, 501)
    (other,) = fit_sweep_curve(frequency, KINDS["neighbour"](frequency)).other_modes
    assert other == pytest.approx((F0 + 7 * HALF_WIDTH, 1.3 * Q), rel=0.01)


@pytest.mark.parametrize("shift", [5, -5])
def test_a_bent_peak_from_its_amplitude_alone(shift):
    frequency, response = sweep(shift, np.random.default_rng(8), noise=1e-3)
    fit = fit_sweep_curve(frequency, abs(response - (0.03 - 0.02j)))
    assert (fit.q, fit.duffing) == pytest.approx((Q, shift * HALF_WIDTH / 0.49), rel=0.02)


def test_several_drives_share_one_curve():
    rng, drives = np.random.default_rng(9), [1, 2, 3]
    frequency, response = np.hstack([sweep(0.5 * drive**2, rng) for drive in drives])
    drive = np.repeat(drives, len(frequency) // 3)
    fit = fit_sweep_curve(frequency.real, drive * response, drive)
    assert (fit.q, fit.duffing) == pytest.approx((Q, 0.5 * HALF_WIDTH / 0.49), rel=0.01)


def test_the_flank_gives_q_where_the_half_power_width_fails():
    frequency, response = sweep(6, np.random.default_rng(10), noise=1e-4)
    up = frequency[:241], abs(response - (0.03 - 0.02j))[:241]
    assert flank_fit(*up)[1] == pytest.approx(Q, rel=0.02)
    assert half_power_fit(*up)[1] < 0.6 * Q
    assert half_power_fit(up[0], abs(line(up[0]))) == pytest.approx((F0, Q), rel=0.01)


@pytest.mark.parametrize(("noise", "early"), [(3e-3, 0), (3e-3, 4), (0.02, 0)])
def test_errors_cover_the_truth_for_amplitudes_with_a_jump(noise, early):
    rng = np.random.default_rng(11)
    frequency, clean = sweep(6, rng, noise=0)
    up, down = np.split(clean - (0.03 - 0.02j), 2)
    jump = abs(up).argmax() + 1 - early
    response = np.append(up[:jump], down[::-1][jump:])
    noisy = response + noise * rng.normal(size=(10, 241, 2)) @ [1, 1j]
    fits = [fit_sweep_curve(frequency[:241], abs(each)) for each in noisy]
    pulls = [abs(fit.q - Q) / fit.q_error for fit in fits if not fit.problem]
    assert len(pulls) >= 8
    assert max(pulls) < 3


def test_a_magnitude_in_its_noise_floor_is_fitted_well_or_not_at_all():
    frequency = F0 + HALF_WIDTH * np.linspace(-10, 10, 401)
    noise = np.random.default_rng(12).normal(size=(401, 2)) @ [1, 1j]
    fit = fit_sweep_curve(frequency, abs(line(frequency) + 0.12 * noise))
    assert abs(fit.q - Q) < 3 * fit.q_error
    assert fit_sweep_curve(frequency, abs(line(frequency) + 0.35 * noise)).problem


def test_a_line_narrower_than_a_step_is_not_found_in_noise():
    rng = np.random.default_rng(6)
    noise = rng.normal(size=10_001) + 1j * rng.normal(size=10_001)
    assert "no resonance" in fit_sweep_curve(np.linspace(99e3, 101e3, 10_001), noise).problem


def test_a_broad_peak_on_a_logarithmic_axis():
    frequency = F0 * np.geomspace(0.01, 100, 600)
    noise = np.random.default_rng(13).normal(0, 5e-4, 600)
    fit = fit_sweep_curve(frequency, abs(line(frequency, q=2) * F0 / frequency + noise))
    assert (fit.f0, fit.q) == pytest.approx((F0, 2), rel=0.005)


def test_one_flank_is_refused_with_the_side_of_its_peak():
    frequency = F0 + HALF_WIDTH * np.linspace(3, 22, 401)
    noise = 5e-4 * np.random.default_rng(14).normal(size=(401, 2)) @ [1, 1j]
    assert "lies below" in fit_sweep_curve(frequency, line(frequency) + 0.5j + noise).problem


def test_a_magnitude_too_bent_to_show_its_width_gets_no_confident_q():
    rng = np.random.default_rng(12)
    frequency, clean = sweep(20, rng, noise=0, highest=28)
    noisy = clean - (0.03 - 0.02j) + 0.014 * rng.normal(size=(6, len(clean), 2)) @ [1, 1j]
    fits = [fit_sweep_curve(frequency, abs(each)) for each in noisy]
    assert all(fit.problem or abs(fit.q - Q) < 4 * fit.q_error for fit in fits)
    assert any("use x and y" in fit.problem for fit in fits)
    assert fit_sweep_curve(frequency, noisy[0]).q == pytest.approx(Q, rel=0.02)
