import pytest

import labctl
from labctl.core.events import Live, Paused, Progress

# Closed forms at 30 V and 100 Pa.
F0, Q = 189_145.5, 1486.5


@pytest.mark.parametrize("route", ["daq", "lock-in"])
def test_finds_the_resonance_and_both_jumps(bench, route):
    run = bench.run("sweep", start="189kHz", stop="189.8kHz", points=161, route=route, seed=1)
    results = run.results
    assert results["jump_up"] == pytest.approx(189_360, abs=15)
    assert results["jump_down"] == pytest.approx(189_595, abs=15)
    assert abs(results["f0"] - F0) < 4 * results["f0_error"] < 3
    assert abs(results["q"] - Q) < 4 * results["q_error"] < 0.01 * Q + 2
    assert results["warnings"] == []
    assert run.read("points")["direction"].tolist() == ["up"] * 161 + ["down"] * 161


def test_at_1_v_it_finds_the_papers_jump_and_says_where_the_other_is(bench):
    results = bench.run("sweep", vac=1, start=189e3, stop=190e3, points=201, seed=1).results
    assert results["jump_up"] == pytest.approx(189_505, abs=15)
    assert results["jump_down"] is None
    assert "ended on the upper branch" in results["warnings"][0]


def test_at_1_v_the_jump_down_is_where_runge_kutta_puts_it(bench):
    """With 256 steps a cycle and the same 5 Hz steps, it falls after 191,560 Hz."""
    settings = {"start": 188_900, "stop": 191_900, "points": 601, "direction": "up"}
    assert bench.run("sweep", vac=1, seed=1, **settings).results["jump_down"] == pytest.approx(
        191_562, abs=15
    )


def test_a_weak_drive_has_no_jumps(bench):
    results = bench.run("sweep", vac="20 mV", points=101, direction="down", seed=1).results
    assert results["q"] == pytest.approx(Q, rel=0.015)
    assert (results["jump_up"], results["jump_down"]) == (None, None)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"start": 150e3, "stop": 151e3}, "no resonance"),
        ({"dwell": "3 ms"}, "settled"),
        ({"vac": 1, "direction": "up"}, "both sides"),
        ({"vdc": 45, "dwell": "20 ms"}, "No fit"),
    ],
)
def test_data_that_it_cannot_describe_gets_no_number(bench, settings, reason):
    results = bench.run("sweep", points=101, seed=1, **settings).results
    assert (results["f0"], results["q"]) == (None, None)
    assert reason in results["warnings"][0]


def test_it_finds_a_resonance_anywhere_and_takes_its_dwell_from_q(bench):
    """At 1 kPa, 1/Q is 1/20000 + 1000/162160, and the bias lowers Q by 0.9%."""
    run = bench.run("sweep", start="20 kHz", stop="400 kHz", points=61, pressure="1 kPa", seed=1)
    assert run.results["f0"] == pytest.approx(F0, abs=4 * run.results["f0_error"])
    assert run.results["q"] == pytest.approx(0.991 / (1 / 20_000 + 1000 / 162_160), rel=0.01)
    assert run.results["bench_time"] < 2


def test_a_backward_range_is_refused(bench):
    with pytest.raises(labctl.InputError, match="stop: 189 kHz must be above start"):
        bench.run("sweep", start=190e3, stop=189e3)


@pytest.mark.parametrize("brief", [False, True])
def test_a_pause_on_the_upper_branch_does_not_lose_it(bench, events, brief):
    settings = {"start": 189_340, "stop": 189_620, "points": 71, "direction": "up"}
    job = bench.start("sweep", realtime=True, seed=1, **settings)
    events.wait_for(Live)
    job.pause()
    if brief:
        # Long enough to be noticed, but over before the queued drive has played.
        seen = events.of(Progress)[-1].done
        events.wait_for(Progress, lambda event: event.done > seen + 8)
    else:
        events.wait_for(Paused)
    job.pause(False)
    run = job.wait()
    points = run.read("points")
    assert any("Repeating" in entry.get("text", "") for entry in run.journal())
    assert points["amplitude"][points["frequency"] < 189_585].min() > 0.8


def test_clipped_input_is_flagged_and_not_fitted(bench_file):
    path = bench_file(add='[setups.beam.simulation]\ngain = "60 V"\n')
    run = labctl.run("sweep", bench=path, points=41, allow_pull_in=True)
    assert run.results["q"] is None
    assert "No fit: the input clipped." in run.results["warnings"]
    assert 0 < (run.read("plays")["clipped"] > 0).sum() < 82
