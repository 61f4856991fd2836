"""Against closed forms of the reference beam, whose readout gives 5 V for a gap of travel."""

import numpy as np
import pytest

import labctl
from labctl.bench import BenchFile, read_bench_file
from labctl.core.events import Progress

NATURAL, PULL_IN, F0, Q = 190_860, 224.3, 189_145.5, 1486.5
# 3/8 f0 (cubic - 8 gamma V^2) / (1 - 4 gamma V^2), for each squared gap.
DUFFING = 3 / 8 * F0 * (0.1506 - 2 * (30 / PULL_IN) ** 2) / (1 - (30 / PULL_IN) ** 2) / 5**2
HARSH = '[setups.beam.simulation]\nreadout = "harsh"\n'


def covers(results, **truths):
    return all(abs(results[name] - x) < 4 * results[f"{name}_error"] for name, x in truths.items())


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_identify_takes_a_fraction_of_a_second(bench, seed):
    found = bench.run("identify", seed=seed).results
    assert found["q"] == pytest.approx(Q, rel=0.01)
    assert found["duffing"] == pytest.approx(DUFFING, rel=0.03)
    assert covers(found, f0=F0, q=Q, duffing=DUFFING, feedthrough=0.01)
    assert found["bench_time"] < 0.25
    assert (found["check_error"] < 0.02, found["warnings"]) == (True, [])


def test_identify_says_when_there_is_nothing(bench, assert_ends_safe):
    with pytest.raises(labctl.LabctlError, match="no resonance stands out between 50 kHz"):
        bench.run("identify", start=50e3, stop=51e3, out="none.h5")
    assert_ends_safe(labctl.load("none.h5"))


def test_a_twin_stands_in_for_its_device_and_guards_it(bench_file):
    other = '[setups.beam.model]\nnatural_frequency = "191.5 kHz"\ncubic = -0.2\n'
    with labctl.Bench(bench_file(add=other)) as bench:
        bench.run("identify", out="twin.h5", pressure=50, seed=1)
        device = bench.run("sweep", vac=0.15, points=81, pressure=50, seed=1)
    limit = {"[setups.beam.limits]\n": "[setups.beam.limits]\ntravel = 0.5\n"}
    twinned = bench_file({"[setups.beam]\n": '[setups.beam]\ntwin = "twin.h5"\n'} | limit)
    with labctl.Bench(twinned) as bench:
        twin = bench.run("sweep", vac=0.15, points=81, pressure=50, seed=1).results
        # Only a beam that softens has a branch down there.
        with pytest.raises(labctl.LimitError, match="largest safe drive"):
            bench.run("sweep", vac=2, start=180e3, stop=190e3, dwell=0.05, direction="down")
    assert twin["f0"] == pytest.approx(device.results["f0"], abs=2)
    for name in ("q", "duffing"):
        assert twin[name] == pytest.approx(device.results[name], rel=0.03)
    assert twin["duffing"] < 0


def test_a_twin_must_be_a_run_of_identify(bench, bench_file):
    bench.run("ringdown", out="twin.h5", repeats=1)
    with pytest.raises(labctl.InputError, match="not a finished run of identify"):
        labctl.Bench(bench_file({"[setups.beam]\n": '[setups.beam]\ntwin = "twin.h5"\n'}))


def test_the_harsh_readout_changes_little(bench_file):
    with labctl.Bench(bench_file(add=HARSH)) as bench:
        for name, settings in (("identify", {}), ("sweep", {"points": 81}), ("ringdown", {})):
            assert bench.run(name, seed=1, **settings).results["q"] == pytest.approx(Q, rel=0.02)


def test_ringdown(bench):
    found = bench.run("ringdown", seed=1).results
    assert covers(found, f0=F0, q=Q, duffing=DUFFING)
    assert found["q_error"] < 0.005 * Q


def test_the_amplitude_sweep_jumps_where_the_frequency_sweep_does(bench):
    """Runge-Kutta has the lower branch end at 189.505 kHz for 1 V, the upper at 189.595 for 0.5."""
    for frequency, jump, volts in ((189_505, "jump_up", 1), (189_595, "jump_down", 0.5)):
        found = bench.run("amplitude-sweep", frequency=frequency, vac=1.6, points=80, seed=1)
        assert found.results[jump] == pytest.approx(volts, abs=0.03)
    below = bench.run("amplitude-sweep", frequency=189e3, points=30, seed=1).results
    assert (below["jump_up"], below["jump_down"]) == (None, None)


