"""Each way to end a run, in each of its phases, with real processes on the emulators."""

import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

import labctl

SCRIPT = Path(__file__).with_name("phased_run.py")
in_each_phase = pytest.mark.parametrize(
    "phase", ["set-up", "ramp", "streaming", "pause", "shutdown"]
)
posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signal")


def allowed(status, phase):
    """In the first phase there may be no file yet, and in the last the plan is complete."""
    return {status, *{"set-up": [None], "shutdown": ["finished"]}.get(phase, ())}


@contextmanager
def front(rig, phase, *more):
    """The script's process and its worker's, once the run is in that phase."""
    command = [sys.executable, SCRIPT, rig.path, phase, *more]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as script:
        try:
            yield script, psutil.Process(int(script.stdout.readline()))
            script.communicate(timeout=60)
        finally:
            script.kill()


def gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("how", ["abort", "exception"])
def test_an_abort_or_an_exception_in_each_phase(rig, phased, true_status, how):
    reached, herald = threading.Event(), None

    class Exploding(phased.Phased):
        def plan(self):
            yield from super().plan()
            # Only the walk that feeds the worker explodes, and not those that check the plan.
            if threading.current_thread().name == "plan" and herald.job.experiment.count > 2:
                reached.wait(60)
                raise ZeroDivisionError

        def analyse(self, recording):
            for _ in range(len(recording) * (phase != "set-up")):
                next(iter(recording))
            reached.wait(60)
            yield 1 / 0

    def listen(event):
        if herald:
            herald(event)

    with labctl.Bench(rig.path, listen) as bench:
        for phase in phased.PHASES:
            reached.clear()
            herald = phased.Herald(phase, reached.set)
            job = herald.start(bench, phased.Phased if how == "abort" else Exploding)
            assert reached.wait(60)
            if how == "abort":
                job.abort()
            job.join()
            rig.assert_safe_and_gentle()
            status = "aborted" if how == "abort" else "failed"
            assert true_status() in allowed(status, phase)
            assert job.ended.status == (true_status() or status)
            assert how == "abort" or isinstance(job.ended.error, ZeroDivisionError)
            Path("run.h5").unlink(missing_ok=True)


@in_each_phase
@pytest.mark.parametrize(
    "signals",
    [
        pytest.param(["SIGINT"], marks=posix),
        pytest.param(["SIGINT", "SIGINT"], marks=posix),
        pytest.param(["SIGTERM"], marks=posix),
        ["kill"],
    ],
    ids="+".join,
)
def test_a_signal_to_the_front(rig, true_status, real_process, eventually, phase, signals):
    with front(rig, phase) as (script, worker):
        for name in signals:
            real_process(script.pid).kill() if name == "kill" else script.send_signal(
                getattr(signal, name)
            )
            time.sleep(0.1)
        script.wait(60)
        if signals[0] == "SIGINT":
            assert rig.outputs() == {}
    eventually(lambda: gone(worker))
    rig.assert_safe_and_gentle()
    assert true_status() in allowed("interrupted", phase)


@in_each_phase
def test_a_killed_worker(rig, phased, true_status, real_process, phase):
    herald = phased.Herald(phase, lambda: real_process(bench.worker_pid).kill())
    with labctl.Bench(rig.path, herald) as bench:
        bench.opened.result()
        herald.start(bench).join()
        assert isinstance(herald.job.ended.error, labctl.Interrupted)
        rig.assert_safe_and_gentle()
        assert true_status() in allowed("interrupted", phase) - {"finished"}


@posix
def test_a_worker_that_is_told_to_end(rig, phased, true_status):
    herald = phased.Herald("streaming", lambda: psutil.Process(bench.worker_pid).terminate())
    with labctl.Bench(rig.path, herald) as bench, pytest.raises(labctl.Interrupted, match="told"):
        herald.start(bench).wait()
    rig.assert_safe_and_gentle()
    assert true_status() == "interrupted"


def test_a_hung_worker_is_ended(rig, phased, true_status, real_process, monkeypatch):
    monkeypatch.setattr("labctl.engine.ipc.worker_client.WORKER_TIME_LIMIT", 1.5)
    herald = phased.Herald("streaming", lambda: real_process(bench.worker_pid).suspend())
    with labctl.Bench(rig.path, herald) as bench, pytest.raises(labctl.Interrupted, match="hung"):
        herald.start(bench).wait()
    rig.assert_safe_and_gentle()
    assert true_status() == "interrupted"


def test_a_hung_front_loses_its_outputs(rig, true_status, real_process, eventually):
    with front(rig, "pause", "1.5") as (script, _):
        real_process(script.pid).suspend()
        eventually(lambda: labctl.load("run.h5").status != "running")
        rig.assert_safe_and_gentle()
        assert eventually(lambda: not Path("run.h5").read_bytes()[11])
        assert true_status() == "interrupted"
        real_process(script.pid).resume()
        assert "stopped responding" in script.stderr.read()


def test_when_both_die_the_next_start_repairs_and_reports(rig, true_status, real_process, listener):
    with front(rig, "pause") as (script, worker):
        victims = real_process(worker.pid), real_process(script.pid)
        for action in (psutil.Process.suspend, psutil.Process.kill):
            list(map(action, victims))
    with labctl.Bench(rig.path, listener) as bench:
        bench.opened.result()
    said = " ".join(event.text for event in listener.of(labctl.events.Notice))
    assert "The bias is ON: 8 V" in said
    assert "has been repaired" in said
    assert (rig.outputs(), true_status()) == ({"bias": 8}, "interrupted")
    command = [sys.executable, "-m", "labctl", "bench", "safe", "--bench", rig.path]
    assert "is off" in subprocess.check_output(command, text=True)
    rig.assert_safe_and_gentle()


def test_a_second_program_is_told_who_has_the_bench(rig):
    Path("copy.toml").write_text(rig.text + "\n# A copy is no way round.", "utf-8")
    with front(rig, "pause") as (script, _):
        with pytest.raises(labctl.BenchInUse, match=r"phased_run\.py.*process \d+"):
            labctl.run("loopback", setup="beam", bench="copy.toml")
        assert rig.outputs() == {"bias": 8}
        script.kill()
    with labctl.Bench("copy.toml") as bench:
        bench.opened.result()


def test_an_analysis_that_hangs_does_not_keep_a_stopped_run_open(
    bench, phased, true_status, monkeypatch
):
    monkeypatch.setattr("labctl.engine.run.job._ANALYSIS_GRACE", 0.1)
    stuck, never = threading.Event(), threading.Event()

    class Stuck(phased.Phased):
        def analyse(self, recording):
            next(iter(recording))
            stuck.set()
            yield never.wait(60)

    job = bench.start(Stuck, out="run.h5", realtime=True)
    assert stuck.wait(60)
    job.abort()
    assert job.wait().status == true_status() == "aborted"
    never.set()
