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


TIME = np.arange(100_000) / 500e3
NOISE = np.random.default_rng(6).normal(0, 3e-3, (len(TIME), 2)) @ [1, 1j]


def carrier(driven=0.0):
    return (envelope(TIME, driven) * np.exp(2j * np.pi * F0 * TIME) + NOISE).real


def assert_covers(found, q=Q):
    assert abs(found["q"] - q) < 4 * found["q_error"] < 0.03 * q
    assert abs(found["f0"] - F0) <= 4 * found["f0_error"] < 3


@pytest.mark.parametrize("heading", ["Power", "Trace1"])
def test_an_envelope_as_a_power_or_in_db_without_a_unit(bench, heading):
    power = abs(envelope(TIME) + NOISE) ** 2
    values = power if heading == "Power" else 10 * np.log10(power) - 30
    found = fit(bench, {"t (s)": TIME, heading: values}, f0=F0)
    assert found["q"] == pytest.approx(Q, rel=0.005)
    assert "was taken" in found["warnings"][0]


@pytest.mark.parametrize("share", [0.05, 0.1, 0.2])
def test_a_record_far_shorter_than_the_decay(bench, share):
    z = envelope(TIME * share / (RATE * TIME[-1])) + NOISE
    found = fit(bench, {"t (s)": TIME, "x": z.real, "y": z.imag}, f0=F0)
    assert_covers(found, Q * RATE * TIME[-1] / share)


@pytest.mark.parametrize(("apart", "slower"), [(20, 1), (3000, 4)])
def test_the_stronger_of_two_modes(bench, apart, slower):
    other = 0.4 * np.exp(-RATE / slower * TIME) * np.sin(2 * np.pi * (F0 + apart) * TIME)
    found = fit(bench, {"t (s)": TIME, "CH1 (V)": carrier() + other})
    assert_covers(found)
    assert "Another mode" in found["warnings"][0]


@pytest.mark.parametrize(("rows", "shift"), [(100_000, 30), (30_000, 0)])
def test_x_and_y_with_an_offset(bench, rows, shift):
    z = (envelope(TIME, shift=shift) + NOISE + 0.05 + 0.02j)[:rows]
    assert_covers(fit(bench, {"t (s)": TIME[:rows], "x": z.real, "y": z.imag}, f0=F0))


@pytest.mark.parametrize("missing", [0, 700])
def test_rounded_time_stamps_and_a_gap(bench, missing):
    rows = np.r_[:20_000, 20_000 + missing : len(TIME)]
    assert_covers(fit(bench, {"t (s)": TIME.round(5)[rows], "CH1 (V)": carrier()[rows]}))


def test_equal_spikes_are_no_overload(bench):
    signal = carrier()
    signal[80_000:80_003] = 1.05
    assert_covers(fit(bench, {"t (s)": TIME, "CH1 (V)": signal}))


def test_a_decay_after_a_far_larger_feedthrough(bench):
    signal = carrier(0.04) + 10 * (TIME < 0.04) * np.cos(2 * np.pi * F0 * TIME)
    assert_covers(fit(bench, {"t (s)": TIME, "CH1 (V)": signal}))


def test_a_long_record_of_x_and_y_off_the_reference(bench):
    time = np.linspace(0, 0.2, 600_000)
    z = envelope(time) * np.exp(2j * np.pi * 900 * time) + np.tile(NOISE, 6)
    assert_covers(fit(bench, {"t (s)": time, "x": z.real, "y": z.imag}, f0=F0 - 900))
