"""The report on `[model]`: scores, residuals and intersection plots, and what some kinds of model add."""

from collections.abc import Mapping, Sequence

from kennfeld.core.errors import listing
from kennfeld.models.gmdh.equations import Equations
from kennfeld.models.model import Model
from kennfeld.models.networks.network import Network
from kennfeld.models.prediction_cache import with_cached_predictions
from kennfeld.models.tables.lookups import Lookups
from kennfeld.models.validation import HeldOut, Outlier, Validation
from kennfeld.models.validation.comparison import ModelComparison
from kennfeld.report.model_kinds import description_of, kinds_in
from kennfeld.report.page import (
    Block,
    Bullets,
    Figures,
    Heading,
    ReportTable,
    Row,
    Section,
    Tabs,
    Text,
    Tile,
    Verdict,
    count,
    number,
    numbered_rows,
    with_unit,
)
from kennfeld.report.plots.cross_sections import centre
from kennfeld.report.plots.models import (
    generation_figure,
    history_figure,
    intersection_figure,
    residual_figure,
)

MIN_R2 = 0.7
MIN_COVERAGE = 0.8  # of the 90% intervals
MAX_BLOCKED_RATIO = 1.15  # of the error in blocked folds to that in random ones
MIN_ROWS_FOR_BLOCKS = 100  # with fewer, that ratio is mostly chance
MAX_OUTLIERS = 50
MAX_NETWORKS = 20

# The headings of the parts that the workbench shows in its own way.
KINDS = "What these kinds of model are"
HELD_OUT = "Held-out predictions"
OUTLIERS = "Suspected outliers"


def model_section(validation: Validation, limits: Mapping[str, Sequence[float]] | None = None) -> Section:
    """Everything about the models. The intersection plots show the levels of the `limits`."""
    model = validation.model
    residuals = [
        (held_out.channel.name, [Figures([residual_figure([held_out], validation.source)])])
        for held_out in validation.responses
    ]
    blocks: list[Block] = [
        Text(
            "Every score is from rows that neither the fit nor the choice of model saw: "
            f"{validation.method}. "
            "Pure error is the scatter of repeated points; no model can be expected to beat it."
        ),
        _scorecard(validation),
        *_kind_blocks(model),
        Heading(HELD_OUT),
        Tabs(residuals),
        *_outlier_blocks(validation),
        *_intersection_blocks(model, limits),
    ]
    sentence = (
        f"The models were fitted on {count(len(model.rows), 'row')}, and scored by {validation.method}."
    )
    verdict = Verdict(
        tone="neutral",
        headline=f"{count(len(validation.responses), 'response')} modelled",
        sentence=f"{sentence} {drift_reservation(validation)}".rstrip(),
    )
    tile = Tile(_r2_range(validation), "held-out R² of the models")
    cautions = _score_cautions(validation) + _outlier_cautions(validation)
    return Section("Models", blocks, verdict=verdict, tiles=[tile], cautions=cautions)


def saved_model_section(
    model: Model, file: str, *, limits: Mapping[str, Sequence[float]], has_data: bool
) -> Section:
    """A model that this run did not fit, and so cannot score."""
    origin = f"The model comes from {file}, and was fitted on {count(len(model.rows), 'row')}."
    unscored = "This run neither fitted nor scored it: its held-out scores are in the report of its own run."
    cautions = []
    if model.simulated:
        cautions.append(f"The model in {file} was fitted on simulated data.")
    if has_data:
        cautions.append(
            "The saved model was neither fitted to this study's rows nor scored on them. "
            "To set new measurements beside it, name them in [confirm]."
        )
    kinds = [(response.channel.header, description_of(response)) for response in model.responses]
    headers = [channel.header for channel in model.input_channels]
    ranges = list(zip(headers, model.boundary.low.tolist(), model.boundary.high.tolist(), strict=True))
    blocks: list[Block] = [
        Text(f"{origin} {unscored}"),
        ReportTable(["Response", "Model"], kinds),
        ReportTable(["Input", "Measured from", "to"], ranges),
        *_kind_blocks(model),
        *_intersection_blocks(model, limits),
    ]
    verdict = Verdict("neutral", "A saved model was used", f"{origin} {unscored}")
    tile = Tile(count(len(model.rows), "row"), f"behind the saved model {file}")
    return Section("Models", blocks, verdict=verdict, tiles=[tile], cautions=cautions)


