"""The measured region as a function of the inputs, and the searches in it that optimisers and plots need.

The region need not be convex. It is described by its `excess`, which is positive outside. At given
values of the held inputs, such as an operating point, a search starts from an interior point and finds
the border by bisection.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.boundary import TOLERANCE, Boundary
from kennfeld.models.base.chunks import in_chunks
from kennfeld.models.base.response import Response
from kennfeld.models.region.evidence import Coverage, Evidence

# A run is taken to be completed where the chance of an abort is below 5%.
_ABORT_SIGMAS = 1.645
_ABORT_SIGMAS_PER_DISTANCE = 20  # roughly, so that this excess compares with those in coded inputs

_NEAREST_RUNS = 24
_SPREAD_SETTINGS = 48
_DEEP_ENOUGH = 0.1  # an interior point's excess is at most minus this, if any is
_BISECTIONS = 16
_STEP = 1e-4


@dataclass(frozen=True, eq=False)
class EvidenceRegion:
    """Where some responses were measured, by the evidence of the runs.

    A point is inside if it lies within the inputs' ranges and the plan's constraints, lies in no void,
    is unlikely to abort, and either lies near a run or leaves every response's model fairly sure.

    Attributes:
        box: All completed runs. It codes the inputs.
        coverages: Those of the responses.
        responses: Whose uncertainty counts; none before the fit.
    """

    box: Boundary
    evidence: Evidence
    coverages: tuple[Coverage, ...]
    responses: tuple[Response, ...] = ()

    @cached_property
    def low(self) -> Floats:
        """The least measured value of each input."""
        return np.asarray(np.max([self.box.low, *(coverage.low for coverage in self.coverages)], axis=0))

    @cached_property
    def high(self) -> Floats:
        """The greatest measured value of each input."""
        return np.asarray(np.min([self.box.high, *(coverage.high for coverage in self.coverages)], axis=0))

    @property
    def span(self) -> Floats:
        return self.box.span

    @property
    def points(self) -> Floats:
        return self.box.points

    def contains(self, x: Floats) -> Flags:
        """Which rows of `x` lie inside? A row with a missing value does not."""
        inside = self._within_ranges(x)
        inside[inside] = self._excess_of_runs(x[inside]) <= TOLERANCE
        inside[inside] = self._is_known(x[inside], TOLERANCE)
        return inside

    def admits(self, x: Floats, free: Flags) -> Flags:
        """For each row of `x`, do some values of the `free` inputs put it inside?"""
        return self.contains(self._interior(x, free))

    def nearest(self, x: Floats, free: Flags) -> Floats:
        """For each row of `x`, a point of the region near it that differs only in the `free` inputs.

        Where there is none, it is the nearest run.
        """
        found = np.where(free, np.clip(x, self.low, self.high), x)
        outside = np.flatnonzero(~self.contains(found))
        interior = self._interior(found[outside], free)
        admitted = self.contains(interior)
        found[outside[admitted]] = self._border(interior[admitted], found[outside[admitted]])
        lost = outside[~admitted]
        found[lost] = self.points[self._tree.query(self.box.code(x[lost]))[1]]
        return found

    def planes(self, x: Floats, free: Flags) -> tuple[Floats, Floats]:
        """For each row of `x` that lies outside, a plane `normal @ point <= offset` that cuts it off.

        It touches the border, holds for the row's own values of the held inputs, and keeps their
        interior point. So the planes at one operating point never contradict each other. A row that is
        inside, or that no values of the free inputs can bring inside, gets a zero normal.
        """
        normals = np.zeros_like(x)
        border = x.copy()
        clipped = np.where(free, np.clip(x, self.low, self.high), x)
        inside = self.contains(clipped)
        only_beyond_range = inside & ~self.contains(x)
        normals[only_beyond_range] = ((x - clipped) / self.span**2)[only_beyond_range]
        border[only_beyond_range] = clipped[only_beyond_range]

        rows = np.flatnonzero(~inside)
        interior = self._interior(x[rows], free)
        admitted = self.contains(interior)
        rows = rows[admitted]
        interior = interior[admitted]
        border[rows] = self._border(interior, clipped[rows])
        outwards = (clipped[rows] - interior) / self.span
        gradient = self._gradient(border[rows], free)
        lengths = np.linalg.norm(gradient, axis=1) * np.linalg.norm(outwards, axis=1)
        separates = np.sum(gradient * outwards, axis=1) > 0.05 * lengths
        normals[rows] = np.where(separates[:, None], gradient, outwards) / self.span
        return normals, np.sum(normals * border, axis=1)

    def _within_ranges(self, x: Floats) -> Flags:
        slack = TOLERANCE * self.span
        within = [(x >= c.low - slack) & (x <= c.high + slack) for c in self.coverages]
        return np.asarray(np.all(within, axis=(0, 2)))

    def _excess(self, x: Floats) -> Floats:
        """About the distance to the border, in coded inputs. The ranges are not part of it.

        It is the larger of `_excess_of_runs` and an excess of uncertainty, which is positive where no run
        is near and a model is unsure. Sigma is costly, so it is computed only where it can decide.
        """
        of_runs = self._excess_of_runs(x)
        of_uncertainty = self._beyond_spacing(x)
        far = of_uncertainty > np.maximum(of_runs, -_DEEP_ENOUGH)
        if far.any():
            of_sigma = np.max([self._sigma_excess(response, x[far]) for response in self.responses], axis=0)
            of_uncertainty[far] = np.minimum(of_uncertainty[far], of_sigma)
        return np.asarray(np.maximum(of_runs, of_uncertainty))

    def _excess_of_runs(self, x: Floats) -> Floats:
        """The excess by the plan's constraints, the voids and the aborted runs."""
        return in_chunks(self._excess_of_runs_in_chunk, x)

    def _excess_of_runs_in_chunk(self, x: Floats) -> Floats:
        coded = self.box.code(x)
        aborts = self.evidence.aborts
        parts = [np.full(len(x), -1.0)]
        parts += [constraint.beyond(x) for constraint in self.evidence.constraints]
        parts += [voids.depth(coded) for coverage in self.coverages for voids in coverage.voids]
        if aborts is not None:
            sigmas = aborts.mean(coded) / np.sqrt(aborts.variance(coded))
            parts.append((sigmas + _ABORT_SIGMAS) / _ABORT_SIGMAS_PER_DISTANCE)
        return np.asarray(np.max(parts, axis=0))

    def _is_known(self, x: Floats, tolerance: float) -> Flags:
        """Is a run near each row, or else every model fairly sure there?"""
        is_far = self._beyond_spacing(x) > tolerance
        is_known = np.ones(len(x), dtype=bool)
        for response in self.responses:
            rows = np.flatnonzero(is_far & is_known)
            if len(rows):
                is_known[rows] = self._sigma_excess(response, x[rows]) <= tolerance
        return is_known

    def _beyond_spacing(self, x: Floats) -> Floats:
        """The distance to the nearest run, less the usual one. Before the fit, no row counts as far."""
        if not self.responses:
            return np.full(len(x), -1.0)
        spacing = max(coverage.spacing for coverage in self.coverages)
        return np.asarray(self._tree.query(self.box.code(x))[0] - spacing)

    def _sigma_excess(self, response: Response, x: Floats) -> Floats:
        """Positive where sigma is more than twice the trusted one."""
        return np.asarray(in_chunks(response.sigma, self.box.code(x)) / response.trusted_sigma / 2 - 1)

    def _interior(self, x: Floats, free: Flags) -> Floats:
        """For the held values of each row, a point well inside, or else the one that comes closest."""
        held, members = np.unique(np.where(free, 0, x), axis=0, return_inverse=True)
        if not len(held) or not free.any():
            return x.copy()
        settings = self._nearby_settings(held, free)
        best = np.where(free, settings[:, :4].mean(axis=1), held)
        possible = np.flatnonzero(self._within_ranges(best))
        shallow = possible[self._excess(best[possible]) > -_DEEP_ENOUGH]
        shares = np.random.default_rng(0).random((_SPREAD_SETTINGS, len(free)))
        spread = self.low + (self.high - self.low) * shares
        for rows in np.array_split(shallow, 1 + len(shallow) // 100):
            trials = np.concatenate(
                [best[rows, None], settings[rows], np.broadcast_to(spread, (len(rows), *spread.shape))],
                axis=1,
            )
            trials = np.where(free, trials, held[rows, None])
            excess = self._excess(trials.reshape(-1, len(free))).reshape(trials.shape[:2])
            # Of the trials that are deep enough the first is taken, which is nearest to the runs.
            best[rows] = trials[np.arange(len(rows)), np.maximum(excess, -_DEEP_ENOUGH).argmin(axis=1)]
        return best[members]

    def _nearby_settings(self, held: Floats, free: Flags) -> Floats:
        """The runs nearest to each row in the held inputs, moved along their trend to that row's values."""
        from scipy.spatial import KDTree

        coded = self.box.code(self.points)
        count = min(_NEAREST_RUNS, len(self.points))
        wanted = np.nan_to_num(self.box.code(held))[:, ~free]
        if free.all():
            runs = self.points[np.argsort(np.linalg.norm(coded - coded.mean(axis=0), axis=1))[:count]]
            return np.tile(runs, (len(held), 1, 1))
        nearest = KDTree(coded[:, ~free]).query(wanted, k=np.arange(1, count + 1))[1]
        centred = coded - coded.mean(axis=0)
        slopes = np.linalg.lstsq(centred[:, ~free], centred, rcond=1e-6)[0]
        moved = coded[nearest] + (wanted[:, None] - coded[nearest][..., ~free]) @ slopes
        return np.asarray(np.clip(self.box.decode(moved), self.low, self.high))

    def _border(self, inside: Floats, outside: Floats) -> Floats:
        """A last point inside on each line between the two.

        The runs alone mostly set the border. Only where the models are unsure there is it sought again.
        """

        def is_within_runs(x: Floats) -> Flags:
            return self._excess_of_runs(x) <= 0

        def is_inside(x: Floats) -> Flags:
            found = is_within_runs(x)
            found[found] = self._is_known(x[found], 0.0)
            return found

        border = _bisect(is_within_runs, inside, outside)
        unsure = ~self._is_known(border, 0.0)
        border[unsure] = _bisect(is_inside, inside[unsure], outside[unsure])
        return border

    def _gradient(self, x: Floats, free: Flags) -> Floats:
        """Of the excess by the free inputs, each as a share of its range."""
        steps = np.diag(_STEP * self.span)[free]
        probes = x[:, None, None] + np.array([steps, -steps])
        excess = self._excess(probes.reshape(-1, len(free))).reshape(probes.shape[:3])
        gradient = np.zeros_like(x)
        gradient[:, free] = (excess[:, 0] - excess[:, 1]) / (2 * _STEP)
        return gradient

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.box.code(self.points))


def _bisect(is_inside: Callable[[Floats], Flags], inside: Floats, outside: Floats) -> Floats:
    """On each line from a row of `inside` to one of `outside`, a point just inside the border."""
    if not len(inside):
        return inside
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        keeps_inside = is_inside(middle)[:, None]
        inside = np.where(keeps_inside, middle, inside)
        outside = np.where(keeps_inside, outside, middle)
    return inside


MeasuredRegion = Boundary | EvidenceRegion
