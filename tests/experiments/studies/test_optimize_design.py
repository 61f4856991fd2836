from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import differential_evolution

import labctl
from labctl import InputError
from labctl.storage.csv_export import export_csv
from labctl.studies.examples import ACCELEROMETER, accelerometer

QUICK = {"model": "gaussian-process", "points": 2000}
A, B = np.random.default_rng(1).uniform(1, 3, (2, 40))
TABLE = {"gap_um": A, "L (µm)": B, "f0 [Hz]": 1000 * A * B, "cost": A + 2 * B}


def test_the_example_finds_the_true_best_design(study):
    run = study("optimize-design", **QUICK)
    table = np.array(
        [c.values for c in ACCELEROMETER.table(np.random.default_rng([1, 0])).columns]
    ).T

    def desirability(x):
        rising = (accelerometer(x[None])[0] - table[:, 8:].min(0)) / np.ptp(table[:, 8:], axis=0)
        return np.where([0, 1, 1, 1, 0], rising, 1 - rising).clip(0, 1).prod() ** 0.2

    bounds = [
        (150, 250),
        (400, 500),
        (400, 500),
        (6, 8),
        (25, 25),
        (300, 300),
        (760, 760),
        (0.1, 0.5),
    ]
    truth = differential_evolution(lambda x: -desirability(x), bounds, tol=1e-3, seed=1)
    assert desirability(np.array(list(run.results["best"].values()))) > -0.995 * truth.fun
    assert run.results["data"].startswith("synthetic")
    assert all("synthetic" in title for title in study.plots)


def test_a_target_is_hit_at_the_least_cost_and_the_names_are_the_users(study, write, read):
    goals = {"minimize": "cost", "limits": "f0>4kHz", "csv": "next.csv"}
    run = study("optimize-design", file=write(TABLE), **goals, **QUICK)
    best = run.results["best"]
    assert best == pytest.approx({"gap_um": 8**0.5, "L (µm)": 2**0.5}, rel=0.01)
    assert run.results["cv_mae"]["cost"] < run.results["cv_mae_power_law"]["cost"] / 10
    following = read("next.csv")
    assert {name: float(text) for name, text in following[0].items()} == pytest.approx(best)
    assert len({row["gap_um"] for row in following}) == 5
    export_csv(run, Path("exported.csv"))
    assert list(read("exported.csv")[0]) == ["gap_um", "L (µm)"]
    assert run.read("pareto")["cost"] == pytest.approx([32**0.5], rel=1e-3)
    hit = study(
        "optimize-design",
        file="table.csv",
        inputs=["gap", "l"],
        hit={"f0": 3000},
        fixed="l=2",
        **QUICK,
    )
    assert hit.results["best"] == pytest.approx({"gap": 1.5, "l": 2}, rel=1e-3)


def test_weights_move_the_compromise_along_the_front(study, write):
    file = write({"x": A, "up": A, "down": A})
    run = study(
        "optimize-design",
        file=file,
        maximize="up",
        minimize="down",
        weights="up=3",
        model="linear",
        points=500,
    )
    assert run.results["best"]["x"] == pytest.approx(A.min() + 0.75 * np.ptp(A), rel=1e-4)
    assert "Pareto front" in study.plots


def test_a_messy_table_is_used_and_reported(study, write):
    material = np.array(["Si", "SiC", "=poly", "si"])[np.arange(40) % 4]
    y = np.where(np.arange(40) == 3, np.nan, 5 - (A - 2.2) ** 2 + (material == "=poly"))
    a = np.where(np.arange(40) == 5, np.nan, A)
    table = {"run": np.arange(40), "a": a, "t": 25, "material": material, "notes": "", "y": y}
    run = study("optimize-design", file=write(table), maximize="Y", csv="next.csv", **QUICK)
    assert run.results["best"] == {"a": pytest.approx(2.2, abs=0.02), "material": "=poly", "t": 25}
    for said in (
        "identifiers, unless you name them: run",
        "constant: t",
        "empty: notes",
        "without a:",
        "letter case",
        "without a response",
    ):
        assert said in study.warnings
    assert ",'=poly," in Path("next.csv").read_text()


def test_the_papers_two_networks_find_a_good_design(study, write):
    settings = {"model": "network", "desirability": "network", "steps": 60, "points": 500}
    file = write({"x": A, "up": A, "down": A})
    found = study("optimize-design", file=file, maximize="up", minimize="down", **settings).results
    assert found["best"]["x"] == pytest.approx(2, abs=0.2)
    assert found["d_network_mae"] < 0.03
    assert set(found["model"].values()) == {"network"}


def test_what_cannot_be_met_or_trusted_is_said(study, write):
    goals = {"maximize": "f0", "limits": "cost=..1", "ranges": "gap=0.5..3", "model": "linear"}
    assert study("optimize-design", file=write(TABLE), points=500, **goals).results["extrapolated"]
    assert "nearest fails cost" in study.warnings
    study("optimize-design", file=write({"a": A, "y": B}), maximize="y", model="linear", points=500)
    assert "little better than a constant" in study.warnings


def test_a_plan_needs_only_ranges(study, read):
    ranges = {"gap (µm)": (2, 4), "fingers": "10..19", "material": "Si|SiC"}
    for name in ("designs.csv", "designs-2.csv"):
        run = study(
            "optimize-design", hypercube=10, ranges=ranges, fixed="T=300K", integers="fingers"
        )
        assert run.results["csv"].endswith(name)
    rows = read("designs.csv")
    assert sorted(int((float(row["gap (µm)"]) - 2) * 5) for row in rows) == list(range(10))
    assert sorted(int(row["fingers"]) for row in rows) == list(range(10, 20))
    assert {(row["material"], row["T (K)"]) for row in rows} == {("Si", "300"), ("SiC", "300")}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"maximize": ""}, "name a response"),
        ({"maximize": "cots"}, "Did you mean cost"),
        ({"minimize": "cost"}, "another goal"),
        ({"inputs": "gap,cost"}, "cannot be a response"),
        ({"fixed": "gap=2,5"}, "decimal points"),
        ({"fixed": "gap=2 V"}, "cannot be converted"),
        ({"ranges": "gap=3..2"}, "backwards"),
        ({"inputs": "gap", "limits": "gap=1..2"}, "give it in ranges"),
        ({"weights": "cost=0"}, "above 0"),
        ({"csv": "table.csv"}, "never overwritten"),
    ],
)
def test_bad_input_names_its_cause(study, write, settings, cause):
    with pytest.raises(InputError, match=cause):
        study("optimize-design", file=write(TABLE), **{"maximize": "cost"} | QUICK | settings)


def test_a_scan_gives_its_settings_as_the_inputs(study):
    class Peak(labctl.Result):
        height: float
        width: float

    class Bump(labctl.Experiment):
        a: float = 0

        def analyse(self, recording):
            yield Peak(height=9 - (self.a - 2) ** 2, width=self.a**2)

    scan = labctl.run(Bump, scan={"a": "0.5:3:12"})
    found = study("optimize-design", file=scan.path, maximize="height", suggest=0, **QUICK).results
    assert found["best"] == {"a": pytest.approx(2, abs=0.01)}
