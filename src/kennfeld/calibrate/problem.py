"""A calibration's settings, checked and bound to a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kennfeld.calibrate.grid import Grid
from kennfeld.calibrate.grounds import measured_region
from kennfeld.calibrate.quantities import Quantity, bind_limits, bind_objective
from kennfeld.calibrate.region import Region, operating_cells
from kennfeld.calibrate.settings import Calibrate
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.boundary import Boundary
from kennfeld.core.channels import Derivation
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.core.expressions import Expression, Limit
from kennfeld.models.model import Model

_SCALING_ROWS = 256


@dataclass(frozen=True, eq=False)
class Constraint:
    """A limit on a model, met where `excess` is at most zero.

    Attributes:
        scale: The spread of the excess over the measured points, which makes limits comparable.
    """

    limit: Limit
    excess: Quantity
    scale: float

    @classmethod
    def of(cls, model: Model, limit: Limit, confidence: float) -> "Constraint":
        rows = model.boundary.points[:: 1 + len(model.rows) // _SCALING_ROWS]
        values = Quantity.of(model, limit.excess).evaluate(rows)
        values = values[np.isfinite(values)]
        scale = float(np.diff(np.percentile(values, [16, 84]))[0]) / 2 if len(values) else 0.0
        return cls(
            limit, Quantity.of(model, limit.excess, 0.5 if limit.tolerance else confidence), scale or 1.0
        )


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that the optimiser and the audit need.

    Attributes:
        objective: To be minimised; a maximised formula is negated.
    """

    model: Model
    settings: Calibrate
    grid: Grid
    region: Region
    objective: Quantity
    constraints: tuple[Constraint, ...]

    @classmethod
    def of(cls, model: Model, settings: Calibrate) -> "Problem":
        grid, objective, limits = check(
            settings, model.input_channels, model.outputs, model.boundary, model.derivations
        )
        if (boundary := measured_region(model, [objective], limits)) is not model.boundary:
            grid = Grid(settings, model.input_channels, boundary)
        constraints = tuple(Constraint.of(model, limit, settings.confidence) for limit in limits)
        region = Region.of(grid, boundary)
        return cls(model, settings, grid, region, Quantity.of(model, objective), constraints)

    @cached_property
    def caution(self) -> list[Floats]:
        """For each constraint, how strictly it applies at each audit point."""
        return [self.region.caution(constraint.excess) for constraint in self.constraints]

    def releasing(self, cells: Flags) -> "Problem":
        """The same problem, with these cells counted as extrapolated."""
        return replace(self, region=self.region.without(cells))

    def cell_objective(self, values: Floats) -> Floats:
        """The user's objective in each cell, with its own sign."""
        predicted = self.objective.evaluate(self.grid.inputs(self.grid.cell_points, values))
        return predicted if self.settings.maximize is None else -predicted


def check(
    settings: Calibrate,
    inputs: Sequence[Channel],
    outputs: Sequence[str],
    boundary: Boundary,
    derivations: Sequence[Derivation],
) -> tuple[Grid, Expression, list[Limit]]:
    """The grid, objective and limits. This needs no fitted model, so mistakes show before the wait."""
    channels = [*(channel.name for channel in inputs), *outputs]
    sense = "minimize" if settings.maximize is None else "maximize"
    objective = bind_objective(settings.minimize or settings.maximize or "", sense, channels, derivations)
    limits = bind_limits(settings.limits, channels, derivations)
    grid = Grid(settings, inputs, boundary)
    if not {*outputs, *(control.channel.name for control in grid.controls)} & set(objective.names):
        raise InputError(
            f'no map can change "{objective.text}"; name a response, or an input that a map sets'
        )
    operating_cells(grid, boundary)
    return grid, objective, limits
