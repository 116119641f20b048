"""NSGA-II, and NSGA-III beyond three objectives, on whole populations at once."""

from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InfeasibleError, InputError, listing
from kennfeld.core.progress import Progress, silent
from kennfeld.solvers.genetic import Integer, Real, Space
from kennfeld.solvers.pareto.front import Front
from kennfeld.solvers.pareto.variation import Variation

Function: TypeAlias = Callable[[Floats], ArrayLike]

MAX_POPULATION = 20_000
MAX_OBJECTIVES = 20
_POOLED_GENERATIONS = 10  # the result is thinned from the leaders of so many last generations


class NoFeasiblePointError(InfeasibleError):
    """No point met the limits. `nearest` came closest, and missed each by its `shortfalls`."""

    def __init__(self, message: str, nearest: Floats, shortfalls: Floats) -> None:
        super().__init__(message)
        self.nearest, self.shortfalls = nearest, shortfalls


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
        bounds: The least and greatest value of each variable, shape (d, 2).
        limits: From points to values (n, m) that must be at most zero. Scale them alike.
        equalities: From points to values that must be zero, within `tolerance`.
        integers: The columns that take whole numbers only.
        values: For a column that takes only some values, those values.
        start: Points to put in the first population.
        crossover: The probability that two parents are crossed.
        mutation: The probability that a variable is mutated. Default: 1 / d, at most a half.

    Raises:
        NoFeasiblePointError: If no point met the limits.

    Example:
        >>> front = nsga2(lambda x: np.c_[x**2, (x - 2) ** 2], [(-5, 5)], population=40, generations=40)
        >>> front.x[[0, -1], 0].round(1) + 0
        array([0., 2.])
    """
    import moocore

    from kennfeld.solvers.pareto.survival import Survival

    if not 4 <= population <= MAX_POPULATION or generations < 0:
        raise InputError(
            f"population = {population} and generations = {generations}; "
            f"use a population from 4 to {MAX_POPULATION}, and 0 or more generations"
        )
    for name, share in (("crossover", crossover), ("mutation", mutation or 0)):
        if not 0 <= share <= 1:
            raise InputError(f"{name} = {share} is a probability; give one from 0 to 1")
    problem = _Problem(f, bounds, limits, equalities, tolerance, integers, values or {})
    space, rng = problem.space, np.random.default_rng(seed)
    mutation = min(0.5, 1 / len(space.low)) if mutation is None else mutation
    breed = Variation(space, population, crossover, mutation, rng)

    strata = rng.permuted(np.tile(np.arange(population), (len(space.low), 1)), axis=1).T
    genomes = space.spread((strata + rng.random(strata.shape)) / population)
    if start is not None:
        given = problem.encode(start)[:population]
        genomes[: len(given)] = given
    # One number stands for each genome, so that finding duplicates takes one flat sort.
    mixing = rng.uniform(1, 2, len(space.low)) / np.maximum(space.high - space.low, 1e-300)

    def fresh(children: Floats, known: Floats) -> tuple[Floats, Floats]:
        marks = np.einsum("ij,j->i", children, mixing)
        first = np.unique(np.concatenate([known, marks]), return_index=True)[1] - len(known)
        first = first[first >= 0]
        return children.take(first, axis=0), marks[first]

    genomes, marks = fresh(genomes, np.empty(0))
    members = [genomes, marks, *problem.evaluate(genomes)]
    survive = Survival(population, members[2].shape[1])
    history: list[Floats] = []
    recent: deque[tuple[Floats, Floats]] = deque(maxlen=_POOLED_GENERATIONS)
    for generation in range(generations + 1):
        if generation:
            genomes, marks = fresh(breed(members[0]), members[1])
            if len(genomes):
                children = genomes, marks, *problem.evaluate(genomes)
                members = [np.concatenate(pair) for pair in zip(members, children, strict=True)]
        order, leaders = survive(members[2], members[3])
        members = [part.take(order, axis=0) for part in members]
        history.append(members[2][:leaders])
        recent.append((members[0][:leaders], history[-1]))
        progress("Evolving", generation, generations)
    if not len(history[-1]):
        raise problem.failure(members[0][:1], members[3][0])

    genomes, objectives = (np.concatenate(parts) for parts in zip(*recent, strict=True))
    rows = np.flatnonzero(moocore.is_nondominated(objectives))
    rows = rows[survive.thin(objectives[rows])]
    rows = rows[np.lexsort(objectives[rows].T[::-1])]
    history[-1] = objectives[rows]
    return Front(problem.decode(genomes[rows]), history[-1], tuple(history), problem.evaluations)


class _Problem:
    """The user's functions on genomes, in which a listed value stands as its position in the list."""

    def __init__(
        self,
        f: Function,
        bounds: ArrayLike,
        limits: Function | None,
        equalities: Function | None,
        tolerance: float,
        integers: Collection[int],
        values: Mapping[int, Sequence[float]],
    ) -> None:
        self.f, self.limits, self.equalities, self.tolerance = f, limits, equalities, tolerance
        self.evaluations = 0
        ends = np.asarray(bounds, dtype=float)
        if ends.ndim != 2 or ends.shape[1] != 2 or not np.isfinite(ends).all() or (np.diff(ends) < 0).any():
            raise InputError(f"bounds are {ends.tolist()}; give a finite (least, greatest) for each variable")
        if strays := {*integers, *values} - set(range(len(ends))):
            raise InputError(f"there is no column {listing(strays)}; count from 0 to {len(ends) - 1}")
        if not tolerance > 0:
            raise InputError(f"tolerance = {tolerance}; an equality needs one above zero")
        self.values: dict[int, Floats] = {}
        genes: list[Real | Integer] = []
        for column, (low, high) in enumerate(ends.tolist()):
            if column in values:
                self.values[column] = np.unique([v for v in values[column] if low <= v <= high])
                genes.append(Integer(0, len(self.values[column]) - 1))
            else:
                whole = Integer(int(np.ceil(low)), int(np.floor(high)))
                genes.append(whole if column in integers else Real(low, high))
            if genes[-1].low > genes[-1].high:
                raise InputError(f"column {column} has no value from {low:g} to {high:g}; widen its bounds")
        self.space = Space(genes)

    def encode(self, x: ArrayLike) -> Floats:
        genomes = np.array(x, dtype=float, ndmin=2)
        if genomes.shape[1:] != self.space.low.shape or not np.isfinite(genomes).all():
            raise InputError(f"start has shape {genomes.shape}; give rows of {len(self.space.low)} numbers")
        for column, listed in self.values.items():
            genomes[:, column] = abs(genomes[:, column, None] - listed).argmin(axis=1)
        return self.space.snap(genomes)

    def decode(self, genomes: Floats) -> Floats:
        x = genomes.copy()  # the user's function may write to it
        for column, listed in self.values.items():
            x[:, column] = listed[genomes[:, column].astype(np.intp)]
        return x

    def evaluate(self, genomes: Floats) -> tuple[Floats, Floats]:
        """The objectives, and the summed violation, which is infinite where anything is undefined."""
        self.evaluations += len(genomes)
        objectives = self._call("f", self.f, genomes)
        if not 1 <= objectives.shape[1] <= MAX_OBJECTIVES:
            raise InputError(f"f gives {objectives.shape[1]} objectives; give from 1 to {MAX_OBJECTIVES}")
        violation = np.zeros(len(genomes))
        if self.limits or self.equalities:
            violation = self.shortfalls(genomes).sum(axis=1)
            violation[np.isnan(violation)] = np.inf
        if not (defined := np.isfinite(objectives)).all():
            violation[~defined.all(axis=1)] = np.inf
        return objectives, violation

    def shortfalls(self, genomes: Floats) -> Floats:
        parts = [self._call("limits", self.limits, genomes)] if self.limits else []
        if self.equalities:
            parts.append(abs(self._call("equalities", self.equalities, genomes)) - self.tolerance)
        return np.maximum(np.concatenate(parts, axis=1), 0)

    def failure(self, genome: Floats, violation: float) -> Exception:
        if violation == np.inf:
            return InputError(
                "the objectives or limits had no value at any point; look for a division by zero, "
                "or a root or logarithm of a negative number"
            )
        nearest, shortfalls = self.decode(genome)[0], self.shortfalls(genome)[0]
        missed = listing(f"limit {at} by {amount:.4g}" for at, amount in enumerate(shortfalls) if amount)
        place = listing(f"{value:.6g}" for value in nearest)
        return NoFeasiblePointError(
            f"no point meets the limits; the nearest, ({place}), misses {missed}", nearest, shortfalls
        )

    def _call(self, name: str, function: Function, genomes: Floats) -> Floats:
        result = np.array(function(self.decode(genomes)), dtype=float)
        if result.ndim not in (1, 2) or len(result) != len(genomes):
            raise InputError(
                f"{name} gave shape {result.shape} for {len(genomes)} points; return one row for each point"
            )
        return result.reshape(len(genomes), -1)
