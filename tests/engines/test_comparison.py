import math

import numpy as np
import pytest

from kennfeld import InputError
from kennfeld.engines import Simulate, compare

SIMULATOR = Simulate(function=lambda point: {"power [W]": 1000 / (4 - point["x"])})


def against(x, power):
    return compare(
        SIMULATOR, {"n": x, "P [kW]": power, "other": 0}, inputs={"x": "n"}, responses={"power": "P"}
    )


def test_errors_are_per_point_and_in_the_unit_of_the_bench():
    comparison = against([3, 2, 0, 3], [0.8, 0.5, np.nan, 0])
    np.testing.assert_allclose(comparison["power"].error, [0.2, 0, np.nan, 1])
    np.testing.assert_allclose(comparison["power"].percent, [25, 0, np.nan, np.nan])
    assert comparison["power"].rmse == pytest.approx(math.sqrt(1.04 / 3))
    assert comparison.worst_percent == pytest.approx(25)
    table = comparison.table()
    assert table.names == ["x", "power_measured", "power_simulated", "power_error"]
    assert table.unit("power_simulated") == "kW"


def test_a_failed_run_cannot_improve_the_score():
    comparison = against([3, 4], [1, 1])
    assert comparison.worst_percent == comparison["power"].rmse == math.inf
    assert "ZeroDivisionError" in comparison.failures[0].cause
    with pytest.raises(InputError, match="every run failed, first at row 1: ZeroDivisionError"):
        against([4], [1])
