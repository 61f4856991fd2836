import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import labctl
from labctl import Experiment, Play, tone
from labctl.core.events import Block, Live, Progress

UPPER_BRANCH = {"start": 189.2e3, "stop": 190.4e3, "points": 121, "vac": 1, "direction": "up"}


def broken_off(experiment, after, killing=None, bench=None, **settings):
    def listen(event):
        if isinstance(event, Progress) and event.done == after:
            if killing:
                killing(opened.worker_pid).kill()
            else:
                job.abort()

    with labctl.Bench(bench, listen) as opened:
        job = opened.start(experiment, out="run.h5", **settings)
        job.join()
    return labctl.load("run.h5")


def command(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "labctl", *arguments, "--json"], capture_output=True
    )
    return done.returncode, json.loads(done.stdout)


def test_digits_resumed_after_a_kill_scores_as_an_unbroken_run(bench, real_process):
    whole = bench.run("digits", count=100, seed=3)
    broken = broken_off("digits", 40, killing=real_process, count=100, seed=3, sample="A1")
    assert broken.status == "interrupted"
    assert 0 < broken.streams["units"].rows < 100
    run = bench.start_resume("run.h5").wait()
    assert (run.status, run.error, run.sample, run.path) == ("finished", "", "A1", broken.path)
    # After the break the noise is another draw, which can turn a few doubtful images.
    x, unbroken = run.read("nodes")["x"], whole.read("nodes")["x"]
    assert np.std(x - unbroken) < 0.1 * np.std(unbroken)
    assert run.results["accuracy"] == pytest.approx(whole.results["accuracy"], abs=0.061)
    assert run.results["bench_time"] == whole.results["bench_time"]
    for stream, column in (("images", "mnist_index"), ("nodes", "unit"), ("nodes", "drive")):
        np.testing.assert_array_equal(run.read(stream)[column], whole.read(stream)[column])
    assert (np.diff(run.read("envelope")["time"]) > 0).all()
    (note,) = run.journal("resumed")
    assert (note["unit"], note["after"]) == (broken.streams["units"].rows, "interrupted")
    with h5py.File(run.path) as file:
        assert len(file["data/nodes/x"]) == whole.streams["nodes"].rows
    assert labctl.replay("run.h5").results == run.results


@pytest.mark.parametrize("route", ["daq", "lock-in"])
def test_a_resumed_sweep_is_back_on_its_branch(bench, route):
    whole = bench.run("sweep", route=route, **UPPER_BRANCH).read("points")
    broken = broken_off("sweep", 60, route=route, **UPPER_BRANCH)
    # Below this point there is only one branch to be on.
    assert 40 < broken.streams["units"].rows < 121
    points = bench.start_resume("run.h5").wait().read("points")
    np.testing.assert_array_equal(points["frequency"], whole["frequency"])
    np.testing.assert_allclose(points["amplitude"], whole["amplitude"], rtol=0.01)


def test_a_lot_resumed_on_real_drivers_from_the_command_line(emulate):
    emulation = emulate("daq", "stage", "handler")
    broken = broken_off("accelerometer-test", 2, bench=emulation.path, parts=30, raw=True)
    assert broken.streams["units"].rows < 30
    emulation.path.write_text(emulation.text.replace('"0.1 V/fF"', '"0.2 V/fF"'), "utf-8")
    assert (
        "set-up has changed since the run began: readout_gain"
        in command("resume", "run.h5")[1]["error"]
    )
    emulation.path.write_text(emulation.text, "utf-8")
    code, outcome = command("resume", "run.h5")
    assert (code, outcome["status"], outcome["results"]["rejected"]) == (0, "finished", 0)
    run = labctl.load("run.h5")
    assert run.read("parts")["part"].tolist() == [f"P{n:04}" for n in range(1, 31)]
    start, scaling = (
        run.read("plays")["first_sample"][-1],
        run.instruments["daq"]["settings"]["scaling"][0],
    )
    raw = np.polynomial.polynomial.polyval(run.read("raw")["counts"][start:][:596], scaling)
    np.testing.assert_allclose(raw, run.read("signal")["volts"][-596:], atol=1e-5)
    assert command("replay", "run.h5")[1]["results"] == outcome["results"]
    assert "has finished" in command("resume", "run.h5")[1]["error"]


def test_a_replay_is_identical_unless_the_analysis_is_changed(bench, events):
    run = bench.run("sweep", points=61, out="run.h5")
    live = [len(events.of(Live)), sum(len(block.columns["unit"]) for block in events.of(Block))]
    before = Path("run.h5").read_bytes()
    events.clear()
    again = bench.start_replay("run.h5").wait()
    assert (again.results, again.simulated, again.replay_of) == (run.results, True, str(run.path))
    np.testing.assert_equal(again.read("points"), run.read("points"))
    assert [len(events.of(Live)), sum(len(b.columns["unit"]) for b in events.of(Block))] == live
    code, other = command("replay", "run.h5", "--average", "10%", "--out", "other.h5")
    assert (code, labctl.load("other.h5").parameters["average"]) == (0, 0.1)
    assert 0 < abs(other["results"]["q"] / run.results["q"] - 1) < 0.01
    with pytest.raises(labctl.InputError, match="vac: it changes what is played"):
        labctl.replay("run.h5", vac=0.4, average=0.5)
    with pytest.raises(labctl.InputError, match="is a replay"):
        labctl.replay("other.h5")
    assert Path("run.h5").read_bytes() == before


def test_a_broken_run_replays_as_far_as_it_got():
    broken = broken_off("digits", 10, count=200)
    again = labctl.replay("run.h5")
    assert (again.status, again.results["images"]) == ("aborted", broken.streams["units"].rows - 1)


def test_a_run_of_ones_own_experiment_needs_that_same_code(bench):
    volts = [0.1]

    class Own(Experiment):
        def plan(self):
            yield Play(tone(189e3, volts[0], 0.01))

    bench.run(Own, out="run.h5")
    with pytest.raises(labctl.InputError, match="own is not installed"):
        labctl.replay("run.h5")
    assert labctl.replay("run.h5", Own).status == "finished"
    volts[0] = 0.2
    with pytest.raises(labctl.InputError, match="its code has changed"):
        labctl.replay("run.h5", Own)


def test_a_run_is_never_taken_for_the_installed_experiment_of_its_name(bench):
    Path("mine.py").write_text(
        "import labctl\n"
        "class Sweep(labctl.Experiment):\n"
        "    def plan(self):\n"
        "        yield labctl.Play(labctl.tone(189e3, 0.1, 0.01))\n"
    )
    run = bench.run("mine.py")
    assert (run.experiment, labctl.Recipe.of(run).experiment) == (
        "sweep",
        str(Path("mine.py").absolute()),
    )
    with pytest.raises(labctl.InputError, match=r"mine\.py is not installed"):
        labctl.replay(run.path)
    assert labctl.replay(run.path, "mine.py").status == "finished"
