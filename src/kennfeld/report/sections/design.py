"""The report on `[design]`: what a test plan covers, and in what order."""

import numpy as np

from kennfeld.design.design import Design
from kennfeld.design.plan import DESIGN, REFERENCE, SWEEP, VALIDATION, Plan, has_role
from kennfeld.design.transient import TransientDesign
from kennfeld.report.page import (
    Block,
    Bullets,
    Figures,
    Heading,
    ReportTable,
    Row,
    Section,
    Text,
    Tile,
    Verdict,
    count,
)
from kennfeld.report.plots.design import coverage_figure, order_figure

MAX_CORRELATION = 0.7
_KINDS = {
    "latin_hypercube": "A Latin hypercube",
    "sobol": "A Sobol sequence",
    "halton": "A Halton sequence",
    "d_optimal": "A D-optimal design",
    "full_factorial": "A full factorial design",
    "fractional_factorial": "A fractional factorial design",
    "orthogonal_array": "An orthogonal array",
    "central_composite": "A central composite design",
    "box_behnken": "A Box-Behnken design",
}
_CRITERIA = {
    "min_distance": "Minimum distance between two runs",
    "largest_gap": "Largest gap: the farthest that an allowed point lies from a run",
    "max_correlation": "Largest correlation between two factors",
    "allowed_share": "Share of the factors' box that the constraints allow",
    "d_efficiency": "D-efficiency",
    "alias_resolution": "Resolution of the fraction",
}


def plan_section(plan: Plan, design: Design) -> Section:
    """Everything about the plan, and the constraints that it obeys."""
    sentence = f"{_summary(plan)} {constraints_sentence(design)}".rstrip()
    blocks: list[Block] = [Text(sentence), _factor_table(plan)]
    cautions = []
    if plan.notes:
        blocks.append(Bullets(plan.notes))
        cautions.append(f"The Plan section has {count(len(plan.notes), 'note')} on the plan.")
    blocks += [Heading("Coverage"), _quality_table(plan), Figures([coverage_figure(plan)])]
    if len(plan.factors) > 1:
        blocks += [Heading("Run order"), Figures([order_figure(plan)])]
    if plan.quality.max_correlation > MAX_CORRELATION:
        cautions.append(
            f"Two factors of the plan move together (correlation {plan.quality.max_correlation:.2f}), "
            "so their effects will be hard to tell apart."
        )
    verdict = Verdict("neutral", f"{count(len(plan.runs), 'run')} planned", sentence)
    tile = Tile(f"{len(plan.runs):,}", "planned runs")
    return Section("Plan", blocks, verdict=verdict, tiles=[tile], cautions=cautions)


def constraints_sentence(design: Design | TransientDesign) -> str:
    """What a plan keeps to; empty if nothing constrains it."""
    rules = list(design.constraints)
    if design.full_load:
        rules.append(f"{design.full_load.factor} below its full-load curve over {design.full_load.over}")
    if not rules:
        return ""
    return f"It keeps {'; '.join(rules)}."


def _summary(plan: Plan) -> str:
    amounts = {role: int(has_role(plan.runs, role).sum()) for role in (DESIGN, VALIDATION, REFERENCE)}
    runs = ", ".join(count(amount, f"{role} run") for role, amount in amounts.items() if amount)
    if SWEEP in plan.runs and SWEEP not in plan.factors:
        sweeps = set(plan.runs[SWEEP][~has_role(plan.runs, REFERENCE)])
        runs += f", in {count(len(sweeps), 'sweep')}"
    if len(plan.existing):
        runs += f", added to {count(len(plan.existing), 'existing run')}"
    return f"{_KINDS[plan.kind]} varies {count(len(plan.factors), 'factor')}, and has {runs}."


def _factor_table(plan: Plan) -> ReportTable:
    rows: list[Row] = []
    for name in plan.factors:
        values = plan.runs[name]
        header = plan.runs.channel(name).header
        rows.append([header, values.min(), values.max(), len(np.unique(values)), plan.travel[name]])
    return ReportTable(["Factor", "Minimum", "Maximum", "Levels", "Total movement"], rows)


def _quality_table(plan: Plan) -> ReportTable:
    values = {text: getattr(plan.quality, key) for key, text in _CRITERIA.items()}
    rows = [(text, value) for text, value in values.items() if value is not None]
    return ReportTable(["Criterion (each factor's range counts as 1)", "Value"], rows)
