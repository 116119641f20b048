"""Fitted models are recognised by their own descriptions."""

from typing import get_args

import numpy as np
import pytest
from stored_models import STORED

import kennfeld as kf
from kennfeld.dynamic.auto import Kind
from kennfeld.report.model_kinds import description_of, kinds_in

# By the stored model, the kinds that its responses are made of.
STORED_KINDS = {
    "auto": {"Polynomial", "Gaussian process"},
    "prior": {"Model on an earlier engine", "Onset model"},
    "features": {"Gaussian process"},
    "mlp": {"Neural network"},
    "tables": {"ECU tables"},
    "combustion-physics": {"Combustion physics"},
    "combustion-hybrid": {"Combustion physics", "Neural network"},
    "physics": {"Heat network"},
    "hybrid": {"Heat network", "Neural correction"},
    "residual": {"Heat network", "Temporal convolutional network"},
    "tcn": {"Temporal convolutional network"},
    "convlstm": {"Recurrent network (ConvLSTM)"},
}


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


@pytest.mark.parametrize(("name", "expected"), STORED_KINDS.items())
def test_the_description_of_each_fitted_model_still_gives_its_kinds(name, expected):
    model = kf.load(STORED / f"{name}.kfm")
    if hasattr(model, "system"):
        descriptions = [model.system.describe()]
    else:
        descriptions = [description_of(response) for response in model.responses]
    assert all(kinds_in(description) for description in descriptions)
    assert {kind.name for description in descriptions for kind in kinds_in(description)} == expected


@pytest.mark.parametrize("kind", get_args(Kind))
def test_each_candidate_of_a_dynamic_blend_has_plain_words(kind):
    assert len(kinds_in(f"100% {kind}")) == 1


def test_the_label_of_a_table_is_not_taken_for_a_kind():
    x = np.linspace(0, 1, 30)
    recipe = kf.models.Tables(formula="KnockOnset(x)", tables={"KnockOnset": {"x": 3}})
    model = recipe.fit({"x": x, "y": x**2}, inputs=["x"], outputs=["y"])
    assert [kind.name for kind in kinds_in(description_of(model.response("y")))] == ["ECU tables"]
