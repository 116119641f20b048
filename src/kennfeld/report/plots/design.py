"""Plots of test plans, and of the runs that are suggested next."""

from kennfeld.core.arrays import Flags
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.design.plan import DESIGN, REFERENCE, RUN, VALIDATION, Plan, has_role
from kennfeld.report.figure import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    RED,
    Figure,
    Panel,
    label,
    subsample,
    subsample_of,
)
from kennfeld.report.plots.data import pair_grid

MAX_PANEL_POINTS = 600  # of each kind
_MARKERS = {DESIGN: (BLUE, "circle", 4), VALIDATION: (ORANGE, "diamond", 6), REFERENCE: (RED, "square", 8)}


def coverage_figure(plan: Plan) -> Figure:
    """The runs over each pair of factors, in front of the allowed region."""
    if len(plan.factors) == 1:
        return order_figure(plan)
    backdrops = []
    if plan.quality.allowed_share < 1:
        backdrops.append(("allowed region", plan.region, "#DCE2E9", 7))
    if len(plan.existing):
        backdrops.append(("existing", plan.existing, GREEN, 4))

    def draw(panel: Panel, x: str, y: str, is_first: bool) -> None:
        for name, points, colour, size in backdrops:
            shown = subsample(len(points), MAX_PANEL_POINTS)
            style = {"name": name, "showlegend": is_first, "legendgroup": name, "hoverinfo": "skip"}
            panel.points(points[x][shown], points[y][shown], colour, size, **style)
        _draw_runs(panel, plan.runs, x, y, in_legend=is_first)

    figure = pair_grid([plan.runs.channel(name) for name in plan.factors], draw)
    figure.legend()
    return figure


def order_figure(plan: Plan) -> Figure:
    """Each factor from run to run."""
    runs = plan.runs
    rows = len(plan.factors)
    shown = subsample(len(runs))
    figure = Figure(height=max(260, 95 * rows + 90), rows=rows, gaps=(0, 0.15 / rows))
    for row, name in enumerate(plan.factors):
        panel = figure.outer_panel(row, 0, x="Run", y=label(runs.channel(name).header, 12))
        panel.line(runs[RUN][shown], runs[name][shown], GREY, "dot", hoverinfo="skip", opacity=0.5)
        _draw_runs(panel, runs, RUN, name, in_legend=row == 0)
    figure.legend()
    return figure


def _draw_runs(panel: Panel, runs: Dataset, x: str, y: str, *, in_legend: bool) -> None:
    for role, (colour, symbol, size) in _MARKERS.items():
        at = subsample_of(has_role(runs, role), MAX_PANEL_POINTS)
        if len(at):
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


def suggestion_figure(runs: Dataset, data: Dataset, aborted: Flags, x: Channel, y: Channel) -> Figure:
    """The suggested runs among the measured and the aborted ones, over two inputs."""
    figure = Figure()
    panel = figure.panel(x=label(x.header), y=label(y.header))
    shown = subsample(len(data))
    panel.points(data[x.name][shown], data[y.name][shown], GREY, 4, name="Measured")
    if aborted.any():
        panel.points(
            data[x.name][aborted], data[y.name][aborted], RED, 7, name="Aborted", marker={"symbol": "x"}
        )
    panel.points(runs[x.name], runs[y.name], ORANGE, 9, name="Suggested", marker={"opacity": 1})
    figure.legend()
    return figure
