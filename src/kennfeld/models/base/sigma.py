"""Correcting a model's sigma by its held-out errors.

A model's own sigma is right only if its assumptions are. Each held-out error is therefore divided by
the sigma that was predicted for it. If these scores are too large on the whole, all variances are
scaled up. Then each neighbourhood is tested, among the inputs and along the predicted value: where the
scores scatter too much the variance is scaled up further, and where the errors share a sign, the square
of that bias is added to it. Chance alone seldom causes a correction.

The model's own variance had spread those local errors over all rows. Once they have their place, the
overall factor is lowered to what the other rows need.

No held-out error speaks for a gap in the rows. Any variance that the fit itself finds lacking there is added.
"""

from dataclasses import dataclass, replace

import numpy as np

from kennfeld.core.arrays import Array, Flags, Floats, Integers
from kennfeld.core.stored import stored
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.regressor import Gap

_MIN_NEIGHBOURS = 12
_NEIGHBOURHOODS = 40  # of each of the two kinds
_FALSE_ALARM = 0.001  # for each test
_MIN_FACTOR = 0.6
_MAX_SCORE = 4.0  # one wild row says little about its neighbours
_QUANTILE = 0.9
_QUANTILE_Z = 1.645  # that quantile of the size of a standard Gaussian
_MAX_SHARE_AT_GAP_ENDS = 0.05  # of the variance that is added in the middle


@stored("sigma_correction")
@dataclass(frozen=True, eq=False)
class SigmaCorrection:
    """A factor on the variance and a variance to add, both depending on the inputs and the prediction.

    Attributes:
        factor: The one that holds everywhere.
        centres: Of the neighbourhoods: the coded inputs, then the standardised prediction.
        inverse_widths: Along each of those; zero where it does not matter.
        log_factors: The logarithm of each neighbourhood's further factor.
        biases: The variance that each one's mean error adds.
        between_groups: A variance that is added everywhere.
    """

    factor: float
    centres: Floats
    inverse_widths: Floats
    log_factors: Floats
    biases: Floats
    between_groups: float = 0.0

    def at(self, coded: Array, mean: Array) -> tuple[Array, Array]:
        """The factor and the added variance at these coded inputs, where `mean` is predicted."""
        xp = coded.__array_namespace__()
        place = xp.concat([coded, mean[:, None]], axis=1)
        offsets = (place[:, None] - xp.asarray(self.centres)) * xp.asarray(self.inverse_widths)
        weights = xp.exp(-xp.sum(offsets * offsets, axis=2))
        # Where neighbourhoods overlap, their corrections are averaged and not added.
        weights = weights / (1 + xp.sum(weights, axis=1, keepdims=True) ** 4) ** 0.25
        factor = self.factor * xp.exp(weights @ xp.asarray(self.log_factors))
        return factor, self.between_groups + weights @ xp.asarray(self.biases)


@dataclass(frozen=True, eq=False)
class _Neighbourhood:
    members: Integers
    centre: Floats
    inverse_widths: Floats


def fit_correction(candidate: Candidate) -> SigmaCorrection | None:
    """The correction that a fit's held-out errors and its gaps call for; None if they call for none."""
    correction = _by_held_out_errors(candidate)
    for gap in candidate.fit.gaps:
        correction = correction or _neutral(inputs=candidate.sample.x.shape[1])
        correction = _with_gap(correction, gap, usual_variance=float(candidate.fit.loo_variance.mean()))
    return correction


def _neutral(inputs: int) -> SigmaCorrection:
    """The correction that changes nothing."""
    no_places = np.empty((0, inputs + 1))
    return SigmaCorrection(
        factor=1.0, centres=no_places, inverse_widths=no_places, log_factors=np.empty(0), biases=np.empty(0)
    )


def _with_gap(correction: SigmaCorrection, gap: Gap, usual_variance: float) -> SigmaCorrection:
    """The correction with a further neighbourhood, which is bounded only along the gap's input.

    Its weight fades so that the rows at the ends of the gap get no more than the usual variance of a row.
    """
    share_at_ends = np.clip(usual_variance / gap.added_variance, 1e-12, _MAX_SHARE_AT_GAP_ENDS)
    half_width = (gap.end - gap.start) / 2
    is_along = np.arange(correction.centres.shape[1]) == gap.column
    centre = np.where(is_along, gap.start + half_width, 0.0)
    inverse_widths = np.where(is_along, np.sqrt(-np.log(share_at_ends)) / half_width, 0.0)
    return replace(
        correction,
        centres=np.vstack([correction.centres, centre]),
        inverse_widths=np.vstack([correction.inverse_widths, inverse_widths]),
        log_factors=np.append(correction.log_factors, 0.0),
        biases=np.append(correction.biases, gap.added_variance),
    )


