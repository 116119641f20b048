"""Push points apart while each factor keeps its set of values, as a Latin hypercube must.

Both stages lower the energy, the sum over pairs of distance ** -power, which for a high power is ruled
by the least distance. All points are scaled to the unit box. `fixed` points repel but do not move.
"""

from collections.abc import Callable, Iterator

import numpy as np

from kennfeld.core.arrays import Array, Floats, Integers
from kennfeld.core.progress import Progress

_BLOCK = 65_536  # distances at a time: they stay in the cache, and memory does not grow with the square
_PARTNERS = 24
_ROWS_A_SWEEP = 25
_CORRELATION_COST = 12.0
_TASK = "Spreading runs"


def nearest_distances(points: Floats, others: Floats | None = None) -> Floats:
    """From each point to the nearest of `others`; by default, to the nearest other point."""
    targets = points if others is None else others
    blocks = _blocks(points, targets, skip_self=others is None)
    nearest = np.concatenate([block.argmin(axis=1) for _, block in blocks])
    return np.asarray(np.linalg.norm(points - targets[nearest], axis=1))


def repel(points: Floats, fixed: Floats, progress: Progress) -> Integers:
    """Move all points at once down the energy's slope. Returns each point's rank in each factor.

    After each step the factors are decorrelated and drawn back towards their sets of values. One step
    costs as much as a few swaps and does the work of hundreds.
    """
    count, factors = points.shape
    values = (np.sort(points, axis=0) - 0.5).astype(np.float32)
    everything = (np.vstack([points, fixed]) - 0.5).astype(np.float32)
    moving, columns = everything[:count], np.arange(factors)
    spacing = float(np.median(nearest_distances(everything.astype(float)))) or 1.0
    steps = int(np.clip(1e9 / (count * len(everything)), 12, 80))
    force, velocity, placed = np.empty_like(moving), np.zeros_like(moving), np.empty_like(moving)
    for step in range(steps):
        done = step / steps
        for rows, weight in _blocks(moving, everything, skip_self=True):
            # Weights relative to the nearest neighbour stay within single precision.
            weight += 1e-5
            np.divide(weight.min(axis=1, keepdims=True), weight, out=weight)
            np.maximum(weight, 0.02, out=weight)  # smaller ones would end as slow subnormal numbers
            for _ in range(3 if done < 0.5 else 4):
                weight *= weight
            total = weight.sum(axis=1, keepdims=True)
            force[rows] = moving[rows] - weight @ everything / total
        velocity = 0.6 * velocity + force * (0.35 * (1 - done) + 0.02)
        moving += np.clip(velocity, -spacing, spacing)
        centred = everything - everything.mean(axis=0)
        covariance = centred.T @ centred
        slopes = covariance / (covariance.diagonal()[:, None] + 1e-9)
        np.fill_diagonal(slopes, 0)
        moving -= centred[:count] @ slopes * min(0.3, 2 / factors)
        placed[np.argsort(moving, axis=0), columns] = values
        moving += (placed - moving) * (0.5 + 0.5 * done)
        progress(_TASK, step + 1, steps)
    return np.argsort(np.argsort(moving, axis=0, kind="stable"), axis=0)


