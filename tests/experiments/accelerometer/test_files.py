from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import labctl
from labctl.core.events import Live
from labctl.devices.accelerometer.model import TARGET_UNITS, Accelerometer, ReleaseTest
from labctl.devices.accelerometer.release_test import ReleaseModel
from labctl.uq.device_model import draw_parts

MODEL = ReleaseModel(Accelerometer(), ReleaseTest(), 0.1)
TRANSIENTS, TRUTH = draw_parts(MODEL, 5, np.random.default_rng(1))
FRAME = pd.DataFrame(TRANSIENTS)
NAMED = FRAME.add_prefix("s").assign(Serial=list("ABCDE"), **{"Die X": 1, "Die Y": 2})
SAVERS = {
    "bare.csv": lambda path: np.savetxt(path, TRANSIENTS, delimiter=","),
    "array.npy": lambda path: np.save(path, TRANSIENTS),
    "channels.npy": lambda path: np.save(path, TRANSIENTS.reshape(5, 4, 96)),
    "times.csv": lambda path: FRAME.to_csv(path, header=list(np.arange(384) % 96 * 8), index=False),
    "total.csv": lambda path: (
        pd.concat([FRAME, FRAME.sum().to_frame("Total").T])
        .set_axis([*"ABCDE", "Total"])
        .add_prefix("y")
        .assign(y=3)
        .to_csv(path)
    ),
    "rounded.csv": lambda path: np.savetxt(path, TRANSIENTS, "%.1f", ","),
    "pandas.csv": FRAME.to_csv,
    "numbered.csv": lambda path: FRAME.to_csv(path, index=False),
    "german.csv": lambda path: NAMED.to_csv(path, sep=";", decimal=",", index=False),
    "picofarads.csv": lambda path: (FRAME / 1000).add_prefix("s").add_suffix(" (pF)").to_csv(path),
    "columns.csv": lambda path: (
        FRAME.T.add_prefix("p").set_index(np.arange(384) * 8).to_csv(path, index_label="Time (us)")
    ),
}


@pytest.fixture(scope="module")
def extractor(tmp_path_factory):
    return labctl.run("train-extractor", out=tmp_path_factory.mktemp("extractor"), seed=0).path


def decays(count, seed):
    """Another device: 100 samples, two targets, and one that leaves no trace."""
    rng, time = np.random.default_rng(seed), np.arange(100)
    labels = pd.DataFrame(
        rng.normal([20, 2, 5], [2, 0.2, 1], (count, 3)), columns=["Tau (ms)", "Height", "Colour"]
    )
    tau, height, _ = labels.to_numpy().T[..., np.newaxis]
    return height * np.exp(-time / tau) + rng.normal(0, 0.01, (count, 100)), labels


@pytest.mark.parametrize("name", SAVERS)
def test_any_layout_gives_the_same(extractor, name):
    SAVERS[name](name)
    results = labctl.run("extract", file=name, extractor=extractor).results
    assert results["verdict"] == ["trusted"] * 5
    estimate, low, high = (pd.DataFrame(results[key]) for key in ("estimate", "low", "high"))
    assert list(estimate) == list(TARGET_UNITS)
    assert (abs(estimate - TRUTH) < high - low).all(axis=None)


def test_rows_of_nan_keep_their_places(extractor):
    rows = TRANSIENTS.copy()
    rows[0], rows[2], rows[3, 7] = np.nan, np.nan, np.nan
    np.savetxt("gaps.csv", rows, delimiter=",")
    results = labctl.run("extract", file="gaps.csv", extractor=extractor).results
    assert results["verdict"] == ["rejected", "trusted", "rejected", "rejected", "trusted"]
    assert results["estimate"]["f0"][2:] == [None, None, pytest.approx(TRUTH[4, 1], rel=0.01)]


def test_another_length_or_rate_is_refused(extractor, bench_file):
    np.save("short.npy", TRANSIENTS[:, :380])
    np.save("right.npy", TRANSIENTS)
    FRAME.to_csv("timed.csv", header=list(np.arange(384) * 1e-5), index=False)
    faster = labctl.run(
        "accelerometer-test",
        bench=bench_file({'"125 kHz"': '"250 kHz"', '"8 us"': '"4 us"'}),
        parts=1,
    )
    for settings, reason in [
        ({"file": "short.npy"}, "380.* trained for 384"),
        ({"file": "right.npy", "rate": "100 kHz"}, "125 kHz, but the data has 100 kHz"),
        ({"file": "timed.csv"}, "125 kHz, but the data has 100 kHz"),
        ({"file": faster.path}, "125 kHz, but the data has 250 kHz"),
    ]:
        with pytest.raises(labctl.InputError, match=reason):
            labctl.run("extract", extractor=extractor, **settings)


