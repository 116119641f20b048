"""The way from a standardised sigma to the response's units."""

from typing import get_args

import numpy as np
import pytest

from kennfeld.models import Polynomial
from kennfeld.models.base.transforms import Kind, Transform


@pytest.mark.parametrize("kind", get_args(Kind))
def test_far_outside_the_data_sigma_neither_vanishes_nor_overflows(kind):
    x = np.linspace(0, 40, 30)
    data = {"x": x, "y": 200 + 5 * x + np.random.default_rng(0).normal(0, 1, 30)}
    model = Polynomial(degree=1, transform=kind).fit(data, inputs=["x"], outputs=["y"])
    far = model.predict_std({"x": [-1e7, -5000, -500, 500, 5000, 1e7]})["y"]
    assert np.isfinite(far**2).all()
    assert (far > 0.01 * model.predict_std({"x": [20]})["y"]).all()


def test_the_spread_of_a_logarithm_is_half_the_interval_of_one_sigma():
    spread = Transform("log", centre=np.log(100), scale=np.log(2)).spread(np.zeros(1), np.ones(1))
    assert spread == pytest.approx((200 - 50) / 2)
