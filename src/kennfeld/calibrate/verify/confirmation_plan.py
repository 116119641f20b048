"""A short plan for the bench, to confirm finished maps."""

from typing import Any

import numpy as np

from kennfeld.calibrate.maps.problem import check
from kennfeld.calibrate.maps.result import Calibration
from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.problem.quantities import scope_of
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.calibrate.problem.steady_model import steady_model
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.maps import grid_points
from kennfeld.core.units import difference_unit
from kennfeld.design.plan import RUN
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.model import Model
from kennfeld.models.prediction_cache import with_cached_predictions

_APART = 0.12  # of the axes' ranges


def confirmation_plan(
    calibration: Calibration, model: Model | DynamicModel, settings: Calibrate, count: int = 10
) -> Dataset:
    """Operating points in the measured region, with the maps' settings and the predictions there.

    In turn it takes where a limit is tightest, where a cycle spends its time, where the maps differ most
    from the base, and where the models are least sure.

    Args:
        calibration: Maps that passed their audit.
        model: The model that they were optimised on. For a dynamic one, the points are of steady running.
        settings: The settings that they were optimised with.
        count: The most points to list.

    Returns:
        A row for each point: its inputs, `predicted_NAME` and `predicted_NAME_std` of each response in that
        response's unit (`Δ°C` for the std of `°C`), and the `reason` for it.

    Example:
        >>> import numpy as np
        >>> from kennfeld.calibrate import optimise_maps
        >>> from kennfeld.models import Polynomial
        >>> speed, spark = np.mgrid[1000:5001:1000, 0:41:5].reshape(2, -1)
        >>> data = {"speed": speed, "spark": spark, "fuel": 250 + (spark - 20) ** 2 + np.sin(speed * spark)}
        >>> model = Polynomial(degree=2).fit(data, inputs=["speed", "spark"], outputs=["fuel"])
        >>> settings = Calibrate(minimize="fuel", axes={"speed": [2000, 4000]}, maps={"spark": {}})
        >>> confirmation_plan(optimise_maps(model, settings), model, settings)["speed"].tolist()
        [2000.0, 4000.0]
    """
    if isinstance(model, DynamicModel):
        model = steady_model(model).model
    model = with_cached_predictions(model)
    grid = check(settings, scope_of(model), model.boundary).grid
    positions = grid_points(calibration.audit.breakpoints)
    x = grid.looked_up(calibration.flat_values, positions)
    priorities = _priorities(calibration, model, grid, x)
    reasons = _chosen(priorities, positions, ~calibration.audit.extrapolated.ravel(), count)
    points = sorted(reasons, key=lambda point: tuple(positions[point]))

    inputs = model.as_data(np.vectorize(lambda value: float(f"{value:.6g}"))(grid.model_inputs(x[points])))
    predicted = model.predict(inputs)
    spread = model.predict_std(inputs)
    columns: dict[Channel, Any] = {Channel(RUN): np.arange(1, len(points) + 1), **dict(inputs.items())}
    for name, column in zip(grid.demand_names, x[points, grid.input_count :].T, strict=True):
        columns[Channel(name)] = column
    for channel in (response.channel for response in model.responses):
        columns[Channel(f"predicted_{channel.name}", channel.unit)] = predicted[channel.name]
        std_channel = Channel(f"predicted_{channel.name}_std", difference_unit(channel.unit))
        columns[std_channel] = spread[channel.name]
    columns[Channel("reason")] = [reasons[point] for point in points]
    return Dataset(columns, source="confirmation plan")


def _priorities(calibration: Calibration, model: Model, grid: Grid, x: Floats) -> dict[str, Floats]:
    """For each reason, how strongly it speaks for each audit point; -inf where it does not."""

    def only_at_cells(by_cell: Floats) -> Floats:
        priority = np.full(len(x), -np.inf)
        priority[grid.cell_points] = by_cell
        return priority

    priorities = {}
    for limit in calibration.audit.limits:
        priorities[f'least margin of "{limit.text}"'] = -limit.margin.ravel()
    for cycle in calibration.cycles.values():
        weights = cycle.by_cell.ravel()
        priorities[f"weight in {cycle.source}"] = only_at_cells(np.where(weights > 0, weights, -np.inf))
    if grid.base is not None:
        change = (x - grid.looked_up(grid.base, x[:, grid.axis_columns]))[:, grid.columns] / grid.span
        priorities["largest change from the base"] = np.linalg.norm(change, axis=1)
    coded = model.boundary.code(grid.model_inputs(x[grid.cell_points]))
    ratios = [response.sigma(coded) / response.largest_loo_sigma for response in model.responses]
    priorities["least certain"] = only_at_cells(np.max(ratios, axis=0))
    return priorities


def _chosen(priorities: dict[str, Floats], positions: Floats, available: Flags, count: int) -> dict[int, str]:
    """Points that lie apart, with their reasons. The reasons take turns."""
    scaled = positions / np.ptp(positions, axis=0)
    reasons: dict[int, str] = {}
    for _ in range(count):
        for reason, priority in priorities.items():
            remaining = np.where(available, priority, -np.inf)
            if len(reasons) < count and np.isfinite(remaining).any():
                point = int(remaining.argmax())
                reasons[point] = reason
                available = available & (np.linalg.norm(scaled - scaled[point], axis=1) > _APART)
    return reasons
