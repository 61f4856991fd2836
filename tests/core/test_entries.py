import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from labctl import InputError
from labctl.core import entries

NAMES = st.text('ab1,;"()[] ', min_size=1, max_size=6).filter(lambda name: name == name.strip())
as_text = TypeAdapter(entries.Listed).validate_python


@given(st.lists(NAMES, min_size=1, max_size=4, unique=True))
def test_any_names_from_python_read_back(names):
    limits = dict.fromkeys(names, (1, 2))
    assert entries.assignments(as_text(limits), "", "") == dict.fromkeys(names, "1..2")
    assert entries.names(as_text(names)) == names


@pytest.mark.parametrize("unit", ["m^", "(m", "m^0/", "9**9**9**9", "m⁹⁹⁹⁹⁹⁹⁹⁹⁹", "1/0", "m-s"])
def test_a_column_may_have_any_text_as_its_unit(unit):
    with pytest.raises(InputError, match="cannot be converted"):
        entries.span("1..2 mm", unit, "limits")
