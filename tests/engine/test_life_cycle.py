"""Runs through a real worker process, and every way in which they end."""

import contextlib
import enum
import itertools
import subprocess
import sys
import time
from pathlib import Path
from typing import ClassVar

import h5py
import numpy as np
import pytest

import labctl
from labctl import Experiment, Play, Result, Row, Set, tone
from labctl.core.events import Block, Ended, Live, Notice, Paused, Progress, Readings, Started


class Count(Result):
    units_seen: int


class Tones(Experiment):
    count: int = 5
    seconds: float = 0.01
    last_volts: float = 0.1

    def plan(self):
        yield Set(bias=5)
        for n in range(self.count):
            yield Play(tone(189e3, self.last_volts if n == self.count - 1 else 0.1, self.seconds))

    def analyse(self, recording):
        for unit in recording:
            yield Count(units_seen=unit.number + 1)


def no_run_was_made():
    return not list(Path().rglob("*.h5"))


def test_a_run_logs_what_it_streamed(bench, events, assert_ends_safe):
    run = bench.run(Tones(count=3), raw=True, sample="A1", note="first", seed=5)
    assert (run.status, run.sample, run.note, run.seed) == ("finished", "A1", "first", 5)
    assert run.results == {"units_seen": 3, "bench_time": 0.03, "warnings": []}
    assert run.simulated
    assert run.bench == bench.file.text
    assert run.instruments["daq"]["settings"]["bits"] == 16
    envelope = run.read("envelope")
    streamed = [block.columns["x"] for block in events.of(Block) if block.stream == "envelope"]
    np.testing.assert_array_equal(envelope["x"], np.concatenate(streamed))
    np.testing.assert_allclose(np.diff(envelope["time"]), 50e-6, rtol=1e-6)
    assert np.bincount(envelope["unit"]).tolist() == [200] * 3
    assert 60_000 < run.streams["raw"].rows < 61_000
    assert [event.done for event in events.of(Progress)] == [0, 1, 2, 3]
    assert [type(e) for e in events if isinstance(e, Started | Ended)] == [Started, Ended]
    assert_ends_safe(run)


def test_the_seed_fixes_the_noise(bench):
    first, again, other = (bench.run(Tones, seed=seed).read("nodes")["x"] for seed in (1, 1, 2))
    np.testing.assert_allclose(first, again, atol=1e-4)
    assert np.abs(first - other).max() > 1e-3


def test_a_bad_last_step_is_refused_before_anything_moves(bench, events):
    with pytest.raises(labctl.LimitError, match=r"5\.5 V is beyond"):
        bench.run(Tones, count=200, last_volts=5.5)
    assert no_run_was_made()
    assert not any(event.values.get("bias") for event in events.of(Readings))


def test_a_limited_parameter_is_refused_by_name(bench):
    with pytest.raises(labctl.LimitError) as refusal:
        bench.start("sweep", vac="7 V", vdc=-70)
    assert list(refusal.value.fields) == ["vac", "vdc"]


def test_the_worker_checks_each_step_again(bench, assert_ends_safe, monkeypatch):
    class TooStrong(Experiment):
        def plan(self):
            yield Set(bias=5)
            yield Play(tone(189e3, 9, 0.01))

    # This disables the front's check, but not the worker's, which has its own process.
    monkeypatch.setattr("labctl.bench.safety.limits.check_limit", lambda *_: None)
    monkeypatch.setattr("labctl.bench.acquirers.daq._STEP_ALLOWANCE", 9)
    with pytest.raises(labctl.LimitError, match="drive limit"):
        bench.run(TooStrong, out="run.h5", allow_pull_in=True)
    run = labctl.load("run.h5")
    assert (run.status, run.streams["plays"].rows) == ("failed", 0)
    assert_ends_safe(run)


def test_an_endless_plan_is_refused(bench, monkeypatch):
    class Endless(Experiment):
        def plan(self):
            return itertools.repeat(labctl.Wait(1))

    monkeypatch.setattr("labctl.engine.plan.validation.MOST_STEPS", 1000)
    with pytest.raises(labctl.InputError, match="at most 1,000 steps"):
        bench.run(Endless)


