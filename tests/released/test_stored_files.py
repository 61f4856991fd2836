"""What each released format version stored still opens whole, and still does its job."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import labctl
from labctl.bench import read_bench_file
from labctl.storage.layout import FORMAT_VERSION


@pytest.fixture(autouse=True, params=range(1, FORMAT_VERSION + 1), ids="version {}".format)
def samples(request, empty_folder):
    shutil.unpack_archive(Path(__file__).with_name(f"version_{request.param}.zip"))


def test_runs_give_all_that_plain_h5py_finds_in_them():
    paths = list(Path().glob("*.h5"))
    assert len(paths) >= 9
    for path in paths:
        with h5py.File(path) as file:
            attributes, lines = dict(file.attrs), file["journal"][:].tobytes().splitlines()
            streams = {
                name: {k: v[:] for k, v in own.items()} for name, own in file["data"].items()
            }
        run = labctl.load(path)
        for name in ("experiment", "status", "sample", "note", "seed", "simulated", "bench"):
            assert getattr(run, name) == attributes[name]
        for name in ("parameters", "results", "instruments"):
            assert getattr(run, name) == json.loads(attributes[name])
        assert run.journal() == list(map(json.loads, lines))
        assert run.plots()
        for name, columns in streams.items():
            read = run.read(name)
            for key, values in columns.items():
                stored = np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values
                np.testing.assert_array_equal(read[key], stored)


def test_runs_are_listed_and_reported():
    (found,) = labctl.list_runs(".", "träger baking")
    labctl.write_report(labctl.load(found.path), "report.html")
    assert "Träger 1" in Path("report.html").read_text("utf-8")
    assert dict(labctl.load("scan.h5").to_xarray().sizes) == {"vdc": 2}


def test_a_run_replays_and_a_stopped_one_resumes():
    stored = labctl.load("sweep.h5").results
    for run in (labctl.replay("sweep.h5"), labctl.resume("aborted.h5")):
        assert run.results["f0"] == pytest.approx(stored["f0"], abs=10)
        assert run.read("points")["unit"].tolist() == list(range(21))


@pytest.mark.parametrize("name", ["extractor", "network"])
def test_an_extractor_gives_the_estimates_that_it_gave(name):
    then = labctl.load(f"lot_by_{name}.h5").read("parts")
    now = labctl.run("extract", file=f"lot_by_{name}.h5", extractor=f"{name}.h5").read("parts")
    assert now["verdict"].tolist() == then["verdict"].tolist()
    for column in ("f0", "f0_low", "damping", "thickness_high"):
        assert np.isfinite(then[column]).all()
        assert now[column] == pytest.approx(then[column], rel=1e-4, abs=0)


def test_a_readout_still_classifies(bench):
    table = pd.read_csv("table.csv").query("abs(x * y) > 0.2").head(20)
    table[["x", "y"]].to_csv("new.csv", index=False)
    labels = bench.run("classify", readout="readout.h5", file="new.csv").read("labels")
    assert np.mean(labels["prediction"] == table["kind"]) >= 0.9


def test_bench_files_twins_plans_and_queues_are_read():
    text = Path("bench.toml").read_text("utf-8")
    assert read_bench_file("bench.toml").setups["beam"].limits.drive == 5
    Path("twinned.toml").write_text(
        text.replace("[setups.beam]", '[setups.beam]\ntwin = "twin.h5"'), "utf-8"
    )
    assert (
        read_bench_file("twinned.toml").setups["beam"].resonance
        == labctl.load("twin.h5").results["f0"]
    )
    key = "[setups.accelerometer]"
    Path("calibrated.toml").write_text(
        text.replace(key, f'{key}\ncalibration = "calibration.h5"'), "utf-8"
    )
    errors = read_bench_file("calibrated.toml").setups["accelerometer"].calibration.errors
    assert errors.gain == labctl.load("calibration.h5").results["gain"]
    real = read_bench_file("real.toml")
    assert not real.simulated
    assert len(real.instruments) >= 8
    queue = labctl.RunQueue(Path("queue.json"))
    queue.add_plan("plan.toml")
    assert [run.experiment for run in queue.runs] == ["sweep", "identify", "ringdown"]


@pytest.mark.parametrize("value", ["intrinsic_q = 5e-324", "youngs_modulus = 5e-324"])
def test_a_twin_refuses_a_model_that_cannot_be_computed(value):
    Path("odd.toml").write_text(
        'instruments.daq.backend = "simulated"\n[setups.beam]\ndevice = "beam"\n'
        f'twin = "twin.h5"\nlimits = {{ drive = 1, bias = 1 }}\nmodel.{value}'
    )
    with pytest.raises(labctl.InputError, match="far too large or too small"):
        read_bench_file("odd.toml")
