"""Correcting a model's sigma by its held-out errors.

A model's own sigma is right only if its assumptions are. Each held-out error is therefore divided by
the sigma that was predicted for it. If these scores are too large on the whole, all variances are
scaled up. Then each neighbourhood is tested, among the inputs and along the predicted value: where the
scores scatter too much the variance is scaled up further, and where the errors share a sign, the square
of that bias is added to it. Sigma is never lowered, and chance alone seldom raises it.
"""

from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Array, Floats, Integers
from kennfeld.core.stored import stored
from kennfeld.models.candidate import Candidate

_MIN_NEIGHBOURS = 12
_NEIGHBOURHOODS = 40  # of each of the two kinds
_FALSE_ALARM = 0.001  # for each test
_MAX_SCORE = 4.0  # one wild row says little about its neighbours
_QUANTILE, _ITS_Z = 0.9, 1.645


@stored("sigma_correction")
@dataclass(frozen=True, eq=False)
class SigmaCorrection:
    """A factor on the variance and a variance to add, both depending on the inputs and the prediction.

    Attributes:
        factor: The one that holds everywhere.
        centres: Of the neighbourhoods: the coded inputs, then the standardised prediction.
        inverse_widths: Along each of those; zero where it does not matter.
        log_factors: The logarithm of each neighbourhood's further factor.
        biases: The square of each one's mean error.
    """

    factor: float
    centres: Floats
    inverse_widths: Floats
    log_factors: Floats
    biases: Floats

    def at(self, coded: Array, mean: Array) -> tuple[Array, Array]:
        """The factor and the added variance at these coded inputs, where `mean` is predicted."""
        xp = coded.__array_namespace__()
        place = xp.concat([coded, mean[:, None]], axis=1)
        offsets = (place[:, None] - xp.asarray(self.centres)) * xp.asarray(self.inverse_widths)
        weights = xp.exp(-xp.sum(offsets * offsets, axis=2))
        # Where neighbourhoods overlap, their corrections are averaged and not added.
        weights = weights / (1 + xp.sum(weights, axis=1, keepdims=True) ** 4) ** 0.25
        return self.factor * xp.exp(weights @ xp.asarray(self.log_factors)), weights @ xp.asarray(self.biases)


def fit_correction(candidate: Candidate) -> SigmaCorrection | None:
    """The correction that a fit's held-out errors call for; None if they call for none."""
    if not candidate.transform.scale:
        return None
    rows = np.setdiff1d(np.arange(len(candidate.target)), candidate.discounted)
    errors, groups = candidate.left_out[rows], candidate.sample.group_codes()[rows]
    scores = errors / np.sqrt(candidate.variance[rows])
    factor = _overall_factor(scores, len(np.unique(groups)))
    scores = np.clip(scores / np.sqrt(factor), -_MAX_SCORE, _MAX_SCORE)

    places = np.column_stack([candidate.sample.x[rows], candidate.target[rows] - errors])
    is_prediction = np.arange(places.shape[1]) == places.shape[1] - 1
    found = []
    for counted in (is_prediction, ~is_prediction):
        for centre, members, width in _neighbourhoods(places * counted):
            log_factor, bias = _local_correction(errors[members], scores[members], groups[members])
            if log_factor or bias:
                found.append((centre, counted / width, log_factor, bias))
    if factor == 1 and not found:
        return None
    return SigmaCorrection(
        factor=factor,
        centres=np.reshape([entry[0] for entry in found], (-1, places.shape[1])),
        inverse_widths=np.reshape([entry[1] for entry in found], (-1, places.shape[1])),
        log_factors=np.array([entry[2] for entry in found], dtype=float),
        biases=np.array([entry[3] for entry in found], dtype=float),
    )


def _overall_factor(scores: Floats, independent: int) -> float:
    """What makes the 90% intervals hold 90% of the rows, if they hold fewer by more than chance."""
    factor = float(np.quantile(abs(scores), _QUANTILE) / _ITS_Z) ** 2
    standard_error = 1.8 / np.sqrt(independent)  # of that estimate, for Gaussian scores
    return factor if factor > 1 + standard_error else 1.0


def _neighbourhoods(places: Floats) -> list[tuple[Floats, Integers, float]]:
    """Around rows spread over the table: the centre of the nearest rows, those rows, and their radius."""
    count = max(_MIN_NEIGHBOURS, len(places) // 20)
    if len(places) < 2 * count:
        return []
    seeds = np.argsort(places[:, -1], kind="stable")[
        np.linspace(0, len(places) - 1, _NEIGHBOURHOODS).astype(int)
    ]
    found = []
    for seed in np.unique(seeds):
        distances = np.linalg.norm(places - places[seed], axis=1)
        members = np.argpartition(distances, count)[:count]
        centre = places[members].mean(axis=0)
        radius = np.linalg.norm(places[members] - centre, axis=1).max()
        found.append((centre, members, max(float(radius), 0.02)))
    return found


def _local_correction(errors: Floats, scores: Floats, groups: Integers) -> tuple[float, float]:
    """The logarithm of a neighbourhood's factor, and its squared bias; each zero unless it is significant.

    The rows of a group err together, so each group counts once.
    """
    from scipy.special import chdtri, stdtrit

    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    count = len(sizes)
    mean_square = float(np.mean(np.bincount(members, scores**2) / sizes))
    log_factor = np.log(mean_square) if count * mean_square > chdtri(count, _FALSE_ALARM) else 0.0
    if count < 4:
        return log_factor, 0.0
    by_group = np.bincount(members, errors) / sizes
    standard_error = by_group.std(ddof=1) / np.sqrt(count)
    is_biased = abs(by_group.mean()) > stdtrit(count - 1, 1 - _FALSE_ALARM) * standard_error
    return log_factor, float(by_group.mean() ** 2) if is_biased else 0.0
