"""Children of a whole population at once: tournaments, simulated binary crossover, polynomial mutation.

Both operators are Deb's. For u uniform from 0 to 1, let t = 2 min(u, 1 - u).

- Crossover keeps the parents' mean, and multiplies their distance by β = t^(1 / (η + 1)), or by 1 / β if
  u > 1/2.
- Mutation moves a gene by 1 - t^(1 / (η + 1)) of its range, upwards if u > 1/2.

Each has its distribution index η. Both are tabulated by quantile, since a look-up is many times cheaper
than a power.
"""

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.solvers.genetic import GeneSpace

_CROSSOVER_INDEX = 15
_MUTATION_INDEX = 20
_QUANTILES = 2**14  # the crossover table has four times as many entries, so that 16 random bits pick one
_LARGE_STEP_EVERY = 16  # mutations


class Breeder:
    """Breeds `count` children at a time.

    Args:
        space: The values that the genes can take.
        count: The number of children.
        crossover: The probability that a pair is crossed; half of its genes then are.
        mutation: The probability that a gene is mutated.
        rng: For the random draws.
    """

    def __init__(
        self, space: GeneSpace, count: int, *, crossover: float, mutation: float, rng: np.random.Generator
    ) -> None:
        self._count = count
        self._crossover = crossover
        self._mutation = mutation
        self._rng = rng
        self._whole_columns = np.flatnonzero(~space.real)
        self._low = np.tile(space.low, (count, 1))
        self._high = np.tile(space.high, (count, 1))
        self._ranges = (self._high - self._low).ravel()
        # The usual small step would nearly always round back to the same whole number.
        self._min_steps = np.tile(~space.real, count).astype(float)
        self._crossover_moves, self._mutation_steps = _tabulate_distributions()

    def breed(self, members: Floats) -> Floats:
        """Children of `members`, which are sorted best first."""
        pairs = (self._count + 1) // 2
        draws = self._rng.random((5, pairs))
        # The members are sorted, so the lower of two random positions wins a tournament.
        winners = (np.minimum(draws[:2], draws[2:4]) * len(members)).astype(np.intp)
        couples = members.take(winners, axis=0)
        self._cross(couples, is_skipped=draws[4] >= self._crossover)

        genes = couples.reshape(-1)[: len(self._ranges)]
        self._mutate(genes)
        children = genes.reshape(self._count, -1)

        # Clipping, unlike redrawing, reaches a bound exactly, and that is where many optima lie.
        np.maximum(children, self._low, out=children)
        np.minimum(children, self._high, out=children)
        if len(self._whole_columns):
            children[:, self._whole_columns] = np.rint(children[:, self._whole_columns])
        return children

    def _cross(self, couples: Floats, is_skipped: Flags) -> None:
        """Turn parents of shape (2, pairs, genes) into their children, in place."""
        first = couples[0]
        second = couples[1]
        entries = self._rng.bit_generator.random_raw(first.size // 4 + 1).view(np.uint16)
        shift = self._crossover_moves.take(entries[: first.size]).reshape(first.shape)
        shift[is_skipped] = 0
        shift *= second - first
        first += shift
        second -= shift

    def _mutate(self, genes: Floats) -> None:
        """Mutate some of the children's genes, given as one flat array, in place."""
        count = self._rng.binomial(len(genes), self._mutation)
        positions, quantiles = self._rng.random((2, count))
        mutated = (positions * len(genes)).astype(np.intp)
        steps = self._mutation_steps[(quantiles * _QUANTILES).astype(np.intp)] * self._ranges[mutated]
        if len(self._whole_columns):
            steps += np.sign(steps) * self._min_steps[mutated]
        genes[mutated] += steps


def _tabulate_distributions() -> tuple[Floats, Floats]:
    """How far a child moves towards the other parent, and how far a mutation moves a gene."""
    u = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    t = 2 * np.minimum(u, 1 - u)
    is_upper = u > 0.5

    beta = t ** (np.where(is_upper, -1, 1) / (_CROSSOVER_INDEX + 1))
    # A quarter of the genes stay near their own parent, a quarter move near the other, and half do not move.
    moves = np.concatenate([(1 - beta) / 2, (1 + beta) / 2, np.zeros(2 * _QUANTILES)])

    steps = np.where(is_upper, 1, -1) * (1 - t ** (1 / (_MUTATION_INDEX + 1)))
    # Small steps never cross an infeasible stretch, so a part of the front that died out would stay lost.
    steps[::_LARGE_STEP_EVERY] = 3 * u[::_LARGE_STEP_EVERY] - 1.5
    return moves, steps
