"""The uncertainty of the choice between models, where the runs skip a wide stretch of an input.

Held-out errors judge the candidates only next to the rows. Across a gap, fits that are equally good part
ways, and the smoothest one, which often wins, is also the surest. So in a gap, the variance of the chosen fit
is raised to its expected squared error if any one of the candidates were the true posterior:

    the mean over the candidates of  variance + (mean - chosen mean)^2
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.regressor import Gap

# In coded inputs, whose ranges are 2.
_MIN_WIDTH = 0.4
_SAME_SETTING = 0.02

_MIN_SETTINGS = 25  # fewer are levels, whose steps are no gaps
_MAX_CHANCE = 0.001
_MAX_PROBES = 200


def with_gaps(chosen: Candidate, candidates: Sequence[Candidate]) -> Candidate:
    """The chosen fit, with the variance that it lacks in each gap. All must be fits to one target."""
    x = chosen.sample.x
    gaps = []
    for column in range(x.shape[1]):
        for start, end in _empty_stretches(x[:, column]):
            probes = x[:: 1 + len(x) // _MAX_PROBES].copy()
            probes[:, column] = (start + end) / 2
            lacking = _lacking_variance(chosen, candidates, probes)
            if lacking > 0:
                gaps.append(Gap(column=column, start=start, end=end, added_variance=lacking))
    if not gaps:
        return chosen
    return replace(chosen, fit=replace(chosen.fit, gaps=tuple(gaps)))


def _empty_stretches(values: Floats) -> list[tuple[float, float]]:
    """The start and end of each wide stretch without a value, unless chance may have left it.

    Of n distinct values that are spread at random, two neighbours lie a share s of the range apart with a
    chance of at most n (1 - s)^(n - 1).
    """
    count = len(np.unique(np.round(values / _SAME_SETTING)))
    if count < _MIN_SETTINGS:
        return []
    ordered = np.sort(values)
    widths = np.diff(ordered)
    chance = count * (1 - widths / 2) ** (count - 1)
    is_gap = (widths >= _MIN_WIDTH) & (chance < _MAX_CHANCE)
    return [(float(ordered[at]), float(ordered[at + 1])) for at in np.flatnonzero(is_gap)]


def _lacking_variance(chosen: Candidate, candidates: Sequence[Candidate], probes: Floats) -> float:
    """By how much the chosen fit's variance usually falls short of its expected squared error."""
    own = chosen.fit.regressor
    own_mean = own.mean(probes)
    regressors = [candidate.fit.regressor for candidate in candidates]
    squared_errors = [each.variance(probes) + (each.mean(probes) - own_mean) ** 2 for each in regressors]
    return float(np.mean(np.mean(squared_errors, axis=0) - own.variance(probes)))