def test_an_existing_file_is_left_alone(bench):
    Path("run.h5").write_text("precious")
    with pytest.raises(labctl.InputError, match="never overwritten"):
        bench.run(Tones, out="run.h5")
    assert Path("run.h5").read_text() == "precious"


def test_an_analysis_that_fails_before_reading_moves_nothing(bench):
    class Unready(Tones):
        def analyse(self, recording):
            raise labctl.InputError("no model")

    with pytest.raises(labctl.InputError, match="no model"):
        bench.run(Unready)
    assert no_run_was_made()


def test_a_failing_analysis_ends_safe_with_its_data(bench, assert_ends_safe):
    class Broken(Tones):
        def analyse(self, recording):
            for unit in recording:
                yield Count(units_seen=1 // (2 - unit.number))

    with pytest.raises(ZeroDivisionError):
        bench.run(Broken, count=3000, out="run.h5")
    run = labctl.load("run.h5")
    assert run.status == "failed"
    assert "ZeroDivisionError" in run.error
    assert 3 <= run.streams["plays"].rows < 3000
    assert_ends_safe(run)


@pytest.mark.parametrize("emergency", [False, True])
def test_a_stop_does_not_wait_for_the_unit(bench, events, assert_ends_safe, emergency):
    job = bench.start(Tones, count=2, seconds=500, realtime=True)
    events.wait_for(Block)
    with pytest.raises(labctl.LabctlError, match="busy"):
        bench.start(Tones)
    bench.outputs_off().result(60) if emergency else job.abort()
    run = job.wait()
    assert run.status == "aborted"
    assert run.streams["envelope"].rows > 0
    assert run.streams["plays"].rows == 0
    assert_ends_safe(run)


def test_a_stop_ends_a_ramp_and_a_wait(bench, events, assert_ends_safe):
    class Slow(Experiment):
        def plan(self):
            yield Set(bias=60)
            yield labctl.Wait(3600)

    job = bench.start(Slow, realtime=True)
    events.wait_for(Readings, lambda event: event.values.get("bias", 0) > 0)
    job.abort()
    assert_ends_safe(job.wait())
    assert max(event.values.get("bias", 0) for event in events.of(Readings)) < 60


def test_a_pause_rests_between_units_and_loses_none(bench, events, commands):
    job = bench.start(Tones, count=30, seconds=0.05, realtime=True)
    events.wait_for(Live)
    job.pause()
    events.wait_for(Paused)
    assert [e.values["drive"] for e in events.of(Readings) if "drive" in e.values][-1] == 0
    job.pause(False)
    run = job.wait()
    assert np.bincount(run.read("envelope")["unit"]).tolist() == [1000] * 30
    assert commands(run).count("daq.start()") == 2


def test_the_worker_runs_only_a_bounded_way_ahead_of_the_analysis(bench, events, monkeypatch):
    monkeypatch.setattr("labctl.engine.ipc.plan_stream._SECONDS_AHEAD", 1.0)
    leads = []

    class Slow(Tones):
        def analyse(self, recording):
            for unit in recording:
                time.sleep(0.02)
                leads.append(events.of(Block)[-1].columns["unit"][0] - unit.number)
                yield Count(units_seen=unit.number + 1)

    assert bench.run(Slow, count=60, seconds=0.1).results["units_seen"] == 60
    assert max(leads) <= 12


def test_in_real_time_a_drive_that_runs_out_ends_the_run(bench, events, assert_ends_safe):
    class Late(Experiment):
        def plan(self):
            playing = events.of(Started)
            yield Play(tone(189e3, 0.1, 0.6))
            if playing:
                events.wait_for(Ended)
            yield Play(tone(189e3, 0.1, 0.6))

    with pytest.raises(labctl.InstrumentError, match="fell behind"):
        bench.run(Late, realtime=True, out="run.h5")
    assert_ends_safe(labctl.load("run.h5"))


def test_a_study_needs_no_plan_and_logs_its_rows(bench, commands):
    class Line(Row):
        table: ClassVar[str] = "lines"
        name: str
        width: labctl.Metres

    class Study(Experiment):
        tables = (Line,)

        def analyse(self, recording):
            yield Line(name="é", width=3e-6)
            yield Count(units_seen=len(recording))

    run = bench.run(Study)
    assert run.read("lines") == {"name": ["é"], "width": [3e-6]}
    assert run.streams["lines"].units["width"] == "m"
    assert (run.simulated, run.results["units_seen"], commands(run)) == (False, 0, [])


def test_a_failing_listener_does_not_end_the_run():
    with labctl.Bench(listener=lambda event: 1 / 0) as bench:
        assert bench.run(Tones).status == "finished"


def test_a_killed_worker_is_replaced_and_its_file_repaired(listener, eventually, real_process):
    with labctl.Bench(listener=listener) as bench:
        job = bench.start(Tones, count=1, seconds=500, realtime=True, out="run.h5")
        listener.wait_for(Block)
        eventually(lambda: labctl.load("run.h5").streams["envelope"].rows)
        real_process(bench.worker_pid).kill()
        with pytest.raises(labctl.LabctlError, match="worker process ended"):
            job.wait()
        assert "was lost" in listener.wait_for(Notice, lambda n: n.warning).text
        with h5py.File("run.h5") as file:
            assert file.attrs["status"] == "interrupted"
            assert len(file["data/envelope/x"]) > 0
        assert bench.run(Tones).status == "finished"


def test_when_the_front_is_killed_the_worker_ends_safe(eventually, assert_ends_safe):
    code = """
import labctl, os
def show(event):
    if isinstance(event, labctl.events.Progress) and event.done > 100:
        os._exit(9)
bench = labctl.Bench(listener=show)
bench.run("sweep", vdc=5, realtime=True, out="run.h5")
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 9
    run = eventually(lambda: (run := labctl.load("run.h5")).status != "running" and run)
    assert (run.status, run.error) == ("interrupted", "the program that started this run ended")
    assert run.results["bench_time"] > 0.5
    assert_ends_safe(run)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([Play(tone(189e3, 5, 1)), Set(bias=20), Play(tone(189e3, 1, 1), True)], "directly follow"),
        ([Play(labctl.Levels([0], 60))], "at most 20,000,000 rows"),
        ([Play(tone(189e3, 1, 601))], "at most 600 s"),
        ([labctl.Together()], "at least one action"),
    ],
)
def test_a_plan_that_cannot_be_kept_is_refused(bench, steps, message):
    class Fixed(Experiment):
        def plan(self):
            yield from steps

    with pytest.raises(labctl.InputError, match=message):
        bench.run(Fixed)
    assert no_run_was_made()


def test_a_drive_changed_after_its_check_does_not_play(bench, events):
    drive = tone(189e3, 0.1, 0.01)

    class Sly(Experiment):
        def plan(self):
            drive.volts.flags.writeable = True
            drive.volts[:] = 9 if events.of(Started) else 0.1
            yield Play(drive)

    with pytest.raises(labctl.InputError, match="not the one that was checked"):
        bench.run(Sly)


def test_an_analysis_that_swallows_the_stop_is_still_aborted(bench, events):
    class Deaf(Tones):
        def analyse(self, recording):
            with contextlib.suppress(Exception):
                yield from super().analyse(recording)

    job = bench.start(Deaf, count=1000, realtime=True)
    events.wait_for(Live)
    job.abort()
    assert job.wait().status == "aborted"


def test_results_of_the_users_own_types_are_stored_plainly(bench):
    class Grade(enum.StrEnum):
        GOOD = "good"

    class Graded(Result):
        grades: list[Grade]
        extra: dict

    class Study(Experiment):
        def analyse(self, recording):
            yield Graded(grades=[Grade.GOOD], extra={"x": np.array([1.5, np.nan], "f4")})

    run = bench.run(Study)
    assert (run.results["grades"], run.results["extra"]) == (["good"], {"x": [1.5, None]})
    with h5py.File(run.path):
        assert labctl.load(run.path).results == run.results


@pytest.mark.skipif(sys.platform == "win32", reason="there is no fork")
def test_a_forked_child_does_not_keep_the_worker_alive():
    code = """
import labctl, multiprocessing
with labctl.Bench() as bench:
    pool = multiprocessing.get_context("fork").Pool(1)
assert pool.apply(abs, (-1,)) == 1
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
