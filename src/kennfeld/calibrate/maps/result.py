"""What the map optimiser returns."""

from dataclasses import dataclass, field
from html import escape

import numpy as np
from numpy.typing import NDArray

from kennfeld.calibrate.maps.audit import Audit
from kennfeld.calibrate.maps.obstacles import Obstacle
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InfeasibleError, InputError, suggestion
from kennfeld.core.maps import Map, grid_points, interpolation
from kennfeld.core.stored import stored


@stored("calibration.cycle_use")
@dataclass(frozen=True, eq=False)
class CycleUse:
    """How a cycle lies on the maps. Shares are of its whole time.

    Attributes:
        by_cell: The share of each cell, `[iy, ix]`.
        outside: The share that is fired outside the measured operating points.
    """

    source: str
    by_cell: Floats
    motoring: float
    outside: float


@stored("calibration.base")
@dataclass(frozen=True, eq=False)
class Base:
    """The maps that the calibration started from, as the models judge them.

    Attributes:
        cells_outside: How many of the cells in the measured region have settings outside it.
    """

    tables: tuple[Map, ...]
    objective: float
    means: dict[str, float]
    audit: Audit
    cells_outside: int


@stored("calibration.sweep_point")
@dataclass(frozen=True)
class SweepPoint:
    """The calibration with one limit at another bound."""

    bound: float
    objective: float
    passed: bool


@stored("calibration")
@dataclass(frozen=True, eq=False)
class Calibration:
    """Optimised maps and their audit. `calibration["KF_IVO"]` is one map. Arrays are indexed `[iy, ix]`.

    Attributes:
        tables: The map values, whether or not they passed. Flash only `maps`.
        breakpoints: Of the cells, along `axes`: all that any map has.
        objective: That of the final maps: over its cycle, or over the cells in the measured region.
        unsmoothed_objective: The same if each cell took its own optimum under the limits.
        smooth_objective: The same with the rules for steps and the curvature penalty, before rounding.
        means: The expected value of each `cycle_mean`.
        cell_objective: In each cell, the objective or the first formula that it takes a `cycle_mean` of.
        extrapolated: Cells outside the measured region; they follow their neighbours, or keep the base.
        holes: Cells inside it where a model is less certain than at any measured point left out.
        binding: What holds each cell back: a limit, "boundary", "max_step", "range" or "".
        converged: Whether the last solve reached an optimum. The audit holds either way.
        change_interval: With a base, the 90% interval of the true objective less the base's.
        prices: For each limit, the objective gained for each unit by which it is relaxed, to first order.
        relaxations: If the audit failed: by how much to relax limits, together, so that maps exist.
        obstacles: If the audit failed: the operating points at which no setting meets the limits.
        edits: How many cells were changed by hand after the optimisation.
    """

    tables: tuple[Map, ...]
    axes: tuple[Channel, ...]
    breakpoints: tuple[Floats, ...]
    audit: Audit
    objective: float
    unsmoothed_objective: float
    smooth_objective: float
    means: dict[str, float]
    cell_objective: Floats
    extrapolated: Flags
    holes: Flags
    binding: NDArray[np.str_]
    converged: bool
    cycles: dict[str, CycleUse]
    base: Base | None
    change_interval: tuple[float, float] | None
    prices: dict[str, float] = field(default_factory=dict)
    relaxations: dict[str, float] = field(default_factory=dict)
    obstacles: tuple[Obstacle, ...] = ()
    sweep: tuple[SweepPoint, ...] = ()
    edits: int = 0

    def _repr_html_(self) -> str:
        return (
            "".join(table._repr_html_() for table in self.tables)
            if self.audit.passed
            else escape(self.failure)
        )

    @property
    def maps(self) -> tuple[Map, ...]:
        """The maps to flash. Raises InfeasibleError if they did not pass the audit."""
        if not self.audit.passed:
            raise InfeasibleError(self.failure)
        return self.tables

    @property
    def failure(self) -> str:
        """Which limits cannot be met, where and by how much; empty if the audit passed."""
        if self.audit.passed:
            return ""
        lines = ["The limits cannot be met.", *map(str, self.audit.unassured)]
        if not self.audit.violations:
            return "\n".join(lines)
        blocked = {rule for obstacle in self.obstacles for rule in obstacle.shortfalls}
        others = [violation for violation in self.audit.violations if violation.rule not in blocked]
        lines += map(str, self.obstacles)
        local = {limit.text for limit in self.audit.limits}
        if not self.edits and any(violation.rule in local for violation in others):
            lines.append(
                "No single operating point blocks the following; the steps between cells, the rounding "
                "or a budget do. In the maps that come closest:"
            )
        lines += [f"{violation}." for violation in others]
        if self.relaxations:
            amounts = " and ".join(f'"{text}" by {amount:.3g}' for text, amount in self.relaxations.items())
            lines.append(f"The smallest relaxation found that lets maps pass: {amounts}.")
        remedy = (
            "The maps must stay within the measured settings, so first check whether those reach far enough "
            "there. Else narrow the axes, allow larger steps, or relax the limit or the confidence."
        )
        return "\n".join(
            [*lines, "Cells were edited by hand; take those edits back." if self.edits else remedy]
        )

    @property
    def marks(self) -> NDArray[np.str_]:
        """For each cell "extrapolated", "hole" or ""."""
        return np.select([self.extrapolated, self.holes], ["extrapolated", "hole"], "")

    def marks_of(self, table: Map) -> NDArray[np.str_]:
        """The same for the cells of one map. A curve's cell is marked if all along the other axis are."""
        own, marks = [[a.name for a in self.axes].index(axis.name) for axis in table.axes], []
        shares = interpolation(table.breakpoints, grid_points(self.breakpoints)[:, own]) == 1
        for flags in (self.extrapolated, self.holes | self.extrapolated):
            marks.append(shares.T @ (~flags.ravel()).astype(float) == 0)
        return np.select(marks, ["extrapolated", "hole"], "").reshape(table.values.shape)

    def __getitem__(self, name: str) -> Map:
        known = {t.quantity.name: t for t in self.maps} | {t.label: t for t in self.maps}
        if name not in known:
            raise InputError(f'there is no map "{name}"; {suggestion(name, known)}')
        return known[name]
