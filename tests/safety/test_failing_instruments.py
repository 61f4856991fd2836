"""Instruments that fail, hang or leave their limits while outputs are on."""

import threading
from functools import partial
from pathlib import Path

import pytest

import labctl
from labctl import Experiment, Measure, Play, Set, tone
from labctl.core.events import Block, Notice, Readings

HANGING_DRIVER = """
import pathlib, threading
from labctl_drivers.keysight_33500 import Keysight33500

class Hanging(Keysight33500):
    def make_safe(self):
        if self._playing:
            threading.Event().wait()
        super().make_safe()
"""


class Long(Experiment):
    count: int = 1
    lock_in: bool = False
    seconds: float = 60

    def plan(self):
        yield Set(bias=4)
        drive = (189e3, 0.2, self.seconds)
        yield Measure(*drive) if self.lock_in else Play(tone(*drive))


def driving(event):
    return bool(event.values.get("drive"))


def test_whatever_leaves_its_limits_stops_the_drive(rig_with, listener, true_status):
    roles = "bias", "daq", "pressure_gauge", "temperature_controller", "generator", "lock_in"
    rig = rig_with(*roles, replace={'bias = "60 V"': 'bias = "6 V"'})
    world, smu = rig.world, rig.served["bias"].emulator

    def heat():
        world.around.temperature = 400

    def vent():
        world.around.pressure = world.targets.pressure = 5e3

    cases = {
        "compliance": lambda: rig.inject("bias", "leak"),
        "bias limit of 6 V": lambda: smu.answer(":SOUR:VOLT:PROT NONE;:SOUR:VOLT 6.1"),
        "pressure limit": vent,
        "temperature limit": heat,
        "can no longer be watched": lambda: rig.inject("pressure_gauge", "no_sensor"),
        "overloaded": lambda: rig.inject("lock_in", "overload"),
    }
    with labctl.Bench(rig.path, listener) as bench:
        for message, spoil in cases.items():
            listener.clear()
            job = bench.start(Long, lock_in=message == "overloaded", realtime=True)
            listener.wait_for(Readings, driving)
            with rig.present():
                spoil()
            with pytest.raises(labctl.Tripped, match=message):
                job.wait()
            assert (rig.outputs(), true_status(job.path)) == ({}, "failed")
            world.around.temperature, smu.resistance = 295, 3e10
            world.around.pressure = world.targets.pressure = 100


def test_one_dropped_link_is_survived(rig, listener):
    with labctl.Bench(rig.path, listener) as bench:
        job = bench.start(Long, realtime=True)
        listener.wait_for(Block)
        rig.inject("bias", "drop")
        listener.wait_for(Notice, lambda notice: "missed a reading" in notice.text)
        job.abort()
        assert job.wait().status == "aborted"
    rig.assert_safe_and_gentle()


@pytest.mark.parametrize("role", ["bias", "generator", "daq"])
def test_one_that_cannot_be_reached_is_named_and_the_rest_go_off(
    rig_with, listener, true_status, role
):
    quick = {'::SOCKET"\n': '::SOCKET"\ntimeout = 0.2\n'}
    rig = rig_with("bias", "daq", "generator", "lock_in", replace=quick)
    with labctl.Bench(rig.path, listener) as bench:
        job = bench.start(Long, lock_in=role == "generator", realtime=True, out="run.h5")
        listener.wait_for(Readings, driving)
        rig.inject(role, "drop" if role == "daq" else "silence")
        job.abort()
        with pytest.raises(labctl.InstrumentError, match=f"{role} MAY STILL BE ON"):
            job.wait()
        with pytest.raises(labctl.InstrumentError, match=f"{role} MAY STILL BE ON"):
            bench.outputs_off().result()
    assert set(rig.outputs()) <= {{"generator": "sine"}.get(role, role)}
    assert true_status() == "failed"
    assert "MAY STILL BE ON" in labctl.load("run.h5").error


