"""Tables on which a plain treatment gives a confident wrong answer."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import labctl

QUICK = {"model": "linear", "seed": 1, "file": "table.csv"}


def save(tail="", **columns):
    Path("table.csv").write_text(pd.DataFrame(columns).to_csv(index=False) + tail)


def test_dimensions_that_move_together_keep_their_sum():
    rng = np.random.default_rng(0)
    bias, small, *others = rng.normal(size=(6, 40))
    w, gap = 10 + 0.2 * bias, 5 - 0.2 * bias + 0.02 * small
    save(w=w, gap=gap, **{f"v{n}": 9 + v for n, v in enumerate(others)}, pitch=w + gap)
    results = labctl.run("process-window", spec="pitch=14.93..15.07", **QUICK).results
    assert results["expected_yield"] > 0.95


def test_repeats_of_a_device_do_not_vouch_for_noise():
    rng = np.random.default_rng(0)
    *x, y = rng.normal(size=(5, 40)).repeat(10, axis=1)
    save(**dict(zip("abcd", x, strict=True)), y=y + rng.normal(0, 0.05, 400))
    assert (
        labctl.run("select-variables", file="table.csv", target="y", seed=1).results["selected"]
        == []
    )


@pytest.mark.parametrize("prefix", ["S", ""])
def test_a_spread_below_the_mean_and_a_failed_run_are_no_samples(prefix):
    w = np.random.default_rng(0).normal(10, 0.3, 30)
    k = np.where(np.arange(30) == 7, 0, 2 * w + 0.01 * np.sin(99 * w))
    tail = f"Mean,{w.mean()},{k.mean()}\nSD,{w.std()},{k.std()}\n"
    save(tail, specimen=[f"{prefix}{n}" for n in range(30)], w=w, k=k)
    results = labctl.run("process-window", spec="k=18..22", **QUICK).results
    assert results["expected_yield"] > 0.98
    assert results["cv_mae"]["k"] < 0.02


def test_a_die_that_has_failed_its_test_does_not_qualify():
    w = np.linspace(9.5, 10.5, 20)
    save(w=w, k=2 * w + 0.01 * np.sin(99 * w))
    Path("dies.csv").write_text("die,w,k\na,10,30\nb,10,\n")
    results = labctl.run("qualify", spec="k=18..22", dies="dies.csv", **QUICK).results
    assert results["probability"] == [0, 1]


@pytest.mark.parametrize(
    ("stress", "other"), [("Load (N)", "Grip pressure (kPa)"), ("Stress (MPa)", "Stress std (MPa)")]
)
def test_a_curve_is_told_from_the_columns_beside_it(stress, other):
    strain = np.linspace(0, 2, 200)
    save(**{"Strain (%)": strain, stress: 2000 * np.minimum(strain, 1), other: 3 + strain})
    results = labctl.run("fit-tensile", file="table.csv", area="1 mm^2").results
    assert results["modulus"] == pytest.approx(200e9, rel=0.01)


def test_a_study_with_the_users_headings_can_be_scanned():
    run = labctl.run("fit-tensile", scan={"offset": [0.001, 0.004]}, seed=1)
    assert np.diff(run.read("scan")["elastic_limit"]) > 0
    assert run.read("samples")["scan_point"].tolist() == [0] * 6 + [1] * 6
