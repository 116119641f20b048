import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kennfeld as kf
from kennfeld.core.channels import ChannelSettings, define_channels
from kennfeld.models import GMDH, equations, recipe
from kennfeld.models.gmdh import neurons
from kennfeld.models.gmdh import recipe as gmdh_recipe

A, B, C, IDLE = np.random.default_rng(0).uniform(
    [[1000], [0.05], [-1], [0]], [[5000], [0.09], [1], [1]], (4, 400)
)
NOISE = np.random.default_rng(1).normal(size=400)
INPUTS = {"engine speed": A, "z1": B, "c": C, "idle": IDLE}


def fit(y, **settings):
    return GMDH(**settings).fit(INPUTS | {"y": y}, inputs=list(INPUTS), outputs=["y"])


@pytest.mark.parametrize("topology", ["layers", "genetic"])
def test_a_quadratic_of_two_inputs_takes_one_neuron(topology):
    model = fit(3 + A * B - 900 * B**2, topology=topology)
    assert [sorted(pair) for pair in model.response("y").regressor.sources] == [[0, 1]]
    probe = {"engine speed": [4000, 1e6], "z1": 0.07, "c": 0, "idle": 0}
    inside, far_out = model.predict(probe)["y"]
    assert inside == pytest.approx(278.59)
    assert far_out < 600


@pytest.mark.parametrize("topology", ["layers", "genetic"])
def test_further_layers_take_in_a_third_input(topology):
    y = A * B / 100 + C**2
    assert np.std(fit(y + 0.01 * NOISE, topology=topology).predict(INPUTS)["y"] - y) < 0.05 * y.std()


@pytest.mark.parametrize("transform", ["none", "shifted-log", "sqrt", "reciprocal"])
def test_its_equations_give_its_predictions(transform):
    model = fit(5 + A * B / 100 + np.sin(2 * C), neuron="cubic", transform=transform)
    entries = {name: ChannelSettings(source=text) for name, text in equations(model, "y").formulas.items()}
    assert define_channels(kf.Dataset(INPUTS), entries)[0]["y"] == pytest.approx(model.predict(INPUTS)["y"])


def test_predicting_does_not_wait_for_the_errors(monkeypatch):
    monkeypatch.setattr(recipe, "cross_checked", None)
    monkeypatch.setattr(gmdh_recipe, "linearised_fit", None)
    model = fit(A * B)
    assert model.predict(INPUTS)["y"] == pytest.approx(A * B)
    assert repr(model).endswith("-> y; 400 rows>")


@pytest.mark.parametrize("transform", ["none", "log"])
def test_errors_that_are_computed_later_belong_to_the_same_predictions(transform):
    model = fit(50 + A * B + 20 * C**2 + 2 * NOISE, transform=transform)
    before = model.predict(INPUTS)["y"].tolist()
    response = model.response("y")
    assert model.predict(INPUTS)["y"].tolist() == before
    assert np.std(response.leave_one_out - response.measured) > np.std(before - response.measured)


def test_predictions_stay_the_same_where_the_errors_are_computed_with_other_rounding(monkeypatch):
    model = fit(A * B + 20 * C**2 + 2 * NOISE)
    before = model.predict(INPUTS)["y"].tolist()
    monkeypatch.setattr(gmdh_recipe, "solve", lambda gram, right: neurons.solve(gram, right) * (1 + 1e-9))
    model.predict_std(INPUTS)
    assert model.predict(INPUTS)["y"].tolist() == before


def test_errors_that_are_computed_later_are_those_of_a_whole_fit(monkeypatch):
    y = A * B + 20 * C**2 + 2 * NOISE
    columns = {name: values[:80].copy() for name, values in (INPUTS | {"y": y}).items()}
    later = GMDH().fit(columns, inputs=list(INPUTS), outputs=["y"])
    monkeypatch.setattr(GMDH, "_responses_now_or_later", GMDH._responses)
    whole = GMDH().fit(columns, inputs=list(INPUTS), outputs=["y"])
    for values in columns.values():
        values[:] = 0  # the caller uses its arrays for something else

    with ThreadPoolExecutor(2) as pool:
        sigmas = list(pool.map(lambda model: model.predict_std(INPUTS), [later, later, copy.deepcopy(later)]))
    for sigma in sigmas:
        assert sigma["y"] == pytest.approx(whole.predict_std(INPUTS)["y"])
    assert later.inside(INPUTS).tolist() == whole.inside(INPUTS).tolist()


@pytest.mark.parametrize("way", ["file", "pickle"])
def test_a_model_that_has_only_predicted_is_passed_on_with_its_sigma(way, tmp_path):
    model = fit(A * B + 2 * NOISE, layers=1)
    if way == "file":
        model.save(tmp_path / "model.kfm")
        passed_on = kf.load(tmp_path / "model.kfm")
    else:
        passed_on = pickle.loads(pickle.dumps(model))
    response = passed_on.response("y")
    assert response.noise * response.transform.scale == pytest.approx(2, rel=0.15)
    assert passed_on.predict_std(INPUTS)["y"].tolist() == model.predict_std(INPUTS)["y"].tolist()


def test_an_input_with_two_levels_gives_no_wild_values_between_them():
    switch = np.sign(C)
    model = GMDH().fit({"a": A, "s": switch, "y": A + 500 * switch}, inputs=["a", "s"], outputs=["y"])
    assert model.predict({"a": 3000, "s": [-1, 0, 1]})["y"] == pytest.approx([2500, 3000, 3500], abs=100)


def test_rows_that_are_all_of_one_group_still_choose_the_wiring():
    data = INPUTS | {"y": A * C, "day": np.ones(400)}
    model = GMDH().fit(data, inputs=list(INPUTS), outputs=["y"], groups="day")
    assert model.predict(INPUTS)["y"] == pytest.approx(A * C, abs=1e-3)
    assert np.isfinite(model.predict_std(INPUTS)["y"]).all()


def test_the_model_error_is_sigma_times_the_root_of_parameters_over_rows():
    written = equations(fit(A * B + 2 * NOISE, layers=1), "y")
    assert (written.effective_parameters, written.model_error) == (
        6,
        pytest.approx(2 * (6 / 400) ** 0.5, rel=0.1),
    )


def test_four_noisy_rows_do_not_pass_for_exact():
    random = np.random.default_rng(1)
    a, b = random.random((2, 4))
    model = GMDH().fit({"a": a, "b": b, "y": a + random.normal(0, 0.1, 4)}, inputs=["a", "b"], outputs=["y"])
    assert model.predict_std({"a": 0.5, "b": 0.5})["y"][0] > 0.01
