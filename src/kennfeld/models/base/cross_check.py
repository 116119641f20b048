"""Unbiased errors for a fit that selected its own terms, centres or wiring.

Leave-one-out errors of such a fit are optimistic, since every row took part in the selection. On a small
table they can be several times too low. So the selection is repeated without each of five folds.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.groups import random_folds
from kennfeld.models.base.regressor import Fit
from kennfeld.models.base.training import Sample

_FOLDS = 5
_MAX_ROWS_PER_CHOICE = 40  # with more, the selection hardly biases the errors
_MIN_REMAINING_ROWS = 3


def cross_checked(candidate: Candidate, refit: Callable[[Sample, Floats], Fit]) -> Candidate:
    """The candidate with those errors, and with what they add in its regressor's `lack_of_fit`."""
    sample = candidate.sample
    fit = candidate.fit
    target = candidate.target
    fold = random_folds(sample.group_codes(), _FOLDS)
    remaining_rows = len(target) - np.bincount(fold).max()
    if len(target) > _MAX_ROWS_PER_CHOICE * fit.choices or remaining_rows < _MIN_REMAINING_ROWS:
        return candidate

    folds = [np.flatnonzero(fold == number) for number in np.unique(fold)]
    residuals = np.empty(len(target))
    for number, rows in enumerate(folds):
        others = fold != number
        regressor = refit(sample.select(others), target[others]).regressor
        residuals[rows] = target[rows] - regressor.mean(sample.x[rows])

    # A fold's fit has fewer rows. What that alone costs shows with the selection fixed, and is taken out.
    loo_error = np.linalg.norm(sample.weights * fit.held_out(target, sample.groups))
    fold_error = np.linalg.norm(sample.weights * fit.held_out(target, folds))
    residuals *= np.clip(loo_error / (fold_error + 1e-300), 1 - 1 / _FOLDS, 1)
    if np.linalg.norm(sample.weights * residuals) <= loo_error:
        return candidate

    def held_out(values: Floats, groups: list[Integers]) -> Floats:
        if groups is sample.groups:
            return residuals
        return fit.held_out(values, groups)

    # A squared residual scatters as its variance does, so it is weighted with the fourth power.
    added_variance = max(float(np.average(residuals**2 - candidate.variance, weights=sample.weights**4)), 0.0)
    selected: Any = fit.regressor
    checked = Fit(
        regressor=replace(selected, lack_of_fit=selected.lack_of_fit + added_variance),
        noise=fit.noise,
        loo_residual=residuals,
        loo_variance=fit.loo_variance + added_variance,
        held_out=held_out,
        choices=1,
    )
    return replace(candidate, fit=checked)
