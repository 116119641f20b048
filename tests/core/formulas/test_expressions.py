import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kennfeld import InputError
from kennfeld.core.formulas.expressions import Expression, parse_limits


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a + b * 2", 8),
        ("-a ** 2", -4),
        ("1 + a^b", 9),
        ("`brake torque` / lambda", 80),
        ("max(a, b, 1) - min(a, b)", 1),
        ("log(exp(a)) * sqrt(1e2)", 20),
    ],
)
def test_arithmetic(text, expected):
    values = {"a": 2, "b": 3, "brake torque": 100, "lambda": 1.25}
    assert Expression.parse(text)(values) == pytest.approx(expected)


@pytest.mark.parametrize(
    "text",
    ["open('x')", "a.real", "a[0]", "a if b else c", "[a]", "a # b", "1,5 * a", "", "(" * 500, "a" * 3000],
)
def test_anything_else_is_refused(text):
    with pytest.raises(InputError):
        Expression.parse(text)


@given(st.text("ab1e.+-*/^()`, <=%'", max_size=14))
def test_any_text_gives_a_value_or_a_message(text):
    try:
        expression = Expression.parse(text)
    except InputError as error:
        assert text in str(error)
    else:
        assert isinstance(float(expression(dict.fromkeys(expression.names, 2.0))), float)


def test_what_has_no_value_is_nan():
    assert math.isnan(Expression.parse("sqrt(a)")({"a": -1}))


@pytest.mark.parametrize(
    ("text", "excesses"),
    [("a <= 3", [2]), ("a ≥ 3", [-2]), ("1 <= a <= 4", [-4, 1]), ("a == 4 +- 0.5", [0.5, -1.5])],
)
def test_a_limit_gives_its_excess(text, excesses):
    assert [limit.excess({"a": 5}) for limit in parse_limits(text)] == excesses
