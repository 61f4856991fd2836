from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import labctl
from labctl.core.events import Live
from labctl.devices.accelerometer.model import TARGET_UNITS
from labctl.uq.lots import parse_limits
from labctl_experiments.accelerometer.lot_test import AccelerometerTest

EXACT = "tolerances = { gain = 0, offset = 0, drive = 0, delay = 0 }"
ERRORS = '{ gain = "0.8 %", offset = "-7 mV", drive = "0.3 %", delay = "0.6 us" }'


def simulating(*lines):
    return "\n".join(["[setups.accelerometer.simulation]", *lines, ""])


def widths(run):
    table = run.read("parts")
    return np.array([np.median(table[f"{name}_high"] - table[name]) for name in TARGET_UNITS])


def test_a_wafer_is_accurate_calibrated_and_sorted(bench, events):
    limits = "F0 = 4,9 kHz..5.4kHz; damping=..2.3"
    run = bench.run("accelerometer-test", wafer=22, limits=limits, seed=1)
    results, table = run.results, run.read("parts")
    assert results["parts"] == len(set(zip(table["x"], table["y"], strict=True))) == 384
    assert results["nrmse"] <= 0.006 < results["nrmse_linear"]
    assert 0.93 <= results["coverage"] <= 0.97
    assert (results["rejected"], results["warnings"]) == (0, [])
    assert table["thickness_reference"].std() == pytest.approx(0.6e-6, rel=0.1)
    f0, decision = table["f0_reference"], table["decision"]
    is_good = (f0 > 4900) & (f0 < 5400) & (table["damping_reference"] < 2.3)
    assert is_good[decision == "pass"].mean() > 0.99 > 0.01 > is_good[decision == "fail"].mean()
    assert 0.2 < is_good[decision == "retest"].mean() < 0.8
    assert results["lot_yield"] == np.mean(decision == "pass") == results["passed"] / 384
    wafer, running, *histograms = events.of(Live)[-1].result.plots()
    assert np.take(wafer.series[0].names, wafer.series[0].values.astype(int)).tolist() == list(
        decision
    )
    assert (running.series[0].y[-1], len(histograms)) == (results["lot_yield"], 6)


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("Lot 7\nDie ID;Die X;Die Y\n=A;3;4\nB 2;5;6\n", [3, 5]),
        ("Row,Specimen,X,Y\n1,=A,3,4\n2,B 2,5,6\n,Total,,2\n", [3, 5]),
        ("Serial\r\n=A\r\n\r\nB-2\r\n", [np.nan] * 2),
    ],
)
def test_a_lot_file_names_and_places_the_parts(bench, text, x):
    Path("lot.csv").write_text(text)
    table = bench.run("accelerometer-test", lot="lot.csv").read("parts")
    assert [name[::2] for name in table["part"]] == ["=", "B2"]
    np.testing.assert_array_equal(table["x"], x)


@pytest.mark.parametrize(
    ("heading", "names"), [("comment", ["P0001", "P0002"]), ("sample", ["007", "008"])]
)
def test_a_comment_names_no_part_and_a_name_keeps_its_zeros(bench, heading, names):
    cells = names if heading == "sample" else ["dust", "scratch"]
    Path("lot.csv").write_text(f"x,y,{heading}\n1,1,{cells[0]}\n1,2,{cells[1]}\n")
    assert bench.run("accelerometer-test", lot="lot.csv").read("parts")["part"].tolist() == names


def test_a_lot_file_that_has_changed_renames_no_part_unasked(bench):
    Path("lot.csv").write_text("part,x,y\nA,1,2\nB,3,4\n")
    run = bench.run("accelerometer-test", lot="lot.csv")
    Path("lot.csv").write_text("part,x,y\nC,1,2\nB,3,4\n")
    with pytest.raises(labctl.InputError, match=r"lot\.csv has changed"):
        labctl.replay(run.path)
    assert labctl.replay(run.path, lot="lot.csv").read("parts")["part"].tolist() == ["C", "B"]


def test_a_scanned_identifier_finds_its_place(bench_file):
    Path("lot.csv").write_text("part,x,y\nA,1,2\nB,3,4\nC,5,6\n")
    replies = iter(["B", "nobody", ""])
    with labctl.Bench(
        bench_file({'handler = { backend = "simulated"': 'handler = { backend = "manual"'})
    ) as bench:
        run = bench.start("accelerometer-test", lot="lot.csv").wait(lambda _: next(replies))
    assert run.read("parts")["part"].tolist() == ["B", "nobody", "C"]
    np.testing.assert_array_equal(run.read("parts")["y"], [4, np.nan, 6])
    assert run.results["warnings"] == ["The lot gives no position for nobody."]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"limits": "f0=5kHz..6000"}, "both ends of .* their unit"),
        ({"limits": "f0=6kHz..5kHz"}, "must rise"),
        ({"limits": "q=1..2"}, "not among the targets"),
        ({"limits": "mass=1V.."}, "cannot be converted"),
        ({"limits": "offset=-20..20"}, "check the unit of its limits"),
        ({"limits": "f0>5"}, "check the unit of its limits"),
        ({"limits": "f0>5, f0<6kHz"}, "both ends of f0 their unit"),
        ({"limits": "f0"}, "write f0=4.9"),
        ({"lot": "twice.csv"}, "lists A more than once"),
        ({"wafer": 2, "parts": 5}, "has 4 parts"),
        ({"extractor": "twice.csv"}, "not a labctl run"),
        ({"setup": "beam"}, "set-up 'beam'"),
    ],
)
def test_bad_input_is_refused_before_a_file_is_made(bench, settings, reason):
    Path("twice.csv").write_text("part,x,y\nA,1,2\nA,3,4\n")
    with pytest.raises(labctl.InputError, match=reason):
        bench.run("accelerometer-test", **settings, out="run.h5")
    assert not Path("run.h5").exists()


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e6), st.sampled_from([", ", ";", "\n"]))
def test_limits_are_read_as_written(low, span, between):
    text = f"a={low!r}..{between}b = {low!r} Hz .. {low + span!r} Hz"
    assert parse_limits(text, {"b": "Hz", "a": ""}).tolist() == [[low, low], [low + span, np.inf]]


