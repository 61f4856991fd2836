"""Whole experiments through the real drivers, beside the simulated bench."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl import Experiment, Play, Set, tone
from labctl_sim.emulators.emulation import Emulation


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    with Emulation() as emulation:
        path = tmp_path_factory.mktemp("emulated") / "bench.toml"
        path.write_text(emulation.text, "utf-8")
        with labctl.Bench(path) as opened:
            opened.emulation = emulation
            yield opened


def misstated(emulation, **changes):
    text = emulation.text
    for old, new in changes.values():
        assert old in text
        text = text.replace(old, new, 1)
    Path("misstated.toml").write_text(text, "utf-8")
    return labctl.Bench("misstated.toml")


class Tone(Experiment):
    volts: float = 0.1

    def plan(self):
        yield Set(bias=30)
        yield Play(tone(189e3, self.volts, 0.2))


@pytest.mark.parametrize("route", ["daq", "lock-in"])
def test_sweep_agrees(bench, emulated, route, assert_ends_safe):
    settings = {"points": 81, "route": route, "seed": 2}
    real, ideal = (each.run("sweep", **settings) for each in (emulated, bench))
    assert real.simulated
    assert real.results["warnings"] == []
    for name in ("f0", "q", "duffing"):
        error = np.hypot(real.results[f"{name}_error"], ideal.results[f"{name}_error"])
        assert abs(real.results[name] - ideal.results[name]) < 3 * error
    for name in ("jump_up", "jump_down"):
        assert real.results[name] == pytest.approx(ideal.results[name], abs=2)
    for name in ("x", "y"):
        # Points at a jump are still moving, and the two lock-ins' filters differ.
        difference = real.read("points")[name] - ideal.read("points")[name]
        assert np.quantile(np.abs(difference), 0.95) < 3e-3
    assert "KEITHLEY" in real.instruments["bias"]["identity"]
    assert any(
        ":OUTP 1" in entry["text"] for entry in real.journal() if entry["kind"] == "exchange"
    )
    assert_ends_safe(real)


def test_digits_agrees(bench, emulated):
    real, ideal = (each.run("digits", count=30, seed=2) for each in (emulated, bench))
    difference = real.read("nodes")["x"] - ideal.read("nodes")["x"]
    assert difference.std() < 0.01 * ideal.read("nodes")["x"].std()
    assert real.results["accuracy"] == pytest.approx(ideal.results["accuracy"], abs=0.04)


def test_the_accelerometer_test_agrees(bench, emulated):
    real, ideal = (each.run("accelerometer-test", parts=8, seed=2) for each in (emulated, bench))
    found, expected = real.read("parts"), ideal.read("parts")
    assert set(found["verdict"]) == {"trusted"}
    for name in ("damping", "f0", "mass", "offset", "thickness", "edge_loss"):
        np.testing.assert_array_equal(found[f"{name}_reference"], expected[f"{name}_reference"])
        width = expected[f"{name}_high"] - expected[f"{name}_low"]
        assert (np.abs(found[name] - expected[name]) < 1.5 * width).all()


def test_outputs_left_on_come_down_gently_before_the_run(emulated):
    emulation = emulated.emulation
    for role in ("daq", "generator", "bias"):
        emulation.history.clear()
        emulation.inject(role, "already_on")
    warnings = emulated.run(Tone).results["warnings"]
    assert [text.split(" was already on")[0] for text in warnings] == [
        "The daq",
        "The generator",
        "The bias",
    ]
    bias = [change for change in emulation.history if change.role == "bias"]
    assert (bias[0].level, max(change.level for change in bias), bias[-1].level) == (8.5, 30, 0)
    assert max(abs(b.level - a.level) for a, b in pairwise(bias)) < 0.41
    assert max(abs(b.level - a.level) / (b.time - a.time) for a, b in pairwise(bias)) < 20.3


@pytest.mark.parametrize(
    ("role", "fault", "after", "message"),
    [("daq", "underflow", 3, "ran dry"), ("daq", "overflow", 3, "overflowed")],
)
def test_a_fault_ends_the_run_with_everything_off(emulated, role, fault, after, message):
    emulation = emulated.emulation
    emulation.inject(role, fault, after)
    with pytest.raises(labctl.InstrumentError, match=message):
        emulated.run(Tone, out="run.h5")
    assert labctl.load("run.h5").status == "failed"
    assert (emulation.world.held["ao0"], emulation.world.bias_source) == (0, 0)


def test_what_an_instrument_cannot_reach_is_refused_before_anything_moves(emulated):
    emulated.emulation.history.clear()
    with pytest.raises(labctl.InputError, match="generator to give 100 µV"):
        emulated.run("sweep", route="lock-in", vac=1e-4)
    assert not emulated.emulation.history
    assert not list(Path().rglob("*.h5"))


def test_the_loopback_finds_a_misstated_gain_and_delay(emulate):
    emulation = emulate("daq", replace={"drive_gain = 2": "drive_gain = -2"})
    with misstated(
        emulation, gain=("drive_gain = -2", 'drive_gain = 1\ndelay = "3.3 us"')
    ) as bench:
        results = bench.run("loopback").results
    weak = misstated(emulation, gain=("drive_gain = -2", "drive_gain = 0.1"))
    with weak, pytest.raises(labctl.InputError, match="daq to give 20"):
        weak.run("loopback", vac=2)
    assert abs(results["gain"] + 2) < 3 * results["gain_error"] < 0.01
    assert abs(results["delay"] - 0.5e-6) < 3 * results["delay_error"] < 5e-9
    assert "drive_gain = -2" in results["warnings"][0]
    assert "Write delay" in results["warnings"][1]


def test_a_loopback_without_its_cable_gives_no_numbers(emulate):
    with misstated(emulate("daq"), cable=('loopback = "ai1"', 'loopback = "ai5"')) as bench:
        results = bench.run("loopback").results
    assert (results["gain"], results["delay"]) == (None, None)
    assert "ai5 does not follow" in results["warnings"][0]


def test_results_and_limits_are_at_the_device_whatever_the_gains(bench, bench_file):
    gains = "q = 1500\ndrive_gain = -5\ngenerator_gain = -2\nbias_gain = -10\nreadout_gain = -3 #"
    with labctl.Bench(bench_file({"q = 1500": gains})) as amplified:
        for route in ("daq", "lock-in"):
            settings = {"start": 188_900, "stop": 189_700, "points": 5, "vac": 0.2, "route": route}
            found, plain = (each.run("sweep", **settings) for each in (amplified, bench))
            np.testing.assert_allclose(
                found.read("points")["y"], plain.read("points")["y"], atol=3e-3
            )
    assert "bias.set_voltage(-3.0)" in [entry.get("text") for entry in found.journal()]


def test_a_missing_instrument_stops_only_the_runs_that_it_matters_to(emulate):
    emulation = emulate("stage", "daq", "bias", timeout=0.1)
    emulation.inject("stage", "silence")
    with labctl.Bench(emulation.path) as bench:
        assert "goes without the stage" in bench.run(Tone).results["warnings"][0]

        class Tilt(Experiment):
            def plan(self):
                yield Set(angle=0.1)

        with pytest.raises(labctl.InstrumentError, match=r"stage: .* did not answer"):
            bench.run(Tilt)
        emulation.served["stage"].silent = False
        assert bench.run(Tilt).status == "finished"
        emulation.served["stage"].silent = True
        assert "goes without the stage" in bench.run(Tone).results["warnings"][0]


def test_a_vented_chamber_is_pumped_down_before_any_voltage(emulated):
    world = emulated.emulation.world
    world.around.pressure = world.targets.pressure = 101_325
    emulated.emulation.history.clear()
    with pytest.raises(labctl.Tripped, match="pressure limit"):
        emulated.run(Tone)
    assert not any(change.level for change in emulated.emulation.history)
    assert emulated.run("sweep", points=2).status == "finished"