def comparison_section(comparison: ModelComparison) -> Section:
    """Several kinds of model on the same unseen rows. The first is the one that the study uses."""
    own_name, own = next(iter(comparison.validations.items()))
    header = ["Kind", "Model", "RMSE", f"RMSE over that of {own_name}", "MAE", "R²", "In 90% interval, %"]
    blocks: list[Block] = [
        Text(
            f"Each kind is scored on the same rows: {own.method}. The study goes on with {own_name}. "
            "If you choose another by these scores, its own will be a little optimistic."
        )
    ]
    for held_out in own.responses:
        response = held_out.channel.name
        rows: list[Row] = []
        for name, validation in comparison.validations.items():
            scores = validation[response].scores
            ratio = scores.rmse / held_out.scores.rmse if held_out.scores.rmse else None
            kind = description_of(validation.model.response(response))
            rows.append([name, kind, scores.rmse, ratio, scores.mae, scores.r2, 100 * scores.coverage])
        blocks += [
            Heading(held_out.channel.header),
            Text(f"The smallest error is that of {comparison.best(response)}."),
            ReportTable(header, rows),
        ]
    return Section("Kinds of model compared", blocks)


def _intersection_blocks(model: Model, limits: Mapping[str, Sequence[float]] | None) -> list[Block]:
    at = centre(model)
    place = ", ".join(
        f"{channel.name} = {with_unit(value, channel.unit)}"
        for channel, value in zip(model.input_channels, at, strict=True)
    )
    return [
        Heading("How the responses depend on each input"),
        Text(f"One input moves while the others stay at {place}."),
        Figures([intersection_figure(with_cached_predictions(model), at, limits)]),
    ]


def _scorecard(validation: Validation) -> ReportTable:
    """One row of held-out scores for each response."""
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
    rows: list[Row] = []
    flagged = set()
    for held_out, response in zip(validation.responses, validation.model.responses, strict=True):
        scores = held_out.scores
        kind = description_of(response)
        if _is_weak(held_out):
            flagged.add((len(rows), header.index("R²")))
        if scores.coverage < MIN_COVERAGE:
            flagged.add((len(rows), header.index("In 90% interval, %")))
        errors = [scores.rmse, held_out.pure_error, scores.mae, scores.mape]
        rows.append(
            [held_out.channel.header, kind, scores.rows, *errors, scores.r, scores.r2, 100 * scores.coverage]
        )
    return ReportTable(header, rows, frozenset(flagged))


def _kind_blocks(model: Model) -> list[Block]:
    """What the kinds of model that were chosen are, in plain words."""
    kinds = [kind for response in model.responses for kind in kinds_in(description_of(response))]
    if not kinds:
        return []
    return [Heading(KINDS), Bullets([f"{kind.name}: {kind.explanation}" for kind in dict.fromkeys(kinds)])]


def drift_reservation(validation: Validation | None) -> str:
    """For the verdict, if the test's order leaves a drift of the bench undetectable; else empty."""
    if validation is None or not validation.confounded:
        return ""
    inputs = listing(f'"{name}"' for name in validation.confounded)
    return (
        f"Drift cannot be excluded: the runs were made in the order of {inputs} and no point was repeated, "
        "so a drift of the bench would pass for its effect. Measure a few early points again."
    )


