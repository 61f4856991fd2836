"""Instruments driven by a script or the scope, outside a run."""

from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl import tone
from labctl.core.events import ScopeEnded, ScopeFrame

F0 = 189_146


@pytest.fixture(autouse=True)
def switched_off(bench):
    yield
    bench.outputs_off().result()


def test_a_script_gets_the_response_that_a_run_records(bench):
    bench.set(bias="30 V", pressure="1 mbar")
    direct = bench.play(tone(F0, 0.05, 0.03)).envelope.after(0.025).values.mean()
    assert bench.read()["bias"] == 30
    assert bench.read()["pressure"] == pytest.approx(100, rel=0.05)
    assert abs(bench.measure(F0, 0.05, 0.05)) == pytest.approx(abs(direct), rel=0.03)
    assert list(Path().iterdir()) == []
    run = bench.run("amplitude-sweep", frequency=F0, vac=0.05, points=2)
    assert abs(direct) == pytest.approx(run.read("points")["amplitude"].max(), rel=0.02)
    assert bench.read()["bias"] == 0


def test_limits_and_the_guard_count_the_bias_that_is_held(bench):
    chirp = labctl.Carrier(191e3, [4] * 400, 1e-3, np.linspace(-2e3, 2e3, 400))
    bench.play(chirp)
    with pytest.raises(labctl.LimitError, match="drive limit of 5 V"):
        bench.play(tone(F0, 5.1, 0.02))
    bench.set(bias=30, pressure=100)
    with pytest.raises(labctl.LimitError, match="largest safe drive"):
        bench.play(chirp)
    assert bench.read()["bias"] == 30


def test_the_guard_remembers_a_device_that_still_rings(bench_file):
    file = bench_file({'drive = "5 V" ': 'travel = 0.02\ndrive = "5 V" '})
    with labctl.Bench(file) as bench:
        bench.set(bias=30, pressure=1)
        push = tone(F0, 0.1, 0.001)
        bench.play(push)
        with pytest.raises(labctl.LimitError, match="largest safe drive"):
            bench.play(push)
        bench.wait(1)
        bench.play(push)


def test_no_drive_plays_on_a_bias_that_labctl_cannot_know(bench_file):
    with (
        labctl.Bench(bench_file(manual=["bias"])) as bench,
        pytest.raises(labctl.InputError, match="bias is worked by hand"),
    ):
        bench.play(tone(F0, 0.1, 0.01))


def test_the_scope_shows_a_tone_and_ends_with_outputs_off(bench, events):
    bench.set(bias=30, pressure=100)
    steady = abs(bench.play(tone(F0, 0.05, 0.04)).envelope.after(0.03).values.mean())
    bench.wait(0.1)
    bench.start_scope()
    quiet = events.wait_for(ScopeFrame).result
    assert quiet.peak_amplitude < steady / 20
    bench.start_scope(vac="50 mV", frequency=F0)
    seen = events.wait_for(ScopeFrame, lambda frame: frame.result.rms > 2 * quiet.rms).result
    assert seen.peak_frequency == pytest.approx(F0, abs=50)
    assert seen.peak_amplitude == pytest.approx(steady, rel=0.02)
    assert max(seen.plots()[1].series[0].y) == seen.peak_amplitude
    assert not events.of(ScopeEnded)
    bench.outputs_off().result()
    assert events.wait_for(ScopeEnded).error is None
    assert bench.read()["bias"] == 0


def test_a_run_takes_the_bench_from_the_scope(bench, events):
    with pytest.raises(labctl.LimitError, match="vac"):
        bench.start_scope(vac=6)
    bench.start_scope(vac=0.01)
    events.wait_for(ScopeFrame)
    assert bench.run("amplitude-sweep", points=3).status == "finished"
    assert events.wait_for(ScopeEnded).error is None


def test_the_bias_goes_to_zero_while_the_chamber_settles(listener):
    with labctl.Bench(listener=listener) as bench:
        bench.set(bias=2, realtime=True).result()
        heating = bench.set(temperature=345, realtime=True)
        listener.clear()
        bench.set(bias=0, realtime=True)
        listener.wait_for(labctl.events.Readings, lambda event: event.values.get("bias") == 0)
        assert not heating.done()


def test_a_run_keeps_the_temperature_that_was_set_by_hand():
    with labctl.Bench() as bench:
        bench.set(temperature="60 degC")
        bench.wait("1 s")
        run = bench.run("identify", vdc=55, seed=1)
    assert run.parameters["temperature"] == pytest.approx(333.15)
    # An idle reading may come after the heater has gone off, while the file is still open.
    end = run.read("units")["time"][-1]
    *_, last = (r for r in run.journal("readings") if "temperature" in r and r["time"] <= end)
    assert last["temperature"] == pytest.approx(333.15, abs=0.2)
    assert run.results["f0"] < 0.98 * F0
    assert labctl.carry(run, "sweep")["temperature"] == run.parameters["temperature"]
