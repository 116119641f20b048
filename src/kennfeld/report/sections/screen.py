"""The report on screening: main effects, Sobol indices and drift."""

from collections.abc import Sequence

import numpy as np

from kennfeld.core.errors import listing
from kennfeld.design import Drift, Screening, Sensitivity, SobolIndices
from kennfeld.report.page import Block, Bullets, Figures, Section, Table, Tabs, Text, count, number
from kennfeld.report.plots.figure import BLUE, GREY, ORANGE, RED, Figure, label

SIGNIFICANT = 0.05
DRIFTING = 0.01  # stricter, since every response is tested and a false alarm casts doubt on the whole test

_PANELS_A_ROW = 6
_MUCH_OUTSIDE = 0.5


def anova_table(screening: Screening) -> Table:
    """The analysis of variance, with significant factors shaded."""
    error, total = screening.error, screening.total
    rows: list[list[str | float | None]] = [
        [
            name + (" (pooled)" if effect.f_value is None else ""),
            *(effect.sum_of_squares, effect.degrees_of_freedom, effect.mean_square),
            *(effect.f_value, effect.p_value),
        ]
        for name, effect in screening.effects.items()
    ]
    parts = {"empty columns": error.empty_columns, "repeats": error.repeats, "pooled factors": error.pooled}
    sources = ", ".join(name for name, part in parts.items() if part.degrees_of_freedom)
    rows.append(
        [f"Error: {sources}", error.sum_of_squares, error.degrees_of_freedom, error.mean_square, None, None]
    )
    rows.append(["Total", total.sum_of_squares, total.degrees_of_freedom, None, None, None])
    flagged = frozenset((list(screening.effects).index(name), 5) for name in _significant(screening))
    return Table(["Source", "Sum of squares", "Degrees of freedom", "Mean square", "F", "p"], rows, flagged)


def range_table(screening: Screening) -> Table:
    """Level sums and ranges, with the strongest factor first."""
    most = max(len(effect.levels) for effect in screening.effects.values()) if screening.orthogonal else 0
    rows: list[list[str | float | None]] = []
    for name in screening.ranking:
        effect = screening.effects[name]
        sums = [*(number(value, 6) for value in effect.sums), *[""] * most][:most]
        rows.append([name, effect.mean_range, effect.sum_range, *sums])
    header = [
        "Factor",
        "Range of the means",
        "Range of the sums",
        *(f"Sum, level {k + 1}" for k in range(most)),
    ]
    return Table(header, rows)


