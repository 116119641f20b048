"""From a model and settings to checked optima."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import Any

import numpy as np

from kennfeld.calibrate.points.methods import METHODS
from kennfeld.calibrate.points.problem import PointProblem, Space, check, require_measured
from kennfeld.calibrate.points.second_opinion import Dispute, SecondOpinion, WorseOfTwo, second_opinions
from kennfeld.calibrate.points.settings import Optimize
from kennfeld.calibrate.problem.model_checks import measured_region, unassured_limits
from kennfeld.calibrate.problem.quantities import Constraint, Quantity, scope_of
from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InfeasibleError, listing
from kennfeld.core.maps import Map
from kennfeld.core.parallel import one_blas_thread
from kennfeld.core.progress import Progress, silent
from kennfeld.core.stored import stored
from kennfeld.core.units import difference_unit
from kennfeld.models.base.response import Response
from kennfeld.models.model import Model
from kennfeld.models.region.measured import MeasuredRegion
from kennfeld.solvers.pareto.front import knee, pick

logger = logging.getLogger(__name__)

_SAME = 1e-5  # of an objective's spread


@stored("points.optimum")
@dataclass(frozen=True, eq=False)
class Optimum:
    """The best settings at one operating point: one row, or a front in order of the first objective.

    Attributes:
        x: All the model's inputs, shape (points, inputs). No rows if the limits cannot be met.
        free: Which inputs were optimised.
        objectives: With the user's own signs, shape (points, objectives). For one that was disputed, the
            worse of the two models' values.
        predicted: Each response as the optimiser saw it, and `sigma` its uncertainty.
        knee: The position of the front's knee, and `chosen` that of the compromise.
        history: The hypervolume of each generation of "nsga2", or for each cycle of "gacmoo" the sum of
            the squared relative changes of its goals.
        failure: The nearest point and each shortfall, if the limits cannot be met.
        disputes: The optima that were rejected on the way, because a second model contradicted them.
        from_second_model: Which values of `predicted` are that model's. None if nothing was disputed.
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
    disputes: tuple[Dispute, ...] = ()
    from_second_model: Flags | None = None

    def is_from_second_model(self, row: int, output: int) -> bool:
        """Is this value of `predicted` the second model's, and so not what the model itself predicts?"""
        return self.from_second_model is not None and bool(self.from_second_model[row, output])


@stored("points.optimisation")
@dataclass(frozen=True, eq=False)
class Optimisation:
    """An `Optimum` for each operating point. `optimisation.best()["spark"]` is the chosen value at each.

    Attributes:
        inputs: The model's inputs.
        outputs: Its responses.
        objectives: The formulas as they were written.
        senses: For each of them, "minimize" or "maximize".
        optima: In the order of the settings' `at`.
        cross_checked: The objectives and limits on which a second model was accurate enough to have a say.

    Example:
        >>> from kennfeld.models import Polynomial
        >>> data = {"spark": np.arange(21), "torque": 100 + np.arange(21)}
        >>> model = Polynomial(degree=1).fit(data, inputs=["spark"], outputs=["torque"])
        >>> list(optimise_points(model, Optimize(maximize="torque")).table())
        ['spark', 'torque', 'torque_std', 'mark']
    """

    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]
    objectives: tuple[str, ...]
    senses: tuple[str, ...]
    optima: tuple[Optimum, ...]
    cross_checked: tuple[str, ...] = ()

    @property
    def failure(self) -> str:
        """Where the limits cannot be met, and by how much; empty if they can everywhere."""
        if not self.reasons:
            return ""
        return "\n".join(["The limits cannot be met.", *self.reasons, self.remedy])

    @property
    def reasons(self) -> list[str]:
        """For each operating point at which the limits cannot be met, why not."""
        return [optimum.failure for optimum in self.optima if optimum.failure]

    @property
    def remedy(self) -> str:
        """What may help there; empty if the limits can be met everywhere."""
        if not self.reasons:
            return ""
        return "Check whether the measured settings reach far enough; else relax a limit or the confidence."

    def table(self) -> Dataset:
        """Every point, with its responses and their `_std`. `mark` is "chosen", "knee" or empty.

        If an optimum was disputed, `second_model` names the responses of each row that are that model's.
        """
        if self.failure:
            raise InfeasibleError(self.failure)
        x = np.vstack([optimum.x for optimum in self.optima])
        objectives = np.vstack([optimum.objectives for optimum in self.optima])
        predicted = np.vstack([optimum.predicted for optimum in self.optima])
        sigma = np.vstack([optimum.sigma for optimum in self.optima])

        columns: dict[Channel, Any] = dict(zip(self.inputs, x.T, strict=True))
        for at, channel in enumerate(self.outputs):
            columns[channel] = predicted[:, at]
            columns[Channel(f"{channel.name}_std", difference_unit(channel.unit))] = sigma[:, at]
        names = {channel.name for channel in columns}
        for at, text in enumerate(self.objectives):
            if text not in names:
                columns[Channel(text)] = objectives[:, at]
        marks = []
        for optimum in self.optima:
            own = [""] * len(optimum.x)
            own[optimum.knee] = "knee"
            own[optimum.chosen] = "chosen"
            marks += own
        columns[Channel("mark")] = marks
        if any(optimum.disputes for optimum in self.optima):
            columns[Channel("second_model")] = [
                self._second_models_responses(optimum, row)
                for optimum in self.optima
                for row in range(len(optimum.x))
            ]
        return Dataset(columns, source="optimum")

    def _second_models_responses(self, optimum: Optimum, row: int) -> str:
        names = [c.name for at, c in enumerate(self.outputs) if optimum.is_from_second_model(row, at)]
        return " and ".join(names)

    def _repr_html_(self) -> str:
        return escape(self.failure) if self.failure else self.table()._repr_html_()

    def best(self) -> Dataset:
        """The chosen point at each operating point."""
        table = self.table()
        return table.select(table["mark"] == "chosen")


