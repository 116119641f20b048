"""The report on the models: scorecard, residuals and intersection plots."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import listing
from kennfeld.models.equations import Equations
from kennfeld.models.model import Model
from kennfeld.models.networks.network import Network, SearchLog
from kennfeld.models.networks.trainer import Trained
from kennfeld.models.tables.lookups import FittedTable
from kennfeld.models.validation import HeldOut, Outlier, Validation
from kennfeld.report.page import Block, Bullets, Figures, Heading, Section, Table, Tabs, Text, count, number
from kennfeld.report.plots.figure import BLUE, SERIES, Figure
from kennfeld.report.plots.maps import map_figures, map_table
from kennfeld.report.plots.models import centre, intersection_figure, residual_figure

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
    sentence = f"{sentence} {drift_reservation(validation)}".rstrip()
    headline, tiles = f"{count(len(responses), 'response')} modelled", [(extent, "held-out R² of the models")]
    return Section("Models", blocks, ("neutral", headline, sentence), tiles, cautions)


def drift_reservation(validation: Validation) -> str:
    """For the verdict, if the test's order leaves a drift of the bench undetectable; else empty."""
    if not validation.confounded:
        return ""
    inputs = listing(f'"{name}"' for name in validation.confounded)
    return (
        f"Drift cannot be excluded: the runs were made in the order of {inputs} and no point was repeated, "
        "so a drift of the bench would pass for its effect. Measure a few early points again."
    )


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


def equation_section(written: Mapping[str, Equations]) -> Section:
    """Each response's formulas, and the scatter of their coefficients."""

    def blocks(one: Equations) -> list[Block]:
        error = (
            f"With {one.effective_parameters} effective parameters, the coefficients' scatter "
            f"adds an error of about "
            f"{number(one.model_error, 2)} in the response's unit. More rows lower only this, not noise or "
            f"lack of fit."
        )
        return [Bullets(str(one).split("\n")), Text(error)]

    return Section("Equations", [Tabs([(name, blocks(one)) for name, one in written.items()])])


_MOST_LISTED = 20


def history_figure(members: tuple[Trained, ...]) -> Figure:
    """The errors of each member, epoch by epoch."""
    figure = Figure(360)
    panel = figure.panel(x="Epoch", y="Mean squared error of the standardised responses")
    panel.axis("y")["type"] = "log"
    for at, (member, colour) in enumerate(zip(members, SERIES, strict=False), 1):
        for kind, errors, dash in (
            ("training", member.training_error, "dot"),
            ("validation", member.validation_error, "solid"),
        ):
            if len(errors):
                panel.line(np.arange(1, len(errors) + 1), errors, colour, dash, name=f"{at}: {kind} error")
    figure.legend()
    return figure


def generation_figure(search: SearchLog) -> Figure:
    """The spread of the validation errors in each generation."""
    figure = Figure(360)
    panel = figure.panel(x="Generation", y="Validation error")
    panel.axis("y")["type"] = "log"
    for at, errors in enumerate(search.generations):
        sound = errors[np.isfinite(errors)]
        panel.add(
            "box", x=np.full(len(sound), at), y=sound, marker={"color": BLUE}, boxpoints="all", pointpos=0
        )
    return figure


def network_section(network: Network, inputs: list[str]) -> Section:
    """Each member's training, with the true reason that it stopped, and what a search tried."""
    rows: list[list[str | float | None]] = [
        [str(m.architecture), m.architecture.size, m.effective_weights, m.log_evidence, m.epochs, m.stop]
        for m in network.training
    ]
    blocks: list[Block] = [
        Table(["Network", "Weights", "Effective weights", "Log evidence", "Epochs", "Stopped by"], rows),
        Text("These errors steered the training, so they flatter it. The scores under Models do not."),
        Figures([history_figure(network.training)]),
    ]
    if dropped := [name for at, name in enumerate(inputs) if at not in network.columns]:
        blocks.append(
            Text(f"The responses hardly depend on these inputs, which were dropped: {', '.join(dropped)}.")
        )
    if search := network.search:
        tried = list(zip(search.networks, search.epochs.tolist(), search.errors.tolist(), strict=True))
        blocks += [
            Heading("The search"),
            Text(
                f"{count(len(tried), 'network')} had {search.epochs.sum():,} epochs in all; {search.ended}."
            ),
            Figures([generation_figure(search)]),
            Table(["Best networks", "Epochs", "Validation error"], tried[:_MOST_LISTED]),
        ]
    return Section("Network training", blocks)


def tables_section(tables: Sequence[FittedTable]) -> Section:
    """Each table, with the rows that back each of its cells."""
    text = (
        "A shaded cell has no hits: no row lies nearer to it than to another cell. It keeps its start value. "
        "Without one it continues its neighbours, within the values of the cells that have hits."
    )
    blocks: list[Block] = [Text(text)]
    for table in tables:
        empty, fitted = table.hits == 0, table.map
        values: list[Block] = [Figures(map_figures(fitted, {"No hits": empty})), map_table(fitted, empty)]
        blocks += [
            Heading(f"{table.label}: {table.quantity.header}"),
            Text(f"Smoothness {number(table.smoothness, 2)}."),
            Tabs([("Values", values), ("Hits", [map_table(replace(fitted, values=table.hits), empty)])]),
        ]
    cautions = [
        f"{table.label} has no hits in {count(int((table.hits == 0).sum()), 'cell')} of {table.hits.size}. "
        + ("Such cells keep their start value." if table.has_start else "Such cells follow their neighbours.")
        for table in tables
        if not table.hits.all()
    ]
    cautions += [
        f"{table.label} is scored on, but not fitted to, {count(table.beyond, 'row')} beyond its axes."
        for table in tables
        if table.beyond
    ]
    return Section("Fitted tables", blocks, cautions=cautions)
