"""All cells of all maps as one sparse nonlinear programme.

The variables are the cells' values divided by their measured ranges, followed by one slack for each
limit at a point and for each cell with hull faces. Slack is dear but unbounded, so the programme
always has a solution, and an impossible study ends at the maps that miss by the least.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from kennfeld.calibrate.derivatives import Differentiator, Expansion
from kennfeld.calibrate.grid import Grid
from kennfeld.core.arrays import Floats, Integers
from kennfeld.solvers.nlp import Evaluation

_HULL_PRIORITY = 30.0  # leaving the hull costs this many times more than breaking a limit


@dataclass(frozen=True, eq=False)
class Term:
    """A quantity at some audit points, divided by `scale`. As a limit, it must stay below `-margins`."""

    differentiate: Differentiator
    points: Integers
    caution: Floats
    scale: float
    margins: Floats


@dataclass(frozen=True, eq=False)
class Faces:
    """Hull faces `normals @ variables of the cell <= offsets`."""

    cells: Integers
    normals: Floats
    offsets: Floats


class MapProgramme:
    """Minimise the objective's sum plus `u' penalty u` for each map u, under limits, faces and steps.

    Args:
        grid: The unknowns.
        objective: Summed over its points.
        limits: One row for each of their points.
        faces: One row each.
        penalty: A sparse symmetric matrix over the cells.
        max_step: For each control, in the variables' scale; infinite for none.
        slack_price: The cost of one unit of a limit's scaled excess.
    """

    def __init__(
        self,
        grid: Grid,
        objective: Term,
        limits: Sequence[Term],
        faces: Faces,
        penalty: Any,
        max_step: Floats,
        slack_price: float,
    ) -> None:
        self.grid, self.terms, self.slack_price = grid, [objective, *limits], slack_price
        self.width = width = len(grid.controls)
        self.size = grid.cells * width
        self._expansions = [Expansion(term.differentiate, term.caution, width) for term in self.terms]
        self.limit_rows = sum(len(limit.points) for limit in limits)
        self.points = np.concatenate([term.points for term in self.terms])
        self.weights = grid.weights[self.points]
        self.penalty = sparse.kron(penalty, sparse.eye_array(width), format="csr")

        faced, face_slack = np.unique(faces.cells, return_inverse=True)
        slacks = self.limit_rows + len(faced)
        self.face_slack = self.size + self.limit_rows + face_slack
        columns = np.column_stack([faces.cells[:, None] * width + np.arange(width), self.face_slack])
        entries = np.column_stack([faces.normals, np.full(len(columns), -1 / (slack_price * _HULL_PRIORITY))])
        hull = sparse.csr_array(
            (entries.ravel(), (np.arange(len(columns)).repeat(width + 1), columns.ravel())),
            shape=(len(columns), self.size + slacks),
        )
        limited = np.flatnonzero(np.isfinite(max_step))
        steps = sparse.kron(grid.steps, sparse.eye_array(width, format="csr")[limited], format="csr")
        steps.resize((steps.shape[0], self.size + slacks))
        self.linear = sparse.vstack([hull, steps], format="csr")
        self.face_rows = len(columns)

        step_bounds = np.tile(max_step[limited], grid.steps.shape[0])
        upper = np.concatenate([*(-limit.margins for limit in limits), faces.offsets, step_bounds])
        self.constraint_bounds = np.r_[np.full(len(upper) - len(step_bounds), -np.inf), -step_bounds], upper
        self.bounds = (
            np.r_[np.tile(grid.low / grid.span, grid.cells), np.zeros(slacks)],
            np.r_[np.tile(grid.high / grid.span, grid.cells), np.full(slacks, np.inf)],
        )
        self._lay_out_jacobian()
        self._lay_out_hessian()

    def start(self, values: Floats) -> Floats:
        """The variables for these map values, with slacks that make them feasible."""
        x = np.zeros(len(self.bounds[0]))
        x[: self.size] = (values / self.grid.span).ravel()
        over = np.nan_to_num(self.evaluate(x).constraints - self.constraint_bounds[1]) * self.slack_price
        x[self.size : self.size + self.limit_rows] = np.maximum(over[: self.limit_rows], 0)
        np.maximum.at(x, self.face_slack, _HULL_PRIORITY * over[self.limit_rows :][: self.face_rows])
        return x

    def values(self, x: Floats) -> Floats:
        """The map values in the variables."""
        return np.asarray(x[: self.size].reshape(-1, self.width) * self.grid.span)

    def shortfalls(self, x: Floats) -> Floats:
        """By how much each tightened limit, and then each faced cell, is missed."""
        return x[self.size :] / self.slack_price

    def forces(self, x: Floats, multipliers: Floats) -> Floats:
        """How hard each limit, then the hull, then `max_step` push on each cell; shape (sources, cells)."""
        rows, columns = self.jacobian_pattern
        counts = [*(len(term.points) for term in self.terms[1:]), self.face_rows]
        source = np.searchsorted(np.cumsum(counts), rows, side="right")
        pushes = np.zeros((len(counts) + 1, len(x)))
        np.add.at(pushes, (source, columns), abs(self.evaluate(x).jacobian * multipliers[rows]))
        return np.asarray(pushes[:, : self.size].reshape(len(pushes), -1, self.width).sum(axis=2))

    def evaluate(self, x: Floats) -> Evaluation:
        u, slacks = x[: self.size], x[self.size :]
        inputs = self.grid.inputs(self.points, self.weights @ self.values(x))
        pieces = np.split(inputs, np.cumsum([len(term.points) for term in self.terms])[:-1])
        parts = [
            [part / term.scale for part in expand(piece, piece[:, self.grid.columns] / self.grid.span)]
            for term, expand, piece in zip(self.terms, self._expansions, pieces, strict=True)
            if len(piece)
        ]
        value, slope, curvature = (np.concatenate(part) for part in zip(*parts, strict=True))
        summed = len(self.terms[0].points)
        pull = self.penalty @ u

        def hessian(weight: float, multipliers: Floats) -> Floats:
            factors = np.r_[np.full(summed, weight), multipliers[: self.limit_rows]]
            entries = (curvature * factors[:, None, None]).ravel()
            return np.asarray(self._spread @ entries + weight * self._penalty_entries)

        row, share = self._limit_entries
        return Evaluation(
            objective=float(value[:summed].sum() + u @ pull + slacks.sum()),
            gradient=np.r_[(self._to_cells @ slope[:summed]).ravel() + 2 * pull, np.ones(len(slacks))],
            constraints=np.r_[value[summed:] - slacks[: self.limit_rows] / self.slack_price, self.linear @ x],
            jacobian=np.r_[(share[:, None] * slope[summed + row]).ravel(), self._constant_entries],
            hessian=hessian,
        )

    def _lay_out_jacobian(self) -> None:
        summed, width = len(self.terms[0].points), self.width
        self._to_cells = self.weights[:summed].T.tocsr()
        shares, linear, slack = self.weights[summed:].tocoo(), self.linear.tocoo(), np.arange(self.limit_rows)
        self._limit_entries = shares.row, shares.data
        self._constant_entries = np.r_[np.full(self.limit_rows, -1 / self.slack_price), linear.data]
        self.jacobian_pattern = (
            np.r_[shares.row.repeat(width), slack, self.limit_rows + linear.row],
            np.r_[(shares.col[:, None] * width + np.arange(width)).ravel(), self.size + slack, linear.col],
        )

    def _lay_out_hessian(self) -> None:
        """Build the matrix that spreads each point's small Hessian over the pairs of its cells."""
        shares, width = self.weights.tocoo(), self.width
        members = sparse.csr_array((np.ones(shares.nnz), (np.arange(shares.nnz), shares.row)))
        first, second = (members @ members.T).nonzero()
        i, j = np.divmod(np.arange(width * width), width)
        rows, columns = shares.col[first, None] * width + i, shares.col[second, None] * width + j
        lower = rows >= columns
        sources = (shares.row[first, None] * width * width + np.arange(width * width))[lower]
        factors = np.broadcast_to((shares.data[first] * shares.data[second])[:, None], lower.shape)[lower]

        penalty = sparse.tril(self.penalty, format="coo")
        keys = (
            np.r_[rows[lower], penalty.row].astype(np.int64) * self.size + np.r_[columns[lower], penalty.col]
        )
        unique, slot = np.unique(keys, return_inverse=True)
        self.hessian_pattern = np.divmod(unique, self.size)
        shape = len(unique), len(self.points) * width * width
        self._spread = sparse.csr_array((factors, (slot[: len(factors)], sources)), shape=shape)
        self._penalty_entries = np.bincount(slot[len(factors) :], 2 * penalty.data, len(unique))
