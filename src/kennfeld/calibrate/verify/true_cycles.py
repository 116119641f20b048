"""Maps that were calibrated through a dynamic model, run over their cycles on the transient engine."""

from dataclasses import dataclass

import numpy as np

from kennfeld.calibrate.maps.cycle_run import integral
from kennfeld.calibrate.maps.limits_in_time import limits_in_time
from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.result import Calibration
from kennfeld.calibrate.problem.formulas import worst_sides
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.core.stored import stored
from kennfeld.engines.virtual.transient import TransientEngine
from kennfeld.models.dynamic import DynamicModel


@stored("calibration.true_cycles")
@dataclass(frozen=True, eq=False)
class TrueCycles:
    """What the noise-free engine does with the maps. A figure is NaN if it misfires on the way.

    Attributes:
        means: The true value of each `cycle_mean`.
        margins: The true distance from each budget, and from each local limit at its worst step. It is
            negative where one is broken.
        cumulative: By cycle and by output, the integral up to each step, in the unit of the prediction's.
    """

    means: dict[str, float]
    margins: dict[str, float]
    cumulative: dict[str, dict[str, Floats]]


def true_cycles(
    calibration: Calibration, model: DynamicModel, settings: Calibrate, engine: TransientEngine
) -> TrueCycles:
    """Run each cycle with the calibration's settings. The model's channels must be the engine's own."""
    problem = MapProblem.of(model, settings)
    formulas = problem.formulas
    dynamics = problem.dynamics
    if dynamics is None or any(mean.cycle not in (None, *dynamics.courses) for mean in formulas.means):
        raise InputError("only cycles in time can be run on the transient engine")

    means = np.full(len(formulas.means), np.nan)
    cumulative = {}
    true_channels = {}
    for cycle, run in calibration.runs.items():
        log = engine.run(run.inputs)
        outputs = {channel: log.numbers(channel.name, channel.unit) for channel in run.output_channels}
        channels = np.column_stack([dynamics.inputs(cycle, calibration.flat_values), *outputs.values()])
        true_channels[cycle] = channels
        for at, mean in enumerate(formulas.means):
            if mean.cycle == cycle:
                means[at] = np.mean(np.where(run.running, dynamics.evaluate(mean.expression, channels), 0))
        integrals = {
            c.name: integral(c, values * run.running, model.time_step) for c, values in outputs.items()
        }
        cumulative[cycle] = {name: found[1] for name, found in integrals.items() if found}

    limits = list(formulas.budgets)
    excesses = list(formulas.totals(means)[1:])
    for limit in limits_in_time(problem, calibration.flat_values):
        written = problem.constraints[limit.index].limit
        by_step = dynamics.evaluate(written.excess, true_channels[limit.cycle])
        limits.append(written)
        excesses.append(by_step[limit.excess > -np.inf].max(initial=-np.inf))
    margins = {text: -float(excess) for text, excess in worst_sides(limits, excesses).items()}
    return TrueCycles(means=formulas.cycle_means_by_text(means), margins=margins, cumulative=cumulative)
