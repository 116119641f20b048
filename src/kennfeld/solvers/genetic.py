"""One genetic algorithm for real, integer and categorical genes, and the loop that any strategy runs in.

>>> genes = [Real(-1, 1), Integer(1, 40), Choice(4)]
>>> found = evolve(lambda x: x[:, 0] ** 2 + abs(x[:, 1] - 7) + (x[:, 2] != 3), genes, Genetic(), seed=0)
>>> found.x, found.cost
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

import numpy as np
from pydantic import Field

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.errors import InputError
from kennfeld.core.settings import Settings


@dataclass(frozen=True)
class Real:
    """Any number from `low` to `high`."""

    low: float
    high: float


@dataclass(frozen=True)
class Integer:
    """A whole number from `low` to `high`, both included."""

    low: int
    high: int


@dataclass(frozen=True)
class Choice:
    """One of `count` categories without an order, numbered from 0."""

    count: int


Gene: TypeAlias = Real | Integer | Choice

# Yields genomes, (n, genes), and is sent their costs.
Proposals: TypeAlias = Generator[Floats, Floats, None]


class Space:
    """The genes as arrays. A genome is a row of floats, whole where the gene is not real."""

    def __init__(self, genes: Sequence[Gene]) -> None:
        ends = [(0, gene.count - 1) if isinstance(gene, Choice) else (gene.low, gene.high) for gene in genes]
        if not ends:
            raise InputError("there are no genes to search; give at least one")
        for gene, (low, high) in zip(genes, ends, strict=True):
            if not -np.inf < low <= high < np.inf:
                raise InputError(f"{gene} has no values; give finite bounds, the lower one first")
        self.low, self.high = np.array(ends, dtype=np.float64).T
        self.real = np.array([isinstance(gene, Real) for gene in genes])
        self.ordered = np.array([not isinstance(gene, Choice) for gene in genes])

    def spread(self, unit: Floats) -> Floats:
        """Genomes from points in the unit cube; each whole value gets an equal share of it."""
        slack = np.where(self.real, 0.0, 0.5)
        return self.snap(self.low - slack + unit * (self.high - self.low + 2 * slack))

    def snap(self, genomes: Floats) -> Floats:
        """The nearest valid genomes."""
        valid: Floats = np.clip(np.where(self.real, genomes, np.rint(genomes)), self.low, self.high)
        return valid + 0.0  # -0.0 would count as another genome than 0.0

    def halton(self, count: int, rng: np.random.Generator) -> Floats:
        """`count` genomes that fill the space evenly."""
        from scipy.stats import qmc

        return self.spread(qmc.Halton(len(self.low), rng=rng).random(count))


class Strategy(Settings):
    """How a population moves. `generations` counts those after the first."""

    population: Annotated[int, Field(ge=4, le=100_000)] = 50
    generations: Annotated[int, Field(ge=0)] = 100

    def propose(self, space: Space, first: Floats, rng: np.random.Generator) -> Proposals:
        """Yield `first`, then one population after another, without end."""
        raise NotImplementedError


class Genetic(Strategy):
    """Selection, crossover and mutation; the best distinct offspring displace the worst members.

    Whole genes cross uniformly and mutate by drawing anew. Real genes blend (BLX-0.5) and mutate by
    a step of random scale, so that an optimum is found to many digits, on a bound too.

    Attributes:
        selection: "rank" picks a parent with probability 2 rank / (N (N + 1)), the best having rank N.
            "tournament" picks the best of three drawn at random.
        survival: The share of the population, its best, that passes to the next generation.
        mutation: The probability for each gene of a child.
    """

    selection: Literal["rank", "tournament"] = "rank"
    survival: Annotated[float, Field(ge=0, lt=1)] = 0.5
    mutation: Annotated[float, Field(ge=0, le=1)] = 0.08

    def propose(self, space: Space, first: Floats, rng: np.random.Generator) -> Proposals:
        members, costs = first, (yield first)
        kept = max(1, round(self.survival * self.population))
        while True:
            order = np.argsort(costs, kind="stable")
            members, costs = members[order], costs[order]
            mothers, fathers = members[self.parents(rng)]
            children = self._breed(space, mothers, fathers, rng)
            child_costs = yield children
            order = np.argsort(child_costs, kind="stable")
            pool = np.concatenate([members[:kept], children[order], members[kept:]])
            pool_costs = np.concatenate([costs[:kept], child_costs[order], costs[kept:]])
            repeated = np.ones(len(pool), dtype=bool)
            repeated[np.unique(pool, axis=0, return_index=True)[1]] = False
            chosen = np.argsort(repeated, kind="stable")[: self.population]
            members, costs = pool[chosen], pool_costs[chosen]

    def parents(self, rng: np.random.Generator) -> Integers:
        """Places in a population sorted best first: (2, population)."""
        size = self.population
        if self.selection == "tournament":
            winners: Integers = rng.integers(size, size=(3, 2, size)).min(axis=0)
            return winners
        return rng.choice(size, size=(2, size), p=2 * np.arange(size, 0, -1) / (size * (size + 1)))

    def _breed(self, space: Space, mothers: Floats, fathers: Floats, rng: np.random.Generator) -> Floats:
        shape = mothers.shape
        blend = rng.uniform(-0.5, 1.5, shape)
        children = mothers + np.where(space.real, blend, blend > 0.5) * (fathers - mothers)
        steps = rng.normal(size=shape) * 10 ** rng.uniform(-3, 0, shape) * (space.high - space.low)
        mutants = np.where(space.real, children + steps, space.spread(rng.random(shape)))
        return space.snap(np.where(rng.random(shape) < self.mutation, mutants, children))


@dataclass(frozen=True, eq=False)
class Evolution:
    """What a search has found so far.

    Attributes:
        x: The best genome ever seen, and `cost` its cost: infinite if no genome had a finite one.
        history: The cost of each proposal, (generations + 1, population).
        evaluations: How many distinct genomes were costed.
    """

    x: Floats
    cost: float
    history: Floats
    evaluations: int


def evolve(
    cost: Callable[[Floats], Floats],
    genes: Sequence[Gene],
    strategy: Strategy | None = None,
    *,
    seed: int | np.random.Generator = 0,
    start: Floats | None = None,
    patience: int | None = None,
    stop: Callable[[], bool] | None = None,
) -> Evolution:
    """Minimise `cost`, which maps (n, genes) to (n,) and is never asked for one genome twice.

    Args:
        cost: A value that is not finite ranks last.
        strategy: `Genetic()` by default.
        start: Genomes to put in the first population, which is otherwise a Halton sequence.
        patience: Stop after so many generations without a better genome.
        stop: Asked after each generation whether to end the search.
    """
    strategy, space, rng = strategy or Genetic(), Space(genes), np.random.default_rng(seed)
    first = space.halton(strategy.population, rng)
    if start is not None:
        given = space.snap(np.atleast_2d(start)[: len(first)])
        first[: len(given)] = given
    known: dict[bytes, float] = {}
    proposals = strategy.propose(space, first, rng)
    genomes = next(proposals)
    best, least, found_in = genomes[0].copy(), np.inf, 0
    history: list[Floats] = []
    for generation in range(strategy.generations + 1):
        if generation:
            genomes = proposals.send(history[-1].copy())
        keys = [genome.tobytes() for genome in genomes]
        if fresh := {key: row for row, key in enumerate(keys) if key not in known}:
            values = np.asarray(cost(genomes[list(fresh.values())]), dtype=np.float64)
            if values.shape != (len(fresh),):
                raise InputError(f"the cost has shape {values.shape}; return one value for each genome")
            known.update(zip(fresh, np.where(np.isfinite(values), values, np.inf).tolist(), strict=True))
        history.append(np.array([known[key] for key in keys]))
        if history[-1].min() < least:
            best, least, found_in = genomes[history[-1].argmin()].copy(), history[-1].min(), generation
        if (patience is not None and generation - found_in >= patience) or (stop and stop()):
            break
    return Evolution(best, float(least), np.array(history), len(known))
