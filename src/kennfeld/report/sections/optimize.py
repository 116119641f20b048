"""The report on optimal points and fronts, and on their confirmation at the bench."""

from typing import Any

import numpy as np

from kennfeld.calibrate.points.optimiser import Optimisation, Optimum
from kennfeld.calibrate.points.settings import Optimize
from kennfeld.core.arrays import Floats
from kennfeld.core.errors import listing
from kennfeld.report.page import Block, Bullets, Figures, Section, Table, Tabs, Text, count, number
from kennfeld.report.plots.data import pair_grid
from kennfeld.report.plots.figure import BLUE, GREEN, GREY, ORANGE, RED, Figure, Panel, label

_Z = 1.645
_MOST_TABS = 24
_HISTORIES = {"nsga2": ("Generation", "Hypervolume"), "gacmoo": ("Cycle", "C4: squared changes of the goals")}


def front_figure(found: Optimisation, optimum: Optimum, true_front: Floats | None = None) -> Figure:
    """The first objective against each other one, with 90% intervals and the notable points named."""
    figure, outputs = Figure(420, 1, len(found.objectives) - 1), [channel.name for channel in found.outputs]

    def bars(text: str) -> dict[str, object]:
        sizes = (
            {"array": _Z * optimum.sigma[:, outputs.index(text)]} if text in outputs else {"visible": False}
        )
        return sizes | {"color": GREY, "thickness": 0.8, "width": 0}

    first, *others = (
        label(found.outputs[outputs.index(t)].header if t in outputs else t) for t in found.objectives
    )
    for at, title in enumerate(others, 1):
        panel, (x, y) = figure.panel(0, at - 1, title, first), optimum.objectives[:, [at, 0]].T
        if true_front is not None:
            panel.points(
                true_front[:, at],
                true_front[:, 0],
                GREEN,
                4,
                name="The engine's own front",
                showlegend=at == 1,
            )
        errors = {"error_x": bars(found.objectives[at]), "error_y": bars(found.objectives[0])}
        panel.points(x, y, BLUE, 6, name="Predicted", showlegend=at == 1, **errors, **_settings(optimum.x))
        rows, names = zip(*_notable(found, optimum).items(), strict=True)
        marker = {"color": ORANGE, "size": 10, "symbol": "diamond"}
        shown = {
            "mode": "markers+text",
            "text": [label(n) for n in names],
            "textposition": "top center",
            "cliponaxis": False,
        }
        panel.add(
            "scatter",
            x=x[list(rows)],
            y=y[list(rows)],
            marker=marker,
            **shown,
            **_settings(optimum.x[list(rows)]),
        )
    figure.legend()
    return figure


def variable_figure(found: Optimisation, optimum: Optimum) -> Figure:
    """The free inputs against each other, coloured by the first objective; a single one against that."""
    free = {
        c: column
        for c, column, is_free in zip(found.inputs, optimum.x.T, optimum.free, strict=True)
        if is_free
    }
    columns, lead = {channel.name: column for channel, column in free.items()}, optimum.objectives[:, 0]
    if len(free) == 1:
        figure, ((channel, values),) = Figure(320), free.items()
        figure.panel(x=label(channel.header), y=label(found.objectives[0])).points(values, lead)
        return figure

    def draw(panel: Panel, x: str, y: str, is_first: bool) -> None:
        scale = {"showscale": is_first, "colorbar": {"title": {"text": label(found.objectives[0])}}}
        panel.points(columns[x], columns[y], size=7, marker={"color": lead, "colorscale": "Viridis"} | scale)

    return pair_grid(list(free), draw)


