"""The map optimiser, step by step.

1. `start`: a random search in each cell finds the right valley.
2. `solve`: the programme of `nlp` is solved for smooth, unrounded maps.
3. The same with each cell on its own, to tell what smoothness costs.
4. `rounding`: the maps are rounded and tightened until they meet the limits between the cells too.
5. `result` has them judged by `audit`. `binding` and `obstacles` tell what holds them back.

After a small change to a study, steps 2 and 3 start from the earlier solution; `warm_start` says when.
"""

import logging
from dataclasses import replace

import numpy as np

from kennfeld.calibrate.maps.audit import audit
from kennfeld.calibrate.maps.binding import binding_causes, limit_prices, relaxations
from kennfeld.calibrate.maps.nlp import NEGLIGIBLE
from kennfeld.calibrate.maps.obstacles import find_obstacles
from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.result import Calibration, SweepPoint, calibration_of, edited
from kennfeld.calibrate.maps.rounding import RoundedMaps, round_maps
from kennfeld.calibrate.maps.solve import SolvedMaps, WorkingSet
from kennfeld.calibrate.maps.start import Start, find_start
from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.maps.warm_start import WarmStart
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.core.parallel import one_blas_thread
from kennfeld.core.progress import Progress, silent
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.model import Model

logger = logging.getLogger(__name__)

_STEPS = (
    "Searching each cell for a start",
    "Solving for smooth maps",
    "Solving each cell on its own, for comparison",
    "Rounding the maps",
    "Auditing the maps",
    "The maps are finished",
)
_DISTINCT_VALLEYS = 0.35  # of a control's range
_UNMOVED = 0.005  # of a control's range


def optimise_maps(
    model: Model | DynamicModel, settings: Calibrate, *, progress: Progress = silent
) -> Calibration:
    """The best maps that pass the audit or, if there are none, those that come closest.

    Args:
        model: A fitted model. Each of its inputs must be an axis, a map, a function or fixed. A dynamic
            model runs the cycles in time, and meets the other limits in steady running.
        settings: The objective, the limits, the axes and the maps, in the units of the model's channels.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        The maps and their audit. If the limits cannot be met, its `failure` says where and why, and asking
        it for a map raises `InfeasibleError`.

    Example:
        >>> import numpy as np
        >>> from kennfeld.models import Polynomial
        >>> speed, spark = np.mgrid[1000:5001:1000, 0:41:5].reshape(2, -1)
        >>> data = {"speed": speed, "spark": spark, "fuel": 250 + (spark - speed / 200) ** 2}
        >>> model = Polynomial(degree=2).fit(data, inputs=["speed", "spark"], outputs=["fuel"])
        >>> settings = Calibrate(
        ...     minimize="fuel", axes={"speed": [2000, 3000, 4000]}, maps={"spark": {"resolution": 1}}
        ... )
        >>> optimise_maps(model, settings)["spark"].values.tolist()
        [10.0, 15.0, 20.0]
    """
    return optimise_maps_from(model, settings, earlier=None, progress=progress)[0]


def optimise_maps_from(
    model: Model | DynamicModel, settings: Calibrate, *, earlier: WarmStart | None, progress: Progress
) -> tuple[Calibration, WarmStart | None]:
    """`optimise_maps`, and the warm start that it leaves to the next run, if any.

    Args:
        earlier: From a run with this model, and with settings whose `without_bounds` are the same.
    """
    variants = settings.swept()
    sweep = []
    with one_blas_thread():
        problem = MapProblem.of(model, settings)
        calibration, warm_start = _optimise(problem, earlier, progress, explain_failure=True)
        for done, (bound, variant) in enumerate(variants.items()):
            progress("Sweeping the limit", done, len(variants))
            at_bound = calibration
            if variant is not settings:
                logger.info("Sweeping the limit: at %g", bound)
                at_bound, _ = _optimise(MapProblem.of(model, variant), None, silent, explain_failure=False)
            sweep.append(SweepPoint(bound=bound, objective=at_bound.objective, passed=at_bound.audit.passed))
            progress("Sweeping the limit", done + 1, len(variants))
    return edited(replace(calibration, sweep=tuple(sweep)), problem, settings), warm_start


def _optimise(
    problem: MapProblem, earlier: WarmStart | None, progress: Progress, *, explain_failure: bool
) -> tuple[Calibration, WarmStart | None]:
    _require_cells_on_every_value(problem)
    _begin(0, progress)
    start = find_start(problem)
    found: tuple[Calibration, WarmStart | None] | None = None
    if earlier is not None:
        found = _from_earlier_maps(problem, start, earlier, progress)
    if found is None:
        found = _from_the_beginning(problem, start, progress, explain_failure=explain_failure)
    _begin(5, progress)
    return found


