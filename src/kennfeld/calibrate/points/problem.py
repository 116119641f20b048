"""The optimisation at one operating point, bound to a model. Variables are in the inputs' own units."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from kennfeld.calibrate.maps.problem import BEYOND_DOUBT, Constraint
from kennfeld.calibrate.points.settings import Optimize, Variable
from kennfeld.calibrate.problem.quantities import Quantity
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.boundary import Boundary
from kennfeld.core.errors import InputError, listing, located
from kennfeld.core.formulas.expressions import Expression, Limit
from kennfeld.core.formulas.scope import Scope, match_name
from kennfeld.core.maps import round_to_step
from kennfeld.models.region.measured import MeasuredRegion

_HULL_MARGIN = 1e-4  # lets a finite number of faces keep a point inside
_MOST_MIXES = 10_000
_MOST_LEVELS = 100_000


@dataclass(frozen=True, eq=False)
class Space:
    """The inputs that are free at one operating point.

    Attributes:
        base: A row of all inputs, with the held values.
        levels: For each discrete variable, by its position among the free ones, the values it may take.
    """

    base: Floats
    free: Flags
    low: Floats
    high: Floats
    levels: dict[int, Floats]

    @classmethod
    def of(
        cls, settings: Optimize, held: Mapping[str, float], names: Sequence[str], boundary: MeasuredRegion
    ) -> "Space":
        base, free, taken = boundary.low.copy(), boundary.high > boundary.low, set()
        variables = dict.fromkeys(range(len(names)), Variable())
        for role, entries in (("fixed", settings.fixed), ("at", held), ("variables", settings.variables)):
            for given, entry in entries.items():
                with located(role):
                    column = names.index(match_name(given, names, "an input"))
                if column in taken:
                    raise InputError(f'"{given}" is in more than one of fixed, at and variables; keep one')
                taken.add(column)
                if isinstance(entry, Variable):
                    variables[column] = entry
                else:
                    base[column], free[column] = entry, False
        if not free.any():
            raise InputError("every input is held, so nothing is left to optimise; free one")
        margin = BEYOND_DOUBT * boundary.span
        if ((base < boundary.low - margin) | (base > boundary.high + margin)).any():
            raise _outside(names, base, free)
        ends, levels = [], {}
        for at, column in enumerate(np.flatnonzero(free).tolist()):
            with located(f"variables.{names[column]}"):
                values = _allowed(variables[column], boundary.low[column], boundary.high[column])
            ends.append((values[0], values[-1]))
            if variables[column].levels or variables[column].resolution:
                levels[at] = values
        low, high = np.array(ends).T
        return cls(base, free, low, high, levels)

    @cached_property
    def grid(self) -> Floats | None:
        """Every mix of values, if all variables are discrete and the mixes are few."""
        if len(self.levels) < len(self.low) or math.prod(map(len, self.levels.values())) > _MOST_MIXES:
            return None
        return np.array(list(product(*self.levels.values())))

    def inputs(self, u: Floats) -> Floats:
        """Rows of model inputs for rows of variables."""
        x = np.tile(self.base, (len(u), 1))
        x[:, self.free] = u
        return x


def require_measured(space: Space, names: Sequence[str], region: MeasuredRegion) -> None:
    """Raise unless some setting at the space's operating point lies in the region."""
    if not region.admits(space.base[None], space.free)[0]:
        raise _outside(names, space.base, space.free)


def _outside(names: Sequence[str], base: Floats, free: Flags) -> InputError:
    place = listing(f"{names[at]} = {base[at]:g}" for at in np.flatnonzero(~free).tolist())
    return InputError(f"{place} lies outside the measured region; choose a point within it")


def _allowed(variable: Variable, least: float, greatest: float) -> Floats:
    """The values of a discrete variable, or the two ends of a continuous one."""
    wanted = variable.range or (least, greatest)
    low, high = max(wanted[0], least), min(wanted[1], greatest)
    values = np.unique(variable.levels or (low, high))
    if step := variable.resolution:
        if (high - low) / step > _MOST_LEVELS:
            raise InputError(f"the resolution gives more than {_MOST_LEVELS:,} values; remove it")
        values = round_to_step(np.arange(np.floor(low / step), np.ceil(high / step) + 1) * step, step)
    if not len(values := values[(low <= values) & (values <= high)]):
        raise InputError(
            f"it was measured from {least:g} to {greatest:g}, where no value is allowed; change that"
        )
    return values


