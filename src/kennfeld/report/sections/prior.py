"""The report on `[model] prior`: how far each response follows it, and where the new engine differs."""

from kennfeld.core.errors import listing
from kennfeld.models.gp.prior.differences import Difference, PriorComparison
from kennfeld.models.gp.prior.joint_fit import MAX_ROWS
from kennfeld.report.page import Block, Bullets, Figures, Heading, ReportTable, Section, Text, count, number
from kennfeld.report.plots.prior import comparison_figure


def prior_section(comparison: PriorComparison, source: str) -> Section:
    """`source` says in words what the prior is."""
    prior = comparison.prior
    rows = count(len(prior.rows), "simulated row" if prior.simulated else "row")
    header = ["Response", "Weight of the joint model", "Gain"]
    blocks: list[Block] = [
        Text(
            f"The prior is {source}, with {rows}. For each response, a joint model of both engines is "
            "weighted by its held-out errors. Its gain is the factor on the earlier response, "
            "and is 1 where both engines vary alike."
        ),
        ReportTable(header, [_trust_row(difference) for difference in comparison.differences]),
    ]
    notes = _notes(comparison)
    if notes:
        blocks.append(Bullets(notes))
    header = ["Response", "Mean", "Scatter", "Strongest trend", "Largest", "Largest at"]
    blocks += [
        Heading("Where the new engine differs"),
        Text(
            "A difference is the new model minus the prior, at the new rows. "
            "A trend is how much that difference rises over the range of an input."
        ),
        ReportTable(header, [_difference_row(difference) for difference in comparison.differences]),
        Figures([comparison_figure(comparison)]),
    ]
    cautions = []
    if not any(difference.weight for difference in comparison.differences):
        cautions.append("The prior helps no response, so the model rests on the new rows alone.")
    return Section("The earlier engine", blocks, cautions=cautions)


def _trust_row(difference: Difference) -> list[str]:
    weight = f"{difference.weight:.0%}" if difference.weight else "not used"
    gain = "–" if difference.gain is None else f"{difference.gain:.2f} ± {difference.gain_sigma:.2f}"
    return [difference.channel.header, weight, gain]


def _difference_row(difference: Difference) -> list[str]:
    trends = difference.trends
    strongest = max(trends, key=lambda name: abs(trends[name]))
    return [
        difference.channel.header,
        number(difference.mean, 3),
        number(difference.scatter, 3),
        f"{number(trends[strongest], 3)} over {strongest}",
        number(difference.largest, 3),
        ", ".join(f"{name} = {number(value)}" for name, value in difference.largest_at.items()),
    ]


def _notes(comparison: PriorComparison) -> list[str]:
    notes = []
    if comparison.new_responses:
        notes.append(f"The prior lacks these responses: {listing(comparison.new_responses)}.")
    if comparison.new_inputs:
        notes.append(
            f"The prior lacks these inputs, or never varied them: {listing(comparison.new_inputs)}. "
            "Their effect is learnt from the new rows alone."
        )
    if comparison.held_inputs:
        held = listing(f"{name} = {number(value)}" for name, value in comparison.held_inputs.items())
        notes.append(f"Inputs that only the prior has are taken at their medians there: {held}.")
    if comparison.rows_beyond:
        rows = count(comparison.rows_beyond, "new row")
        notes.append(f"The prior counts for less at {rows} beyond its ranges.")
    if len(comparison.model.rows) > MAX_ROWS:
        notes.append(f"A response with more than {MAX_ROWS:,} new rows is fitted without the prior.")
    return notes
