"""From a model and settings to checked optima."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from kennfeld.calibrate.maps.problem import Constraint
from kennfeld.calibrate.points.methods import METHODS
from kennfeld.calibrate.points.problem import PointProblem, check, require_measured
from kennfeld.calibrate.points.settings import Optimize
from kennfeld.calibrate.problem.model_checks import measured_region
from kennfeld.calibrate.problem.quantities import Quantity, scope_of
from kennfeld.calibrate.problem.skill import lack_of_skill
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InfeasibleError, listing
from kennfeld.core.parallel import one_blas_thread
from kennfeld.core.progress import Progress, silent
from kennfeld.core.stored import stored
from kennfeld.models.model import Model
from kennfeld.solvers.pareto.front import knee, pick

_SAME = 1e-5  # of an objective's spread


@stored("points.optimum")
@dataclass(frozen=True, eq=False)
class Optimum:
    """The best settings at one operating point: one row, or a front in order of the first objective.

    Attributes:
        x: All the model's inputs, shape (points, inputs). No rows if the limits cannot be met.
        free: Which inputs were optimised.
        objectives: With the user's own signs, shape (points, objectives).
        predicted: Each response as the optimiser saw it, and `sigma` its uncertainty.
        knee: The position of the front's knee, and `chosen` that of the compromise.
        history: The hypervolume of each generation of "nsga2", or C4 of each cycle of "gacmoo".
        failure: The nearest point and each shortfall, if the limits cannot be met.
    """

    x: Floats
    free: Flags
    objectives: Floats
    predicted: Floats
    sigma: Floats
    knee: int
    chosen: int
    history: Floats
    failure: str


@stored("points.optimisation")
@dataclass(frozen=True, eq=False)
class Optimisation:
    """An `Optimum` for each operating point. `optimisation.best()["spark"]` is the chosen value at each."""

    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]
    objectives: tuple[str, ...]
    senses: tuple[str, ...]
    optima: tuple[Optimum, ...]

    @property
    def failure(self) -> str:
        """Where the limits cannot be met, and by how much; empty if they can everywhere."""
        if not (failures := [optimum.failure for optimum in self.optima if optimum.failure]):
            return ""
        remedy = "Check whether the measured settings reach far enough; else relax a limit or the confidence."
        return "\n".join(["The limits cannot be met.", *failures, remedy])

    def table(self) -> Dataset:
        """Every point, with its responses and their `_std`. `mark` is "chosen", "knee" or empty."""
        if self.failure:
            raise InfeasibleError(self.failure)
        x, objectives, predicted, sigma = (
            np.vstack([getattr(optimum, part) for optimum in self.optima]).T
            for part in ("x", "objectives", "predicted", "sigma")
        )
        columns: dict[Channel, Any] = dict(zip(self.inputs, x, strict=True))
        for channel, values, spread in zip(self.outputs, predicted, sigma, strict=True):
            columns |= {channel: values, Channel(f"{channel.name}_std", channel.unit): spread}
        names = {channel.name for channel in columns}
        columns |= {
            Channel(text): v for text, v in zip(self.objectives, objectives, strict=True) if text not in names
        }
        marks = [
            {o.knee: "knee", o.chosen: "chosen"}.get(at, "") for o in self.optima for at in range(len(o.x))
        ]
        return Dataset(columns | {Channel("mark"): marks}, source="optimum")

    def _repr_html_(self) -> str:
        return escape(self.failure) if self.failure else self.table()._repr_html_()

    def best(self) -> Dataset:
        """The chosen point at each operating point."""
        return (table := self.table()).select(table["mark"] == "chosen")


def optimise_points(model: Model, settings: Optimize, *, progress: Progress = silent) -> Optimisation:
    """Optimise at each operating point, within the measured region.

    Example:
        >>> settings = Optimize(maximize="torque", limits=["knock <= 1"], fixed={"speed": 3000})
        >>> optimise_points(model, settings).best()["spark"]  # doctest: +SKIP
    """
    spaces, objectives, limits = check(settings, scope_of(model), model.boundary)
    region = measured_region(model, objectives, [limit.excess for limit in limits])
    spaces = check(settings, scope_of(model), region)[0]
    for space in spaces:
        require_measured(space, model.inputs, region)
    quantities = [Quantity.of(model, objective) for objective in objectives]
    constraints, optima = [Constraint.of(model, limit, settings.confidence) for limit in limits], []
    with one_blas_thread():
        for done, space in enumerate(spaces):
            progress("Optimising", done, len(spaces))
            optima.append(
                _solve(model, settings, PointProblem(space, quantities, constraints, region, settings.seed))
            )
    progress("Optimising", len(spaces), len(spaces))
    outputs = tuple(response.channel for response in model.responses)
    return Optimisation(
        model.input_channels,
        outputs,
        tuple(settings.objectives),
        tuple(settings.objectives.values()),
        tuple(optima),
    )


def _solve(model: Model, settings: Optimize, problem: PointProblem) -> Optimum:
    import moocore

    proposal = METHODS[settings.chosen_method](problem, settings)
    u = proposal.points[problem.is_allowed(proposal.points)]
    f, places, failure = (
        problem.objectives(u),
        (0, 0),
        "" if len(u) else _failure(model, problem, proposal.points),
    )
    if len(u):
        steps, rows = np.unique(np.round(f / problem.scales / _SAME), axis=0, return_index=True)
        rows = rows[moocore.is_nondominated(steps)] if f.shape[1] > 1 else rows[:1]
        u, f = u[rows], f[rows]
        weights = [settings.weights[text] for text in settings.objectives] if settings.weights else None
        places = knee(f), pick(f, weights) if weights else knee(f)
        blind = [
            lack_of_skill(model, c.excess, c.limit.text, problem.region, problem.space.inputs(u))
            for c in problem.constraints
            if c.limit.tolerance is None
        ]
        if any(blind):
            u, f, failure = u[:0], f[:0], "\n".join(str(found) for found in blind if found)
    x, responses = problem.space.inputs(u), [response.smooth() for response in model.responses]
    coded = model.boundary.code(x)
    means = [response.regressor.mean(coded) for response in responses]
    return Optimum(
        x,
        problem.space.free,
        f * settings.signs,
        np.column_stack([r.value(mean) for r, mean in zip(responses, means, strict=True)]),
        np.column_stack([r.spread(mean, r.sigma(coded)) for r, mean in zip(responses, means, strict=True)]),
        *places,
        proposal.history,
        failure,
    )


def _failure(model: Model, problem: PointProblem, proposed: Floats) -> str:
    limits = len(problem.constraints)
    candidates = np.vstack([proposed, problem.sample])
    if not len(candidates := candidates[~problem.fence(candidates)]):
        return "The ranges under variables allow no setting within the measured region; widen them."
    nearest = candidates[np.maximum(problem.excesses(candidates)[:, :limits], 0).sum(axis=1).argmin()][None]
    place = listing(
        f"{n} = {v:.6g}" for n, v in zip(model.inputs, problem.space.inputs(nearest)[0], strict=True)
    )
    excesses = zip(problem.constraints, problem.excesses(nearest)[0], strict=False)
    missed = [f'"{c.limit.text}" by {excess * c.scale:.4g}' for c, excess in excesses if excess > 0]
    if missed and problem.violation(nearest)[0] < 1e-5:
        return f"The limits leave no room around {place}; hold an input at one value with fixed."
    if not missed:
        return f"No allowed mix of the discrete values was found; {place} would do without them."
    return f"The nearest point, {place}, misses {' and '.join(missed)}."
