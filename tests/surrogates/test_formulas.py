import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labctl import InputError
from labctl.surrogates.formulas import parse_formula

COLUMNS = {"l": 0, "lambda": 1, "gap width": 2}
X = np.array([[2.0, 3.0, 5.0]])


def value(text):
    return parse_formula(text, COLUMNS.get)(X)[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lambda/l", 1.5),
        ("-l^2", -4),
        ("l^-1", 0.5),
        ("l**lambda**l", 512),
        ("l - lambda - 1", -2),
        ("12/l/lambda", 2),
        ('sqrt([gap width] − 1) × "gap width"', 10),
        ("2*pi*LOG10(1e2)", 4 * math.pi),
    ],
)
def test_it_reads_as_in_mathematics(text, expected):
    assert value(text) == pytest.approx(expected)


def _combined(inner):
    joined = st.tuples(inner, st.sampled_from(["+", " - ", "*", "/", "**"]), inner).map("".join)
    return joined | st.builds(str.format, st.sampled_from(["({})", "-{}", "abs({})"]), inner)


@given(st.recursive(st.sampled_from(["a", "b", "c"]), _combined, max_leaves=8))
def test_it_agrees_with_python(text):
    x = np.array([[1.3, 0.7, 2.0]])
    with np.errstate(all="ignore"):
        expected = eval(text, dict(zip("abc", x.T, strict=True)))
    np.testing.assert_allclose(parse_formula(text, "abc".index)(x), expected, rtol=1e-9)


@given(st.text('l1.e+-*/^()[]" _sqrt²٣', max_size=20) | st.text(max_size=20))
def test_any_text_gives_numbers_or_a_message(text):
    try:
        formula = parse_formula(text, COLUMNS.get)
    except InputError:
        return
    assert formula(X).shape == (1,)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("__import__(l)", "no function"),
        ("l.real", "cannot hold"),
        ("2 l", "products"),
        ("(l", "too soon"),
        ("w", "not one of the numeric inputs"),
        ("(" * 100 + "l" + ")" * 100, "nested"),
        ("-" * 900 + "l", "nested"),
        ("l+" * 600 + "l", "characters"),
    ],
)
def test_what_is_refused_says_why(text, cause):
    with pytest.raises(InputError, match=cause):
        value(text)


def test_huge_powers_end_at_once():
    assert value("9^9^9^9") == math.inf
