"""The map programme's derivatives, against central differences of its own values."""

import analytic
import numpy as np
import pytest
from scipy.sparse import coo_array

from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.solve import WorkingSet
from kennfeld.models import Polynomial

# The quadratics that stand for the model are tested in test_derivatives.py. This is about the chain rule.
STEP = 2e-3
CYCLE = {"speed": [1700, 2600, 3900], "load": [0.35, 0.8, 0.55], "weight": [3, 1, 2]}


@pytest.fixture(scope="module")
def model():
    """With a hull for its region, so that there are boundary cuts."""
    recipe = Polynomial(degree=3, region="hull")
    return recipe.fit(analytic.bench(), inputs=analytic.INPUTS, outputs=analytic.OUTPUTS)


def programme_and_point(model, settings, *, objective, minimax=False):
    """A programme with every kind of row, at a point that is no optimum."""
    pinned = [{"at": [1500, 0.3], "value": 15}]
    chosen = settings(
        minimize=objective,
        limits=["knock <= 1", "spark * cam <= 900", "cycle_mean(knock) <= 0.7"],
        axes={"speed": [1500, 3000, 4500], "load": [0.3, 0.6, 0.9]},
        maps={"spark": {"max_step": 8, "pinned": pinned}, "cam": {"axes": {"speed": [1500, 4500]}}},
        cycle=CYCLE,
    )
    problem = MapProblem.of(model, chosen)
    grid = problem.grid
    random = np.random.default_rng(0)
    values = grid.low + (grid.high - grid.low) * random.uniform(0.3, 0.7, len(grid.low))
    work = WorkingSet(problem, np.array([5.0, 0.3]), minimax=minimax)
    work.activate(random.random(work.active.shape) < 0.15)
    work.add_boundary_cuts(problem.cell_region.supported, grid.high)
    programme = work.solve(values).programme
    return programme, programme.start(values)


def differences(function, x):
    """With a column for each variable. Two step sizes cancel the error of second order."""

    def central(step):
        moves = step * np.eye(len(x))
        return np.transpose([(function(x + move) - function(x - move)) / (2 * step) for move in moves])

    return (4 * central(STEP) - central(2 * STEP)) / 3


def jacobian(programme, evaluated):
    shape = (len(evaluated.constraints), len(evaluated.gradient))
    return coo_array((evaluated.jacobian, programme.jacobian_pattern), shape).toarray()


@pytest.mark.parametrize("minimax", [False, True])
@pytest.mark.parametrize("objective", ["cycle_mean(fuel)", "cycle_mean(fuel) / cycle_mean(1 + knock)"])
def test_the_gradient_and_the_jacobian_match_finite_differences(model, settings, objective, minimax):
    programme, x = programme_and_point(model, settings, objective=objective, minimax=minimax)
    evaluated = programme.evaluate(x)
    assert set(programme.source) == {0, 1, 2, 3, 4}  # two limits, the budget, the cuts and the steps
    gradient = differences(lambda at: programme.evaluate(at).objective, x)
    rows = differences(lambda at: programme.evaluate(at).constraints, x)
    assert evaluated.gradient == pytest.approx(gradient, rel=1e-4, abs=1e-4)
    assert jacobian(programme, evaluated) == pytest.approx(rows, rel=1e-4, abs=1e-4)


def test_the_hessian_of_the_lagrangian_matches_finite_differences(model, settings):
    programme, x = programme_and_point(model, settings, objective="cycle_mean(fuel)")
    multipliers = np.random.default_rng(1).uniform(0.5, 2, len(programme.source))

    def gradient(at):
        evaluated = programme.evaluate(at)
        return 0.7 * evaluated.gradient + multipliers @ jacobian(programme, evaluated)

    entries = programme.evaluate(x).hessian(0.7, multipliers)
    lower = coo_array((entries, programme.hessian_pattern), (len(x), len(x))).toarray()
    assert lower == pytest.approx(np.tril(differences(gradient, x)), rel=2e-3, abs=1e-2)
