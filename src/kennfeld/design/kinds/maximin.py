"""Maximin spreading: push points apart while each factor keeps its values, as a Latin hypercube must.

Both methods lower the energy of Morris and Mitchell,

    E = sum over pairs (i, j) of d_ij ** -p,

which for a high power p is ruled by the minimum distance. All points are scaled to the unit box. `fixed`
points repel but do not move.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from kennfeld.core.arrays import Array, Floats, Integers
from kennfeld.core.progress import Progress

# Given the origins of trial pairs, shape (trials, 2, factors), the first pair that obeys the constraints.
FirstAllowed: TypeAlias = Callable[[Integers], int | None]

_BLOCK = 65_536  # distances at a time: they stay in the cache, and memory does not grow with the square
_MOMENTUM = 0.6
_TRIALS = 24  # swaps that are compared for one point
_ROWS_PER_SWEEP = 25
_CORRELATION_COST = 12.0
_TASK = "Spreading runs"


def nearest_distances(points: Floats, others: Floats | None = None) -> Floats:
    """From each point to the nearest of `others`; by default, to the nearest other point."""
    targets = points if others is None else others
    blocks = _squared_distances(points, targets, skip_self=others is None)
    nearest = np.concatenate([block.argmin(axis=1) for _, block in blocks])
    return np.asarray(np.linalg.norm(points - targets[nearest], axis=1))


def spread_by_repulsion(points: Floats, fixed: Floats, progress: Progress) -> Integers:
    """Move all points at once down the energy's gradient. Returns each point's rank in each factor.

    After each step the factors are decorrelated and drawn back towards their sets of values. One step
    costs as much as a few swaps and does the work of hundreds.
    """
    count, factors = points.shape
    sorted_values = (np.sort(points, axis=0) - 0.5).astype(np.float32)
    all_points = (np.vstack([points, fixed]) - 0.5).astype(np.float32)
    moving = all_points[:count]  # a view
    max_move = float(np.median(nearest_distances(all_points.astype(float)))) or 1.0
    steps = int(np.clip(1e9 / (count * len(all_points)), 12, 80))
    velocity = np.zeros_like(moving)
    snapped = np.empty_like(moving)
    for step in range(steps):
        done = step / steps
        # As the work goes on, the power rises, the steps shorten and the pull to the values grows.
        force = _repulsion(moving, all_points, squarings=3 if done < 0.5 else 4)
        step_size = 0.35 * (1 - done) + 0.02
        velocity = _MOMENTUM * velocity + force * step_size
        moving += np.clip(velocity, -max_move, max_move)
        moving -= _correlated_part(all_points, count) * min(0.3, 2 / factors)
        snapped[np.argsort(moving, axis=0), np.arange(factors)] = sorted_values
        moving += (snapped - moving) * (0.5 + 0.5 * done)
        progress(_TASK, step + 1, steps)
    return np.argsort(np.argsort(moving, axis=0, kind="stable"), axis=0)


def _repulsion(moving: Array, all_points: Array, squarings: int) -> Array:
    """The direction in which the energy falls, for each point: x_i - sum_j w_ij x_j / sum_j w_ij.

    The weight w_ij is the inverse squared distance, squared `squarings` times.
    """
    force = np.empty_like(moving)
    for rows, weights in _squared_distances(moving, all_points, skip_self=True):
        # Weights relative to the nearest neighbour stay within single precision.
        weights += 1e-5
        np.divide(weights.min(axis=1, keepdims=True), weights, out=weights)
        np.maximum(weights, 0.02, out=weights)  # smaller ones would end as slow subnormal numbers
        for _ in range(squarings):
            weights *= weights
        total = weights.sum(axis=1, keepdims=True)
        force[rows] = moving[rows] - weights @ all_points / total
    return force


def _correlated_part(all_points: Array, count: int) -> Array:
    """For the first `count` points, what straight lines through the other factors explain of each factor."""
    centred = all_points - all_points.mean(axis=0)
    covariance = centred.T @ centred
    slopes = covariance / (covariance.diagonal()[:, None] + 1e-9)
    np.fill_diagonal(slopes, 0)
    return centred[:count] @ slopes


def spread_by_swaps(
    points: Floats,
    fixed: Floats,
    *,
    sweeps: int,
    rng: np.random.Generator,
    first_allowed: FirstAllowed | None,
    progress: Progress,
) -> Integers:
    """Let crowded points swap one value with another point. Returns the row that each value came from.

    Args:
        first_allowed: None without constraints. Then correlation between factors is penalised too.
    """
    count, factors = points.shape
    if count < 2 or factors < 2:
        return _own_rows(count, factors)
    search = _SwapSearch(points, fixed, first_allowed)
    for sweep in range(sweeps):
        search.sweep(rng)
        progress(_TASK, sweep + 1, sweeps)
    return search.origin


class _SwapSearch:
    """Greedy swaps that lower log E + `_CORRELATION_COST` * (the sum of the squared correlations).

    Attributes:
        origin: For each point and factor, the row at which that value began.
    """

    def __init__(self, points: Floats, fixed: Floats, first_allowed: FirstAllowed | None) -> None:
        self._count, self._factors = points.shape
        self.origin = _own_rows(self._count, self._factors)
        self._first_allowed = first_allowed
        self._points = np.vstack([points, fixed])
        self._points -= self._points.mean(axis=0)
        # What a squared covariance costs. Swaps leave each factor's variance as it is.
        self._covariance_cost = np.zeros((self._factors, self._factors))
        if first_allowed is None:
            spread = np.linalg.norm(self._points, axis=0) + 1e-12
            self._covariance_cost = _CORRELATION_COST / np.outer(spread, spread) ** 2

    def sweep(self, rng: np.random.Generator) -> None:
        """Try to improve each of the most crowded points."""
        blocks = _squared_distances(self._points[: self._count], self._points, skip_self=True)
        crowding = np.concatenate([_energy(block) for _, block in blocks])
        self._total_energy = crowding.sum() / 2
        self._targets = _right_factor(self._points)
        self._covariance = self._points.T @ self._points
        most_crowded = np.resize(np.argsort(-crowding, kind="stable"), _ROWS_PER_SWEEP)
        for row in most_crowded:
            self._improve(int(row), rng)

    def _improve(self, row: int, rng: np.random.Generator) -> None:
        """Make the best allowed one of some random swaps of this point, if any is a gain."""
        columns = rng.integers(self._factors, size=_TRIALS)
        partners = _draw_partners(self._points[: self._count], row, columns, rng)
        pairs = np.column_stack([np.full(_TRIALS, row), partners])
        before = self._points[pairs]
        after = _swapped(before, columns)

        energy_change = self._energy_change(row, partners, before, after)
        shift = _covariance_shift(before, columns)
        # (c + shift)^2 - c^2, for each covariance c of the swapped factor.
        penalties = self._covariance_cost[columns] * shift * (2 * self._covariance[columns] + shift)
        change = energy_change / self._total_energy + penalties.sum(axis=1)
        gains = np.argsort(change, kind="stable")[: np.count_nonzero(change < -1e-9)]
        if not len(gains):
            return
        origins = _swapped(self.origin[pairs[gains]], columns[gains])
        chosen = self._first_allowed(origins) if self._first_allowed else 0
        if chosen is None:
            return

        best = gains[chosen]
        self.origin[pairs[best]] = origins[chosen]
        self._points[pairs[best]] = after[best]
        self._targets[:, pairs[best]] = _right_factor(after[best])
        self._covariance[columns[best]] += shift[best]
        self._covariance[:, columns[best]] += shift[best]

    def _energy_change(self, row: int, partners: Integers, before: Floats, after: Floats) -> Floats:
        """For each trial, from its pair of points `before` and `after`, shape (trials, 2, factors)."""
        pair_points = np.stack([before, after]).reshape(-1, self._factors)
        squared = (_left_factor(pair_points) @ self._targets).reshape(2, _TRIALS, 2, -1)
        # A swap leaves the distance within the pair as it was.
        squared[..., row] = np.inf
        squared[:, np.arange(_TRIALS), :, partners] = np.inf
        old, new = _energy(squared).sum(axis=2)
        return np.asarray(new - old)


def _own_rows(count: int, factors: int) -> Integers:
    return np.repeat(np.arange(count)[:, None], factors, axis=1)


def _draw_partners(points: Floats, row: int, columns: Integers, rng: np.random.Generator) -> Integers:
    """Another row for each trial, favouring those with a near value: small swaps succeed most often."""
    drawn = (row + rng.integers(1, len(points), size=(len(columns), 6))) % len(points)
    gaps = np.abs(points[drawn, columns[:, None]] - points[row, columns, None])
    gaps[gaps == 0] = np.inf
    gaps[::2, 0] = 0  # every other trial takes its first draw, near or not
    return np.asarray(drawn[np.arange(len(columns)), gaps.argmin(axis=1)])


def _swapped(pairs: Array, columns: Integers) -> Array:
    """Pairs of rows, shape (trials, 2, factors), each with the values in its column exchanged."""
    trials = np.arange(len(columns))
    swapped = pairs.copy()
    swapped[trials, :, columns] = pairs[trials, ::-1, columns]
    return swapped


def _covariance_shift(pairs: Floats, columns: Integers) -> Floats:
    """Swapping factor k of the points a and b changes its covariance with j by -(a_k - b_k)(a_j - b_j)."""
    trials = np.arange(len(columns))
    gaps = pairs[:, 0] - pairs[:, 1]
    shift: Floats = -gaps[trials, columns, None] * gaps
    shift[trials, columns] = 0
    return shift


def _energy(squared: Floats) -> Floats:
    """The sum of distance ** -32 along the last axis. Overwrites its argument."""
    squared += 1e-9
    np.reciprocal(squared, out=squared)
    for _ in range(3):
        squared *= squared
    return np.asarray(np.einsum("...i,...i", squared, squared))


def _squared_distances(points: Array, targets: Array, *, skip_self: bool) -> Iterator[tuple[slice, Array]]:
    """Squared distances for some rows at a time. With `skip_self`, `targets` begins with `points`."""
    left = _left_factor(points)
    right = _right_factor(targets)
    size = _BLOCK // len(targets) + 8
    for start in range(0, len(points), size):
        rows = slice(start, start + size)
        block = left[rows] @ right
        if skip_self:
            np.fill_diagonal(block[:, start : start + len(block)], np.inf)
        yield rows, block


def _left_factor(points: Array) -> Array:
    """Squared distances are one matrix product: |a - b|^2 = [a, |a|^2, 1] . [-2 b, 1, |b|^2]."""
    norms = np.einsum("ij,ij->i", points, points)[:, None]
    return np.concatenate([points, norms, np.ones_like(norms)], axis=1)


def _right_factor(points: Array) -> Array:
    norms = np.einsum("ij,ij->i", points, points)[None]
    return np.concatenate([-2 * points.T, np.ones_like(norms), norms])
