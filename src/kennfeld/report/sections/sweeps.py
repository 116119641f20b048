"""The report on `[sweeps]`: the features, the marked sweeps, and every sweep with its curves."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from kennfeld.core.dataset import Channel
from kennfeld.models.base.uncertainty import Estimates
from kennfeld.models.sweeps.result import DOUBTFUL, REJECTED, FittedSweeps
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
from kennfeld.report.plots.sweeps import SWEEPS_PER_FIGURE, sweeps_figure

MAX_DRAWN_SWEEPS = 600


def sweeps_section(
    fitted: FittedSweeps, formulas: Mapping[str, str], cautions: Sequence[str] = ()
) -> Section:
    """Everything about the sweeps. `formulas` holds each feature as it was written."""
    statuses = Counter(sweep.status for sweep in fitted.sweeps)
    headline = f"{count(len(fitted.sweeps), 'sweep')} of {fitted.over.name}"
    sentence = "None is marked."
    cautions = list(cautions)
    if statuses[DOUBTFUL] or statuses[REJECTED]:
        marks = f"{statuses[REJECTED]:,} as rejected and {statuses[DOUBTFUL]:,} as doubtful"
        sentence = f"The checks marked {marks}."
        cautions.append(f"Of the {headline}, the checks marked {marks}. The Sweeps section says why.")

    blocks: list[Block] = [
        Text(
            f"The data hold {headline}. {sentence} A feature that lies beyond the end of a sweep is given as "
            "a bound. sweeps.csv has a row for each sweep."
        )
    ]
    if fitted.notes:
        blocks.append(Bullets(fitted.notes))
    blocks.append(_feature_table(fitted, formulas))
    if statuses[DOUBTFUL] or statuses[REJECTED]:
        blocks += [Heading("Marked sweeps"), _marked_table(fitted)]

    drawn = _drawn_sweeps(fitted)
    blocks.append(Heading("All sweeps"))
    if len(drawn) < len(fitted.sweeps):
        blocks.append(Text(f"{len(drawn):,} of them are shown, the marked ones by preference."))
    tabs = [(response.name, _curve_blocks(fitted, response, drawn)) for response in fitted.responses]
    blocks.append(Tabs([*tabs, ("Features", [_sweep_table(fitted, drawn)])]))
    return Section(
        "Sweeps",
        blocks,
        verdict=Verdict("neutral", headline, sentence),
        tiles=[
            Tile(f"{len(fitted.sweeps) - statuses[REJECTED]:,}", f"usable sweeps of {len(fitted.sweeps):,}")
        ],
        cautions=cautions,
    )


def _feature_table(fitted: FittedSweeps, formulas: Mapping[str, str]) -> ReportTable:
    rows: list[Row] = []
    for channel, estimates in fitted.features.items():
        has_value = ~np.isnan(estimates.value)
        figures = [np.nan] * 3
        if has_value.any():
            values = estimates.value[has_value]
            figures = [values.min(), values.max(), float(np.median(estimates.standard_error[has_value]))]
        counts = [has_value.sum(), estimates.is_bounded.sum(), np.sum(~estimates.is_given)]
        rows.append([channel.header, formulas[channel.name], *map(int, counts), *figures])
    header = [
        "Feature",
        "Formula",
        "Values",
        "Bounds",
        "Neither",
        "Minimum",
        "Maximum",
        "Median standard error",
    ]
    return ReportTable(header, rows)


def _marked_table(fitted: FittedSweeps) -> ReportTable:
    marked = [sweep for sweep in fitted.sweeps if sweep.remarks][:MAX_DRAWN_SWEEPS]
    rows: list[Row] = [
        [sweep.name, str(fitted.data.rows[sweep.positions[0]]), sweep.status, "; ".join(sweep.remarks)]
        for sweep in marked
    ]
    flagged = frozenset((at, 2) for at, sweep in enumerate(marked) if sweep.status == REJECTED)
    return ReportTable(["Sweep", "First row", "Status", "Why"], rows, flagged)


def _drawn_sweeps(fitted: FittedSweeps) -> list[int]:
    marked_first = sorted(range(len(fitted.sweeps)), key=lambda at: not fitted.sweeps[at].remarks)
    return sorted(marked_first[:MAX_DRAWN_SWEEPS])


def _curve_blocks(fitted: FittedSweeps, response: Channel, drawn: Sequence[int]) -> list[Block]:
    curves = [sweep.curves[response.name] for sweep in fitted.sweeps if response.name in sweep.curves]
    [(kind, _)] = Counter(curve.describe() for curve in curves).most_common(1)
    errors = [curve.points.y - curve(curve.points.x) for curve in curves]
    used = np.concatenate([own[curve.points.used] for own, curve in zip(errors, curves, strict=True)])
    scatter = with_unit(float(np.sqrt(np.mean(used**2))), response.unit, 2)
    blocks: list[Block] = [
        Text(
            f"The curve is a {kind}. The points lie {scatter} RMS from it. "
            "Point at a sweep's name for its settings."
        )
    ]
    for start in range(0, len(drawn), SWEEPS_PER_FIGURE):
        blocks.append(Figures([sweeps_figure(fitted, response, drawn[start : start + SWEEPS_PER_FIGURE])]))
    return blocks


def _sweep_table(fitted: FittedSweeps, drawn: Sequence[int]) -> ReportTable:
    header = ["Sweep", *(channel.header for channel in (*fitted.fixed, *fitted.features)), "Status"]
    rows: list[Row] = []
    flagged = set()
    for row, at in enumerate(drawn):
        sweep = fitted.sweeps[at]
        features = [_in_words(estimates, at) for estimates in fitted.features.values()]
        rows.append([sweep.name, *sweep.settings, *features, sweep.status])
        if sweep.remarks:
            flagged.add((row, len(header) - 1))
    return ReportTable(header, rows, frozenset(flagged))


def _in_words(estimates: Estimates, at: int) -> str:
    if not np.isnan(estimates.value[at]):
        return f"{number(estimates.value[at])} ± {number(estimates.standard_error[at], 2)}"
    bounds = (("≥", estimates.lower[at]), ("≤", estimates.upper[at]))
    return ", ".join(f"{sign} {number(bound)}" for sign, bound in bounds if not np.isnan(bound)) or "–"
