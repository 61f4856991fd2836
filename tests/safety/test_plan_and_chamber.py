"""What plays is what was checked, and the guard knows the chamber and the ringing as they are."""

import numpy as np
import pytest

import labctl
from labctl import Experiment, Play, Set, Wait, tone
from labctl.core.events import Notice

CAREFUL = {'bias = "60 V"': 'bias = "60 V"\ntravel = "18 %"'}
STRONG = {'drive = "5 V"': 'drive = "10 V"'}


def fixed(*steps):
    return type("Fixed", (Experiment,), {"plan": lambda self: iter(steps), "__module__": __name__})


def largest_travel(run):
    envelope = run.read("envelope")
    return np.hypot(envelope["x"], envelope["y"]).max() / 5


@pytest.mark.parametrize("change", ["volts", "more steps", "fewer steps"])
def test_a_plan_that_changes_after_its_check_stops_before_that_step(bench_file, change):
    class Changing(Experiment):
        _changed: str = ""

        def plan(self):
            yield Set(pressure=100, bias=30)
            yield Play(tone(189_500, 0.1, 0.01))
            if self._changed != "fewer steps":
                yield Play(tone(189_500, 9.8 if self._changed == "volts" else 0.1, 0.01))
            if self._changed == "more steps":
                yield Play(tone(189_500, 9.8, 0.01))

        def analyse(self, recording):
            self._changed = change
            yield from (unit for unit in recording if not unit)

    with pytest.raises(labctl.InputError, match="not the one that was checked"):
        labctl.run(Changing, bench=bench_file(STRONG), out="run.h5")
    run = labctl.load("run.h5")
    assert run.status == "failed"
    assert run.read("plays")["peak"].max(initial=0) <= 0.1


def test_a_stage_without_a_drive_returns_when_its_steps_are_done(bench):
    seen = []

    class Stepping(Experiment):
        has_stages = True

        def plan(self):
            yield Set(bias=0)

        def analyse(self, recording):
            for volts in (3, 6):
                list(recording.stage(lambda volts=volts: [Set(bias=volts), Wait("100 ms")]))
                seen.append(bench.read()["bias"])
            yield from ()

    bench.run(Stepping, realtime=True)
    assert seen == [3, 6]


def test_a_wait_takes_text_with_a_unit():
    assert Wait("1 s") == Wait("1000 ms") == Wait(1)
    with pytest.raises(labctl.InputError):
        Wait("1 V")


def test_the_guard_takes_the_pressure_that_an_earlier_run_left(bench_file):
    """The set-up states no pressure, so nothing but the gauge tells that the Q has risen."""
    path = bench_file(CAREFUL | {'pressure = "100 Pa"': ""})
    above_resonance = fixed(Set(bias=30), Play(tone(189_170, 0.4, 0.2)))
    with labctl.Bench(path) as bench:
        at_100_pascals = largest_travel(bench.run(above_resonance))
        bench.run(fixed(Set(pressure=5)))
        at_5_pascals = largest_travel(bench.run(above_resonance, allow_pull_in=True))
        assert at_100_pascals < 0.18 < at_5_pascals
        with pytest.raises(labctl.LimitError, match="largest safe drive"):
            bench.run(above_resonance)


def test_the_guard_takes_the_temperature_at_which_a_device_is_driven_by_hand(bench_file):
    """This beam's resonance falls by 5% when hot, onto a tone that is harmless when it is cold."""
    path = bench_file(CAREFUL, add="[setups.beam.model]\ndrift = -900e-6")
    with labctl.Bench(path) as bench:
        bench.run(fixed(Set(temperature=353)), setup="beam")
        bench.set(bias=30, setup="beam")
        warming = bench.read()["temperature"] - 295
        assert warming > 40
        drive = tone(189_146 * (1 - 900e-6 * warming), 4, 0.02)
        with pytest.raises(labctl.LimitError, match="largest safe drive"):
            bench.play(drive)
        bench.wait(600)
        bench.read()
        assert abs(bench.play(drive).envelope.values).max() < 0.5


def test_a_run_waits_until_the_heat_of_an_earlier_run_has_gone(listener):
    with labctl.Bench(listener=listener) as bench:
        cold = bench.run("sweep", points=61, vac=0.05, seed=1).results
        assert not [each for each in listener.of(Notice) if "drifting" in each.text]
        bench.run("sweep", points=21, vac=0.05, temperature="65 degC")
        after = bench.run("sweep", points=61, vac=0.05, seed=2).results
    assert [each for each in listener.of(Notice) if "may still be drifting" in each.text]
    assert after["f0"] == pytest.approx(cold["f0"], abs=4 * cold["f0_error"] + 0.3)


def test_a_stage_waits_for_ringing_that_would_make_it_unsafe(bench_file):
    """Each burst is safe from rest, and they would build up if they followed each other at once."""

    class Bursts(Experiment):
        has_stages = True

        def plan(self):
            yield Set(pressure=100, bias=30)

        def analyse(self, recording):
            for _ in range(12):
                list(recording.stage(lambda: [Play(tone(189_146, 2, 4e-4))]))
            yield from ()

    run = labctl.run(Bursts, bench=bench_file(CAREFUL))
    assert run.status == "finished"
    assert 0.1 < largest_travel(run) < 0.18
    assert np.diff(run.read("plays")["time"]).max() > 5e-3
