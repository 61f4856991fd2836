"""One instrument has one lock, and a program can always make safe what it switched on."""

import gc
import os
import threading
from pathlib import Path

import psutil
import pytest

import labctl
from labctl.bench.config.bench_file import parse_bench_text, read_for_rescue
from labctl.bench.instruments.addresses import names_of
from labctl.bench.safety.safe_state import rescue
from labctl.core.events import Block


@pytest.mark.parametrize("spelling", ["TCPIP::127.0.0.1::", "tcpip0::localhost::"])
def test_another_spelling_of_an_address_is_no_way_round_the_lock(rig_with, spelling):
    rig = rig_with("bias")
    text = rig.text.replace("TCPIP0::127.0.0.1::", spelling)
    assert text != rig.text
    real = "\n".join(line for line in text.splitlines() if not line.startswith("emulator"))
    Path("other.toml").write_text(real, "utf-8")
    with labctl.Bench(rig.path) as first, labctl.Bench("other.toml", connect=False) as second:
        first.set(bias=2, setup="beam").result()
        with pytest.raises(labctl.BenchInUse):
            second.opened.result()
        assert rig.outputs() == {"bias": 2}


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("GPIB0::24::INSTR", "gpib::024", True),
        ("ASRL3::INSTR", "ASRL3", True),
        ("USB0::0x05E6::0x2450::ab1::INSTR", "USB::1510::9296::AB1::0::INSTR", True),
        ("TCPIP0::127.0.0.1::inst0::INSTR", "TCPIP::127.0.0.1::5025::SOCKET", True),
        ("GPIB0::24::INSTR", "GPIB1::24::INSTR", False),
        ("TCPIP0::127.0.0.1::gpib0,5::INSTR", "TCPIP0::127.0.0.1::gpib0,6::INSTR", False),
    ],
)
def test_which_addresses_are_one_instrument(emulated_text, one, other, same):
    def names(address):
        text = emulated_text("bias", address=address, replace={"emulator = 1": ""})
        return names_of(parse_bench_text(text), "bias")

    assert bool(names(one) & names(other)) == same


def test_a_notebook_cell_that_runs_again_makes_the_old_bench_safe(rig):
    bench = labctl.Bench(rig.path)
    bench.set(bias=4, setup="beam").result()
    bench = labctl.Bench(rig.path)
    gc.collect()
    with bench:
        assert bench.read()["bias"] == 0
        rig.assert_safe_and_gentle()


def test_outputs_off_reaches_another_bench_of_the_same_program(rig):
    with labctl.Bench(rig.path) as old, labctl.Bench(rig.path, connect=False) as new:
        old.set(bias=4, setup="beam").result()
        new.outputs_off().result()
        rig.assert_safe_and_gentle()


def test_a_listener_that_blocks_does_not_delay_the_rescue(rig, phased, real_process, eventually):
    blocked, released = threading.Event(), threading.Event()

    def listen(event):
        if isinstance(event, Block):
            blocked.set()
            released.wait(90)

    with labctl.Bench(rig.path, listen) as bench:
        job = bench.start(phased.Phased, realtime=True)
        try:
            assert blocked.wait(60)
            assert rig.outputs()["bias"] == 8
            real_process(bench.worker_pid).kill()
            eventually(lambda: not rig.outputs())
        finally:
            released.set()
        job.join()
    assert job.ended.status == "interrupted"


def test_a_detached_worker_is_no_descendant_of_its_program(rig, monkeypatch):
    """This is how it starts on Windows, where Jupyter ends all of a kernel's descendants."""
    monkeypatch.setattr("labctl.engine.ipc.worker_process.DETACHED", True)
    with labctl.Bench(rig.path) as bench:
        bench.set(bias=2, setup="beam").result()
        descendants = psutil.Process(os.getpid()).children(recursive=True)
        assert bench.worker_pid not in [each.pid for each in descendants]
    rig.assert_safe_and_gentle()


def test_a_bench_whose_twin_is_lost_can_still_be_made_safe(rig_with):
    (rig := rig_with("bias")).inject("bias", "already_on")
    assert rig.outputs()
    real = "\n".join(line for line in rig.text.splitlines() if not line.startswith("emulator"))
    real = real.replace('device = "beam"', 'device = "beam"\ntwin = "gone.h5"')
    Path("real.toml").write_text(real, "utf-8")
    assert rescue(read_for_rescue("real.toml")[0], print) == []
    assert rig.outputs() == {}


def test_every_call_on_a_bench_that_is_in_use_says_so(rig):
    with labctl.Bench(rig.path) as first, labctl.Bench(rig.path, connect=False) as second:
        first.opened.result()
        for call in (second.read, lambda: second.set(bias=1, setup="beam").result()):
            with pytest.raises(labctl.BenchInUse):
                call()
