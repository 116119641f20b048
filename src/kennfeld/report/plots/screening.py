"""Plots of main effects, Sobol indices and drift."""

import math
from collections.abc import Mapping

from kennfeld.design import Drift, OutputSensitivity, Screening
from kennfeld.report.figure import BLUE, GREY, ORANGE, RED, Figure, label

# Stricter than for effects, since every response is tested and a false alarm casts doubt on the whole test.
DRIFT_SIGNIFICANCE = 0.01
MAX_COLUMNS = 6


def main_effect_figure(screening: Screening) -> Figure:
    """The response's mean at each level of each factor, with its 95% interval, on one scale."""
    effects = list(screening.effects.values())
    rows = math.ceil(len(effects) / MAX_COLUMNS)
    columns = math.ceil(len(effects) / rows)
    low = min((effect.means - effect.margins).min() for effect in effects)
    high = max((effect.means + effect.margins).max() for effect in effects)
    padding = 0.05 * (high - low)
    figure = Figure(height=60 + 260 * rows, rows=rows, columns=columns, gaps=(0.02, 0.25 / rows))
    for at, effect in enumerate(effects):
        row, column = divmod(at, columns)
        y_title = label(f"Mean {screening.response.header}", 30) if column == 0 else ""
        panel = figure.panel(row, column, label(effect.factor.header, 24), y_title)
        panel.axis("y").update(range=[low - padding, high + padding], showticklabels=column == 0)
        bars = {"type": "data", "array": effect.margins, "color": GREY, "thickness": 1}
        panel.line(effect.levels, effect.means, mode="lines+markers", error_y=bars)
    return figure


def sobol_figure(outputs: Mapping[str, OutputSensitivity]) -> Figure:
    """First-order and total indices as bars, with a panel for each output."""
    rows = len(outputs)
    figure = Figure(height=60 + 260 * rows, rows=rows, gaps=(0, 0.2 / rows))
    for row, (output, sensitivity) in enumerate(outputs.items()):
        panel = figure.panel(row, y=label(f"Share of the variance of {output}", 30))
        panel.axis("x")["type"] = "category"
        inputs = [label(name, 20) for name in sensitivity.total]
        series = [
            ("First order", sensitivity.first_order, sensitivity.first_order_margin, BLUE),
            ("Total, with interactions", sensitivity.total, sensitivity.total_margin, ORANGE),
        ]
        for name, indices, margins, colour in series:
            bars = {"type": "data", "array": list(margins.values()), "color": GREY, "thickness": 1}
            panel.add(
                "bar",
                x=inputs,
                y=list(indices.values()),
                name=name,
                showlegend=row == 0,
                marker={"color": colour},
                error_y=bars,
            )
    figure.legend()
    return figure


def drift_figure(drift: Drift) -> Figure:
    """The reference runs and the line through them."""
    figure = Figure(height=300)
    panel = figure.panel(x=label(drift.order.header), y=label(drift.response.header))
    colour = RED if drift.p_value < DRIFT_SIGNIFICANCE else GREY
    panel.line(drift.positions, drift.trend, colour, "dash")
    panel.points(drift.positions, drift.values, size=8)
    return figure
