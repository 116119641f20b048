"""The map optimiser: a global start, a smooth optimum, then rounding and auditing until the maps pass."""

from dataclasses import replace

import numpy as np

from kennfeld.calibrate.maps.audit import audit
from kennfeld.calibrate.maps.binding import account, prices, relaxations
from kennfeld.calibrate.maps.cycle_means import totals
from kennfeld.calibrate.maps.editing import edited
from kennfeld.calibrate.maps.obstacles import find_obstacles
from kennfeld.calibrate.maps.problem import Problem
from kennfeld.calibrate.maps.result import Calibration, SweepPoint
from kennfeld.calibrate.maps.rounding import NEGLIGIBLE, finish, settle
from kennfeld.calibrate.maps.solve import Outcome, WorkingSet
from kennfeld.calibrate.maps.start import Start, search
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Floats
from kennfeld.core.parallel import one_blas_thread
from kennfeld.core.progress import Progress, silent
from kennfeld.models.model import Model

_DISTINCT_STARTS = 0.35  # of a control's range
_MOST_SEARCHES = 12
_UNMOVED = 0.005  # of a control's range


def optimise_maps(model: Model, settings: Calibrate, *, progress: Progress = silent) -> Calibration:
    """The best maps that pass the audit or, if there are none, those that come closest.

    Example:
        >>> settings = Calibrate(minimize="fuel", limits=["knock <= 1"], axes={"speed": [1000, 3000, 5000]},
        ...                      maps={"spark": MapSettings(resolution=0.75)})  # fmt: skip
        >>> optimise_maps(model, settings)["spark"].values  # doctest: +SKIP
    """
    variants, sweep = settings.swept(), []
    with one_blas_thread():
        calibration = _optimise(problem := Problem.of(model, settings), progress, relax=True)
        for done, (bound, variant) in enumerate(variants.items()):
            progress("Sweeping the limit", done, len(variants))
            other = calibration if variant is settings else _optimise(Problem.of(model, variant), silent)
            sweep.append(SweepPoint(bound, other.objective, other.audit.passed))
            progress("Sweeping the limit", done + 1, len(variants))
    return edited(replace(calibration, sweep=tuple(sweep)), problem, settings)


def _optimise(problem: Problem, progress: Progress, *, relax: bool = False) -> Calibration:
    task, grid = "Optimising the maps", problem.grid
    progress(task, 0, 5)
    start = _start(problem)

    def fenced(problem: Problem, values: Floats, evenly: bool = False) -> WorkingSet:
        work = WorkingSet(problem, start.scales, evenly=evenly)
        work.fence(problem.region.supported, values)
        return work

    work = fenced(problem, start.best)
    progress(task, 1, 5)
    smooth = settle(work, start.best)
    if (
        abs(start.consensus - smooth.values) > _DISTINCT_STARTS * grid.unit
    ).any() and not grid.discrete.any():
        smooth = min(smooth, settle(work, start.consensus), key=_merit)
    progress(task, 2, 5)
    pointwise = settle(work, smooth.values, coupled=False)
    work.correct(smooth.values, smooth.values)
    progress(task, 3, 5)
    outcome, values, faulty = finish(work, smooth)
    if faulty.any() and pointwise.shortfall < NEGLIGIBLE:
        # Neighbours on opposite sides of a peak break a limit between them, and no small step mends that.
        for end in start.extremes:
            other = fenced(problem, end)
            retry = finish(other, settled := settle(other, end))
            if not retry[2].any() and (faulty.any() or _merit(retry[0]) < _merit(outcome)):
                work, smooth, (outcome, values, faulty) = other, settled, retry
    if not faulty.any():
        outcome, values = _keeping_the_base(work, outcome, values)
    progress(task, 4, 5)

    calibration = account(work.problem, outcome, values, pointwise.values, smooth.values)
    if calibration.audit.passed:
        calibration = replace(calibration, prices=prices(work, outcome) if grid.movable.any() else {})
    elif relax and calibration.audit.violations:
        even = fenced(work.problem, outcome.values, evenly=True)
        nearest = audit(work.problem, finish(even, settle(even, outcome.values))[1])
        calibration = replace(
            calibration,
            relaxations=relaxations(work, [nearest, calibration.audit]),
            obstacles=find_obstacles(work.problem, values),
        )
    progress(task, 5, 5)
    return calibration


def _keeping_the_base(work: WorkingSet, outcome: Outcome, values: Floats) -> tuple[Outcome, Floats]:
    """Give the extrapolated cells their base values to the last digit.

    The solver only draws them towards the base, and rounding may shift them. So they are locked, and
    the other cells solved for again. If those maps fail, only the cells that no limit or rule has
    moved are locked. If that fails too, the earlier maps stand.
    """
    problem, grid = work.problem, work.problem.grid
    if grid.base is None:
        return outcome, values
    ranges = np.array([control.settings.range or (-np.inf, np.inf) for control in grid.controls])[grid.owner]
    extrapolated = grid.gathered(problem.region.supported.astype(float)) == 0
    may_stay = extrapolated & grid.movable & (ranges[:, 0] <= grid.base) & (grid.base <= ranges[:, 1])
    unmoved = abs(outcome.values - grid.base) <= np.maximum(_UNMOVED * grid.unit, grid.resolution)
    choices = [may_stay] if unmoved[may_stay].all() else [may_stay, may_stay & unmoved]
    margins, reserves = work.margins.copy(), work.reserves.copy()
    for kept in choices:
        if np.array_equal(values[kept], grid.base[kept]):
            break
        work.problem = replace(problem, grid=grid.keeping(kept))
        locked, stored, faulty = finish(work, work.solve(np.where(kept, grid.base, outcome.values)))
        if not faulty.any() and audit(work.problem, stored).passed:
            return locked, stored
        work.problem, work.margins, work.reserves = problem, margins.copy(), reserves.copy()
    return outcome, values


def _start(problem: Problem) -> Start:
    """With levels alone no solve follows, so the search itself must leave the budgets their allowances."""
    start, reserves = search(problem), np.zeros(len(problem.formulas.budgets))
    for attempt in range(0 if problem.grid.movable.any() else _MOST_SEARCHES):
        if not ((excess := totals(problem, start.best).excess) > 0).any() or not np.isfinite(excess).all():
            break
        start = search(problem, reserves := reserves + 1.5**attempt * np.maximum(excess, 0))
    return start


def _merit(outcome: Outcome) -> float:
    return outcome.solution.objective
