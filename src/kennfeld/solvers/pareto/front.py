"""A Pareto front, and the points on it that are worth naming."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.core.notebook import html_table

MAX_EXACT_OBJECTIVES = 4
_MIN_BULGE = 0.01  # of the objectives' ranges; a front that bulges less has no knee


@dataclass(frozen=True, eq=False, repr=False)
class Front:
    """Feasible points of which none is better than another in every objective.

    Attributes:
        x: The variables, shape (points, variables), in order of the first objective.
        f: The objectives, shape (points, objectives).
        history: The objectives of each generation's feasible, non-dominated members.
        evaluations: How many points the function was given.

    Example:
        >>> f = np.array([[0.0, 4.0], [1.0, 1.0], [4.0, 0.0]])
        >>> front = Front(x=np.arange(3.0)[:, None], f=f, history=(f,), evaluations=3)
        >>> front.knee, front.pick([1, 0]), front.hypervolume([5, 5])
        (1, 0, 18.0)
    """

    x: Floats
    f: Floats
    history: tuple[Floats, ...]
    evaluations: int

    def __repr__(self) -> str:
        return f"<Front: {len(self.f)} points, {self.f.shape[1]} objectives>"

    def _repr_html_(self) -> str:
        header = [f"f[{column}]" for column in range(self.f.shape[1])]
        header += [f"x[{column}]" for column in range(self.x.shape[1])]
        return html_table(f"Front of {len(self.f)} points", header, np.hstack([self.f, self.x]).tolist())

    def hypervolume(self, reference: ArrayLike | None = None) -> float:
        """The volume that the front dominates, up to `reference`.

        The default lies beyond the front's worst values by a tenth of its extent.
        """
        return _hypervolume(self.f, self._reference(reference))

    def hypervolume_history(self, reference: ArrayLike | None = None) -> Floats:
        """The hypervolume of the first population and of each generation. It is flat once converged.

        Args:
            reference: The corner up to which every volume is measured, with a value for each objective.
                The default lies beyond the final front's worst values by a tenth of its extent.

        Example:
            >>> first = np.array([[3.0, 3.0]])
            >>> last = np.array([[1.0, 2.0]])
            >>> front = Front(x=np.zeros((1, 1)), f=last, history=(first, last), evaluations=2)
            >>> front.hypervolume_history([5, 5]).tolist()
            [4.0, 12.0]
        """
        corner = self._reference(reference)
        return np.array([_hypervolume(f, corner) for f in self.history])

    @property
    def knee(self) -> int:
        """The position of the point beyond which a little gain in one objective costs much in another."""
        return knee(self.f)

    def pick(self, weights: Sequence[float]) -> int:
        """The position of the compromise for these weights, one an objective."""
        return pick(self.f, weights)

    def _reference(self, reference: ArrayLike | None) -> Floats:
        if reference is None:
            spans = np.ptp(self.f, axis=0)
            return np.asarray(self.f.max(axis=0) + 0.1 * np.where(spans > 0, spans, 1))
        if np.shape(reference) != self.f.shape[1:]:
            raise InputError(
                f"the reference is {reference}", remedy=f"give {self.f.shape[1]} values, one an objective"
            )
        return np.asarray(reference, dtype=float)


def unit_range(f: Floats) -> Floats:
    """Each objective from 0 at its best to 1 at its worst."""
    spans = np.ptp(f, axis=0)
    return np.asarray((f - f.min(axis=0)) / np.where(spans > 0, spans, 1))


def knee(f: Floats) -> int:
    """The point that bulges most towards the ideal; on a straight or concave front, the balanced one."""
    sums = unit_range(f).sum(axis=1)
    sums_at_ends = sums[f.argmin(axis=0)]
    if sums.min() < sums_at_ends.min() - _MIN_BULGE:
        return int(sums.argmin())
    return pick(f, [1.0] * f.shape[1])


def pick(f: Floats, weights: Sequence[float]) -> int:
    """The point that minimises the largest weighted loss. A weighted sum would skip non-convex stretches."""
    if len(weights) != f.shape[1] or min(weights) < 0 or not 0 < sum(weights) < np.inf:
        raise InputError(
            f"the weights are {list(weights)}", remedy=f"give {f.shape[1]}, none negative and not all zero"
        )
    losses = unit_range(f)
    largest_loss = (losses * weights).max(axis=1) / sum(weights)
    tie_breaker = 1e-6 * losses.sum(axis=1)
    return int((largest_loss + tie_breaker).argmin())


def _hypervolume(f: Floats, reference: Floats) -> float:
    import moocore

    f = f[(f < reference).all(axis=1)]
    if not len(f):
        return 0.0
    if f.shape[1] > MAX_EXACT_OBJECTIVES:  # the exact volume's cost grows exponentially
        return float(moocore.hv_approx(f, ref=reference, nsamples=4096))
    return float(moocore.hypervolume(f, ref=reference))