@pytest.mark.parametrize(
    "limits",
    [
        "f0=4,9..5,4kHz,damping=..2,5",
        "f0>4900Hz; f0<5.4 kHz; Damping<=2.5",
        ["f0=4900..5400", "damping<2.5"],
        {"f0": ("4.9 kHz", "5.4 kHz"), "damping": (None, 2.5)},
        {"f0": np.array([4900, 5400]), "damping": "<2.5"},
    ],
)
def test_limits_may_be_written_as_for_a_study(limits):
    found = parse_limits(AccelerometerTest(limits=limits).limits, {"f0": "Hz", "damping": ""})
    assert found.tolist() == [[4900, -np.inf], [5400, 2.5]]


def test_a_number_in_a_pair_borrows_no_unit():
    with pytest.raises(labctl.InputError, match="both ends of offset"):
        AccelerometerTest(limits={"offset": (-5e-9, "5 nm")})
    limits = AccelerometerTest(limits={"offset": ("-5 nm", 0.0)}).limits
    assert parse_limits(limits, {"offset": "m"}).tolist() == [[-5e-9], [0]]


def test_open_and_stuck_parts_never_pass_and_leaky_ones_are_refitted(bench_file):
    path = bench_file(add=simulating("gas_factor = 1.6", "open_share = 0.15", "stuck_share = 0.15"))
    run = labctl.run("accelerometer-test", bench=path, parts=100, limits="f0=1kHz..", seed=1)
    results, table = run.results, run.read("parts")
    assert 18 < results["rejected"] == results["retest"] == 100 - results["refitted"] < 42
    assert {why[:9] for why in table["reason"][table["verdict"] == "rejected"]} == {"no motion"}
    assert results["coverage"] > 0.9


def test_tolerances_cover_a_benchs_errors_and_a_calibration_narrows_them(bench_file):
    def lot(tolerances, **settings):
        path = bench_file({EXACT: tolerances}, add=simulating(f"errors = {ERRORS}"))
        return labctl.run("accelerometer-test", bench=path, parts=80, seed=1, **settings)

    assert "do not trust" in lot(EXACT).results["warnings"][-1]
    stated = lot("")
    assert stated.results["coverage"] > 0.93
    path = bench_file({EXACT: ""}, add=simulating(f"errors = {ERRORS}"))
    found = labctl.run("calibrate-readout", bench=path, seed=2, out="cal.h5").results
    for name, truth in {"gain": 0.008, "offset": -0.007, "drive": 0.003, "delay": 0.6e-6}.items():
        assert abs(found[name] - truth) < 3 * found[f"{name}_error"] < abs(truth)
    assert found["noise"] == pytest.approx(0.01, rel=0.03)
    line = f"calibration = '{Path('cal.h5').absolute()}'"
    calibrated = lot(line)
    assert calibrated.results["coverage"] > 0.93
    assert (widths(calibrated) < 0.65 * widths(stated)).all()
    with pytest.raises(labctl.InputError, match="does not cover this set-up's errors in gain"):
        lot("", extractor=labctl.run("train-extractor", parts=100, out="exact.h5").path)
    with pytest.raises(labctl.InputError, match="these have changed: drive_gain"):
        lot(f"{line}\ndrive_gain = 2")
    with pytest.raises(labctl.InputError, match="a device with another bandwidth"):
        lot(f"{EXACT}\nmodel = {{ bandwidth = 2800 }}", extractor="exact.h5")


def test_a_calibration_measures_hum_and_the_intervals_allow_for_it(bench_file):
    hum = simulating('hum = "7 mV"')
    found = labctl.run("calibrate-readout", bench=bench_file(add=hum), seed=1, out="cal.h5").results
    assert found["hum"] == pytest.approx(0.007, rel=0.1)
    path = bench_file({EXACT: f"calibration = '{Path('cal.h5').absolute()}'"}, add=hum)
    results = labctl.run("accelerometer-test", bench=path, parts=60, seed=2).results
    assert results["coverage"] > 0.93
    assert results["rejected"] < 3


def test_a_table_of_references_is_used_and_checked(bench):
    table = bench.run("accelerometer-test", parts=6, seed=3).read("parts")

    def calibrate(thickness, heading="Thickness (um),F0", *more):
        rows = np.column_stack([thickness * 1e6, table["f0_reference"], *more])
        np.savetxt("known.csv", rows, delimiter=",", header=heading, comments="")
        return bench.run("calibrate-readout", references="known.csv", seed=3).results

    # One poor reference spoils only itself, and a bare error is in its value's unit.
    heading, errors = "thickness (um),f0,thickness_error,Q", [0.02] * 5 + [2]
    found = calibrate(table["thickness_reference"], heading, errors, np.ones(6))
    assert found["gain_error"] < 0.003
    assert found["warnings"][0].startswith("Not used: Q.")
    # Thicker than they are, the parts seem to be read too low.
    assert calibrate(1.02 * table["thickness_reference"])["gain"] < -0.005
    with pytest.raises(labctl.LabctlError, match="disagrees"):
        calibrate(table["thickness_reference"][::-1])
    with pytest.raises(labctl.InputError, match="thickness is far from the model's"):
        calibrate(table["thickness_reference"], "thickness,f0")