def swap(
    points: Floats,
    fixed: Floats,
    *,
    sweeps: int,
    rng: np.random.Generator,
    first_allowed: Callable[[Integers], int | None] | None,
    progress: Progress,
) -> Integers:
    """Let crowded points swap one value with another point. Returns the row that each value came from.

    Args:
        first_allowed: Given the origins of trial pairs, shape (trials, 2, factors), the first pair that
            obeys the constraints. Without constraints, correlation between factors is penalised too.
    """
    count, factors = points.shape
    origin = np.repeat(np.arange(count)[:, None], factors, axis=1)
    if count < 2 or factors < 2:
        return origin
    everything = np.vstack([points, fixed])
    everything -= everything.mean(axis=0)
    spread = np.linalg.norm(everything, axis=0) + 1e-12
    cost = _CORRELATION_COST / np.outer(spread, spread) ** 2 * (first_allowed is None)
    trials = np.arange(_PARTNERS)
    for sweep in range(sweeps):
        crowding = np.concatenate(
            [_energy(block) for _, block in _blocks(everything[:count], everything, skip_self=True)]
        )
        total, targets = crowding.sum() / 2, _lifted_partner(everything)
        covariance = everything.T @ everything
        for row in np.resize(np.argsort(-crowding, kind="stable"), _ROWS_A_SWEEP):
            column = rng.integers(factors, size=_PARTNERS)
            partner = _partners(everything[:count], int(row), column, rng)
            pairs = np.column_stack([np.full(_PARTNERS, row), partner])
            before = everything[pairs]
            after = _swapped(before, column)
            distances = (_lifted(np.stack([before, after]).reshape(-1, factors)) @ targets).reshape(
                2, _PARTNERS, 2, -1
            )
            # A swap leaves the distance within the pair as it was.
            distances[..., row] = distances[:, trials, :, partner] = np.inf
            old, new = _energy(distances).sum(axis=2)
            gap = before[:, 0] - before[:, 1]
            shift = -gap[trials, column, None] * gap
            shift[trials, column] = 0
            change = (new - old) / total + (cost[column] * shift * (2 * covariance[column] + shift)).sum(1)
            better = np.argsort(change, kind="stable")[: np.count_nonzero(change < -1e-9)]
            if not len(better):
                continue
            origins = _swapped(origin[pairs[better]], column[better])
            if (chosen := first_allowed(origins) if first_allowed else 0) is None:
                continue
            best = better[chosen]
            origin[pairs[best]], everything[pairs[best]] = origins[chosen], after[best]
            targets[:, pairs[best]] = _lifted_partner(after[best])
            covariance[column[best]] += shift[best]
            covariance[:, column[best]] += shift[best]
        progress(_TASK, sweep + 1, sweeps)
    return origin


def _partners(points: Floats, row: int, column: Integers, rng: np.random.Generator) -> Integers:
    """Other rows, favouring those with a near value: small swaps succeed most often."""
    drawn = (row + rng.integers(1, len(points), size=(len(column), 6))) % len(points)
    gaps = np.abs(points[drawn, column[:, None]] - points[row, column, None])
    gaps[gaps == 0] = np.inf
    gaps[::2, 0] = 0  # every other trial is left free
    return np.asarray(drawn[np.arange(len(column)), gaps.argmin(axis=1)])


def _swapped(pairs: Array, column: Integers) -> Array:
    swapped, trials = pairs.copy(), np.arange(len(column))
    swapped[trials, :, column] = pairs[trials, ::-1, column]
    return swapped


def _energy(squared: Floats) -> Floats:
    """The sum of distance ** -32 along the last axis. Overwrites its argument."""
    squared += 1e-9
    np.reciprocal(squared, out=squared)
    for _ in range(3):
        squared *= squared
    return np.asarray(np.einsum("...i,...i", squared, squared))


def _blocks(points: Array, targets: Array, *, skip_self: bool) -> Iterator[tuple[slice, Array]]:
    """Squared distances for some rows at a time. With `skip_self`, `targets` begins with `points`."""
    lifted, partner, size = _lifted(points), _lifted_partner(targets), _BLOCK // len(targets) + 8
    for start in range(0, len(points), size):
        block = lifted[start : start + size] @ partner
        if skip_self:
            np.fill_diagonal(block[:, start : start + len(block)], np.inf)
        yield slice(start, start + size), block


def _lifted(points: Array) -> Array:
    """Times `_lifted_partner`, this gives squared distances in one matrix product."""
    norms = np.einsum("ij,ij->i", points, points)[:, None]
    return np.concatenate([points, norms, np.ones_like(norms)], axis=1)


def _lifted_partner(points: Array) -> Array:
    norms = np.einsum("ij,ij->i", points, points)[None]
    return np.concatenate([-2 * points.T, np.ones_like(norms), norms])
