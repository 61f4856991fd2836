import math

import pint
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labctl.core.units import format_duration, format_estimate, format_quantity, parse_quantity


@pytest.mark.parametrize(
    ("text", "unit", "value"),
    [
        ("189.5kHz", "Hz", 189_500),
        (" 189,5 KHz ", "Hz", 189_500),
        ("1.895e5", "Hz", 189_500),
        ("2 MS/s", "Hz", 2e6),
        ("5 mbar", "Pa", 500),
        ("1 Torr", "Pa", 101_325 / 760),
        ("25 degC", "K", 298.15),
        ("25 °C", "K", 298.15),
        ("25 g", "m/s^2", 25 * 9.80665),
        ("25 g", "kg", 0.025),
        ("−30 v", "V", -30),
        ("0,500 V", "V", 0.5),
        ("3 µm", "m", 3e-6),
        ("90 deg", "rad", math.pi / 2),
        ("2 %", "fraction", 0.02),
        ("-30 ppm/K", "1/K", -30e-6),
        ("100 mV/fF", "V/fF", 0.1),
    ],
)
def test_reads_what_people_type(text, unit, value):
    assert parse_quantity(text, unit) == pytest.approx(value, rel=1e-12)


def test_prefixes_mean_what_they_do_in_pint():
    registry = pint.UnitRegistry()
    for unit in ("V", "Hz", "s", "Pa", "m", "F"):
        for text in (f"1.5 {prefix}{unit}" for prefix in "fpnuµmckMGT"):
            assert parse_quantity(text, unit) == pytest.approx(
                registry(text).m_as(unit), abs=0, rel=1e-14
            )


def test_conversion_does_not_round_past_a_limit():
    assert parse_quantity("5000 mV", "V") == 5


@pytest.mark.parametrize(
    ("text", "unit", "reason"),
    [
        ("5 Hz", "V", "cannot be converted"),
        ("100 rad/s", "Hz", "cannot be converted"),
        ("60 rpm", "Hz", "cannot be converted"),
        ("25 C", "K", "cannot be converted"),
        ("1 Vpp", "V", "not a known unit"),
        ("1 mhz", "Hz", "not a known unit"),
        ("1,500 Hz", "Hz", "thousands or decimals"),
        ("nan", "V", "not a number"),
        ("9**9**9**9 V", "V", "not a number"),
        ("1" * 200, "V", "not a number"),
        ("1e999", "V", "too large"),
        ("1e308 kV", "V", "too large"),
        ("1 m⁹⁹⁹⁹⁹⁹⁹⁹⁹", "m", "not a number"),
        ("1 nan", "V", "not a known unit|cannot be converted"),
        ("1 mdegC", "K", "not a known unit"),
    ],
)
def test_refuses_with_the_cause(text, unit, reason):
    with pytest.raises(ValueError, match=reason):
        parse_quantity(text, unit)


@given(st.text(alphabet="0123456789.,e-+ */^%°kmVHzdegCBin_µ²", max_size=14))
def test_any_text_gives_a_number_or_a_value_error(text):
    try:
        value = parse_quantity("1" + text, "V")
    except ValueError as error:
        value = str(error)
    assert isinstance(value, float) or value


@given(
    st.floats(1e-14, 1e11),
    st.sampled_from([1, -1]),
    st.sampled_from(["V", "Hz", "s", "Pa", "m", "kg", "K", "rad", "fraction", ""]),
)
def test_what_is_written_reads_back(size, sign, unit):
    text = format_quantity(sign * size, unit, digits=12)
    assert parse_quantity(text, unit) == pytest.approx(sign * size, rel=1e-10, abs=0)


def test_writing():
    assert format_quantity(189_150, "Hz") == "189.15 kHz"
    assert format_quantity(0.99999, "V", digits=3) == "1 V"
    assert format_quantity(7.0832e-9, "kg") == "7.0832 µg"
    assert format_estimate(189_145.512, 0.123, "Hz") == "189145.51 ± 0.12 Hz"
    assert format_estimate(0.954, 0.0056, "fraction") == "95.40 ± 0.56 %"
    assert [format_duration(s) for s in (65, 7265)] == ["1:05", "2:01:05"]
