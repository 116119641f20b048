"""Plots of the comparison of combustion models."""

import numpy as np

from kennfeld.combustion import Comparison
from kennfeld.combustion.comparison import LAST, MEAN, Scored
from kennfeld.report.plots.figure import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, RED, Figure, label, some

_COLOURS = {"physics": BLUE, "direct": ORANGE, "hybrid": GREEN, "corrected": PURPLE}
_DASHES = {"": "solid", "adaptive": "dash", "retrained": "dot"}
_COLUMNS, _ROWS_SHOWN, _POINTS = 4, 300, 800
_SPLITS = ("Fitted (training error)", "Later rows")


def parity_figure(comparison: Comparison, output: int) -> Figure:
    """Each static model against the measurements, with the band that holds 90% of its later errors."""
    figure = Figure(360, 1, len(comparison.models), (0.05, 0))
    header, later = comparison.training.outputs[output].header, comparison.in_time
    ends = np.nanpercentile(comparison.training.y[:, output], [0, 100])
    for column, family in enumerate(comparison.models):
        panel = figure.panel(0, column, label(f"Measured {header}"), f"Predicted: {family}")
        if np.isfinite(errors := (later.predicted[family] - later.measured)[:, output]).any():
            low, high = np.nanpercentile(errors, [5, 95])
            panel.band(ends, ends + low, ends + high, name="90% of the later errors", showlegend=not column)
        panel.line(ends, ends, GREY, "dash", hoverinfo="skip")
        for name, split, colour in zip(_SPLITS, (comparison.fitted, later), (GREY, RED), strict=True):
            rows = some(len(split.rows), _POINTS)
            values = split.measured[rows, output], split.predicted[family][rows, output]
            panel.points(*values, colour, name=name, showlegend=not column)
    figure.legend()
    return figure


def overlay_figure(scored: Scored, output: int) -> Figure:
    """Measurements and predictions row by row, and the errors below."""
    figure, rows = Figure(520, 2, 1, (0, 0.06)), scored.rows[-_ROWS_SHOWN:]
    top = figure.panel(0, 0, "", label(scored.outputs[output].header))
    bottom = figure.panel(
        1, 0, "Row" + f" (the last {_ROWS_SHOWN})" * (len(scored.rows) > _ROWS_SHOWN), "Error"
    )
    bottom.axis("x")["matches"], measured = "x", scored.measured[-_ROWS_SHOWN:, output]
    for model, table in scored.predicted.items():
        if model not in (MEAN, LAST):
            values = table[-_ROWS_SHOWN:, output]
            top.line(rows, values, *_style(model), name=model, legendgroup=model)
            bottom.line(rows, values - measured, *_style(model), legendgroup=model)
    top.points(rows, measured, INK, name="measured")
    figure.legend()
    return figure


def constant_figure(comparison: Comparison, family: str) -> Figure:
    """The adaptive constants behind each prediction."""
    adaptation, rows = comparison.models[family].adaptation, comparison.in_time.rows
    figure, shown = _grid(len(adaptation.constants)), some(len(rows), _POINTS)
    for at, channel in enumerate(adaptation.constants):
        panel = figure.panel(*divmod(at, _COLUMNS), "Row", label(channel.header, 22))
        panel.line(rows[[0, -1]], [adaptation.fitted[at]] * 2, GREY, "dash", hoverinfo="skip")
        panel.line(rows[shown], comparison.traces[family][shown, at], _COLOURS[family])
    return figure


def noise_figure(comparison: Comparison, place: str, output: int) -> Figure:
    """The error by the level of noise."""
    figure, channel = Figure(380), comparison.training.outputs[output]
    panel = figure.panel(0, 0, "Noise, in standard deviations", label(f"RMSE of {channel.header}"))
    levels, trials = np.r_[0, comparison.levels], (comparison.in_time, *comparison.noise[place])
    order = np.argsort(levels)
    for model in trials[1].predicted:
        errors = np.array([trial.rmse(model, channel.name) for trial in trials])
        panel.line(levels[order], errors[order], *_style(model), name=model)
    figure.legend()
    return figure


def input_figure(comparison: Comparison) -> Figure:
    """How each input is distributed."""
    training = comparison.training
    figure = _grid(len(training.inputs))
    for at, (channel, column) in enumerate(zip(training.inputs, training.x.T, strict=True)):
        counts, edges = np.histogram(column, 15)
        panel = figure.panel(*divmod(at, _COLUMNS), label(channel.header), "" if at % _COLUMNS else "Rows")
        panel.add("bar", x=(edges[1:] + edges[:-1]) / 2, y=counts, marker={"color": BLUE})
    return figure


def map_figure(comparison: Comparison, speed: int, load: int) -> Figure:
    """Where the fitted and the later rows lie, by an input and an output."""
    figure, training = Figure(360), comparison.training
    panel = figure.panel(0, 0, label(training.inputs[speed].header), label(training.outputs[load].header))
    for name, marked, colour in (
        ("Fitted", comparison.earlier, GREY),
        ("Later rows", ~comparison.earlier, RED),
    ):
        rows = np.flatnonzero(marked)[some(int(marked.sum()), _POINTS)]
        panel.points(training.x[rows, speed], training.y[rows, load], colour, name=name)
    figure.legend()
    return figure


def _grid(panels: int) -> Figure:
    rows = -(-panels // _COLUMNS)
    return Figure(190 * rows + 60, rows, _COLUMNS, (0.08, 0.36 / rows))


def _style(model: str) -> tuple[str, str]:
    family, _, variant = model.partition(", ")
    return _COLOURS.get(family, GREY), _DASHES["retrained" if model == LAST else variant]
