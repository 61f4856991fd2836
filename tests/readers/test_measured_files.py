"""Other labs' files, against the values that their sources state or that independent fits gave."""

from pathlib import Path

import pytest

from labctl.readers import read_table

DATA = Path(__file__).parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the measured files are not here")
WIRE = {"columns": "frequency=2:Hz,x=3,y=4"}
DRIVEN = {"columns": "frequency=2:Hz,x=3,y=4,drive=5"}
QUARTZ = {"columns": "frequency=1:Hz,x=2,y=3", "part": "raw/ref/0/1"}


@pytest.mark.parametrize(
    ("name", "rows", "step"),
    [
        ("lvm/short.lvm", 10, 3.90625e-5),
        ("lvm/long_single_header_multi_ch.lvm", 16384, 0.000977),
        ("lvm/multi_time_column.lvm", 3, 1.953125e-5),
        ("lvm/with_comments.lvm", 9, None),
        ("lvm/with_empty_fields.lvm", 7, 0.001),
        ("tdms/raw1.tdms", 2000, 2e-5),
        ("tdms/big_endian.tdms", 3500, 0.001),
        ("scope/keysight_scope_0.csv", 2000, 1e-9),
        ("scope/rigol_DS1054Z-A.csv", 1200, 5e-10),
        ("scope/rigol_DS1102E-D.csv", 600, 2e-6),
        ("scope/tektronix_MSO64.csv", 50000, 4e-11),
        ("touchstone/ring_slot_measured.s1p", 101, None),
    ],
)
def test_each_format(name, rows, step):
    table = read_table(DATA / name)
    assert table.rows == rows
    if step:
        time = table.columns[0]
        assert (time.unit, time.values[1] - time.values[0]) == ("s", pytest.approx(step, rel=0.03))


@pytest.mark.parametrize(
    ("name", "settings", "f0", "q"),
    [
        ("sweeps/wire_linear_one_drive.txt", WIRE, 3966.73, 59.5),
        ("sweeps/mcta_1.dat", WIRE, 1097.592, 713),
        ("sweeps/mcta_d1.dat", {}, 1094.32, 1668),
        ("sweeps/nanonis_frq-sweep001.dat", {}, 30281.22, 1220),
        ("sweeps/qcm_polymer.h5", QUARTZ, 4997254.02, 123_280),
        ("sweeps/npl_Figure6b.txt", {}, 3.987848e9, 7454),
        ("sweeps/npl_Table6c27.txt", {}, 3.652938e9, 708),
        ("touchstone/resonator_36mm.s2p", {"start": 1.81e9, "stop": 2.11e9}, 1.96033e9, 72.4),
        ("touchstone/resonator_36mm.s2p", {}, 3.9276e9, 74.2),
    ],
)
def test_linear_sweeps(bench, name, settings, f0, q):
    found = bench.run("fit-sweep", file=DATA / name, **settings).results
    assert found["q"] == pytest.approx(q, rel=0.02)
    assert found["f0"] == pytest.approx(f0, rel=0.05 / q)


@pytest.mark.parametrize(
    ("name", "lowest", "highest"),
    [
        ("wire_duffing_up_down", 844, 948),
        ("wire_duffing_many_drives", 883, 1251),
        ("wire_nonlinear_damping", 662, 1183),
    ],
)
def test_sweeps_whose_q_moves_with_the_drive(bench, name, lowest, highest):
    found = bench.run("fit-sweep", file=DATA / f"sweeps/{name}.txt", **DRIVEN).results
    assert lowest < found["q"] < highest
    assert found["q_error"] > 0.1 * (highest - lowest)


def test_a_short_softening_sweep(bench):
    """The independent fit had no background."""
    found = bench.run("fit-sweep", file=DATA / "sweeps/sloshing_A0.09.txt").results
    assert abs(found["q"] - 65.8) < 2 * found["q_error"] < 3
    assert abs(found["duffing"] + 0.00213) < 2 * found["duffing_error"] < 5e-4


def test_an_overload_is_named(bench):
    found = bench.run("fit-sweep", file=DATA / "sweeps/mcta_ov.dat", **WIRE).results
    assert any("clipped" in warning for warning in found["warnings"])


def test_a_decay_that_no_single_q_describes(bench):
    file = DATA / "ringdowns/decay_f_42p05_ampl_2p0_0.lvm"
    curve = bench.run("fit-ringdown", file=file, columns="signal=Strain_0").results["curve"]
    assert (curve["q"][0], curve["q"][-1]) == pytest.approx((73, 234), rel=0.15)
    assert curve["frequency"][0] > 38.5
    assert curve["frequency"][-1] == pytest.approx(36.88, abs=0.05)
