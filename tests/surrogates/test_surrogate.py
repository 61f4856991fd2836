import pickle
import shutil
from dataclasses import fields
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import labctl
from labctl import InputError, Surrogate
from labctl.storage.named_arrays import json_as_array, json_from_array
from labctl.studies.examples import kirigami_samples
from labctl.surrogates import saved, surrogate

A, B, NOISE = np.random.default_rng(1).uniform(1, 2, (3, 30))
METAL = np.array(["Au", "Al"])[np.arange(30) % 2]
X = pd.DataFrame({"gap (um)": A, "metal": METAL, "l": B})
Y = pd.DataFrame({"f0": A**2 / B * (1 + (METAL == "Au")), "cost": np.sin(3 * A) + NOISE / 50})


def coverage(prediction, truth):
    return ((prediction.low < truth) & (truth < prediction.high)).mean(axis=0)


def test_the_power_law_gives_way_only_where_it_is_wrong(rng):
    x = rng.uniform(1, 2, (2040, 2))
    y = np.column_stack([x[:, 0] ** 3 / x[:, 1], 3 + np.sin(7 * x[:, 0])])
    y *= rng.lognormal(0, 0.02, y.shape)
    fitted = Surrogate().fit(x[:40], y[:40])
    assert fitted.model_ == {"y1": "power-law", "y2": "gaussian-process"}
    found = fitted.predict(x[40:])
    assert list(fitted.cv_mae_.values()) == pytest.approx(abs(found.estimate - y[40:]).mean(0), 0.5)
    # The noise alone needs a width of 8%.
    assert np.median(found.high / found.low, axis=0).max() < 1.16


def wavy_samples(count, rng):
    x = rng.random((2 * count, 2))
    return x, np.sin(5 * x[:, 0]) * x[:, 1] + rng.normal(0, 0.05, len(x))


@pytest.mark.parametrize("samples", [kirigami_samples, wavy_samples])
def test_intervals_cover_fresh_parts_as_often_as_they_say(rng, samples):
    covered = []
    for seed in range(25):
        fitted, (x, y) = Surrogate(seed=seed).fit(*samples(22, rng)), samples(400, rng)
        covered.append([coverage(fitted.predict(x, level), y).mean() for level in (0.5, 0.95)])
    half, most = np.mean(covered, axis=0)
    assert (half, most) == (pytest.approx(0.5, abs=0.06), pytest.approx(0.95, abs=0.025))


def test_columns_are_matched_by_heading_and_unit_or_else_by_position():
    fitted = Surrogate("power-law").fit(X.join(Y["f0"]), "f0")
    asked = {"l": [1.5, 1.5], "other": 0, "metal": ["au", "Al"], "gap (nm)": [1200, 3000]}
    found = fitted.predict(asked)
    assert found.estimate == pytest.approx([2 * 1.2**2 / 1.5, 6])
    assert found.extrapolated.tolist() == [False, True]
    assert list(found.to_pandas()) == ["f0", "f0_low", "f0_high", "extrapolated"]
    assert fitted.predict([[1.2, "Au", 1.5]]).estimate == pytest.approx(found.estimate[:1])
    assert len(repr(fitted.predict(X)).splitlines()) < 10


@pytest.mark.parametrize("headings", [["T", "t"], ["1", "2"]])
def test_no_other_column_passes_for_a_missing_input(headings):
    fitted = Surrogate("linear").fit(dict(zip(headings, (A, B), strict=True)), A + B)
    with pytest.raises(InputError, match=r"no column 1|each for T and t"):
        fitted.predict({"t": 1.5, "other": 1.5})


def test_a_constant_is_reported_and_a_new_value_of_it_is_extrapolated():
    with pytest.warns(UserWarning, match="constant: t"):
        fitted = Surrogate("linear").fit({"a": A, "t": 25}, 2 * A)
    assert fitted.predict({"a": 1.5, "t": [25, 80]}).extrapolated.tolist() == [False, True]


def test_scikit_learn_can_clone_it():
    copy = clone(Surrogate(features=["l/2"]).fit(X, Y["f0"])).set_params(seed=3)
    assert copy.get_params() == Surrogate(features=["l/2"], seed=3).get_params()
    with pytest.raises(InputError, match="not fitted"):
        copy.predict(X)


@pytest.mark.parametrize(
    ("settings", "x", "y", "cause"),
    [
        ({}, X, Y[1:], "X has 30 rows, but y has 29"),
        ({}, X, Y[::-1], "different indexes"),
        ({}, X[:9], Y[:9], "needs 10"),
        (
            {},
            X.assign(l=np.r_[B[:29], np.inf]),
            Y,
            "l is NaN or infinite in 1 row, first at index 29",
        ),
        ({}, X.assign(l=B.astype(str)), Y, "convert it to numbers"),
        ({}, X.assign(l=1j * B), Y, "only real numbers"),
        ({}, X.join(Y), Y, "in both X and y"),
        ({}, X, METAL, "must be numbers"),
        ({}, X, "f0", "no column 'f0'"),
        ({}, np.ones((30, 2, 2)), Y, "give a DataFrame"),
        ({"model": "forest"}, X, Y, "one of power-law"),
        ({"features": "l/2"}, X, Y, "list of texts"),
        ({"seed": -1}, X, Y, "whole number"),
    ],
)
def test_fit_names_the_cause_of_bad_input(settings, x, y, cause):
    with pytest.raises(InputError, match=cause):
        Surrogate(**settings).fit(x, y)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (X[["l", "metal"]], "no column gap"),
        (X.assign(metal="Pt"), "none of Al, Au"),
        (X.assign(l=np.nan), "l is NaN"),
        (X.rename(columns={"gap (um)": "gap (V)"}), "is in V"),
        (np.ones((4, 2)), "has 2 values, but the inputs are gap"),
    ],
)
def test_predict_names_the_cause_of_bad_input(x, cause):
    with pytest.raises(InputError, match=cause):
        Surrogate("power-law").fit(X, Y["f0"]).predict(x)


