"""Texts whose names, comments or several tables could mislead a reader."""

import gzip
from pathlib import Path

import numpy as np
import pytest

from labctl import InputError
from labctl.readers import format_detection, read_table
from labctl.readers.simulated_mark import SIMULATED_HEADING, has_mark
from labctl.readers.sweeps_and_decays import as_decay, as_sweep


def read(text, **options):
    Path("data.txt").write_text(text, "utf-8")
    return read_table("data.txt", **options)


def headings(table):
    return [(column.name, column.unit) for column in table.columns]


def values(table):
    return [column.values.tolist() for column in table.columns]


@pytest.mark.parametrize("separator", [",", ";", "\t", ", "])
@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize(
    "names",
    [
        [f"Die {n}" for n in range(1, 15)],
        [f"W 3 die {n}" for n in range(1, 15)],
        [f"#{n}" for n in range(1, 15)],
        [f"#{n}" if n in (4, 6) else f"B{n}" for n in range(1, 15)],
        [f"*B{n}" if n < 7 else f"B{n}" for n in range(1, 15)],
        ["!a", "%b", "//c", "d", "# e"],
    ],
    ids=lambda names: names[0],
)
def test_a_plain_table_is_read_whatever_its_names(names, width, separator):
    numbers = [[100 + n, 5000 + 7 * n][-width:] for n in range(len(names))]
    rows = [["design", *["length (um)", "f0 (Hz)"][-width:]]]
    rows += [[name, *map(str, row)] for name, row in zip(names, numbers, strict=True)]
    table = read("".join(separator.join(row) + "\n" for row in rows))
    assert values(table) == [names, *np.transpose(numbers).tolist()]
    assert (headings(table)[-1], table.notes) == (("f0", "Hz"), [])


@pytest.mark.parametrize("mark", "#%!*")
def test_a_comment_among_the_rows_is_counted(mark):
    table = read(f"f,R\n1.5,2\n{mark}2.5,3\n{mark} moved the probe\n3.5,4\n4.5,5\n")
    assert values(table) == [[1.5, 3.5, 4.5], [2, 4, 5]]
    assert table.notes == [f"2 comments among the rows were left out, such as '{mark}2.5,3'."]


@pytest.mark.parametrize("first", ["B1,,", "B1,n/a,n/a", "first,#DIV/0!,#REF!", "B1,open,short"])
def test_a_first_row_without_numbers_is_no_heading(first):
    table = read(f"die,a,b\n{first}\nB2,1.5,2\nB3,2.5,3\nB4,3.5,4\n")
    assert headings(table) == [("die", ""), ("a", ""), ("b", "")]
    assert "1 rows without numbers" in table.notes[0]


def test_a_marked_name_beside_a_bad_cell_keeps_its_row():
    table = read("die,a,b\n*B1,#DIV/0!,7\nB2,1.5,2\n#3,open,3\nB4,3.5,4\nB5,4.5,5\n")
    assert (headings(table)[0], values(table)[2]) == (("die", ""), [7, 2, 3, 4, 5])


@pytest.mark.parametrize("settings", ["Wafer,7\n", "Made by,us\nWafer,7\nLot,12\n\n"])
def test_settings_above_a_table_of_names_are_no_rows(settings):
    table = read(f"{settings}die,f0\n" + "".join(f"Die {n},500{n}\n" for n in range(8)))
    assert (headings(table), values(table)[1]) == ([("die", ""), ("f0", "")], [*range(5000, 5008)])


def test_numbers_above_the_table_are_noted_and_name_nothing():
    table = read("201\n1\t2.5\t3\n2\t3.5\t4\n3\t4.5\t5\n")
    assert [name for name, _ in headings(table)] == ["column 1", "column 2", "column 3"]
    assert "above the table" in table.notes[0]


@pytest.mark.parametrize(
    ("above", "row", "expected"),
    [
        ("# bench 2, gate 1 s", "1.5", [("column 1", "")]),
        ("# Beat note (Hz)", "1.5", [("Beat note", "Hz")]),
        ("# run 12", "1.5 2", [("column 1", ""), ("column 2", "")]),
        ("# Operator: nobody", "1.5 2", [("column 1", ""), ("column 2", "")]),
        ("# cold, dark", "1.5,2,3", [(f"column {n}", "") for n in (1, 2, 3)]),
        ("# f,r\n# 4,", "1.5,2", [("f", ""), ("r", "")]),
        ("# time in s", "1.5", [("time", "s")]),
        ("Channel 1", "1.5", [("Channel 1", "")]),
        ("w,s", "1.5,2", [("w", ""), ("s", "")]),
        ("s,mV", "1.5,2", [("s", "s"), ("mV", "mV")]),
        ("#,f (Hz)", "1,2.5", [("#", ""), ("f", "Hz")]),
        ("strain,stress\n%,MPa", "1.5,2", [("strain", "%"), ("stress", "MPa")]),
        (
            "# Channels: 'Frequency' 'Tip height'\n# Units: 'Hz' 'V²/Hz'\n",
            "1.5 2",
            [("Frequency", "Hz"), ("Tip height", "V²/Hz")],
        ),
        ('# f\tr\n# "Frequency (Hz)"\t"Size"\n# 4', "1.5\t2", [("f", "Hz"), ("r", "")]),
        ('# v\tf\tr\n# "V"\t"F"\t"R"\n# 2\t2', "1\t2\t3\n", [("v", "V"), ("f", ""), ("r", "")]),
    ],
)
def test_names_and_units_are_the_files_own_or_none(above, row, expected):
    table = read(f"{above}\n" + f"{row}\n" * 4)
    assert (headings(table), table.rows, table.notes) == (expected, 4, [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("7\n12\n1 0 0 0\n2 9 1 0.5\n17 0 time s\n21 0 load N\n" + "1.5 2 3 4\n" * 90, "layout"),
        ("1.5 2 3\n1.5 2 3\n4\n" * 9, "layout"),
        ('{\n "f": [\n 1.5,\n 2.5,\n 3.5\n ]\n}', "format"),
        ("<?xml version='1.0'?>\n<a>\n1 2\n3 4\n</a>", "format"),
        ("\1\2\3\4\n1\n2\n3\n", "format"),
        ("die;f0\nA;5.000\nB;5.007\n", "point in 5.000 may mark decimals or thousands"),
        ("Die 1,5000\nDie 2,5007\nDie 3,5014\n", "say comma or point"),
    ],
)
def test_an_unknown_layout_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_the_decimal_mark_settles_a_table_without_headings():
    assert values(read("Die 1,5000\nDie 2,5007\nDie 3,5014\n", decimal="point"))[1][0] == 5000


