"""The report on `[screen]`: main effects, Sobol indices and drift."""

from collections.abc import Sequence

from kennfeld.core.errors import listing
from kennfeld.design import Drift, OutputSensitivity, Screening, SobolIndices
from kennfeld.report.page import (
    Block,
    Bullets,
    Figures,
    ReportTable,
    Row,
    Section,
    Tabs,
    Text,
    Verdict,
    count,
    number,
    with_unit,
)
from kennfeld.report.plots.screening import DRIFT_SIGNIFICANCE, drift_figure, main_effect_figure, sobol_figure

SIGNIFICANCE = 0.05
MAX_OUTSIDE_SHARE = 0.5  # of the box of the Sobol indices


def screening_section(screenings: Sequence[Screening]) -> Section:
    """Which factors matter, for each response."""
    guide = (
        f"Bars are 95% intervals. A shaded p is below {SIGNIFICANCE}: the factor's effect is significant. "
        "A larger p does not show that there is no effect. Levels are numbered in rising order."
    )
    tabs = []
    findings = []
    cautions = []
    for screening in screenings:
        name = screening.response.name
        tabs.append((name, _screening_blocks(screening)))
        findings.append(f"{name}: {listing(_significant(screening)) or 'none'}.")
        if not screening.error.sum_of_squares:
            cautions.append(
                f'The screening of "{name}" has no error to test against; compare the ranges, not p.'
            )
    verdict = Verdict("neutral", f"Factors that matter, at p < {SIGNIFICANCE}", " ".join(findings))
    return Section("Screening", [Text(guide), Tabs(tabs)], verdict=verdict, cautions=cautions)


def _screening_blocks(screening: Screening) -> list[Block]:
    blocks: list[Block] = [
        Figures([main_effect_figure(screening)]),
        _anova_table(screening),
        _range_table(screening),
    ]
    if screening.notes:
        blocks.append(Bullets([f"{note[0].upper()}{note[1:]}." for note in screening.notes]))
    return blocks


def _significant(screening: Screening) -> list[str]:
    """The significant factors, the strongest first."""
    return [name for name in screening.ranking if screening.p_value.get(name, 1) < SIGNIFICANCE]


def _anova_table(screening: Screening) -> ReportTable:
    """The analysis of variance, with significant factors shaded."""
    header = ["Source", "Sum of squares", "Degrees of freedom", "Mean square", "F", "p"]
    rows: list[Row] = []
    for name, effect in screening.effects.items():
        source = f"{name} (pooled)" if effect.f_value is None else name
        variation = [effect.sum_of_squares, effect.degrees_of_freedom, effect.mean_square]
        rows.append([source, *variation, effect.f_value, effect.p_value])
    error = screening.error
    parts = {"empty columns": error.empty_columns, "repeats": error.repeats, "pooled factors": error.pooled}
    sources = ", ".join(name for name, part in parts.items() if part.degrees_of_freedom)
    variation = [error.sum_of_squares, error.degrees_of_freedom, error.mean_square]
    rows.append([f"Error: {sources}", *variation, None, None])
    total = screening.total
    rows.append(["Total", total.sum_of_squares, total.degrees_of_freedom, None, None, None])
    factors = list(screening.effects)
    flagged = frozenset((factors.index(name), header.index("p")) for name in _significant(screening))
    return ReportTable(header, rows, flagged)


def _range_table(screening: Screening) -> ReportTable:
    """The ranges, with the strongest factor first. Only an orthogonal plan's level sums are comparable."""
    levels = 0
    if screening.orthogonal:
        levels = max(len(effect.levels) for effect in screening.effects.values())
    header = ["Factor", "Range of the means", "Range of the sums"]
    header += [f"Sum, level {level}" for level in range(1, levels + 1)]
    rows: list[Row] = []
    for name in screening.ranking:
        effect = screening.effects[name]
        sums = [number(value, 6) for value in effect.sums[:levels]]
        blanks = [""] * (levels - len(sums))
        rows.append([name, effect.mean_range, effect.sum_range, *sums, *blanks])
    return ReportTable(header, rows)


def sobol_section(indices: SobolIndices) -> Section:
    """How much of each modelled response's variance each input causes."""
    box = ", ".join(f"{name} {number(low)} to {number(high)}" for name, (low, high) in indices.ranges.items())
    outside = f"{indices.outside_share:.0%} of the box lies outside the measured region"
    guide = (
        "These are the Sobol indices of the models, for inputs that are spread uniformly and independently "
        f"over this box: {box}. {outside}. The 95% margins cover sampling only, not the models' error."
    )
    cautions = []
    if indices.outside_share > MAX_OUTSIDE_SHARE:
        cautions.append(f"The Sobol indices rest largely on extrapolation: {outside}; narrow their ranges.")
    tabs = [(output, _sobol_blocks(output, sensitivity)) for output, sensitivity in indices.outputs.items()]
    return Section("Sensitivity", [Text(guide), Tabs(tabs)], cautions=cautions)


def _sobol_blocks(output: str, sensitivity: OutputSensitivity) -> list[Block]:
    columns = [
        sensitivity.first_order,
        sensitivity.first_order_margin,
        sensitivity.total,
        sensitivity.total_margin,
    ]
    inputs = sorted(sensitivity.total, key=lambda name: -sensitivity.total[name])
    rows: list[Row] = [[name, *(round(column[name], 3) for column in columns)] for name in inputs]
    table = ReportTable(["Input", "First order", "±", "Total", "±"], rows)
    return [Figures([sobol_figure({output: sensitivity})]), table]


def drift_section(drifts: Sequence[Drift], notes: Sequence[str] = ()) -> Section:
    """Whether the reference point changed as the test went on. `notes` name what could not be tested."""
    header = ["Response", "Reference runs", "Change, first to last", "Scatter about the line", "p"]
    rows: list[Row] = []
    flagged = set()
    cautions = []
    notes = list(notes)
    for at, drift in enumerate(drifts):
        response = drift.response
        rows.append([response.header, len(drift.values), drift.change, drift.noise, drift.p_value])
        notes += [f"{response.name}: {note}." for note in drift.notes]
        if drift.p_value < DRIFT_SIGNIFICANCE:
            flagged.add((at, header.index("p")))
            cautions.append(
                f'"{response.name}" drifted by {with_unit(drift.change, response.unit, 3)} '
                f"over {count(len(drift.values), 'reference run')} (p = {number(drift.p_value, 2)})."
            )
    guide = (
        f"A line is fitted through the reference runs. A shaded p is below {DRIFT_SIGNIFICANCE}, which shows "
        "a drift. The data are not corrected for it."
    )
    blocks: list[Block] = [Text(guide), ReportTable(header, rows, frozenset(flagged))]
    if notes:
        blocks.append(Bullets(notes))
    blocks.append(Tabs([(drift.response.name, [Figures([drift_figure(drift)])]) for drift in drifts]))
    return Section("Drift", blocks, cautions=cautions)
