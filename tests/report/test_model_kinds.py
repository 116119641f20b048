"""Fitted models are recognised by their own descriptions."""

import numpy as np
import pytest

import kennfeld as kf
from kennfeld.report.model_kinds import kinds_in


@pytest.mark.parametrize(
    ("recipe", "name"),
    [
        (kf.models.Polynomial(), "Polynomial"),
        (kf.models.GaussianProcess(), "Gaussian process"),
        (kf.models.RBF(), "Radial basis functions"),
        (kf.models.GMDH(), "GMDH network"),
        (kf.models.MLP(hidden=(2,), epochs=3), "Neural network"),
    ],
)
def test_each_steady_kind_has_plain_words(recipe, name):
    x, z = np.random.default_rng(0).uniform(size=(2, 30))
    model = recipe.fit({"x": x, "z": z, "y": np.sin(3 * x) + z}, inputs=["x", "z"], outputs=["y"])
    assert [kind.name for kind in kinds_in(model.response("y").regressor.describe())] == [name]


def test_a_heat_network_is_not_taken_for_a_correlation_by_its_constants():
    kinds = kinds_in("heat network of 3 nodes and 9 constants, scaled by 4 networks of 50 weights")
    assert [kind.name for kind in kinds] == ["Heat network", "Neural correction"]
