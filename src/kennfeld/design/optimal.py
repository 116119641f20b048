"""D-optimal designs: the runs that pin down a polynomial's coefficients best, by maximising det(X'X)."""

import math
from itertools import combinations_with_replacement

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.errors import InputError
from kennfeld.core.progress import Progress
from kennfeld.design.region import Region

_MOST_TERMS = 500
_MOST_PASSES = 25
_GRID = 13  # holds the halves, thirds and quarters of a range
_JUMPS = 24
_RIDGE = 1e-9  # lets a start that cannot yet fit the model improve


def d_optimal(
    region: Region,
    runs: int,
    degree: int,
    existing: Floats,
    pool: Floats,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Floats, float]:
    """The best of several searches from random runs of `pool`, and its D-efficiency with `existing`.

    The efficiency is det(X'X / runs) ** (1 / terms), with each factor's range as -1 to 1.
    """
    terms = _terms(region, degree)
    known = _model_matrix(region, terms, existing)
    needed = len(terms) - (np.linalg.matrix_rank(known) if len(known) else 0)
    if runs < needed:
        raise InputError(
            f"runs = {runs} cannot fit the {len(terms)} terms of a polynomial of degree {degree}; "
            f"use at least {needed} runs or a lower degree"
        )
    starts, results = int(np.clip(4000 // (runs * len(terms)), 2, 8)), []
    for start in range(starts):
        points = _exchange(region, terms, pool[rng.integers(len(pool), size=runs)], known, pool, rng)
        matrix = np.vstack([known, _model_matrix(region, terms, points)])
        singular = np.linalg.svd(matrix / math.sqrt(len(matrix)), compute_uv=False)
        if singular[-1] > 1e-9 * singular[0]:
            results.append((points, float(np.exp(2 * np.log(singular).mean()))))
        progress("Exchanging runs", start + 1, starts)
    if not results:
        raise InputError(
            f"the allowed points cannot tell the terms of a polynomial of degree {degree} apart; "
            "lower the degree, loosen the constraints or allow more levels"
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
    if len(terms) > _MOST_TERMS:
        raise InputError(f'degree {degree} has {len(terms)} terms; lower it, or use "latin_hypercube"')
    return np.array(terms)


def _model_matrix(region: Region, terms: Integers, points: Floats) -> Floats:
    coded = np.vstack([np.ones(len(points)), 2 * region.scaled(points).T - 1])
    return np.asarray(coded[terms.T].prod(axis=0).T)


def _exchange(
    region: Region, terms: Integers, points: Floats, known: Floats, pool: Floats, rng: np.random.Generator
) -> Floats:
    """Replace each run in turn by the allowed move that raises the determinant most (Fedorov's formula).

    A move sets one factor to a grid value, jumps to a point of the pool, or goes part of the way
    towards or away from one, which is how runs reach a slanted constraint.
    """
    grids = [
        factor.choices or np.unique(factor.between(np.linspace(0, 1, _GRID)))
        for factor in region.factors.values()
    ]
    moved = np.repeat(np.arange(len(grids)), [len(grid) for grid in grids])
    is_moved, values = moved[:, None] == np.arange(len(grids)), np.concatenate(grids)[:, None]
    for _ in range(_MOST_PASSES):
        matrix = np.vstack([_model_matrix(region, terms, points), known])
        information = matrix.T @ matrix + _RIDGE * np.eye(len(terms))
        inverse, gain = np.linalg.inv(information), 0.0
        jumps = pool[rng.integers(len(pool), size=(len(points), _JUMPS))]
        if not region.is_box:
            reach = rng.normal(size=jumps.shape[:2]) * 10 ** rng.uniform(-2, 0, jumps.shape[:2])
            steps = points[:, None] + reach[..., None] * (jumps - points[:, None])
            steps = region.nearest(steps.reshape(-1, len(grids))).reshape(jumps.shape)
            jumps = np.hstack([jumps, steps])
        for run, old in enumerate(matrix[: len(points)]):
            trials = np.vstack([np.where(is_moved, values, points[run]), jumps[run]])
            new = _model_matrix(region, terms, trials)
            weighted = new @ inverse
            ratio = (1 + (weighted * new).sum(axis=1)) * (1 - old @ inverse @ old) + (weighted @ old) ** 2
            better = np.argsort(-ratio, kind="stable")[: np.count_nonzero(ratio > 1 + 1e-6)]
            if (chosen := region.first_allowed(trials[better, None])) is not None:
                best = better[chosen]
                points[run], gain = trials[best], gain + math.log(ratio[best])
                information += np.outer(new[best], new[best]) - np.outer(old, old)
                inverse = np.linalg.inv(information)
        if gain < 5e-4 * len(terms):
            break
    return points
