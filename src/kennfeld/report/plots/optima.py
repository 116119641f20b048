"""Plots of optimal points and Pareto fronts."""

from typing import Any

import numpy as np

from kennfeld.calibrate.points.optimiser import Optimisation, Optimum
from kennfeld.core.arrays import Floats
from kennfeld.report.figure import BLUE, GREEN, GREY, ORANGE, RED, Figure, Panel, label
from kennfeld.report.page import number
from kennfeld.report.plots.cross_sections import Z_90
from kennfeld.report.plots.data import pair_grid

# By method, the titles of the history's axes.
_HISTORIES = {"nsga2": ("Generation", "Hypervolume"), "gacmoo": ("Cycle", "C4: squared changes of the goals")}


def front_figure(found: Optimisation, optimum: Optimum, true_front: Floats | None = None) -> Figure:
    """The first objective against each other one, with 90% intervals and the notable points named."""
    outputs = [channel.name for channel in found.outputs]
    headers = {channel.name: channel.header for channel in found.outputs}
    titles = [label(headers.get(text, text)) for text in found.objectives]
    notable = notable_points(found, optimum)
    rows = list(notable)

    def error_bars(objective: str) -> dict[str, object]:
        style = {"color": GREY, "thickness": 0.8, "width": 0}
        if objective not in outputs:
            return {"visible": False, **style}
        return {"array": Z_90 * optimum.sigma[:, outputs.index(objective)], **style}

    figure = Figure(height=420, columns=len(found.objectives) - 1)
    for at in range(1, len(found.objectives)):
        is_first = at == 1
        x = optimum.objectives[:, at]
        y = optimum.objectives[:, 0]
        panel = figure.panel(0, at - 1, titles[at], titles[0])
        if true_front is not None:
            name = "The engine's own front"
            panel.points(true_front[:, at], true_front[:, 0], GREEN, 4, name=name, showlegend=is_first)
        panel.points(
            x,
            y,
            BLUE,
            6,
            name="Predicted",
            showlegend=is_first,
            error_x=error_bars(found.objectives[at]),
            error_y=error_bars(found.objectives[0]),
            **_clickable(optimum.x),
        )
        panel.add(
            "scatter",
            x=x[rows],
            y=y[rows],
            marker={"color": ORANGE, "size": 10, "symbol": "diamond"},
            mode="markers+text",
            text=[label(name) for name in notable.values()],
            textposition="top center",
            cliponaxis=False,
            **_clickable(optimum.x[rows]),
        )
    figure.legend()
    return figure


def _clickable(x: Floats) -> dict[str, Any]:
    """In the workbench, a click on such a point shows its inputs."""
    return {"meta": "settings", "customdata": x.tolist()}


def notable_points(found: Optimisation, optimum: Optimum) -> dict[int, str]:
    """The names of the chosen point, the knee and each objective's best, by position."""
    names: dict[int, list[str]] = {optimum.chosen: ["chosen"]}
    if len(optimum.x) > 1:
        names.setdefault(optimum.knee, []).append("knee")
        for text, sense, column in zip(found.objectives, found.senses, optimum.objectives.T, strict=True):
            if sense == "maximize":
                names.setdefault(int(column.argmax()), []).append(f"maximum {text}")
            else:
                names.setdefault(int(column.argmin()), []).append(f"minimum {text}")
    return {at: ", ".join(names[at]) for at in sorted(names)}


def variable_figure(found: Optimisation, optimum: Optimum) -> Figure:
    """The free inputs against each other, coloured by the first objective; a single one against that."""
    free = np.flatnonzero(optimum.free)
    channels = [found.inputs[at] for at in free]
    columns = {found.inputs[at].name: optimum.x[:, at] for at in free}
    objective = optimum.objectives[:, 0]
    title = label(found.objectives[0])
    if len(free) == 1:
        figure = Figure(height=320)
        figure.panel(x=label(channels[0].header), y=title).points(optimum.x[:, free[0]], objective)
        return figure

    def draw(panel: Panel, x: str, y: str, is_first: bool) -> None:
        marker = {
            "color": objective,
            "colorscale": "Viridis",
            "showscale": is_first,
            "colorbar": {"title": {"text": title}},
        }
        panel.points(columns[x], columns[y], size=7, marker=marker)

    return pair_grid(channels, draw)


def parallel_figure(found: Optimisation, optimum: Optimum) -> Figure:
    """Parallel coordinates: a line for each point across the free inputs and the objectives."""
    names = [found.inputs[at].name for at in np.flatnonzero(optimum.free)] + list(found.objectives)
    values = np.hstack([optimum.x[:, optimum.free], optimum.objectives])
    low = values.min(axis=0)
    high = values.max(axis=0)
    shares = np.divide(values - low, high - low, out=np.full(values.shape, 0.5), where=high > low)
    places = np.arange(len(names))
    ticks = [f"{label(name, 18)}<br>{number(low[at])} to {number(high[at])}" for at, name in enumerate(names)]
    figure = Figure(height=340)
    panel = figure.panel(y="Share of the range")
    panel.axis("x").update(tickvals=places, ticktext=ticks, range=[-0.3, len(names) - 0.7])
    # All lines are one trace, in which a NaN ends each.
    x = np.tile(np.r_[places, 0], len(shares))
    y = np.c_[shares, np.full(len(shares), np.nan)].ravel()
    panel.line(x, y, BLUE, opacity=0.3, hoverinfo="skip")
    panel.line(places, shares[optimum.chosen], RED, name="Chosen")
    figure.legend()
    return figure


def convergence_figure(optimum: Optimum, method: str) -> Figure:
    """The progress of a genetic search."""
    x_title, y_title = _HISTORIES[method]
    figure = Figure(height=260)
    figure.panel(x=x_title, y=y_title).line(np.arange(len(optimum.history)), optimum.history)
    return figure
