"""Binary files, written by their own libraries where those exist."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

from labctl import InputError
from labctl.readers import read_table
from labctl.readers.uff_and_parquet import read_parquet, read_uff

T = np.array([0, 0.25, 0.5, 0.75])
A = np.array([[5.0, 1, 4, 2], [7, 9, 6, 8]])


def seen(path, part=None):
    return [(c.name, c.unit, c.values.tolist()) for c in read_table(path, part).columns]


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


@pytest.mark.parametrize("matrix", [A, A.T], ids=["rows", "columns"])
@pytest.mark.parametrize(
    ("path", "write"),
    [("a.mat", savemat), ("a.h5", write_hdf5), ("a.npz", lambda p, x: np.savez(p, **x))],
)
def test_an_axis_is_joined_to_the_matrix_beside_it(path, write, matrix):
    write(path, {"Acc": matrix, "Time_s": T})
    expected = [("Time", "s", [*T]), ("Acc 1", "", [*A[0]]), ("Acc 2", "", [*A[1]])]
    assert (seen(path), read_table(path).notes) == (expected, [])


def test_a_vector_that_is_no_axis_stays_apart():
    np.savez("a.npz", inputs=A, label=[1, 0, 0, 1])
    assert read_table("a.npz").parts == ["/", "inputs"]
    assert seen("a.npz") == [("column 1", "", [*A[0]]), ("column 2", "", [*A[1]])]


def test_matlab_7_3():
    def add(name, values, kind):
        file[name] = values
        file[name].attrs["MATLAB_class"] = np.bytes_(kind)
        return file[name].ref

    with h5py.File("a.mat", "w", userblock_size=512) as file:
        add("f", T[:, None], "double")
        add("S21", np.rec.fromarrays(A, names="real,imag")[:, None], "double")
        add("title", np.array([[ord(letter)] for letter in "abcd"], np.uint16), "char")
        square = add("#refs#/a", np.array([[1.0, 2], [3, 4]]), "double")
        add("cells", np.array([[square]], h5py.ref_dtype), "cell")
    assert seen("a.mat") == [("S21 re", "", [*A[0]]), ("S21 im", "", [*A[1]]), ("f", "", [*T])]
    assert [values for *_, values in seen("a.mat", "cells/1")] == [[1, 2], [3, 4]]


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_a_netcdf_grid_has_a_row_for_each_point(engine):
    data = xr.Dataset(
        {"r": (("power", "f"), np.where(A == 9, np.nan, A), {"units": "V"})},
        {"power": [-10.0, 0], "f": ("f", T, {"units": "Hz"})},
    )
    packed = {"dtype": "int16", "scale_factor": 0.5, "add_offset": 1.0, "_FillValue": -99}
    data.to_netcdf("a.nc", engine=engine, encoding={"r": packed})
    expected = [("power", "", [-10] * 4 + [0] * 4), ("f", "Hz", [*T, *T])]
    np.testing.assert_equal(seen("a.nc"), [*expected, ("r", "V", [*A[0], 7, np.nan, 6, 8])])


def test_a_netcdf_dimension_without_values_is_no_column():
    xr.Dataset({"r": (("channel", "t"), A)}, {"t": T}).to_netcdf("a.nc", engine="h5netcdf")
    assert seen("a.nc") == [("t", "", [*T]), ("r 1", "", [*A[0]]), ("r 2", "", [*A[1]])]


def test_an_unknown_hdf5_filter_is_named():
    with h5py.File("a.h5", "w") as file:
        data = file.create_dataset("r", (4,), "f8", compression=32001, allow_unknown_filter=True)
        data.id.write_direct_chunk((0,), b"packed")
    with pytest.raises(InputError, match=r"r is compressed with HDF5 filter 32001 \(Blosc\)"):
        read_table("a.h5")


def test_a_cut_tdms_file_says_so():
    with TdmsWriter("a.tdms") as file:
        file.write_segment([ChannelObject("g", "v", np.arange(40.0))])
    assert read_table("a.tdms").notes == []
    Path("a.tdms").write_bytes(Path("a.tdms").read_bytes()[:-83])
    assert seen("a.tdms") == [("v", "", list(range(29)))]
    assert "cut short" in read_table("a.tdms").notes[0]


def test_parquet():
    frame = pd.DataFrame({"R (V)": A[0], "die": list("abcd")}, pd.Index(T, name="t (s)"))
    frame.to_parquet("a.parquet")
    assert seen("a.parquet") == [("t", "s", [*T]), ("R", "V", [*A[0]]), ("die", "", [*"abcd"])]


def write_uff(*functions, binary=0):
    pyuff = pytest.importorskip("pyuff")
    for values, axis, unit, below in functions:
        function = pyuff.prepare_58(
            binary=binary,
            func_type=1,
            rsp_node=1,
            rsp_dir=1,
            ref_node=1,
            ref_dir=1,
            data=values,
            x=T,
            abscissa_spacing=1,
            abscissa_spec_data_type=axis,
            ordinate_spec_data_type=12,
            orddenom_spec_data_type=0,
            abscissa_axis_units_lab=unit,
            ordinate_axis_units_lab="g",
            orddenom_axis_units_lab=below,
            id1="tip",
        )
        pyuff.UFF("a.uff").write_sets(function, mode="add")


@pytest.mark.parametrize("binary", [0, 1])
def test_uff_functions_with_one_axis_share_a_table(binary):
    records = [(row, 17, "s", "NONE") for row in A]
    write_uff(*records, (A[0] + 1j * A[1], 18, "Hz", "N"), binary=binary)
    assert seen("a.uff") == [("Time", "s", [*T]), ("tip 1", "g", [*A[0]]), ("tip 2", "g", [*A[1]])]
    response = [("tip re", "g/N", [*A[0]]), ("tip im", "g/N", [*A[1]])]
    assert seen("a.uff", "function 3") == [("Frequency", "Hz", [*T]), *response]
    Path("a.uff").write_bytes(Path("a.uff").read_bytes()[:-30])
    with pytest.raises(InputError, match="its end is missing"):
        read_table("a.uff")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyuff", None)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match=r"needs pyuff.*\[uff\]"):
        read_uff(Path("a.uff"), None)
    with pytest.raises(InputError, match=r"needs pyarrow.*\[parquet\]"):
        read_parquet(Path("a.parquet"))


def test_qcodes_runs_are_read_and_their_database_is_left_alone():
    from qcodes import dataset

    def files():
        return {path.name: path.read_bytes() for path in Path().glob("a #1.db*")}

    connection = dataset.connect("a.db")
    connection.execute("PRAGMA journal_mode=WAL")
    experiment = dataset.new_experiment("sweeps", "beam", conn=connection)
    for kind in ("numeric", "array"):
        run = dataset.Measurement(experiment)
        run.register_custom_parameter("power", unit="dBm")
        run.register_custom_parameter("f", unit="Hz", paramtype=kind)
        run.register_custom_parameter("r", unit="V", setpoints=["power", "f"], paramtype=kind)
        complex_kind = kind.replace("numeric", "complex")
        run.register_custom_parameter("s", setpoints=["power", "f"], paramtype=complex_kind)
        run.register_custom_parameter("heat", unit="K", setpoints=["power"])
        with run.run() as saver:
            for power, row in enumerate(np.where(A == 9, np.nan, A)):
                saver.add_result(("power", power), ("f", T), ("r", row), ("s", T + 2j))
                saver.add_result(("power", power), ("heat", 300 + power))
    expected = [("power", "dBm", [0] * 4 + [1] * 4), ("f", "Hz", [*T, *T])]
    expected += [("r", "V", [*A[0], 7, np.nan, 6, 8]), ("s re", "", [*T, *T])]
    expected += [("s im", "", [2] * 8)]
    # QCoDeS still has it open, so the runs are in its log.
    np.testing.assert_equal(seen("a.db", "run 1"), expected)
    saver.dataset.export("netcdf", path=".")
    np.testing.assert_equal(seen(*Path().glob("*.nc")), expected)
    connection.close()
    Path("a.db").rename("a #1.db")
    before = files()
    np.testing.assert_equal(seen("a #1.db"), expected)
    assert read_table("a #1.db").part == "run 2/r"
    assert seen("a #1.db", "1/heat") == [("power", "dBm", [0, 1]), ("heat", "K", [300, 301])]
    assert files() == before
    assert list(before) == ["a #1.db"]


def test_another_database_is_refused():
    with closing(sqlite3.connect("a.db")) as database:
        database.execute("CREATE TABLE parts (f0)")
    with pytest.raises(InputError, match="not one of QCoDeS"):
        read_table("a.db")
