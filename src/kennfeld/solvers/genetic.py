"""One genetic algorithm for real, integer and categorical genes, and the loop that any strategy runs in."""

import logging
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

import numpy as np
from pydantic import Field

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.errors import InputError
from kennfeld.core.settings import Settings

logger = logging.getLogger(__name__)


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


class GeneSpace:
    """The genes as arrays. A genome is a row of floats, whole where the gene is not real.

    Attributes:
        low: The lowest value of each gene.
        high: The highest.
        real: Which genes are `Real`.
        ordered: Which genes are no `Choice`, so that a distance between two values means something.
    """

    def __init__(self, genes: Sequence[Gene]) -> None:
        if not len(genes):
            raise InputError("there are no genes to search", remedy="give at least one")
        self.low, self.high = np.array([_bounds(gene) for gene in genes], dtype=np.float64).T
        self.real = np.array([isinstance(gene, Real) for gene in genes])
        self.ordered = np.array([not isinstance(gene, Choice) for gene in genes])

    def from_unit_cube(self, points: Floats) -> Floats:
        """Genomes from points in the unit cube; each whole value gets an equal share of it."""
        margin = np.where(self.real, 0.0, 0.5)
        return self.snap(self.low - margin + points * (self.high - self.low + 2 * margin))

    def snap(self, genomes: Floats) -> Floats:
        """The nearest valid genomes."""
        rounded = np.where(self.real, genomes, np.rint(genomes))
        valid: Floats = np.clip(rounded, self.low, self.high)
        return valid + 0.0  # -0.0 would count as another genome than 0.0

    def halton(self, count: int, rng: np.random.Generator) -> Floats:
        """`count` genomes that fill the space evenly."""
        from scipy.stats import qmc

        return self.from_unit_cube(qmc.Halton(len(self.low), rng=rng).random(count))


def _bounds(gene: Gene) -> tuple[float, float]:
    low, high = (0, gene.count - 1) if isinstance(gene, Choice) else (gene.low, gene.high)
    if not -np.inf < low <= high < np.inf:
        raise InputError(f"{gene} has no values", remedy="give finite bounds, the lower one first")
    return low, high


class SearchStrategy(Settings):
    """How a population moves.

    Attributes:
        population: The number of genomes in each generation.
        generations: How many generations follow the first.
    """

    population: Annotated[int, Field(ge=4, le=100_000)] = 50
    generations: Annotated[int, Field(ge=0)] = 100

    def propose(self, space: GeneSpace, first: Floats, rng: np.random.Generator) -> Proposals:
        """Yield `first`, then one population after another, without end."""
        raise NotImplementedError


class Genetic(SearchStrategy):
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

    def propose(self, space: GeneSpace, first: Floats, rng: np.random.Generator) -> Proposals:
        members = first
        costs = yield first
        elite = max(1, round(self.survival * self.population))
        while True:
            members, costs = _best_first(members, costs)
            mothers, fathers = members[self.parents(rng)]
            children = self._breed(space, mothers, fathers, rng)
            child_costs = yield children
            children, child_costs = _best_first(children, child_costs)

            # In order of preference: the elite, the children, and then the other members.
            pool = np.concatenate([members[:elite], children, members[elite:]])
            pool_costs = np.concatenate([costs[:elite], child_costs, costs[elite:]])
            chosen = _duplicates_last(pool)[: self.population]
            members = pool[chosen]
            costs = pool_costs[chosen]

    def parents(self, rng: np.random.Generator) -> Integers:
        """Positions in a population that is sorted best first, of shape (2, population)."""
        size = self.population
        if self.selection == "tournament":
            winners: Integers = rng.integers(size, size=(3, 2, size)).min(axis=0)
            return winners
        ranks = np.arange(size, 0, -1)
        return rng.choice(size, size=(2, size), p=2 * ranks / (size * (size + 1)))

    def _breed(self, space: GeneSpace, mothers: Floats, fathers: Floats, rng: np.random.Generator) -> Floats:
        shape = mothers.shape
        blend = rng.uniform(-0.5, 1.5, shape)
        fathers_share = np.where(space.real, blend, blend > 0.5)
        children = mothers + fathers_share * (fathers - mothers)

        # The steps' scales spread evenly over three decades, up to the gene's range.
        steps = rng.normal(size=shape) * 10 ** rng.uniform(-3, 0, shape) * (space.high - space.low)
        redrawn = space.from_unit_cube(rng.random(shape))
        mutants = np.where(space.real, children + steps, redrawn)
        is_mutated = rng.random(shape) < self.mutation
        return space.snap(np.where(is_mutated, mutants, children))


