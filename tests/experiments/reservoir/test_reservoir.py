import gzip
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.io import wavfile

import labctl

RNG = np.random.default_rng(0)


def test_narma_halves_the_linear_error(bench):
    results = bench.run("reservoir", count=3000, folds=3, seed=1).results
    assert results["nmse"] < results["nmse_without_device"] / 2 < 0.09


def test_parity_needs_the_device_and_makes_no_error(bench):
    results = bench.run("reservoir", task="parity", count=1000, seed=1).results
    assert results["accuracy"] == 1
    assert results["accuracy_without_device"] < 0.6


def test_one_mode_remembers_about_two_numbers(bench):
    results = bench.run("reservoir", task="memory", count=1500, seed=1).results
    assert 1.5 < results["capacity"] < 2.2
    assert results["capacity_without_device"] < 0.05


def test_the_demodulator_cannot_see_the_next_step(bench):
    pd.DataFrame({"noise": RNG.uniform(size=1500)}).to_csv("noise.csv", index=False)
    settings = {"target": "noise", "horizon": 1, "nodes": 5, "window": 1, "symbol_time": 30e-6}
    assert bench.run("reservoir", file="noise.csv", seed=1, **settings).results["nmse"] > 0.97


def test_a_table_whose_classes_no_line_separates(bench):
    x, y = RNG.uniform(-1, 1, (2, 300))
    names = np.where(x * y > 0, RNG.choice(["Good", "good"], 300), "=BAD")
    table = pd.DataFrame({"Serial": np.arange(300), "x (V)": x, "y": y, "Verdict": names})
    table.loc[5, "y"] = np.nan
    table.to_csv("parts.csv", sep=";", decimal=",", index=False)
    with pytest.raises(labctl.InputError, match="task: say series"):
        bench.run("reservoir", file="parts.csv", target="verdict")
    run = bench.run("reservoir", file="parts.csv", task="table", target="verdict", nodes=30, seed=1)
    assert run.results["accuracy"] > 0.85 > 0.7 > run.results["accuracy_without_device"]
    assert all(word in " ".join(run.results["warnings"]) for word in ("Serial", "1 of 300"))
    Path("new.csv").write_text("y,x\n0.5,0.5\n0.5,-0.5\n-3,-0.6\n")
    found = bench.run("classify", readout=run.path, file="new.csv")
    assert np.char.lower(found.read("labels")["prediction"]).tolist() == ["good", "=bad", "good"]
    assert "outside the range" in found.results["warnings"][0]


def test_labelled_sequences_of_any_length(bench):
    lengths = RNG.integers(8, 20, 40)
    takes = [
        pd.DataFrame({"take": f"t{n}", "a": np.linspace(-1, 1, k) * (-1) ** n, "way": n % 2})
        for n, k in enumerate(lengths)
    ]
    pd.concat(takes).to_csv("gestures.csv", index=False)
    run = bench.run("reservoir", file="gestures.csv", group="take", target="way", nodes=10)
    assert (run.results["accuracy"], run.streams["predictions"].rows) == (1, 40)


def test_sounds_in_a_zip_take_their_class_from_their_names(bench):
    with zipfile.ZipFile("words.zip", "w") as archive:
        for n in range(24):
            tone = np.sin(np.arange(1000 + 40 * n) * (0.3, 0.6)[n % 2]) + RNG.normal(0, 0.1)
            wavfile.write("one.wav", 8000, (8000 * tone).astype(np.int16))
            archive.write("one.wav", f"takes/{('low', 'high')[n % 2]}_{n}.WAV")
        archive.writestr("__MACOSX/takes/._low_0.wav", "not a sound")
    run = bench.run("reservoir", file="words.zip", nodes=40, folds=3)
    assert (run.results["accuracy"], run.read("outputs")["name"].tolist()) == (1, ["high", "low"])


@pytest.mark.parametrize("kind", ["folders", "idx"])
def test_images(bench, kind):
    images, labels = RNG.integers(0, 60, (30, 8, 10), np.uint8), np.arange(30, dtype="u1") % 2
    images[labels == 0, 3], images[labels == 1, :, 4] = 255, 255
    for n, image in enumerate(images):
        Path(f"folders/{labels[n]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"folders/{labels[n]}/{n}.png")
    for name, values in (("images-idx3", images), ("labels-idx1", labels)):
        header = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes()
        Path(f"my-{name}-ubyte.gz").write_bytes(gzip.compress(header + values.tobytes()))
    file = "folders" if kind == "folders" else "my-images-idx3-ubyte.gz"
    run = bench.run("reservoir", file=file, folds=3)
    assert run.results["accuracy"] == 1
    assert bench.run("classify", readout=run.path, file=file, count=6).results["accuracy"] == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"task": "table", "target": "nothing"}, "target: 'nothing' is not a column"),
        ({"task": "table", "target": "b", "inputs": "a,b"}, "only with a horizon"),
        ({"task": "series", "target": "b", "washout": 0}, "row 2 of the data lacks a value"),
        ({"task": "parity"}, "brings its own data"),
        ({"file": None, "window": 60}, "window: must fit in the washout"),
        ({"file": None, "settings": "data.csv"}, "settings: .* not a labctl run"),
        ({"file": "empty.wav"}, "empty.wav"),
    ],
)
def test_bad_data_is_refused_before_a_run_begins(bench, settings, cause):
    Path("data.csv").write_text("a,b\n1,2\n,3\n0,1\n4,4\n")
    Path("empty.wav").touch()
    with pytest.raises(labctl.InputError, match=cause):
        bench.run("reservoir", **{"file": "data.csv"} | settings)
    assert not list(Path().rglob("*.h5"))


def test_a_trained_forecast_goes_beyond_the_files_end(bench):
    wave = np.sin(np.arange(405) / 7)
    pd.DataFrame({"Time (s)": np.arange(400) / 3, "v": wave[:400]}).to_csv("v.csv", index=False)
    run = bench.run("reservoir", file="v.csv", target="v", horizon=5, nodes=30, folds=2, seed=1)
    assert run.read("inputs")["name"].tolist() == ["v"]
    values = bench.run("classify", readout=run.path, file="v.csv").read("labels")["value"]
    assert values[-5:] == pytest.approx(wave[-5:], abs=0.05)


def test_a_sorted_table_keeps_its_input_and_loses_its_count(bench_file):
    x = np.sort(RNG.uniform(size=60))
    pd.DataFrame({"n": 60 - np.arange(60), "x": x, "y": 1 * (x > 0.5)}).to_csv("t.csv", index=False)
    no_chamber = bench_file({'pressure = "100 Pa"\n': ""})
    run = labctl.run("reservoir", bench=no_chamber, file="t.csv", task="table", target="y", nodes=9)
    assert run.read("inputs")["name"].tolist() == ["x"]
    assert run.results["accuracy"] > 0.85 > run.results["accuracy_by_majority"]
