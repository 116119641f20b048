"""Plots of static models: residuals, intersections and contours."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.errors import InputError
from kennfeld.core.maps import grid_points
from kennfeld.models.model import Model
from kennfeld.models.validation import HeldOut
from kennfeld.report.plots.figure import GREY, INK, RED, ROW_POINTS, SHADE, Figure, label, some

_SWEEP, _CONTOUR = 61, 41


def residual_figure(held_out: HeldOut, source: str) -> Figure:
    """Predicted against measured, and the residuals by prediction and by row."""
    figure, unit = (
        Figure(360, 1, 3, (0.075, 0)),
        f" [{held_out.channel.unit}]" if held_out.channel.unit else "",
    )
    measured, predicted = held_out.measured, held_out.predicted
    suspect = np.isin(
        held_out.rows, [outlier.row for outlier in held_out.outliers if outlier.source == source]
    )
    ordinary = np.flatnonzero(~suspect)[some(int((~suspect).sum()))]
    residual_title, predicted_title = (
        label(f"Measured − predicted{unit}"),
        label(f"Predicted, held out{unit}"),
    )
    views = [
        (measured, predicted, label(f"Measured{unit}"), predicted_title),
        (predicted, measured - predicted, predicted_title, residual_title),
        (held_out.rows, measured - predicted, "Row", residual_title),
    ]
    for column, (x, y, *titles) in enumerate(views):
        panel, ends = figure.panel(0, column, *titles), [x.min(), x.max()]
        panel.line(ends, [0, 0] if column else ends, GREY, "dash", hoverinfo="skip")
        hover = ROW_POINTS
        panel.points(x[ordinary], y[ordinary], customdata=held_out.rows[ordinary], **hover)
        if suspect.any():
            style = {
                "marker": {"symbol": "diamond", "opacity": 1},
                "name": "Suspected outlier",
                "showlegend": not column,
            }
            panel.points(x[suspect], y[suspect], RED, 8, customdata=held_out.rows[suspect], **style, **hover)
            figure.legend()
    return figure


def intersection_figure(
    model: Model, at: Floats | None = None, limits: Mapping[str, Sequence[float]] | None = None
) -> Figure:
    """Each response along each input through one point; by default the centre of the data."""
    box, inputs, outputs = model.boundary, len(model.inputs), len(model.outputs)
    at = centre(model) if at is None else at
    figure = Figure(max(320, 150 * outputs + 100), outputs, inputs, (0.015, 0.1 / outputs))
    sweeps = np.tile(at, (inputs, _SWEEP, 1))
    for column in range(inputs):
        sweeps[column, :, column] = np.linspace(box.low[column], box.high[column], _SWEEP)
    data = model.as_data(sweeps.reshape(-1, inputs))
    curves = [model.predict_quantile(data, probability) for probability in (0.05, 0.5, 0.95)]
    inside = model.inside(data).reshape(inputs, _SWEEP)
    for row, response in enumerate(model.responses):
        name = response.channel.name
        low, middle, high = (curve[name].reshape(inputs, _SWEEP) for curve in curves)
        levels = (limits or {}).get(name, ())
        seen = np.r_[low[inside], high[inside], middle.ravel(), levels]
        extent = (np.array([seen.min(), seen.max()]) + np.array([-0.08, 0.08]) * (np.ptp(seen) or 1)).tolist()
        for column, channel in enumerate(model.input_channels):
            is_last, x = row == outputs - 1, sweeps[column, :, column]
            titles = (
                label(channel.header, 90 // inputs) if is_last else "",
                label(response.channel.header, 20),
            )
            panel = figure.panel(row, column, titles[0], "" if column else titles[1])
            panel.axis("x").update(showticklabels=is_last, range=[x[0], x[-1]] if x[-1] > x[0] else None)
            panel.axis("y").update(showticklabels=not column, range=extent)
            panel.band(x, low[column], high[column], name="90% interval", showlegend=not (row or column))
            panel.line(x, middle[column], name="Prediction", showlegend=not (row or column))
            panel.line([at[column]] * 2, extent, INK, "dot", hoverinfo="skip")
            for level in levels:
                panel.line([x[0], x[-1]], [level] * 2, RED, "dash", hoverinfo="skip")
            for start, stop in unmeasured_stretches(x, inside[column]):
                panel.shade(start, stop)
    panel.points(
        [None],
        [None],
        SHADE,
        12,
        name="Outside the measured region",
        marker={"symbol": "square", "opacity": 1},
    )
    if limits:
        panel.line([None], [None], RED, "dash", name="Limit")
    figure.legend()
    return figure


def contour_figure(model: Model, at: Floats, x: str, y: str, output: str) -> list[Figure]:
    """A response and its sigma over two inputs, the others as in `at`. What was not measured is veiled."""
    if x == y or not {x, y} <= set(model.inputs) or at.shape != (len(model.inputs),):
        raise InputError("choose two different inputs")
    box, columns, channel = (
        model.boundary,
        [model.inputs.index(x), model.inputs.index(y)],
        model.response(output).channel,
    )
    axes = tuple(np.linspace(box.low[column], box.high[column], _CONTOUR) for column in columns)
    rows = np.tile(at, (_CONTOUR**2, 1))
    rows[:, columns] = grid_points(axes)
    veil = np.where(model.region([output]).contains(rows), np.nan, 1).reshape(_CONTOUR, _CONTOUR)
    one, figures = replace(model, responses=(model.response(output),)), []
    for title, predict, colours in (("", one.predict, "Viridis"), ("σ of ", one.predict_std, "Cividis")):
        panel = (figure := Figure(400)).panel(0, 0, *(label(model.input_channels[c].header) for c in columns))
        bar = {"title": {"text": label(title + channel.header, 40), "side": "right"}, "thickness": 12}
        z = predict(model.as_data(rows))[output].reshape(_CONTOUR, _CONTOUR)
        panel.add(
            "contour",
            x=axes[0],
            y=axes[1],
            z=z,
            colorscale=colours,
            colorbar=bar,
            contours={"showlabels": True},
        )
        shade = [[0, "rgba(255,255,255,0.6)"], [1, "rgba(255,255,255,0.6)"]]
        panel.add(
            "heatmap", x=axes[0], y=axes[1], z=veil, colorscale=shade, showscale=False, hoverinfo="skip"
        )
        panel.points(at[columns[:1]], at[columns[1:]], RED, 13, marker={"symbol": "cross", "opacity": 1})
        figures.append(figure)
    return figures


def unmeasured_stretches(x: Floats, inside: Flags) -> list[tuple[float, float]]:
    """Along a rising `x`, each stretch outside the measured region, up to the next points inside."""
    changes = np.flatnonzero(np.diff(np.r_[True, inside, True]))
    firsts, ends = changes[::2], changes[1::2]
    return [(x[max(first - 1, 0)], x[min(end, len(x) - 1)]) for first, end in zip(firsts, ends, strict=True)]


def centre(model: Model) -> Floats:
    """The mean of the measured inputs, to a hundredth or so of each one's range."""
    box = model.boundary
    step = 10 ** np.floor(np.log10(box.span / 100))
    return np.asarray(np.clip(np.round(box.points.mean(axis=0) / step) * step, box.low, box.high))
