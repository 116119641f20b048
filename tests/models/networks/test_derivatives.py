"""J'J and the gradient against JAX, on a network that is written out here."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from kennfeld.models.networks.layers import Architecture
from kennfeld.models.networks.objective import Objective, Rows

FUNCTIONS = {
    "tansig": jnp.tanh,
    "logsig": jax.nn.sigmoid,
    "elliotsig": lambda u: u / (1 + abs(u)),
    "radbas": lambda u: jnp.exp(-(u**2)),
}


def case(hidden, names, outputs, count):
    random, shape = np.random.default_rng(0), Architecture(3, hidden, names, outputs)
    y = np.where(random.random((count, outputs)) < 0.1, np.nan, random.normal(size=(count, outputs)))
    objective = Objective(
        shape, Rows(random.uniform(-1, 1, (count, 3)), y), random.uniform(0.5, 2, outputs), 0.3
    )

    def residuals(weights):
        signal = objective.rows.x
        for layer, name in zip(shape.layers(weights), [*names, None], strict=True):
            signal = FUNCTIONS.get(name, lambda u: u)(signal @ layer[:-1] + layer[-1])
        return jnp.where(np.isnan(y), 0, (signal - np.nan_to_num(y)) * objective.emphasis).ravel()

    weights = shape.start(random)
    with jax.enable_x64(True):
        values, jacobian = jax.jit(lambda at: (residuals(at), jax.jacfwd(residuals)(at)))(weights)
        return objective, weights, np.array(values), np.array(jacobian)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(("hidden", "outputs", "count"), [((7, 6, 5), 4, 2100), ((3, 2, 2), 1, 60)])
def test_curvature_and_gradient(name, hidden, outputs, count):
    objective, weights, residuals, jacobian = case(hidden, (name, "tansig", name), outputs, count)
    expected = np.tril(jacobian.T @ jacobian)
    assert abs(np.tril(objective.curvature(weights, np.float64)) - expected).max() < 1e-10
    assert abs(np.tril(objective.curvature(weights, np.float32)) - expected).max() < 1e-5 * expected.max()
    assert abs(objective.linearise(weights).gradient - residuals @ jacobian - 0.3 * weights).max() < 1e-10


@pytest.mark.parametrize("hidden", [(15, 14, 3), (14, 15, 14), (200,)])
def test_the_curvature_of_one_output_with_wide_layers(hidden):
    objective, weights, _, jacobian = case(hidden, ("tansig",) * len(hidden), 1, 40)
    assert abs(np.tril(objective.curvature(weights, np.float64) - jacobian.T @ jacobian)).max() < 1e-10


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_dual_system_gives_the_same_step(outputs):
    objective, weights, _, jacobian = case((8, 5), ("tansig", "radbas"), outputs, 12)
    here = objective.linearise(weights)
    expected = np.linalg.solve(jacobian.T @ jacobian + 0.4 * np.eye(len(weights)), here.gradient)
    assert here.system.matrix.shape == (12 * outputs, 12 * outputs)
    assert here.system.solver(0.1)(here.gradient) == pytest.approx(expected)
    assert here.system.diagonal == pytest.approx(np.sum(jacobian**2, axis=0) + 0.3)


def test_weights_that_change_in_place_get_a_new_pass():
    objective, weights, _, _ = case((4,), ("tansig",), 2, 30)
    objective.squares(weights)
    weights[:] = 0
    assert objective.squares(weights) == pytest.approx(np.nansum(objective.rows.y**2, axis=0))
