import sys
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest

import labctl
from labctl import InputError
from labctl.studies import examples

X, Y = examples.kirigami_samples(22, np.random.default_rng(1))
SIZES = ("l (um)", "s (um)", "w (um)", "lambda (um)")
TABLE = dict(zip((*SIZES, "k", "eps"), np.hstack([X, Y]).T, strict=True))
QUICK = {"spec": "k=0.4..0.5, eps=28..31", "model": "power-law"}


def test_a_tolerance_gives_its_yield_on_the_true_model(study, write):
    rng = np.random.default_rng(2)
    file = write(dict(zip(TABLE, np.hstack(examples.kirigami_samples(400, rng)).T, strict=True)))
    nominal = dict(zip(SIZES, examples.KIRIGAMI_NOMINAL, strict=True))
    run = study("process-window", file=file, nominal=nominal, target_yield="80%", **QUICK)
    found = run.results

    def true_yield(spreads):
        x = rng.normal(examples.KIRIGAMI_NOMINAL, spreads, (20_000, 4))
        y = examples.kirigami(x) * rng.normal(1, 0.02, (20_000, 2))
        return ((y > [0.4, 28]) & (y < [0.5, 31])).all(axis=1).mean()

    spreads = np.array(list(found["spread"].values()))
    assert true_yield(spreads) == pytest.approx(found["expected_yield"], abs=0.03)
    assert true_yield(found["spread_factor"] * spreads) == pytest.approx(0.8, abs=0.03)
    assert true_yield([found["tolerance_alone"]["l (um)"], 0, 0, 0]) == pytest.approx(0.8, abs=0.03)
    assert found["critical"] == {"k": "l (um)", "eps": "l (um)"}
    assert found["tolerance"] == {}
    assert "none of these can give 80%" in study.warnings


def test_the_papers_protocol_and_features_with_an_mlp(study, write, monkeypatch):
    monkeypatch.setitem(sys.modules, "catboost", None)
    settings = {"spec": "eps=28..31", "inputs": "l,s,w,lambda", "features": "l/s, w, lambda/s"}
    run = study("process-window", file=write(TABLE), protocol="paper", **settings)
    curves, models = run.read("curves"), run.read("models")
    assert len(curves["spread"]) == 400
    assert curves["spread"][99] == pytest.approx(X[:, 0].std(ddof=1) / 2)
    assert {"power-law", "mlp", "mlp on features"} < set(models["model"])
    assert run.results["model"] == {"eps": "power-law"}
    assert run.results["flattery"]["eps"] > 0
    assert "CatBoost was not" in study.warnings


def test_the_example_is_a_wafer_whose_edge_is_at_risk(study):
    dies = study("qualify", model="power-law").read("dies")
    radius = np.hypot(dies["x"], dies["y"])
    assert dies["probability"][radius < 6].mean() > dies["probability"][radius > 8.5].mean() + 0.3
    assert set(dies["unmeasured"]) == {"lambda"}
    assert isinstance(study.plots["Chance of qualifying (synthetic)"].series[0], labctl.Tiles)


def test_dies_may_lack_columns_or_cells_and_have_other_units(study, write, read):
    dies = {
        "Die": ["good", "unsure", "=far"],
        "col": [0, 1, 2],
        "row": 0,
        "L (mm)": [0.236, 0.236, 0.3],
        "w (um)": 23,
        "lambda (um)": [10, None, 10],
    }
    file, dies = write(TABLE), write(dies, "dies.csv", sep=";", decimal=",")
    run = study("qualify", file=file, dies=dies, decimal=None, csv="out.csv", **QUICK)
    good, unsure, far = run.results["probability"]
    assert good > 0.85 > 0.75 > unsure > 0.4 > 0.01 > far
    assert run.read("dies")["extrapolated"].tolist() == [0, 0, 1]
    assert run.results["unmeasured"] == ["s (um)", "lambda (um)"]
    assert [(row["die"], row["l (um)"]) for row in read("out.csv")][1:] == [
        ("unsure", "236"),
        ("'=far", "300"),
    ]
    narrow = study("qualify", file=file, dies=dies, window="lambda=9.99..10.01", **QUICK)
    assert narrow.results["probability"][1] == pytest.approx(good, abs=0.02)


