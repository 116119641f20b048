"""Which limits become lines in a plot, and at what level."""

import pytest

import kennfeld as kf
from kennfeld.report.plots.limit_lines import limit_lines


def test_a_limit_is_drawn_in_the_unit_of_its_response():
    outputs = [kf.Channel("p", "bar"), kf.Channel("T", "degC"), kf.Channel("knock")]
    limits = ["-20 kPa <= p <= 150 kPa", "T <= 1073.15 K", "knock <= 1", "p <= 3 kg", "p <= 2 * knock"]
    lines = limit_lines(limits, outputs)
    assert lines == {"p": pytest.approx([-0.2, 1.5]), "T": pytest.approx([800]), "knock": [1]}


@pytest.mark.parametrize(
    ("limit", "levels"),
    [
        ("x >= -5", [-5]),
        ("x <= -0.5", [-0.5]),
        ("-1 <= x <= 2 * 3", [-1, 6]),
        ("x == -3 +- 1", [-4, -2]),
        ("x <= other", []),
        ("cycle_mean(x) <= 3", []),
    ],
)
def test_any_constant_gets_its_line(limit, levels):
    lines = limit_lines([limit], [kf.Channel("x"), kf.Channel("other")])
    assert sorted(lines.get("x", [])) == levels
