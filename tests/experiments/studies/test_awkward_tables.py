"""Tables on which a plain treatment gives a confident wrong answer."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import labctl
from labctl import InputError
from labctl.core import entries
from labctl.readers import read_table
from labctl.surrogates.variables import VariableTable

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


def variables(text):
    Path("table.csv").write_text(text, "utf-8")
    return VariableTable(read_table("table.csv"), [])


def test_letter_case_counts_only_where_it_must():
    table = variables("T (K),t (µm),Gap_um,a,a\n300,2,3,4,5\n310,2.5,3,4,5\n")
    names = ["T", "t", "t (um)", "gap", "GAP_UM", "a #5", "4"]
    assert [table.find(name, "") for name in names] == [0, 1, 1, 2, 2, 4, 3]
    with pytest.raises(InputError, match="could be a #4 or a #5"):
        table.find("a", "inputs")


def test_a_row_of_means_and_overloads_are_no_data():
    table = variables("name,y\nA,1.5\nB,9.9e37\nC,2.5\nMean,2\n")
    np.testing.assert_equal(table.variable(1).values, [1.5, np.nan, 2.5])
    assert all(word in " ".join(table.notes) for word in ("Mean", "overload"))


def test_real_inputs_do_not_pass_for_identifiers():
    rows = "".join(f"{7 * n},{n},{n * n},1.{n}5,{n}\n" for n in range(1, 9))
    table = variables("Part No,bias (V),etch_time,refractive index,n\n" + rows)
    assert [each.name for each in table.others([])] == ["bias (V)", "etch_time", "refractive index"]


def test_entries_keep_their_brackets_and_join_their_limits():
    assert entries.names('a, "b, c"; d (x, y)') == ["a", "b, c", "d (x, y)"]
    assert entries.assignments("a<=3, b=1, a>-2", "", "") == {"a": "-2..3", "b": "1"}
    assert entries.span("-1.5..2kHz", "Hz", "") == (-1500, 2000)
    assert entries.span("1e-3..2e3", "Hz", "") == (0.001, 2000)


@pytest.mark.parametrize("last", ["Total,36,204", "Mean,4.5,25.5"])
def test_a_summary_is_known_by_its_sums(last):
    table = variables("id,a,b\n" + "".join(f"{n},{n},{n * n}\n" for n in range(1, 9)) + last)
    assert table.variable(2).values.max() == 64
    assert table.rows == 8


@pytest.mark.parametrize(
    ("last", "left_out"),
    [
        ("I,20,30\nMean value,9,9\nStandard deviation,1,2", 2),
        ("Altogether,36,204", 1),
        (",4.5,25.5\n,1,2", 2),
        ("Centre,4.5,25.5", 0),
        ("Centre,4.5,", 0),
        ("Min,1,1", 0),
    ],
)
def test_a_named_row_stays_unless_it_is_plainly_a_summary(last, left_out):
    rows = "".join(f"P{n},{n},{n * n}\n" for n in range(1, 9)) + last
    assert variables("part,a,b\n" + rows).rows == len(rows.splitlines()) - left_out


def test_no_die_of_a_small_grid_passes_for_a_total():
    assert variables("part,x,y\n" + "".join(f"D{n},{n % 2},{n // 2}\n" for n in range(8))).rows == 8


@pytest.mark.parametrize("head", ['coating,"gap\n(um)",n\n', "coating,gap,n\n-,um,-\n"])
def test_headings_may_take_two_lines_and_none_is_a_category(head):
    coating, gap = variables(head + "None,1.5,3\nAu,2.5,4\n,2,1\n").named(["coating", "gap"], "")
    assert (coating.levels, gap.heading) == (("(empty)", "Au", "None"), "gap (um)")
