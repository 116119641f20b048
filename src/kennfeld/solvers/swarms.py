"""Particle swarm and differential evolution, as further strategies for `genetic.evolve`."""

from typing import Annotated

import numpy as np
from pydantic import Field

from kennfeld.core.arrays import Floats
from kennfeld.solvers.genetic import Proposals, Space, Strategy

_REDRAW = 0.05  # without it a category that has died out could never return


class Swarm(Strategy):
    """Particles pulled toward their own and the swarm's best places, with Clerc's constriction.

    A category has no distances: it is copied from one of those two places, or kept.
    """

    inertia: Annotated[float, Field(ge=0, le=1)] = 0.7298
    pull: Annotated[float, Field(gt=0)] = 1.49618

    def propose(self, space: Space, first: Floats, rng: np.random.Generator) -> Proposals:
        least = yield first
        best, places, speeds, shape = first.copy(), first, np.zeros_like(first), first.shape
        while True:
            leader = best[least.argmin()]
            pulls = rng.random(shape) * (best - places) + rng.random(shape) * (leader - places)
            speeds = self.inertia * speeds + self.pull * pulls
            copied = np.choose(rng.integers(3, size=shape), [places, best, np.broadcast_to(leader, shape)])
            moved = np.clip(places + speeds, space.low, space.high)
            places = np.where(space.ordered, moved, _redrawn(copied, space, rng))
            genomes = space.snap(places)
            costs = yield genomes
            better = costs < least
            best[better], least[better] = genomes[better], costs[better]


class Differential(Strategy):
    """Differential evolution, current-to-best/1 with binomial crossover and a dithered step.

    A category has no differences: it is copied from the best member or from a random one.
    """

    crossover: Annotated[float, Field(ge=0, le=1)] = 0.7

    def propose(self, space: Space, first: Floats, rng: np.random.Generator) -> Proposals:
        costs = yield first
        members, shape, size = first.copy(), first.shape, len(first)
        while True:
            leader, order = members[costs.argmin()], rng.permutation(size)
            one, other = members[order], members[np.roll(order, 1)]
            moved = members + rng.uniform(0.5, 1, (size, 1)) * (leader - members + one - other)
            copied = _redrawn(np.where(rng.random(shape) < 0.5, leader, one), space, rng)
            crossed = rng.random(shape) < self.crossover
            crossed[np.arange(size), rng.integers(shape[1], size=size)] = True
            trials = space.snap(np.where(crossed, np.where(space.ordered, moved, copied), members))
            trial_costs = yield trials
            better = trial_costs <= costs
            members[better], costs[better] = trials[better], trial_costs[better]


def _redrawn(genomes: Floats, space: Space, rng: np.random.Generator) -> Floats:
    return np.where(rng.random(genomes.shape) < _REDRAW, space.spread(rng.random(genomes.shape)), genomes)