def optimise_points(
    model: Model, settings: Optimize, tables: Mapping[str, Map] | None = None, *, progress: Progress = silent
) -> Optimisation:
    """Optimise at each operating point, within the measured region.

    A second model of another kind checks each optimum. Where it contradicts one, the search is repeated on
    the worse of both models' predictions.

    Args:
        model: A fitted model.
        settings: The objectives, the limits and the inputs that are held, in the model's units.
        tables: By label, those that the objectives and the limits look up, such as a dataset.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        An optimum or a front for each operating point. If the limits cannot be met, its `failure` says
        where, and `table()` and `best()` raise `InfeasibleError`.

    Example:
        >>> from kennfeld.models import Polynomial
        >>> spark = np.arange(0, 41, 2)
        >>> data = {"spark": spark, "torque": 200 - (spark - 24) ** 2 / 10}
        >>> model = Polynomial(degree=2).fit(data, inputs=["spark"], outputs=["torque"])
        >>> optimise_points(model, Optimize(maximize="torque")).best()["spark"].round(1).tolist()
        [24.0]
    """
    scope = scope_of(model).with_tables(tables)
    _, objectives, limits = check(settings, scope, model.boundary)
    region = measured_region(model, objectives, [limit.excess for limit in limits])
    spaces, _, _ = check(settings, scope, region)
    for space in spaces:
        require_measured(space, model.inputs, region)
    quantities = [Quantity.of(model, objective) for objective in objectives]
    constraints = [Constraint.of(model, limit, settings.confidence) for limit in limits]
    texts = [*settings.objectives, *(limit.text for limit in limits)]
    opinions = {}
    if settings.second_opinion:
        opinions = second_opinions(model, [*objectives, *(limit.excess for limit in limits)], settings.seed)
    for at, limit in enumerate(limits, start=len(objectives)):
        if limit.tolerance is not None:  # two models can seldom both meet an equality
            opinions.pop(at, None)
    optima = []
    with one_blas_thread():
        for done, space in enumerate(spaces):
            logger.info("Optimising at operating point %d of %d", done + 1, len(spaces))
            progress("Optimising", done, len(spaces))
            optima.append(
                _solve_until_undisputed(
                    model,
                    settings,
                    space,
                    region,
                    quantities=quantities,
                    constraints=constraints,
                    opinions=opinions,
                )
            )
    progress("Optimising", len(spaces), len(spaces))
    return Optimisation(
        inputs=model.input_channels,
        outputs=tuple(response.channel for response in model.responses),
        objectives=tuple(settings.objectives),
        senses=tuple(settings.objectives.values()),
        optima=tuple(optima),
        cross_checked=tuple(dict.fromkeys(texts[at] for at in opinions)),
    )


def _solve_until_undisputed(
    model: Model,
    settings: Optimize,
    space: Space,
    region: MeasuredRegion,
    *,
    quantities: Sequence[Quantity],
    constraints: Sequence[Constraint],
    opinions: Mapping[int, SecondOpinion],
) -> Optimum:
    """Each round binds the disputed formulas to both models, after which they cannot be disputed again.

    The keys of `opinions` count through the objectives and then the constraints.
    """
    quantities = list(quantities)
    constraints = list(constraints)
    disputes: list[Dispute] = []
    while True:
        problem = PointProblem(space, list(quantities), list(constraints), region, seed=settings.seed)
        optimum = _solve(model, settings, problem)
        if optimum.failure:
            break
        earlier = len(disputes)
        for at, text in enumerate(settings.objectives):
            if at in opinions:
                claimed = quantities[at].evaluate(optimum.x)
                dispute = opinions[at].dispute(text, optimum.x, claimed, problem.scales[at])
                if dispute:
                    disputes.append(dispute)
                    quantities[at] = WorseOfTwo.with_second(quantities[at], opinions[at])
        for at, constraint in enumerate(constraints):
            opinion = opinions.get(len(quantities) + at)
            if opinion:
                dispute = opinion.dispute(constraint.limit.text, optimum.x, 0.0, constraint.scale)
                if dispute:
                    disputes.append(dispute)
                    excess = WorseOfTwo.with_second(constraint.excess, opinion)
                    constraints[at] = replace(constraint, excess=excess)
        if len(disputes) == earlier:
            break
    if not disputes:
        return optimum
    if optimum.failure:
        formulas = listing(dict.fromkeys(f'"{dispute.formula}"' for dispute in disputes))
        failure = (
            f"{optimum.failure} The model alone finds a setting, but a second model contradicts it in "
            f"{formulas}. Measure there, or set second_opinion = false to trust the model alone."
        )
        return replace(optimum, failure=failure, disputes=tuple(disputes))
    excesses = [constraint.excess for constraint in constraints]
    return _with_deciding_predictions(
        model, replace(optimum, disputes=tuple(disputes)), [*excesses, *quantities]
    )


