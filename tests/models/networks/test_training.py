import numpy as np
import pytest

from kennfeld import InputError
from kennfeld.models import MLP, DataWarning, GaussianProcess, MLPSearch, validate
from kennfeld.models.networks.layers import Architecture
from kennfeld.models.networks.objective import Objective, Rows
from kennfeld.models.networks.trainer import Trained, TrainingProblem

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
    state = TrainingProblem(rows, rows[:0], 1).train(Trained.start(shape, "bayes", (0,)), 2000)
    objective = Objective(shape, rows, np.ones(1))
    jacobian = objective.signals(state.weights, rows).jacobian(np.ones((1, 80))).T
    squares = objective.squares(state.weights)[0]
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


SMALL_TABLES = {
    "ridge": (2, lambda x: np.tanh(3 * (x[0] + x[1]))),
    "bowl": (4, lambda x: x[0] + 0.5 * x[1] - 0.5 * x[2] ** 2),
    "saddle": (3, lambda x: np.sin(2 * x[0]) + x[1] * x[2]),
}


def errors_on_a_small_table(recipe, function, seed):
    """The RMSE against the truth, and the share of the truth within the 90% intervals."""
    inputs, truth = SMALL_TABLES[function]
    random = np.random.default_rng(seed)
    fitted, probes = random.uniform(-1, 1, (inputs, 100)), random.uniform(-1, 1, (inputs, 500))
    names = list("abcd"[:inputs])
    data = dict(zip(names, fitted, strict=True)) | {"y": truth(fitted) + random.normal(0, 0.2, 100)}
    model, at = recipe.fit(data, inputs=names, outputs=["y"]), dict(zip(names, probes, strict=True))
    error = model.predict(at)["y"] - truth(probes)
    return np.sqrt(np.mean(error**2)), np.mean(abs(error) < 1.645 * model.predict_std(at)["y"])


@pytest.mark.parametrize("function", SMALL_TABLES)
@pytest.mark.parametrize(
    ("recipe", "seeds"), [(MLP(), 4), (MLPSearch(population=4, generations=1), 3)], ids=["mlp", "search"]
)
def test_the_noise_of_a_small_table_is_not_interpolated(recipe, seeds, function):
    errors, coverages = np.transpose([errors_on_a_small_table(recipe, function, s) for s in range(seeds)])
    peers = [errors_on_a_small_table(GaussianProcess(), function, seed)[0] for seed in range(seeds)]
    assert errors.max() < 0.2  # the noise, which an interpolation would exceed
    assert errors.mean() < 2 * np.mean(peers)
    assert coverages.mean() == pytest.approx(0.9, abs=0.08)


def test_sigma_and_noise_show_the_error_on_unseen_groups_even_if_a_response_is_sparse():
    random = np.random.default_rng(0)
    group = np.arange(20).repeat(6)
    a, b = random.uniform(-1, 1, 20)[group], random.uniform(-1, 1, 120)
    shifted = a + b + random.normal(0, 0.3, 20)[group] + random.normal(0, 0.01, 120)
    data = {"a": a, "b": b, "group": group, "shifted": shifted, "sparse": np.where(group == 3, b, np.nan)}
    with pytest.warns(DataWarning):
        model = MLP().fit(data, inputs=["a", "b"], outputs=["shifted", "sparse"], groups="group")
    response = model.response("shifted")
    scatter = np.hypot(model.predict_std(data)["shifted"], response.noise * response.transform.scale)
    assert np.median(scatter) == pytest.approx(0.3, rel=0.35)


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
    state = TrainingProblem(rows, rows, 1).train(Trained.start(shape, "lm", (0,)), 5)
    assert (state.stop, state.cost) == ("diverged", np.inf)


def test_a_network_that_is_too_large_is_refused_with_its_memory():
    with pytest.raises(InputError, match=r"41,202 weights.* 40\.7 GB"):
        MLP(hidden=[200, 200]).fit(table(20), **CHANNELS)
