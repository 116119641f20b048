import numpy as np
import pytest
from analytic import MODEL_STUDY

import kennfeld as kf
from kennfeld.models import GaussianProcess, Polynomial, acceptance, learning_curve, validate


def test_shares_within_absolute_and_relative_tolerances():
    x, test = np.arange(10.0), {"x": [0, 0, 0, 0], "y": [100.1, 99.5, 100.9, 103]}
    validation = validate(
        Polynomial(degree=1), {"x": x, "y": 100 + x}, inputs=["x"], outputs=["y"], test=test
    )
    assert acceptance(validation, {"y": 1})["y"].shares == (0.25, 0.25, 0.5, 0.5, 0.75)
    assert acceptance(validation, {"y": "5 %"})["y"].shares == (0.75, 0.75, 1, 1, 1)
    with pytest.raises(kf.InputError, match="no tolerance"):
        acceptance(validation, {"y": "-1"})


def test_the_learning_curve_says_how_many_rows_were_needed():
    x = np.random.default_rng(0).uniform(size=200)
    data = {"x": x, "line": x, "wave": np.sin(60 * x), "noise": np.random.default_rng(1).normal(size=200)}
    outputs = ["line", "wave", "noise"]
    curve = learning_curve(
        GaussianProcess(), data, inputs=["x"], outputs=outputs, tolerances=dict.fromkeys(outputs, 0.2)
    )
    assert curve.rows[-1] + curve.unseen == 200
    assert curve.needed("line") == curve.rows[0] < curve.needed("wave")
    assert curve.needed("noise") is None


def test_a_study_trains_a_network_on_whole_groups_and_judges_it(study):
    text = MODEL_STUDY.replace('"gp"', '"mlp-search"\npopulation = 4\nepochs = 32\nmax_weights = 60')
    text += (
        '[validation]\ntrain_share = 0.7\ntolerances = { fuel = "8%", knock = 1e-6 }\nlearning_curve = true'
    )
    result = kf.run(study(text))
    assert (len(result.model.rows), len(result.validation.rows)) == (70, 30)
    assert result.acceptance["fuel"].share > 0.8
    assert result.summary["acceptance"]["accepted"] is False
    assert {"Network training", "Acceptance", "Learning curve"} < {
        section.title for section in result.sections
    }
    assert list((result.folder / ".cache/networks").iterdir())