def parallel_figure(found: Optimisation, optimum: Optimum) -> Figure:
    """A line for each point across the free inputs and the objectives, each scaled to its range."""
    names = [c.name for c, is_free in zip(found.inputs, optimum.free, strict=True) if is_free] + list(
        found.objectives
    )
    values, figure = np.hstack([optimum.x[:, optimum.free], optimum.objectives]), Figure(340)
    low, high, places = values.min(axis=0), values.max(axis=0), np.arange(len(names))
    shares = np.where(high > low, (values - low) / np.where(high > low, high - low, 1), 0.5)
    panel = figure.panel(y="Share of the range")
    ticks = [
        f"{label(name, 18)}<br>{number(a)} to {number(b)}"
        for name, a, b in zip(names, low, high, strict=True)
    ]
    panel.axis("x").update(tickvals=places, ticktext=ticks, range=[-0.3, len(names) - 0.7])
    broken = np.c_[shares, np.full(len(shares), np.nan)].ravel()
    panel.line(np.tile(np.r_[places, 0], len(shares)), broken, BLUE, opacity=0.3, hoverinfo="skip")
    panel.line(places, shares[optimum.chosen], RED, name="Chosen")
    figure.legend()
    return figure


def optimisation_section(
    found: Optimisation, settings: Optimize, true_front: Floats | None = None
) -> Section:
    """The chosen settings, and each front."""
    aim = " and ".join(f"{sense[:-2]}se {text}" for text, sense in settings.objectives.items())
    limits = (
        f" under {listing(settings.limits)} at {100 * settings.confidence:g}% confidence"
        if settings.limits
        else ""
    )
    sentence = (
        f'{aim[0].upper()}{aim[1:]}{limits}, within the measured region, by "{settings.chosen_method}".'
    )
    if found.failure:
        headline, *lines = found.failure.split("\n")
        return Section("Optimum", [Text(sentence), Bullets(lines)], ("bad", headline.rstrip("."), lines[0]))

    def blocks(optimum: Optimum) -> list[Block]:
        figures = (
            [
                front_figure(found, optimum, true_front),
                variable_figure(found, optimum),
                parallel_figure(found, optimum),
            ]
            if len(optimum.x) > 1
            else []
        )
        if len(optimum.history):
            figures.append(history := Figure(260))
            history.panel(0, 0, *_HISTORIES[settings.chosen_method]).line(
                np.arange(len(optimum.history)), optimum.history
            )
        rows = [_row(optimum, at, name) for at, name in _notable(found, optimum).items()]
        return [Table(header, rows), *(Figures([figure]) for figure in figures)]

    header = ["Point", *(c.header for c in found.inputs), *(f"{c.header} ± σ" for c in found.outputs)]
    content = blocks(found.optima[0])
    if len(found.optima) > 1:
        content = [Table(header, [_row(o, o.chosen, str(at)) for at, o in enumerate(found.optima, 1)])]
        if len(found.objectives) > 1:
            content.append(
                Tabs([(f"Point {at}", blocks(o)) for at, o in enumerate(found.optima[:_MOST_TABS], 1)])
            )
    first = found.optima[0]
    tiles = [
        (number(v), f"{text} at the chosen point, predicted")
        for text, v in zip(found.objectives, first.objectives[first.chosen], strict=True)
    ]
    headline = "An optimum was found" if len(first.x) == 1 else f"A front of {len(first.x)} points was found"
    if len(found.optima) > 1:
        headline, tiles = f"{count(len(found.optima), 'operating point')} optimised", []
    return Section("Optimum", [Text(sentence), *content], ("good", headline, sentence), tiles)


def _settings(x: Floats) -> dict[str, Any]:
    """In the workbench, a click on such a point shows its inputs."""
    return {"meta": "settings", "customdata": x.tolist()}


def _notable(found: Optimisation, optimum: Optimum) -> dict[int, str]:
    """The chosen point, the knee and each objective's best, by position."""
    names: dict[int, list[str]] = {optimum.chosen: ["chosen"]}
    if len(optimum.x) > 1:
        names.setdefault(optimum.knee, []).append("knee")
        for text, sense, column in zip(found.objectives, found.senses, optimum.objectives.T, strict=True):
            at, word = (column.argmax(), "most") if sense == "maximize" else (column.argmin(), "least")
            names.setdefault(int(at), []).append(f"{word} {text}")
    return {at: ", ".join(names[at]) for at in sorted(names)}


def _row(optimum: Optimum, at: int, name: str) -> list[str | float]:
    pairs = zip(optimum.predicted[at], optimum.sigma[at], strict=True)
    return [
        name,
        *optimum.x[at].tolist(),
        *(f"{number(value)} ± {number(sigma, 2)}" for value, sigma in pairs),
    ]
