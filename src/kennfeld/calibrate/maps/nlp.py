"""All cells of all maps as one sparse nonlinear programme.

Let u be the tables' values, each divided by its table's scale. The readings at a point p are linear in
them, z_p = L_p u, and the settings s_p are a formula of the readings (see `logic`). The programme is

    minimise    N F(m) / scale  +  u'Pu - 2 b'u  +  sum(t)
    subject to  g_k(s_p) / scale_k  - t_i / price_i  <=  -margin_kp    limit k at each active point p
                B_j(m) / scale_j    - t_i / price_i  <=  -margin_j     each budget j
                n_c' s_c            - t_i / price_i  <=  offset_c      each boundary cut c
                low <= D u <= high                                     steps between neighbouring cells
                bounds on u,  t >= 0

with the means m_q = sum_p w_qp f_q(s_p) + offset_q + tilt_q' u. F is the objective and B_j a budget's
excess, both formulas of the means. The tilts are zero unless the model is dynamic (see `solve`).
N is the number of supported cells, so that a cell's share of the objective is of
order one. P, b and D come from `smoothness`. Only the movable values are variables.

The slacks t are an exact penalty: at a high price they are zero whenever the limits can be met. They are
unbounded, so the programme always has a solution, and an impossible study ends at the maps that miss by
the least. A slack is measured in units of the objective, which keeps the gradient well scaled.

A quantity with the gradient g and the Hessian G by the settings has, by the readings, the gradient d = J'g
and the Hessian H = J'GJ + sum_c g_c S_c, where J and S_c are the settings' first and second derivatives.
For `maps`, J is the identity. By the chain rule again, a quantity at a point adds d_p' L_p to its row
of the Jacobian, and L_p' H_p L_p times its weight to the Hessian of the Lagrangian. L_p touches only the
cells around p, so both are sparse, and their patterns are laid out once. The curvature of F and B_j in the
means is left out, since it would make the Hessian dense. It is zero where they are linear, and elsewhere
its absence changes the path to the optimum, not the optimum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from kennfeld.calibrate.maps.derivatives import Derivatives, Differentiator, Expansion
from kennfeld.calibrate.maps.smoothness import Smoothness
from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.problem.formulas import Formulas
from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.maps import interpolation
from kennfeld.core.stored import stored
from kennfeld.solvers.nlp import ProgrammeValues

# How the points of a `LimitTerm` are chosen and tightened, in steady running and in time alike.
NEARLY_BROKEN = 0.15  # of a limit's scale: a point this close to the limit is shown to the solver
NEGLIGIBLE = 0.01  # of a limit's scale or a control's range: left for the rounding loop to mend
MARGIN_GROWTH = 1.5  # times the excess that remains
MAX_SHARE_OF_TOLERANCE = 0.9  # that the margin for rounding may take of an equality's band

_BOUNDARY_PRIORITY = 30.0  # leaving the measured region costs this many times more than breaking a limit


@dataclass(frozen=True, eq=False)
class MeanTerm:
    """A weighted mean of a quantity over some positions on the axes."""

    differentiate: Differentiator
    positions: Floats
    weights: Floats


@dataclass(frozen=True, eq=False)
class LimitTerm:
    """A limit's excess at its active points.

    Attributes:
        caution: How strictly the limit applies at each point; see `CellRegion.caution`.
        margins: How far below zero the excess must stay at each point, as a share of `scale`.
        tilts: Times the scaled values, added to each point's scaled excess; see `active_steps`.
    """

    differentiate: Differentiator
    positions: Floats
    caution: Floats
    scale: float
    margins: Floats
    tilts: Any = None

    def tilts_of(self, value_count: int) -> Any:
        """The tilts as a sparse matrix of the shape (points, values), also if there are none."""
        return sparse.csr_array((len(self.positions), value_count)) if self.tilts is None else self.tilts


@dataclass(frozen=True, eq=False)
class MeanFormulas:
    """The objective and the budgets, as formulas of weighted means.

    Attributes:
        offsets: Added to each mean.
        tilts: Times the scaled values, added to each mean too; shape (means, values).
        scales: By which the objective and each budget are divided.
        margins: How far below zero each budget must stay, in its scale.
        cell_count: How many cells the objective stands for; it is multiplied by this.
    """

    formulas: Formulas
    terms: Sequence[MeanTerm]
    offsets: Floats
    tilts: Floats
    scales: Floats
    margins: Floats
    cell_count: int


@stored("calibration.boundary_cuts")
@dataclass(frozen=True, eq=False)
class BoundaryCuts:
    """Faces of the measured region, each `normal @ (settings of its cell / span) <= offset`.

    Attributes:
        positions: Where they apply instead, in the form of the grid's `surroundings`.
    """

    cells: Integers
    normals: Floats
    offsets: Floats
    positions: Floats | None = None


class MapProgramme:
    """The programme above. Its rows are the limits, the budgets, the cuts and the steps, in that order.

    Args:
        values: Those that are not movable stay as they are here.
        slack_price: The cost of one unit of a limit's scaled excess.
        minimax: Give each limit one slack for all its points, which minimises its largest excess.

    Attributes:
        size: How many of the variables are map values. The slacks follow them.
        source: For each row, the number of its group: each limit, each budget, the cuts, the steps.
    """

    def __init__(
        self,
        grid: Grid,
        values: Floats,
        *,
        means: MeanFormulas,
        limits: Sequence[LimitTerm],
        cuts: BoundaryCuts,
        smoothness: Smoothness,
        slack_price: float,
        minimax: bool = False,
    ) -> None:
        self.grid = grid
        self.means = means
        self.limits = limits
        self.size = int(grid.movable.sum())
        self._smoothness = smoothness
        self._held = np.where(grid.movable, 0, values)

        self._cut_normals = cuts.normals

        self._lay_out_points(cuts)
        self._lay_out_rows(cuts)
        self._lay_out_slacks(cuts, slack_price, minimax)
        self._lay_out_bounds(cuts)
        movable_lookup = self._lookup[:, grid.movable].tocoo()
        self._lay_out_jacobian(movable_lookup)
        self._lay_out_hessian(movable_lookup)

    def start(self, values: Floats) -> Floats:
        """The variables for these map values, with slacks that make them feasible."""
        x = np.zeros(len(self.bounds[0]))
        x[: self.size] = (values / self.grid.value_span)[self.grid.movable]
        excess = np.nan_to_num(self.evaluate(x).constraints - self.constraint_bounds[1])
        np.maximum.at(x, self.size + self._slack_of_row, excess[self._soft_rows] * self._prices)
        return x

    def values(self, x: Floats) -> Floats:
        """The map values in the variables."""
        movable = self.grid.movable
        values = self._held.copy()
        values[movable] = x[: self.size] * self.grid.value_span[movable]
        return values

    def shortfalls(self, x: Floats) -> Floats:
        """The most by which each tightened limit, each budget and then the cuts are missed."""
        by_row = x[self.size + self._slack_of_row] / self._prices
        largest = np.zeros(self._group_count - 1)
        np.maximum.at(largest, self.source[self._soft_rows], by_row)
        return largest

    def forces(self, x: Floats, multipliers: Floats) -> Floats:
        """Each group's summed |multiplier * derivative| on each value; shape (groups, values)."""
        rows, columns = self.jacobian_pattern
        by_entry = abs(self.evaluate(x).jacobian * multipliers[rows])
        by_variable = np.zeros((self._group_count, len(x)))
        np.add.at(by_variable, (self.source[rows], columns), by_entry)
        by_value = np.zeros((self._group_count, len(self._held)))
        by_value[:, self.grid.movable] = by_variable[:, : self.size]
        return by_value

    def multipliers_by_cell(self, multipliers: Floats) -> Floats:
        """Those of the limits and the cuts, shared among the cells around them; shape (groups, cells)."""
        rows = self._row_of_point
        shape = (self._group_count, len(rows))
        by_point = sparse.csr_array((multipliers[rows], (self.source[rows], np.arange(len(rows)))), shape)
        weights = interpolation(self.grid.breakpoints, self._on_axes[self._mean_point_count :])
        return np.asarray((by_point @ weights).toarray())

    def evaluate(self, x: Floats) -> ProgrammeValues:
        """The objective, the rows and their derivatives."""
        grid = self.grid
        formulas = self.means.formulas
        values = self.values(x)
        slacks = x[self.size :]
        points = self._at_points(values)
        summed = self._mean_point_count
        u = values / grid.value_span

        # The objective and the budgets, and how much each point of a mean counts in each of them.
        means = points.value[:summed] @ self._mean_weights + self.means.offsets + self.means.tilts @ u
        factors = np.r_[self.means.cell_count, np.ones(len(self.means.margins))] / self.means.scales
        totals = formulas.totals(means) * factors
        by_mean = formulas.slopes(means).T * factors
        point_weights = self._mean_weights @ by_mean
        by_reading = points.gradient[:summed].reshape(-1, 1) * point_weights.repeat(grid.logic.width, axis=0)
        total_gradients = (self._mean_lookup_transposed @ by_reading).T
        total_gradients += by_mean.T @ self.means.tilts[:, grid.movable]

        half_penalty_gradient = self._smoothness.matrix @ u - self._smoothness.linear
        penalty = u @ (half_penalty_gradient - self._smoothness.linear)

        constraints = np.zeros(len(self.source))
        constraints[self._row_of_point] = points.value[summed:]
        constraints[: self._budget_rows.start] += self._limit_tilts @ u
        constraints[self._budget_rows] = totals[1:]
        constraints[self._soft_rows.stop :] = self._smoothness.steps @ x[: self.size]
        constraints[self._soft_rows] -= slacks[self._slack_of_row] / self._prices
        limit_entries = self._limit_shares * points.gradient.ravel()[self._limit_readings]

        def hessian(objective_weight: float, multipliers: Floats) -> Floats:
            of_means = point_weights @ np.r_[objective_weight, multipliers[self._budget_rows]]
            weights = np.r_[of_means, multipliers[self._row_of_point]]
            entries = (points.hessian * weights[: self._curved_count, None, None]).ravel()
            return np.asarray(self._hessian_assembly @ entries + objective_weight * self._penalty_entries)

        return ProgrammeValues(
            objective=float(totals[0] + penalty + slacks.sum()),
            gradient=np.r_[
                total_gradients[0] + 2 * half_penalty_gradient[grid.movable], np.ones(len(slacks))
            ],
            constraints=constraints,
            jacobian=np.r_[limit_entries, total_gradients[1:].ravel(), self._constant_entries],
            hessian=hessian,
        )

    def _at_points(self, values: Floats) -> Derivatives:
        """Each term's scaled quantity and each cut at its points, with derivatives by the scaled readings."""
        grid = self.grid
        logic = grid.logic
        readings = (self._lookup @ values).reshape(-1, logic.width)
        inputs = grid.inputs(self._on_axes, logic.settings(self._positions, readings))
        *by_term, at_cuts = np.split(inputs, np.cumsum(self._point_counts)[:-1])
        parts = []
        for expand, scale, x in zip(self._expansions, self._scales, by_term, strict=True):
            if len(x):
                derivatives = expand(x)
                parts.append([part / scale for part in derivatives])
        normals = self._cut_normals
        flat = np.zeros((len(normals), grid.control_count, grid.control_count))
        parts.append([np.sum(normals * at_cuts[:, grid.columns] / grid.span, axis=1), normals, flat])
        value, gradient, hessian = (np.concatenate(part) for part in zip(*parts, strict=True))
        if self._is_linear:
            return Derivatives(value=value, gradient=gradient, hessian=hessian[: self._curved_count])

        scales = grid.reading_scales
        slopes = logic.slopes(self._positions, readings, scales) / grid.span[:, None]
        bending = logic.weighted_curvature(self._positions, readings, scales, gradient / grid.span)
        return Derivatives(
            value=value,
            gradient=np.einsum("pc,pcr->pr", gradient, slopes),
            hessian=slopes.swapaxes(1, 2) @ hessian @ slopes + bending,
        )

    def _lay_out_points(self, cuts: BoundaryCuts) -> None:
        """All points in one list: those of the means, those of the limits, and those of the cuts."""
        self._expansions: list[Expansion] = []
        self._scales: list[float] = []
        positions = []
        for mean in self.means.terms:
            self._expansions.append(Expansion(mean.differentiate, np.ones(len(mean.weights))))
            self._scales.append(1.0)
            positions.append(mean.positions)
        for limit in self.limits:
            self._expansions.append(Expansion(limit.differentiate, limit.caution))
            self._scales.append(limit.scale)
            positions.append(limit.positions)
        positions.append(self.grid.cell_positions[cuts.cells] if cuts.positions is None else cuts.positions)
        self._positions = np.vstack([self.grid.surroundings.widened(part) for part in positions])
        self._on_axes = self._positions[:, : len(self.grid.axes)]
        self._is_linear = self.grid.logic.is_identity and self.grid.is_direct.all()
        self._curved_count = len(self._positions)  # the points that add to the Hessian
        if self._is_linear:
            self._curved_count -= len(cuts.cells)
        self._point_counts = [len(part) for part in positions]
        self._lookup = self.grid.logic.lookup(self._positions)
        self._mean_weights = block_diag(*(mean.weights[:, None] for mean in self.means.terms))
        self._mean_point_count = len(self._mean_weights)

    def _lay_out_rows(self, cuts: BoundaryCuts) -> None:
        limit_counts = [len(limit.positions) for limit in self.limits]
        budget_counts = [1 for _ in self.means.margins]
        counts = [*limit_counts, *budget_counts, len(cuts.cells), len(self._smoothness.low)]
        self._group_count = len(counts)
        self.source = np.repeat(np.arange(len(counts)), counts)

        first_budget = sum(limit_counts)
        self._first_cut = first_budget + len(budget_counts)
        self._row_of_point = np.r_[:first_budget, self._first_cut : self._first_cut + len(cuts.cells)]
        self._budget_rows = slice(first_budget, self._first_cut)
        self._soft_rows = slice(0, self._first_cut + len(cuts.cells))  # all that have a slack

    def _lay_out_slacks(self, cuts: BoundaryCuts, slack_price: float, minimax: bool) -> None:
        """Rows with the same key share a slack. The cuts of one cell always do."""
        keys = np.arange(self._first_cut)
        priorities = np.ones(self._soft_rows.stop)
        if minimax:
            keys = self.source[: self._first_cut]
            priorities *= self.means.cell_count
        cut_keys = self._first_cut + self._group_count + cuts.cells
        distinct, self._slack_of_row = np.unique(np.r_[keys, cut_keys], return_inverse=True)
        self._slack_count = len(distinct)

        priorities[self._budget_rows] = self.means.cell_count
        priorities[self._first_cut :] *= _BOUNDARY_PRIORITY
        self._prices = slack_price * priorities

    def _lay_out_bounds(self, cuts: BoundaryCuts) -> None:
        """The bounds of all rows and variables."""
        grid = self.grid
        limit_bounds = [-limit.margins for limit in self.limits]
        self.constraint_bounds = (
            np.r_[np.full(self._soft_rows.stop, -np.inf), self._smoothness.low],
            np.concatenate([*limit_bounds, -self.means.margins, cuts.offsets, self._smoothness.high]),
        )
        self.bounds = (
            np.r_[(grid.low / grid.value_span)[grid.movable], np.zeros(self._slack_count)],
            np.r_[(grid.high / grid.value_span)[grid.movable], np.full(self._slack_count, np.inf)],
        )

    def _lay_out_jacobian(self, lookup: Any) -> None:
        """The blocks of entries: the limits and cuts, the budgets (dense), the slacks, steps and tilts."""
        width = self.grid.logic.width
        mean_readings = self._mean_point_count * width
        self._mean_lookup_transposed = lookup.tocsr()[:mean_readings].T.tocsr()
        of_limit = lookup.row >= mean_readings
        self._limit_readings = lookup.row[of_limit]
        self._limit_shares = lookup.data[of_limit]
        linear = self._smoothness.steps.tocoo()
        of_limits = [limit.tilts_of(len(self._held)) for limit in self.limits]
        self._limit_tilts = sparse.vstack([sparse.csr_array((0, len(self._held))), *of_limits], format="csr")
        tilts = self._limit_tilts[:, self.grid.movable].tocoo()
        self._constant_entries = np.r_[-1 / self._prices, linear.data, tilts.data]

        budgets = np.arange(self._budget_rows.start, self._budget_rows.stop)
        blocks = [
            (
                self._row_of_point[lookup.row[of_limit] // width - self._mean_point_count],
                lookup.col[of_limit],
            ),
            (budgets.repeat(self.size), np.tile(np.arange(self.size), len(budgets))),
            (np.arange(self._soft_rows.stop), self.size + self._slack_of_row),
            (self._soft_rows.stop + linear.row, linear.col),
            (tilts.row, tilts.col),
        ]
        self.jacobian_pattern = (
            np.concatenate([rows for rows, _ in blocks]),
            np.concatenate([columns for _, columns in blocks]),
        )

    def _lay_out_hessian(self, lookup: Any) -> None:
        """The matrix that turns the entries of every H_p into the lower triangle of sum L_p' H_p L_p."""
        width = self.grid.logic.width
        point_count = self._curved_count
        lookup = lookup.tocsr()[: point_count * width].tocoo()

        # Every pair of the lookup's entries that belong to the same point.
        membership = sparse.csr_array(
            (np.ones(lookup.nnz), (np.arange(lookup.nnz), lookup.row // width)), (lookup.nnz, point_count)
        )
        first, second = (membership @ membership.T).nonzero()
        is_lower = lookup.col[first] >= lookup.col[second]
        first = first[is_lower]
        second = second[is_lower]
        entry_of_point = lookup.row[first].astype(np.int64) * width + lookup.row[second] % width
        factors = lookup.data[first] * lookup.data[second]

        movable = self.grid.movable
        penalty = sparse.tril(sparse.csr_array(self._smoothness.matrix)[movable][:, movable], format="coo")
        rows = np.r_[lookup.col[first], penalty.row]
        columns = np.r_[lookup.col[second], penalty.col]
        distinct, slots = np.unique(rows.astype(np.int64) * self.size + columns, return_inverse=True)
        self.hessian_pattern = np.divmod(distinct, self.size)
        self._hessian_assembly = sparse.csr_array(
            (factors, (slots[: len(factors)], entry_of_point)),
            shape=(len(distinct), point_count * width * width),
        )
        self._penalty_entries = np.bincount(slots[len(factors) :], 2 * penalty.data, len(distinct))