def _begin(step: int, progress: Progress) -> None:
    logger.info(_STEPS[step])
    progress("Optimising the maps", step, len(_STEPS) - 1)


def _from_the_beginning(
    problem: MapProblem, start: Start, progress: Progress, *, explain_failure: bool
) -> tuple[Calibration, WarmStart | None]:
    _begin(1, progress)
    work = _working_set(problem, start, start.best)
    attempts = _smooth_maps(work, start)
    smooth = min(attempts, key=lambda solved: solved.merit)
    has_one_valley = not _are_distinct(problem.grid, attempts[0].values, attempts[-1].values)

    _begin(2, progress)
    pointwise = work.generate_constraints(smooth.values, coupled=False)
    work.resume(smooth)

    _begin(3, progress)
    rounded = round_maps(work, smooth)
    if rounded.faulty.any() and pointwise.largest_shortfall < NEGLIGIBLE:
        # Neighbours on opposite sides of a peak break a limit between them, and no small step mends that.
        has_one_valley = False
        one_sided = _one_sided_maps(problem, start)
        if one_sided is not None:
            work, smooth, rounded = one_sided
    if not rounded.faulty.any():
        rounded = _with_base_kept(work, rounded)

    _begin(4, progress)
    calibration = _audited(work, rounded, smooth=smooth, pointwise=pointwise)
    if explain_failure and calibration.audit.violations:
        calibration = _with_failure_explained(calibration, work.problem, start, rounded)

    # Only the search chooses levels. A dynamic model's corrections stop too early to forget their start.
    if not problem.settings.warm_start or problem.grid.discrete.any() or problem.dynamics:
        return calibration, None
    if not (has_one_valley and calibration.converged and calibration.audit.passed):
        return calibration, None
    search_gains = start.gains_over(problem, pointwise.values)
    return calibration, _warm_start(work, search_gains, smooth=smooth, pointwise=pointwise)


def _from_earlier_maps(
    problem: MapProblem, start: Start, earlier: WarmStart, progress: Progress
) -> tuple[Calibration, WarmStart] | None:
    """The same steps from a warm start. None if they show that it does not hold."""
    grid = problem.grid
    _begin(1, progress)
    work = WorkingSet(problem, start.scales, earlier_cuts=earlier.cuts)
    smooth = work.generate_constraints(np.clip(earlier.smooth, grid.low, grid.high))
    if smooth.largest_shortfall > 0 or _are_distinct(grid, smooth.values, earlier.smooth):
        return None

    _begin(2, progress)
    pointwise = work.generate_constraints(np.clip(earlier.pointwise, grid.low, grid.high), coupled=False)
    search_gains = start.gains_over(problem, pointwise.values)
    if earlier.misses_a_valley(search_gains, is_smooth=problem.settings.smoothness > 0):
        return None
    work.resume(smooth)

    _begin(3, progress)
    rounded = round_maps(work, smooth)
    if rounded.faulty.any() or not np.array_equal(work.problem.cell_region.supported, earlier.supported):
        return None
    rounded = _with_base_kept(work, rounded)

    _begin(4, progress)
    calibration = _audited(work, rounded, smooth=smooth, pointwise=pointwise)
    if not (calibration.converged and calibration.audit.passed):
        return None
    warm_start = _warm_start(work, earlier.search_gains, smooth=smooth, pointwise=pointwise)
    return replace(calibration, is_warm_started=True), warm_start


def _audited(
    work: WorkingSet, rounded: RoundedMaps, *, smooth: SolvedMaps, pointwise: SolvedMaps
) -> Calibration:
    calibration = calibration_of(
        work.problem,
        rounded.values,
        pointwise=pointwise.values,
        smooth=smooth.values,
        binding=binding_causes(work.problem, rounded.solved),
        converged=rounded.solved.solution.converged,
    )
    if calibration.audit.passed and work.problem.grid.movable.any():
        return replace(calibration, prices=limit_prices(work, rounded.solved))
    return calibration


def _warm_start(
    work: WorkingSet, search_gains: Floats, *, smooth: SolvedMaps, pointwise: SolvedMaps
) -> WarmStart:
    return WarmStart(
        smooth=smooth.values,
        pointwise=pointwise.values,
        cuts=work.cuts_near(smooth.values, pointwise.values),
        supported=work.problem.cell_region.supported,
        search_gains=search_gains,
    )


