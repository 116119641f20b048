"""Where runs may lie: the factors' values, cut by constraints, a full-load curve and a measured boundary."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import model_validator

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.boundary import TOLERANCE, Boundary
from kennfeld.core.errors import InputError, listing
from kennfeld.core.formulas.expressions import Limit
from kennfeld.core.maps import check_breakpoints
from kennfeld.core.settings import Settings
from kennfeld.design.factors import Factor

_KEPT_SHARE = 0.25
_MOST_STAGES = 30  # reaches a region of 1e-18 of the box
_WALK_STEPS = 12
_MOST_ROUNDS = 20
_OUTER_PLANES = 400
_BOUNDARY = "the measured boundary"


class FullLoad(Settings):
    """The greatest value of one factor as a function of another, linear between the points.

    Attributes:
        factor: The factor that is capped, such as the torque.
        over: The factor along the curve, such as the speed.
        points: Pairs of `[over, factor]`, in the factors' units.
    """

    factor: str
    over: str
    points: tuple[tuple[float, float], ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.factor == self.over:
            raise InputError(f'factor and over are both "{self.over}"; name two factors')
        check_breakpoints([position for position, _ in self.points])
        return self

    def excess(self, values: Mapping[str, Floats]) -> Floats:
        """How far each point lies above the curve."""
        positions, caps = np.transpose(self.points)
        return np.asarray(values[self.factor] - np.interp(values[self.over], positions, caps))


@dataclass(frozen=True, eq=False)
class Region:
    """The allowed points. A point is a row of factor values, in their units and after rounding.

    Attributes:
        boundary: A hull over the factors named in `bounded`.
    """

    factors: Mapping[str, Factor]
    limits: Sequence[Limit] = ()
    full_load: FullLoad | None = None
    boundary: Boundary | None = None
    bounded: Sequence[str] = ()

    @property
    def is_box(self) -> bool:
        """Is every combination of the factors' values allowed?"""
        return not self._rules

    def at(self, shares: Floats) -> Floats:
        """The points at these shares of each factor's values, allowed or not."""
        return np.column_stack([f.at(s) for f, s in zip(self.factors.values(), shares.T, strict=True)])

    def nearest(self, points: Floats) -> Floats:
        """The points with each factor moved to the nearest value that can be set."""
        return np.column_stack([f.nearest(v) for f, v in zip(self.factors.values(), points.T, strict=True)])

    def scaled(self, points: Floats) -> Floats:
        """The points with each factor's range as 0 to 1."""
        low, high = self._box
        return np.asarray((points - low) / (high - low))

    def contains(self, points: Floats) -> Flags:
        """Which points obey every constraint? One at which a constraint is undefined does not."""
        inside = np.asarray(np.all(self._excess(points) <= 0, axis=0))
        if self.boundary is not None:
            inside[inside] = self.boundary.contains(points[inside][:, self._bounded_columns])
        return inside

    def first_allowed(self, groups: Floats) -> int | None:
        """The first of `groups`, shape (groups, points, factors), whose points are all allowed.

        The boundary is slow to test, so later groups are spared it.
        """
        passed = np.all(self._excess(groups.reshape(-1, len(self.factors))) <= 0, axis=0)
        for group in np.flatnonzero(passed.reshape(groups.shape[:2]).all(axis=1)):
            if self.boundary is None or self.boundary.contains(groups[group][:, self._bounded_columns]).all():
                return int(group)
        return None

    def objection(self, point: Floats) -> str:
        """Say where a forbidden point is, and what it breaks."""
        place = ", ".join(f"{name} = {value:g}" for name, value in zip(self.factors, point, strict=True))
        broken = [
            label if label == _BOUNDARY else f"{label} " + (f"by {by:.3g}" if by < np.inf else "(undefined)")
            for (label, _), by in zip(self._rules, self._excess(point[None])[:, 0], strict=True)
            if by > 0
        ]
        return f"({place}) breaks {listing(broken) or _BOUNDARY}"

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Floats, float]:
        """Up to `count` allowed points, spread uniformly, and the share of the box that is allowed.

        Subset simulation: keep the quarter of the points that break the constraints least, let copies
        of them wander without getting worse, and repeat. Unlike rejection, it finds a thin region.
        """
        shares = rng.random((count, len(self.factors)))
        if self.is_box:
            return self.at(shares), 1.0
        excess = self._excess(self.at(shares))
        scales = np.array([np.abs(row[np.isfinite(row)]).max(initial=0) or 1 for row in excess])

        def violation(trial: Floats) -> Floats:
            return np.asarray((np.maximum(self._excess(self.at(trial)), 0) / scales[:, None]).sum(axis=0))

        share, level = 1.0, np.inf
        for _ in range(_MOST_STAGES):
            broken = violation(shares)
            # Staying below the worst value steps off the plateaus that levels and undefined results make.
            better = broken[broken < broken.max()].max(initial=broken.min())
            level = min(np.sort(broken)[int(_KEPT_SHARE * count)], better)
            share *= float(np.mean(broken <= level))
            shares = _wander(np.resize(shares[broken <= level], shares.shape), violation, level, rng)
            if level == 0:
                break

        found: list[Floats] = []
        while level == 0 and sum(map(len, found)) < count // 2 and len(found) < _MOST_ROUNDS:
            points = self.at(shares := _wander(shares, violation, level, rng))
            found.append(points[self.contains(points)])
        if not any(map(len, found)):
            closest = self.at(shares)[np.argmin(violation(shares))]
            raise InputError(
                f"no point obeys every constraint: the closest found {self.objection(closest)}; "
                "loosen the constraints, widen the ranges or use a finer resolution"
            )
        allowed = np.vstack(found)
        return rng.permutation(allowed)[:count], share * len(allowed) / (count * len(found))

    def _excess(self, points: Floats) -> Floats:
        """By how much each point breaks each rule, shape (rules, points)."""
        values = dict(zip(self.factors, points.T, strict=True))
        excess = np.reshape([rule(values) for _, rule in self._rules], (len(self._rules), len(points)))
        return np.where(np.isfinite(excess), excess, np.inf)

    @cached_property
    def _rules(self) -> list[tuple[str, Callable[[Mapping[str, Floats]], Floats]]]:
        rules: list[tuple[str, Callable[[Mapping[str, Floats]], Floats]]]
        rules = [(f'"{limit.text}"', limit.excess) for limit in self.limits]
        if self.full_load is not None:
            rules.append(("the full-load curve", self.full_load.excess))
        if self.boundary is not None:
            rules.append((_BOUNDARY, _outer_planes(self.boundary, self.bounded)))
        return rules

    @cached_property
    def _box(self) -> Floats:
        return np.transpose([(factor.low, factor.high) for factor in self.factors.values()])

    @cached_property
    def _bounded_columns(self) -> list[int]:
        return [list(self.factors).index(name) for name in self.bounded]