def test_outputs_off_reaches_a_source_that_did_not_connect(rig_with):
    rig = rig_with("bias", timeout=0.2)
    rig.inject("bias", "already_on")
    rig.inject("bias", "partial")
    with labctl.Bench(rig.path) as bench:
        bench.outputs_off().result()
    assert rig.outputs() == {}


def test_a_rescue_that_fails_is_reported_loudly(rig_with, listener, true_status, real_process):
    rig = rig_with("bias", "daq", timeout=0.2)
    with labctl.Bench(rig.path, listener) as bench:
        job = bench.start(Long, realtime=True, out="run.h5")
        listener.wait_for(Block)
        rig.inject("bias", "silence")
        real_process(bench.worker_pid).kill()
        with pytest.raises(labctl.LabctlError, match="bias MAY STILL BE ON"):
            job.wait()
    assert (rig.outputs(), true_status()) == ({"bias": 4}, "failed")


def test_a_driver_that_never_returns_is_left_behind(rig_with, monkeypatch, true_status):
    """The front's own copy of the driver has played nothing, and so does not hang."""
    rig = rig_with("generator", "bias", "lock_in", timeout=0.1)
    Path("hanging.py").write_text(HANGING_DRIVER)
    (info := Path("hanging-1.dist-info")).mkdir()
    (info / "METADATA").write_text("Name: hanging\nVersion: 1")
    (info / "entry_points.txt").write_text("[labctl.backends]\ngenerator.hanging = hanging:Hanging")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    monkeypatch.syspath_prepend(Path.cwd())
    rig.path.write_text(rig.text.replace("keysight-33500", "hanging"), "utf-8")
    labctl.core.plugins.plugins.cache_clear()
    try:
        with pytest.raises(labctl.Interrupted, match="outputs have been made safe"):
            labctl.run(Long, bench=rig.path, lock_in=True, seconds=0.1, out="run.h5")
    finally:
        labctl.core.plugins.plugins.cache_clear()
    rig.assert_safe_and_gentle()
    assert true_status() == "interrupted"
    assert any("hangs" in entry["text"] for entry in labctl.load("run.h5").journal("warning"))


def test_outputs_off_waits_for_neither_the_queue_nor_a_slow_instrument(
    rig_with, listener, eventually
):
    """The delay itself is a benchmark's. Here the order of events shows that nothing is awaited."""
    rig = rig_with("lock_in", "bias", "daq", "generator", timeout=3)
    asked, answer = threading.Event(), (sr := rig.served["lock_in"].emulator).answer
    with labctl.Bench(rig.path, listener) as bench:
        job = bench.start(Long, realtime=True)
        listener.wait_for(Block)
        stream = rig.card.playing()
        bench.outputs_off().result()
        assert len(stream.buffer) > 0.3 * 2e6
        job.join()
        sr.answer = lambda text: asked.set() if text.startswith("SNAP") else answer(text)
        job = bench.start(Long, lock_in=True, seconds=0.1, realtime=True)
        assert asked.wait(60)
        bench.outputs_off()
        eventually(lambda: rig.outputs() == {})
        assert not any("SNAP" in notice.text for notice in listener.of(Notice))
        assert job.ended is None
        # At last it answers, which spares us its timeout.
        sr.answer, sr.chatter = answer, partial(next, iter(["0,0"]), None)


def test_what_is_set_by_hand_keeps_to_the_limits_and_ends_off(rig, listener, eventually):
    with labctl.Bench(rig.path, listener) as bench:
        with pytest.raises(labctl.LimitError, match="bias: 61 V is beyond"):
            bench.set(bias="61 V", setup="beam")
        for volts in (10, -4):
            bench.set(bias=volts, setup="beam").result()
            assert rig.outputs() == {"bias": volts}
        rig.inject("bias", "leak")
        listener.wait_for(Notice, lambda notice: "compliance" in notice.text)
        eventually(lambda: not rig.served["bias"].emulator.output)
        with pytest.raises(labctl.Tripped, match=r"not those that were set.*compliance"):
            bench.wait(0.01)
        rig.served["bias"].emulator.resistance = 3e10
        rig.history.clear()
        bench.set(bias=3, setup="beam").result()
    rig.assert_safe_and_gentle()
