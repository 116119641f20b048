"""Cells changed by hand, and the audit that they must pass like any other."""

from dataclasses import replace

import numpy as np

from kennfeld.calibrate.maps.binding import appraised
from kennfeld.calibrate.maps.problem import Problem
from kennfeld.calibrate.maps.result import Calibration
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.errors import located


def edited(calibration: Calibration, problem: Problem, settings: Calibrate) -> Calibration:
    """The optimised maps with the `edits` of these settings, judged anew. `problem` is what they solved."""
    if not any(table.edits for table in settings.maps.values()):
        return calibration
    parts = []
    for (name, own), control, table in zip(
        settings.maps.items(), problem.grid.controls, calibration.tables, strict=True
    ):
        with located(f"maps.{name}: edits"):
            given = control.given(own.edits)
        parts.append(np.where(np.isnan(given), table.values.ravel(), given))
    problem = problem.releasing(calibration.extrapolated.ravel())
    values, grid = np.concatenate(parts), problem.grid
    if grid.base is not None:
        optimised = np.concatenate([table.values.ravel() for table in calibration.tables])
        problem = replace(problem, grid=grid.keeping((values == grid.base) & (optimised == grid.base)))
    count = sum(len(table.edits) for table in settings.maps.values())
    return replace(calibration, **appraised(problem, values), edits=count, relaxations={}, obstacles=())
