import numpy as np
import pytest

from labctl.fitting import find_jumps, fit_sweep

F0, Q = 50_000.0, 800.0
HALF_WIDTH = F0 / (2 * Q)


def sweep(shift, rng, noise=2e-3):
    """Up and down along the roots of the textbook cubic. `shift` is in half widths at the peak."""
    up = F0 + HALF_WIDTH * np.linspace(-12, 12, 241)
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
    fits = [fit_sweep(*sweep(shift, rng)) for _ in range(12)]
    truth = {"f0": F0, "q": Q, "duffing": shift * HALF_WIDTH / 0.7**2}
    for name, value in truth.items():
        pulls = [(getattr(fit, name) - value) / getattr(fit, f"{name}_error") for fit in fits]
        assert 0.15 < np.sqrt(np.mean(np.square(pulls))) < 1.7
    assert max(abs(fit.q / Q - 1) for fit in fits) < 0.01


@pytest.mark.parametrize("sign", [1, -1])
def test_jumps_are_at_the_turning_points(sign):
    frequency, response = sweep(6 * sign, np.random.default_rng(2))
    up, down = find_jumps(frequency, abs(response), fit_sweep(frequency, response))
    power = np.linspace(0.05, 0.9999, 10_000)
    flank = 6 * power + np.sqrt(1 / power - 1)
    folds = flank[power < 0.6].min(), flank[power > 0.6].max()
    assert (up, down) == pytest.approx(
        F0 + sign * HALF_WIDTH * np.array(folds), abs=0.12 * HALF_WIDTH
    )


def test_a_steep_but_single_valued_curve_has_no_jumps():
    frequency, response = sweep(1, np.random.default_rng(3))
    assert np.isnan(find_jumps(frequency, abs(response), fit_sweep(frequency, response))).all()


def test_outliers_do_not_pull_the_fit():
    frequency, response = sweep(3, np.random.default_rng(4))
    response[[20, 100, 150, 300]] *= 1.5
    assert fit_sweep(frequency, response).q == pytest.approx(Q, rel=0.01)


def test_the_drawn_curve_passes_through_the_data():
    frequency, response = sweep(6, np.random.default_rng(5), noise=1e-5)
    drawn_at, drawn = fit_sweep(frequency, response).trace()
    misses = np.hypot(
        (frequency[:, None] - drawn_at) / HALF_WIDTH / 50, abs(response[:, None] - drawn)
    )
    assert np.nanmin(misses, axis=1).max() < 0.01


@pytest.mark.parametrize("kind", ["noise", "flat", "slope", "two modes", "few", "nan"])
def test_what_is_no_resonance_gets_no_number(kind):
    rng = np.random.default_rng(6)
    frequency, one = sweep(0, rng)
    response = {
        "noise": rng.normal(size=len(one)) + 1j * rng.normal(size=len(one)),
        "flat": np.ones_like(one),
        "slope": (frequency - F0) * 1e-3 + 1e-3j * rng.normal(size=len(one)),
        "two modes": one + np.roll(one, 40),
        "few": one[:5],
        "nan": one * np.nan,
    }[kind]
    fit = fit_sweep(frequency[: len(response)], response)
    assert np.isnan([fit.f0, fit.q]).all()
    assert fit.problem.startswith("No fit")