def test_one_complex_column():
    assert values(read("(0.5+1j)\n(1.5-2j)\n(2+3e-1j)\n")) == [[0.5, 1.5, 2], [1, -2, 0.3]]


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ("\nPhase\nf,value\n1,-8\n2,-9\n3,-7\n", [[1, 2, 3], [-8, -9, -7]]),
        ("t (s),x,y\n1,2,3\n4,5,6\n", [[1, 4], [2, 5], [3, 6]]),
    ],
)
def test_stacked_tables_are_parts(second, expected):
    text = f"Size\nf,value\n1,5\n2,6\n3,7\n{second}"
    assert values(table := read(text)) == [[1, 2, 3], [5, 6, 7]]
    assert "Of 2 tables" in table.notes[0]
    assert values(read(text, part="table 2")) == expected


@pytest.mark.parametrize(
    "between", ["f,R\n", "\nPage 2\nf,R\n", "fail,open\n", "\n# moved, again\n"]
)
def test_a_table_goes_on_after_its_own_headings_or_a_row_of_words(between):
    table = read(f"f,R\n1,5\n2,6\n{between}3,7\n4,8\n")
    assert (values(table), table.parts) == ([[1, 2, 3, 4], [5, 6, 7, 8]], [])
    assert "left out" in table.notes[0]


def test_an_impedance_analysers_traces_are_joined():
    text = '"MEASURE PARAMETER: IMPEDANCE MAG PHASE (DEG)"\n"NUMBER of POINTS: 3"\n'
    for letter, trace in ("A", [2, 4, 5]), ("B", [-90, 0, 90]):
        text += f'\n\n"TRACE: {letter}"\n"FORMAT: LINEAR"\n\n'
        text += '"Frequency"\t"Data Trace Real"\t"Data Trace Imag"\n'
        text += "".join(f"{n}e4\t{value:e}\t0.0e+00\n" for n, value in enumerate(trace, 1))
    sweep = as_sweep(read(text), "")
    assert sweep.axis.tolist() == [1e4, 2e4, 3e4]
    assert sweep.values == pytest.approx([0.5j, 0.25, -0.2j])
    with pytest.raises(InputError, match="end missing"):
        read(text[: text.rindex("3e4")])


def test_a_labone_stream_needs_the_rate_of_its_clock():
    rows = "".join(f"0;{9 * 10**13 + 60_000 * n};{n}.5;0.25;1e5;{n};0\n" for n in range(3))
    table = read(f"chunk;timestamp;x;y;frequency;phase;dio\n{rows}")
    with pytest.raises(InputError, match="time=timestamp:60MHz"):
        as_decay(table, "")
    decay = as_decay(table, "time=timestamp:60MHz")
    assert (decay.axis.tolist(), decay.unit) == ([0, 0.001, 0.002], "V")
    assert decay.values.tolist() == [0.5 + 0.25j, 1.5 + 0.25j, 2.5 + 0.25j]


def test_gzipped_text(monkeypatch):
    Path("a.s1p.gz").write_bytes(gzip.compress(b"# MHz S RI R 50\n1 2 3\n4 5 6\n"))
    assert values(read_table("a.s1p.gz")) == [[1e6, 4e6], [2, 5], [3, 6]]
    packed = gzip.compress(f"f;R;{SIMULATED_HEADING}\n1,5;2;1\n2,5;3;1\n".encode("utf-16"))
    (path := Path("a.csv.gz")).write_bytes(packed)
    assert (values(read_table(path)), has_mark(path)) == ([[1.5, 2.5], [2, 3]], True)
    path.write_bytes(packed[:-12])
    with pytest.raises(InputError, match="its end is missing"):
        read_table(path)
    path.write_bytes(gzip.compress(b"1,2\n" * 1000))
    monkeypatch.setattr(format_detection, "LARGEST_TEXT", 1000)
    with pytest.raises(InputError, match="larger than"):
        read_table(path)
