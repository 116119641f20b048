import numpy as np
import pytest

from kennfeld import InputError
from kennfeld.engines import Simulate

SPEED, PRESSURE = (axis.ravel() for axis in np.meshgrid([1000, 2500, 4000, 5800], [40, 70, 100]))


def test_spark_and_lambda_give_way_only_to_a_limit():
    data = Simulate(engine="si", rules={}).run({"speed": SPEED, "manifold_pressure": PRESSURE}).data
    retarded, rich = data["ca50"] > 8.05, data["lambda"] < 1
    assert 0 < retarded.sum() < 12 and 0 < rich.sum() < 12
    assert data["ca50"][~retarded] == pytest.approx(8, abs=0.05)
    assert np.maximum(data["knock"], data["peak_pressure"] / 90)[retarded] == pytest.approx(1, abs=0.005)
    assert data["exhaust_temp"][rich] == pytest.approx(900, abs=1)
    assert data["exhaust_temp"].max() < 901


def test_an_unstable_point_is_left_out():
    plan = {"speed": 1000, "manifold_pressure": [25, 70], "intake_cam": [50, 20], "exhaust_cam": [50, 20]}
    simulation = Simulate(engine="si", rules={}).run(plan)
    assert [failure.index for failure in simulation.failures] == [0]
    assert np.isnan(simulation.data["spark"]).tolist() == [True, False]


def test_a_plan_that_sets_spark_is_refused():
    with pytest.raises(InputError, match="rules set spark"):
        Simulate(engine="si", rules={}).run({"speed": 2000, "manifold_pressure": 50, "spark": 10})
