"""The ways to search. Each proposes points; the caller keeps those that are allowed and undominated."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from kennfeld.calibrate.points.descent import Terms, improve, merit, no_caps
from kennfeld.calibrate.points.problem import PointProblem
from kennfeld.calibrate.points.settings import Method, Optimize
from kennfeld.core.arrays import Floats
from kennfeld.solvers.genetic import Gene, Genetic, Integer, Real, evolve
from kennfeld.solvers.pareto import NoFeasiblePointError, nsga2

_STARTS, _APART = 8, 0.15
_MOST_CUTS = 30
_TIE_BREAK = 1e-3  # the other objectives' weight, so that no weakly dominated point wins
_MOST_CYCLES, _SETTLED, _HOPELESS_WEIGHT = 350, 0.03, 1e9


@dataclass(frozen=True, eq=False)
class Proposal:
    """Points, and a figure for each step that shows whether the search converged."""

    points: Floats
    history: Floats


def multistart(problem: PointProblem, goals: Terms, caps: Terms = no_caps, starts: int = _STARTS) -> Floats:
    """The best of the local minima from the best sampled points that lie apart; of a small grid, the best."""
    space, chosen = problem.space, [problem.sample[:0]]
    if (grid := space.grid) is not None:
        for _ in range(_MOST_CUTS):
            leaders = grid[np.argsort(merit(problem, grid, goals, caps), kind="stable")[:64]]
            if not problem.fence(leaders)[0]:
                break
        return np.asarray(leaders[0])
    ranked = problem.sample[np.argsort(merit(problem, problem.sample, goals, caps), kind="stable")]
    while len(ranked) and len(chosen) <= starts:
        chosen.append(ranked[:1])
        ranked = ranked[(abs(ranked - ranked[0]) > _APART * (space.high - space.low)).any(axis=1)]
    found = np.array([improve(problem, start, goals, caps) for start in np.vstack(chosen)])
    return np.asarray(found[merit(problem, found, goals, caps).argmin()])


def _alone(at: int, scaled: Floats) -> Floats:
    return np.asarray(scaled[:, [at]] + _TIE_BREAK * scaled.sum(axis=1, keepdims=True))


def _anchors(problem: PointProblem) -> Floats:
    """The best point for each objective."""
    return np.array([multistart(problem, partial(_alone, at)) for at in range(len(problem.scales))])


def _gradient(problem: PointProblem, _: Optimize) -> Proposal:
    return Proposal(_anchors(problem), np.zeros(0))


def _epsilon(problem: PointProblem, settings: Optimize) -> Proposal:
    """The first objective's best under caps on the others, which are spread between their extremes."""
    from scipy.stats import qmc

    anchors = _anchors(problem)
    ends = (problem.objectives(anchors) / problem.scales)[:, 1:]
    count = settings.points - len(anchors) if ends.size and problem.is_allowed(anchors).any() else 0
    shares = qmc.Halton(max(ends.shape[1], 1), scramble=False).random(count + 1)[1:]
    shares = np.linspace(0, 1, count + 2)[1:-1, None] if ends.shape[1] == 1 else shares

    def under(share: Floats) -> Floats:
        levels = ends.min(axis=0) + share * np.ptp(ends, axis=0)
        return multistart(problem, partial(_alone, 0), lambda scaled: scaled[:, 1:] - levels, starts=2)

    return Proposal(np.vstack([anchors, *map(under, shares)]), np.zeros(0))


def _evolutionary(problem: PointProblem, settings: Optimize) -> Proposal:
    """NSGA-II from the anchors; then each point moves down the gradient as far as no objective loses."""
    space, anchors = problem.space, _anchors(problem)
    try:
        front = nsga2(
            problem.objectives,
            np.c_[space.low, space.high],
            population=settings.points,
            generations=settings.generations,
            seed=settings.seed,
            limits=problem.excesses,
            values={at: levels.tolist() for at, levels in space.levels.items()},
            start=anchors,
        )
    except NoFeasiblePointError as error:
        return Proposal(np.vstack([anchors, error.nearest]), np.zeros(0))
    polished = np.array(
        [
            improve(problem, u, partial(np.add, -f / problem.scales))
            for u, f in zip(front.x, front.f, strict=True)
        ]
    )
    kept = np.where(problem.is_allowed(polished)[:, None], polished, front.x)
    return Proposal(np.vstack([anchors, kept]), front.hypervolume_history())


def _cyclic(problem: PointProblem, settings: Optimize) -> Proposal:
    """Cycles of a genetic search on each objective's goal, and on their weighted mean.

    A goal is the objective over its typical size, plus the weighted violations. Each cycle doubles the
    weights of the limits that are broken, until none is and no goal moves by 3%.
    """
    space, count = problem.space, len(problem.scales)
    genes: list[Gene] = [
        Integer(0, len(space.levels[at]) - 1) if at in space.levels else Real(*ends)
        for at, ends in enumerate(zip(space.low.tolist(), space.high.tolist(), strict=True))
    ]
    sizes = np.maximum(np.median(abs(problem.sampled), axis=0), problem.scales)
    shares = np.array([settings.weights.get(text, 1.0) for text in settings.objectives])
    mixes = np.vstack([np.eye(count), shares / shares.sum()])[: count + (count > 1)] / sizes
    weights, limits = np.ones((len(mixes), len(problem.constraints) + 1)), len(problem.constraints)

    def decode(genomes: Floats) -> Floats:
        columns = [
            space.levels[at][g.astype(int)] if at in space.levels else g for at, g in enumerate(genomes.T)
        ]
        return np.column_stack(columns)

    def violations(u: Floats) -> Floats:
        """Of each limit, and of the region."""
        excess = np.maximum(problem.excesses(u), 0)
        return np.asarray(np.c_[excess[:, :limits], excess[:, limits:].max(axis=1)])

    def goal(at: int, genomes: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            return np.asarray(
                problem.objectives(u := decode(genomes)) @ mixes[at] + violations(u) @ weights[at]
            )

    strategy = Genetic(population=settings.points, generations=settings.generations // 5)
    random, goals, history = np.random.default_rng(settings.seed), np.zeros(len(mixes)), []
    best: list[Floats | None] = [None] * len(mixes)
    for _ in range(_MOST_CYCLES):
        found = [
            evolve(partial(goal, at), genes, strategy, seed=random, start=best[at])
            for at in range(len(mixes))
        ]
        best, last, goals = [each.x for each in found], goals, np.array([each.cost for each in found])
        outside = problem.fence(points := decode(np.array(best)))
        broken = violations(points) > 0
        changes = abs(goals - last) / np.maximum(abs(goals), 1e-9)
        history.append(changes @ changes)
        weights[broken] *= 2
        if (
            not broken.any() and not outside.any() and changes.max() < _SETTLED
        ) or weights.max() > _HOPELESS_WEIGHT:
            break
    return Proposal(points, np.array(history))


METHODS: dict[Method, Callable[[PointProblem, Optimize], Proposal]] = {
    "gradient": _gradient,
    "nsga2": _evolutionary,
    "epsilon": _epsilon,
    "gacmoo": _cyclic,
}
