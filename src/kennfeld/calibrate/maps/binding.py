"""What finished maps achieve, what holds them back, and what each limit costs."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.calibrate.maps.audit import Audit, audit
from kennfeld.calibrate.maps.cycle_means import sigma_of_change, totals
from kennfeld.calibrate.maps.problem import CLEAR_OF_ABORTS, Problem, outside
from kennfeld.calibrate.maps.result import Base, Calibration, CycleUse
from kennfeld.calibrate.maps.sampling import sample
from kennfeld.calibrate.maps.solve import Outcome, WorkingSet
from kennfeld.core.arrays import Floats
from kennfeld.core.maps import interpolation

_LEAST_FORCE = 1e-3
_Z_OF_90_PERCENT = 1.645
_HEADROOM = 1.01  # a limit that is relaxed by its bare shortfall leaves the optimiser no room


def account(
    problem: Problem, outcome: Outcome, values: Floats, pointwise: Floats, smooth: Floats
) -> Calibration:
    """The result for these stored values, beside those of two earlier stages and the base's."""
    grid, base = problem.grid, None
    if grid.base is not None:
        strays = int(problem.region.strays(grid.base).sum())
        base = Base(grid.maps(grid.base), *figures(problem, grid.base), audit(problem, grid.base), strays)
    cycles = {
        name: CycleUse(
            trace.table.source,
            (interpolation(grid.breakpoints, trace.positions).T @ trace.weights).reshape(grid.shape),
            motoring=round(1 - trace.weights.sum(), 9),
            outside=float(trace.weights @ outside(trace, grid, problem.region.boundary)),
        )
        for name, trace in problem.traces.items()
    }
    return Calibration(
        **appraised(problem, values),
        axes=grid.axes,
        breakpoints=grid.breakpoints,
        unsmoothed_objective=figures(problem, pointwise)[0],
        smooth_objective=figures(problem, smooth)[0],
        extrapolated=~problem.region.supported.reshape(grid.shape),
        binding=_binding(problem, outcome).reshape(grid.shape),
        converged=outcome.solution.converged,
        cycles=cycles,
        base=base,
    )


def appraised(problem: Problem, values: Floats) -> dict[str, Any]:
    """The fields of a Calibration that follow from the stored values alone."""
    grid, checked, (objective, means) = problem.grid, audit(problem, values), figures(problem, values)
    by_cell = problem.means[0].evaluate(grid.looked_up(values)[grid.cell_points])
    return {
        "tables": grid.maps(values),
        "audit": checked,
        "objective": objective,
        "means": means,
        "change_interval": _change_interval(problem, values, objective),
        "cell_objective": by_cell.reshape(grid.shape),
        "holes": checked.holes.ravel()[grid.cell_points].reshape(grid.shape),
    }


def figures(problem: Problem, values: Floats) -> tuple[float, dict[str, float]]:
    """The objective with the user's sign, and each `cycle_mean`."""
    found = totals(problem, values, allowances=False)
    pairs = zip(problem.formulas.means, found.means.tolist(), strict=True)
    means = {mean.text: value for mean, value in pairs if mean.cycle is not None}
    return found.objective * (1 if problem.settings.maximize is None else -1), means


def _change_interval(problem: Problem, values: Floats, objective: float) -> tuple[float, float] | None:
    base = problem.grid.base
    if base is None:
        return None
    change = objective - figures(problem, base)[0]
    half_width = _Z_OF_90_PERCENT * sigma_of_change(problem, base, values)
    return change - half_width, change + half_width


def prices(work: WorkingSet, outcome: Outcome) -> dict[str, float]:
    """Each limit's summed multipliers, in the objective's unit for one unit of the limit."""
    problem, programme, grid = work.problem, outcome.programme, work.problem.grid
    multipliers = np.where(outcome.solution.multipliers > _LEAST_FORCE, outcome.solution.multipliers, 0)
    # What a local limit costs the background weight of a cell, the objective does not lose.
    whole = background = np.zeros(grid.cells)
    for cycle in {mean.cycle for mean in problem.formulas.means}:
        positions, weights, extra = sample(problem, cycle)
        onto = interpolation(grid.breakpoints, positions).T
        whole, background = whole + onto @ weights, background + onto @ extra
    counted = 1 - np.divide(background, whole, out=np.zeros(grid.cells), where=whole > 0)
    shares = [
        interpolation(grid.breakpoints, term.positions) @ counted / term.scale for term in programme.limits
    ]
    limits = [*(constraint.limit for constraint in problem.constraints), *problem.formulas.budgets]
    found: dict[str, float] = {}
    for at, (limit, share) in enumerate(zip(limits, [*shares, *1 / work.scales[1:]], strict=True)):
        price = np.sum(multipliers[programme.source == at] * share) * work.scales[0] / programme.sums.cells
        found[limit.text] = found.get(limit.text, 0) + float(price)
    found.pop(CLEAR_OF_ABORTS, None)
    return found


def relaxations(work: WorkingSet, audits: list[Audit]) -> dict[str, float]:
    """By how much the nearest of some maps miss each limit, rounded up. Maps with other faults are out."""
    problem = work.problem
    scales = {b.text: scale for b, scale in zip(problem.formulas.budgets, work.scales[1:], strict=True)}
    scales |= {constraint.limit.text: constraint.scale for constraint in problem.constraints}
    scales.pop(CLEAR_OF_ABORTS, None)
    misses = [{violation.rule: violation.shortfall for violation in checked.violations} for checked in audits]
    missed = min(
        (m for m in misses if m and m.keys() <= scales.keys() and math.isfinite(sum(m.values()))),
        key=lambda m: sum(amount / scales[text] for text, amount in m.items()),
        default={},
    )
    steps = {text: 10.0 ** (math.floor(math.log10(amount)) - 2) for text, amount in missed.items()}
    return {
        text: float(f"{math.ceil(_HEADROOM * missed[text] / step) * step:.3g}")
        for text, step in steps.items()
    }


def _binding(problem: Problem, outcome: Outcome) -> NDArray[np.str_]:
    """The local limit that pushes hardest on each cell or, where none does, whatever else holds it."""
    grid, values, count = problem.grid, outcome.values, len(problem.constraints)
    forces = outcome.programme.forces(outcome.solution.x, outcome.solution.multipliers)
    forces = np.array([grid.settings(force).sum(axis=1) for force in forces])
    at_bound = (np.minimum(values - grid.low, grid.high - values) < 1e-4 * grid.unit) & ~grid.discrete[
        grid.owner
    ]
    conditions = [
        *(forces[:count] == forces[:count].max(axis=0, initial=_LEAST_FORCE)),
        *(forces[-2:] > _LEAST_FORCE),
        (grid.settings(at_bound.astype(float)) > 0.5).any(axis=1),
    ]
    limits = ["boundary" if c.is_against_aborts else c.limit.text for c in problem.constraints]
    causes = [*limits, "boundary", "max_step", "range"]
    return np.select(conditions, causes, "")
