"""Whether the data determine each table of a formula, or only the formula's result.

With J the derivatives of the predictions by the cells, and no smoothness penalty, the cells have the
covariance noise^2 (J'J)^-1. That gives a standard error for each value that the formula looks up. It is
compared with the standard error that the value would have if all other lookups were known:

- Where another table can undo a change exactly, as in A(x) * B(y), their ratio is unbounded.
- Where the data hardly separate two tables, it is large, and so is the error beside the table's spread.

A table that is looked up with another table's value, as in E(spark - M(speed)), can also be shifted or
stretched along its axis. Its fixed breakpoints would hide that, so J gets a column for each of these.
Pinned and locked cells stay as they are under every column.

The inner table, M, is judged more strictly. The formula is not linear in it, and without sweeps the fit
settles where the outer curve happens to match the noise. There the errors look smaller than they are.

The errors are taken at the rows, and at their upper quartile: a poorly covered corner is no ambiguity.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.maps import grid_points
from kennfeld.models.tables.fitting import Fitting
from kennfeld.models.tables.lookups import FittedTable, Lookups

_RIDGE = 1e-11  # on a unit diagonal: keeps the variance of an exact ambiguity finite
_EXACT_INFLATION = 1000.0
_LARGE_INFLATION = 10.0
_SOME_INFLATION = 3.0
_LARGE_ERROR = 0.5  # of the standard deviation of the values that are looked up
_MAX_SHARE_BEYOND = 0.5  # of the rows
_PERCENTILE = 75
_MAX_JUDGED_ROWS = 1000
_NUDGE = 1e-6  # of an axis
_OFF_THE_KINKS = 3e-4  # of an axis
_NEAR_A_KINK = 1e-4  # of an axis; less than the above, so that the rows which were on a kink count
_REFINEMENT = 16


@dataclass(frozen=True, eq=False)
class Call:
    """One lookup of a table in the formula.

    Attributes:
        values: What it returns in each row.
        size: What its error is compared with: the spread of those values, or a parameter's own size.
        basis: The derivatives of those by the table's cells, then by the shift and stretch of its axes.
        jacobian: The derivatives of the predictions by the same.
    """

    label: str
    values: Floats
    size: float
    basis: Any
    jacobian: Any


@dataclass(frozen=True, eq=False)
class Identifiability:
    """The analysis of tables that were fitted at the coded rows `x`.

    Attributes:
        free: The labels of the tables that were fitted.
        noise: The standard deviation of the standardised residuals.
        weights: Of each row in the fit; zero for a row next to a kink.
        given: For each table, its pinned and locked cells.
        peaks: For some curves, the pinned cell at which they are level.
    """

    lookups: Lookups
    x: Floats
    free: Sequence[str]
    noise: float
    weights: Floats
    given: Mapping[str, Flags]
    peaks: Mapping[str, int]

    @classmethod
    def of(cls, fitting: Fitting, lookups: Lookups) -> "Identifiability":
        """That of the tables which solve a problem."""
        free = fitting.fitted_labels
        noise = float(np.sqrt(np.mean(fitting.residuals(lookups) ** 2)))
        given = {
            t.label: ~np.isnan(rules.given) for t, rules in zip(lookups.tables, fitting.rules, strict=True)
        }
        analysis = cls(
            lookups=lookups,
            x=fitting.x,
            free=free,
            noise=noise,
            weights=fitting.weights,
            given=given,
            peaks=fitting.peaks,
        )
        tables = tuple(
            _without_kinks(table, analysis.moving_axes(table), is_fixed=table.label not in free)
            for table in lookups.tables
        )
        analysis = replace(analysis, lookups=replace(lookups, tables=tables))
        return replace(analysis, weights=np.where(analysis._rows_near_kinks(), 0.0, analysis.weights))

    def undetermined(
        self, pinned: Collection[str] = (), allowed: Mapping[str, Floats] | None = None
    ) -> list[str]:
        """The labels of the tables that the data do not determine.

        Args:
            pinned: Tables that are taken as known.
            allowed: For some tables, a matrix whose columns span the only changes that they may make.
                The test is then stricter, since it decides whether a fitted shape is offered for pinning.
        """
        from scipy.linalg import block_diag

        labels = [label for label in self.free if label not in pinned]
        if not labels:
            return []
        kept = np.concatenate([self._columns[label] for label in labels])
        normal = self._normal[np.ix_(kept, kept)]
        if allowed:
            changes = block_diag(*(allowed.get(n, np.eye(len(self._columns[n]))) for n in labels))
            root = changes @ _covariance_root(changes.T @ normal @ changes)
        else:
            root = _covariance_root(normal)

        found = set()
        for call, error_alone in zip(self._calls, self._errors_alone, strict=True):
            if call.label not in labels:
                continue
            error = _row_errors(call, root[np.isin(kept, self._columns[call.label])])
            inflation = np.percentile(error / np.maximum(error_alone, 1e-300), _PERCENTILE)
            is_large = self.noise * np.percentile(error, _PERCENTILE) > _LARGE_ERROR * call.size
            is_inflated = inflation > _LARGE_INFLATION
            if allowed:
                is_undetermined = is_inflated or is_large
            elif call.label in self._inner_labels:
                is_undetermined = is_inflated or (is_large and inflation > _SOME_INFLATION)
            else:
                is_undetermined = inflation > _EXACT_INFLATION or (is_inflated and is_large)
            if is_undetermined:
                found.add(call.label)
        found.update(label for label in labels if not self.jacobian(label).count_nonzero())
        found.update(self._beyond_the_outer_table())
        return [label for label in labels if label in found]

    def can_undo(self, others: Sequence[str], label: str, change: Floats) -> bool:
        """Can the `others` make up for this change of a table? It has an entry for each column of `basis`."""
        from scipy import sparse

        effect = self.jacobian(label) @ change
        jacobian = sparse.hstack([self.jacobian(other) for other in others])
        kept = np.concatenate([self._columns[other] for other in others])
        root = _covariance_root(self._normal[np.ix_(kept, kept)])
        left_over = effect - jacobian @ (root @ (root.T @ (jacobian.T @ effect)))
        return bool(np.linalg.norm(left_over) < np.linalg.norm(effect) / _EXACT_INFLATION)

    def basis(self, label: str) -> Any:
        """The derivatives of every value that is looked up in one table, by its cells and axes."""
        from scipy import sparse

        return sparse.vstack([call.basis for call in self._calls if call.label == label], format="csr")

    def jacobian(self, label: str) -> Any:
        """The derivatives of the predictions by one table's cells and axes."""
        return sum(call.jacobian for call in self._calls if call.label == label)

    def moving_axes(self, table: FittedTable) -> list[int]:
        """The axes of a table on which it is looked up with the value of a fitted table."""
        return self.lookups.moving_axes(table, self.free)

    @cached_property
    def _inner_labels(self) -> set[str]:
        """The tables of more than one cell with whose values another is looked up."""
        inner = set().union(*map(self.lookups.inner_labels, self.lookups.tables))
        return inner - {table.label for table in self.lookups.tables if table.is_parameter}

    def _beyond_the_outer_table(self) -> set[str]:
        """The inner tables that put most rows beyond the outer one's ends, where they have no effect."""
        found = set()
        for table in self.lookups.tables:
            if self.lookups.share_beyond(table, self.free, self.x) > _MAX_SHARE_BEYOND:
                found |= self.lookups.inner_labels(table)
        return found

    def _rows_near_kinks(self) -> Flags:
        """The rows that a fitted table looks up next to a breakpoint of a moving axis.

        There a finite difference depends on its step. So the slopes by the inner table and by the shift
        disagree, and a single such row would seem to determine the shift.
        """
        is_near = np.zeros(len(self.x), dtype=bool)
        for table, position in self.lookups.positions(self.x):
            if table.label not in self.free:
                continue
            for axis in self.moving_axes(table):
                points = table.breakpoints[axis]
                distances = np.abs(position[axis][:, None] - points).min(axis=1)
                is_near |= distances < _NEAR_A_KINK * np.ptp(points)
        return is_near

    @cached_property
    def _calls(self) -> list[Call]:
        from scipy import sparse

        found = []
        for table, position, slope in self.lookups.uses(self.x):
            if table.label not in self.free:
                continue
            shares = table.sparse_shares(*position)
            blocks = [shares * ~self.given[table.label]]
            for axis in self.moving_axes(table):
                blocks.append(sparse.csr_array(self._axis_moves(table, position, axis, shares)))
            basis = sparse.csr_array(sparse.hstack(blocks))
            jacobian = sparse.csr_array(basis * (self.weights * np.nan_to_num(slope))[:, None])
            values = table(*position)
            size = abs(table.values.item()) if table.is_parameter else values.std()
            found.append(Call(label=table.label, values=values, size=size, basis=basis, jacobian=jacobian))
        return found

    def _axis_moves(self, table: FittedTable, position: Sequence[Floats], axis: int, shares: Any) -> Floats:
        """The derivatives of the looked-up values by a shift and by a stretch of one axis."""
        gradient = _gradient(table, position, axis)
        moves = np.column_stack([gradient, gradient * position[axis]])
        at_cells = np.gradient(table.values, table.breakpoints[axis], axis=-1 - axis).ravel()
        at_given = np.where(self.given[table.label], at_cells, 0.0)
        moves -= shares @ np.column_stack([at_given, at_given * grid_points(table.breakpoints)[:, axis]])
        if table.label in self.peaks:  # it can only be stretched about its peak
            peak = table.breakpoints[0][self.peaks[table.label]]
            return np.column_stack([np.zeros(len(moves)), moves[:, 1] - peak * moves[:, 0]])
        return moves

    @cached_property
    def _columns(self) -> dict[str, Any]:
        """Where each table lies in J."""
        sizes = [self.jacobian(label).shape[1] for label in self.free]
        return dict(zip(self.free, np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1]), strict=True))

    @cached_property
    def _normal(self) -> Floats:
        from scipy import sparse

        whole = sparse.hstack([self.jacobian(label) for label in self.free])
        return np.asarray((whole.T @ whole).toarray())

    @cached_property
    def _errors_alone(self) -> list[Floats]:
        return [
            _row_errors(call, _covariance_root((call.jacobian.T @ call.jacobian).toarray()))
            for call in self._calls
        ]


