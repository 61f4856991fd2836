from pathlib import Path

import numpy as np
import pytest

from labctl import InputError
from labctl.core import entries
from labctl.readers import read_table
from labctl_experiments.studies.variables import Sheet


def sheet(text):
    Path("table.csv").write_text(text, "utf-8")
    return Sheet(read_table("table.csv"), [])


def test_letter_case_counts_only_where_it_must():
    table = sheet("T (K),t (µm),Gap_um,a,a\n300,2,3,4,5\n310,2.5,3,4,5\n")
    names = ["T", "t", "t (um)", "gap", "GAP_UM", "a #5", "4"]
    assert [table.find(name, "") for name in names] == [0, 1, 1, 2, 2, 4, 3]
    with pytest.raises(InputError, match="could be a #4 or a #5"):
        table.find("a", "inputs")


def test_a_row_of_means_and_overloads_are_no_data():
    table = sheet("name,y\nA,1.5\nB,9.9e37\nC,2.5\nMean,2\n")
    np.testing.assert_equal(table.variable(1).values, [1.5, np.nan, 2.5])
    assert all(word in " ".join(table.notes) for word in ("Mean", "overload"))


def test_real_inputs_do_not_pass_for_identifiers():
    rows = "".join(f"{7 * n},{n},{n * n},1.{n}5,{n}\n" for n in range(1, 9))
    table = sheet("Part No,bias (V),etch_time,refractive index,n\n" + rows)
    assert [each.name for each in table.others([])] == ["bias (V)", "etch_time", "refractive index"]


def test_entries_keep_their_brackets_and_join_their_limits():
    assert entries.names('a, "b, c"; d (x, y)') == ["a", "b, c", "d (x, y)"]
    assert entries.assignments("a<=3, b=1, a>-2", "", "") == {"a": "-2..3", "b": "1"}
    assert entries.span("-1.5..2kHz", "Hz", "") == (-1500, 2000)
    assert entries.span("1e-3..2e3", "Hz", "") == (0.001, 2000)


@pytest.mark.parametrize("last", ["Total,36,204", "Mean,4.5,25.5"])
def test_a_summary_is_known_by_its_sums(last):
    table = sheet("id,a,b\n" + "".join(f"{n},{n},{n * n}\n" for n in range(1, 9)) + last)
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
    assert sheet("part,a,b\n" + rows).rows == len(rows.splitlines()) - left_out


def test_no_die_of_a_small_grid_passes_for_a_total():
    assert sheet("part,x,y\n" + "".join(f"D{n},{n % 2},{n // 2}\n" for n in range(8))).rows == 8


@pytest.mark.parametrize("head", ['coating,"gap\n(um)",n\n', "coating,gap,n\n-,um,-\n"])
def test_headings_may_take_two_lines_and_none_is_a_category(head):
    coating, gap = sheet(head + "None,1.5,3\nAu,2.5,4\n,2,1\n").named(["coating", "gap"], "")
    assert (coating.levels, gap.heading) == (("(empty)", "Au", "None"), "gap (um)")
