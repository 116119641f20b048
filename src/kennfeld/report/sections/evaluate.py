"""The report of `kennfeld evaluate` and `kennfeld diff`: ECU datasets side by side."""

from collections.abc import Mapping, Sequence

import numpy as np

from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.calibrate.problem.units import NO_UNITS, FormulaUnits
from kennfeld.calibrate.verify.evaluation import DatasetAudit, Estimate, Evaluation, TableChange
from kennfeld.core.errors import listing
from kennfeld.formats.ecu.comparison import Difference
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
    with_unit,
)
from kennfeld.report.plots.calibration import margin_figure
from kennfeld.report.plots.maps import change_figures, map_table
from kennfeld.report.sections.calibrate import (
    confidence_in_words,
    figure_header,
    margin_table,
    marked_table_blocks,
)
from kennfeld.report.sections.transient import cycle_run_blocks, cycle_run_findings, qualified_by_cycles

MAX_DRAWN_TABLES = 40  # of a diff


def evaluation_section(
    evaluation: Evaluation,
    settings: Calibrate,
    differences: Mapping[str, Sequence[Difference]],
    units: FormulaUnits = NO_UNITS,
) -> Section:
    """The limits, the figures and the tables of all datasets.

    Args:
        differences: For each dataset but the first, all its labels that differ from the first's.
        units: Those of the model's channels.
    """
    first, *others = evaluation.datasets
    blocks = [*_limit_blocks(evaluation, settings, units), *_figure_blocks(evaluation, settings, units)]
    blocks += cycle_run_blocks({dataset.name: dataset.runs for dataset in evaluation.datasets}, settings)
    for position, table in enumerate(first.tables):
        views = [
            (f"{each.name} less {first.name}", _view_of_change(first, each, table.label)) for each in others
        ]
        views += [(each.name, _view_of_table(each, position)) for each in evaluation.datasets]
        blocks += [Heading(f"{table.label}: {table.quantity.header}"), Tabs(views)]

    if first.scalars:
        blocks += [Heading("Parameters"), _parameter_table(evaluation)]

    cautions = [caution for dataset in evaluation.datasets for caution in _cautions(dataset)]
    drawn = {table.label for table in first.tables}
    for name, of_dataset in differences.items():
        undrawn = [difference for difference in of_dataset if difference.label not in drawn]
        if undrawn:
            blocks += [Heading(f"Other labels: {name} against {first.name}"), _label_table(undrawn)]
        unjudged = [difference for difference in undrawn if difference.label not in first.parameters]
        cautions += _cautions_on_other_labels(name, first.name, unjudged)
    return Section(
        "Datasets",
        blocks,
        verdict=_verdict(evaluation, settings),
        tiles=_tiles(evaluation, settings, units),
        cautions=cautions,
    )


def _cautions_on_other_labels(name: str, first_name: str, unjudged: Sequence[Difference]) -> list[str]:
    """A dataset that is made to be merged into another lacks most labels, which changes none of them."""
    lacking = [difference.label for difference in unjudged if difference.status == "removed"]
    differing = [difference.label for difference in unjudged if difference.status != "removed"]
    cautions = []
    if differing:
        cautions.append(
            f"{name} also differs from {first_name} in {count(len(differing), 'label')} that the study "
            f"does not judge: {listing(differing)}."
        )
    if lacking:
        cautions.append(f"{name} does not hold {count(len(lacking), 'other label')} of {first_name}.")
    return cautions


def diff_section(
    names: tuple[str, str], differences: Sequence[Difference], changes: Sequence[TableChange]
) -> Section:
    """The labels that differ between two datasets, and the cells of those that are curves or maps."""
    before, after = names
    sentence = f"{after} is compared with {before}. No limit was checked; that needs a study."
    if not differences:
        return Section("Datasets", [Text(sentence)], verdict=Verdict("neutral", "No label differs", sentence))
    blocks: list[Block] = [_label_table(differences)]
    for change in changes[:MAX_DRAWN_TABLES]:
        unshaded = np.zeros(change.after.values.shape, dtype=bool)
        views: list[tuple[str, list[Block]]] = [
            (f"{after} less {before}", _change_blocks(change, names)),
            (before, [map_table(change.before, unshaded)]),
            (after, [map_table(change.after, unshaded)]),
        ]
        blocks += [Heading(f"{change.after.label}: {change.after.quantity.header}".rstrip(": ")), Tabs(views)]
    cautions = []
    if len(changes) > MAX_DRAWN_TABLES:
        cautions.append(f"Of {len(changes):,} changed tables, only the first {MAX_DRAWN_TABLES} are drawn.")
    verdict = Verdict("neutral", f"Differences in {count(len(differences), 'label')}", sentence)
    return Section("Datasets", blocks, verdict=verdict, cautions=cautions)


