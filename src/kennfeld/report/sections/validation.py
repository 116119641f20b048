"""The report on tolerances: how many unseen rows meet them, where the others lie, and the learning curve."""

from collections.abc import Mapping

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.models.acceptance import FRACTIONS, Acceptance, LearningCurve
from kennfeld.models.validation import Validation
from kennfeld.report.page import Block, Figures, Section, Table, Tabs, Text, count, number
from kennfeld.report.plots.data import pair_grid
from kennfeld.report.plots.figure import BLUE, GREY, ORANGE, RED, Figure, Panel, label, some

_BEYOND = 0.2  # of an input's range, on each side of a sweep


def acceptance_section(validation: Validation, found: Mapping[str, Acceptance], required: float) -> Section:
    """The shares within five thresholds, and for each response its errors."""

    def size(name: str) -> str:
        tolerance = found[name].tolerance
        return f"{tolerance.size:g} {'%' if tolerance.is_relative else validation[name].channel.unit}".rstrip(
            " -"
        )

    def blocks(name: str) -> list[Block]:
        errors = found[name].tolerance.errors(validation[name].measured, validation[name].predicted)
        figures = [histogram_figure(errors, found[name], size(name)), sweep_figure(validation, name)]
        figures += [miss_figure(validation, name, abs(errors) > found[name].tolerance.size)] * (
            len(validation.model.inputs) > 1
        )
        return [Figures([figure]) for figure in figures]

    rows: list[list[str | float]] = [
        [name, size(name), *(100 * s for s in each.shares)] for name, each in found.items()
    ]
    missed = [name for name, each in found.items() if each.share < required]
    flagged = frozenset((at, 1 + len(FRACTIONS)) for at, name in enumerate(found) if name in missed)
    header = ["Response", "Tolerance", *(f"Within {f:g} of it, %" for f in FRACTIONS[:-1]), "Within it, %"]
    guide = Text(
        f"Only rows that the fit never saw count: {validation.method}. Each sweep runs through measured rows "
        "and on beyond the measured range, which is shaded."
    )
    return Section(
        "Acceptance",
        [guide, Table(header, rows, flagged), Tabs([(name, blocks(name)) for name in found])],
        tiles=[
            (
                f"{each.share:.1%}",
                f"of {len(validation[name].rows):,} unseen {name} values within {size(name)}",
            )
            for name, each in found.items()
        ],
        cautions=[
            f'"{name}" is not accepted: {found[name].share:.1%} of the unseen rows are within {size(name)}, '
            f"and {100 * required:g}% are required."
            for name in missed
        ],
    )


def histogram_figure(errors: Floats, found: Acceptance, size: str) -> Figure:
    """The errors; the outer bars hold all beyond twice the tolerance."""
    figure, limit = Figure(280), found.tolerance.size
    counts, edges = np.histogram(np.clip(errors, -2 * limit, 2 * limit), 80, (-2 * limit, 2 * limit))
    panel = figure.panel(
        x=label(
            f"Predicted − measured. Tolerance {size}; the end bars hold all beyond, up to "
            f"{number(abs(errors).max(), 3)}"
        ),
        y="Unseen rows",
    )
    panel.add("bar", x=(edges[1:] + edges[:-1]) / 2, y=counts, marker={"color": BLUE})
    for side in (-limit, limit):
        panel.line([side, side], [0, counts.max()], RED, "dash", hoverinfo="skip")
    return figure


def miss_figure(validation: Validation, name: str, missed: Flags) -> Figure:
    """The fitted rows, and the unseen ones that miss the tolerance."""
    model = validation.model
    x = validation.x[np.isin(validation.rows, validation[name].rows)][missed]
    sets = (("Fitted", model.boundary.points, GREY, 4), ("Unseen, beyond the tolerance", x, RED, 6))

    def draw(panel: Panel, across: str, up: str, is_first: bool) -> None:
        for title, points, colour, size in sets:
            shown = np.unique(points[:, [model.inputs.index(across), model.inputs.index(up)]], axis=0)
            first, second = shown[some(len(shown), 600)].T
            panel.points(
                first,
                second,
                colour,
                size,
                name=title,
                showlegend=is_first,
                legendgroup=title,
            )

    figure = pair_grid(model.input_channels, draw)
    figure.legend()
    return figure


def sweep_figure(validation: Validation, name: str) -> Figure:
    """Along each input, the line on which most unseen rows lie, with the rows on it."""
    model, held_out, box = validation.model, validation[name], validation.model.boundary
    unseen, shown = validation.x[np.isin(validation.rows, held_out.rows)], model.input_channels[:6]
    sets = (
        ("Fitted", box.points, model.response(name).measured, GREY),
        ("Unseen", unseen, held_out.measured, ORANGE),
    )
    figure = Figure(320, 1, len(shown), (0.05, 0))
    for at, channel in enumerate(shown):
        lines, firsts, counts = np.unique(
            np.delete(unseen, at, axis=1), axis=0, return_index=True, return_counts=True
        )
        pick = np.flatnonzero(counts == counts.max())[np.sum(counts == counts.max()) // 2]
        sweep, reach = np.tile(unseen[firsts[pick]], (61, 1)), _BEYOND * box.span[at]
        sweep[:, at] = np.linspace(box.low[at] - reach, box.high[at] + reach, len(sweep))
        panel = figure.panel(0, at, label(channel.header, 24), "" if at else label(held_out.channel.header))
        held = ", ".join(
            f"{n} = {number(v)}" for n, v in zip(np.delete(model.inputs, at), lines[pick], strict=True)
        )
        panel.line(
            sweep[:, at],
            model.predict(model.as_data(sweep))[name],
            hovertemplate=f"%{{y:.5g}} at {label(held)}",
        )
        panel.shade(sweep[0, at], box.low[at])
        panel.shade(box.high[at], sweep[-1, at])
        for title, x, y, colour in sets:
            on_line = (np.delete(x, at, axis=1) == lines[pick]).all(axis=1)
            panel.points(
                x[on_line, at], y[on_line], colour, 7, name=title, showlegend=not at, legendgroup=title
            )
    figure.legend()
    return figure


def learning_section(curve: LearningCurve, required: float) -> Section:
    """The error against the number of rows, and how many were needed."""
    figure = Figure(300, 1, len(curve.rmse), (0.06, 0))
    rows: list[list[str | float]] = []
    for at, (name, rmse) in enumerate(curve.rmse.items()):
        panel = figure.panel(0, at, "Rows fitted", label(f"RMSE of {name}"))
        panel.axis("y")["type"] = "log"
        panel.line(
            curve.rows,
            rmse,
            mode="lines+markers+text",
            text=[f"{s:.0%}" for s in curve.accepted.get(name, ())],
            textposition="top right",
            cliponaxis=False,
        )
        aim = (
            f"{100 * required:g}% within the tolerance"
            if name in curve.accepted
            else "within 10% of the last RMSE"
        )
        rows.append([name, aim, curve.needed(name, required) or f"more than {curve.rows[-1]:,}"])
    sentence = Text(
        f"Each fit repeats the whole recipe, and is scored on the same "
        f"{count(curve.unseen, 'unseen row')}. A percentage is their share within the tolerance."
    )
    return Section(
        "Learning curve", [sentence, Table(["Response", "Aim", "Rows needed"], rows), Figures([figure])]
    )
