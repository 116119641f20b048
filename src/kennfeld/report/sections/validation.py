"""The report on `[validation]`: how many unseen rows meet the tolerances, and the learning curve."""

from collections.abc import Mapping

from kennfeld.models.validation import Validation
from kennfeld.models.validation.acceptance import FRACTIONS, Acceptance, LearningCurve
from kennfeld.report.page import Block, Figures, ReportTable, Row, Section, Tabs, Text, Tile, count
from kennfeld.report.plots.validation import histogram_figure, learning_figure, miss_figure, sweep_figure


def acceptance_section(validation: Validation, found: Mapping[str, Acceptance], required: float) -> Section:
    """The shares within five thresholds, and for each response its errors."""
    header = [
        "Response",
        "Tolerance",
        *(f"Within {part:g} of it, %" for part in FRACTIONS[:-1]),
        "Within it, %",
    ]
    rows: list[Row] = []
    flagged = set()
    tabs = []
    tiles = []
    cautions = []
    for at, (name, acceptance) in enumerate(found.items()):
        unit = "%" if acceptance.tolerance.is_relative else validation[name].channel.unit
        tolerance = f"{acceptance.tolerance.size:g} {unit}".rstrip(" -")
        share = f"{acceptance.share:.1%}"
        rows.append([name, tolerance, *(100 * within for within in acceptance.shares)])
        tabs.append((name, _error_blocks(validation, name, acceptance, tolerance)))
        tiles.append(
            Tile(share, f"of {len(validation[name].rows):,} unseen {name} values within {tolerance}")
        )
        if acceptance.share < required:
            flagged.add((at, len(header) - 1))
            cautions.append(
                f'"{name}" is not accepted: {share} of the unseen rows are within {tolerance}, '
                f"and {100 * required:g}% are required."
            )
    guide = (
        f"Only rows that the fit never saw count: {validation.method}. Each sweep runs through measured rows "
        "and on beyond the measured range, which is shaded."
    )
    blocks: list[Block] = [Text(guide), ReportTable(header, rows, frozenset(flagged)), Tabs(tabs)]
    return Section("Acceptance", blocks, tiles=tiles, cautions=cautions)


def _error_blocks(validation: Validation, name: str, acceptance: Acceptance, text: str) -> list[Block]:
    tolerance = acceptance.tolerance
    errors = tolerance.errors(validation[name].measured, validation[name].predicted)
    figures = [histogram_figure(errors, tolerance.size, text), sweep_figure(validation, name)]
    if len(validation.model.inputs) > 1:
        figures.append(miss_figure(validation, name, abs(errors) > tolerance.size))
    return [Figures([figure]) for figure in figures]


def learning_section(curve: LearningCurve, required: float) -> Section:
    """The error against the number of rows, and how many were needed."""
    rows: list[Row] = []
    for name in curve.rmse:
        aim = "within 10% of the last RMSE"
        if name in curve.accepted:
            aim = f"{100 * required:g}% within the tolerance"
        rows.append([name, aim, curve.needed(name, required) or f"more than {curve.rows[-1]:,}"])
    guide = (
        f"Each fit repeats the whole recipe, and is scored on the same {count(curve.unseen, 'unseen row')}. "
        "A percentage is their share within the tolerance."
    )
    table = ReportTable(["Response", "Aim", "Rows needed"], rows)
    return Section("Learning curve", [Text(guide), table, Figures([learning_figure(curve)])])
