"""D-optimal designs: the runs that determine a polynomial's coefficients best, by maximising det(X'X).

X has a row of the polynomial's terms for each run. With d(a, b) = a' inverse(X'X) b, Fedorov's formula says
by what factor the determinant grows if the row `old` is exchanged for the row `new`:

    (1 + d(new, new)) (1 - d(old, old)) + d(new, old)^2
"""

import logging
import math
from itertools import combinations_with_replacement

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.errors import InputError
from kennfeld.core.progress import Progress
from kennfeld.design.region import Region

logger = logging.getLogger(__name__)

MAX_TERMS = 500
MAX_PASSES = 25
_GRID_VALUES = 13  # holds the halves, thirds and quarters of a range
_JUMPS = 24
_RIDGE = 1e-9  # lets a start that cannot yet fit the model improve
_MIN_GAIN_PER_TERM = 5e-4  # of log det(X'X) in one pass


def d_optimal(
    region: Region,
    runs: int,
    degree: int,
    existing: Floats,
    sample: Floats,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Floats, float]:
    """The best of several searches from random runs of `sample`, and its D-efficiency with `existing`.

    The efficiency is det(X'X / runs) ** (1 / terms), with each factor's range as -1 to 1.
    """
    terms = _terms(region, degree)
    existing_rows = _model_matrix(region, terms, existing)
    needed = len(terms)
    if len(existing_rows):
        needed -= int(np.linalg.matrix_rank(existing_rows))
    if runs < needed:
        raise InputError(
            f"runs = {runs} cannot fit the {len(terms)} terms of a polynomial of degree {degree}",
            remedy=f"use at least {needed} runs or a lower degree",
            value=runs,
        )
    searches = int(np.clip(4000 // (runs * len(terms)), 2, 8))
    results = []
    for search in range(searches):
        start = sample[rng.integers(len(sample), size=runs)]
        points = _exchange(region, terms, start, existing_rows, sample, rng)
        efficiency = _efficiency(np.vstack([existing_rows, _model_matrix(region, terms, points)]))
        logger.info("Exchange search %d of %d: D-efficiency %.4g", search + 1, searches, efficiency)
        if efficiency > 0:
            results.append((points, efficiency))
        progress("Exchanging runs", search + 1, searches)
    if not results:
        raise InputError(
            f"the allowed points cannot tell the terms of a polynomial of degree {degree} apart",
            remedy="lower the degree, loosen the constraints or allow more levels",
        )
    return max(results, key=lambda result: result[1])


def _terms(region: Region, degree: int) -> Integers:
    """Each term as `degree` factor numbers, where 0 stands for the constant 1.

    A factor with n values supports powers below n only.
    """
    counts = [math.inf, *(factor.count for factor in region.factors.values())]
    terms = [
        term
        for term in combinations_with_replacement(range(len(counts)), degree)
        if all(term.count(factor) < counts[factor] for factor in term)
    ]
    if len(terms) > MAX_TERMS:
        raise InputError(
            f"degree {degree} has {len(terms)} terms", remedy='lower it, or use "latin_hypercube"'
        )
    return np.array(terms)


def _model_matrix(region: Region, terms: Integers, points: Floats) -> Floats:
    coded = np.vstack([np.ones(len(points)), 2 * region.scaled(points).T - 1])
    return np.asarray(coded[terms.T].prod(axis=0).T)


def _efficiency(matrix: Floats) -> float:
    """The geometric mean of the eigenvalues of X'X / runs; 0 if X is singular."""
    singular_values = np.linalg.svd(matrix / math.sqrt(len(matrix)), compute_uv=False)
    if singular_values[-1] > 1e-9 * singular_values[0]:
        return float(np.exp(2 * np.log(singular_values).mean()))
    return 0.0


def _exchange(
    region: Region,
    terms: Integers,
    points: Floats,
    existing_rows: Floats,
    sample: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Replace each run in turn by the allowed move that raises the determinant most.

    A move sets one factor to a grid value, or is one of `_jumps`.
    """
    grids = [
        factor.choices or np.unique(factor.between(np.linspace(0, 1, _GRID_VALUES)))
        for factor in region.factors.values()
    ]
    grid_values = np.concatenate(grids)[:, None]
    factor_of_value = np.repeat(np.arange(len(grids)), [len(grid) for grid in grids])
    is_moved = factor_of_value[:, None] == np.arange(len(grids))
    for _ in range(MAX_PASSES):
        matrix = np.vstack([_model_matrix(region, terms, points), existing_rows])
        information = matrix.T @ matrix + _RIDGE * np.eye(len(terms))
        inverse = np.linalg.inv(information)
        jumps = _jumps(region, points, sample, rng)
        gain = 0.0
        for run, old in enumerate(matrix[: len(points)]):
            trials = np.vstack([np.where(is_moved, grid_values, points[run]), jumps[run]])
            new = _model_matrix(region, terms, trials)
            weighted = new @ inverse
            ratio = (1 + (weighted * new).sum(axis=1)) * (1 - old @ inverse @ old) + (weighted @ old) ** 2
            better = np.argsort(-ratio, kind="stable")[: np.count_nonzero(ratio > 1 + 1e-6)]
            chosen = region.first_allowed(trials[better, None])
            if chosen is None:
                continue
            best = better[chosen]
            points[run] = trials[best]
            gain += math.log(ratio[best])
            information += np.outer(new[best], new[best]) - np.outer(old, old)
            inverse = np.linalg.inv(information)
        if gain < _MIN_GAIN_PER_TERM * len(terms):
            break
    return points


def _jumps(region: Region, points: Floats, sample: Floats, rng: np.random.Generator) -> Floats:
    """Random places for each run, shape (runs, places, factors).

    They are points of the sample. With constraints, they also go part of the way towards or away from
    those, which is how runs reach a slanted constraint.
    """
    jumps: Floats = sample[rng.integers(len(sample), size=(len(points), _JUMPS))]
    if region.is_box:
        return jumps
    shape = jumps.shape[:2]
    reach = rng.normal(size=shape) * 10 ** rng.uniform(-2, 0, shape)
    steps = points[:, None] + reach[..., None] * (jumps - points[:, None])
    settable = region.nearest(steps.reshape(-1, points.shape[1])).reshape(jumps.shape)
    return np.hstack([jumps, settable])
