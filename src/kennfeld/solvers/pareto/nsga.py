"""NSGA-II, and NSGA-III beyond three objectives, on whole populations at once.

Each generation breeds children (`variation`), evaluates those that are new, and keeps the best of parents
and children together (`survival`). The result is thinned from the fronts of the last few generations.
"""

import logging
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.errors import InfeasibleError, InputError, listing
from kennfeld.core.progress import Progress, silent
from kennfeld.solvers.genetic import GeneSpace, Integer, Real
from kennfeld.solvers.pareto.front import Front
from kennfeld.solvers.pareto.variation import Breeder

logger = logging.getLogger(__name__)

Function: TypeAlias = Callable[[Floats], ArrayLike]

MIN_POPULATION = 4
MAX_POPULATION = 20_000
MAX_OBJECTIVES = 20
_POOLED_GENERATIONS = 10  # the result is thinned from the fronts of so many last generations
_LOG_EVERY = 50  # generations


class NoFeasiblePointError(InfeasibleError):
    """No point met the limits. `nearest` came closest, and missed each by its `shortfalls`.

    Attributes:
        nearest: The variables of that point.
        shortfalls: Its violation of each limit, and then of each equality; zero where one is met.

    Example:
        >>> try:
        ...     nsga2(lambda x: x, [(0, 1)], limits=lambda x: 3 - x, generations=20)
        ... except NoFeasiblePointError as error:
        ...     print(error.nearest, error.shortfalls)
        [1.] [2.]
    """

    def __init__(self, message: str, nearest: Floats, shortfalls: Floats) -> None:
        super().__init__(message)
        self.nearest = nearest
        self.shortfalls = shortfalls


def nsga2(
    f: Function,
    bounds: ArrayLike,
    *,
    population: int = 100,
    generations: int = 250,
    seed: int = 0,
    limits: Function | None = None,
    equalities: Function | None = None,
    tolerance: float = 1e-4,
    integers: Collection[int] = (),
    values: Mapping[int, Sequence[float]] | None = None,
    start: ArrayLike | None = None,
    crossover: float = 0.9,
    mutation: float | None = None,
    progress: Progress = silent,
) -> Front:
    """Minimise several objectives at once, after Deb et al. (2002) and Deb and Jain (2014).

    Args:
        f: From points (n, d) to objectives (n, k). A point with a NaN or an infinity ranks last.
        bounds: The lower and upper bound of each variable, shape (d, 2).
        population: The number of points in each generation, and at most in the result.
        generations: How many generations follow the first.
        seed: For the random draws.
        limits: From points to values (n, m) that must be at most zero. Scale them alike.
        equalities: From points to values that must be zero, within `tolerance`.
        tolerance: For `equalities`, in their unit.
        integers: The columns that take whole numbers only.
        values: For a column that takes only some values, those values.
        start: Points to put in the first population.
        crossover: The probability that two parents are crossed.
        mutation: The probability that a variable is mutated. Default: 1 / d, at most a half.
        progress: Told of each generation.

    Returns:
        The feasible, non-dominated points, evenly spread along the front.

    Raises:
        NoFeasiblePointError: If no point met the limits.

    Example:
        >>> front = nsga2(lambda x: np.c_[x**2, (x - 2) ** 2], [(-5, 5)], population=40, generations=40)
        >>> front.x[[0, -1], 0].round(1) + 0
        array([0., 2.])
    """
    import moocore

    from kennfeld.solvers.pareto.survival import Survival  # it loads moocore too

    _check_settings(population, generations, crossover, mutation)
    if not tolerance > 0:
        raise InputError(f"tolerance = {tolerance}", remedy="an equality needs one above zero")
    encoding = _Encoding(bounds, integers, values or {})
    evaluator = _Evaluator(encoding, f, limits=limits, equalities=equalities, tolerance=tolerance)
    space = encoding.space
    rng = np.random.default_rng(seed)
    if mutation is None:
        mutation = min(0.5, 1 / len(space.low))
    breeder = Breeder(space, population, crossover=crossover, mutation=mutation, rng=rng)

    first = _latin_hypercube(space, population, rng)
    if start is not None:
        given = encoding.encode(start)[:population]
        first[: len(given)] = given
    hash_weights = rng.uniform(1, 2, len(space.low)) / np.maximum(space.high - space.low, 1e-300)
    members = evaluator.evaluate(*_new_genomes(first, hash_weights, known=np.empty(0)))
    survival = Survival(population, objectives=members.objectives.shape[1])

    history: list[Floats] = []
    recent_genomes: deque[Floats] = deque(maxlen=_POOLED_GENERATIONS)
    for generation in range(generations + 1):
        if generation > 0:
            children, hashes = _new_genomes(
                breeder.breed(members.genomes), hash_weights, known=members.hashes
            )
            if len(children):
                members = members.joined(evaluator.evaluate(children, hashes))
        survivors, front_size = survival.select(members.objectives, members.violation)
        members = members.take(survivors)
        history.append(members.objectives[:front_size])
        recent_genomes.append(members.genomes[:front_size])
        progress("Evolving", generation, generations)
        if generation % _LOG_EVERY == 0:
            logger.info("Generation %d of %d: %d points on the front", generation, generations, front_size)
    if front_size == 0:
        raise evaluator.infeasibility_error(members)

    genomes = np.concatenate(recent_genomes)
    objectives = np.concatenate(history[-_POOLED_GENERATIONS:])
    rows = np.flatnonzero(moocore.is_nondominated(objectives))
    rows = rows[survival.thin(objectives[rows])]
    rows = rows[np.lexsort(objectives[rows].T[::-1])]  # by the first objective, then the second, and so on
    history[-1] = objectives[rows]
    return Front(
        x=encoding.decode(genomes[rows]),
        f=history[-1],
        history=tuple(history),
        evaluations=evaluator.evaluations,
    )