def main_effect_figure(screening: Screening) -> Figure:
    """The response's mean at each level of each factor, with its 95% interval, on one scale."""
    effects = list(screening.effects.values())
    rows = -(-len(effects) // _PANELS_A_ROW)
    columns = -(-len(effects) // rows)
    figure = Figure(60 + 260 * rows, rows, columns, (0.02, 0.25 / rows))
    ends = np.concatenate([np.r_[e.means - e.margins, e.means + e.margins] for e in effects])
    extent = [ends.min() - 0.05 * np.ptp(ends), ends.max() + 0.05 * np.ptp(ends)]
    for at, effect in enumerate(effects):
        row, column = divmod(at, columns)
        title = "" if column else label(f"Mean {screening.response.header}", 30)
        panel = figure.panel(row, column, label(effect.factor.header, 24), title)
        panel.axis("y").update(range=extent, showticklabels=not column)
        bars = {"type": "data", "array": effect.margins, "color": GREY, "thickness": 1}
        panel.line(effect.levels, effect.means, mode="lines+markers", error_y=bars)
    return figure


def screening_section(screenings: Sequence[Screening]) -> Section:
    """Which factors matter, for each response."""

    def blocks(screening: Screening) -> list[Block]:
        notes = [Bullets([note[0].upper() + note[1:] + "." for note in screening.notes])]
        shown = [Figures([main_effect_figure(screening)]), anova_table(screening), range_table(screening)]
        return [*shown, *(notes if screening.notes else [])]  # type: ignore[list-item]

    guide = Text(
        f"Bars are 95% intervals. A shaded p is below {SIGNIFICANT}: the factor's effect stands out from the "
        "error. A larger p does not show that there is no effect. Levels are numbered in rising order."
    )
    sentence = " ".join(f"{s.response.name}: {listing(_significant(s)) or 'none'}." for s in screenings)
    return Section(
        "Screening",
        [guide, Tabs([(s.response.name, blocks(s)) for s in screenings])],
        ("neutral", f"Factors that matter, at p < {SIGNIFICANT}", sentence),
        cautions=[
            f'The screening of "{s.response.name}" has no error to test against; compare the ranges, not p.'
            for s in screenings
            if not s.error.sum_of_squares
        ],
    )


def sobol_figure(sensitivity: Sensitivity) -> Figure:
    """First-order and total indices as bars."""
    figure = Figure(320)
    panel, names = figure.panel(y="Share of the variance"), list(sensitivity.total)
    panel.axis("x")["type"] = "category"
    for title, indices, margins, colour in (
        ("Alone", sensitivity.first_order, sensitivity.first_order_margin, BLUE),
        ("With its interactions", sensitivity.total, sensitivity.total_margin, ORANGE),
    ):
        bars = {"type": "data", "array": list(margins.values()), "color": GREY, "thickness": 1}
        x, y = [label(name, 20) for name in names], list(indices.values())
        panel.add("bar", x=x, y=y, name=title, marker={"color": colour}, error_y=bars)
    figure.legend()
    return figure


def sobol_section(indices: SobolIndices) -> Section:
    """How much of each modelled response's variance each input causes."""
    box = ", ".join(f"{name} {number(low)} to {number(high)}" for name, (low, high) in indices.ranges.items())
    outside = f"{indices.outside_share:.0%} of the box lies outside the measured region"

    def blocks(one: Sensitivity) -> list[Block]:
        columns = (one.first_order, one.first_order_margin, one.total, one.total_margin)
        names = sorted(one.total, key=lambda name: -one.total[name])
        rows = [[name, *(round(column[name], 3) for column in columns)] for name in names]
        return [Figures([sobol_figure(one)]), Table(["Input", "First order", "±", "Total", "±"], rows)]  # type: ignore[arg-type]

    guide = Text(
        f"Sobol indices of the models, for inputs spread evenly and independently over this box: {box}. "
        f"{outside}. The 95% margins cover sampling only, not the models' error."
    )
    caution = f"The Sobol indices rest largely on extrapolation: {outside}; narrow their ranges."
    return Section(
        "Sensitivity",
        [guide, Tabs([(name, blocks(one)) for name, one in indices.outputs.items()])],
        cautions=[caution] if indices.outside_share > _MUCH_OUTSIDE else [],
    )


def drift_figure(drift: Drift) -> Figure:
    """The reference runs and the line through them."""
    figure = Figure(300)
    panel = figure.panel(x=label(drift.order.header), y=label(drift.response.header))
    panel.line(drift.positions, drift.trend, RED if drift.p_value < DRIFTING else GREY, "dash")
    panel.points(drift.positions, drift.values, size=8)
    return figure


def drift_section(drifts: Sequence[Drift], notes: Sequence[str] = ()) -> Section:
    """Whether the reference point changed as the test went on. `notes` name what could not be tested."""
    rows = [[d.response.header, len(d.values), d.change, d.noise, d.p_value] for d in drifts]
    drifting = [at for at, d in enumerate(drifts) if d.p_value < DRIFTING]
    header = ["Response", "Reference runs", "Change, first to last", "Scatter about the line", "p"]
    notes = [*notes, *(f"{d.response.name}: {note}." for d in drifts for note in d.notes)]
    blocks: list[Block] = [
        Text(
            f"A line through the reference runs. A shaded p is below {DRIFTING}. The data are not corrected."
        ),
        Table(header, rows, frozenset((at, 4) for at in drifting)),  # type: ignore[arg-type]
        *([Bullets(notes)] if notes else []),
        Tabs([(d.response.name, [Figures([drift_figure(d)])]) for d in drifts]),
    ]
    cautions = [
        f'"{d.response.name}" drifted by {f"{number(d.change, 3)} {d.response.unit}".rstrip()} '
        f"over {count(len(d.values), 'reference run')} (p = {number(d.p_value, 2)})."
        for d in (drifts[at] for at in drifting)
    ]
    return Section("Drift", blocks, cautions=cautions)


def _significant(screening: Screening) -> list[str]:
    """The strongest first."""
    return [name for name in screening.ranking if screening.p_value.get(name, 1) < SIGNIFICANT]
