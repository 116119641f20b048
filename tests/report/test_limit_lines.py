"""Which limits become lines in a plot, and at what level."""

import numpy as np
import pytest

import kennfeld as kf
from kennfeld.report.figure import extremes
from kennfeld.report.plots.limit_lines import limit_lines
from kennfeld.report.plots.transient import over_time_figure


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


@pytest.mark.parametrize("steps", [1, 7, 3601, 20_000])
def test_a_trace_keeps_its_peak_beside_its_limit(steps):
    soot = np.zeros(steps)
    soot[steps // 3] = 9
    curves = {"New": {kf.Channel("soot"): soot}}
    trace, limit = over_time_figure(np.arange(steps), curves, {"soot": [10]}).data
    assert max(trace["y"]) == 9
    assert (trace["x"][0], trace["x"][-1]) == (0, steps - 1)
    assert len(trace["y"]) < 2100
    assert limit["y"] == [10, 10]


def test_traces_that_share_their_positions_keep_each_peak_even_beside_a_gap():
    traces = np.zeros((5000, 3))
    traces[[101, 2503, 4998], [0, 1, 2]] = [7, -7, 7]
    traces[[100, 2502]] = np.nan
    shown = extremes(traces, 300)
    assert {0, 101, 2503, 4998, 4999} <= set(shown.tolist())
    assert len(shown) <= 302