def _parameter_table(evaluation: Evaluation) -> ReportTable:
    rows: list[Row] = []
    for at, scalar in enumerate(evaluation[0].scalars):
        rows.append([scalar.quantity.header, *(each.scalars[at].value for each in evaluation.datasets)])
    return ReportTable(["Parameter", *(each.name for each in evaluation.datasets)], rows)


def _verdict(evaluation: Evaluation, settings: Calibrate) -> Verdict:
    failed = [dataset.name for dataset in evaluation.datasets if not dataset.audit.passed]
    if failed:
        return Verdict("bad", f"The audit fails for {listing(failed)}", evaluation.failure)
    names = listing(dataset.name for dataset in evaluation.datasets)
    audit = evaluation[0].audit
    limits = len(audit.limits) + len(audit.budgets)
    if not limits:
        return Verdict("neutral", "There are no limits to check", f"These datasets were evaluated: {names}.")
    sentence = (
        f"Interpolated as in an ECU, the maps meet {count(limits, 'limit')} {confidence_in_words(settings)}"
    )
    if any((limit.caution < 1).any() for each in evaluation.datasets for limit in each.audit.limits):
        sentence += ", wherever the models' uncertainty is small enough to check"
    unjudged = [
        f"{each.cells_unjudged:,} of {count(each.cell_count, 'cell')} of {each.name}"
        for each in evaluation.datasets
        if each.cells_unjudged
    ]
    if unjudged:
        sentence += f", except in cells outside the measured region. That leaves out {listing(unjudged)}"
    if settings.steady_only and evaluation[0].runs:
        steady_only = listing(f'"{text}"' for text in settings.steady_only)
        sentence += f". These limits were checked in steady running only: {steady_only}"
    verdict = Verdict("good", f"The audit passes for {names}", f"{sentence}.")
    return qualified_by_cycles(verdict, [run for each in evaluation.datasets for run in each.runs.values()])


def _tiles(evaluation: Evaluation, settings: Calibrate, units: FormulaUnits) -> list[Tile]:
    first, *others = evaluation.datasets
    goal = settings.goal
    unit = units.of_objective(goal)
    objective = f"mean {goal}" if settings.goal_is_over_cells else goal
    tiles = [Tile(with_unit(first.figures[goal].value, unit), f"{objective} with {first.name}, predicted")]
    for dataset in others:
        change = dataset.changes[goal]
        caption = f"with {dataset.name}; 90% interval {change.low:+.3g} to {change.high:+.3g}"
        if change.value and not change.excludes_zero:
            caption += ", so it may be no change"
        tiles.append(Tile(f"{change.value:+.3g} {unit}".rstrip(), caption))
    return tiles


def _cautions(dataset: DatasetAudit) -> list[str]:
    audit = dataset.audit
    found = []
    starts = {scalar.label: scalar.value for scalar in dataset.scalars if scalar.label in dataset.missing}
    corrections = [label for label in dataset.missing if label not in starts]
    if corrections:
        found.append(f"it lacks {listing(corrections)}, so it was audited without that correction")
    for label, start in starts.items():
        found.append(f"it lacks {label}, so it was audited with the study's start of {start:g}")
    if dataset.cells_outside:
        found.append(
            f"its settings lie outside the measured ones in {count(dataset.cells_outside, 'cell')}, "
            "so its margins and figures are extrapolated there"
        )
    if audit.extrapolated.any():
        found.append(
            f"{audit.extrapolated.sum():,} of {count(audit.extrapolated.size, 'audit point')} "
            "lie outside the measured region"
        )
    if audit.holes.any():
        found.append(f"holes of the data hold {count(int(audit.holes.sum()), 'audit point')}")
    for limit in audit.limits:
        unassured = int((limit.caution < 1).sum())
        if unassured:
            found.append(f'"{limit.text}" is not assured at {count(unassured, "extrapolated audit point")}')
    for cycle in dataset.cycles.values():
        if cycle.outside:
            found.append(f"the models extrapolate for {cycle.outside:.1%} of {cycle.source}")
    found += cycle_run_findings(dataset.runs)
    return [f"{dataset.name}: {finding}." for finding in found]


