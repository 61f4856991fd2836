import zipfile
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat, wavfile

from labctl import InputError
from labctl.readers import read_table
from labctl.readers.instrument_text import read_text

F, R = np.array([1000.5, 2000.25, 3000.125]), np.array([0.5, -1.5e-3, 2.0])


def read(text, name="data.txt", **options):
    Path(name).write_text(text, encoding="utf-8")
    return read_table(name, **options)


def seen(table):
    return [(column.name, column.unit, column.values.tolist()) for column in table.columns]


@given(
    rows=st.lists(st.tuples(*[st.floats(-(2**30), 2**30, width=32)] * 3), min_size=2, max_size=12),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|."]),
    title=st.sampled_from(["", "Wafer 7, die 3\n\n", "# made on 2.1.2027\n", "Gain\t10\n"]),
    gap=st.sampled_from(["\n", "\n\n"]),
    style=st.sampled_from([".9e", ".9E", "+.12f"]),
)
def test_any_way_of_saving_gives_the_same_numbers(rows, marks, title, gap, style):
    separator, decimal = marks
    cells = [[format(value, style) for value in row] for row in rows]
    body = gap.join(separator.join(row).replace(".", decimal) for row in cells)
    table = read_text(f"{title}{separator.join(['f(Hz)', 'X(V)', 'Y(V)'])}\n{body}\n", None, None)
    assert [(c.name, c.unit) for c in table.columns] == [("f", "Hz"), ("X", "V"), ("Y", "V")]
    values = np.transpose([column.values for column in table.columns])
    assert values == pytest.approx(np.array(cells, float), rel=1e-12, abs=1e-15)


@given(st.text('01.,;e-\t \n"#x%(', max_size=60))
def test_any_text_is_read_or_refused_by_a_message(text):
    try:
        outcome = read(text).format
    except InputError as error:
        outcome = str(error)
    # That phrase passes on a library's own error.
    assert "cannot be read" not in outcome


@pytest.mark.parametrize(
    "text",
    [
        "f [Hz];R [V]\n1.000,5;0,5\n2.000,25;-1,5E-3\n3.000,125;2\n",
        'f (Hz),R (V)\n"1,000.5",0.5\n"2,000.25",−0.0015\n"3,000.125",2\n',
        "f,R\nHz,V\n1000.5,0.5\n2000.25,-0.0015\n,\n3000.125,2\n",
        "f (HZ),R (v)\n-,V\n1000.5,0.5\n2000.25,(0.0015)\n3000.125,2\n",
        "f\tR\n1000.5 Hz\t0.5 V\n2.00025 kHz\t-1.5 mV\n3000.125 Hz\t2 V\n",
        "% f / Hz   R / V\n  1000.5   0.5\n  2000.25  -1.5D-3\n  3000.125  2\n",
        "#Procedure: <Sweep>\n#Parameters:\n#\tPoints: 3\n#Data:\nf (Hz),R (V)\n1000.5,0.5\n"
        "2000.25,-0.0015\n3000.125,2\n",
    ],
)
def test_texts_as_people_type_them(text):
    assert seen(read(text)) == [("f", "Hz", pytest.approx(F)), ("R", "V", pytest.approx(R))]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("f;R\n1,234;5\n2,345;6\n", "decimals or thousands"),
        ("1,5\n2,5\n3,5\n", "decimal comma"),
        ("f,R\n1,2\n3,4\n5,6,7\n8,9\n1,2\n", "row 3"),
        ("only words\n", "no table"),
        (",".join("1" * 20_001) + "\n", "limit"),
    ],
    ids=lambda value: value[:12],
)
def test_what_is_ambiguous_or_too_large_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize("cell", ["", "n/a", "#DIV/0!", "about 1"])
def test_a_bad_cell_in_the_first_row_costs_only_itself(cell):
    time, signal = read(f"t (ms),R (V)\n{cell},5.0\n2,6.0\n3,7.0\n4,8.0\n").columns
    assert (time.unit, time.filled, signal.values.tolist()) == ("ms", 3, [5, 6, 7, 8])


def spreadsheet():
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Sweep")
    for row in (
        ["Wafer 7"],
        [],
        [None, "f (Hz)", "R (V)"],
        *([None, *x] for x in np.c_[F, R].tolist()),
    ):
        sheet.append(row)
    book.save("data.xlsx")


def hdf5():
    with h5py.File("data.h5", "w") as file:
        file["sweep/f"], file["sweep/R"] = F, R
        file["sweep/f"].attrs["units"], file["sweep/R"].attrs["units"] = "Hz", b"V"


def tdms():
    with TdmsWriter("data.tdms") as file:
        named = ("f", F, {"unit_string": "Hz"}), ("R", R, {"unit_string": "Volts"})
        file.write_segment([ChannelObject("Sweep", *channel) for channel in named])


