"""The convex hull of some points, and the box around them.

The hull is kept as its points. The nearest point of the hull to any other is a small non-negative
least-squares problem in any number of dimensions, whereas the count of facets explodes beyond six.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.stored import stored

TOLERANCE = 1e-6  # as a share of each input's measured range
MAX_FACET_DIMENSIONS = 6
MIN_POINTS_FOR_FACETS = 300  # for fewer, finding the facets costs more than it saves
_CORNERS_PER_ROUND = 24  # that join a projection's active set
_ZERO_RESIDUAL = 1e-11
_PRODUCTS_PER_BLOCK = 200_000  # of points with facets
_HELD_WEIGHT = 1e3  # of an input that is to stay as it is


@stored("boundary")
@dataclass(frozen=True, eq=False)
class Boundary:
    """The convex hull of `points`, shape (rows, inputs). Constant and collinear inputs are allowed."""

    points: Floats

    @cached_property
    def low(self) -> Floats:
        """The minimum measured value of each input."""
        return np.asarray(self.points.min(axis=0))

    @cached_property
    def high(self) -> Floats:
        """The maximum measured value of each input."""
        return np.asarray(self.points.max(axis=0))

    @cached_property
    def span(self) -> Floats:
        """Each input's range; for a constant input, its size, so that dividing by it is safe."""
        size = np.where(self.low == 0, 1, abs(self.low))
        return np.where(self.high > self.low, self.high - self.low, size)

    def code(self, x: Floats) -> Floats:
        """`x` with each input's measured range mapped to [-1, 1]."""
        return (2 * x - (self.low + self.high)) / self.span

    def decode(self, coded: Floats) -> Floats:
        """The reverse of `code`."""
        return (coded * self.span + self.low + self.high) / 2

    def contains(self, x: Floats) -> Flags:
        """Which rows of `x` lie inside or on the hull? A row with a missing value does not."""
        if not len(self.points):
            return np.zeros(len(x), dtype=bool)
        scaled = (x - self.low) / self.span
        inside = np.all((scaled >= -TOLERANCE) & (scaled <= self._corners.max(axis=0) + TOLERANCE), axis=1)
        rows = np.flatnonzero(inside)
        is_polygon = len(self.low) == 2  # whose sides are quickly found
        is_worth_facets = is_polygon or len(rows) > MIN_POINTS_FOR_FACETS
        if is_worth_facets and self._facets is not None:
            normals, offsets = self._facets
            for part in np.array_split(rows, 1 + len(rows) * len(offsets) // _PRODUCTS_PER_BLOCK):
                inside[part] = np.all(scaled[part] @ normals.T <= offsets + TOLERANCE, axis=1)
        else:
            gaps = self._project(scaled[rows], np.ones(len(self.low))) - scaled[rows]
            inside[rows] = np.linalg.norm(gaps, axis=1) <= TOLERANCE
        return np.asarray(inside)

    def nearest(self, x: Floats, free: Flags) -> Floats:
        """For each row of `x`, the nearest point of the hull that differs only in the `free` inputs."""
        weights = np.where(free, 1.0, _HELD_WEIGHT)
        return self._project((x - self.low) / self.span, weights) * self.span + self.low

    def admits(self, x: Floats, free: Flags) -> Flags:
        """For each row of `x`, do some values of the `free` inputs put it inside?"""
        if free.all():
            return np.ones(len(x), dtype=bool)
        return Boundary(self.points[:, ~free]).contains(x[:, ~free])

    def planes(self, x: Floats, free: Flags) -> tuple[Floats, Floats]:
        """For each row of `x` outside the hull, a plane `normal @ point <= offset` that cuts it off.

        Every measured point obeys every plane. A row that is inside gets a zero normal.
        """
        gaps = (x - self.nearest(x, free)) / self.span
        normals = gaps * np.where(free, 1.0, _HELD_WEIGHT) ** 2 / self.span
        normals[np.linalg.norm(gaps[:, free], axis=1) <= TOLERANCE / 10] = 0
        corners = self._corners * self.span + self.low
        offsets = (normals @ corners.T).max(axis=1)
        return normals, offsets

    def _project(self, scaled: Floats, weights: Floats) -> Floats:
        """The nearest point of the hull to each row, by a distance with these weights for the inputs."""
        corners = self._corners
        weighted_corners = (corners * weights).T
        projected = np.empty_like(scaled)
        for row, point in enumerate(scaled * weights):
            used, shares = _nearest_combination(weighted_corners, point)
            projected[row] = shares @ corners[used] / shares.sum()
        return projected

    @cached_property
    def _corners(self) -> Floats:
        """The distinct points, scaled to the unit box."""
        return np.unique((self.points - self.low) / self.span, axis=0)

    @cached_property
    def _facets(self) -> tuple[Floats, Floats] | None:
        """Normals and offsets in the unit box, or None where there would be too many."""
        from scipy.spatial import ConvexHull, QhullError

        if not 2 <= len(self.low) <= MAX_FACET_DIMENSIONS:
            return None
        try:
            equations = np.unique(ConvexHull(self._corners).equations, axis=0)
        except QhullError:  # a flat hull has no facets, and projection handles it
            return None
        return equations[:, :-1], -equations[:, -1]


def _nearest_combination(corners: Floats, point: Floats) -> tuple[Integers, Floats]:
    """The corners (columns of `corners`) whose weighted mean is nearest to the point, and their weights.

    With the point moved to the origin, minimise |sum_i s_i (c_i - point)|^2 + (sum_i s_i - 1)^2 over s >= 0.
    The first part only scales with s, so s / sum(s) is the nearest convex combination.

    Few corners matter. The search starts with some, and those that would lower the residual join them.
    """
    from scipy.optimize import nnls

    inputs, count = corners.shape
    target = np.zeros(inputs + 1)
    target[-1] = 1.0
    used = np.arange(0, count, 1 + count // (2 * _CORNERS_PER_ROUND))
    while True:
        matrix = np.vstack([corners[:, used] - point[:, None], np.ones(len(used))])
        shares, _ = nnls(matrix, target, maxiter=50 * len(target) + 3 * len(used))
        residual = (target - matrix @ shares)[:-1]
        gains = residual @ corners
        better = np.flatnonzero(gains > gains[used].max())
        if not len(better) or residual @ residual < _ZERO_RESIDUAL**2:
            return used, shares
        if len(better) > _CORNERS_PER_ROUND:
            best = np.argpartition(-gains[better], _CORNERS_PER_ROUND)[:_CORNERS_PER_ROUND]
            better = better[best]
        used = np.r_[used, better]
