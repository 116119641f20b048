"""The report on the models: scorecard, residuals and intersection plots."""

from collections.abc import Mapping, Sequence

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import listing
from kennfeld.models.model import Model
from kennfeld.models.validation import HeldOut, Outlier, Validation
from kennfeld.report.model_plots import centre, intersection_figure, residual_figure
from kennfeld.report.page import Block, Figures, Heading, Section, Table, Tabs, Text, count, number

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
