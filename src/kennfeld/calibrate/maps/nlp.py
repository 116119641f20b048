"""All cells of all maps as one sparse nonlinear programme.

The variables are the movable values divided by their measured ranges, followed by the slacks of the
limits, the budgets and the cells with hull faces. Slack is dear but unbounded, so the programme
always has a solution, and an impossible study ends at the maps that miss by the least.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from kennfeld.calibrate.maps.derivatives import Differentiator, Expansion
from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.problem.formulas import Formulas
from kennfeld.core.arrays import Floats, Integers
from kennfeld.solvers.nlp import ProgrammeValues

_HULL_PRIORITY = 30.0  # leaving the hull costs this many times more than breaking a limit


@dataclass(frozen=True, eq=False)
class Term:
    """A quantity at some positions, divided by `scale`.

    Attributes:
        numbers: For a mean, the weight of each position. For a limit, how far below zero it must stay there.
    """

    differentiate: Differentiator
    positions: Floats
    caution: Floats
    scale: float
    numbers: Floats


@dataclass(frozen=True, eq=False)
class Sums:
    """The objective and the budgets, as formulas of weighted sums.

    Attributes:
        offsets: Added to each sum.
        scales: By which the objective and each budget are divided.
        margins: How far below zero each budget must stay, in its scale.
        cells: How many cells the objective stands for; it is multiplied by this.
    """

    formulas: Formulas
    terms: Sequence[Term]
    offsets: Floats
    scales: Floats
    margins: Floats
    cells: int


@dataclass(frozen=True, eq=False)
class Faces:
    """Hull faces `normals @ (settings of the cell / span) <= offsets`."""

    cells: Integers
    normals: Floats
    offsets: Floats


@dataclass(frozen=True, eq=False)
class Ties:
    """What ties the scaled values u: the penalty `u' matrix u - 2 pull' u`, and `low <= steps @ u <= high`.

    `steps` is over the movable values only.
    """

    matrix: Any
    pull: Floats
    steps: Any
    low: Floats
    high: Floats


class MapProgramme:
    """Minimise the objective and the penalty under limits, budgets, faces and steps: the rows, in that order.

    Args:
        values: Those that are not movable stay as they are here.
        slack_price: The cost of one unit of a limit's scaled excess.
        evenly: Give each limit one slack for all its points, which makes its largest excess least.
    """

    def __init__(
        self,
        grid: Grid,
        values: Floats,
        sums: Sums,
        limits: Sequence[Term],
        faces: Faces,
        ties: Ties,
        slack_price: float,
        evenly: bool = False,
    ) -> None:
        self.grid, self.sums, self.limits, self._ties = grid, sums, limits, ties
        self._terms, self._held = [*sums.terms, *limits], np.where(grid.movable, 0, values)
        self.size = size = int(grid.movable.sum())
        self._expansions = [Expansion(term.differentiate, term.caution, grid.width) for term in self._terms]
        self._positions = np.vstack([term.positions for term in self._terms])
        self._lookup = grid.lookup(self._positions)
        self._counts = [len(term.positions) for term in self._terms]
        self._summed = sum(self._counts[: len(sums.terms)])

        # The source of a row is its limit, its budget, the hull or the steps.
        counts = [*self._counts[len(sums.terms) :], *[1] * len(sums.margins), len(faces.cells), len(ties.low)]
        self.source = np.repeat(np.arange(len(counts)), counts)
        self._local, self._curved = sum(counts[: len(limits)]), sum(counts[:-2])
        owners = self.source[: self._curved] if evenly else np.arange(self._curved)
        self._slack = np.unique(np.r_[owners, self._curved + len(counts) + faces.cells], return_inverse=True)[
            1
        ]
        priorities = np.full(len(self._slack), 1.0 * (sums.cells if evenly else 1))
        priorities[self._local : self._curved] = sums.cells
        priorities[self._curved :] *= _HULL_PRIORITY
        self._prices, slacks = slack_price * priorities, int(self._slack.max(initial=-1)) + 1

        rows = np.arange(len(faces.cells)).repeat(grid.width)
        shape = len(faces.cells), grid.at_cells.shape[0]
        hull = (
            sparse.csr_array((faces.normals.ravel(), (rows, grid.rows(faces.cells))), shape) @ grid.at_cells
        )
        self._linear = sparse.vstack([hull[:, grid.movable], ties.steps], format="csr")
        offsets = faces.offsets - hull @ (self._held / grid.unit)
        upper = np.concatenate([*(-limit.numbers for limit in limits), -sums.margins, offsets, ties.high])
        self.constraint_bounds = np.r_[np.full(len(self._slack), -np.inf), ties.low], upper
        self.bounds = (
            np.r_[(grid.low / grid.unit)[grid.movable], np.zeros(slacks)],
            np.r_[(grid.high / grid.unit)[grid.movable], np.full(slacks, np.inf)],
        )
        shares = self._lookup[:, grid.movable].tocoo()
        self._lay_out_jacobian(shares)
        self._lay_out_hessian(shares, sparse.csr_array(ties.matrix)[grid.movable][:, grid.movable], size)

    def start(self, values: Floats) -> Floats:
        """The variables for these map values, with slacks that make them feasible."""
        x = np.zeros(len(self.bounds[0]))
        x[: self.size] = (values / self.grid.unit)[self.grid.movable]
        over = np.nan_to_num(self.evaluate(x).constraints - self.constraint_bounds[1])[: len(self._slack)]
        np.maximum.at(x, self.size + self._slack, over * self._prices)
        return x

    def values(self, x: Floats) -> Floats:
        """The map values in the variables."""
        values = self._held.copy()
        values[self.grid.movable] = x[: self.size] * self.grid.unit[self.grid.movable]
        return values

    def shortfalls(self, x: Floats) -> Floats:
        """The most by which each tightened limit, each budget and then the hull are missed."""
        largest = np.zeros(len(self.limits) + len(self.sums.margins) + 1)
        np.maximum.at(largest, self.source[: len(self._slack)], x[self.size + self._slack] / self._prices)
        return largest

    def forces(self, x: Floats, multipliers: Floats) -> Floats:
        """How hard each limit, each budget, the hull and the steps push on each value."""
        rows, columns = self.jacobian_pattern
        pushes = np.zeros((len(self.limits) + len(self.sums.margins) + 2, len(x)))
        np.add.at(pushes, (self.source[rows], columns), abs(self.evaluate(x).jacobian * multipliers[rows]))
        by_value = np.zeros((len(pushes), len(self._held)))
        by_value[:, self.grid.movable] = pushes[:, : self.size]
        return by_value

    def evaluate(self, x: Floats) -> ProgrammeValues:
        grid, sums, values, slacks = self.grid, self.sums, self.values(x), x[self.size :]
        pieces = np.split(grid.inputs(self._positions, self._lookup @ values), np.cumsum(self._counts)[:-1])
        parts = [
            [part / term.scale for part in expand(piece, piece[:, grid.columns] / grid.span)]
            for term, expand, piece in zip(self._terms, self._expansions, pieces, strict=True)
            if len(piece)
        ]
        value, slope, curvature = (np.concatenate(part) for part in zip(*parts, strict=True))
        means = value[: self._summed] @ self._summing + sums.offsets
        factors = np.r_[sums.cells, np.ones(len(sums.margins))] / sums.scales
        totals = sums.formulas.totals(means) * factors
        # How much each summed point counts in the objective and in each budget.
        counting = self._summing @ (sums.formulas.slopes(means).T * factors)
        by_setting = slope[: self._summed].reshape(-1, 1) * counting.repeat(grid.width, axis=0)
        gradients = (self._to_values @ by_setting).T
        u = values / grid.unit
        pull = self._ties.matrix @ u - self._ties.pull

        def hessian(weight: float, multipliers: Floats) -> Floats:
            """Without the curvature of the formulas of the sums, which would make it dense."""
            summed = counting @ np.r_[weight, multipliers[self._local : self._curved]]
            entries = (curvature * np.r_[summed, multipliers[: self._local]][:, None, None]).ravel()
            return np.asarray(self._spread @ entries + weight * self._penalty_entries)

        constraints = np.r_[value[self._summed :], totals[1:], self._linear @ x[: self.size]]
        constraints[: len(self._slack)] -= slacks[self._slack] / self._prices
        setting, share = self._limit_entries
        return ProgrammeValues(
            objective=float(totals[0] + u @ (pull - self._ties.pull) + slacks.sum()),
            gradient=np.r_[gradients[0] + 2 * pull[grid.movable], np.ones(len(slacks))],
            constraints=constraints,
            jacobian=np.r_[share * slope.ravel()[setting], gradients[1:].ravel(), self._constant_entries],
            hessian=hessian,
        )

    def _lay_out_jacobian(self, shares: Any) -> None:
        width, budgets = self.grid.width, np.arange(self._local, self._curved)
        self._summing = block_diag(*(term.numbers[:, None] for term in self.sums.terms))
        self._to_values = shares.tocsr()[: self._summed * width].T.tocsr()
        local, linear = shares.row >= self._summed * width, self._linear.tocoo()
        self._limit_entries = shares.row[local], shares.data[local]
        self._constant_entries = np.r_[-1 / self._prices, linear.data]
        rows = shares.row[local] // width - self._summed, budgets.repeat(self.size)
        columns = shares.col[local], np.tile(np.arange(self.size), len(budgets))
        self.jacobian_pattern = (
            np.concatenate([*rows, np.arange(len(self._slack)), self._curved + linear.row]),
            np.concatenate([*columns, self.size + self._slack, linear.col]),
        )

    def _lay_out_hessian(self, shares: Any, penalty: Any, size: int) -> None:
        """Build the matrix that spreads each point's small Hessian over the pairs of its values."""
        width, points = self.grid.width, len(self._positions)
        entries = np.ones(shares.nnz), (np.arange(shares.nnz), shares.row // width)
        members = sparse.csr_array(entries, (shares.nnz, points))
        first, second = (members @ members.T).nonzero()
        lower = shares.col[first] >= shares.col[second]
        first, second = first[lower], second[lower]
        sources = shares.row[first].astype(np.int64) * width + shares.row[second] % width

        penalty = sparse.tril(penalty, format="coo")
        rows, columns = np.r_[shares.col[first], penalty.row], np.r_[shares.col[second], penalty.col]
        unique, slot = np.unique(rows.astype(np.int64) * size + columns, return_inverse=True)
        self.hessian_pattern = np.divmod(unique, size)
        factors, shape = shares.data[first] * shares.data[second], (len(unique), points * width * width)
        self._spread = sparse.csr_array((factors, (slot[: len(factors)], sources)), shape=shape)
        self._penalty_entries = np.bincount(slot[len(factors) :], 2 * penalty.data, len(unique))
