"""A global search in each cell, from which the local solver starts."""

from dataclasses import dataclass, replace

import numpy as np

from kennfeld.calibrate.problem import Problem
from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError

_FINALISTS = 8  # sigma is dear, so only these are judged at the full confidence
_VIOLATION_WEIGHT = 1e3


@dataclass(frozen=True, eq=False)
class Start:
    """Map values to start from, each of shape (cells, controls).

    Attributes:
        best: Each cell's best candidate.
        consensus: The candidate that is best over each cell's neighbourhood. Where two optima nearly
            tie, `best` flips between them, and a smooth map could not be reached from there.
        extremes: Of the candidates that nearly meet the limits, those with the least and the greatest value
            of each control. Where a limit can be met on either side of a peak, each keeps to one side.
        scale: How much the controls typically change the objective within a cell.
    """

    best: Floats
    consensus: Floats
    extremes: list[Floats]
    scale: float


def search(problem: Problem) -> Start:
    """Try settings spread over each supported cell's slice of the hull."""
    from scipy.ndimage import distance_transform_edt, gaussian_filter

    grid, supported = problem.grid, problem.region.supported
    outline, controls = problem.region.outline[supported], len(grid.controls)
    count = min(32 * 2**controls, 512)
    # Mixtures of the outline's points are inside the hull; a low concentration spreads them to its rim.
    shares = np.random.default_rng(0).dirichlet(
        np.full(outline.shape[1], 0.7 if controls == 1 else 0.15), count
    )
    candidates = shares @ outline
    points = grid.cell_points[supported]

    def violation(settings: Floats, confident: bool) -> Floats:
        x = grid.inputs(points.repeat(settings.shape[1]), settings.reshape(-1, controls))
        total = np.zeros(len(x))
        for constraint in problem.constraints:
            excess = constraint.excess if confident else replace(constraint.excess, z=None)
            total += np.maximum(excess.evaluate(x) / constraint.scale, 0)
        return _VIOLATION_WEIGHT * np.minimum(total, 1e6).reshape(settings.shape[:2])

    x = grid.inputs(points.repeat(count), candidates.reshape(-1, controls))
    objective = problem.objective.evaluate(x).reshape(-1, count)
    defined = np.isfinite(objective)
    if not defined.any(axis=1).all():
        place = grid.place(points[defined.any(axis=1).argmin()])
        raise InputError(
            f'"{problem.objective.expression.text}" has no value at {place}; '
            "look for a division by zero, or a root or logarithm of a negative number"
        )
    low, high = np.nanpercentile(np.where(defined, objective, np.nan), [16, 84], axis=1)
    scale = float(np.mean(high - low)) / 2
    scale = scale if scale > 1e-9 * np.mean(abs(high)) else float(np.mean(abs(high))) or 1.0
    regret = np.minimum((objective - objective.min(axis=1, keepdims=True)) / scale, 1e12)
    missed = violation(candidates, confident=False)
    merit = regret + missed
    tolerable = np.where(missed <= missed.min(axis=1, keepdims=True) + 0.03 * _VIOLATION_WEIGHT, 0, np.inf)[
        ..., None
    ]
    ends = np.hstack([(tolerable + sign * candidates).argmin(axis=1) for sign in (1, -1)])

    each = np.arange(len(points))[:, None]
    finalists = np.argsort(merit, axis=1, kind="stable")[:, :_FINALISTS]
    final = regret[each, finalists] + violation(candidates[each, finalists], confident=True)
    best = candidates[each[:, 0], finalists[each[:, 0], final.argmin(axis=1)]]

    pooled = np.zeros((grid.cells, count))
    pooled[supported] = np.minimum(merit - merit.min(axis=1, keepdims=True), 10)
    pooled = gaussian_filter(pooled.reshape(*grid.shape, count), 2.0, axes=tuple(range(len(grid.shape))))
    consensus = candidates[each[:, 0], pooled.reshape(-1, count)[supported].argmin(axis=1)]

    nearest = distance_transform_edt(
        ~supported.reshape(grid.shape), return_distances=False, return_indices=True
    )
    donor = (np.cumsum(supported) - 1)[np.ravel_multi_index(tuple(nearest), grid.shape).ravel()]
    return Start(best[donor], consensus[donor], [candidates[each[:, 0], end][donor] for end in ends.T], scale)
