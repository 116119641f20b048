"""A wider sigma where a few new rows show that the engines differ more than they do elsewhere.

The joint model has one size of difference for the whole region, which the many rows that agree with the prior
keep small. Two or three rows in a corner cannot overrule them. The mean then follows those rows only in part,
and between and beyond them sigma is far too small. Such rows are found by their held-out errors.
They partly explain each other, so each is held out together with its nearest neighbours. Around it, the
variance that its error then shows to be lacking is added, out to the nearest row that was expected.
"""

from dataclasses import replace

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.outliers import OutlierInflated

# Of a held-out error, in standard deviations of the row's leave-one-out error.
_SUSPECT_SCORE = 1.5
_MIN_SCORE = 2.5
_NEIGHBOURS = 2


def with_local_differences(candidate: Candidate) -> Candidate:
    """The same fit, with more variance around the rows that it does not expect."""
    from scipy.spatial import KDTree

    x = candidate.sample.x
    squared_errors = _squared_errors(candidate)
    is_unexpected = squared_errors > _MIN_SCORE**2 * candidate.variance
    if not is_unexpected.any() or is_unexpected.all():
        return candidate
    distances = KDTree(x[~is_unexpected]).query(x[is_unexpected])[0]
    regressor = OutlierInflated(
        regressor=candidate.fit.regressor,
        points=x[is_unexpected],
        squared_radii=distances**2 + 1e-8,
        added_variances=(squared_errors - candidate.variance)[is_unexpected],
    )
    return replace(candidate, fit=replace(candidate.fit, regressor=regressor))


def _squared_errors(candidate: Candidate) -> Floats:
    """Of each row when it is held out. One that is suspect on its own is held out with its neighbours too."""
    from scipy.spatial import KDTree

    x = candidate.sample.x
    squared_errors = candidate.left_out**2
    if candidate.sample.groups or len(x) <= _NEIGHBOURS:  # a sweep is held out as a whole already
        return squared_errors
    tree = KDTree(x)
    for row in np.flatnonzero(squared_errors > _SUSPECT_SCORE**2 * candidate.variance):
        cluster = np.union1d(tree.query(x[row], k=_NEIGHBOURS + 1)[1], [row])
        error = candidate.fit.held_out(candidate.target, [cluster])[row]
        squared_errors[row] = max(squared_errors[row], error**2)
    return squared_errors
