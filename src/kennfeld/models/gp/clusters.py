"""Clusters of neighbouring rows, which make a Gaussian process quicker to tune.

The correlation between clusters is left out of the matrix R. With c clusters, a step of the tuning then has
1/c of the matrix entries and 1/c^2 of the factorisation's work. Each cluster's own likelihood is exact, but
what shows only across clusters is lost, so the parameters are less precise. The posterior is always
conditioned on all rows together.
"""

import math

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.models.base.covariance import Covariance
from kennfeld.models.base.distances import squared_distances
from kennfeld.models.base.kernels import correlation
from kennfeld.solvers import cholesky


def split_into_clusters(
    positions: Floats, groups: Integers | None, rows: Integers, max_rows: int
) -> list[Integers]:
    """These `rows` in clusters of equal size. A cut between two clusters parts at most one group.

    Args:
        positions: Of all rows, in length scales.
        groups: A code for each of them.
    """
    if groups is not None:
        positions = _group_centres(positions, groups)
        rows = rows[np.argsort(groups[rows], kind="stable")]
    return _cut(positions, rows, count=math.ceil(len(rows) / max_rows))


def _group_centres(positions: Floats, groups: Integers) -> Floats:
    """Each row at the centre of its group."""
    sums = np.zeros((groups.max() + 1, positions.shape[1]))
    np.add.at(sums, groups, positions)
    return np.asarray(sums[groups] / np.bincount(groups)[groups, None])


def _cut(positions: Floats, rows: Integers, count: int) -> list[Integers]:
    """The rows in so many parts, by cutting again and again across the widest input."""
    if count == 1:
        return [rows]
    widest = positions[rows].var(axis=0).argmax()
    ordered = rows[np.argsort(positions[rows, widest], kind="stable")]
    lower_count = count // 2
    cut = len(rows) * lower_count // count
    lower = _cut(positions, ordered[:cut], lower_count)
    upper = _cut(positions, ordered[cut:], count - lower_count)
    return lower + upper


class Cluster:
    """One diagonal block of R.

    Attributes:
        matrix: In its lower triangle, with zeros above: the block's Cholesky factor, and later its inverse.
        values: Each kernel's correlations between the rows, and `slopes` their slopes.
        same_group: 1 for each pair of rows that share an offset; None without groups.
    """

    def __init__(self, rows: slice, groups: Integers | None) -> None:
        self.rows = rows
        self.lower_triangle = np.tri(rows.stop - rows.start)
        self.same_group = None if groups is None else (groups[rows, None] == groups[rows]).astype(float)

    def factor(self, covariance: Covariance, scaled: Floats, diagonal: Floats) -> bool:
        """From each kernel's scaled inputs and the diagonal of R. False if it is not positive definite."""
        self.values = []
        self.slopes = []
        for kernel, z in zip(covariance.kernels, scaled[:, self.rows], strict=True):
            values, slopes = correlation(kernel, squared_distances(z, z), with_slope=True)
            np.fill_diagonal(slopes, 0)  # they multiply a distance of zero, and would only add rounding
            self.values.append(values)
            self.slopes.append(slopes)
        matrix = self.values[0]
        for share, values in zip(covariance.shares[1:], self.values[1:], strict=True):
            matrix = matrix + share * values
        if self.same_group is not None:
            matrix = matrix + covariance.offset_share * self.same_group
        self.matrix = matrix * self.lower_triangle
        np.fill_diagonal(self.matrix, diagonal[self.rows])
        return cholesky.factor(self.matrix)

    def trace_with(self, symmetric: Floats) -> float:
        """The trace of the inverse times a matrix with ones on its diagonal."""
        return float(2 * np.vdot(self.matrix, symmetric) - self.matrix.trace())