def _with_deciding_predictions(model: Model, optimum: Optimum, quantities: Sequence[Quantity]) -> Optimum:
    """Where the second model gave a formula's value, its responses are shown as that model predicts them."""
    predicted = optimum.predicted.copy()
    sigma = optimum.sigma.copy()
    from_second_model = np.zeros(predicted.shape, dtype=bool)
    for quantity in quantities:
        if isinstance(quantity, WorseOfTwo):
            rows = quantity.second_decides(optimum.x)
            values, spreads = _predictions(quantity.second.responses, quantity.second.coded(optimum.x))
            for at, response in enumerate(quantity.second.responses):
                column = model.outputs.index(response.channel.name)
                predicted[rows, column] = values[rows, at]
                sigma[rows, column] = spreads[rows, at]
                from_second_model[rows, column] = True
    return replace(optimum, predicted=predicted, sigma=sigma, from_second_model=from_second_model)


def _predictions(responses: Sequence[Response], coded: Floats) -> tuple[Floats, Floats]:
    """The values and their sigmas, each of shape (points, responses)."""
    predicted = []
    sigma = []
    for response in responses:
        mean = response.regressor.mean(coded)
        predicted.append(response.value(mean))
        sigma.append(response.spread(mean, response.sigma(coded)))
    return np.column_stack(predicted), np.column_stack(sigma)


def _solve(model: Model, settings: Optimize, problem: PointProblem) -> Optimum:
    proposal = METHODS[settings.chosen_method](problem, settings)
    u = proposal.points[problem.is_allowed(proposal.points)]
    objectives = problem.objectives(u)
    knee_row = 0
    chosen_row = 0
    if len(u):
        rows = _undominated(objectives / problem.scales)
        u = u[rows]
        objectives = objectives[rows]
        knee_row = knee(objectives)
        chosen_row = knee_row
        if settings.weights:
            chosen_row = pick(objectives, [settings.weights[text] for text in settings.objectives])
        unassured = unassured_limits(model, problem.constraints, problem.region, problem.space.inputs(u))
        failure = "\n".join(map(str, unassured))
    else:
        failure = _failure(model, problem, proposal.points)
    if failure:
        u = u[:0]
        objectives = objectives[:0]

    x = problem.space.inputs(u)
    predicted, sigma = _predictions(
        [response.smooth() for response in model.responses], model.boundary.code(x)
    )
    return Optimum(
        x=x,
        free=problem.space.free,
        objectives=objectives * settings.signs,
        predicted=predicted,
        sigma=sigma,
        knee=knee_row,
        chosen=chosen_row,
        history=proposal.history,
        failure=failure,
    )


def _undominated(scaled: Floats) -> Integers:
    """The rows of the distinct points that no other beats, in order of the first objective."""
    import moocore

    distinct, rows = np.unique(np.round(scaled / _SAME), axis=0, return_index=True)
    if scaled.shape[1] == 1:
        return rows[:1]
    return np.asarray(rows[moocore.is_nondominated(distinct)])


def _failure(model: Model, problem: PointProblem, proposed: Floats) -> str:
    candidates = np.vstack([proposed, problem.sample])
    is_outside = problem.add_boundary_cuts(candidates)
    if is_outside.all():
        return "The ranges under variables allow no setting within the measured region; widen them."
    candidates = candidates[~is_outside]
    violations = np.maximum(problem.excesses(candidates)[:, : len(problem.constraints)], 0).sum(axis=1)
    nearest = candidates[[violations.argmin()]]
    inputs = zip(model.inputs, problem.space.inputs(nearest)[0], strict=True)
    place = listing(f"{name} = {value:.6g}" for name, value in inputs)
    missed = [
        f'"{constraint.limit.text}" by {excess * constraint.scale:.4g}'
        for constraint, excess in zip(problem.constraints, problem.excesses(nearest)[0], strict=False)
        if excess > 0
    ]
    if not missed:
        return f"No allowed mix of the discrete values was found; {place} would do without them."
    if problem.violation(nearest)[0] < 1e-5:
        return f"The limits leave no room around {place}; hold an input at one value with fixed."
    return f"The nearest point, {place}, misses {' and '.join(missed)}."
