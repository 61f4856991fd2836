"""The pull-in guard against the beam's full equation: it misses nothing, and does not cry wolf."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl import Play, Set, tone
from labctl.bench import read_bench_file
from labctl.bench.safety.pull_in_guard import PullIn, Ringing, check_travel, ringing_after

BEAM = read_bench_file().setups["beam"]
USUAL = Set(bias=30, pressure=100)
HIGH_Q = """
[setups.beam.model]
natural_frequency = "35.3 kHz"
cubic = -0.3
intrinsic_q = 25000
damping_pressure = "100 kPa"
"""


@pytest.fixture
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return lambda name: import_module(f"benchmarks.{name}")


def test_a_ringdown_at_high_q_raises_no_false_alarm(bench_file):
    changes = {'"189.146 kHz"': '"35 kHz"', "q = 1500": "q = 20000", '"100 Pa"': '"1 Pa"'}
    run = labctl.run("ringdown", bench=bench_file(changes, add=HIGH_Q), seed=1, repeats=2)
    assert run.results["q"] == pytest.approx(20_000, rel=0.03)


def test_a_loop_of_short_tones_is_refused_before_the_ringing_builds_up():
    with labctl.Bench() as bench:
        bench.set(bias=30, pressure=100)
        travels, refusals = [], []
        for n in range(60):
            drive = tone(189_000 + 50 * n, 5, 5e-4)
            try:
                unit = bench.play(drive)
            except PullIn as refusal:
                refusals.append(str(refusal))
                bench.wait(0.05)
                unit = bench.play(drive)
            travels.append(np.abs(unit.envelope.values).max() / 5)
    assert 0.3 < max(travels) < 0.75
    assert refusals
    assert all("safe after a wait" in refusal for refusal in refusals)


def test_what_a_tone_leaves_covers_the_next_at_its_worst_phase(benchmarks):
    push, pause = Play(tone(189_300, 2, 5e-4)), 1e-4
    ringing, predicted = 0.0, []
    for _ in range(4):
        travel = check_travel(lambda: [USUAL, push], BEAM, ringing)
        ringing = ringing_after(travel.ringing, pause, BEAM, USUAL.targets)
        predicted.append(travel.peak)
    steps = [USUAL, *[push, labctl.Wait(pause)] * 4]
    true = benchmarks("full_equation").true_travel(steps, BEAM.model, np.random.default_rng(0))
    assert 1.5 * predicted[0] < true < predicted[-1] < 1.4 * true


def test_ringing_decays_at_the_slower_of_the_rates_then_and_now():
    ringing, usual, vacuum = Ringing(read_bench_file()), USUAL.targets, {"bias": 30, "pressure": 1}
    drive = ringing.begin("beam", usual, 0.02)
    ringing.count(1.0)
    assert ringing.now("beam", usual) == 0.02
    ringing.end("beam", drive, 0.01)
    ringing.count(0.005)
    for conditions in (usual, vacuum):
        rate = np.pi * 190_860 * (1 / 20_000 + conditions["pressure"] / 162_160)
        assert ringing.now("beam", conditions) == pytest.approx(0.01 * np.exp(-0.005 * rate), 0.01)


# Beside the first, each of these beams has a plan on which a simpler guard goes wrong.
@pytest.mark.parametrize(
    ("seed", "beam"),
    [(1602, 2), (7, 14), (7, 15), (7, 17), (7, 36), (7, 55), (8, 11), (1601, 33), (1603, 3)],
)
def test_on_random_beams_no_passed_plan_goes_too_far(benchmarks, seed, beam):
    verdicts = list(benchmarks("guard").verdicts(seed, [beam]))
    assert [each for each in verdicts if each.passed and each.travel > 1] == []
    assert 0.8 < max(each.at_edge for each in verdicts) <= 1
    assert [each for each in verdicts if each.harmless and not each.passed] == []


def test_the_experiments_run_with_their_defaults_on_a_beam_that_softens(benchmarks):
    defaults = benchmarks("defaults")
    names = ("sweep", "amplitude-sweep", "ringdown", "identify")
    assert [ended for *_, ended in defaults.outcomes(1602, [20], names)] == [defaults.PASSED] * 4


def test_a_default_sweep_is_refused_where_it_truly_goes_too_far(benchmarks, bench_file):
    defaults, path = benchmarks("defaults"), bench_file({"bias_slew": "travel = 0.2\nbias_slew"})
    with labctl.Bench(path, connect=False) as bench:
        assert defaults.outcome(bench, "sweep", "beam", ".", plays=False) == defaults.TOO_FAR
