"""Plots of trips and of the models that follow them."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.dynamic.scores import Evaluation
from kennfeld.models.dynamic.trips import Trip, Trips
from kennfeld.report.plots.figure import BLUE, GREEN, INK, ORANGE, PURPLE, RED, SERIES, Figure, Panel, label
from kennfeld.thermal.strategies import energy_flows, network_of

_COLOURS = {"physics": ORANGE, "tcn": GREEN, "convlstm": PURPLE, "residual": RED, "hybrid": BLUE}
_POINTS, _STRETCHES = 600, 40
_TIME = "Time [s]"


def trace_figure(scores: Mapping[str, Evaluation], chosen: str, position: int) -> Figure:
    """Measurement and free runs on one trip, and their errors. Steps that are not inside are shaded."""
    trips, run = scores[chosen].trips, scores[chosen].runs[position]
    trip, figure = trips.trips[position], Figure(480, 2, len(trips.outputs), (0.07, 0.07))
    shown = _thinned(trip)
    time = trip.time[shown]
    for at, channel in enumerate(trips.outputs):
        top, bottom = figure.panel(0, at, "", label(channel.header)), figure.panel(1, at, _TIME, "Error")
        bottom.axis("x")["matches"], measured = f"x{top.suffix}", trip.y[shown, at]
        centre, spread = run.values[shown, at], 2 * run.std[shown, at]
        top.band(time, centre - spread, centre + spread, name=f"{chosen} ± 2 std", showlegend=not at)
        for kind, score in scores.items():
            values, colour = score.runs[position].values[shown, at], _COLOURS.get(kind, BLUE)
            top.line(time, values, colour, name=kind, legendgroup=kind, showlegend=not at)
            bottom.line(time, values - measured, colour, legendgroup=kind)
        top.line(time, measured, INK, name="measured", showlegend=not at)
        _shade(top, trip.time, ~run.inside)
    figure.legend()
    return figure


def input_figure(trips: Trips, position: int) -> Figure:
    """Each input over one trip."""
    trip, rows = trips.trips[position], -(-len(trips.inputs) // 3)
    figure, shown = Figure(150 * rows + 60, rows, 3, (0.07, 0.3 / rows)), _thinned(trip)
    for at, channel in enumerate(trips.inputs):
        panel = figure.panel(*divmod(at, 3), _TIME * (at // 3 == rows - 1), label(channel.header, 16))
        panel.line(trip.time[shown], trip.x[shown, at], BLUE)
    return figure


def box_figure(scores: Mapping[str, Evaluation]) -> Figure:
    """Each model's free-run errors: quartiles, with whiskers at the extremes."""
    trips = next(iter(scores.values())).trips
    figure = Figure(340, 1, len(trips.outputs))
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
    circuit, flows, figure = network_of(model).circuit, energy_flows(model, trip), Figure(380)
    panel, edges = (
        figure.panel(0, 0, _TIME, "Heat flow [kW]"),
        np.arange(0, len(trip.time), _stride(trip, 150)),
    )
    signs = dict.fromkeys(circuit.sources, 1)
    signs |= {n: (b in circuit.nodes) - (a in circuit.nodes) for n, (a, b) in circuit.paths.items()}
    stored = np.zeros(len(edges))
    for name, colour in zip((name for name in signs if signs[name]), cycle(SERIES)):
        means = signs[name] * np.add.reduceat(flows[name], edges) / np.diff(edges, append=len(flows)) / 1e3
        group = "in" if name in circuit.sources else "out"
        panel.line(trip.time[edges], means, colour, name=label(name), stackgroup=group)
        stored += means
    panel.line(trip.time[edges], stored, INK, "dash", name="stored")
    figure.legend()
    return figure


def strategy_figure(trips: Trips, position: int, runs: Mapping[str, Floats]) -> Figure:
    """The outputs under each strategy."""
    trip, figure = trips.trips[position], Figure(340, 1, len(trips.outputs))
    for at, channel in enumerate(trips.outputs):
        panel, shown = figure.panel(0, at, _TIME, label(channel.header)), _thinned(trip)
        for (name, values), colour in zip(runs.items(), cycle(SERIES)):
            panel.line(trip.time[shown], values[shown, at], colour, name=label(name), showlegend=not at)
    figure.legend()
    return figure


def _stride(trip: Trip, points: int) -> int:
    return -(-len(trip.time) // points)


def _thinned(trip: Trip) -> slice:
    return slice(None, None, _stride(trip, _POINTS))


def _shade(panel: Panel, time: Floats, marked: Flags) -> None:
    """The longest marked stretches."""
    stretches = np.flatnonzero(np.diff(np.r_[0, marked, 0])).reshape(-1, 2)
    for first, end in stretches[np.argsort(stretches[:, 0] - stretches[:, 1])[:_STRETCHES]]:
        panel.shade(float(time[first]), float(time[min(end, len(time) - 1)]))
