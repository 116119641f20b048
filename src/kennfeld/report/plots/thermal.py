"""Plots of trips and of the models that follow them."""

import math
from collections.abc import Mapping
from itertools import cycle

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.dynamic.scores import TripEvaluation
from kennfeld.models.dynamic.trips import Trip, Trips
from kennfeld.report.figure import (
    BLUE,
    GREEN,
    INK,
    ORANGE,
    PURPLE,
    RED,
    SERIES,
    Figure,
    Panel,
    extremes,
    label,
)
from kennfeld.thermal.strategies import energy_flows, network_of

_COLOURS = {"physics": ORANGE, "tcn": GREEN, "convlstm": PURPLE, "residual": RED, "hybrid": BLUE}
MAX_TRACE_POINTS = 600
MAX_FLOW_POINTS = 150
MAX_SHADED_INTERVALS = 40
INPUT_COLUMNS = 3
RESPONSE_STEPS = 1000
_TIME = "Time [s]"


def trace_figure(scores: Mapping[str, TripEvaluation], chosen: str, position: int) -> Figure:
    """Measurement and free runs on one trip, and their errors. Steps that are not inside are shaded."""
    trips = scores[chosen].trips
    trip = trips.trips[position]
    run = scores[chosen].runs[position]
    figure = Figure(height=480, rows=2, columns=len(trips.outputs), gaps=(0.07, 0.07))
    for at, channel in enumerate(trips.outputs):
        top = figure.panel(0, at, y=label(channel.header))
        bottom = figure.panel(1, at, x=_TIME, y="Error")
        bottom.axis("x")["matches"] = f"x{top.suffix}"
        errors = run.values[:, at] - trip.y[:, at]
        shown = extremes(np.column_stack([trip.y[:, at], run.values[:, at], errors]), MAX_TRACE_POINTS)
        time = trip.clock[shown]
        measured = trip.y[shown, at]
        centre = run.values[shown, at]
        spread = 2 * run.std[shown, at]
        top.band(time, centre - spread, centre + spread, name=f"{chosen} ± 2 std", showlegend=at == 0)
        for kind, score in scores.items():
            values = score.runs[position].values[shown, at]
            colour = _COLOURS.get(kind, BLUE)
            top.line(time, values, colour, name=kind, legendgroup=kind, showlegend=at == 0)
            bottom.line(time, values - measured, colour, legendgroup=kind)
        top.line(time, measured, INK, name="measured", showlegend=at == 0)
        shade_steps(top, trip.clock, ~run.inside)
    figure.legend()
    return figure


def input_figure(trips: Trips, position: int) -> Figure:
    """Each input over one trip."""
    trip = trips.trips[position]
    rows = math.ceil(len(trips.inputs) / INPUT_COLUMNS)
    figure = Figure(height=150 * rows + 60, rows=rows, columns=INPUT_COLUMNS, gaps=(0.07, 0.3 / rows))
    for at, channel in enumerate(trips.inputs):
        row, column = divmod(at, INPUT_COLUMNS)
        panel = figure.panel(row, column, _TIME if row == rows - 1 else "", label(channel.header, 16))
        shown = extremes(trip.x[:, at], MAX_TRACE_POINTS)
        panel.line(trip.clock[shown], trip.x[shown, at], BLUE)
    return figure


def box_figure(scores: Mapping[str, TripEvaluation]) -> Figure:
    """Each model's free-run errors: quartiles, with whiskers at the extremes."""
    trips = next(iter(scores.values())).trips
    figure = Figure(height=340, columns=len(trips.outputs))
    for at, channel in enumerate(trips.outputs):
        panel = figure.panel(0, at, "", label(f"Error of {channel.header}"))
        for kind, score in scores.items():
            errors = np.concatenate([run.values[:, at] for run in score.runs]) - trips.y[:, at]
            marks = np.nanpercentile(errors, [0, 25, 50, 75, 100])[:, None].tolist()
            box = dict(zip(("lowerfence", "q1", "median", "q3", "upperfence"), marks, strict=True))
            panel.add("box", x=[kind], marker={"color": _COLOURS.get(kind, BLUE)}, **box)
    return figure


def energy_figure(model: DynamicModel, trip: Trip) -> Figure:
    """Heat that enters, stacked above zero; heat that leaves, below; and their sum, which is stored."""
    circuit = network_of(model).circuit
    flows = energy_flows(model, trip)
    edges = np.arange(0, len(trip.time), math.ceil(len(trip.time) / MAX_FLOW_POINTS))
    # A flow counts as it changes the heat in all nodes together, so one between two nodes does not.
    signs = dict.fromkeys(circuit.sources, 1)
    for name, (origin, target) in circuit.paths.items():
        if (origin in circuit.nodes) != (target in circuit.nodes):
            signs[name] = 1 if target in circuit.nodes else -1
    figure = Figure(height=380)
    panel = figure.panel(x=_TIME, y="Heat flow [kW]")
    stored = np.zeros(len(edges))
    for (name, sign), colour in zip(signs.items(), cycle(SERIES)):
        means = sign * np.add.reduceat(flows[name], edges) / np.diff(edges, append=len(flows)) / 1e3
        group = "in" if name in circuit.sources else "out"
        panel.line(trip.clock[edges], means, colour, name=label(name), stackgroup=group)
        stored += means
    panel.line(trip.clock[edges], stored, INK, "dash", name="stored")
    figure.legend()
    return figure


def strategy_figure(trips: Trips, position: int, runs: Mapping[str, Floats]) -> Figure:
    """The outputs under each strategy."""
    trip = trips.trips[position]
    figure = Figure(height=340, columns=len(trips.outputs))
    for at, channel in enumerate(trips.outputs):
        panel = figure.panel(0, at, _TIME, label(channel.header))
        for (name, values), colour in zip(runs.items(), cycle(SERIES)):
            shown = extremes(values[:, at], MAX_TRACE_POINTS)
            panel.line(trip.clock[shown], values[shown, at], colour, name=label(name), showlegend=at == 0)
    figure.legend()
    return figure


def response_figure(model: DynamicModel) -> Figure:
    """Each output over time, from its usual start and with every input at its training mean."""
    state = model.start(model.usual_start)
    outputs = []
    for _ in range(RESPONSE_STEPS):
        state, values = model.step(state, model.typical)
        outputs.append(values)
    time = model.time_step * np.arange(RESPONSE_STEPS)
    figure = Figure(height=340, columns=len(model.output_channels))
    for at, (channel, values) in enumerate(zip(model.output_channels, np.transpose(outputs), strict=True)):
        panel = figure.panel(0, at, f"{_TIME}, with every input at its training mean", label(channel.header))
        panel.line(time, values)
    return figure


def shade_steps(panel: Panel, time: Floats, marked: Flags) -> None:
    """Shade the longest of the marked intervals."""
    intervals = np.flatnonzero(np.diff(np.r_[0, marked, 0])).reshape(-1, 2)
    lengths = intervals[:, 1] - intervals[:, 0]
    for first, end in intervals[np.argsort(-lengths)[:MAX_SHADED_INTERVALS]]:
        panel.shade(float(time[first]), float(time[min(end, len(time) - 1)]))
