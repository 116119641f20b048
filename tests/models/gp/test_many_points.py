"""The variance of a Gaussian process with enough points for its whitening to be applied in strips."""

import numpy as np
import pytest

from kennfeld.models.base.covariance import Covariance
from kennfeld.models.gp.posterior import Kriging


def test_the_variance_is_that_of_the_textbook_formula():
    random = np.random.default_rng(0)
    points = random.uniform(-1, 1, (801, 3))
    x = random.uniform(-1.5, 1.5, (20, 3))
    covariance = Covariance(
        kernels=("squared-exponential",),
        scales=np.ones((1, 3)),
        shares=np.ones(1),
        bends=None,
        noise_share=0.1,
        noise_slopes=np.zeros(3),
    )
    kriging = Kriging(
        covariance=covariance,
        points=points,
        signal_variance=2.0,
        weights=np.zeros(len(points)),
        drift_free_kernels=1,
        mean_kernels=1,
    )

    def kernel(a, b):
        return np.exp(-0.5 * np.sum((a[:, None] - b) ** 2, axis=2))

    between = kernel(points, x)
    explained = between * np.linalg.solve(kernel(points, points) + 0.1 * np.eye(len(points)), between)
    assert kriging.variance(x) == pytest.approx(2 * (1 - explained.sum(axis=0)), rel=1e-6)