def test_a_recorded_lot_is_extracted_again_and_can_be_learned_from(bench):
    lot = bench.run("accelerometer-test", wafer=10, seed=1)
    again = bench.run("extract", file=lot.path)
    assert again.simulated
    for name, column in lot.read("parts").items():
        if column.dtype.kind == "f":
            np.testing.assert_allclose(again.read("parts")[name], column, 1e-9)
    learned = bench.run("train-extractor", file=lot.path, targets="f0, Damping", seed=1)
    later = bench.run("accelerometer-test", parts=40, extractor=learned.path, seed=2)
    assert later.results["nrmse"] < 0.6 * later.results["nrmse_linear"]
    assert "mass" not in later.read("parts")
    assert "learned from simulated parts" in later.results["warnings"][0]


@pytest.mark.parametrize("form", ["one table", "two files", "npz"])
def test_any_labelled_transients_train_an_extractor(bench, events, form):
    transients, labels = decays(150, 0)
    settings = {"file": "train.csv"}
    samples = pd.DataFrame(transients).add_prefix("t").assign(part=range(150))
    if form == "one table":
        pd.concat([labels, samples], axis=1).to_csv("train.csv", index=False)
    elif form == "two files":
        samples.to_csv("train.csv", index=False)
        table = labels.assign(part=samples["part"], wafer=samples["part"] // 50)[::-1]
        Path("labels.csv").write_text(table.to_csv(index=False) + "20,2,5,Mean,\n")
        settings["labels"] = "labels.csv"
    else:
        np.savez("train.npz", x=transients, **labels)
        settings["file"] = "train.npz"
    trained = bench.run("train-extractor", **settings, seed=1)
    assert trained.results["undetermined"] == ["colour"]
    _, tau, *_ = events.of(Live)[-1].result.plots()[0].series
    np.testing.assert_allclose(tau.y, tau.x, atol=0.12)
    transients, labels = decays(300, 1)
    np.save("new.npy", transients)
    found = bench.run("extract", file="new.npy", extractor=trained.path).read("parts")
    inside = (found["tau_low"] < labels["Tau (ms)"] / 1e3) & (
        labels["Tau (ms)"] / 1e3 < found["tau_high"]
    )
    assert inside.mean() > 0.88
    assert np.nanmedian(found["tau_high"] - found["tau_low"]) < 0.4e-3


def test_dead_parts_and_mistyped_labels_are_named_and_dead_parts_never_trusted(bench):
    """Ring-downs that differ in phase, so that their mean is as flat as an open contact."""
    rng, time = np.random.default_rng(0), np.arange(200)
    pitch = rng.normal(0.5, 0.008, 200)
    transients = np.exp(-time / 80) * np.sin(pitch[:, np.newaxis] * time)
    transients[[3, 4]] = 0
    transients += rng.normal(0, 0.01, transients.shape)
    pitch[9] *= 10
    np.savez("train.npz", x=transients, pitch=pitch)
    trained = bench.run("train-extractor", file="train.npz")
    still, wild = trained.results["warnings"][-2:]
    assert still.endswith("do not move: P0004, P0005.")
    assert "P0010" in wild
    assert trained.results["nrmse"] < 0.01
    np.save("open.npy", rng.normal(0, 0.01, (20, 200)))
    assert bench.run("extract", file="open.npy", extractor=trained.path).results["rejected"] == 20


def test_training_says_what_is_wrong_with_a_file(bench):
    transients, labels = decays(20, 0)
    np.savetxt("bare.csv", transients, delimiter=",")
    labels.to_csv("labels.csv", index=False)
    for settings, reason in [
        ({}, "give a file of labels"),
        ({"labels": "labels.csv"}, "20 whole parts, and this takes 30"),
        ({"labels": "labels.csv", "targets": "mass"}, "no column 'mass'"),
    ]:
        with pytest.raises(labctl.InputError, match=reason):
            bench.run("train-extractor", file="bare.csv", **settings)
    assert not list(Path().rglob("*.h5"))


def test_a_search_keeps_its_best_network(bench):
    run = bench.run("train-extractor", method="mdn", parts=100, steps=10, width=4, search=3, seed=1)
    tried = run.read("search")
    assert len(set(tried["width"])) == 4
    assert labctl.Extractor.load(run).width == tried["width"][tried["loss"].argmin()]


def test_the_study_has_each_table(bench, events):
    run = bench.run("uq-study", methods="polynomial,pbnn", steps=10, seed=1)
    table = pd.DataFrame(run.read("scores"))
    assert run.results["ranking"] == ["polynomial", "pbnn"]
    settings = table[table["method"] == "pbnn"].groupby("study")["setting"].nunique().to_dict()
    assert sorted(settings.values()) == [3, 3, 3, 4, 4, 4, 7]
    default = table[(table["method"] == "polynomial") & (table["calibrated"] == 1)]
    means = default.groupby(["study", "setting"])[["nrmse", "flagged"]].mean()
    assert means["nrmse"]["conditions, unseen", "C"] > 2 * means["nrmse"]["conditions, mixed", "C"]
    assert means["flagged"]["conditions, unseen", "C"] > 0.99
    assert len(events.of(Live)[-1].result.plots()) > 30
