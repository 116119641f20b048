"""Penalised least squares for the values of tables, under bounds and monotonicity."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.errors import InputError
from kennfeld.core.maps import curvature, interpolation
from kennfeld.models.tables.lookups import FittedTable, Lookups
from kennfeld.models.tables.settings import Table
from kennfeld.solvers.quadratic import minimise_quadratic

SMOOTHNESSES = np.logspace(-6, 3, 19)
_SLOPE_WEIGHT = 0.01  # beside the curvature's: far from the data a table levels off
_ANCHOR = 1e-9  # holds what the data cannot tell, such as how a product splits between two tables
_MOST_STEPS, _CONVERGED = 100, 1e-6


@dataclass(frozen=True, eq=False)
class Fitting:
    """The fit of a formula's tables to the standardised `target` at the coded rows `x`.

    Attributes:
        pulls: For each table, the mean squared pull of the rows on a cell, which makes smoothness unitless.
    """

    x: Floats
    target: Floats
    settings: Sequence[Table]
    start: Lookups

    @cached_property
    def free(self) -> Any:
        """The values that are fitted."""
        return np.repeat([not table.fixed for table in self.settings], self._sizes)

    @cached_property
    def pulls(self) -> Floats:
        squares = self.jacobian(self.start, every=True).power(2).sum(axis=0)
        return np.array([max(part.mean(), 1e-30) for part in np.split(squares, np.cumsum(self._sizes)[:-1])])

    def jacobian(self, lookups: Lookups, *, every: bool = False) -> Any:
        """The sparse derivatives of the predictions by the free values."""
        from scipy import sparse

        blocks: dict[str, Any] = {table.label: 0 for table in lookups.tables}
        for table, position, slope in lookups.uses(self.x):
            shares = interpolation(table.breakpoints, np.column_stack(position))
            blocks[table.label] = shares * np.nan_to_num(slope)[:, None] + blocks[table.label]
        whole = sparse.csr_array(sparse.hstack(list(blocks.values())))
        return whole if every else whole[:, self.free]

    def penalty(self, lookups: Lookups, smoothness: float) -> Floats:
        """The matrix over the free values. `smoothness` serves the tables that have none of their own."""
        from scipy.linalg import block_diag

        blocks = []
        for table, settings, pull in zip(lookups.tables, self.settings, self.pulls, strict=True):
            bends, steps = curvature(table.breakpoints), np.vstack(_differences(table))
            weight = max(smoothness if settings.smoothness is None else settings.smoothness, 1e-8)
            level = _SLOPE_WEIGHT / max(table.values.shape) ** 2
            blocks.append(weight * pull * ((bends.T @ bends).toarray() + level * steps.T @ steps))
        return np.asarray(block_diag(*blocks)[self.free][:, self.free])

    def anchor(self) -> Floats:
        """A trace of damping for each free value."""
        return np.diag(_ANCHOR * np.repeat(self.pulls, self._sizes)[self.free])

    def solve(
        self, lookups: Lookups, smoothness: float, most_steps: int = _MOST_STEPS
    ) -> tuple[Lookups, float]:
        """Levenberg-Marquardt, with each step a quadratic programme. Returns the tables and their cost."""
        values, penalty, (rows, least) = flat(lookups), self.penalty(lookups, smoothness), self._constraints
        damping, cost = 1.0, np.inf

        def cost_of(trial: Lookups) -> float:
            own = flat(trial)[self.free]
            return float(np.sum((self.target - trial.mean(self.x)) ** 2) + own @ penalty @ own)

        if not np.isfinite(first := cost_of(lookups)):
            raise InputError("the formula has no value with the tables' first values; set their start")
        cost = first if (rows @ values[self.free] >= least).all() else np.inf
        for _ in range(most_steps):
            jacobian, own = self.jacobian(lookups), values[self.free]
            normal = (jacobian.T @ jacobian).toarray() + penalty
            pull = jacobian.T @ (self.target - lookups.mean(self.x)) - penalty @ own
            while True:
                step, moved = (
                    minimise_quadratic(normal + damping * self.anchor(), pull, rows, least - rows @ own),
                    values.copy(),
                )
                moved[self.free] += step
                if (found := cost_of(trial := lookups.with_values(moved))) < cost:
                    break
                if (damping := max(10 * damping, 1e4)) > 1e3 / _ANCHOR:
                    return lookups, cost
            lookups, values, damping, gain, cost = trial, moved, max(damping / 10, 1), cost - found, found
            if gain < _CONVERGED * cost:
                break
        return lookups, cost

    def best_smoothness(self, lookups: Lookups, folds: Integers) -> float:
        """That with the least error on held-out folds, for the formula linearised at these tables."""
        from scipy.linalg import eigh

        jacobian, errors = self.jacobian(lookups), np.zeros(len(SMOOTHNESSES))
        own = flat(lookups)[self.free]
        target = self.target - lookups.mean(self.x) + jacobian @ own
        given = self.penalty(lookups, 0) + self.anchor()
        varied = self.penalty(lookups, 1) - self.penalty(lookups, 0)
        for fold in np.unique(folds):
            seen, unseen = jacobian[folds != fold], jacobian[folds == fold]
            # One decomposition serves every smoothness.
            shares, axes = eigh(varied, (seen.T @ seen).toarray() + given + varied)
            pull = axes.T @ (seen.T @ target[folds != fold] + self.anchor() @ own)
            values = axes @ (pull[:, None] / (1 + np.outer(shares, SMOOTHNESSES - 1)))
            errors += np.sum((unseen @ values - target[folds == fold, None]) ** 2, axis=0)
        return float(SMOOTHNESSES[errors.argmin()])

    def place_breakpoints(self, lookups: Lookups, smoothness: float) -> Lookups:
        """Move each inner breakpoint in turn, by ever smaller shares of its gaps, if that lowers the cost."""
        lookups, cost = self.solve(lookups, smoothness)
        movable = [
            (at, axis, point)
            for at, table in enumerate(lookups.tables)
            for axis, points in enumerate(table.breakpoints * self.settings[at].place_breakpoints)
            for point in range(1, len(points) - 1)
        ]
        for share in (0.5, 0.5, 0.3, 0.3, 0.15, 0.07, 0.03) if movable else ():
            for at, axis, point in movable:
                table = lookups.tables[at]
                for side in (-1, 1):
                    if (moved := _moved(table, axis, point, side, share)) is not None:
                        tables = (*lookups.tables[:at], moved, *lookups.tables[at + 1 :])
                        trial, found = self.solve(replace(lookups, tables=tables), smoothness, 1)
                        if found < cost:
                            lookups, cost = trial, found
                            break
        return lookups

    def tidied(self, lookups: Lookups) -> Lookups:
        """The tables with the solver's last digits removed, so that their rules hold exactly."""
        tables = []
        for table, settings in zip(lookups.tables, self.settings, strict=True):
            values = table.values
            for letter, direction in settings.monotonic.items():
                running = np.maximum if direction == "rising" else np.minimum
                values = running.accumulate(values, axis=-1 - "xy".index(letter))
            tables.append(replace(table, values=np.clip(values, *settings.range or (None, np.inf))))
        return replace(lookups, tables=tuple(tables))

    @cached_property
    def _sizes(self) -> list[int]:
        return [table.values.size for table in self.start.tables]

    @cached_property
    def _constraints(self) -> tuple[Floats, Floats]:
        from scipy.linalg import block_diag

        blocks, least = [], []
        for table, settings in zip(self.start.tables, self.settings, strict=True):
            eye, steps = np.eye(table.values.size), dict(zip("xy", _differences(table), strict=False))
            rules = [
                (steps[axis] * (1 if way == "rising" else -1), 0.0)
                for axis, way in settings.monotonic.items()
            ]
            rules += [(eye, settings.range[0]), (-eye, -settings.range[1])] if settings.range else []
            if not settings.fixed:
                blocks.append(np.vstack([eye[:0], *(rows for rows, _ in rules)]))
                least += [bound for rows, bound in rules for _ in rows]
        return block_diag(*blocks).reshape(len(least), self.free.sum()), np.array(least)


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