def _r2_range(validation: Validation) -> str:
    values = [held_out.scores.r2 for held_out in validation.responses if held_out.scores.r2 is not None]
    if not values:
        return "–"
    low, high = (f"{value:.3f}" if value > -1 else "below −1" for value in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"


def _is_weak(held_out: HeldOut) -> bool:
    return held_out.scores.r2 is not None and held_out.scores.r2 < MIN_R2


def _score_cautions(validation: Validation) -> list[str]:
    model = validation.model
    cautions = []
    for held_out in filter(_is_weak, validation.responses):
        r2 = number(held_out.scores.r2, 2)
        cautions.append(f'The model of "{held_out.channel.name}" explains little: its held-out R² is {r2}.')
    for held_out in validation.responses:
        if held_out.scores.coverage < MIN_COVERAGE:
            cautions.append(
                f'The uncertainty of "{held_out.channel.name}" looks too small: its 90% intervals hold '
                f"{held_out.scores.coverage:.0%} of the held-out rows."
            )
    if validation.is_random and len(model.rows) >= MIN_ROWS_FOR_BLOCKS:
        cautions += [
            f'Random and blocked folds disagree on "{response.channel.name}": with consecutive rows held out '
            f"together, its error is {response.blocked_ratio:.2f} times as large. Neighbouring runs share a "
            "drift or a sweep, so random folds are optimistic; validate by groups."
            for response in model.responses
            if response.blocked_ratio > MAX_BLOCKED_RATIO
        ]
    return cautions


def _outlier_cautions(validation: Validation) -> list[str]:
    model = validation.model
    cautions = []
    for response in model.responses:
        if len(response.discounted) and isinstance(response.regressor, Lookups):
            spikes = count(len(response.discounted), "row")
            cautions.append(
                f'The fit of "{response.channel.name}" leaves out {spikes} as spikes, which are still scored.'
            )
        elif len(response.discounted):
            rows = numbered_rows(model.rows[response.discounted])
            cautions.append(
                f'The fit of "{response.channel.name}" gives no weight to {rows}, far from what all '
                "others predict. Correct a typing error; if it is real, such as knock, measure around it."
            )
    weighted = {
        outlier.row for held_out, outlier in _outliers(validation) if _has_weight(model, held_out, outlier)
    }
    if weighted:
        cautions.append(f"Suspected outliers are still in the data: {numbered_rows(sorted(weighted))}.")
    return cautions


def _outliers(validation: Validation) -> list[tuple[HeldOut, Outlier]]:
    """Those of all responses, the worst first."""
    pairs = [(held_out, outlier) for held_out in validation.responses for outlier in held_out.outliers]
    return sorted(pairs, key=lambda pair: -abs(pair[1].deviations))


def _has_weight(model: Model, held_out: HeldOut, outlier: Outlier) -> bool:
    response = model.response(held_out.channel.name)
    discounted = zip(model.rows[response.discounted], response.measured[response.discounted], strict=True)
    return (outlier.row, outlier.measured) not in set(discounted)


def _outlier_blocks(validation: Validation) -> list[Block]:
    outliers = _outliers(validation)
    if not outliers:
        return [Text("No measurement stands out from its held-out prediction.")]
    header = ["Source", "Row", "Response", "Measured", "Predicted", "Standard deviations", "Has weight"]
    rows: list[Row] = []
    for held_out, outlier in outliers[:MAX_OUTLIERS]:
        has_weight = "yes" if _has_weight(validation.model, held_out, outlier) else "no"
        values = [outlier.measured, outlier.predicted, round(outlier.deviations, 1)]
        rows.append([outlier.source, outlier.row, held_out.channel.header, *values, has_weight])
    text = (
        "These rows lie far from what the other rows predict, and none was removed from the scores. "
        "To leave out a faulty row of a file, list it under exclude in [data]."
    )
    if len(outliers) > MAX_OUTLIERS:
        text += f" These are the worst {MAX_OUTLIERS}; results.json has all."
    return [Heading(OUTLIERS), Text(text), ReportTable(header, rows)]


def equation_section(written: Mapping[str, Equations]) -> Section:
    """The formulas of GMDH models, and the error that comes from their coefficients."""

    def blocks(equations: Equations) -> list[Block]:
        error = (
            f"With {equations.effective_parameters} effective parameters, the coefficients' uncertainty "
            f"adds an error of about {number(equations.model_error, 2)} in the response's unit. "
            "More rows lower only this, not noise or lack of fit."
        )
        return [Bullets(str(equations).split("\n")), Text(error)]

    return Section("Equations", [Tabs([(name, blocks(equations)) for name, equations in written.items()])])


def network_section(network: Network, inputs: list[str]) -> Section:
    """Each member's training, with the reason that it stopped, and what a search tried."""
    rows: list[Row] = []
    for member in network.training:
        size = [member.architecture.size, member.effective_weights]
        rows.append([str(member.architecture), *size, member.log_evidence, member.epochs, member.stop])
    blocks: list[Block] = [
        ReportTable(
            ["Network", "Weights", "Effective weights", "Log evidence", "Epochs", "Stopped by"], rows
        ),
        Text("These errors guided the training, so they are optimistic. The scores under Models are not."),
        Figures([history_figure(network.training)]),
    ]
    dropped = ", ".join(name for at, name in enumerate(inputs) if at not in network.columns)
    if dropped:
        blocks.append(Text(f"The responses hardly depend on these inputs, which were dropped: {dropped}."))
    search = network.search
    if search:
        tried = list(zip(search.networks, search.epochs.tolist(), search.errors.tolist(), strict=True))
        blocks += [
            Heading("The search"),
            Text(
                f"The search trained {count(len(tried), 'network')} for {search.epochs.sum():,} epochs "
                f"in all, and then stopped ({search.ended})."
            ),
            Figures([generation_figure(search)]),
            ReportTable(["Best networks", "Epochs", "Validation error"], tried[:MAX_NETWORKS]),
        ]
    return Section("Network training", blocks)
