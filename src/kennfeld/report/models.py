"""The report on the models: scorecard, residuals and intersection plots."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError, listing
from kennfeld.core.maps import grid_points
from kennfeld.models.model import Model
from kennfeld.models.validation import HeldOut, Outlier, Validation
from kennfeld.report.figure import GREY, INK, RED, ROW_POINTS, SHADE, Figure, label, some
from kennfeld.report.page import Block, Figures, Heading, Section, Table, Tabs, Text, count, number

_SWEEP, _CONTOUR = 61, 41
_WEAK_R2, _LOW_COVERAGE = 0.7, 0.8
_MOST_OUTLIERS = 50
_DISAGREEMENT, _ROWS_TO_TELL = 1.15, 100


def scorecard(validation: Validation) -> Table:
    """One row of held-out scores for each response."""
    rows, flagged = [], set()
    for at, (held_out, response) in enumerate(
        zip(validation.responses, validation.model.responses, strict=True)
    ):
        scores, transform = held_out.scores, response.transform
        scale = "" if transform.kind == "none" else f"; fitted to {transform.describe()}"
        kind = response.regressor.describe() + scale
        errors = [scores.rmse, held_out.pure_error, scores.mae, scores.mape]
        rows.append(
            [held_out.channel.header, kind, scores.rows, *errors, scores.r, scores.r2, 100 * scores.coverage]
        )
        flagged |= {(at, 8)} if _is_weak(held_out) else set()
        flagged |= {(at, 9)} if scores.coverage < _LOW_COVERAGE else set()
    header = [
        "Response",
        "Model",
        "Rows",
        "RMSE",
        "Pure error",
        "MAE",
        "MAPE %",
        "R",
        "R²",
        "In 90% interval, %",
    ]
    return Table(header, rows, frozenset(flagged))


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
            within = x[inside[column]]
            for start, stop in [(x[0], within[0]), (within[-1], x[-1])] if len(within) else [(x[0], x[-1])]:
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
    # Each row of the grid crosses the hull once, so its two ends there are enough.
    ends = np.array([box.chords(row, columns[:1])[0] for row in rows[::_CONTOUR]])
    veil = np.where((axes[0] >= ends[:, :1]) & (axes[0] <= ends[:, 1:]), np.nan, 1)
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


def model_section(
    validation: Validation, at: Floats | None = None, limits: Mapping[str, Sequence[float]] | None = None
) -> Section:
    """Everything about the models. The intersection plots pass through `at`."""
    model, responses = validation.model, validation.responses
    point = centre(model) if at is None else at
    place = ", ".join(
        f"{c.name} = {number(v)} {c.unit}".rstrip() for c, v in zip(model.input_channels, point, strict=True)
    )
    blocks: list[Block] = [
        Text(
            "Every score is from rows that neither the fit nor the choice of model saw: "
            f"{validation.method}. "
            "Pure error is the scatter of repeated points; no model can be expected to beat it."
        ),
        scorecard(validation),
        Heading("Held-out predictions"),
        Tabs([(r.channel.name, [Figures([residual_figure(r, validation.source)])]) for r in responses]),
        *_outlier_blocks(validation),
        Heading("How the responses depend on each input"),
        Text(f"One input moves while the others stay at {place}."),
        Figures([intersection_figure(model, point, limits)]),
    ]
    cautions = [
        f'The model of "{r.channel.name}" explains little: its held-out R² is {number(r.scores.r2, 2)}.'
        for r in responses
        if _is_weak(r)
    ]
    cautions += [
        f'The uncertainty of "{r.channel.name}" looks too small: its 90% intervals hold '
        f"{r.scores.coverage:.0%} of the held-out rows."
        for r in responses
        if r.scores.coverage < _LOW_COVERAGE
    ]
    cautions += [
        f'Random and blocked folds disagree on "{r.channel.name}": with consecutive rows held out together, '
        f"its error is {r.blocked_ratio:.2f} times as large. Neighbouring runs share a drift or a sweep, "
        "so random folds flatter it; validate by groups."
        for r in model.responses
        if r.blocked_ratio > _DISAGREEMENT and validation.is_random and len(model.rows) >= _ROWS_TO_TELL
    ]
    cautions += [
        f'The fit of "{r.channel.name}" gives no weight to row {listing(model.rows[r.discounted])}, far from '
        "what all others predict. Correct a typing error; if it is real, such as knock, measure around it."
        for r in model.responses
        if len(r.discounted)
    ]
    weighed = {o.row for r in responses for o in r.outliers if not _is_discounted(model, r, o)}
    if weighed:
        cautions.append(f"Suspected outliers are still in the data: row {listing(sorted(weighed))}.")
    r2 = [r.scores.r2 for r in responses if r.scores.r2 is not None]
    extent = (
        " to ".join(
            dict.fromkeys(f"{value:.3f}" if value > -1 else "below −1" for value in (min(r2), max(r2)))
        )
        if r2
        else "–"
    )
    sentence = f"Fitted on {count(len(model.rows), 'row')} and scored by {validation.method}."
    headline, tiles = f"{count(len(responses), 'response')} modelled", [(extent, "held-out R² of the models")]
    return Section("Models", blocks, ("neutral", headline, sentence), tiles, cautions)


def centre(model: Model) -> Floats:
    """The mean of the measured inputs, to a hundredth or so of each one's range."""
    box = model.boundary
    step = 10 ** np.floor(np.log10(box.span / 100))
    return np.asarray(np.clip(np.round(box.points.mean(axis=0) / step) * step, box.low, box.high))


def _is_weak(held_out: HeldOut) -> bool:
    return held_out.scores.r2 is not None and held_out.scores.r2 < _WEAK_R2


def _is_discounted(model: Model, held_out: HeldOut, outlier: Outlier) -> bool:
    response = model.response(held_out.channel.name)
    gross = zip(model.rows[response.discounted], response.measured[response.discounted], strict=True)
    return (outlier.row, outlier.measured) in set(gross)


def _outlier_blocks(validation: Validation) -> list[Block]:
    model, responses = validation.model, validation.responses
    found = sorted(((r, o) for r in responses for o in r.outliers), key=lambda pair: -abs(pair[1].deviations))
    if not found:
        return [Text("No measurement stands out from its held-out prediction.")]
    rows: list[list[str | float]] = [
        [
            o.source,
            o.row,
            r.channel.header,
            o.measured,
            o.predicted,
            round(o.deviations, 1),
            "no" if _is_discounted(model, r, o) else "yes",
        ]
        for r, o in found
    ]
    cut = (
        f" These are the worst {_MOST_OUTLIERS}; results.json has all." if len(rows) > _MOST_OUTLIERS else ""
    )
    return [
        Heading("Suspected outliers"),
        Text(f"All count in the scores. Check them, and list faulty rows under exclude in [data].{cut}"),
        Table(
            ["File", "Row", "Response", "Measured", "Predicted", "Standard deviations", "Has weight"],
            rows[:_MOST_OUTLIERS],
        ),
    ]