def _are_distinct(grid: Grid, values: Floats, others: Floats) -> bool:
    """Does any value differ so much that the two may lie in different valleys?"""
    return bool((abs(values - others) > _DISTINCT_VALLEYS * grid.value_span).any())


def _require_cells_on_every_value(problem: MapProblem) -> None:
    """A value that is read only between the cells would keep its base, unseen by a mean over them."""
    if problem.traces:
        return
    grid = problem.grid
    is_passed_over = (grid.at_points.sum(axis=0) > 0) & (grid.at_cells.sum(axis=0) == 0)
    for table, own in zip(
        grid.tables, grid.split(is_passed_over & grid.has_base & grid.movable), strict=True
    ):
        if own.any():
            raise InputError(
                f"its value at {table.place(int(own.argmax()))} is read only between the breakpoints of "
                "the axes, so the objective would not see it",
                place=table.key,
                remedy="give axes more breakpoints, or lock that cell",
            )


def _working_set(problem: MapProblem, start: Start, values: Floats, *, minimax: bool = False) -> WorkingSet:
    """A new working set, with the faces of the measured region that lie near these values."""
    work = WorkingSet(problem, start.scales, minimax=minimax)
    work.add_boundary_cuts(problem.cell_region.supported, values)
    return work


def _smooth_maps(work: WorkingSet, start: Start) -> list[SolvedMaps]:
    """From each cell's best start, and from the neighbours' consensus too if that lies in another valley."""
    grid = work.problem.grid
    from_best = work.generate_constraints(start.best)
    if grid.discrete.any() or not _are_distinct(grid, start.consensus, from_best.values):
        return [from_best]
    return [from_best, work.generate_constraints(start.consensus)]


def _one_sided_maps(problem: MapProblem, start: Start) -> tuple[WorkingSet, SolvedMaps, RoundedMaps] | None:
    """The best faultless maps from the starts that keep to one side of any peak, if there are any."""
    faultless = []
    for values in start.extremes:
        work = _working_set(problem, start, values)
        smooth = work.generate_constraints(values)
        rounded = round_maps(work, smooth)
        if not rounded.faulty.any():
            faultless.append((work, smooth, rounded))
    return min(faultless, key=lambda attempt: attempt[2].solved.merit, default=None)


def _with_base_kept(work: WorkingSet, rounded: RoundedMaps) -> RoundedMaps:
    """Give the extrapolated cells their base values to the last digit.

    The solver only draws them towards the base, and rounding may shift them. So they are locked, and
    the other cells solved for again. If those maps fail, only the cells that no limit or rule has
    moved are locked. If that fails too, the earlier maps stand.
    """
    grid = work.problem.grid
    if not grid.has_base.any():
        return rounded
    unrounded = rounded.solved.values
    low, high = np.array([table.allowed.ends for table in grid.tables])[grid.owner].T
    is_in_range = (low <= grid.anchor) & (grid.anchor <= high)
    may_stay = work.problem.extrapolated_values & grid.has_base & grid.movable & is_in_range
    unmoved = abs(unrounded - grid.anchor) <= np.maximum(_UNMOVED * grid.value_span, grid.resolution)
    choices = [may_stay]
    if not unmoved[may_stay].all():
        choices.append(may_stay & unmoved)

    checkpoint = work.checkpoint()
    for kept in choices:
        if np.array_equal(rounded.values[kept], grid.anchor[kept]):
            break
        work.lock_at_base(kept)
        locked = round_maps(work, work.solve(np.where(kept, grid.anchor, unrounded)))
        if not locked.faulty.any() and audit(work.problem, locked.values).passed:
            return locked
        work.restore(checkpoint)
    return rounded


def _with_failure_explained(
    calibration: Calibration, problem: MapProblem, start: Start, rounded: RoundedMaps
) -> Calibration:
    """Add the smallest relaxation of the limits that was found, and the operating points that block."""
    logger.info("The limits cannot be met; looking for the cause")
    work = _working_set(problem, start, rounded.solved.values, minimax=True)
    nearest = round_maps(work, work.generate_constraints(rounded.solved.values))
    # Under the same problem as the failed maps: a minimax solve gives up no cells.
    audits = [audit(problem, nearest.values), calibration.audit]
    return replace(
        calibration,
        relaxations=relaxations(problem, start.scales[1:], audits),
        obstacles=find_obstacles(problem, rounded.values),
    )
