import analytic
import numpy as np
import pytest
from stored_models import STORED

import kennfeld as kf
from kennfeld.calibrate import Optimize, optimise_points


def optimisation():
    model = kf.models.Polynomial().fit(analytic.bench(), inputs=analytic.INPUTS, outputs=analytic.OUTPUTS)
    return optimise_points(
        model, Optimize(minimize=["fuel", "knock"], fixed={"speed": 3000}, points=8, generations=5)
    )


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: kf.Dataset({"<b>": np.arange(99), "c": 1}), "<th>&lt;b&gt;</th>"),
        (lambda: kf.load(STORED / "gp.kfm"), "<td>torque [Nm]</td>"),
        (lambda: kf.Map("KF", [1, 2], [3, 4], [[5, 6], [7, 8]]), "<tr><td>4</td><td>7</td><td>8</td></tr>"),
        (
            lambda: kf.solvers.nsga2(lambda x: np.hstack([x, -x]), [[0, 1]], population=8, generations=5),
            "<th>f[1]</th>",
        ),
        (optimisation, "<th>fuel [g/kWh]</th>"),
    ],
)
def test_each_result_has_a_table_and_a_plot(make, expected):
    subject = make()
    assert expected in subject._repr_html_()
    assert subject._repr_html_().count("<tr>") < 15
    assert kf.plot(subject).data
