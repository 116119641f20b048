import numpy as np
import pytest
from scipy import stats

from kennfeld import InputError
from kennfeld.design import drift


def test_the_line_agrees_with_scipy():
    run, y = [30, 1, 10, 20, 40], [101.4, 100.0, 100.7, 100.9, 102.2]
    role = ["reference"] * 4 + ["Reference ", "design", "reference"]
    result = drift({"run": [*run, 5, 50], "y": [*y, 0, np.nan], "role": role}, "y")
    line = stats.linregress(run, y)
    assert (result.slope, result.p_value) == pytest.approx((line.slope, line.pvalue))
    assert result.slope_margin == pytest.approx(line.stderr * stats.t.ppf(0.975, 3))
    assert result.trend == pytest.approx(line.intercept + line.slope * np.sort(run))
    assert result.change == pytest.approx(39 * line.slope)
    assert result.noise == pytest.approx(np.sqrt(np.sum((result.values - result.trend) ** 2) / 3))
    assert result.notes == ("left out for a missing value: row 7",)


def test_a_steady_reference_has_no_drift():
    result = drift({"time": [0, 60, 200], "y": 0.1, "role": "reference"}, "y", order="time")
    assert (result.slope, result.p_value, result.noise) == (0, 1, 0)


@pytest.mark.parametrize("roles", [{}, {"role": ["reference", "design", "reference"]}])
def test_too_few_reference_runs(roles):
    with pytest.raises(InputError, match="3 reference runs"):
        drift({"run": [1, 2, 3], "y": [1, 2, 4]} | roles, "y")
