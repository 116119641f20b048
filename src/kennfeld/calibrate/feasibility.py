"""Where runs can be completed, learnt from those that were aborted."""

import warnings
from collections.abc import Callable

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.models.gaussian_process import GaussianProcess
from kennfeld.models.training import DataWarning


def chance_of_success(x: Floats, aborted: Flags) -> Callable[[Floats], Floats]:
    """From rows of inputs to the probability that a run there is completed.

    A Gaussian process is fitted to -1 for an aborted run and 1 for any other. Runs that were lost at
    random show as its noise, and so forbid no region.
    """
    from scipy.special import ndtr

    if not aborted.any():
        return lambda rows: np.ones(len(rows))
    names = [f"x{at}" for at in range(x.shape[1])]
    data = dict(zip(names, x.T, strict=True)) | {"completed": 1.0 - 2 * aborted}
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        model = GaussianProcess().fit(data, inputs=names, outputs=["completed"])
    (response,) = model.responses

    def chance(rows: Floats) -> Floats:
        points = model.as_data(rows)
        mean, sigma = model.predict(points)["completed"], model.predict_std(points)["completed"]
        return np.asarray(ndtr(mean / np.hypot(sigma, response.noise * response.transform.scale)))

    return chance
