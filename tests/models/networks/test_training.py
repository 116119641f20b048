import numpy as np
import pytest

from kennfeld import InputError
from kennfeld.models import MLP, validate
from kennfeld.models.networks.layers import Architecture
from kennfeld.models.networks.objective import Objective, Rows
from kennfeld.models.networks.trainer import Course, Trained

CHANNELS = {"inputs": ["a", "b"], "outputs": ["quiet", "loud"]}


def table(rows, seed=0):
    random = np.random.default_rng(seed)
    a, b = random.uniform(-1, 1, (2, rows))
    quiet, loud = np.sin(3 * a) + random.normal(0, 0.02, rows), a * b + random.normal(0, 0.2, rows)
    return {"a": a, "b": b, "quiet": quiet, "loud": loud}


def test_bayes_finds_each_noise_level():
    model = MLP(hidden=[20]).fit(table(400), **CHANNELS)
    noise = [response.noise * response.transform.scale for response in model.responses]
    assert noise == pytest.approx([0.02, 0.2], rel=0.15)


def test_evidence_and_effective_weights_are_mackays():
    data, shape = table(80), Architecture(2, (4,), ("tansig",), 1)
    rows = Rows(np.c_[data["a"], data["b"]], data["loud"][:, None])
    state = Course(rows, rows[:0], 1).train(Trained.start(shape, "bayes", (0,)), 2000)
    objective = Objective(shape, rows, np.ones(1))
    jacobian, squares = objective.jacobian(state.weights, rows)[0], objective.squares(state.weights)[0]
    beta = (80 - state.effective_weights) / squares
    alpha, gains = beta * state.decay, beta * np.linalg.eigvalsh(jacobian.T @ jacobian)
    misfit = beta * squares + alpha * state.weights @ state.weights
    expected = (80 * np.log(beta / 2 / np.pi) - misfit - np.log1p(gains / alpha).sum()) / 2
    assert state.stop == "evidence converged"
    assert state.effective_weights == pytest.approx(np.sum(gains / (gains + alpha)), rel=0.02)
    assert state.log_evidence == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize(
    "recipe", [MLP(), MLP(trainer="lm", hidden=[8]), MLP(trainer="lm", hidden=[8], ensemble=3)]
)
def test_intervals_hold_about_nine_in_ten_new_rows(recipe):
    for held_out in validate(recipe, table(400), **CHANNELS, test=table(2000, 1)).responses:
        assert held_out.scores.coverage == pytest.approx(0.9, abs=0.05)


def test_early_stopping_keeps_the_best_epoch():
    model = MLP(trainer="lm", hidden=[30], patience=5).fit(table(80), **CHANNELS)
    (member,) = model.responses[0].regressor.training
    assert (member.stop, member.epochs) == ("validation error rising", member.validation_error.argmin() + 6)
    assert not np.array_equal(member.weights, member.latest)


def test_five_rows_and_31_weights_end_finite_and_say_why():
    data = {"x": np.arange(5.0), "y": [0, 1, 0, 2, 1]}
    model = MLP(trainer="lm", hidden=[10], validation_share=0).fit(data, inputs=["x"], outputs=["y"])
    assert model.predict(data)["y"] == pytest.approx(data["y"], abs=1e-6)
    assert np.isfinite(model.predict_std(data)["y"]).all()
    assert model.responses[0].regressor.training[0].stop == "damping at its limit"


def test_a_diverged_network_ranks_last():
    rows, shape = Rows(np.ones((9, 1)), np.full((9, 1), 1e200)), Architecture(1, (2,), ("tansig",), 1)
    state = Course(rows, rows, 1).train(Trained.start(shape, "lm", (0,)), 5)
    assert (state.stop, state.cost) == ("diverged", np.inf)


def test_a_network_that_is_too_large_is_refused_with_its_memory():
    with pytest.raises(InputError, match=r"41,202 weights.* 40\.7 GB"):
        MLP(hidden=[200, 200]).fit(table(20), **CHANNELS)
