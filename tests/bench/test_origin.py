"""A real bench takes no facts from a simulated run. No test here connects to an instrument."""

import shutil
from pathlib import Path

import h5py
import pytest

import labctl
from labctl.bench import read_bench_file
from labctl.engine import QueueRunner, RunQueue

REFUSAL = "is simulated, so it says nothing about a real bench"


@pytest.fixture(scope="module")
def runs(shared_bench, tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    for name in ("identify", "ringdown", "calibrate-readout"):
        shared_bench[0].run(name, seed=1, out=folder / f"{name}.h5")
    return folder


@pytest.fixture
def real_file(emulated_text):
    def write(setup="beam", line="", emulated=False):
        heading = f"[setups.{setup}]\n"
        line += '\ndelay = "8 us"' * (setup == "accelerometer")
        changes = {heading: f"{heading}{line}\n"} | ({} if emulated else {"emulator = 1": ""})
        Path("real.toml").write_text(emulated_text("daq", "bias", replace=changes), "utf-8")
        return "real.toml"

    return write


def as_if_measured(path):
    with h5py.File(shutil.copy(path, "measured.h5"), "r+") as file:
        file.attrs["simulated"] = False
    return "measured.h5"


@pytest.mark.parametrize(
    ("setup", "key", "experiment"),
    [("beam", "twin", "identify"), ("accelerometer", "calibration", "calibrate-readout")],
)
def test_a_real_bench_file_names_only_measured_runs(runs, real_file, setup, key, experiment):
    line = f"{key} = '{runs / experiment}.h5'"
    with pytest.raises(labctl.InputError, match=f"setups.{setup}.{key}: .*{REFUSAL}"):
        read_bench_file(real_file(setup, line))
    assert getattr(read_bench_file(real_file(setup, line, emulated=True)).setups[setup], key)
    line = f"{key} = '{as_if_measured(runs / f'{experiment}.h5')}'"
    assert getattr(read_bench_file(real_file(setup, line)).setups[setup], key)


def test_the_twin_option_takes_only_a_measured_run_on_a_real_bench(runs, real_file):
    replay = labctl.replay(runs / "identify.h5")
    with labctl.Bench(real_file(), connect=False) as bench:
        for twin in (runs / "identify.h5", replay.path):
            with pytest.raises(labctl.InputError, match=f"twin: .*{REFUSAL}"):
                bench.validate("sweep", setup="beam", twin=twin)
        twin = as_if_measured(runs / "identify.h5")
        assert bench.validate("sweep", setup="beam", twin=twin).experiment.setup.twin


@pytest.mark.parametrize("source", ["identify", "ringdown"])
def test_a_queue_carries_nothing_from_a_simulation_to_a_real_bench(runs, real_file, source):
    queue = RunQueue()
    queue.update(queue.add(source).id, status="finished", path=str(runs / f"{source}.h5"))
    queue.add("sweep", {"setup": "beam"}, carry=True)
    with labctl.Bench(real_file(), connect=False) as bench:
        bench.start = lambda *_, **__: pytest.fail("the run was started")
        QueueRunner(queue, bench).run()
    assert queue.runs[1].status == "failed"
    assert REFUSAL in queue.runs[1].error
