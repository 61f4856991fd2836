from pathlib import Path

import pytest

from labctl import InputError
from labctl.readers import read_table


def segment(start, step, values, unit="Volts", time=None, dimension="Time"):
    stamp = f"Date\t2027/01/04\t\nTime\t{time}\t\n" if time else ""
    return (
        f"\t\nChannels\t1\t\nSamples\t99\t\n{stamp}Y_Unit_Label\t{unit}\t\n"
        f"X_Dimension\t{dimension}\t\nX0\t{start}\t\nDelta_X\t{step}\t\n***End_of_Header***\t\n"
        "X_Value\tSignal\tComment\n" + "".join(f"\t{value}\n" for value in values)
    )


def read(*segments, mark=".", separator="\t", **options):
    name = "Tab" if separator == "\t" else "Comma"
    text = f"LabVIEW Measurement\t\nSeparator\t{name}\n***End_of_Header***\t\n{''.join(segments)}"
    Path("data.lvm").write_text(text.replace(".", mark).replace("\t", separator))
    return read_table("data.lvm", **options)


def values(table):
    return [column.values.tolist() for column in table.columns[:2]]


@pytest.mark.parametrize(("mark", "separator"), [(".", "\t"), (",", "\t"), (".", ",")])
def test_each_segment_has_its_own_start_and_step(mark, separator):
    segments = segment(0, 0.5, [1.5, 2.5, 3.5]), segment(10.5, 0.25, [4.5, 5.5])
    table = read(*segments, mark=mark, separator=separator)
    assert values(table) == [[0, 0.5, 1, 10.5, 10.75], [1.5, 2.5, 3.5, 4.5, 5.5]]
    assert not table.notes


def test_a_spectrum_in_bands():
    bands = [segment(*band, [1, 2], dimension="Frequency") for band in ((100, 10), (1000, 100))]
    axis = read(*bands).columns[0]
    assert (axis.unit, axis.values.tolist()) == ("Hz", [100, 110, 1000, 1100])


def test_segments_that_start_alike_count_from_their_own_time_stamps():
    table = read(segment(0, 1, [1, 2], time="09:59:58.5"), segment(0, 1, [3, 4], time="10:00:06"))
    assert values(table)[0] == [0, 1, 7.5, 8.5]


def test_segments_that_overlap_get_a_note():
    table = read(segment(0, 1, [1, 2]), segment(0, 1, [3, 4]))
    assert values(table)[0] == [0, 1, 0, 1]
    assert "overlap" in table.notes[0]


def test_a_segment_in_another_unit_is_another_part():
    segments = segment(0, 1, [1, 2, 3]), segment(5, 2, [4, 5], "Amps")
    assert read(*segments).parts == ["segment 1", "segment 2"]
    table = read(*segments, part="segment 2")
    assert (values(table), table.columns[1].unit) == ([[5, 7], [4, 5]], "A")


def test_a_segment_without_its_step_is_refused():
    with pytest.raises(InputError, match=r"segment 2 .* Delta_X"):
        read(segment(0, 1, [1, 2]), segment(5, "", [3, 4]))
