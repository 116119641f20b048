"""A short plan for the bench, to confirm finished maps."""

from typing import Any

import numpy as np

from kennfeld.calibrate.maps.problem import check
from kennfeld.calibrate.maps.result import Calibration
from kennfeld.calibrate.problem.quantities import scope_of
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.maps import grid_points
from kennfeld.design.plan import RUN
from kennfeld.models.model import Model

_APART = 0.12  # of the axes' ranges


def confirmation_plan(
    calibration: Calibration, model: Model, settings: Calibrate, count: int = 10
) -> Dataset:
    """Operating points in the measured region, with the maps' settings and the predictions there.

    In turn it takes where a limit is tightest, where a cycle spends its time, where the maps differ most
    from the base, and where the models are least sure.
    """
    grid = check(settings, scope_of(model), model.boundary)[0]
    values, audit = np.concatenate([table.values.ravel() for table in calibration.maps]), calibration.audit
    positions = grid_points(audit.breakpoints)
    x = grid.looked_up(values, positions)
    urgencies = {f'least margin of "{limit.text}"': -limit.margin.ravel() for limit in audit.limits}
    for cycle in calibration.cycles.values():
        urgencies[f"weight in {cycle.source}"] = time = np.full(len(x), -np.inf)
        time[grid.cell_points] = np.where(cycle.by_cell.ravel() > 0, cycle.by_cell.ravel(), -np.inf)
    if grid.base is not None:
        change = (x - grid.looked_up(grid.base, positions))[:, grid.columns] / grid.span
        urgencies["largest change from the base"] = np.linalg.norm(change, axis=1)
    coded = model.boundary.code(x[grid.cell_points])
    urgencies["least certain"] = doubt = np.full(len(x), -np.inf)
    doubt[grid.cell_points] = np.max([r.sigma(coded) / r.largest_loo_sigma for r in model.responses], axis=0)

    scaled, chosen = positions / np.ptp(positions, axis=0), dict[int, str]()
    open_points = ~audit.extrapolated.ravel()
    for reason, urgency in [*urgencies.items()] * count:
        if len(chosen) < count and np.isfinite(left := np.where(open_points, urgency, -np.inf)).any():
            chosen[point := int(left.argmax())] = reason
            open_points &= np.linalg.norm(scaled - scaled[point], axis=1) > _APART
    points = sorted(chosen, key=lambda point: tuple(positions[point]))
    inputs = model.as_data(np.vectorize(lambda value: float(f"{value:.6g}"))(x[points]))
    columns: dict[Channel, Any] = {Channel(RUN): np.arange(1, len(points) + 1), **dict(inputs.items())}
    predicted, spread = model.predict(inputs), model.predict_std(inputs)
    for channel in (response.channel for response in model.responses):
        columns[Channel(f"predicted_{channel.name}", channel.unit)] = predicted[channel.name]
        columns[Channel(f"predicted_{channel.name}_std", channel.unit)] = spread[channel.name]
    return Dataset(
        columns | {Channel("reason"): [chosen[point] for point in points]}, source="confirmation plan"
    )
