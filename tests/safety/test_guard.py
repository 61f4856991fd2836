"""The pull-in guard, the trips on the response, and the checks before any output moves."""

import gc
import re
import shutil
import threading
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import labctl
from labctl import Carrier, Experiment, Levels, Measure, Play, Set, tone
from labctl.bench import BenchFile, read_bench_file
from labctl.bench.safety.pull_in_guard import PullIn, check_travel
from labctl.devices.accelerometer.integrator import AccelerometerMotion
from labctl.devices.accelerometer.model import Accelerometer
from labctl.devices.beam.integrator import BeamMotion
from labctl.dsp.timeline import Timeline
from labctl.engine import experiment_names, find_experiment

BEAM, ACCELEROMETER = read_bench_file().setups.values()
WIDE_SWEEP = {"start": 189e3, "stop": 193e3, "points": 81, "direction": "up"}


def fixed(*steps):
    return type("Fixed", (Experiment,), {"plan": lambda self: iter(steps), "__module__": __name__})


def true_travel(drives, bias):
    motion, timeline, peak = BeamMotion(BEAM.model), Timeline(4e6), 0
    for segment in map(timeline.append, drives):
        samples = np.zeros((1, segment.stop - segment.start))
        segment.render(segment.start, samples)
        peak = max(peak, np.abs(motion.advance(samples[0], 4e6, bias, 1500, 295)).max())
    return peak


@settings(max_examples=40)
@given(
    st.sampled_from([0.5, 1, 1, 1, 2]),
    st.floats(187e3, 192e3),
    st.lists(st.floats(0, 12), min_size=1, max_size=4),
    st.floats(10, 60),
)
def test_what_the_guard_passes_does_not_pull_in(harmonic, frequency, amplitudes, bias):
    drive = Carrier(harmonic * frequency, amplitudes, 4e-3)
    try:
        predicted = check_travel(lambda: [Set(bias=bias), Play(drive)], BEAM).peak
    except PullIn as refusal:
        safe = float(re.search(r"here is ([\d.]+) V", str(refusal))[1])
        drive = Carrier(drive.frequency, drive.volts * safe / drive.peak, 4e-3)
        predicted = 0.8
    assert true_travel([drive], bias) < predicted + 0.06


def test_a_sweep_that_would_pull_in_is_refused_with_a_value_that_runs(bench):
    with pytest.raises(labctl.LimitError) as refusal:
        bench.run("sweep", vac=4, **WIDE_SWEEP)
    assert not list(Path().rglob("*.h5"))
    safe = re.search(r"largest safe drive here is ([\d.]+ V)", refusal.value.fields["vac"])[1]
    nodes = bench.run("sweep", vac=safe, **WIDE_SWEEP).read("envelope")
    assert 0.76 < np.hypot(nodes["x"], nodes["y"]).max() / 5 < 0.8


def test_pulling_in_takes_an_explicit_setting(bench_file):
    step = fixed(Set(bias=30), Play(tone(189_500, 9.8, 0.02)), Play(Levels([0], 1e-3)))
    with labctl.Bench(bench_file({'drive = "5 V"': 'drive = "10 V"'})) as bench:
        with pytest.raises(labctl.LimitError, match="allow_pull_in"):
            bench.run(step)
        stuck = bench.run(step, allow_pull_in=True).read("signal")["volts"]
    assert abs(stuck.mean()) == pytest.approx(5, rel=0.01)


def test_a_bias_beyond_static_pull_in_is_refused():
    with pytest.raises(PullIn, match=r"largest safe bias here is 21[23] V"):
        check_travel(lambda: [Set(bias=-230)], BEAM)


def test_no_accelerometer_of_the_lot_pulls_in_at_the_largest_safe_level():
    with pytest.raises(PullIn) as refusal:
        check_travel(lambda: [Play(Levels([5], 1e-3))], ACCELEROMETER)
    safe = float(re.search(r"here is ([\d.]+) V", str(refusal.value))[1])
    assert 3.5 < safe < 4.98
    for seed in range(20):
        motion = AccelerometerMotion(Accelerometer().draw(1, np.random.default_rng(seed)))
        volts = np.zeros((2, 1000))
        volts[0, :500] = safe
        assert abs(motion.advance(volts, 125e3, 9.8)[-1]) < 30e-15


