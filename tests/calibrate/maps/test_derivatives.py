"""The solver's quadratics, against derivatives that are taken by hand."""

import analytic
import numpy as np
import pytest

from kennfeld.calibrate.maps.derivatives import Differentiator, Expansion
from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.models import Polynomial


@pytest.fixture(scope="module")
def model():
    return Polynomial(degree=2).fit(analytic.bench(), inputs=analytic.INPUTS, outputs=analytic.OUTPUTS)


def differentiator(model, settings, formula, cam=None):
    """For a formula of the controls; and the grid."""
    chosen = settings(minimize=formula, limits=[], maps={"spark": {}, "cam": cam or {}})
    problem = MapProblem.of(model, chosen)
    return Differentiator(problem.means[0], problem.grid), problem.grid


def rows(grid, spark, cam):
    spark, cam = np.broadcast_arrays(np.atleast_1d(spark), cam)
    return grid.inputs(grid.cell_positions[:1].repeat(len(spark), axis=0), np.column_stack([spark, cam]))


def test_a_smooth_formula_has_its_value_gradient_and_hessian(model, settings):
    differentiate, grid = differentiator(model, settings, "exp(spark / 30) * cam")
    spark, cam = np.random.default_rng(0).uniform(10, 30, (2, 200))
    found = differentiate(rows(grid, spark, cam), np.ones(200))

    rise = np.exp(spark / 30)
    gradient = np.column_stack([rise * cam / 30, rise])
    hessian = np.array([[rise * cam / 900, rise / 30], [rise / 30, 0 * cam]]).transpose(2, 0, 1)
    assert found.value == pytest.approx(rise * cam, rel=2e-5)
    assert found.gradient / grid.span == pytest.approx(gradient, rel=1e-3)
    assert found.hessian / np.outer(grid.span, grid.span) == pytest.approx(hessian, rel=0.05, abs=1e-9)


def test_a_kink_is_rounded_off_by_under_a_thousandth_of_the_range(model, settings):
    differentiate, grid = differentiator(model, settings, "abs(spark - 20.3) + 0 * cam")
    spark = np.linspace(19, 22, 601)
    found = differentiate(rows(grid, spark, 20.0), np.ones(len(spark)))
    assert found.value == pytest.approx(abs(spark - 20.3), abs=1e-3 * grid.span[0])
    is_clear = abs(spark - 20.3) > 0.005 * grid.span[0]
    assert found.gradient[is_clear, 0] / grid.span[0] == pytest.approx(
        np.sign(spark - 20.3)[is_clear], abs=0.02
    )


def test_a_formula_keeps_its_value_up_to_where_it_has_none(model, settings):
    differentiate, grid = differentiator(model, settings, "sqrt(spark - 10) + 1 * cam")
    found = differentiate(rows(grid, [10.0001, 10.01, 9.99], 20.0), np.ones(3))
    assert found.value[:2] == pytest.approx([20.01, 20.1])
    assert np.isnan(found.value[2])
    assert np.isfinite(found.gradient).all()
    assert np.isfinite(found.hessian).all()


def test_a_control_with_levels_stays_on_its_level(model, settings):
    formula = "spark + 1000 * min(abs(cam - 10.1), 0.001)"
    differentiate, grid = differentiator(model, settings, formula, cam={"levels": [10.1, 30]})
    found = differentiate(rows(grid, 20.0, [10.1, 30]), np.ones(2))
    assert found.value == pytest.approx([20, 21])
    assert found.gradient[:, 1].tolist() == [0, 0]


def test_the_value_does_not_jump_as_a_point_creeps_from_one_quadratic_to_the_next(model, settings):
    differentiate, grid = differentiator(model, settings, "exp(spark / 10) + 0 * cam")
    expand = Expansion(differentiate, np.ones(1))
    spark = np.linspace(20, 21.5, 1501)
    values = np.array([expand(rows(grid, own, 20.0)).value[0] for own in spark])
    assert np.diff(values) == pytest.approx(np.diff(np.exp(spark / 10)), rel=0.01)
    assert values == pytest.approx(np.exp(spark / 10), rel=1e-4)
