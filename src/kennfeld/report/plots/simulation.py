"""Plots of a simulator's failed runs, and of its errors against the bench."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kennfeld.core.dataset import Dataset
from kennfeld.engines import Comparison, Failure
from kennfeld.report.figure import (
    GREY,
    RED,
    ROW_POINTS,
    SERIES,
    Figure,
    Panel,
    label,
    subsample,
    subsample_of,
)
from kennfeld.report.plots.data import pair_grid

MAX_PANEL_POINTS = 500


def failure_figure(data: Dataset, inputs: Sequence[str], failures: Sequence[Failure]) -> Figure:
    """The failed runs among the finished ones, over each pair of inputs."""
    failed = np.isin(np.arange(len(data)), [failure.index for failure in failures])

    def draw(panel: Panel, x: str, y: str, is_first: bool) -> None:
        for name, marked, colour, size in (("finished", ~failed, GREY, 3), ("failed", failed, RED, 7)):
            at = subsample_of(marked, MAX_PANEL_POINTS)
            panel.points(
                data[x][at], data[y][at], colour, size, name=name, showlegend=is_first, legendgroup=name
            )

    figure = pair_grid([data.channel(name) for name in inputs], draw)
    figure.legend()
    return figure


def comparison_figure(comparisons: Sequence[Comparison], responses: Sequence[str]) -> Figure:
    """For each response a row: simulated against measured, and the error at each row of the bench."""
    count = len(responses)
    figure = Figure(height=60 + 300 * count, rows=count, columns=2, gaps=(0.08, 0.25 / count))
    for row, response in enumerate(responses):
        header = comparisons[0][response].channel.header
        parity = figure.panel(row, 0, label(f"Measured {header}"), label(f"Simulated {header}"))
        by_row = figure.panel(row, 1, "Row", "Simulated − measured, % of measured")
        measured = np.concatenate([comparison[response].measured for comparison in comparisons])
        ends = [np.nanmin(measured), np.nanmax(measured)]
        parity.line(ends, ends, GREY, "dash", hoverinfo="skip")
        by_row.axis("y").update(zeroline=True, zerolinecolor=GREY, rangemode="tozero")
        for comparison, colour in zip(comparisons, SERIES, strict=False):
            errors = comparison[response]
            at = subsample(len(comparison.points))
            rows = comparison.points.rows[at]
            style: dict[str, Any] = {
                "colour": colour,
                "size": 8,
                "legendgroup": comparison.label,
                "customdata": rows,
                "hovertemplate": ROW_POINTS["hovertemplate"],
            }
            parity.points(
                errors.measured[at], errors.simulated[at], name=comparison.label, showlegend=row == 0, **style
            )
            by_row.points(rows, errors.percent[at], **style)
    figure.legend()
    return figure
