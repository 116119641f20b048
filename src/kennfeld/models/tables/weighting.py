"""How much each row counts in a fit of tables: relative errors, and spikes such as misfires.

Spikes are found by iteratively reweighted least squares. With z a row's error over the scatter of the bulk,
its squared error gets Cauchy's weight 1 / (1 + (z / 2.385)^2), and the tables are fitted again. The weight
is never zero, so a whole region that needs a large correction still gets it. The rows that stay far out
are then left out altogether, since misfires all lie on one side, and would bias even a weighted fit.
"""

from dataclasses import replace

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.errors import InputError
from kennfeld.models.base.training import Sample
from kennfeld.models.tables.fitting import Fitting
from kennfeld.models.tables.lookups import Lookups

SPIKE_SIGMAS = 5.0
_CAUCHY_WIDTH = 2.385  # 95% efficient on Gaussian noise
_SIGMA_PER_MEDIAN = 1.4826  # of the size of Gaussian errors
_MIN_SIGMA = 0.005  # of the response's spread: in data without noise, a lack of fit is no spike
_MIN_ROWS = 25
_ROUNDS = 8
_ROUNDS_PER_SMOOTHNESS = 3


def typical_size(sample: Sample) -> float:
    """The geometric mean of a response whose errors are to be relative."""
    if not ((sample.y > 0).all() or (sample.y < 0).all()):
        raise InputError(
            f"it runs from {sample.y.min():g} to {sample.y.max():g}, and an error cannot be a share of zero",
            remedy="leave those rows out with keep, or remove relative = true",
        )
    return float(np.exp(np.log(np.abs(sample.y)).mean()))


def relative_weights(fitting: Fitting, lookups: Lookups) -> Floats:
    """One over each prediction's size. Weights from the measurements would favour those that fell low."""
    smallest = np.abs(fitting.target * lookups.scale + lookups.offset).min() / lookups.typical_size
    return np.asarray(1 / np.maximum(lookups.noise_factor(fitting.x), smallest))


def find_spikes(fitting: Fitting, lookups: Lookups, folds: Integers) -> Flags:
    """The rows that lie far from a robust fit, which begins at these tables."""
    if len(fitting.target) < _MIN_ROWS:
        return np.zeros(len(fitting.target), dtype=bool)
    smoothness = 0.0
    for round_number in range(_ROUNDS):
        plain, scores = _scored(fitting, lookups)
        weighted = replace(plain, weights=plain.weights / np.sqrt(1 + (scores / _CAUCHY_WIDTH) ** 2))
        if round_number % _ROUNDS_PER_SMOOTHNESS == 0:
            smoothness = weighted.best_smoothness(lookups, folds)
        lookups, _ = weighted.solve(lookups, smoothness, max_steps=2)
    return _scored(fitting, lookups)[1] > SPIKE_SIGMAS


def _scored(fitting: Fitting, lookups: Lookups) -> tuple[Fitting, Floats]:
    """The problem with its weights for these tables, and each row's error over the scatter of the bulk."""
    if lookups.typical_size:
        fitting = replace(fitting, weights=relative_weights(fitting, lookups))
    errors = np.abs(fitting.residuals(lookups))
    floor = _MIN_SIGMA
    if lookups.typical_size:
        floor *= min(lookups.typical_size / lookups.scale, 1.0)
    return fitting, errors / max(_SIGMA_PER_MEDIAN * float(np.median(errors)), floor)
