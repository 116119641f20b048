"""Designs with a fixed pattern: factorials, orthogonal arrays and the two for a quadratic surface."""

import math
from typing import TYPE_CHECKING

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.errors import InputError, located
from kennfeld.design import patterns
from kennfeld.design.factors import Factor
from kennfeld.design.orthogonal import orthogonal_array
from kennfeld.design.region import Region

if TYPE_CHECKING:
    from kennfeld.design.design import Design

MOST_RUNS = 100_000
_CENTER_RUNS = 3


def classical(design: "Design", region: Region) -> tuple[Floats, int | None]:
    """The design's points in standard order, and the resolution if it is a fractional factorial."""
    pattern, coded, resolution = _pattern(design)
    columns = []
    for (name, factor), levels in zip(design.factors.items(), pattern.T, strict=True):
        with located(f'factor "{name}"'):
            columns.append(_values(factor, coded, design.kind)[levels])
    points = np.column_stack(columns)
    if design.runs not in (None, len(points)):
        raise InputError(f"this {design.kind} design has {len(points)} runs, not {design.runs}; remove runs")
    if len(forbidden := points[~region.contains(points)]):
        raise InputError(
            f"the constraints forbid {len(forbidden)} of the {len(points)} runs of this {design.kind} "
            f"design, whose pattern is fixed: {region.objection(forbidden[0])}; narrow the ranges, "
            'or use kind = "d_optimal"'
        )
    return np.tile(points, (design.replicates or 1, 1)), resolution


def _pattern(design: "Design") -> tuple[Integers, tuple[float, ...] | None, int | None]:
    """Level numbers; where the kind prescribes them, the levels from -1 to 1; and the resolution."""
    counts = [len(factor.choices) or 2 for factor in design.factors.values()]
    center_runs = design.center_runs or _CENTER_RUNS
    match design.kind:
        case "fractional_factorial":
            pattern, resolution = patterns.fractional_factorial(len(counts), design.runs)
            return pattern, (-1, 1), resolution
        case "box_behnken":
            return patterns.box_behnken(len(counts), center_runs), (-1, 0, 1), None
        case "central_composite":
            pattern, ratio = patterns.central_composite(len(counts), center_runs)
            if design.star == "inscribed":
                return pattern, (-1, -1 / ratio, 0, 1 / ratio, 1), None
            return np.sign(pattern - 2) + 1, (-1, 0, 1), None
        case "orthogonal_array":
            return orthogonal_array(counts, runs=design.runs), None, None
    if (size := math.prod(counts)) > MOST_RUNS:
        raise InputError(f'a full factorial would take {size} runs; use fewer levels or "orthogonal_array"')
    return patterns.full_factorial(counts), None, None


def _values(factor: Factor, coded: tuple[float, ...] | None, kind: str) -> Floats:
    if factor.choices:
        # Five given levels would not lie where a rotatable design needs them.
        if coded is not None and (len(factor.choices) != len(coded) or len(coded) > 3):
            remedy = "give a range" + (f" or {len(coded)} levels" if len(coded) <= 3 else " alone")
            raise InputError(f"this {kind} design cannot use its {len(factor.choices)} levels; {remedy}")
        return np.array(factor.choices)
    shares = (np.array(coded or (-1, 1)) + 1) / 2
    values = factor.between(shares)
    if len(np.unique(values)) < len(values):
        raise InputError(
            f"this {kind} design needs {len(values)} different values, but the resolution "
            f"{factor.resolution:g} merges some; widen the range or use a finer resolution"
        )
    return values
