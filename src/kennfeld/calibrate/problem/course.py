"""A cycle as a dynamic model runs it: the operating point at each of the model's time steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kennfeld.calibrate.problem.cycles import (
    Cycle,
    Trace,
    clock_of,
    is_load,
    is_speed,
    may_be_loads,
    require_clock_in_seconds,
)
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, suggestion
from kennfeld.core.timebase import even_times


@dataclass(frozen=True, eq=False)
class Course:
    """The axes in time. They change linearly from one row of the cycle to the next.

    Attributes:
        time: In seconds from the cycle's first row.
        positions: Shape (steps, axes).
        running: The steps that count: all but those at which the engine stands.
        fired: Those of them at which it is not motored.
        motored_as_fired: The share of the time that is motored, if the training had no load below zero.
        start: The values at which some outputs start. Without any, the engine has settled at the first row.
    """

    source: str
    time: Floats
    positions: Floats
    running: Flags
    fired: Flags
    motored_as_fired: float
    start: Mapping[str, float]

    @classmethod
    def of(
        cls,
        cycle: Cycle,
        trace: Trace,
        *,
        axes: Sequence[Channel],
        least: Floats,
        discrete_axes: Sequence[int],
        step: float,
        outputs: Sequence[str],
    ) -> "Course":
        """Sample a cycle that has a clock.

        Args:
            least: Each axis's least value in training. A motored row runs at no lower a load, since the fuel
                is cut however hard the vehicle brakes. One that is only marked as motored runs at the least
                load, and an engine that stands at the least speed too.
            discrete_axes: The axes of modes or categories, which change in steps.
        """
        for name in cycle.start:
            if name not in outputs:
                raise InputError(
                    f'"{name}" is not an output', place="start", remedy=suggestion(name, outputs)
                )
        table = trace.table
        require_clock_in_seconds(table, cycle.time)
        time = clock_of(table, cycle.time)
        if len(time) < 2:
            raise InputError(
                f"{table.source} has one row, so nothing happens in time",
                remedy='add rows, or a column "weight"',
            )
        time = time - time[0]
        rows = np.column_stack([table.numbers(axis.name, axis.unit) for axis in axes])
        are_speeds = np.array([is_speed(axis) for axis in axes])
        stands = ((rows == 0) & are_speeds & (least > 0)).any(axis=1)
        is_motored = ~trace.fired & ~stands
        are_loads = np.array([is_load(axis) for axis in axes])
        is_only_marked = is_motored[:, None] & are_loads & (rows >= 0)
        fall_in_overrun = np.array(may_be_loads(axes))
        rows = np.where((np.isnan(rows) & fall_in_overrun) | is_only_marked, least, rows)
        rows = np.column_stack([_gaps_filled(column) for column in rows.T])

        # The last row lasts as long as the others usually do.
        end = time[-1] + np.median(np.diff(time))
        instants = even_times(0, max(end - step, 0), step, len(axes))
        latest_row = np.searchsorted(time, instants + 1e-9) - 1
        next_row = np.minimum(latest_row + 1, len(time) - 1)
        positions = np.column_stack([np.interp(instants, time, column) for column in rows.T])
        near_motoring = ~(trace.fired[latest_row] & trace.fired[next_row])
        has_no_speed = ((rows <= 0) & are_speeds).any(axis=1) & ~trace.fired
        near_standing = has_no_speed[latest_row] | has_no_speed[next_row]
        is_raised = np.outer(near_motoring, fall_in_overrun) | np.outer(near_standing, are_speeds)
        positions = np.where(is_raised, np.maximum(positions, least), positions)
        for axis in discrete_axes:
            positions[:, axis] = rows[latest_row, axis]
        motored_as_fired = 0.0
        if are_loads.any() and (least[are_loads] >= 0).all():
            motored_as_fired = float(is_motored[latest_row].mean())
        return cls(
            source=table.source,
            time=instants,
            positions=positions,
            running=~stands[latest_row],
            fired=trace.fired[latest_row],
            motored_as_fired=motored_as_fired,
            start=cycle.start,
        )

    @property
    def weights(self) -> Floats:
        """Each step's share of a mean over the cycle."""
        return np.asarray(self.running / len(self.time))


def _gaps_filled(column: Floats) -> Floats:
    """A motored row may lack a value. It takes the latest one before it, or else the first."""
    known = np.flatnonzero(~np.isnan(column))
    latest = np.searchsorted(known, np.arange(len(column)), side="right") - 1
    return np.asarray(column[known[np.maximum(latest, 0)]])