def check(
    settings: Optimize, scope: Scope, boundary: MeasuredRegion
) -> tuple[list[Space], list[Expression], list[Limit]]:
    """Each operating point's space, the objectives and the limits. This needs no fitted model."""
    inputs = scope.input_names
    objectives = [scope.objective(text, sense) for text, sense in settings.objectives.items()]
    spaces = [Space.of(settings, held, inputs, boundary) for held in settings.at or [{}]]
    for objective in objectives:
        if not {*scope.output_names, *np.array(inputs)[spaces[0].free]} & set(objective.names):
            raise InputError(f'no free input can change "{objective.text}"; name a response or a free input')
    return spaces, objectives, scope.limits(settings.limits)


class PointProblem:
    """Objectives to be made least, and excesses that must not be positive.

    The measured region enters as the faces that `fence` has found so far.

    Attributes:
        sample: Variables spread over the region, with their `sampled` objectives.
        scales: The spread of each objective over them.
    """

    def __init__(
        self,
        space: Space,
        objectives: Sequence[Quantity],
        constraints: Sequence[Constraint],
        boundary: MeasuredRegion,
        seed: int,
    ) -> None:
        from scipy.stats import qmc

        self.space, self._objectives, self.constraints, self.region = (
            space,
            objectives,
            constraints,
            boundary,
        )
        self._normals, self._offsets = np.zeros((0, len(space.low))), np.zeros(0)
        box = space.low + (space.high - space.low) * qmc.Sobol(len(space.low), rng=seed).random(512)
        if isinstance(boundary, Boundary):  # only in a convex region does every face hold everywhere
            self.fence(box[:128])
        self.sample = np.clip(
            boundary.nearest(space.inputs(box), space.free)[:, space.free], space.low, space.high
        )
        self.sampled = self.objectives(self.sample)
        for objective, defined in zip(objectives, np.isfinite(self.sampled).T, strict=True):
            if not defined.any():
                raise InputError(
                    f'"{objective.expression.text}" has no value in the measured region; check it'
                )
        low, high = np.nanpercentile(
            np.where(np.isfinite(self.sampled), self.sampled, np.nan), [5, 95], axis=0
        )
        self.scales = np.where(high - low > 1e-9 * abs(high), high - low, np.maximum(abs(high), 1e-12))

    def objectives(self, u: Floats) -> Floats:
        """Shape (points, objectives)."""
        x = self.space.inputs(u)
        return np.column_stack([objective.evaluate(x) for objective in self._objectives])

    def excesses(self, u: Floats) -> Floats:
        """Each limit's in its own scale, and then each face's; shape (points, limits + faces + 1)."""
        x = self.space.inputs(u)
        limits = [constraint.excess.evaluate(x) / constraint.scale for constraint in self.constraints]
        return np.column_stack([*limits, u @ self._normals.T - self._offsets, np.full(len(u), -1.0)])

    def violation(self, u: Floats) -> Floats:
        """The sum of the positive excesses."""
        return np.asarray(np.maximum(self.excesses(u), 0).sum(axis=1))

    def fence(self, u: Floats) -> Flags:
        """Add faces that cut off those of these points that lie outside the region. Which did?"""
        x, free, span = self.space.inputs(u), self.space.free, self.region.span
        if (outside := ~self.region.contains(x)).any():
            normals, offsets = self.region.planes(x[outside], free)
            lengths = np.linalg.norm(normals[:, free] * span[free], axis=1, keepdims=True)
            faces = (
                np.c_[normals[:, free], offsets - normals[:, ~free] @ x[0, ~free]][lengths[:, 0] > 0]
                / lengths[lengths[:, 0] > 0]
            )
            faces = faces[np.unique((faces * np.r_[span[free], 1]).round(6), axis=0, return_index=True)[1]]
            self._normals = np.vstack([self._normals, faces[:, :-1]])
            self._offsets = np.r_[self._offsets, faces[:, -1] - _HULL_MARGIN]
        return outside

    def is_allowed(self, u: Floats) -> Flags:
        """Which points meet every limit and lie in the region?"""
        met = (self.excesses(u)[:, : len(self.constraints)] <= 0).all(axis=1)
        return np.asarray(
            met & self.region.contains(self.space.inputs(u)) & np.isfinite(self.objectives(u)).all(axis=1)
        )