def _without_kinks(table: FittedTable, axes: Sequence[int], *, is_fixed: bool) -> FittedTable:
    """The table, changed so that the kinks at its breakpoints along `axes` pass for no information."""
    from scipy.interpolate import CubicSpline

    breakpoints = list(table.breakpoints)
    values = table.values
    for axis in axes:
        points = breakpoints[axis]
        if is_fixed:
            # A known table stands for a smooth function.
            steps = np.linspace(0, len(points) - 1, _REFINEMENT * (len(points) - 1) + 1)
            breakpoints[axis] = np.interp(steps, np.arange(len(points)), points)
            values = CubicSpline(points, values, axis=-1 - axis)(breakpoints[axis])
        else:
            # A fit draws rows onto the kinks, where the slope is undefined.
            breakpoints[axis] = points + _OFF_THE_KINKS * np.ptp(points)
    return replace(table, breakpoints=tuple(breakpoints), values=values)


def _covariance_root(normal: Floats) -> Floats:
    """R, where R R' is the inverse of J'J."""
    from scipy.linalg import cholesky, solve_triangular

    lengths = np.sqrt(np.where(normal.diagonal() > 0, normal.diagonal(), 1))
    identity = np.eye(len(normal))
    upper = cholesky(normal / np.outer(lengths, lengths) + _RIDGE * identity)
    return np.asarray(solve_triangular(upper, identity) / lengths[:, None])


def _row_errors(call: Call, root: Floats) -> Floats:
    """The standard error of the call's value in evenly spaced rows, for a noise of 1."""
    stride = math.ceil(len(call.values) / _MAX_JUDGED_ROWS)
    return np.asarray(np.linalg.norm(call.basis[::stride] @ root, axis=1))


def _gradient(table: FittedTable, position: Sequence[Floats], axis: int) -> Floats:
    """The table's slope along one axis, at these positions."""
    step = _NUDGE * np.ptp(table.breakpoints[axis])
    above = list(position)
    below = list(position)
    above[axis] = position[axis] + step
    below[axis] = position[axis] - step
    return np.asarray((table(*above) - table(*below)) / (2 * step))
