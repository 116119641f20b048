"""Which cells of an existing dataset the measurements cover, and which settings they cannot vouch for.

A model says nothing reliable about a setting that was not measured. So at a measured operating point, such a
setting fails the audit. The exceptions are the cells that a calibration leaves outside the measured region
too: those on the rim of the measured operating points, and those that the study itself holds outside.
"""

from dataclasses import dataclass

import numpy as np

from kennfeld.calibrate.maps.audit import Violation
from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.problem.inputs import category_levels
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.boundary import TOLERANCE
from kennfeld.core.errors import InputError

_NEAR = 0.05  # of a setting's measured range: a plan seldom reaches the very edge


@dataclass(frozen=True)
class UnmeasuredSetting(Violation):
    """A setting that lies far outside the measured ones in `count` cells; at `place` it lies the farthest."""

    name: str
    value: float
    nearest: float

    def __str__(self) -> str:
        others = f"; it is the worst of {self.count} cells" if self.count > 1 else ""
        return (
            f"the limits cannot be judged at {self.place}: {self.name} is {self.value:.4g} there, "
            f"and the nearest value inside the measured region is {self.nearest:.4g}{others}"
        )


@dataclass(frozen=True, eq=False)
class Coverage:
    """How a dataset's cells lie in the measured region.

    Attributes:
        outside: The cells at measured operating points whose settings were not measured.
        unjudged: The cells that lie well outside the region, and do not fail for it.
        violations: For each control, the settings that do fail.
    """

    outside: Flags
    unjudged: Flags
    violations: tuple[UnmeasuredSetting, ...]

    @classmethod
    def of(cls, problem: MapProblem, values: Floats, study: Calibrate) -> "Coverage":
        """`study` holds the settings as they were given, with their own base and locks."""
        grid = problem.grid
        region = problem.measured_region
        x = grid.looked_up(values)[grid.cell_points]
        is_measured = grid.is_measured(grid.cell_positions, region.region)
        outside = is_measured & ~region.contains(x)

        settings = x[:, grid.columns]
        nearest = settings.copy()
        if outside.any():
            nearest[outside] = region.nearest(x[outside], grid.is_control)[:, grid.columns]
        gaps = abs(settings - nearest)
        is_far = gaps > _NEAR * grid.span

        excused = np.asarray(is_far.any(axis=1))
        if excused.any():
            excused &= _left_outside_by(study, problem, settings, nearest)
        is_failing = is_far & ~excused[:, None]

        violations = []
        for at in np.flatnonzero(is_failing.any(axis=0)):
            worst = np.where(is_failing[:, at], gaps[:, at], 0).argmax()
            violations.append(
                UnmeasuredSetting(
                    rule=f"the measured settings of {grid.controls[at].name}",
                    count=int(is_failing[:, at].sum()),
                    shortfall=float(gaps[worst, at]),
                    place=grid.place(grid.cell_positions[worst]),
                    extrapolated=True,
                    name=grid.controls[at].name,
                    value=float(settings[worst, at]),
                    nearest=float(nearest[worst, at]),
                )
            )
        return cls(outside=outside, unjudged=~is_measured | excused, violations=tuple(violations))


def _left_outside_by(study: Calibrate, problem: MapProblem, settings: Floats, nearest: Floats) -> Flags:
    """The cells at which a calibration with this study may have these settings too.

    The settings must be within the study's bounds, or its base's. Besides, either those bounds hardly reach
    into the measured settings, or the cell has next to none.
    """
    grid = problem.grid
    region = problem.measured_region.region
    tolerance = TOLERANCE * grid.span
    is_base = np.zeros(settings.shape, dtype=bool)
    try:
        own = Grid(study, problem.model.input_channels, region, category_levels(problem.model.derivations))
    except InputError:  # an evaluation needs no base and no breakpoints, and then the study holds nothing
        low = region.low[grid.columns]
        high = region.high[grid.columns]
    else:
        low, high = own.setting_bounds(grid.cell_positions)
        if own.base is not None:
            is_base = (
                abs(settings - own.looked_up(own.base, grid.cell_positions)[:, own.columns]) <= tolerance
            )

    def is_within(candidates: Floats) -> Flags:
        return (low - tolerance <= candidates) & (candidates <= high + tolerance)

    step_inwards = np.clip(nearest - settings, -_NEAR * grid.span, _NEAR * grid.span)
    is_held_outside = ~is_within(nearest + step_inwards).all(axis=1)
    is_allowed = (is_within(settings) | is_base).all(axis=1)
    return np.asarray(is_allowed & (is_held_outside | problem.cell_region.narrow))
