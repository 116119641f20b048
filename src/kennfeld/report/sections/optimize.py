"""The report on `[optimize]`: optimal points and Pareto fronts."""

from dataclasses import replace

from kennfeld.calibrate.points.optimiser import Optimisation, Optimum
from kennfeld.calibrate.points.second_opinion import Dispute
from kennfeld.calibrate.points.settings import Optimize
from kennfeld.core.arrays import Floats
from kennfeld.core.errors import listing
from kennfeld.report.page import (
    Block,
    Bullets,
    Figures,
    ReportTable,
    Row,
    Section,
    Tabs,
    Text,
    Tile,
    Verdict,
    count,
    number,
    with_unit,
)
from kennfeld.report.plots.optima import (
    convergence_figure,
    front_figure,
    notable_points,
    parallel_figure,
    variable_figure,
)

MAX_TABS = 24
MAX_DISPUTES = 24
_VERBS = {"minimize": "minimise", "maximize": "maximise"}


def optimisation_section(
    found: Optimisation, settings: Optimize, true_front: Floats | None = None
) -> Section:
    """The chosen settings, each front, and what a second model made of them."""
    section = _optima_section(found, settings, true_front)
    disputes = [_dispute_sentence(found, dispute) for optimum in found.optima for dispute in optimum.disputes]
    blocks: list[Block] = [Text(_cross_check_sentence(found, settings))]
    cautions = []
    if disputes:
        blocks.append(Bullets(disputes[:MAX_DISPUTES]))
        formulas = dict.fromkeys(dispute.formula for optimum in found.optima for dispute in optimum.disputes)
        cautions.append(
            f"A second model contradicted the first optimum in {listing(formulas)}, so the search was "
            "repeated on the worse of both models. The report names the rejected points: runs there would "
            "show which model is right."
        )
    return replace(section, blocks=[*section.blocks, *blocks], cautions=cautions)


def _cross_check_sentence(found: Optimisation, settings: Optimize) -> str:
    if not settings.second_opinion:
        return "No second model checked the result."
    if not found.cross_checked:
        return "No second model was accurate enough to check the result."
    return f"A second model of another kind checked the result in {listing(found.cross_checked)}."


def _dispute_sentence(found: Optimisation, dispute: Dispute) -> str:
    place = ", ".join(
        f"{channel.name} = {number(value)}" for channel, value in zip(found.inputs, dispute.x, strict=True)
    )
    differences = [
        f"{name} = {number(first)} where {dispute.second_kinds[name]} has {number(second)}"
        for name, (first, second) in dispute.predictions.items()
    ]
    return (
        f'The point at {place} was rejected for "{dispute.formula}": '
        f"the model predicts {' and '.join(differences)}."
    )


def _optima_section(found: Optimisation, settings: Optimize, true_front: Floats | None) -> Section:
    sentence = _problem_sentence(settings)
    blocks: list[Block] = [Text(sentence)]
    if found.failure:
        blocks.append(Bullets([*found.reasons, found.remedy]))
        verdict = Verdict("bad", "The limits cannot be met", found.reasons[0])
        return Section("Optimum", blocks, verdict=verdict)

    if len(found.optima) > 1:
        numbered = list(enumerate(found.optima, 1))
        blocks.append(_table(found, [_row(str(at), optimum, optimum.chosen) for at, optimum in numbered]))
        if len(found.objectives) > 1:
            tabs = [
                (f"Point {at}", _optimum_blocks(found, optimum, settings, true_front))
                for at, optimum in numbered[:MAX_TABS]
            ]
            blocks.append(Tabs(tabs))
        headline = f"{count(len(found.optima), 'operating point')} optimised"
        return Section("Optimum", blocks, verdict=Verdict("good", headline, sentence))

    optimum = found.optima[0]
    blocks += _optimum_blocks(found, optimum, settings, true_front)
    disputed = {dispute.formula for dispute in optimum.disputes}
    units = {channel.name: channel.unit for channel in (*found.inputs, *found.outputs)}
    tiles = []
    for text, value in zip(found.objectives, optimum.objectives[optimum.chosen], strict=True):
        origin = "by the worse of two models" if text in disputed else "predicted"
        amount = with_unit(value, units.get(text, ""))  # a formula's unit is not known
        tiles.append(Tile(amount, f"{text} at the chosen point, {origin}"))
    headline = "An optimum was found"
    if len(optimum.x) > 1:
        headline = f"A front of {len(optimum.x)} points was found"
    return Section("Optimum", blocks, verdict=Verdict("good", headline, sentence), tiles=tiles)


def _problem_sentence(settings: Optimize) -> str:
    problem = " and ".join(f"{_VERBS[sense]} {text}" for text, sense in settings.objectives.items())
    if settings.limits:
        problem += f" under {listing(settings.limits)} at {100 * settings.confidence:g}% confidence"
    method = settings.chosen_method
    return f'{problem[0].upper()}{problem[1:]}, within the measured region. The method is "{method}".'


def _optimum_blocks(
    found: Optimisation, optimum: Optimum, settings: Optimize, true_front: Floats | None
) -> list[Block]:
    figures = []
    if len(optimum.x) > 1:
        figures.append(front_figure(found, optimum, true_front))
        figures.append(variable_figure(found, optimum))
        figures.append(parallel_figure(found, optimum))
    if len(optimum.history):
        figures.append(convergence_figure(optimum, settings.chosen_method))
    rows = [_row(name, optimum, at) for at, name in notable_points(found, optimum).items()]
    return [_table(found, rows), *(Figures([figure]) for figure in figures)]


def _table(found: Optimisation, rows: list[Row]) -> ReportTable:
    inputs = [channel.header for channel in found.inputs]
    outputs = [f"{channel.header} ± σ" for channel in found.outputs]
    return ReportTable(["Point", *inputs, *outputs], rows)


def _row(name: str, optimum: Optimum, at: int) -> Row:
    predictions = []
    for output, (value, sigma) in enumerate(zip(optimum.predicted[at], optimum.sigma[at], strict=True)):
        origin = " (second model)" if optimum.is_from_second_model(at, output) else ""
        predictions.append(f"{number(value)} ± {number(sigma, 2)}{origin}")
    return [name, *optimum.x[at].tolist(), *predictions]