class Part(labctl.Row):
    table: ClassVar[str] = "parts"
    part: str
    x: int
    y: int
    gap: labctl.Metres
    f0: labctl.Hertz


class Lot(labctl.Experiment):
    tables = (Part,)

    def analyse(self, recording):
        n = np.arange(40)
        gap = np.random.default_rng(1).uniform(1e-6, 2e-6, 40)
        f0 = np.where(n < 38, 1e9 * gap, np.nan)
        gap[38:] = 1.2e-6, 1.8e-6
        yield Part.many(part=np.char.add("P", n.astype(str)), x=n % 8, y=n // 8, gap=gap, f0=f0)


def test_a_run_is_a_table_and_its_untested_parts_are_the_dies(study):
    run = study("qualify", file=labctl.run(Lot).path, spec="f0>1.5kHz", model="power-law")
    assert run.results["probability"] == [0, 1]
    assert run.read("dies")["die"].tolist() == ["P38", "P39"]
    assert "Taken as inputs: gap." in study.warnings


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"spec": ""}, "give the limits"),
        ({"spec": "k=0.4"}, "LOW..HIGH"),
        ({"features": "l/k"}, "not one of the numeric inputs"),
        ({"features": "log(s-l)"}, "no value in 22 rows"),
        ({"spread": "k=1"}, "not an input"),
        ({"window": "l=1.."}, "both ends"),
    ],
)
def test_bad_input_names_its_cause(study, write, settings, cause):
    with pytest.raises(InputError, match=cause):
        study("process-window", file=write(TABLE), **QUICK | settings)


def test_too_few_rows_are_refused(study, write):
    with pytest.raises(InputError, match="needs 10"):
        study("process-window", file=write({k: v[:9] for k, v in TABLE.items()}), **QUICK)


def curve(modulus, limit):
    return examples.tensile_curve(modulus, limit, np.random.default_rng(1), 200)


def test_a_folder_of_forces_becomes_rows_for_the_table(study, write, read):
    Path("tests").mkdir()
    for name, modulus in (("S2", 0.4), ("S10", 0.5)):
        strain, stress = curve(modulus, 0.3)
        write({"Extension (mm)": 20 * strain, "Load (N)": 0.5 * stress}, f"tests/{name}.csv")
    sizes = write({"gap (µm)": [3, 2, 9], "Sample": ["s10", "s2", "s7"]}, "sizes.csv")
    with pytest.raises(InputError, match="needed to turn Extension"):
        study("fit-tensile", file="tests")
    study(
        "fit-tensile",
        file="tests",
        length="20mm",
        area="0.5 mm^2",
        dimensions=sizes,
        csv="rows.csv",
    )
    rows = read("rows.csv")
    assert [row["gap (µm)"] for row in rows] == ["2", "3"]
    assert [float(row["modulus (MPa)"]) for row in rows] == pytest.approx([0.4, 0.5], rel=0.01)
    assert [float(row["elastic_limit (%)"]) for row in rows] == pytest.approx([30.3] * 2, rel=0.02)
    assert "1 row of sizes.csv without a curve" in study.warnings


def test_specimens_may_lie_side_by_side_or_one_below_the_other(study, write):
    (a, a_stress), (b, b_stress) = curve(400, 0.3), curve(500, 0.2)
    wide = {"strain A": a, "stress A (kPa)": a_stress, "strain B": b, "stress B (kPa)": b_stress}
    long = {
        "Specimen": np.repeat(["A", "B"], 200),
        "e": 100 * np.r_[a, b],
        "s1": np.r_[a_stress, b_stress],
    }
    for table, columns in ((wide, ""), (long, "strain=e:%,stress=3:kPa")):
        found = study("fit-tensile", file=write(table), columns=columns).results
        assert found["moduli"] == pytest.approx({"A": 4e5, "B": 5e5}, rel=0.01)
        assert found["elastic_limits"] == pytest.approx({"A": 0.3027, "B": 0.2027}, rel=0.02)


def test_the_tensile_example_is_labelled(study):
    run = study("fit-tensile")
    assert run.read("specimens")["modulus"] == pytest.approx([0.45e6] * 6, rel=0.5)
    assert "synthetic" in study.warnings
