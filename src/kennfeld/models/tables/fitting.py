"""Penalised least squares for the values of tables, under their rules.

The free values v of all tables minimise

    |weights (target - formula(v))|^2 + (v - b)' P (v - b)      subject to   C v >= bounds,

where P penalises each table's curvature and, slightly, its slope. b is the table in the dataset, or zero, so
that a correction is smooth and leaves the base's detail in place. C holds the tables' `rules`. Each step d
linearises the formula, with the weighted Jacobian J and residual r, and solves the quadratic programme

    minimise d' (J'J + P + damping A) d / 2 - d' (J' r - P (v - b))      subject to   C d >= bounds - C v.

A is a small diagonal, the "anchor". The damping rises until the step lowers the cost.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.errors import InputError
from kennfeld.core.maps import curvature
from kennfeld.models.tables.empty_cells import with_hits
from kennfeld.models.tables.lookups import FittedTable, Lookups
from kennfeld.models.tables.rules import Rules, peak_cell
from kennfeld.models.tables.settings import Table
from kennfeld.solvers.quadratic import minimise_quadratic

SMOOTHNESSES = np.logspace(-6, 3, 19)
_SLOPE_WEIGHT = 0.01  # beside the curvature's: far from the data a table levels off
_ANCHOR = 1e-9  # holds what the data cannot tell, such as how a product splits between two tables
_MAX_STEPS = 100
_MIN_GAIN = 1e-6  # of the cost, in a step
_MAX_DAMPING = 1e3 / _ANCHOR
_BREAKPOINT_MOVES = (0.5, 0.5, 0.3, 0.3, 0.15, 0.07, 0.03)  # as shares of the gap to a neighbour


@dataclass(frozen=True, eq=False)
class Fitting:
    """The fit of a formula's tables to the standardised `target` at the coded rows `x`."""

    x: Floats
    target: Floats
    settings: Sequence[Table]
    start: Lookups
    weights: Floats

    @cached_property
    def rules(self) -> list[Rules]:
        """Those of each table, with the hits that it has at the start."""
        return list(map(Rules.of, with_hits(self.start, self.x).tables, self.settings))

    @cached_property
    def fitted_labels(self) -> list[str]:
        """Those of the tables that are not fixed."""
        pairs = zip(self.start.tables, self.settings, strict=True)
        return [table.label for table, settings in pairs if not settings.fixed]

    @cached_property
    def peaks(self) -> dict[str, int]:
        """For each curve that could slide along its axis, the pinned cell at which it must be level.

        The range alone would place the peak only to within half the gap between two breakpoints.
        """
        cells = {}
        for table, settings in zip(self.start.tables, self.settings, strict=True):
            cell = peak_cell(table, settings)
            if cell is not None and self.start.moving_axes(table, self.fitted_labels):
                cells[table.label] = cell
        return cells

    @cached_property
    def free(self) -> Any:
        """The values that are fitted."""
        return np.concatenate([np.isnan(rules.given) for rules in self.rules])

    @cached_property
    def data_weights(self) -> Floats:
        """For each table, the mean of its part of the diagonal of J'J. It makes smoothness unitless."""
        squares = self.jacobian(self.start, every=True).power(2).sum(axis=0)
        return np.array([max(part.mean(), 1e-30) for part in np.split(squares, np.cumsum(self._sizes)[:-1])])

    def residuals(self, lookups: Lookups) -> Floats:
        """The weighted error in each row."""
        return np.asarray(self.weights * (self.target - lookups.mean(self.x)))

    def jacobian(self, lookups: Lookups, *, every: bool = False) -> Any:
        """The sparse derivatives of the weighted predictions by the free values, or by `every` value."""
        from scipy import sparse

        blocks: dict[str, Any] = {table.label: 0 for table in lookups.tables}
        for table, position, slope in lookups.uses(self.x):
            shares = table.sparse_shares(*position)
            blocks[table.label] = (
                shares * (self.weights * np.nan_to_num(slope))[:, None] + blocks[table.label]
            )
        whole = sparse.csr_array(sparse.hstack(list(blocks.values())))
        return whole if every else whole[:, self.free]

    def penalty(self, lookups: Lookups, smoothness: float) -> Floats:
        """The matrix over all values. `smoothness` serves the tables that have none of their own."""
        from scipy.linalg import block_diag

        blocks = []
        for table, settings, data_weight in zip(
            lookups.tables, self.settings, self.data_weights, strict=True
        ):
            if settings.fixed or table.is_parameter:
                blocks.append(np.zeros((table.values.size, table.values.size)))
                continue
            bends = curvature(table.breakpoints)
            steps = np.vstack(_differences(table))
            weight = max(smoothness if settings.smoothness is None else settings.smoothness, 1e-8)
            slope_weight = _SLOPE_WEIGHT / max(table.values.shape) ** 2
            blocks.append(
                weight * data_weight * ((bends.T @ bends).toarray() + slope_weight * steps.T @ steps)
            )
        return np.asarray(block_diag(*blocks))

    def free_part(self, matrix: Floats) -> Floats:
        """The rows and columns of the free values."""
        return np.asarray(matrix[np.ix_(self.free, self.free)])

    def anchor(self) -> Floats:
        """A trace of damping for each free value."""
        return np.diag(_ANCHOR * np.repeat(self.data_weights, self._sizes)[self.free])

    def solve(
        self, lookups: Lookups, smoothness: float, max_steps: int = _MAX_STEPS
    ) -> tuple[Lookups, float]:
        """Levenberg-Marquardt, with each step a quadratic programme. Returns the tables and their cost."""
        if not self.free.any():
            raise InputError("every cell is locked or pinned", remedy="leave one to be fitted")
        given = np.concatenate([rules.given for rules in self.rules])
        lookups = lookups.with_values(np.where(self.free, flat(lookups), given))
        penalty = self.penalty(lookups, smoothness)
        constraints, bounds = self._constraints
        cost = self._cost(lookups, penalty)
        if not np.isfinite(cost):
            raise InputError(
                "the formula has no value with the tables' first values", remedy="set their start"
            )
        is_feasible = (constraints @ flat(lookups)[self.free] >= bounds).all()
        if not is_feasible:  # so that the first step, which is feasible, is taken
            cost = np.inf

        damping = 1.0
        for _ in range(max_steps):
            values = flat(lookups)[self.free]
            jacobian = self.jacobian(lookups)
            normal = (jacobian.T @ jacobian).toarray() + self.free_part(penalty)
            descent = jacobian.T @ self.residuals(lookups) - penalty[self.free] @ (flat(lookups) - self._base)
            step_bounds = bounds - constraints @ values
            while True:
                step = minimise_quadratic(normal + damping * self.anchor(), descent, constraints, step_bounds)
                trial = self._stepped(lookups, step)
                trial_cost = self._cost(trial, penalty)
                if trial_cost < cost:
                    break
                damping = max(10 * damping, 1e4)
                if damping > _MAX_DAMPING:
                    return lookups, cost
            gain = cost - trial_cost
            lookups = trial
            cost = trial_cost
            damping = max(damping / 10, 1)
            if gain < _MIN_GAIN * cost:
                break
        return lookups, cost

    def best_smoothness(self, lookups: Lookups, folds: Integers) -> float:
        """That with the smallest error on held-out folds, for the formula linearised at these tables.

        At the smoothness s, the normal matrix is N + (s - 1) S, with N the one for s = 1. If V' N V = I and
        V' S V = diag(e), its inverse is V diag(1 / (1 + (s - 1) e)) V'. So one decomposition serves every s.
        """
        from scipy.linalg import eigh

        jacobian = self.jacobian(lookups)
        change = flat(lookups) - self._base
        current = change[self.free]
        target = self.residuals(lookups) + jacobian @ current
        at_zero = self.penalty(lookups, 0)
        per_smoothness = self.penalty(lookups, 1) - at_zero
        fixed_penalty = self.free_part(at_zero) + self.anchor()
        scaled_penalty = self.free_part(per_smoothness)
        # Through the penalty, pinned and locked cells act on their neighbours.
        given = np.where(self.free, 0.0, change)
        from_given = (at_zero @ given)[:, None] + np.outer(per_smoothness @ given, SMOOTHNESSES)
        errors = np.zeros(len(SMOOTHNESSES))
        for fold in np.unique(folds):
            seen = jacobian[folds != fold]
            unseen = jacobian[folds == fold]
            normal = (seen.T @ seen).toarray() + fixed_penalty + scaled_penalty
            eigenvalues, eigenvectors = eigh(scaled_penalty, normal)
            from_rows = seen.T @ target[folds != fold] + self.anchor() @ current
            right = eigenvectors.T @ (from_rows[:, None] - from_given[self.free])
            values = eigenvectors @ (right / (1 + np.outer(eigenvalues, SMOOTHNESSES - 1)))
            errors += np.sum((unseen @ values - target[folds == fold, None]) ** 2, axis=0)
        return float(SMOOTHNESSES[errors.argmin()])

    def place_breakpoints(self, lookups: Lookups, smoothness: float) -> Lookups:
        """Move each inner breakpoint in turn, by ever smaller shares of its gaps, if that lowers the cost."""
        lookups, cost = self.solve(lookups, smoothness)
        movable = [
            (at, axis, point)
            for at, table in enumerate(lookups.tables)
            if self.settings[at].place_breakpoints
            for axis, points in enumerate(table.breakpoints)
            for point in range(1, len(points) - 1)
        ]
        for share, (at, axis, point) in product(_BREAKPOINT_MOVES, movable):
            for side in (-1, 1):
                moved = _moved(lookups.tables[at], axis, point, side, share)
                if moved is None:
                    continue
                trial, trial_cost = self.solve(lookups.with_table(at, moved), smoothness, max_steps=1)
                if trial_cost < cost:
                    lookups = trial
                    cost = trial_cost
                    break
        return lookups

    def tidied(self, lookups: Lookups) -> Lookups:
        """The tables with the solver's last digits removed, so that the fitted cells meet their rules."""
        tables = []
        for table, rules in zip(lookups.tables, self.rules, strict=True):
            exact = replace(rules, step=0.0, storable=None).imposed(table.values, first=rules.fitted)
            is_fitted = rules.fitted.reshape(exact.shape)
            tables.append(replace(table, values=np.where(is_fitted, exact, table.values)))
        return replace(lookups, tables=tuple(tables))

    def level_peaks(self, normal: Floats) -> Floats:
        """A penalty that is stiff enough, beside `normal`, to stand for the rule that `peaks` are level."""
        penalty = np.zeros_like(normal)
        for label in self.peaks:
            parts = [
                self._slope_at_peak(table) if table.label == label else np.zeros(table.values.size)
                for table in self.start.tables
            ]
            slope = np.concatenate(parts)[self.free]
            if slope.any():
                penalty += 1e6 * (slope @ normal @ slope) * np.outer(slope, slope) / (slope @ slope) ** 2
        return penalty

    def _slope_at_peak(self, curve: FittedTable) -> Floats:
        """The weights of the cells in the slope of a parabola through the peak and its neighbours."""
        slopes = np.gradient(np.eye(curve.values.size), curve.breakpoints[0], axis=0)
        return np.asarray(slopes[self.peaks[curve.label]])

    def _cost(self, lookups: Lookups, penalty: Floats) -> float:
        change = flat(lookups) - self._base
        return float(np.sum(self.residuals(lookups) ** 2) + change @ penalty @ change)

    def _stepped(self, lookups: Lookups, step: Floats) -> Lookups:
        values = flat(lookups)
        values[self.free] += step
        return lookups.with_values(values)

    @cached_property
    def _sizes(self) -> list[int]:
        return [table.values.size for table in self.start.tables]

    @cached_property
    def _base(self) -> Floats:
        """The values from which the penalty measures: those of the dataset, and otherwise zero."""
        bases = [np.zeros(t.values.size) if t.base is None else t.base.ravel() for t in self.start.tables]
        return np.concatenate(bases)

    @cached_property
    def _constraints(self) -> tuple[Floats, Floats]:
        """C and its bounds, over the free values."""
        from scipy.linalg import block_diag

        blocks = []
        bounds = []
        for table, settings, rules in zip(self.start.tables, self.settings, self.rules, strict=True):
            if settings.fixed:
                continue
            matrix, least = rules.inequalities()
            if table.label in self.peaks:
                slope = self._slope_at_peak(table)
                slack = 1e-9 * np.abs(slope).max() * np.ptp(np.array(settings.range))
                matrix = np.vstack([matrix, slope, -slope])
                least = np.append(least, [-slack, -slack])
            blocks.append(matrix[:, np.isnan(rules.given)])
            bounds.append(least - matrix @ np.nan_to_num(rules.given))
        all_bounds = np.concatenate(bounds)
        return block_diag(*blocks).reshape(len(all_bounds), self.free.sum()), all_bounds


def flat(lookups: Lookups) -> Floats:
    """The values of all tables in turn."""
    return np.concatenate([table.values.ravel() for table in lookups.tables])


def _differences(table: FittedTable) -> list[Floats]:
    """For x and y, the matrix of differences between neighbours."""
    eye = np.eye(table.values.size).reshape(*table.values.shape, -1)
    return [
        np.diff(eye, axis=axis).reshape(-1, table.values.size) for axis in reversed(range(table.values.ndim))
    ]


def _moved(table: FittedTable, axis: int, point: int, side: int, share: float) -> FittedTable | None:
    """The table with one breakpoint moved towards a neighbour, to a round number."""
    points = table.breakpoints[axis].copy()
    span = points[-1] - points[0]
    points[point] = readable(points[point] + share * (points[point + side] - points[point]), span)
    if np.diff(points).min() < 0.1 * span / len(points) or points[point] == table.breakpoints[axis][point]:
        return None
    return replace(table, breakpoints=(*table.breakpoints[:axis], points, *table.breakpoints[axis + 1 :]))


def readable(values: Any, span: float) -> Any:
    """Rounded to about a thousandth of `span`."""
    return np.round(values, 2 - int(np.floor(np.log10(span / 2)))) + 0.0
