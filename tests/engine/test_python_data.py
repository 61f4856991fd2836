"""A DataFrame, an array or a Run stands wherever a path names data."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import labctl
from labctl.engine import experiment_names, find_experiment
from labctl.readers import read_table
from labctl.readers.python_data import PythonData
from labctl.studies import examples

RNG = np.random.default_rng(0)
HERTZ = np.linspace(31.9e3, 32.1e3, 201)
Z = 1 / (1 + 1800j * (HERTZ / 32e3 - 1)) + RNG.normal(0, 1e-3, (201, 2)) @ [1, 1j]
SWEEP = pd.DataFrame({"f (kHz)": HERTZ / 1e3, "x (V)": Z.real, "y (V)": Z.imag})
SECONDS = np.arange(4000) / 1e5
DECAY = np.exp(-SECONDS / 0.01) * np.sin(2 * np.pi * 5e3 * SECONDS) + RNG.normal(0, 0.01, 4000)
TABLE = pd.DataFrame(RNG.uniform(1, 2, (60, 2)), columns=["a (um)", "b (um)"])
TABLE["k"] = TABLE["a (um)"] ** 2 / TABLE["b (um)"] * RNG.normal(1, 0.001, 60)
LEARN = {"task": "table", "target": "k", "nodes": 10}


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch, pool_of_one):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return lambda: list(folder.glob("labctl-*"))


def with_units(frame, **units):
    frame.attrs["units"] = units
    return frame


SWEEPS = {
    "headings": SWEEP,
    "attrs": with_units(SWEEP.set_axis(["f", "x", "y"], axis=1), f="kHz", x="V", y="V"),
    "index": SWEEP.set_index("f (kHz)"),
    "shuffled row numbers": SWEEP.set_axis(RNG.permutation(201)),
    "complex": pd.DataFrame({"frequency": HERTZ, "response": Z}),
    "series": pd.Series(abs(Z), HERTZ),
    "dict": dict(SWEEP),
    "array": np.column_stack([HERTZ, abs(Z)]),
}


@pytest.mark.parametrize("kind", SWEEPS)
def test_a_sweep_in_any_form(bench, kind, temporary):
    found = bench.run("fit-sweep", file=SWEEPS[kind]).results
    assert found["f0"] == pytest.approx(32e3, abs=0.1)
    assert found["q"] == pytest.approx(900, rel=0.01)
    assert not temporary()


def test_no_digit_is_lost_and_no_text_becomes_a_number():
    frame = pd.DataFrame({"# name": ["007", None, "1,5"], "v": RNG.random(3)})
    given = PythonData(frame)
    expected, frame.loc[0, "v"] = frame["v"].tolist(), 0
    names, values = read_table(given.path).columns
    assert (names.values.tolist(), values.values.tolist()) == (["007", "", "1,5"], expected)


def cases(bench):
    """Yield an experiment, its data and its other settings. Each run may serve a later case."""
    yield "fit-sweep", {"file": SWEEP}, {}
    yield "fit-ringdown", {"file": pd.DataFrame({"time (ms)": 1e3 * SECONDS, "v": DECAY})}, {}
    yield "optimize-design", {"file": TABLE}, {"maximize": "k", "model": "linear", "points": 500}
    yields = {"spec": "k=1..2", "model": "power-law", "draws": 100}
    yield "process-window", {"file": TABLE}, yields | {"spread": "a=5%, b=5%"}
    yield "qualify", {"file": TABLE, "dies": TABLE.iloc[:9, :2]}, yields
    yield "select-variables", {"file": TABLE}, {"target": "k", "steps": 10, "shortlist": 2}
    curves = pd.concat(
        pd.DataFrame({"specimen": name, "strain": strain, "stress (MPa)": stress})
        for name in ("S1", "S2")
        for strain, stress in [examples.tensile_curve(20, 0.2, RNG)]
    )
    sizes = pd.DataFrame({"specimen": ["S2", "S1"], "slit (mm)": [2.5, 3.5]})
    yield "fit-tensile", {"file": curves, "dimensions": sizes}, {}
    yield "tune-reservoir", {"file": TABLE}, LEARN | {"trials": 5, "verify": 0}
    learned = yield "reservoir", {"file": TABLE}, LEARN
    yield "classify", {"file": TABLE[:9]}, {"readout": learned}
    signals = pd.DataFrame(np.outer(size := RNG.uniform(1, 2, 200), np.arange(12) ** 2 + 0.5))
    signals = (signals + RNG.normal(0, 0.01, signals.shape)).add_prefix("s")
    trained = yield "train-extractor", {"file": signals, "labels": pd.DataFrame({"size": size})}, {}
    yield "extract", {"file": signals[:20]}, {"extractor": trained}
    lot = pd.DataFrame({"part": ["A", "B"], "x": [1, 2], "y": [5, 5]})
    extractor = bench.run("train-extractor", parts=500)
    yield "accelerometer-test", {"lot": lot}, {"extractor": extractor}
    parts = bench.run("accelerometer-test", parts=5, extractor=extractor, seed=1).read("parts")
    yield "calibrate-readout", {"references": pd.DataFrame({"f0": parts["f0_reference"]})}, {}


def test_each_experiment_finds_in_a_dataframe_what_it_finds_in_its_csv(bench, temporary):
    tried, run, each = set(), None, cases(bench)
    while True:
        try:
            name, data, settings = each.send(run)
        except StopIteration:
            break
        for parameter, frame in data.items():
            frame.to_csv(f"{parameter}.csv", index=False)
        saved = bench.run(name, seed=1, **{key: f"{key}.csv" for key in data}, **settings)
        run = bench.run(name, seed=1, **data, **settings)
        numbers = {k: v for k, v in saved.results.items() if isinstance(v, float | int)}
        assert numbers, name
        assert {key: run.results[key] for key in numbers} == pytest.approx(numbers, rel=1e-3), name
        assert (set(run.given_in_python), run.simulated) == (set(data), saved.simulated)
        assert "labctl-" not in str([run.parameters, run.results]).replace(str(Path.cwd()), "")
        assert not temporary()
        tried.add(name)
    assert tried >= {name for name in experiment_names() if "file" in fields_of(name)}


def fields_of(name):
    return find_experiment(name).model_fields


def test_a_run_stands_for_its_path_in_every_parameter(bench):
    run = bench.run("sweep", points=41)
    for name in experiment_names():
        paths = [spec.name for spec in find_experiment(name).specs() if spec.kind is Path]
        for parameter in paths:
            assert find_experiment(name).read_each(parameter, [run]) == [str(run.path)]
    assert bench.validate("digits", settings=run).experiment.settings == run.path
    assert labctl.engine.RunOptions.parse({"twin": run}).twin == run.path
    fit = bench.run("fit-sweep", file=run)
    assert fit.simulated
    assert labctl.Recipe.of(fit).settings["file"] == str(run.path)
    assert labctl.RunQueue().add("fit-sweep", {"file": run}).settings == {"file": str(run.path)}
    scan = bench.run("fit-sweep", scan={"file": [run, run]})
    assert scan.read("scan")["f0"].tolist() == [fit.results["f0"]] * 2
    assert bench.run("fit-sweep", file=run.to_pandas()).simulated
    assert not bench.run("fit-sweep", file=SWEEP).simulated


def test_a_surrogate_loads_from_the_study_of_a_dataframe(bench):
    run = bench.run("optimize-design", file=TABLE, maximize="k", model="power-law", points=500)
    assert run.results["data"] == "DataFrame"
    assert run.parameters["file"] == "<DataFrame of 60 rows: a (um), b (um), k>"
    assert labctl.Surrogate.load(run).predict(TABLE[:3]).estimate.ravel() == pytest.approx(
        TABLE["k"][:3], rel=0.01
    )
    with pytest.raises(labctl.InputError, match="its file was given in Python as <DataFrame"):
        labctl.Recipe.of(run)


class Total(labctl.Result):
    total: float


class Tones(labctl.Experiment):
    """It opens its file in its own way."""

    file: Path
    gain: float = 1

    def plan(self):
        for volts in pd.read_csv(self.file)["volts"]:
            yield labctl.Play(labctl.tone(189e3, volts, 0.002))

    def analyse(self, recording):
        for number, _ in enumerate(recording):
            if number and Path("fail").exists():
                raise RuntimeError("broken")
        yield Total(total=self.gain * pd.read_csv(self.file)["volts"].sum())


def test_a_users_experiment_is_replayed_and_resumed_with_the_same_data(bench, temporary):
    frame = pd.DataFrame({"volts": [0.125, 0.25, 0.125]})
    Path("fail").touch()
    with pytest.raises(RuntimeError, match="broken"):
        bench.run(Tones, file=frame, out="run.h5")
    Path("fail").unlink()
    assert not temporary()
    for start in (bench.start_resume, bench.start_replay):
        with pytest.raises(labctl.InputError, match="Give it again in Python, as file="):
            start("run.h5", Tones)
    with pytest.raises(labctl.InputError, match="not the data with which the run began"):
        bench.start_resume("run.h5", Tones, file=frame / 2)
    run = bench.start_resume("run.h5", Tones, file=frame).wait()
    assert run.results["total"] == 0.5
    again = bench.start_replay(run, Tones, file=frame, gain=2).wait()
    assert (again.results["total"], again.given_in_python) == (1, ["file"])


def test_a_scan_and_an_experiment_object_keep_their_data(bench, temporary):
    frame = pd.DataFrame({"volts": [0.125]})
    scan = bench.run(Tones, file=frame, scan={"gain": [1, 2]})
    assert scan.read("scan")["total"].tolist() == [0.125, 0.25]
    assert not temporary()
    experiment = Tones(file=frame)
    assert [bench.run(experiment).results["total"] for _ in range(2)] == [0.125] * 2


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (pd.DataFrame(), "it is empty"),
        ({"f": [1, 2], "x": [1]}, "equally long"),
        (pd.DataFrame({"f": [1, "a"]}), "only numbers or only text"),
        (with_units(SWEEP.copy(), **{"f (kHz)": "Hz"}), "is in kHz, but"),
        (np.array([None, 1]), "Python objects"),
        ([1, 2], "cannot take this list"),
    ],
)
def test_bad_data_is_refused_by_name(bench, data, reason, temporary):
    with pytest.raises(labctl.InputError, match=f"file: .*{reason}"):
        bench.run("fit-sweep", file=data)
    assert not temporary()


def test_what_is_kept_as_text_refuses_a_dataframe(bench):
    with pytest.raises(labctl.InputError, match="save it"):
        labctl.RunQueue().add("fit-sweep", {"file": SWEEP})
    with pytest.raises(labctl.InputError, match="save it"):
        labctl.Recipe("fit-sweep", {"file": SWEEP}).command()
    with pytest.raises(labctl.InputError, match="scan"):
        bench.run("fit-sweep", scan={"file": [SWEEP, SWEEP]})


def test_arrays_serve_as_transients_labels_and_decays(bench):
    size = RNG.uniform(1, 2, 200)
    signals = np.outer(size, np.arange(12) ** 2 + 0.5) + RNG.normal(0, 0.01, (200, 12))
    trained = bench.run("train-extractor", file=signals, labels=size, seed=1)
    # With fewer parts than samples, the matrix is wider than it is high.
    parts = bench.run("extract", file=signals[:5], extractor=trained).read("parts")
    assert parts["data"] == pytest.approx(size[:5], abs=0.01)
    decay = bench.run("fit-ringdown", file=np.column_stack([SECONDS, DECAY]))
    assert decay.results["q"] == pytest.approx(np.pi * 5e3 * 0.01, rel=0.01)
    assert decay.parameters["file"] == "<array of shape (4000, 2)>"
