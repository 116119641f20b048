import numpy as np
import pytest

from kennfeld.solvers.bounded_fit import Stopping, fit_bounded

STOPPING = Stopping(max_evaluations=100, cost_tolerance=1e-14, step_tolerance=1e-14, gradient_tolerance=1e-14)
MATRIX = np.array([[1.0, 2.0], [3.0, -1.0], [0.5, 0.5]])
TARGET = np.array([1.0, 0.5, 0.2])


@pytest.mark.parametrize("prior_first", [False, True])
@pytest.mark.parametrize("jacobian", [None, lambda _: MATRIX])
def test_within_its_bounds_a_linear_fit_is_ridge_regression(jacobian, prior_first):
    prior = np.array([0.5, -0.5])
    fit = fit_bounded(
        lambda x: MATRIX @ x - TARGET,
        np.zeros(2),
        bounds=(-1, 1),
        prior=prior,
        prior_weight=2.0,
        stopping=STOPPING,
        jacobian=jacobian,
        prior_first=prior_first,
    )
    information = MATRIX.T @ MATRIX + 4 * np.eye(2)
    expected = np.linalg.solve(information, MATRIX.T @ TARGET + 4 * prior)
    assert fit.x == pytest.approx(expected, abs=1e-6)
    assert fit.residuals == pytest.approx(MATRIX @ expected - TARGET, abs=1e-6)
    assert fit.jacobian == pytest.approx(MATRIX, abs=1e-6)
    assert fit.information == pytest.approx(information, abs=1e-5)
    assert fit.converged
    assert not fit.at_bound.any()


def test_a_bound_is_reported_and_an_unknown_without_effect_goes_to_its_prior():
    fit = fit_bounded(
        lambda x: x[:1] - 5, np.zeros(2), bounds=(-1, 1), prior=0.3, prior_weight=0.1, stopping=STOPPING
    )
    assert fit.x == pytest.approx([1, 0.3], abs=1e-4)
    assert fit.at_bound.tolist() == [True, False]