def _outer_planes(boundary: Boundary, names: Sequence[str]) -> Callable[[Mapping[str, Floats]], Floats]:
    """The distance beyond some planes that touch the hull: a cheap test that most outside points fail."""
    inputs = len(names)
    probes = boundary.low + boundary.span * np.random.default_rng(0).random((_OUTER_PLANES, inputs))
    normals = np.vstack([boundary.planes(probes, np.ones(inputs, bool))[0], np.eye(inputs), -np.eye(inputs)])
    lengths = np.linalg.norm(normals * boundary.span, axis=1)
    normals = normals[lengths > 0] / lengths[lengths > 0, None]
    offsets = (boundary.points @ normals.T).max(axis=0) + TOLERANCE

    def excess(values: Mapping[str, Floats]) -> Floats:
        beyond = np.column_stack([values[name] for name in names]) @ normals.T
        beyond -= offsets
        return np.asarray(beyond.max(axis=1))

    return excess


def _wander(
    shares: Floats, violation: Callable[[Floats], Floats], level: float, rng: np.random.Generator
) -> Floats:
    """Random steps that keep the violation at or below `level`, and a uniform spread uniform.

    Steps follow the differences between points, so they take the region's shape however thin it is.
    """
    count = len(shares)
    for _ in range(_WALK_STEPS):
        direction = rng.permutation(shares) - rng.permutation(shares)
        noise = rng.normal(size=shares.shape) * 10 ** rng.uniform(-8, 0, (count, 1))
        trial = shares + direction * rng.random((count, 1)) + noise
        taken = np.all((trial >= 0) & (trial <= 1), axis=1) & (violation(trial) <= level)
        shares = np.where(taken[:, None], trial, shares)
    return shares