def _check_settings(population: int, generations: int, crossover: float, mutation: float | None) -> None:
    if not MIN_POPULATION <= population <= MAX_POPULATION or generations < 0:
        raise InputError(
            f"population = {population} and generations = {generations}",
            remedy=f"use a population from {MIN_POPULATION} to {MAX_POPULATION}, and 0 or more generations",
        )
    for name, probability in (("crossover", crossover), ("mutation", mutation)):
        if probability is not None and not 0 <= probability <= 1:
            raise InputError(f"{name} = {probability} is a probability", remedy="give one from 0 to 1")


def _latin_hypercube(space: GeneSpace, count: int, rng: np.random.Generator) -> Floats:
    ordered_strata = np.tile(np.arange(count), (len(space.low), 1))
    strata = rng.permuted(ordered_strata, axis=1).T
    return space.from_unit_cube((strata + rng.random(strata.shape)) / count)


def _new_genomes(genomes: Floats, hash_weights: Floats, known: Floats) -> tuple[Floats, Floats]:
    """The distinct genomes whose hashes are not among the `known` ones, and their hashes.

    A hash is a randomly weighted sum of the genes, so that finding duplicates takes one flat sort.
    """
    hashes = np.einsum("ij,j->i", genomes, hash_weights)
    _, first_occurrences = np.unique(np.concatenate([known, hashes]), return_index=True)
    rows = first_occurrences - len(known)
    rows = rows[rows >= 0]
    return genomes.take(rows, axis=0), hashes[rows]


class _Population(NamedTuple):
    """Evaluated genomes, one to a row. The violation is summed, and infinite where anything is undefined."""

    genomes: Floats
    hashes: Floats
    objectives: Floats
    violation: Floats

    def joined(self, other: "_Population") -> "_Population":
        return _Population(*[np.concatenate(pair) for pair in zip(self, other, strict=True)])

    def take(self, rows: Integers) -> "_Population":
        return _Population(*[part.take(rows, axis=0) for part in self])


