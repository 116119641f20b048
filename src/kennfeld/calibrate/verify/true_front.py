"""A front judged by a cheap simulator instead of by the models that made it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from kennfeld.calibrate.points.optimiser import Optimisation
from kennfeld.calibrate.points.problem import check
from kennfeld.calibrate.points.settings import Optimize
from kennfeld.calibrate.problem.quantities import scope_of
from kennfeld.calibrate.verify.true_loss import simulated
from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Dataset
from kennfeld.core.maps import Map
from kennfeld.models.model import Model
from kennfeld.solvers.pareto import NoFeasiblePointError, nsga2
from kennfeld.solvers.pareto.front import Front


@dataclass(frozen=True, eq=False)
class TrueFront:
    """The first operating point on the simulator. Objectives have the user's signs.

    Attributes:
        achieved: At those of the proposed points that truly meet the limits.
        best: The simulator's own front, within the variables' ranges.
        hypervolume_share: Of `achieved`, in that of `best`.
    """

    achieved: Floats
    best: Floats
    hypervolume_share: float


def true_front(
    found: Optimisation,
    model: Model,
    settings: Optimize,
    simulator: Callable[[Dataset], Dataset],
    tables: Mapping[str, Map] | None = None,
) -> TrueFront | None:
    """Run the front on `simulator`, and evolve that one's own in 10,000 runs. None if it meets no limits."""
    spaces, objectives, limits = check(settings, scope_of(model).with_tables(tables), model.boundary)
    space = spaces[0]
    formulas = [*objectives, *(limit.excess for limit in limits)]
    count = len(objectives)

    @lru_cache(1)
    def values(key: bytes) -> Floats:
        """The objectives, the excesses, and a column of zeros in case there is no limit."""
        u = np.frombuffer(key).reshape(-1, len(space.low))
        return np.asarray(np.c_[simulated(simulator, model, space.inputs(u), formulas).T, np.zeros(len(u))])

    proposed = found.optima[0].x[:, space.free]
    try:
        front = nsga2(
            lambda u: values(u.tobytes())[:, :count],
            np.c_[space.low, space.high],
            population=100,
            generations=100,
            limits=lambda u: values(u.tobytes())[:, count:],
            values={at: levels.tolist() for at, levels in space.levels.items()},
        )
    except NoFeasiblePointError:
        return None
    there = values(proposed.tobytes())
    achieved = there[(there[:, count:] <= 0).all(axis=1) & np.isfinite(there).all(axis=1), :count]
    corner = front.f.max(axis=0) + 0.1 * np.maximum(np.ptp(front.f, axis=0), 0.01 * abs(front.f).max(axis=0))
    share = Front(achieved, achieved, (), 0).hypervolume(corner) / front.hypervolume(corner)
    return TrueFront(
        achieved=achieved * settings.signs, best=front.f * settings.signs, hypervolume_share=share
    )
