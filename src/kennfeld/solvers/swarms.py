"""Particle swarm and differential evolution, as further strategies for `genetic.evolve`."""

from typing import Annotated

import numpy as np
from pydantic import Field

from kennfeld.core.arrays import Floats
from kennfeld.solvers.genetic import GeneSpace, Proposals, SearchStrategy

_REDRAW_PROBABILITY = 0.05  # without it a category that has died out could never return


class Swarm(SearchStrategy):
    """Particle swarm optimisation, with Clerc's constriction.

    A particle at x is drawn towards its own best position p and the swarm's best g. With r1 and r2
    uniform from 0 to 1,

        v <- inertia v + pull (r1 (p - x) + r2 (g - x)),    x <- x + v

    A category has no distances: it is copied from p or g, or kept.

    Attributes:
        inertia: The share of its velocity that a particle keeps.
        pull: The acceleration coefficient towards each of the two best positions.
    """

    inertia: Annotated[float, Field(ge=0, le=1)] = 0.7298
    pull: Annotated[float, Field(gt=0)] = 1.49618

    def propose(self, space: GeneSpace, first: Floats, rng: np.random.Generator) -> Proposals:
        shape = first.shape
        own_best_costs = yield first
        own_best = first.copy()
        positions = first
        velocities = np.zeros_like(first)
        while True:
            swarm_best = own_best[own_best_costs.argmin()]
            to_own_best = rng.random(shape) * (own_best - positions)
            to_swarm_best = rng.random(shape) * (swarm_best - positions)
            velocities = self.inertia * velocities + self.pull * (to_own_best + to_swarm_best)
            moved = np.clip(positions + velocities, space.low, space.high)

            sources = [positions, own_best, np.broadcast_to(swarm_best, shape)]
            copied = np.choose(rng.integers(3, size=shape), sources)
            positions = np.where(space.ordered, moved, _redraw_some(copied, space, rng))

            genomes = space.snap(positions)
            costs = yield genomes
            improved = costs < own_best_costs
            own_best[improved] = genomes[improved]
            own_best_costs[improved] = costs[improved]


class Differential(SearchStrategy):
    """Differential evolution, current-to-best/1 with binomial crossover and a dithered step.

    The mutant of a member x is x + F (best - x + a - b), for two random members a and b and an F drawn
    from 0.5 to 1. A category has no differences: it is copied from the best member or from a.

    Attributes:
        crossover: The probability that a gene of a trial comes from the mutant. One always does.
    """

    crossover: Annotated[float, Field(ge=0, le=1)] = 0.7

    def propose(self, space: GeneSpace, first: Floats, rng: np.random.Generator) -> Proposals:
        shape = first.shape
        size, genes = shape
        costs = yield first
        members = first.copy()
        while True:
            best = members[costs.argmin()]
            order = rng.permutation(size)
            one = members[order]
            other = members[np.roll(order, 1)]
            step_size = rng.uniform(0.5, 1, (size, 1))
            moved = members + step_size * (best - members + one - other)
            copied = np.where(rng.random(shape) < 0.5, best, one)
            mutants = np.where(space.ordered, moved, _redraw_some(copied, space, rng))

            from_mutant = rng.random(shape) < self.crossover
            from_mutant[np.arange(size), rng.integers(genes, size=size)] = True
            trials = space.snap(np.where(from_mutant, mutants, members))
            trial_costs = yield trials
            accepted = trial_costs <= costs
            members[accepted] = trials[accepted]
            costs[accepted] = trial_costs[accepted]


def _redraw_some(genomes: Floats, space: GeneSpace, rng: np.random.Generator) -> Floats:
    is_redrawn = rng.random(genomes.shape) < _REDRAW_PROBABILITY
    return np.where(is_redrawn, space.from_unit_cube(rng.random(genomes.shape)), genomes)
