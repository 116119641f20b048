"""The report on `[simulate]`: the runs, the errors against the bench, and the fit of constants."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import listing
from kennfeld.engines import Comparison, Engine, EngineFit, Failure, Simulation
from kennfeld.report.page import (
    Block,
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
)
from kennfeld.report.plots.simulation import comparison_figure, failure_figure

MAX_FAILURES = 50


def simulation_section(simulation: Simulation, inputs: Sequence[str], bench: str = "") -> Section:
    """What was run, and which runs failed where. `bench` says what a virtual bench added to the truth."""
    data = simulation.data
    failures = simulation.failures
    sentence = f"Of {count(len(data), 'run')} {data.source}, {len(failures) or 'none'} failed."
    if simulation.reused:
        sentence += (
            f" The stored results of {count(simulation.reused, 'run')} were reused; "
            "if the simulator reads a file outside its folder, list that in depends_on."
        )
    if simulation.changed:
        sentence += f" Stored runs were repeated because {listing(simulation.changed)} had changed."
    blocks: list[Block] = [Text(f"{sentence} {bench}".rstrip())]
    cautions = []
    if failures:
        causes = Counter(failure.kind for failure in failures)
        blocks += [Heading("Failed runs"), ReportTable(["Cause", "Runs"], causes.most_common(MAX_FAILURES))]
        if len(inputs) > 1:
            blocks.append(Figures([failure_figure(data, inputs, failures)]))
        blocks += _failure_blocks(data, inputs, failures)
        cautions.append(
            f"{len(failures):,} of {count(len(data), 'simulated run')} failed and have no responses."
        )
    headline = f"{len(data) - len(failures):,} of {count(len(data), 'run')} finished"
    return Section("Simulation", blocks, verdict=Verdict("neutral", headline, sentence), cautions=cautions)


def comparison_section(comparison: Comparison) -> Section:
    """A simulator, as it was given, beside the bench."""
    points = comparison.points
    worst = _percent(comparison)
    sentence = (
        f"The simulator is compared with {count(len(points), 'point')} of {points.source} "
        f"in {listing(comparison.responses)}."
    )
    return Section(
        "Simulator and bench",
        [Text(sentence), *_error_blocks([comparison])],
        verdict=Verdict("neutral", f"The simulator's largest error is {worst}", sentence),
        tiles=[Tile(worst, "largest simulator error")],
        cautions=[*comparison.notes, *_failure_cautions([comparison])],
    )


def fit_section(
    fit: EngineFit, start: Engine, bounds: Mapping[str, Sequence[float]], before: Comparison
) -> Section:
    """The fitted constants, and the errors before the fit, on its own points and on unseen ones."""
    unseen = [fit.left_out] if fit.left_out else []
    rows: list[Row] = [
        [name, start.constant(name), value, *bounds[name]] for name, value in fit.constants.items()
    ]
    flagged = frozenset((at, 2) for at, name in enumerate(fit.constants) if name in fit.at_bounds)
    points = fit.training.points
    sentence = (
        f"The engine was fitted to {listing(fit.training.responses)} "
        f"at {count(len(points), 'point')} of {points.source}."
    )
    blocks: list[Block] = [
        Text(f"{sentence} The training error is optimistic: the fit saw those points."),
        ReportTable(["Constant", "Start", "Fitted", "Lower bound", "Upper bound"], rows, flagged),
        *_error_blocks([*unseen, fit.training, replace(before, label="error before the fit")]),
    ]
    cautions = [*before.notes, *_failure_cautions([*unseen, fit.training])]
    if fit.idle:
        cautions.append(
            "These constants hardly change the responses, so the data do not determine them: "
            f"{listing(fit.idle)}."
        )
    if fit.at_bounds:
        cautions.append(
            f"Fitted constants ended on a bound, so the best fit lies beyond it: {listing(fit.at_bounds)}."
        )
    if not fit.converged:
        cautions.append("The fit of the engine's constants stopped before it converged.")
    if not unseen:
        cautions.append("The fitted engine was scored only on the points that it was fitted to.")
    headline = f"{count(len(fit.constants), 'constant')} of {start.constants.name} fitted"
    tiles = [
        Tile(_percent(scored), f"largest {scored.label} of the engine") for scored in (*unseen, fit.training)
    ]
    return Section(
        "Engine fit", blocks, verdict=Verdict("neutral", headline, sentence), tiles=tiles, cautions=cautions
    )


def _error_blocks(comparisons: Sequence[Comparison]) -> list[Block]:
    names = list(comparisons[0].responses)
    rows: list[Row] = []
    for name in names:
        for comparison in comparisons:
            errors = comparison[name]
            points = int(np.isfinite(errors.measured).sum())
            rows.append([errors.channel.header, comparison.label, points, errors.rmse, errors.worst_percent])
    blocks: list[Block] = [
        ReportTable(["Response", "Kind of error", "Points", "RMSE", "Largest error, %"], rows),
        Tabs([(name, [Figures([comparison_figure(comparisons, [name])])]) for name in names]),
    ]
    for comparison in comparisons:
        if comparison.failures:
            blocks.append(Heading(f"Failed runs: {comparison.label}"))
            blocks += _failure_blocks(comparison.points, comparison.points.names, comparison.failures)
    return blocks


def _failure_blocks(data: Dataset, inputs: Sequence[str], failures: Sequence[Failure]) -> list[Block]:
    rows: list[Row] = [
        [failure.row, *(data[name][failure.index] for name in inputs), failure.cause]
        for failure in failures[:MAX_FAILURES]
    ]
    blocks: list[Block] = [
        ReportTable(["Row", *(data.channel(name).header for name in inputs), "Cause"], rows)
    ]
    if len(failures) > MAX_FAILURES:
        blocks.append(Text(f"These are the first {MAX_FAILURES}; results.json has all."))
    return blocks


def _failure_cautions(comparisons: Sequence[Comparison]) -> list[str]:
    return [
        f"The simulator failed at {count(len(comparison.failures), 'bench point')}, "
        f"so its {comparison.label} has no bound."
        for comparison in comparisons
        if comparison.failures
    ]


def _percent(comparison: Comparison) -> str:
    if np.isinf(comparison.worst_percent):
        return "unbounded"
    return f"{number(comparison.worst_percent, 3)}%"
