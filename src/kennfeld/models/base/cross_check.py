"""Honest errors for a fit that picked its own terms, centres or wiring.

Leave-one-out errors of such a fit are flattered, since every row had a say in the picking. On a small
table they can be several times too low. So the picking is repeated without each of five folds.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.regressor import Fit
from kennfeld.models.base.training import Sample

_FOLDS = 5
_ROWS_A_CHOICE = 40  # with more, the picking hardly flatters


def cross_checked(candidate: Candidate, refit: Callable[[Sample, Floats], Fit]) -> Candidate:
    """The candidate with those errors, and with what they add in its regressor's `lack_of_fit`."""
    sample, fit, target = candidate.sample, candidate.fit, candidate.target
    groups = np.unique(sample.group_codes(), return_inverse=True)[1]
    fold = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % _FOLDS
    if len(target) > _ROWS_A_CHOICE * fit.choices or len(target) - np.bincount(fold).max() < 4:
        return candidate
    folds, repeated = [np.flatnonzero(fold == k) for k in np.unique(fold)], np.empty(len(target))
    for k, rows in enumerate(folds):
        regressor = refit(sample.select(fold != k), target[fold != k]).regressor
        repeated[rows] = target[rows] - regressor.mean(sample.x[rows])
    # A fold's fit has fewer rows. What that alone costs shows with the picking unchanged, and is taken out.
    own, fixed = (np.linalg.norm(fit.held_out(target, held)) for held in (sample.groups, folds))
    repeated *= np.clip(own / (fixed + 1e-300), 1 - 1 / _FOLDS, 1)
    if np.linalg.norm(repeated) <= own:
        return candidate

    def held_out(values: Floats, held: list[Integers]) -> Floats:
        return repeated if held is sample.groups else fit.held_out(values, held)

    extra = max(float(np.mean(repeated**2 - candidate.variance)), 0.0)
    picked: Any = fit.regressor
    widened = replace(picked, lack_of_fit=picked.lack_of_fit + extra)
    return replace(candidate, fit=Fit(widened, fit.noise, repeated, fit.loo_variance + extra, held_out, 1))