def _by_held_out_errors(candidate: Candidate) -> SigmaCorrection | None:
    if not candidate.transform.scale:
        return None
    rows = np.setdiff1d(np.arange(len(candidate.target)), candidate.discounted)
    errors = candidate.left_out[rows]
    groups = candidate.sample.group_codes()[rows]
    variances = candidate.variance[rows]
    # What whole groups miss by is mostly the model's error, which a factor on the noise would hide.
    between_groups = 0.0
    if candidate.sample.groups and _overall_factor(errors / np.sqrt(variances), len(np.unique(groups))) > 1:
        between_groups = max(float(np.mean(errors**2 - variances)), 0.0)
    variances = variances + between_groups
    scores = errors / np.sqrt(variances)
    factor = _overall_factor(scores, len(np.unique(groups)))
    clipped = np.clip(scores, -_MAX_SCORE * np.sqrt(factor), _MAX_SCORE * np.sqrt(factor))
    places = np.column_stack([candidate.sample.x[rows], candidate.target[rows] - errors])
    is_prediction = np.arange(places.shape[1]) == places.shape[1] - 1
    is_input = ~is_prediction
    is_input[list(candidate.sample.swept)] = False
    neighbourhoods = [*_neighbourhoods(places, is_prediction), *_neighbourhoods(places, is_input)]

    def tested(factor: float) -> list[tuple[_Neighbourhood, float, float]]:
        """The neighbourhoods that need more than this factor, each with its log factor and its bias."""
        found = []
        for near in neighbourhoods:
            at = near.members
            explained = factor * float(candidate.fit.loo_variance[rows[at]].mean())
            bias = max(_squared_bias(errors[at], groups[at]) - explained, 0.0)
            log_factor = _log_factor(clipped[at] / np.sqrt(factor + bias / variances[at]), groups[at])
            if log_factor or bias:
                found.append((near, log_factor, bias))
        return found

    found = tested(factor)
    if factor == 1 and not found and not between_groups:
        return None
    others = np.ones(len(rows), dtype=bool)
    for near, _, _ in found:
        others[near.members] = False
    if found and others.mean() > 0.5:
        factor = float(np.clip(np.mean(scores[others] ** 2), _MIN_FACTOR, factor))
        found = tested(factor)
    return SigmaCorrection(
        factor=factor,
        centres=np.reshape([near.centre for near, _, _ in found], (-1, places.shape[1])),
        inverse_widths=np.reshape([near.inverse_widths for near, _, _ in found], (-1, places.shape[1])),
        log_factors=np.array([log_factor for _, log_factor, _ in found], dtype=float),
        biases=np.array([bias for _, _, bias in found], dtype=float),
        between_groups=between_groups,
    )


def _overall_factor(scores: Floats, independent: int) -> float:
    """What makes the 90% intervals hold 90% of the rows, if they hold fewer by more than chance."""
    factor = float(np.quantile(abs(scores), _QUANTILE) / _QUANTILE_Z) ** 2
    standard_error = 1.8 / np.sqrt(independent)  # of that estimate, for Gaussian scores
    return factor if factor > 1 + standard_error else 1.0


def _neighbourhoods(places: Floats, counted: Flags) -> list[_Neighbourhood]:
    """The rows nearest to each of some that are spread over the table, in the `counted` columns."""
    count = max(_MIN_NEIGHBOURS, len(places) // 20)
    if len(places) < 2 * count:
        return []
    ranks = np.linspace(0, len(places) - 1, _NEIGHBOURHOODS).astype(int)
    seeds = np.unique(np.argsort(places[:, -1], kind="stable")[ranks])
    places = np.where(counted, places, 0.0)
    found = []
    for seed in seeds:
        members = np.argpartition(np.linalg.norm(places - places[seed], axis=1), count)[:count]
        centre = places[members].mean(axis=0)
        radius = max(float(np.linalg.norm(places[members] - centre, axis=1).max()), 0.02)
        found.append(_Neighbourhood(members=members, centre=centre, inverse_widths=counted / radius))
    return found


def _squared_bias(errors: Floats, groups: Integers) -> float:
    """Of a neighbourhood's errors; zero unless Student's t test finds one."""
    from scipy.special import stdtrit

    by_group = _group_means(errors, groups)
    if len(by_group) < 4:
        return 0.0
    standard_error = by_group.std(ddof=1) / np.sqrt(len(by_group))
    if abs(by_group.mean()) <= stdtrit(len(by_group) - 1, 1 - _FALSE_ALARM) * standard_error:
        return 0.0
    return float(by_group.mean() ** 2 - standard_error**2)


def _log_factor(scores: Floats, groups: Integers) -> float:
    """The log of a neighbourhood's mean square score; zero unless a chi-square test finds it above 1."""
    from scipy.special import chdtri

    squares = _group_means(scores**2, groups)
    if squares.sum() <= chdtri(len(squares), _FALSE_ALARM):
        return 0.0
    return float(np.log(squares.mean()))


def _group_means(values: Floats, groups: Integers) -> Floats:
    """The rows of a group err together, so each group counts once."""
    sizes = np.bincount(groups)
    present = sizes > 0
    return np.asarray(np.bincount(groups, values)[present] / sizes[present])
