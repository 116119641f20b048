"""Children of a whole population at once: tournaments, simulated binary crossover, polynomial mutation."""

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.solvers.genetic import Space

_CROSSOVER_INDEX, _MUTATION_INDEX = 15, 20
_QUANTILES = 2**14
_LEAP_EVERY = 16  # mutations


class Variation:
    """Breeds `count` children at a time.

    Args:
        crossover: The probability that a pair is crossed; half of its genes then are.
        mutation: The probability that a gene is mutated.
    """

    def __init__(
        self, space: Space, count: int, crossover: float, mutation: float, rng: np.random.Generator
    ) -> None:
        self.space, self.count, self.rng = space, count, rng
        self.crossover, self.mutation = crossover, mutation
        self.whole = np.flatnonzero(~space.real)
        self.pairs, genes = (count + 1) // 2, len(space.low)
        self.low, self.high = (np.tile(end, (count, 1)) for end in (space.low, space.high))
        self.span = (self.high - self.low).ravel()
        # The usual small step would nearly always round back to the same whole number.
        self.least_step = np.tile(~space.real, count).astype(float)
        self.shape = (self.pairs, genes)

        # Both distributions are tabulated by quantile: a look-up is many times cheaper than a power.
        level = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
        tail, upper = 2 * np.minimum(level, 1 - level), level > 0.5
        spread = tail ** (np.where(upper, -1, 1) / (_CROSSOVER_INDEX + 1))
        # How far each child moves towards the other parent: near 0, near 1, or not at all.
        self.moves = np.concatenate([(1 - spread) / 2, (1 + spread) / 2, np.zeros(2 * _QUANTILES)])
        self.steps = np.where(upper, 1, -1) * (1 - tail ** (1 / (_MUTATION_INDEX + 1)))
        # Small steps never cross a forbidden stretch, so a part of the front that died out early stays lost.
        self.steps[::_LEAP_EVERY] = 3 * level[::_LEAP_EVERY] - 1.5

    def __call__(self, members: Floats) -> Floats:
        """Children of `members`, which are sorted best first, so the lower place wins a tournament."""
        rng, pairs = self.rng, self.pairs
        draws = rng.random((5, pairs))
        children = members.take((np.minimum(draws[:2], draws[2:4]) * len(members)).astype(np.intp), axis=0)
        quantiles = rng.bit_generator.random_raw(children[0].size // 4 + 1).view(np.uint16)
        shift = self.moves.take(quantiles[: children[0].size]).reshape(self.shape)
        shift[draws[4] >= self.crossover] = 0
        shift *= children[1] - children[0]
        children[0] += shift
        children[1] -= shift

        genes = children.reshape(-1)[: len(self.span)]
        places, sizes = rng.random((2, rng.binomial(len(genes), self.mutation)))
        mutated = (places * len(genes)).astype(np.intp)
        steps = self.steps[(sizes * _QUANTILES).astype(np.intp)] * self.span[mutated]
        genes[mutated] += steps + np.sign(steps) * self.least_step[mutated] if len(self.whole) else steps

        # Clipping, unlike redrawing, reaches a bound exactly, and that is where many optima lie.
        children = genes.reshape(self.count, -1)
        np.minimum(np.maximum(children, self.low, out=children), self.high, out=children)
        if len(self.whole):
            children[:, self.whole] = np.rint(children[:, self.whole])
        return children
