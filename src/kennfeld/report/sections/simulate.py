"""The report on a simulator: its runs, its errors against the bench, and the fit of its constants."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import listing
from kennfeld.engines import Comparison, Engine, EngineFit, Failure, Simulation
from kennfeld.report.page import Block, Figures, Heading, Section, Table, Tabs, Text, count, number
from kennfeld.report.plots.data import pair_grid
from kennfeld.report.plots.figure import GREY, RED, SERIES, Figure, Panel, label, some

_MOST_LISTED = 50


def simulation_section(simulation: Simulation, inputs: Sequence[str], bench: str = "") -> Section:
    """What was run, and which runs failed where. `bench` says what a virtual bench added to the truth."""
    data, failures = simulation.data, simulation.failures
    advice = "if the simulator reads a file outside its folder, list that in depends_on"
    reused = f" Taken from an earlier run: {simulation.reused:,}; {advice}." if simulation.reused else ""
    if simulation.changed:
        reused += f" Stored runs were repeated because {listing(simulation.changed)} had changed."
    sentence = f"{count(len(data), 'run')} {data.source}; {len(failures) or 'none'} failed.{reused}"
    blocks: list[Block] = [Text(f"{sentence} {bench}".rstrip())]
    if failures:
        # A cause may quote a value, so its opening words name its kind.
        causes = Counter(failure.cause.split(" = ")[0] for failure in failures)
        blocks += [Heading("Failed runs"), Table(["Cause", "Runs"], causes.most_common(_MOST_LISTED))]
        blocks += [Figures([failure_figure(data, inputs, failures)])] if len(inputs) > 1 else []
        blocks += _failure_blocks(data, inputs, failures)
    cautions = [f"{len(failures):,} of {count(len(data), 'simulated run')} failed and have no responses."]
    verdict = f"{len(data) - len(failures):,} of {count(len(data), 'run')} finished"
    return Section(
        "Simulation", blocks, ("neutral", verdict, sentence), cautions=cautions if failures else []
    )


def failure_figure(data: Dataset, inputs: Sequence[str], failures: Sequence[Failure]) -> Figure:
    """The failed runs among the finished ones, over each pair of inputs."""
    failed = np.isin(np.arange(len(data)), [failure.index for failure in failures])

    def draw(panel: Panel, x: str, y: str, is_first: bool) -> None:
        for name, rows, colour, size in (("finished", ~failed, GREY, 3), ("failed", failed, RED, 7)):
            at = np.flatnonzero(rows)[some(int(rows.sum()), 500)]
            panel.points(
                data[x][at], data[y][at], colour, size, name=name, showlegend=is_first, legendgroup=name
            )

    figure = pair_grid([data.channel(name) for name in inputs], draw)
    figure.legend()
    return figure


def comparison_figure(comparisons: Sequence[Comparison], response: str) -> Figure:
    """Simulated against measured, and the error at each row of the bench."""
    figure, channel = Figure(360, 1, 2), comparisons[0][response].channel
    unit = f" [{channel.unit}]" if channel.unit else ""
    parity = figure.panel(0, 0, label(f"Measured{unit}"), label(f"Simulated{unit}"))
    by_row = figure.panel(0, 1, "Row", "Simulated − measured, % of measured")
    measured = np.concatenate([comparison[response].measured for comparison in comparisons])
    ends = [np.nanmin(measured), np.nanmax(measured)]
    parity.line(ends, ends, GREY, "dash", hoverinfo="skip")
    by_row.axis("y").update(zeroline=True, zerolinecolor=GREY, rangemode="tozero")
    for comparison, colour in zip(comparisons, SERIES, strict=False):
        errors, rows, at = comparison[response], comparison.points.rows, some(len(comparison.points))
        shared = {"colour": colour, "size": 8, "legendgroup": comparison.label, "customdata": rows[at]}
        shared["hovertemplate"] = "row %{customdata}<br>%{x:.5g}, %{y:.5g}<extra></extra>"
        parity.points(errors.measured[at], errors.simulated[at], name=comparison.label, **shared)  # type: ignore[arg-type]
        by_row.points(rows[at], errors.percent[at], **shared)  # type: ignore[arg-type]
    figure.legend()
    return figure


def comparison_section(comparison: Comparison) -> Section:
    """A simulator, as it was given, beside the bench."""
    points, worst = comparison.points, _percent(comparison)
    sentence = f"Over {count(len(points), 'point')} of {points.source}: {listing(comparison.responses)}."
    return Section(
        "Simulator and bench",
        [Text(sentence), *_error_blocks([comparison])],
        ("neutral", f"The simulator's largest error is {worst}", sentence),
        [(worst, "largest simulator error")],
        [*comparison.notes, *_failure_cautions([comparison])],
    )


def fit_section(
    fit: EngineFit,
    start: Engine,
    bounds: Mapping[str, Sequence[float]],
    before: Comparison,
    held_out: Comparison | None = None,
) -> Section:
    """The fitted constants, and the errors before the fit, on its own points and on unseen ones."""
    unseen = [comparison for comparison in (fit.left_out, held_out) if comparison]
    rows = [[name, start.constant(name), value, *bounds[name]] for name, value in fit.constants.items()]
    flagged = frozenset((at, 2) for at, name in enumerate(fit.constants) if name in fit.at_bounds)
    points = fit.training.points
    sentence = (
        f"Fitted to {listing(fit.training.responses)} at {count(len(points), 'point')} of {points.source}."
    )
    blocks: list[Block] = [
        Text(f"{sentence} Training error flatters the engine: the fit saw those points."),
        Table(["Constant", "Start", "Fitted", "Lower bound", "Upper bound"], rows, flagged),  # type: ignore[arg-type]
        *_error_blocks([*unseen, fit.training, replace(before, label="error before the fit")]),
    ]
    cautions = [*before.notes, *_failure_cautions([*unseen, fit.training])]
    if fit.idle:
        cautions.append(
            f"These constants hardly change the responses, so the data do not fix them: {listing(fit.idle)}."
        )
    if fit.at_bounds:
        cautions.append(
            f"Fitted constants ended on a bound, so the data ask for a value beyond it: "
            f"{listing(fit.at_bounds)}."
        )
    if not fit.converged:
        cautions.append("The fit of the engine's constants stopped before it converged.")
    if not unseen:
        cautions.append("The fitted engine was scored only on the points that it was fitted to.")
    headline = f"{count(len(fit.constants), 'constant')} of {start.constants.name} fitted"
    tiles = [(_percent(c), f"largest {c.label} of the engine") for c in (*unseen, fit.training)]
    return Section("Engine fit", blocks, ("neutral", headline, sentence), tiles, cautions)


def _error_blocks(comparisons: Sequence[Comparison]) -> list[Block]:
    names = list(comparisons[0].responses)
    rows = [
        [
            c[name].channel.header,
            c.label,
            int(np.isfinite(c[name].measured).sum()),
            c[name].rmse,
            c[name].worst_percent,
        ]
        for name in names
        for c in comparisons
    ]
    blocks: list[Block] = [
        Table(["Response", "Kind of error", "Points", "RMSE", "Largest error, %"], rows),  # type: ignore[arg-type]
        Tabs([(name, [Figures([comparison_figure(comparisons, name)])]) for name in names]),
    ]
    for c in comparisons:
        if c.failures:
            blocks += [
                Heading(f"Failed runs: {c.label}"),
                *_failure_blocks(c.points, c.points.names, c.failures),
            ]
    return blocks


def _failure_blocks(data: Dataset, inputs: Sequence[str], failures: Sequence[Failure]) -> list[Block]:
    rows = [[f.row, *(data[name][f.index] for name in inputs), f.cause] for f in failures[:_MOST_LISTED]]
    table = Table(["Row", *(data.channel(name).header for name in inputs), "Cause"], rows)
    is_cut = len(failures) > _MOST_LISTED
    return [table, Text(f"These are the first {_MOST_LISTED}; results.json has all.")] if is_cut else [table]


def _failure_cautions(comparisons: Sequence[Comparison]) -> list[str]:
    return [
        f"The simulator failed at {count(len(c.failures), 'bench point')}, so its {c.label} has no bound."
        for c in comparisons
        if c.failures
    ]


def _percent(comparison: Comparison) -> str:
    return "unbounded" if np.isinf(comparison.worst_percent) else f"{number(comparison.worst_percent, 3)}%"
