"""The report on a test plan: what it covers, and in what order."""

from collections.abc import Sequence

import numpy as np

from kennfeld.core.dataset import Dataset
from kennfeld.design.plan import DESIGN, REFERENCE, RUN, VALIDATION, Plan, has_role
from kennfeld.report.page import Block, Bullets, Figures, Heading, Section, Table, Text, count
from kennfeld.report.plots.data import pair_grid
from kennfeld.report.plots.figure import BLUE, GREEN, GREY, ORANGE, RED, Figure, Panel, label, some

_ROLES = {DESIGN: (BLUE, "circle", 4), VALIDATION: (ORANGE, "diamond", 6), REFERENCE: (RED, "square", 8)}
_MOST_DRAWN = 600  # of each kind of point, in each panel
_CORRELATED = 0.7
_FIGURES = {
    "min_distance": "Least distance between two runs",
    "largest_gap": "Largest gap: the farthest that an allowed point lies from a run",
    "max_correlation": "Largest correlation between two factors",
    "allowed_share": "Share of the factors' box that the constraints allow",
    "d_efficiency": "D-efficiency",
    "alias_resolution": "Resolution of the fraction",
}


def coverage_figure(plan: Plan) -> Figure:
    """The runs over each pair of factors, in front of the allowed region."""
    if len(plan.factors) == 1:
        return order_figure(plan)

    def draw(panel: Panel, x: str, y: str, is_first: bool) -> None:
        def backdrop(points: Dataset, name: str, colour: str, size: float) -> None:
            shown = some(len(points), _MOST_DRAWN)
            style = {"name": name, "showlegend": is_first, "legendgroup": name, "hoverinfo": "skip"}
            panel.points(points[x][shown], points[y][shown], colour, size, **style)

        if plan.quality.allowed_share < 1:
            backdrop(plan.region, "allowed region", "#DCE2E9", 7)
        if len(plan.existing):
            backdrop(plan.existing, "existing", GREEN, 4)
        _draw_runs(panel, plan.runs, x, y, is_first)

    figure = pair_grid([plan.runs.channel(name) for name in plan.factors], draw)
    figure.legend()
    return figure


def order_figure(plan: Plan) -> Figure:
    """Each factor from run to run."""
    rows, runs = len(plan.factors), plan.runs
    figure, path = Figure(max(260, 95 * rows + 90), rows, 1, (0, 0.15 / rows)), some(len(runs))
    for row, name in enumerate(plan.factors):
        is_last = row == rows - 1
        panel = figure.panel(row, 0, "Run" if is_last else "", label(runs.channel(name).header, 12))
        panel.axis("x")["showticklabels"] = is_last
        panel.line(runs[RUN][path], runs[name][path], GREY, "dot", hoverinfo="skip", opacity=0.5)
        _draw_runs(panel, runs, RUN, name, not row)
    figure.legend()
    return figure


def plan_section(plan: Plan, constraints: Sequence[str] = ()) -> Section:
    """Everything about the plan, and the constraints that it obeys."""
    runs, quality = plan.runs, plan.quality
    amounts = {role: int(has_role(runs, role).sum()) for role in _ROLES}
    parts = ", ".join(f"{amount:,} {role}" for role, amount in amounts.items() if amount)
    added = f", added to {count(len(plan.existing), 'existing run')}" if len(plan.existing) else ""
    sentence = f'Kind "{plan.kind}" in {count(len(plan.factors), "factor")}: {parts}{added}.'
    sentence += f" Constraints: {'; '.join(constraints)}." if constraints else ""
    factors = [
        [runs.channel(n).header, runs[n].min(), runs[n].max(), len(np.unique(runs[n])), plan.travel[n]]
        for n in plan.factors
    ]
    figures = [
        [text, value] for key, text in _FIGURES.items() if (value := getattr(quality, key)) is not None
    ]
    blocks: list[Block] = [
        Text(sentence),
        Table(["Factor", "Least", "Greatest", "Different values", "Total movement"], factors),
        *([Bullets(plan.notes)] if plan.notes else []),
        Heading("Coverage"),
        Table(["Figure (each factor's range counts as 1)", "Value"], figures),
        Figures([coverage_figure(plan)]),
    ]
    if len(plan.factors) > 1:
        blocks += [Heading("Run order"), Figures([order_figure(plan)])]
    cautions = [f"The Plan section has {count(len(plan.notes), 'note')} on rows."] if plan.notes else []
    if quality.max_correlation > _CORRELATED:
        cautions.append(
            f"Two factors of the plan move together (correlation {quality.max_correlation:.2f}), "
            "so their effects will be hard to tell apart."
        )
    verdict = f"{count(len(runs), 'run')} planned"
    return Section(
        "Plan", blocks, ("neutral", verdict, sentence), [(f"{len(runs):,}", "planned runs")], cautions
    )


def _draw_runs(panel: Panel, runs: Dataset, x: str, y: str, in_legend: bool) -> None:
    for role, (colour, symbol, size) in _ROLES.items():
        if len(at := np.flatnonzero(has_role(runs, role))):
            at = at[some(len(at), _MOST_DRAWN)]
            panel.points(
                runs[x][at],
                runs[y][at],
                colour,
                size,
                name=role,
                showlegend=in_legend,
                legendgroup=role,
                marker={"symbol": symbol},
                customdata=runs[RUN][at],
                hovertemplate="run %{customdata}<br>%{x:.5g}, %{y:.5g}<extra></extra>",
            )