@pytest.mark.filterwarnings("ignore:The inputs predict")
@pytest.mark.parametrize("model", surrogate.FAMILIES)
def test_a_saved_surrogate_predicts_the_same(model):
    pytest.importorskip("catboost" if model == "catboost" else "torch")
    features = ["sin(3*gap)"] * (model == "linear")
    fitted = Surrogate(model, features=features, steps=10).fit(
        X, Y[["f0"]] if model == "catboost" else Y
    )
    loaded = Surrogate.load(fitted.save("model.npz"))
    pd.testing.assert_frame_equal(loaded.predict(X).to_pandas(), fitted.predict(X).to_pandas())
    assert (loaded.model, loaded.model_, loaded.cv_mae_) == (model, fitted.model_, fitted.cv_mae_)
    assert any(name.endswith("on features") for name in loaded.model_.values()) == bool(features)
    with pytest.raises(InputError, match="never overwritten"):
        loaded.save("model.npz")
    assert [path.name for path in Path().iterdir() if path.is_file()] == ["model.npz"]


def test_the_file_format_keeps_its_names():
    """A name that changes here needs a new version, and code that reads the old one."""
    classes = saved.stored_classes().items()
    assert {name: " ".join(each.name for each in fields(kind)) for name, kind in classes} == {
        "Linear": "transform scaling centre intercept slopes whitening rows noise",
        "GaussianProcess": "transform scaling kernel x weights inverse_factor noise offset scale",
        "Kernel": "shape logs",
        "ScaledModel": "transform scaling offset scale regressor output",
        "Network": "weights biases activations",
        "Encoding": "category_counts features column_of_name",
        "Scaling": "log_columns floor centre width",
        "Transform": "kind scale",
        "FittedState": "parameters data distribution families cv_mae warnings by_name is_flat",
        "TrainingData": "columns responses",
        "Variable": "name heading unit values levels position",
        "PredictiveDistribution": "responses",
        "ResponseModel": "model encode residuals",
    }


def test_a_file_that_is_no_whole_surrogate_is_refused():
    path = Surrogate("power-law").fit(X, Y["f0"]).save("model.npz")
    with np.load(path) as file:
        arrays = dict(file)
    description = json_from_array(arrays["surrogate"])
    Path("cut.npz").write_bytes(path.read_bytes()[:-99])
    Path("pickle.npz").write_bytes(pickle.dumps(arrays))
    np.savez("objects.npz", **arrays | {"array_0": np.array([{}])})
    np.savez(
        "short.npz", **{name: a if name == "surrogate" else a[:1] for name, a in arrays.items()}
    )
    for name, change in {
        "class": {"state": {"class": "Path", "fields": {}}},
        "new": {"version": 2},
    }.items():
        np.savez(name, **arrays | {"surrogate": json_as_array(description | change)})
    for name in ("cut", "pickle", "objects", "short", "class", "new"):
        with pytest.raises(
            InputError, match="upgrade" if name == "new" else "damaged|not a labctl run"
        ):
            Surrogate.load(f"{name}.npz")


def run_study(name, **settings):
    X.join(Y).to_csv("table.csv", index=False)
    with labctl.Bench(connect=False) as bench:
        return bench.run(name, file="table.csv", seed=5, **settings)


def as_first_release_wrote_it(run):
    with h5py.File(shutil.copy(run.path, "old.h5"), "r+") as file:
        for table in ("data/arrays", "data/values", "committed/arrays", "committed/values"):
            del file[table]
        file.attrs["tables"] = file.attrs["tables"].replace(',"arrays","values"', "")
    return "old.h5"


def test_a_run_gives_its_surrogate_and_an_old_run_needs_its_table():
    settings = {"inputs": "gap,metal,l", "model": "gaussian-process", "points": 500}
    run = run_study("optimize-design", maximize="f0", minimize="cost", **settings)
    refitted = Surrogate.load(old := as_first_release_wrote_it(run))
    X.join(Y).assign(l=np.r_[1.5, B[1:]]).to_csv("table.csv", index=False)
    with pytest.raises(InputError, match=r"earlier labctl.*its table has changed"):
        Surrogate.load(old)
    Path("table.csv").unlink()
    for loaded in (refitted, Surrogate.load(run), Surrogate.load(run.path)):
        found = loaded.predict(run.results["best"])
        for name, values in (("predicted", found.estimate), ("low", found.low)):
            assert values[0] == pytest.approx(list(run.results[name].values()))
    with pytest.raises(InputError, match=r"table.csv is not here"):
        Surrogate.load(old)


def test_a_study_and_a_script_fit_the_same_surrogate():
    run = run_study(
        "process-window", spec="cost=0..1", inputs="gap,metal,l", model="gaussian-process"
    )
    own = Surrogate("gaussian-process", seed=5).fit(X, Y[["cost"]])
    assert Surrogate.load(run).predict(X).high == pytest.approx(own.predict(X).high, rel=1e-4)
    with pytest.raises(InputError, match="trains none"):
        Surrogate.load(run_study("optimize-design", hypercube=5, inputs="l"))
    scan = {"spec": "cost=0..1", "model": "linear", "scan": {"target_yield": [0.5, 0.6]}}
    with pytest.raises(InputError, match="each point of its scan"):
        Surrogate.load(run_study("process-window", **scan))