def test_on_a_real_bench_only_a_stated_model_counts_and_never_loosens_a_limit(emulated_text):
    text = emulated_text("daq", replace={"emulator = 1": ""})
    for model, counts in (("", False), ('[setups.beam.model]\ngap = "30 um"', True)):
        Path("real.toml").write_text(text + model, "utf-8")
        with labctl.Bench("real.toml", connect=False) as bench:
            assert isinstance(bench.file, BenchFile)
            assert bench.file.has_model("beam") == counts
            with pytest.raises(labctl.LimitError, match="drive limit of 5 V"):
                bench.validate("sweep", vac=6, setup="beam", allow_pull_in=True)


def test_the_sum_of_bias_and_drive_and_the_response_have_limits(bench_file, assert_ends_safe):
    path = bench_file({'bias = "60 V"': 'bias = "60 V"\ntotal = "32 V"\nresponse = "1 V"'})
    with labctl.Bench(path) as bench:
        for drive in (Play(tone(1e5, 3, 0.01)), Measure(1e5, 3, 0.01)):
            with pytest.raises(labctl.LimitError, match="total limit of 32 V"):
                bench.run(fixed(Set(bias=-30), drive))
        with pytest.raises(labctl.LimitError, match="total limit"):
            bench.set(bias=33)
        for route in ("daq", "lock-in"):
            with pytest.raises(labctl.Tripped, match="beyond 1 V"):
                bench.run("sweep", points=101, route=route, out=f"{route}.h5")
            run = labctl.load(f"{route}.h5")
            over = np.hypot(*map(run.read("envelope").get, "xy")) > 1
            times = run.read("envelope")["time"]
            assert times[-1] - times[over][0] < 0.026
            assert_ends_safe(run)


def test_an_overloaded_input_stops_the_drive(bench_file):
    with pytest.raises(labctl.Tripped, match="overloaded"):
        labctl.run("sweep", bench=bench_file({"q = 1500": 'q = 1500\ninput_range = "1 V" #'}))


def test_a_run_too_large_for_its_disk_is_refused(bench, monkeypatch):
    size = bench.run("sweep", points=200, raw=True, dwell=0.02).path.stat().st_size
    monkeypatch.setattr(shutil, "disk_usage", lambda path: Mock(free=64e6 + 0.9 * size))
    with pytest.raises(labctl.InputError, match=r"needs \d+ MB"):
        bench.run("sweep", points=200, raw=True, dwell=0.02)


NUMBERS = [
    (name, spec)
    for name in experiment_names()
    for spec in find_experiment(name).specs()
    if spec.kind in (int, float)
]


@pytest.mark.parametrize(("name", "spec"), NUMBERS, ids=lambda each: getattr(each, "name", each))
def test_each_bad_number_is_refused_by_name(bench, name, spec):
    # A bias of either sign is good, and so is none.
    small = [] if spec.name.startswith("vdc") else [-1, 1e-30]
    if spec.name in ("blur", "pooling", "quadratures", "floor", "centre", "dropout"):
        small = [-1]
    needed = {each.name: __file__ for each in find_experiment(name).specs() if each.required}
    for value in ["nan", "inf", float("nan"), float("-inf"), -1e3, 1e30, 10**30, "3 mol", *small]:
        with pytest.raises(labctl.InputError) as refusal:
            bench.validate(name, **needed | {spec.name: value})
        assert spec.name in refusal.value.fields


def test_500_runs_leak_nothing(monkeypatch):
    # Each of glibc's arenas keeps some memory, which looks like a leak until all have been used.
    monkeypatch.setenv("MALLOC_ARENA_MAX", "1")
    short = fixed(Set(bias=0.1), Play(tone(189e3, 0.1, 1e-3)))

    def use_after(runs):
        for _ in range(runs):
            bench.run(short, out="run.h5").path.unlink()
        gc.collect()
        processes = psutil.Process(), psutil.Process(bench.worker_pid)
        handles = [getattr(each, "num_fds", None) or each.num_handles for each in processes]
        threads = threading.active_count(), processes[1].num_threads()
        return np.array(
            [[each.memory_info().rss for each in processes], threads, [h() for h in handles]]
        )

    with labctl.Bench() as bench:
        before = use_after(30)
        memory, threads, handles = use_after(500) - before
    assert memory.max() < 8e6
    assert max(*threads, *handles) <= 2
