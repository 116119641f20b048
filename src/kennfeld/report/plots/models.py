"""Plots of static models: residuals, intersection plots, contours and the training of networks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.core.maps import grid_points
from kennfeld.models.model import Model
from kennfeld.models.networks.network import SearchLog
from kennfeld.models.networks.trainer import Trained
from kennfeld.models.validation import HeldOut
from kennfeld.report.figure import (
    BLUE,
    GREY,
    INK,
    RED,
    ROW_POINTS,
    SERIES,
    SHADE,
    Figure,
    label,
    subsample_of,
    unit_suffix,
)
from kennfeld.report.plots.cross_sections import centre, cross_sections

SWEEP_POINTS = 61
CONTOUR_POINTS = 41
# Plotly draws every heat map below every contour plot, so the veil is a contour plot too.
# It shades where its constraint is broken, which is where z is 1 for "outside".
_VEIL = {
    "contours": {"type": "constraint", "operation": "<", "value": 0.5},
    "fillcolor": "rgba(255,255,255,0.72)",
    "line": {"color": "white", "width": 1.5, "dash": "dash"},
    "hoverinfo": "skip",
}


def residual_figure(responses: Sequence[HeldOut], source: str) -> Figure:
    """For each response a row: predicted against measured, and the residuals by prediction and by row."""
    rows = len(responses)
    figure = Figure(height=60 + 300 * rows, rows=rows, columns=3, gaps=(0.075, 0.25 / rows))
    for row, held_out in enumerate(responses):
        _draw_residuals(figure, row, held_out, source)
    return figure


def _draw_residuals(figure: Figure, row: int, held_out: HeldOut, source: str) -> None:
    unit = unit_suffix(held_out.channel.unit)
    outliers = [outlier.row for outlier in held_out.outliers if outlier.source == source]
    suspect = np.isin(held_out.rows, outliers)
    ordinary = subsample_of(~suspect)
    residuals = held_out.measured - held_out.predicted
    measured_title = label(f"Measured {held_out.channel.header}")
    predicted_title = label(f"Predicted, held out{unit}")
    residual_title = label(f"Measured − predicted{unit}")
    views = [
        (held_out.measured, held_out.predicted, measured_title, predicted_title),
        (held_out.predicted, residuals, predicted_title, residual_title),
        (held_out.rows, residuals, "Row", residual_title),
    ]
    for column, (x, y, x_title, y_title) in enumerate(views):
        panel = figure.panel(row, column, x_title, y_title)
        ends = [x.min(), x.max()]
        ideal = ends if column == 0 else [0, 0]
        panel.line(ends, ideal, GREY, "dash", hoverinfo="skip")
        panel.points(x[ordinary], y[ordinary], customdata=held_out.rows[ordinary], **ROW_POINTS)
        if suspect.any():
            panel.points(
                x[suspect],
                y[suspect],
                RED,
                8,
                customdata=held_out.rows[suspect],
                marker={"symbol": "diamond", "opacity": 1},
                name="Suspected outlier",
                showlegend="legend" not in figure.layout,
                **ROW_POINTS,
            )
            figure.legend()


def intersection_figure(
    model: Model, at: Floats | None = None, limits: Mapping[str, Sequence[float]] | None = None
) -> Figure:
    """Each response along each input through one point; by default the centre of the data."""
    if at is None:
        at = centre(model)
    sections = cross_sections(model, at, SWEEP_POINTS)
    inputs = len(model.inputs)
    outputs = len(model.outputs)
    figure = Figure(
        height=max(320, 150 * outputs + 100), rows=outputs, columns=inputs, gaps=(0.015, 0.1 / outputs)
    )
    for row, response in enumerate(model.responses):
        low, median, high = sections.curves[row]
        levels = (limits or {}).get(response.channel.name, ())
        # Intervals grow without bound in extrapolation, so there they do not set the scale.
        y_range = _padded_range(np.r_[low[sections.inside], high[sections.inside], median.ravel(), levels])
        for column, channel in enumerate(model.input_channels):
            x = sections.x[column]
            ends = [x[0], x[-1]]
            is_first = row == 0 and column == 0
            panel = figure.outer_panel(
                row, column, x=label(channel.header, 90 // inputs), y=label(response.channel.header, 20)
            )
            panel.axis("x")["range"] = ends if x[-1] > x[0] else None
            panel.axis("y")["range"] = y_range
            panel.band(x, low[column], high[column], name="90% interval", showlegend=is_first)
            panel.line(x, median[column], name="Prediction", showlegend=is_first)
            panel.line([at[column], at[column]], y_range, INK, "dot", hoverinfo="skip")
            for level in levels:
                panel.line(ends, [level, level], RED, "dash", hoverinfo="skip")
            for start, stop in sections.extrapolated(column):
                panel.shade(start, stop)
    panel.legend_square("Outside the measured region", SHADE, 12)
    if limits:
        panel.line([None], [None], RED, "dash", name="Limit")
    figure.legend()
    return figure


def _padded_range(values: Floats) -> list[float]:
    padding = 0.08 * (np.ptp(values) or 1)
    return [float(values.min() - padding), float(values.max() + padding)]


def contour_figure(model: Model, at: Floats, x: str, y: str, output: str) -> list[Figure]:
    """A response and its sigma over two inputs, the others as in `at`. Extrapolated areas are paler."""
    if x == y or not {x, y} <= set(model.inputs) or at.shape != (len(model.inputs),):
        raise InputError("choose two different inputs")
    box = model.boundary
    response = model.response(output)
    columns = [model.inputs.index(x), model.inputs.index(y)]
    titles = [label(model.input_channels[column].header) for column in columns]
    axes = tuple(np.linspace(box.low[column], box.high[column], CONTOUR_POINTS) for column in columns)
    shape = (CONTOUR_POINTS, CONTOUR_POINTS)
    rows = np.tile(at, (CONTOUR_POINTS**2, 1))
    rows[:, columns] = grid_points(axes)
    outside = np.where(model.region([output]).contains(rows), 0, 1).reshape(shape)
    single = replace(model, responses=(response,))
    figures = []
    for prefix, predict, colours in (
        ("", single.predict, "Viridis"),
        ("σ of ", single.predict_std, "Cividis"),
    ):
        figure = Figure(height=400)
        panel = figure.panel(x=titles[0], y=titles[1])
        bar = {
            "title": {"text": label(prefix + response.channel.header, 40), "side": "right"},
            "thickness": 12,
        }
        z = predict(model.as_data(rows))[output].reshape(shape)
        panel.add(
            "contour",
            x=axes[0],
            y=axes[1],
            z=z,
            colorscale=colours,
            colorbar=bar,
            contours={"showlabels": True, "labelfont": {"color": "white"}},
            **_colour_range(z[outside == 0]),
        )
        panel.add("contour", x=axes[0], y=axes[1], z=outside, **_VEIL)
        panel.points(at[columns[:1]], at[columns[1:]], RED, 13, marker={"symbol": "cross", "opacity": 1})
        figures.append(figure)
    return figures


def _colour_range(measured: Floats) -> dict[str, float]:
    """The colours span the measured region. Extrapolated values may be far larger."""
    finite = measured[np.isfinite(measured)]
    if len(finite) == 0 or finite.min() == finite.max():
        return {}
    return {"zmin": float(finite.min()), "zmax": float(finite.max())}


def history_figure(members: tuple[Trained, ...]) -> Figure:
    """The errors of each network of an ensemble, epoch by epoch."""
    figure = Figure()
    panel = figure.panel(x="Epoch", y="Mean squared error of the standardised responses")
    panel.axis("y")["type"] = "log"
    for number, (member, colour) in enumerate(zip(members, SERIES, strict=False), 1):
        curves = [
            ("training", member.training_error, "dot"),
            ("validation", member.validation_error, "solid"),
        ]
        for kind, errors, dash in curves:
            if len(errors):
                panel.line(
                    np.arange(1, len(errors) + 1), errors, colour, dash, name=f"{number}: {kind} error"
                )
    figure.legend()
    return figure


def generation_figure(search: SearchLog) -> Figure:
    """The spread of the validation errors in each generation of a search."""
    figure = Figure()
    panel = figure.panel(x="Generation", y="Validation error")
    panel.axis("y")["type"] = "log"
    for generation, errors in enumerate(search.generations):
        finite = errors[np.isfinite(errors)]
        x = np.full(len(finite), generation)
        panel.add("box", x=x, y=finite, marker={"color": BLUE}, boxpoints="all", pointpos=0)
    return figure