class _Encoding:
    """Between the user's variables and genomes, in which a listed value is its position in the list."""

    def __init__(
        self, bounds: ArrayLike, integers: Collection[int], values: Mapping[int, Sequence[float]]
    ) -> None:
        ends = np.asarray(bounds, dtype=float)
        if ends.ndim != 2 or ends.shape[1] != 2 or not np.isfinite(ends).all() or (np.diff(ends) < 0).any():
            raise InputError(
                f"bounds are {ends.tolist()}", remedy="give a finite (least, greatest) for each variable"
            )
        unknown_columns = {*integers, *values} - set(range(len(ends)))
        if unknown_columns:
            raise InputError(
                f"there is no column {listing(unknown_columns)}", remedy=f"count from 0 to {len(ends) - 1}"
            )

        self._listed: dict[int, Floats] = {}
        genes = []
        for column, (low, high) in enumerate(ends.tolist()):
            gene: Real | Integer
            if column in values:
                self._listed[column] = np.unique([value for value in values[column] if low <= value <= high])
                gene = Integer(0, len(self._listed[column]) - 1)
            elif column in integers:
                gene = Integer(int(np.ceil(low)), int(np.floor(high)))
            else:
                gene = Real(low, high)
            if gene.low > gene.high:
                raise InputError(
                    f"column {column} has no value from {low:g} to {high:g}", remedy="widen its bounds"
                )
            genes.append(gene)
        self.space = GeneSpace(genes)

    def encode(self, x: ArrayLike) -> Floats:
        genomes = np.array(x, dtype=float, ndmin=2)
        if genomes.shape[1:] != self.space.low.shape or not np.isfinite(genomes).all():
            raise InputError(
                f"start has shape {genomes.shape}", remedy=f"give rows of {len(self.space.low)} numbers"
            )
        for column, listed in self._listed.items():
            genomes[:, column] = abs(genomes[:, column, None] - listed).argmin(axis=1)
        return self.space.snap(genomes)

    def decode(self, genomes: Floats) -> Floats:
        x = genomes.copy()  # the user's function may write to it
        for column, listed in self._listed.items():
            x[:, column] = listed[genomes[:, column].astype(np.intp)]
        return x


class _Evaluator:
    """Calls the user's functions on genomes, and counts the points."""

    def __init__(
        self,
        encoding: _Encoding,
        f: Function,
        *,
        limits: Function | None,
        equalities: Function | None,
        tolerance: float,
    ) -> None:
        self._encoding = encoding
        self._f = f
        self._limits = limits
        self._equalities = equalities
        self._tolerance = tolerance
        self.evaluations = 0

    def evaluate(self, genomes: Floats, hashes: Floats) -> _Population:
        self.evaluations += len(genomes)
        objectives = self._call("f", self._f, genomes)
        if not 1 <= objectives.shape[1] <= MAX_OBJECTIVES:
            raise InputError(
                f"f gives {objectives.shape[1]} objectives", remedy=f"give from 1 to {MAX_OBJECTIVES}"
            )
        violation = np.zeros(len(genomes))
        if self._limits or self._equalities:
            violation = self._shortfalls(genomes).sum(axis=1)
            violation[np.isnan(violation)] = np.inf
        is_defined = np.isfinite(objectives)
        if not is_defined.all():
            violation[~is_defined.all(axis=1)] = np.inf
        return _Population(genomes=genomes, hashes=hashes, objectives=objectives, violation=violation)

    def infeasibility_error(self, members: _Population) -> Exception:
        """For a population without a feasible member, sorted best first."""
        if members.violation[0] == np.inf:
            return InputError(
                "the objectives or limits had no value at any point",
                remedy="look for a division by zero, or a root or logarithm of a negative number",
            )
        best = members.genomes[:1]
        nearest = self._encoding.decode(best)[0]
        shortfalls = self._shortfalls(best)[0]
        missed = listing(
            f"limit {index} by {amount:.4g}" for index, amount in enumerate(shortfalls) if amount
        )
        place = listing(f"{value:.6g}" for value in nearest)
        return NoFeasiblePointError(
            f"no point meets the limits; the nearest, ({place}), misses {missed}", nearest, shortfalls
        )

    def _shortfalls(self, genomes: Floats) -> Floats:
        parts = []
        if self._limits:
            parts.append(self._call("limits", self._limits, genomes))
        if self._equalities:
            parts.append(abs(self._call("equalities", self._equalities, genomes)) - self._tolerance)
        return np.maximum(np.concatenate(parts, axis=1), 0)

    def _call(self, name: str, function: Function, genomes: Floats) -> Floats:
        result = np.array(function(self._encoding.decode(genomes)), dtype=float)
        if result.ndim not in (1, 2) or len(result) != len(genomes):
            raise InputError(
                f"{name} gave shape {result.shape} for {len(genomes)} points",
                remedy="return one row for each point",
            )
        return result.reshape(len(genomes), -1)
