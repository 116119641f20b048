"""The optimisation at one operating point, bound to a model. Variables are in the inputs' own units."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from kennfeld.calibrate.points.settings import Optimize, Variable
from kennfeld.calibrate.problem.inputs import (
    AllowedValues,
    assign_roles,
    category_levels,
    far_outside,
    require_category,
)
from kennfeld.calibrate.problem.model_checks import is_convex
from kennfeld.calibrate.problem.quantities import Constraint, Quantity
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.errors import InputError, listing, located
from kennfeld.core.formulas.expressions import Expression, Limit
from kennfeld.core.formulas.scope import Scope
from kennfeld.models.region.measured import MeasuredRegion

_BOUNDARY_MARGIN = 1e-4  # lets a finite number of faces keep a point inside
_MAX_COMBINATIONS = 10_000
_SAMPLE_SIZE = 512
_FIRST_CUTS = 128  # of the sample's points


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
        cls, settings: Optimize, held: Mapping[str, float], scope: Scope, region: MeasuredRegion
    ) -> "Space":
        names = scope.input_names
        roles = assign_roles({"fixed": settings.fixed, "at": held, "variables": settings.variables}, names)
        held_columns = roles["fixed"] + roles["at"]
        base = region.low.copy()
        base[held_columns] = [*settings.fixed.values(), *held.values()]
        free = region.high > region.low
        free[held_columns] = False
        if not free.any():
            raise InputError("every input is held, so nothing is left to optimise; free one")
        if far_outside(base[None], region.low, region.high)[0]:
            raise _outside(names, base, free)

        variables = dict(zip(roles["variables"], settings.variables.values(), strict=True))
        categories = category_levels(scope.derivations)
        for column in held_columns:
            name = names[column]
            require_category(f'"{name}" = {base[column]:g}', base[column], categories.get(name))
        ends = []
        levels = {}
        for at, column in enumerate(np.flatnonzero(free).tolist()):
            allowed = variables.get(column, Variable()).allowed
            if not allowed.is_discrete:
                allowed = replace(allowed, levels=categories.get(names[column]))
            with located(f"variables.{names[column]}"):
                values = _listed(allowed, region.low[column], region.high[column])
            ends.append((values[0], values[-1]))
            if allowed.is_discrete:
                levels[at] = values
        low, high = np.array(ends).T
        return cls(base=base, free=free, low=low, high=high, levels=levels)

    @cached_property
    def grid(self) -> Floats | None:
        """Every combination of values, if all variables are discrete and the combinations are few."""
        if len(self.levels) < len(self.low) or math.prod(map(len, self.levels.values())) > _MAX_COMBINATIONS:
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


def _listed(allowed: AllowedValues, least: float, greatest: float) -> Floats:
    values = allowed.listed(least, greatest)
    if not len(values):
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
    spaces = [Space.of(settings, held, scope, boundary) for held in settings.at or [{}]]
    for objective in objectives:
        if not {*scope.output_names, *np.array(inputs)[spaces[0].free]} & set(objective.names):
            raise InputError(f'no free input can change "{objective.text}"; name a response or a free input')
    return spaces, objectives, scope.limits(settings.limits)


class PointProblem:
    """Objectives to be minimised, and excesses that must not be positive.

    The measured region enters as the faces that `add_boundary_cuts` has found so far.

    Attributes:
        sample: Variables spread over the region, with their `sampled` objectives.
        scales: The spread of each objective over them.
    """

    def __init__(
        self,
        space: Space,
        objectives: Sequence[Quantity],
        constraints: Sequence[Constraint],
        region: MeasuredRegion,
        seed: int,
    ) -> None:
        from scipy.stats import qmc

        self.space = space
        self.constraints = constraints
        self.region = region
        self._objectives = objectives
        self._normals = np.zeros((0, len(space.low)))
        self._offsets = np.zeros(0)

        box = space.low + (space.high - space.low) * qmc.Sobol(len(space.low), rng=seed).random(_SAMPLE_SIZE)
        if is_convex(region):
            self.add_boundary_cuts(box[:_FIRST_CUTS])
        projected = region.nearest(space.inputs(box), space.free)[:, space.free]
        self.sample = np.clip(projected, space.low, space.high)
        self.sampled = self.objectives(self.sample)
        is_defined = np.isfinite(self.sampled)
        for objective, defined in zip(objectives, is_defined.T, strict=True):
            if not defined.any():
                raise InputError(
                    f'"{objective.expression.text}" has no value in the measured region; check it'
                )
        low, high = np.nanpercentile(np.where(is_defined, self.sampled, np.nan), [5, 95], axis=0)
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

    def add_boundary_cuts(self, u: Floats) -> Flags:
        """Add faces that cut off those of these points that lie outside the region. Which did?"""
        x = self.space.inputs(u)
        outside = ~self.region.contains(x)
        if not outside.any():
            return outside
        free = self.space.free
        span = self.region.span[free]
        normals, offsets = self.region.planes(x[outside], free)
        # Each face sliced at the held inputs, as a row: its normal, and then its offset.
        faces = np.c_[normals[:, free], offsets - normals[:, ~free] @ x[0, ~free]]
        lengths = np.linalg.norm(normals[:, free] * span, axis=1)
        faces = faces[lengths > 0] / lengths[lengths > 0, None]
        _, distinct = np.unique((faces * np.r_[span, 1]).round(6), axis=0, return_index=True)
        self._normals = np.vstack([self._normals, faces[distinct, :-1]])
        self._offsets = np.r_[self._offsets, faces[distinct, -1] - _BOUNDARY_MARGIN]
        return outside

    def is_allowed(self, u: Floats) -> Flags:
        """Which points meet every limit and lie in the region?"""
        met = (self.excesses(u)[:, : len(self.constraints)] <= 0).all(axis=1)
        return np.asarray(
            met & self.region.contains(self.space.inputs(u)) & np.isfinite(self.objectives(u)).all(axis=1)
        )
