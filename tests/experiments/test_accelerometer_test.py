from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl.core.events import Notice
from labctl.core.folders import cache_folder
from labctl.physics import TARGET_UNITS
from labctl.storage import load_arrays, save_arrays


def test_a_lot_of_500_is_accurate_and_calibrated(bench):
    run = bench.run("accelerometer-test", parts=500, seed=1)
    results, table = run.results, run.read("parts")
    assert results["nrmse"] <= 0.0075 < results["nrmse_linear"]
    assert 0.93 <= results["coverage"] <= 0.97
    assert (results["rejected"], results["warnings"]) == (0, [])
    inside = [
        (table[f"{name}_low"] <= table[f"{name}_reference"])
        & (table[f"{name}_reference"] <= table[f"{name}_high"])
        for name in TARGET_UNITS
    ]
    assert np.mean(inside) == pytest.approx(results["coverage"])
    assert table["thickness_reference"].std() == pytest.approx(0.6e-6, rel=0.1)
    assert run.read("plays")["peak"].tolist() == [1.6] * 2000


def test_the_extractor_is_trained_once_and_can_be_named(bench, events):
    first = bench.run("accelerometer-test", parts=3, seed=2).read("parts")
    events.clear()
    bench.run("accelerometer-test", parts=1)
    assert not any("Training" in notice.text for notice in events.of(Notice))
    (path,) = cache_folder().glob("extractor-*.h5")
    again = bench.run("accelerometer-test", parts=3, seed=2, extractor=path).read("parts")
    np.testing.assert_allclose(again["f0"], first["f0"], rtol=1e-4)

    save_arrays(Path("other.h5"), load_arrays(path)[0], '{"volts": 1.0}')
    Path("text.h5").write_text("hello")
    for name, reason in {
        "other": "trained for",
        "text": "not an extractor",
        "no": "not exist",
    }.items():
        with pytest.raises(labctl.InputError, match=reason):
            bench.run("accelerometer-test", extractor=f"{name}.h5", out="run.h5")
    assert not Path("run.h5").exists()


def test_leaky_parts_are_rejected_or_right(bench_file):
    path = bench_file(add="[setups.accelerometer.simulation]\ngas_factor = 1.5\n")
    run = labctl.run("accelerometer-test", bench=path, parts=200, seed=1)
    table, rejected = run.read("parts"), run.results["rejected"]
    trusted = table["verdict"] == "trusted"
    assert 60 < rejected == (~trusted).sum() < 170
    assert np.isnan(table["damping"][~trusted]).all()
    assert (
        abs(table["damping"] - table["damping_reference"])
        < table["damping_high"] - table["damping"]
    )[trusted].mean() > 0.85
    assert run.results["warnings"][0].startswith(f"{rejected} of 200 parts")


def test_a_miscalibrated_readout_is_caught_by_the_reference_parts(bench_file):
    path = bench_file(add="[setups.accelerometer.simulation]\ngain_error = 0.01\n")
    results = labctl.run("accelerometer-test", bench=path, parts=20, seed=1).results
    assert "do not trust" in results["warnings"][0]


def test_each_experiment_refuses_the_other_set_up(bench):
    for name, setup in (("accelerometer-test", "beam"), ("digits", "accelerometer")):
        with pytest.raises(labctl.InputError, match=f"set-up '{setup}'"):
            bench.start(name, setup=setup)