def test_the_bias_sweep_calibrates_the_travel(bench):
    found = bench.run("bias-sweep", gap="3 um", points=4, seed=1).results
    assert covers(found, natural_frequency=NATURAL, travel_gain=5)
    assert found["pull_in_bias"] == pytest.approx(PULL_IN, rel=0.002)
    assert found["sensitivity"] == pytest.approx(5 / 3e-6, rel=0.015)


def test_the_bias_sweep_stops_short_of_pull_in(bench_file, monkeypatch):
    monkeypatch.setattr(BenchFile, "has_model", lambda *_: False)
    soft = '[setups.beam.model]\nyoungs_modulus = "4.12 GPa"\n'
    settings = {"start": 150e3, "stop": 190e3, "vac": 0.005, "seed": 1}
    run = labctl.run("bias-sweep", bench=bench_file(add=soft), **settings)
    assert run.results["pull_in_bias"] == pytest.approx(PULL_IN * (4.12 / 169) ** 0.5, rel=0.01)
    assert run.read("points")["bias"].tolist() == [10, 15, 20]
    assert "stopped short of 25 V" in run.results["warnings"][0]


def test_a_search_keeps_to_the_range_that_was_given(bench):
    with pytest.raises(labctl.LabctlError, match="no resonance"):
        bench.run("identify", start=180e3, stop=186e3, out="run.h5", seed=1)
    assert labctl.load("run.h5").read("plays")["frequency"].max() < 186e3


def test_a_twins_q_replaces_a_stale_one(bench, bench_file):
    bench.run("identify", out="twin.h5", seed=1)
    path = bench_file({"q = 1500": 'q = 300\ntwin = "twin.h5"'})
    assert read_bench_file(path).setups["beam"].q == pytest.approx(1500, rel=0.01)


def test_an_amplitude_sweep_that_never_settles_names_no_jumps(bench):
    found = bench.run("amplitude-sweep", frequency=189.15e3, dwell="1 ms", points=40).results
    assert (found["jump_up"], "not settled" in found["warnings"][0]) == (None, True)


def test_gas_damping(bench):
    found = bench.run("q-vs-pressure", points=5, seed=1).results
    assert covers(found, intrinsic_q=20_000 * Q / 1500, damping_pressure=162_160 * Q / 1500)
    assert found["damping_pressure_error"] < 2000


def test_a_run_in_stages_resumes_and_replays(bench, events):
    job = bench.start("q-vs-pressure", points=3, realtime=False, seed=1)
    events.wait_for(Progress, lambda event: event.done >= 5)
    job.abort()
    broken = job.wait()
    assert broken.status == "aborted"
    run = bench.start_resume(broken.path).wait()
    assert run.read("points")["pressure"] == pytest.approx([1000, 100, 10])
    assert run.read("points")["q"][1] == pytest.approx(Q, rel=0.015)
    assert labctl.replay(run.path).results == run.results


def test_dynamics_of_the_reference_beam(bench):
    found = bench.run("dynamics", points=4, cycles=400).results
    assert found["static_pull_in"] == pytest.approx(PULL_IN, rel=1e-3)
    assert found["dynamic_pull_in"] == pytest.approx(9.5, rel=0.04)
    assert found["travel"] == pytest.approx(0.34271, rel=0.01)
    assert found["chaos_from"] is None


def test_a_plain_resonance_forgets_at_its_own_decay_rate(bench):
    found = bench.run("dynamics", vac=0.01, points=2, vac_to=0.02, cycles=4000).results
    assert found["lyapunov"] == pytest.approx(-np.pi * NATURAL / 1500, rel=0.02)


def test_two_wells_give_chaos(bench_file):
    """These make the beam x'' + x' / 4 - x + x^3 = 0.4 sin t, which is known to be chaotic."""
    stiff = "[setups.beam.model]\ncubic = 400\n"
    settings = {"vdc": 317.2, "frequency": 190_860, "pressure": 40_500, "vac_to": 14, "points": 14}
    run = labctl.run("dynamics", bench=bench_file(add=stiff), vac=6.38, **settings)
    assert run.results["lyapunov"] > 4 * run.results["lyapunov_error"] > 0
    assert run.results["chaos_margin"] < 0
    assert run.read("drives")["lyapunov"][0] < 0
    assert 3.5 < run.results["chaos_from"] < 6.5
