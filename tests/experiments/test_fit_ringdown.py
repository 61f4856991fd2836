import numpy as np
import pytest

F0, Q = 32_000.0, 2500.0
RATE = np.pi * F0 / Q


def envelope(time, driven=0.0, shift=0.0):
    """Steady until `driven`. `shift` is the frequency's at full amplitude."""
    age = np.maximum(time - driven, 0)
    bend = shift * (np.minimum(time, driven) + (1 - np.exp(-2 * RATE * age)) / (2 * RATE))
    return np.exp(-RATE * age + 2j * np.pi * bend)


def fit(bench, columns, **settings):
    np.savez("decay.npz", **columns)
    return bench.run("fit-ringdown", file="decay.npz", **settings).results


@pytest.mark.parametrize(("driven", "shift"), [(0, 0), (0.05, 0), (0.05, 30), (0.02, -30)])
def test_a_raw_carrier(bench, driven, shift):
    time, rng = np.arange(150_000) / 500e3, np.random.default_rng(1)
    wave = (0.5 * envelope(time, driven, shift) * np.exp(2j * np.pi * F0 * time)).real
    signal = wave + 0.3 + 0.02 * np.sin(314 * time) + rng.normal(0, 0.02, len(time))
    found = fit(bench, {"Time (ms)": 1e3 * time, "Signal (V)": signal})
    assert abs(found["q"] - Q) < 4 * found["q_error"] < 0.02 * Q
    assert abs(found["f0"] - F0) < 4 * found["f0_error"] < 1
    assert abs(found["duffing"] - shift / 0.25) < 4 * found["duffing_error"] < 15
    assert (found["warnings"], found["curve"]) == ([], {})


@pytest.mark.parametrize("kind", ["volts", "dBm", "x and y", "offset"])
def test_an_envelope_between_a_drive_and_a_noise_floor(bench, kind):
    time, rng = np.linspace(0, 0.4, 4000), np.random.default_rng(2)
    z = 0.1 * envelope(time, 0.06) + 1e-3 * rng.normal(size=(4000, 2)) @ [1, 1j]
    columns = {
        "volts": {"R (mV)": 1e3 * abs(z)},
        "dBm": {"Power (dBm)": 10 * np.log10(abs(z) ** 2 / 50 / 1e-3)},
        "x and y": {"X (V)": z.real, "Y (V)": z.imag},
        "offset": {"Detector (V)": z.real - 0.02},
    }[kind]
    found = fit(bench, {"Time (s)": time} | columns, f0="32 kHz")
    assert abs(found["q"] - Q) < 4 * found["q_error"] < 0.04 * Q


def test_an_envelope_without_f0_gives_only_its_decay_time(bench):
    time = np.linspace(0, 0.1, 500)
    found = fit(bench, {"t (s)": time, "R (V)": abs(envelope(time))})
    assert found["decay_time"] == pytest.approx(1 / RATE, rel=1e-3)
    assert found["q"] is None
    assert "--f0" in found["warnings"][0]


def test_nonlinear_damping_gets_a_curve(bench):
    """A' = -RATE (1 + 2 A^2) A has a closed form."""
    time = np.linspace(0, 0.2, 4000)
    amplitude = 1 / np.sqrt(3 * np.exp(2 * RATE * time) - 2)
    noise = np.random.default_rng(3).normal(0, 2e-4, 4000)
    found = fit(bench, {"t (s)": time, "R (V)": amplitude + noise}, f0=F0)
    curve = {name: np.array(values) for name, values in found["curve"].items()}
    assert curve["q"] == pytest.approx(Q / (1 + 2 * curve["amplitude"] ** 2), rel=0.1)
    assert curve["q"].min() < 0.5 * Q
    assert "depends on the amplitude" in found["warnings"][0]


def test_what_a_limiter_cut_off_is_left_out(bench):
    time = np.arange(100_000) / 500e3
    wave = (3 * envelope(time) * np.exp(2j * np.pi * F0 * time)).real
    noisy = wave + np.random.default_rng(4).normal(0, 0.01, len(time))
    found = fit(bench, {"t (s)": time, "CH1 (V)": noisy.clip(-1, 1)})
    assert found["q"] == pytest.approx(Q, rel=0.01)
    assert "clipped" in found["warnings"][0]


@pytest.mark.parametrize("kind", ["noise", "steady", "rising"])
def test_what_does_not_decay_gets_no_number(bench, kind):
    time = np.arange(20_000) / 500e3
    size = {"noise": 0, "steady": 1, "rising": time / time[-1]}[kind]
    signal = size * np.sin(2 * np.pi * F0 * time) + np.random.default_rng(5).normal(0, 0.01, 20_000)
    found = fit(bench, {"t (s)": time, "CH1 (V)": signal}, f0=F0)
    assert found["q"] is None
    assert found["warnings"][0].startswith("No fit")
