"""The kinds of damage that fuzzing found."""

from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from labctl import InputError
from labctl.readers import Column, Table, format_detection, read_table
from labctl.readers.sweeps_and_decays import as_sweep
from labctl.readers.table import MOST_COLUMNS

ROWS = "1.5,2.5\n2.5,3.5\n3.5,1\n"
LABONE = "chunk;timestamp;size;fieldname\n0;17;3;frequency;1;2;3\n"
# A pattern that tries each start in such a run would take many minutes.
LONG = 500_000


def read(text):
    Path("data.txt").write_text(text, "utf-8")
    return read_table("data.txt")


@pytest.mark.parametrize(
    "above",
    [
        "f" + "_" * 130_000 + "x,R" + "_" * 130_000 + "x",
        "(" * LONG + "\nf,R",
        "a" + " " * LONG + "b\nf,R",
        "Horizontal Units," + "s" * LONG + "\nf,R",
    ],
    ids=["underscores", "brackets", "spaces", "letters"],
)
def test_a_long_line_above_the_data(above):
    assert read(f"{above}\n{ROWS}").columns[1].values.tolist() == [2.5, 3.5, 1]


def test_the_widest_table_is_measured_once():
    """Counting its rows again for each column would take minutes."""
    columns = [Column(f"c{n}", "", np.arange(3.0)) for n in range(MOST_COLUMNS)]
    with pytest.raises(InputError, match="no one column is clearly the frequency"):
        as_sweep(Table(columns), "")


def test_one_long_cell_does_not_widen_every_row():
    with pytest.raises(InputError, match="a cell of note has 100,000 characters"):
        read("f,note\n" + "1.5,ok\n" * 3000 + f"2.5,{'a' * 100_000}\n")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (LABONE + "0;17\n", "line 3 is not a LabOne field"),
        (LABONE + "0;17;3;r;1;x;3\n", "line 3 is not a LabOne field"),
        ("% Module: Sweeper", "holds no"),
        ("LabVIEW Measurement\nChannels\t1\nX_Value\tV\n\t1\n\t2\n", "no number as X0"),
    ],
)
def test_a_damaged_export_is_refused_with_its_cause(text, reason):
    with pytest.raises(InputError, match=reason):
        read(text)


def test_an_empty_cell_of_labone_keeps_its_place():
    np.testing.assert_equal(read(LABONE + "0;17;3;r;5;;7\n").columns[1].values, [5, np.nan, 7])


@pytest.mark.parametrize(
    "text",
    [
        f"dt = 1.2.3\nf,R\n{ROWS}",
        "X,CH1,Start,Increment,\nSequence,Volt,0,1\na,2.5\nb,3.5\nc,1\n",
        "f,S\n1.5,(2.5+1j)\n2.5,(3.5+1j)\n3.5,(1+1j)\n",
    ],
    ids=["no step", "no index", "complex"],
)
def test_an_odd_heading_or_column_leaves_the_numbers(text):
    assert read(text).columns[1].values.tolist() == [2.5, 3.5, 1]


def test_a_position_may_have_any_length():
    assert read(f"f,R\n{ROWS}").find("9" * 5000) is None


def test_an_impedance_of_zero_is_left_out():
    data = as_sweep(read("f (Hz),Z (ohm)\n1,2\n2,0\n3,4\n"), "")
    assert data.values.tolist() == [0.5, 0.25]


@pytest.mark.parametrize("rows", ["1,9.9e37\n2,9.9e37\n", "1,9.9e37\n9.9e37,2\n"])
def test_a_sweep_without_a_whole_row_is_refused(rows):
    with pytest.raises(InputError, match=r"holds no value|no row has a value"):
        as_sweep(read(f"f (Hz),R (V)\n{rows}"), "frequency=1,amplitude=2")


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        ("import os; os._exit(1)", "its reader crashed"),
        ("while True: pass", "far too much time"),
        ("import time; kept = b'x' * 10**8; time.sleep(60)", "far too much memory"),
    ],
)
def test_a_reader_that_fails_takes_only_its_own_process(damage, reason, monkeypatch):
    savemat("data.mat", {"f": [1.0, 2.0]})
    reader = Call(f"lambda path: exec({damage!r})")
    with monkeypatch.context() as patch:
        patch.setattr(format_detection, "BUDGET", (0.2, 500) if "time" in reason else (5, 50))
        with pytest.raises(InputError, match=reason):
            format_detection.read_isolated("os", reader, Path("data.mat"))
    assert read_table("data.mat").columns[0].values.tolist() == [1, 2]


class Call:
    """It becomes the function in the other process, which cannot import a test."""

    def __init__(self, source):
        self.source = source

    def __reduce__(self):
        return eval, (self.source,)


def test_a_matlab_file_with_an_unknown_type_of_data():
    """SciPy looks the type up in a table, and does not check that it lies within it."""
    savemat("data.mat", {"f": [1.0, 2.0]})
    data = bytearray(Path("data.mat").read_bytes())
    data[-24:-22] = b"\xff\x7f"
    Path("data.mat").write_bytes(data)
    with pytest.raises(InputError, match=r"data\.mat"):
        read_table("data.mat")