@pytest.mark.parametrize(
    "write",
    [
        spreadsheet,
        hdf5,
        tdms,
        lambda: np.savez("data.npz", f_Hz=F, R_V=R),
        lambda: np.save("data.npy", np.rec.fromarrays([F, R], names="f_Hz,R_V")),
        lambda: savemat("data.mat", {"sweep": {"f_Hz": F, "R_V": R}, "gain": 3.0}),
    ],
)
def test_binary_formats(write):
    write()
    columns = [each for each in seen(read_table(*Path().glob("data.*"))) if each[1]]
    assert sorted(columns) == [("R", "V", R.tolist()), ("f", "Hz", F.tolist())]


def test_touchstone_in_decibels():
    table = read("! by hand\n# MHz S DB R 50\n1 -20 90\n2 0 180\n", "data.s1p")
    frequency, real, imaginary = (column.values for column in table.columns)
    assert (frequency.tolist(), real + 1j * imaginary) == ([1e6, 2e6], pytest.approx([0.1j, -1]))


def test_wav_is_scaled_to_one():
    wavfile.write("data.wav", 8000, np.array([0, 16384, -32768], np.int16))
    assert seen(read_table("data.wav")) == [
        ("Time", "s", [0, 1 / 8000, 2 / 8000]),
        ("channel 1", "", [0, 0.5, -1]),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "X,CH1,Start,Increment,\nSequence,Volt,-1.0e-03,1.0e-03\n0,0.5,\n1,-0.0015,\n2,2,\n",
        "Record Length,Analog:3\nSample Interval,CH1:0.001\nVertical Units,CH1:V\nSource,CH1\n"
        "Second,Volt\n-0.001,0.5\n0,-0.0015\n0.001,2\n",
        "x-axis,1\nsecond,Volt\n-1.0E-03,+500.0E-03\n+0.0E+00,-1.5E-03\n+1.0E-03,+2.0E+00\n",
        "LabVIEW Measurement\t\nSeparator\tTab\n***End_of_Header***\t\n\t\nChannels\t1\t\n"
        "Y_Unit_Label\tVolts\t\nX0\t-1,0E-3\t\nDelta_X\t0,001\t\n***End_of_Header***\t\n"
        "X_Value\tVoltage\tComment\n\t0,5\n\t-0,0015\n\t2,0\n",
    ],
    ids=["Rigol", "Siglent", "Keysight", "LVM"],
)
def test_waveforms_get_their_time(text):
    found = [each[1:] for each in seen(read(text))][:2]
    assert found == [("s", pytest.approx([-1e-3, 0, 1e-3])), ("V", R.tolist())]


@pytest.mark.parametrize(
    "text",
    [
        "chunk;timestamp;size;fieldname\n0;17;3;frequency;1000.5;2000.25;3000.125\n"
        "0;17;3;r;0.5;-0.0015;2\n",
        "% Module: Sweeper\n% Trace: 1\n% Frequency (Hz); Amplitude (V)\n1000.5; 0.5\n"
        "2000.25; -0.0015\n3000.125; 2\n",
    ],
)
def test_labone(text):
    assert [each[1:] for each in seen(read(text))] == [("Hz", F.tolist()), ("V", R.tolist())]


def test_a_pickle_is_never_opened():
    np.savez("data.npz", data=np.array([{"a": 1}], object))
    with pytest.raises(InputError, match=r"data\.npz cannot be read"):
        read_table("data.npz")


def test_a_damaged_file_is_refused_by_name():
    with zipfile.ZipFile("data.xlsx", "w") as archive:
        archive.writestr("nothing", "here")
    with pytest.raises(InputError, match=r"data\.xlsx cannot be read"):
        read_table("data.xlsx")


def test_identifiers_stay_as_written():
    serials = ["0007", "12E1", "3.10", "202701020000000001"]
    rows = "".join(f"{serial};{n};1,5\n" for n, serial in enumerate(serials))
    Path("lot.csv").write_text(f"Serial number;Die ID;f0\n{rows}")
    assert [column.values.tolist() for column in read_table("lot.csv").columns] == [
        serials,
        [0, 1, 2, 3],
        [1.5] * 4,
    ]


@pytest.mark.parametrize("last", ["1.5", "overload"])
def test_long_rows_in_a_long_text(last):
    values = np.random.default_rng(0).normal(size=(90, 5000))
    np.savetxt(
        "wide.csv", values, delimiter=",", footer=",".join([last] + ["2"] * 4999), comments=""
    )
    columns = read_table("wide.csv").columns
    np.testing.assert_allclose(np.array([column.values[:-1] for column in columns]).T, values)
    assert np.isnan(columns[0].values[-1]) == (last == "overload")
