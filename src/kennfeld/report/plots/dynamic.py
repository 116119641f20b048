"""Plots of a dynamic model of any signal: traces, cumulative errors, step responses and steady states."""

import math

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.dynamic.auto import has_selection, selection_of
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.dynamic.responses import steady_curves, step_responses
from kennfeld.models.dynamic.scores import TripEvaluation, error_unit, has_total
from kennfeld.report.figure import BLUE, ORANGE, RED, Figure, Panel, extremes, label, unit_suffix
from kennfeld.report.plots.thermal import response_figure, shade_steps

MAX_TRACE_POINTS = 1000
MAX_RESPONSE_POINTS = 150
_SETTLING_STEPS = (20, 3000)
_SETTLING_OVER_MEMORY = 3
_MIN_HOLD_OVER_MEMORY = 1.5  # 99% of a change has arrived by then
_MAX_HOLD_STEPS = 20_000
_MAX_SINGLE_SECONDS = 1e5  # up to here, single precision resolves a hundredth of a second
_TIME = "Time [s]"


def model_figure(model: DynamicModel) -> Figure:
    """The step responses of a model that knows how long they last; else its run at the mean inputs."""
    if has_selection(model):
        return step_response_figure(model)
    return response_figure(model)


def free_run_figure(scores: TripEvaluation, position: int) -> Figure:
    """For each output of one trip, the measurement and the free run, and beside them their difference."""
    trip = scores.trips.trips[position]
    run = scores.runs[position]
    outputs = scores.trips.outputs
    figure = _grid(len(outputs), 2, row_height=170)
    for at, channel in enumerate(outputs):
        time_title = _TIME if at == len(outputs) - 1 else ""
        measured = trip.y[:, at]
        predicted = run.values[:, at]
        shown = extremes(np.where(np.isnan(measured), predicted, measured), MAX_TRACE_POINTS)
        time = _compact_time(trip.clock[shown])
        centre = _single(predicted[shown])
        spread = _single(2 * run.std[shown, at])
        left = figure.panel(at, 0, time_title, label(channel.header, 18))
        left.band(time, centre - spread, centre + spread, name="± 2 std", showlegend=at == 0)
        _thin_line(left, time, measured[shown], ORANGE, name="measured", showlegend=at == 0)
        _thin_line(left, time, centre, BLUE, name="free run", showlegend=at == 0)
        shade_steps(left, trip.clock, ~run.inside)

        title, difference = _difference(channel, predicted, measured)
        right = figure.panel(at, 1, time_title, label(title, 18))
        shown = extremes(np.nan_to_num(difference), MAX_TRACE_POINTS)
        _thin_line(right, trip.clock[shown], difference[shown], RED)
        left.axis("x")["matches"] = right.axis("x")["matches"] = "x"
    del figure.layout["xaxis"]["matches"]
    figure.legend()
    return figure


def step_response_figure(model: DynamicModel) -> Figure:
    """A row for each output and a column for each input. A row lasts as long as its output needs."""
    durations = _settling_steps(model)
    responses = step_responses(model, max(durations))
    figure = _grid(len(model.outputs), len(model.inputs), row_height=130)
    for row, (output, steps) in enumerate(zip(model.output_channels, durations, strict=True)):
        shown = np.arange(0, steps, math.ceil(steps / MAX_RESPONSE_POINTS))
        y_title = f"Δ {output.name}{unit_suffix(error_unit(output))}"
        for column, (channel, response) in enumerate(zip(model.input_channels, responses, strict=True)):
            x_title = f"s after {channel.name} {response.size:+.3g} {channel.unit}".rstrip()
            panel = _matrix_panel(figure, row, column, x_title, y_title)
            panel.line(model.time_step * shown, response.change[shown, row])
    return figure


def steady_state_figure(model: DynamicModel) -> Figure:
    """A row for each output and a column for each input, with bands of two standard deviations."""
    curves = steady_curves(model, holding_steps(model))
    figure = _grid(len(model.outputs), len(model.inputs), row_height=130)
    for row, output in enumerate(model.output_channels):
        for column, (channel, curve) in enumerate(zip(model.input_channels, curves, strict=True)):
            panel = _matrix_panel(figure, row, column, channel.header, output.header)
            values = curve.values[:, row]
            spread = 2 * curve.std[:, row]
            panel.band(curve.levels, values - spread, values + spread)
            panel.line(curve.levels, values)
    return figure


def holding_steps(model: DynamicModel) -> int:
    """For how long each level of a steady-state curve is held: until the slowest output has settled."""
    slowest = max(timing.memory for timing in selection_of(model).timing)
    needed = min(round(_MIN_HOLD_OVER_MEMORY * slowest), _MAX_HOLD_STEPS)
    return max(needed, *_settling_steps(model))


def _settling_steps(model: DynamicModel) -> list[int]:
    memories = [timing.memory for timing in selection_of(model).timing]
    return [int(np.clip(_SETTLING_OVER_MEMORY * memory, *_SETTLING_STEPS)) for memory in memories]


def _difference(channel: Channel, predicted: Floats, measured: Floats) -> tuple[str, Floats]:
    """The running sum of the errors, where a sum means something; else the errors. With a title."""
    errors = predicted - measured
    if has_total(channel, measured):
        return "Cumulative error [% of total]", 100 * np.nancumsum(errors) / np.nansum(measured)
    return f"Error{unit_suffix(error_unit(channel))}", errors


def _grid(rows: int, columns: int, row_height: int) -> Figure:
    gaps = (0.16 / columns, 0.22 / rows)
    return Figure(height=row_height * rows + 90, rows=rows, columns=columns, gaps=gaps)


def _matrix_panel(figure: Figure, row: int, column: int, x_title: str, y_title: str) -> Panel:
    """One whose row shares its y axis, with titles only along the grid's bottom and left edges."""
    panel = figure.outer_panel(row, column, label(x_title, 22), label(y_title, 14))
    panel.axis("x")["showticklabels"] = True
    if column > 0:
        panel.axis("y")["matches"] = f"y{row * figure.columns + 1 if row else ''}"
    return panel


def _thin_line(panel: Panel, time: Floats, values: Floats, colour: str, **trace: object) -> None:
    line = {"color": colour, "width": 1}
    panel.add("scatter", x=_compact_time(time), y=_single(values), mode="lines", line=line, **trace)


def _compact_time(time: Floats) -> Floats:
    """In single precision, unless the clock is too large for that, as one that counts from 1970 is."""
    if np.abs(time).max() > _MAX_SINGLE_SECONDS:
        return time
    return _single(time)


def _single(values: Floats) -> Floats:
    """Half as many bytes in the page."""
    return values.astype(np.float32)