def _limit_blocks(evaluation: Evaluation, settings: Calibrate, units: FormulaUnits) -> list[Block]:
    """The least margins side by side, and then each dataset's own."""
    margins = [dataset.audit.least_margins for dataset in evaluation.datasets]
    rows: list[Row] = [
        ["Audit", *("passed" if d.audit.passed else "failed" for d in evaluation.datasets), ""]
    ]
    flagged = {(0, 1 + at) for at, dataset in enumerate(evaluation.datasets) if not dataset.audit.passed}
    for text in margins[0]:
        flagged |= {(len(rows), 1 + at) for at, own in enumerate(margins) if own[text] < 0}
        rows.append([text, *(own[text] for own in margins), units.of_margin(text)])
    header = ["Limit", *(dataset.name for dataset in evaluation.datasets), "Unit"]
    text = (
        f"Each figure is the smallest distance from a limit {confidence_in_words(settings)}, and is negative "
        "where the limit is violated. Each dataset's maps are interpolated between its own breakpoints."
    )
    blocks: list[Block] = [Heading("Limits"), Text(text), ReportTable(header, rows, frozenset(flagged))]
    details = [(dataset.name, _margin_blocks(dataset, units)) for dataset in evaluation.datasets]
    details = [(name, own) for name, own in details if own]
    if details:
        blocks.append(Tabs(details))
    return blocks


def _margin_blocks(dataset: DatasetAudit, units: FormulaUnits) -> list[Block]:
    audit = dataset.audit
    blocks: list[Block] = []
    if dataset.reasons:
        blocks.append(Bullets(dataset.reasons))
    if audit.limits:
        tabs = [
            (limit.text, [Figures([margin_figure(audit, limit, dataset.axes)])]) for limit in audit.limits
        ]
        blocks += [margin_table(audit, dataset.axes, units), Tabs(tabs)]
    return blocks


def _figure_blocks(evaluation: Evaluation, settings: Calibrate, units: FormulaUnits) -> list[Block]:
    """A table for the objective, and one for each mean over a cycle."""
    first, *others = evaluation.datasets
    text = "The intervals hold the true value with a probability of 90%, as far as the models can tell."
    if others:
        text += (
            " A change has its own interval: the models err alike at nearby settings, and that part cancels."
        )
    if settings.goal_is_over_cells:
        text += f" {settings.goal} is the mean over the measured operating points of {first.name}'s cells."
    header = ["Figure", "Dataset", "Predicted", "90% interval"]
    if others:
        header += [f"Change from {first.name}", "90% interval", "Change, %", "Beyond the uncertainty"]
    rows: list[Row] = []
    for figure, reference in first.figures.items():
        for dataset in evaluation.datasets:
            own = dataset.figures[figure]
            row: Row = [
                figure_header(figure, settings, units),
                dataset.name,
                number(own.value, 5),
                _interval(own, 5),
            ]
            if dataset.changes:
                change = dataset.changes[figure]
                percent = (
                    100 * change.value / abs(reference.value) if reference.value * own.value > 0 else None
                )
                is_clear = "yes" if change.excludes_zero else "no"
                row = [*row, change.value, _interval(change, 3), percent, is_clear]
            rows.append([*row, *[""] * (len(header) - len(row))])
    return [Heading("The objective and the cycle results"), Text(text), ReportTable(header, rows)]


def _interval(estimate: Estimate, digits: int) -> str:
    return f"{number(estimate.low, digits)} to {number(estimate.high, digits)}"


def _view_of_table(dataset: DatasetAudit, position: int) -> list[Block]:
    table = dataset.tables[position]
    return marked_table_blocks(table, dataset.marks[table.label])


def _view_of_change(first: DatasetAudit, other: DatasetAudit, label: str) -> list[Block]:
    return _change_blocks(other.table_changes[label], (first.name, other.name))


def _change_blocks(change: TableChange, names: tuple[str, str]) -> list[Block]:
    difference = change.difference
    changed = np.count_nonzero(difference.values)
    text = "The values are the same."
    if changed:
        largest = with_unit(float(abs(difference.values).max()), difference.quantity.unit)
        cells = count(difference.values.size, "cell")
        text = f"The values differ in {changed:,} of {cells}, by up to {largest}."
    if change.is_resampled:
        text += " The breakpoints differ, so both tables are looked up at all that either has."
    if not changed:
        return [Text(text)]
    if change.extrapolated.any():
        text += " At a shaded cell, one of the two lies outside the measured region."
    figures = change_figures(change.before, change.after, names)
    return [Text(text), Figures(figures), map_table(difference, change.extrapolated)]


def _label_table(differences: Sequence[Difference]) -> ReportTable:
    rows = [(difference.label, difference.status, difference.summary) for difference in differences]
    return ReportTable(["Label", "Status", "Difference"], rows)