def _best_first(genomes: Floats, costs: Floats) -> tuple[Floats, Floats]:
    order = np.argsort(costs, kind="stable")
    return genomes[order], costs[order]


def _duplicates_last(genomes: Floats) -> Integers:
    """The rows in their order, but with each repeat of an earlier genome moved to the end."""
    _, first_occurrences = np.unique(genomes, axis=0, return_index=True)
    is_duplicate = np.ones(len(genomes), dtype=bool)
    is_duplicate[first_occurrences] = False
    return np.argsort(is_duplicate, kind="stable")


@dataclass(frozen=True, eq=False)
class Evolution:
    """What a search has found so far.

    Attributes:
        x: The best genome ever seen.
        cost: Its cost; infinite if no genome had a finite one.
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
    strategy: SearchStrategy | None = None,
    *,
    seed: int | np.random.Generator = 0,
    start: Floats | None = None,
    patience: int | None = None,
    stop: Callable[[], bool] | None = None,
) -> Evolution:
    """Minimise `cost`, which maps (n, genes) to (n,) and is never asked for one genome twice.

    Args:
        cost: A value that is not finite ranks last.
        genes: The values that each unknown can take.
        strategy: `Genetic()` by default.
        seed: For the random draws.
        start: Genomes to put in the first population, which is otherwise a Halton sequence.
        patience: Stop after so many generations without a better genome.
        stop: Asked after each generation whether to end the search.

    Example:
        >>> genes = [Integer(1, 40), Choice(4)]
        >>> evolve(lambda x: abs(x[:, 0] - 7) + (x[:, 1] != 3), genes).x
        array([7., 3.])
    """
    strategy = strategy or Genetic()
    space = GeneSpace(genes)
    rng = np.random.default_rng(seed)
    first = space.halton(strategy.population, rng)
    if start is not None:
        given = space.snap(np.atleast_2d(start)[: len(first)])
        first[: len(given)] = given

    proposals = strategy.propose(space, first, rng)
    genomes = next(proposals)
    known_costs: dict[bytes, float] = {}
    history: list[Floats] = []
    best = genomes[0].copy()
    best_cost = np.inf
    best_generation = 0
    for generation in range(strategy.generations + 1):
        if generation > 0:
            genomes = proposals.send(history[-1].copy())
        costs = _costs(cost, genomes, known_costs)
        history.append(costs)
        if costs.min() < best_cost:
            best = genomes[costs.argmin()].copy()
            best_cost = costs.min()
            best_generation = generation
            logger.info("Generation %d: the best cost is now %.6g", generation, best_cost)
        if patience is not None and generation - best_generation >= patience:
            break
        if stop and stop():
            break
    return Evolution(x=best, cost=float(best_cost), history=np.array(history), evaluations=len(known_costs))


def _costs(cost: Callable[[Floats], Floats], genomes: Floats, known: dict[bytes, float]) -> Floats:
    """The cost of each genome. Only those that `known` lacks are evaluated, and they are added to it."""
    keys = [genome.tobytes() for genome in genomes]
    new_rows = {key: row for row, key in enumerate(keys) if key not in known}
    if new_rows:
        values = np.asarray(cost(genomes[list(new_rows.values())]), dtype=np.float64)
        if values.shape != (len(new_rows),):
            raise InputError(f"the cost has shape {values.shape}", remedy="return one value for each genome")
        values = np.where(np.isfinite(values), values, np.inf)
        known.update(zip(new_rows, values.tolist(), strict=True))
    return np.array([known[key] for key in keys])
