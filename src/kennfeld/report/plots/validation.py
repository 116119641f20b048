"""Plots of held-out errors against their tolerances, and the learning curve."""

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.models.validation import Validation
from kennfeld.models.validation.acceptance import LearningCurve
from kennfeld.report.figure import GREY, ORANGE, RED, Figure, Panel, label, subsample
from kennfeld.report.page import number
from kennfeld.report.plots.cross_sections import sweep
from kennfeld.report.plots.data import pair_grid
from kennfeld.report.plots.models import SWEEP_POINTS

EXTRAPOLATION = 0.2  # of an input's range, on each side of a sweep
MAX_SWEPT_INPUTS = 6
MAX_PANEL_POINTS = 600


def histogram_figure(errors: Floats, tolerance: float, tolerance_text: str) -> Figure:
    """The errors; the outer bars hold all beyond twice the tolerance."""
    span = (-2 * tolerance, 2 * tolerance)
    counts, edges = np.histogram(np.clip(errors, *span), bins=80, range=span)
    largest = number(abs(errors).max(), 3)
    title = f"Predicted − measured. Tolerance {tolerance_text}; the end bars hold all beyond, up to {largest}"
    figure = Figure(height=280)
    panel = figure.panel(x=label(title), y="Unseen rows")
    panel.histogram(counts, edges)
    for side in (-tolerance, tolerance):
        panel.line([side, side], [0, counts.max()], RED, "dash", hoverinfo="skip")
    return figure


def miss_figure(validation: Validation, name: str, missed: Flags) -> Figure:
    """The fitted rows, and the unseen ones that miss the tolerance."""
    model = validation.model
    sets = [
        ("Fitted", model.boundary.points, GREY, 4),
        ("Unseen, beyond the tolerance", _unseen_inputs(validation, name)[missed], RED, 6),
    ]

    def draw(panel: Panel, across: str, up: str, is_first: bool) -> None:
        columns = [model.inputs.index(across), model.inputs.index(up)]
        for title, points, colour, size in sets:
            distinct = np.unique(points[:, columns], axis=0)
            x, y = distinct[subsample(len(distinct), MAX_PANEL_POINTS)].T
            panel.points(x, y, colour, size, name=title, showlegend=is_first, legendgroup=title)

    figure = pair_grid(model.input_channels, draw)
    figure.legend()
    return figure


def sweep_figure(validation: Validation, name: str) -> Figure:
    """Along each input, the line on which most unseen rows lie, with the rows on it.

    Unlike cross-sections, these lines share no point, and they go on beyond the measured range.
    """
    model = validation.model
    box = model.boundary
    held_out = validation[name]
    unseen = _unseen_inputs(validation, name)
    channels = model.input_channels[:MAX_SWEPT_INPUTS]
    sets = [
        ("Fitted", box.points, model.response(name).measured, GREY),
        ("Unseen", unseen, held_out.measured, ORANGE),
    ]
    figure = Figure(height=320, columns=len(channels), gaps=(0.05, 0))
    for column, channel in enumerate(channels):
        is_first = column == 0
        through = _row_on_fullest_line(unseen, column)
        fixed = np.delete(through, column)
        beyond = EXTRAPOLATION * box.span[column]
        values = np.linspace(box.low[column] - beyond, box.high[column] + beyond, SWEEP_POINTS)
        predicted = model.predict(model.as_data(sweep(through, column, values)))[name]
        others = zip(np.delete(model.inputs, column), fixed, strict=True)
        place = ", ".join(f"{other} = {number(value)}" for other, value in others)
        y_title = label(held_out.channel.header) if is_first else ""
        panel = figure.panel(0, column, label(channel.header, 24), y_title)
        panel.line(values, predicted, hovertemplate=f"%{{y:.5g}} at {label(place)}")
        panel.shade(values[0], box.low[column])
        panel.shade(box.high[column], values[-1])
        for title, x, y, colour in sets:
            on_line = (np.delete(x, column, axis=1) == fixed).all(axis=1)
            panel.points(
                x[on_line, column], y[on_line], colour, 7, name=title, showlegend=is_first, legendgroup=title
            )
    figure.legend()
    return figure


def _unseen_inputs(validation: Validation, name: str) -> Floats:
    return validation.x[np.isin(validation.rows, validation[name].rows)]


def _row_on_fullest_line(x: Floats, column: int) -> Floats:
    """One of the largest set of rows that differ only in this column. Of several sets, the middle one."""
    _, firsts, counts = np.unique(np.delete(x, column, axis=1), axis=0, return_index=True, return_counts=True)
    fullest = firsts[counts == counts.max()]
    return np.asarray(x[fullest[len(fullest) // 2]])


def learning_figure(curve: LearningCurve) -> Figure:
    """Each response's error against the number of rows that were fitted."""
    figure = Figure(height=300, columns=len(curve.rmse), gaps=(0.06, 0))
    for column, (name, rmse) in enumerate(curve.rmse.items()):
        panel = figure.panel(0, column, "Rows fitted", label(f"RMSE of {name}"))
        panel.axis("y")["type"] = "log"
        shares = [f"{share:.0%}" for share in curve.accepted.get(name, ())]
        panel.line(
            curve.rows,
            rmse,
            mode="lines+markers+text",
            text=shares,
            textposition="top right",
            cliponaxis=False,
        )
    return figure
