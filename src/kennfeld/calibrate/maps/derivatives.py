"""A quantity near a point, as a quadratic in the controls that is fitted to a few of its values.

The variables are the controls, each divided by its range. Around a centre c, with a step h and the unit
vectors e_i, finite differences give the gradient g and the Hessian H:

    g_i  = (f(c + h e_i) - f(c - h e_i)) / 2h
    H_ii = (f(c + h e_i) - 2 f(c) + f(c - h e_i)) / h^2
    H_ij = (f(c + h e_i + h e_j) - f(c + h e_i) - f(c + h e_j) + f(c)) / h^2

The quadratic f(c + d) = f(c) + g'd + d'Hd / 2 then stands for the quantity while no part of d exceeds h.
Its error is of the order h^3. For a few controls this takes about as much arithmetic as automatic
differentiation would, and nothing has to be compiled.

The centre is not the point itself, but the nearest node of a lattice with the spacing h. So the solver
asks the model for the same nodes in every solve, and `prediction_cache` has most of them already.

Each quadratic is checked at one further point, half a step from the centre along every variable. If it
misses that, as it does at a kink or a steep onset, a finer lattice is tried. The last resort is the finest
step around the point itself.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.problem.quantities import Quantity
from kennfeld.core.arrays import Floats, Integers

# Powers of two, so that neighbouring centres share nodes to the last bit.
_LATTICE_STEPS = (2**-6, 2**-8)
_FINEST_STEP = 2**-10
_MAX_ERROR = 0.003  # of the quantity's largest change within one step
_ROUND_OFF = 1e-10  # of its value
_CREEPING = 0.25  # of the radius: the longest step that counts as creeping


class Derivatives(NamedTuple):
    """Shapes (points,), (points, variables) and (points, variables, variables)."""

    value: Floats
    gradient: Floats
    hessian: Floats


@dataclass(frozen=True, eq=False)
class Quadratics:
    """One quadratic for each of some points.

    Attributes:
        centres: Shape (points, variables).
        radii: How far each variable may lie from its centre, shape (points,).
    """

    centres: Floats
    radii: Floats
    at_centres: Derivatives

    def at(self, variables: Floats) -> Derivatives:
        """Each quadratic at its own row of `variables`."""
        value, gradient, hessian = self.at_centres
        offsets = variables - self.centres
        gradient_change = np.einsum("pij,pj->pi", hessian, offsets)
        return Derivatives(
            value=value + np.einsum("pi,pi->p", gradient + gradient_change / 2, offsets),
            gradient=gradient + gradient_change,
            hessian=hessian,
        )

    def replace_rows(self, rows: Integers, others: "Quadratics") -> None:
        """Put `others` in the place of these quadratics."""
        self.centres[rows] = others.centres
        self.radii[rows] = others.radii
        for own, other in zip(self.at_centres, others.at_centres, strict=True):
            own[rows] = other


class Differentiator:
    """A quantity's value, gradient and Hessian by the scaled controls.

    A control with levels is never moved, since a formula may compare it with one. Its derivatives are zero.
    """

    def __init__(self, quantity: Quantity, grid: Grid) -> None:
        self._quantity = quantity
        self._columns = grid.columns
        self._span = grid.span
        self._free = np.flatnonzero(~grid.discrete)
        self._free_columns = np.array(grid.columns)[self._free]

        # In steps: the centre, each variable up, each one down, each pair up, and the point of the check.
        units = np.eye(len(self._free))
        self._pairs = np.array(list(combinations(range(len(units)), 2)), dtype=np.int64).reshape(-1, 2)
        pairs_up = units[self._pairs].sum(axis=1)
        self._stencil = np.vstack([np.zeros(len(units)), units, -units, pairs_up, np.full(len(units), -0.5)])

    def __call__(self, x: Floats, caution: Floats) -> Derivatives:
        """At the model inputs `x`, each row with its own `caution`."""
        return self.quadratics(x, caution).at(self.variables(x))

    def variables(self, x: Floats) -> Floats:
        """The scaled controls in rows of model inputs."""
        return np.asarray(x[:, self._columns] / self._span)

    def quadratics(self, x: Floats, caution: Floats, steps: tuple[float, ...] = _LATTICE_STEPS) -> Quadratics:
        """For each row, the quadratic on the first of these lattices that passes its check."""
        centres = self.variables(x)
        if not steps:
            return self._fit(x, caution, centres, _FINEST_STEP)[0]
        step = steps[0]
        centres[:, self._free] = np.round(centres[:, self._free] / step) * step
        quadratics, failed = self._fit(x, caution, centres, step)
        if len(failed):
            quadratics.replace_rows(failed, self.quadratics(x[failed], caution[failed], steps[1:]))
        return quadratics

    def _fit(self, x: Floats, caution: Floats, centres: Floats, step: float) -> tuple[Quadratics, Integers]:
        """The quadratics around these centres, and the rows of those that fail their check."""
        free = self._free
        count = len(free)
        points = x[:, None].repeat(len(self._stencil), axis=1)
        points[..., self._free_columns] = (centres[:, None, free] + step * self._stencil) * self._span[free]
        values = self._quantity.evaluate(points.reshape(-1, x.shape[1]), caution.repeat(len(self._stencil)))
        values = np.where(np.isfinite(values), values, np.nan).reshape(len(x), len(self._stencil))

        value = values[:, 0]
        changes = values - value[:, None]
        up = changes[:, 1 : 1 + count]
        down = changes[:, 1 + count : 1 + 2 * count]
        first, second = self._pairs.T
        mixed = (changes[:, 1 + 2 * count : -1] - up[:, first] - up[:, second]) / step**2
        gradient = np.zeros(centres.shape)
        gradient[:, free] = (up - down) / (2 * step)
        hessian = np.zeros((*centres.shape, centres.shape[1]))
        hessian[:, free, free] = (up + down) / step**2
        hessian[:, free[first], free[second]] = mixed
        hessian[:, free[second], free[first]] = mixed

        expected_change = -step / 2 * gradient.sum(axis=1) + step**2 / 8 * hessian.sum(axis=(1, 2))
        allowed_error = _MAX_ERROR * abs(changes).max(axis=1) + _ROUND_OFF * abs(value)
        passes = abs(changes[:, -1] - expected_change) <= allowed_error

        # Beside a pole there may be a value but no derivative. The line search then relies on values alone.
        is_defined = np.isfinite(changes).all(axis=1)
        gradient[np.isnan(gradient)] = 0
        hessian[np.isnan(hessian)] = 0
        quadratics = Quadratics(
            centres=centres,
            radii=np.where(is_defined, step, 0.0),
            at_centres=Derivatives(value=value, gradient=gradient, hessian=hessian),
        )
        return quadratics, np.flatnonzero(~passes)


class Expansion:
    """A differentiator at one list of points, each of which keeps its quadratic until it leaves the radius.

    Two neighbouring quadratics differ a little. Near the optimum that jump would exceed what a step gains,
    and the line search would stall. So a point that creeps out of its radius keeps its value: the new
    quadratic is shifted to meet the old one there.
    """

    def __init__(self, differentiate: Differentiator, caution: Floats) -> None:
        self._differentiate = differentiate
        self._caution = caution
        self._quadratics: Quadratics | None = None
        self._last_variables = np.zeros(0)

    def __call__(self, x: Floats) -> Derivatives:
        """As `Differentiator`. From call to call, the rows of `x` differ only in their controls."""
        variables = self._differentiate.variables(x)
        if self._quadratics is None:
            self._quadratics = self._differentiate.quadratics(x, self._caution)
        else:
            self._renew(self._quadratics, x, variables)
        self._last_variables = variables
        return self._quadratics.at(variables)

    def _renew(self, quadratics: Quadratics, x: Floats, variables: Floats) -> None:
        """Replace the quadratics of the points that have left their radius."""
        is_within = abs(variables - quadratics.centres).max(axis=1) <= quadratics.radii
        moved = np.flatnonzero(~is_within)
        if not len(moved):
            return
        renewed = self._differentiate.quadratics(x[moved], self._caution[moved])

        last_steps = abs(variables - self._last_variables)[moved].max(axis=1)
        is_creeping = last_steps < _CREEPING * quadratics.radii[moved]
        if is_creeping.any():
            jumps = quadratics.at(variables).value[moved] - renewed.at(variables[moved]).value
            renewed.at_centres.value[is_creeping] += jumps[is_creeping]
        quadratics.replace_rows(moved, renewed)
