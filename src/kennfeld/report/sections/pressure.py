"""The report on cylinder pressure: the figures of each file, and its p-V and heat release plots."""

import numpy as np

from kennfeld.combustion import Cycles, TopDeadCentre, TraceTable, fit_wiebe
from kennfeld.report.page import Block, Bullets, Figures, Section, Table, Tabs, Text, count, number
from kennfeld.report.plots.figure import BLUE, GREEN, GREY, ORANGE, Figure, some

_MOST_PLOTTED, _MOST_CAUTIONS, _MOST_SAMPLES = 24, 5, 1500
_LISTED = ("cycles", "fired", "imep_net", "imep_gross", "cov_imep", "peak_pressure", "peak_rise",
           "soc", "ca10", "ca50", "ca90")  # fmt: skip


def pressure_figure(cycles: Cycles) -> Figure:
    """The mean cycle: pressure by angle, p-V, log p-V, heat release, and the burn with its Wiebe fits."""
    curves, figure = cycles.curves, Figure(680, 2, 3, (0.08, 0.14))
    shown = slice(None, None, 1 + len(curves.angle_deg) // _MOST_SAMPLES)
    pressure, volume, angle = curves.pressure_bar[shown], curves.volume_cm3[shown], curves.closed_deg
    by_angle = "Crank angle [deg after TDC]"
    figure.panel(0, 0, by_angle, "Pressure [bar]").line(curves.angle_deg[shown], pressure)
    for column, scale in ((1, "linear"), (2, "log")):
        panel = figure.panel(0, column, "Volume [cm³]", "Pressure [bar]")
        panel.line(volume, pressure)
        panel.axis("x")["type"] = panel.axis("y")["type"] = scale
    if (sound := np.isfinite(curves.apparent_heat[:, 0])).any():
        rate = np.gradient(curves.apparent_heat[sound].mean(axis=0))
        figure.panel(1, 0, by_angle, "Apparent heat release [J/deg]").line(angle, rate)
    if (fired := np.isfinite(curves.burnt[:, 0])).any():
        panel, burnt = figure.panel(1, 1, by_angle, "Share burnt"), curves.burnt[fired].mean(axis=0)
        panel.line(angle, burnt, name="Share burnt")
        for stages, name, colour in ((1, "Single Wiebe", ORANGE), (2, "Double Wiebe", GREEN)):
            panel.line(angle, fit_wiebe(angle, burnt, stages).fraction(angle), colour, "dash", name=name)
        figure.legend()
    if len(cycles) > 1:
        name, rows = (
            "imep_net" if np.isfinite(cycles["imep_net"]).any() else "peak_pressure",
            some(len(cycles)),
        )
        panel = figure.panel(1, 2, "Cycle", cycles.channel(name).header)
        panel.points(
            cycles.rows[rows],
            cycles[name][rows],
            marker={"color": np.where(fired[rows], BLUE, GREY).tolist()},
        )
    return figure


def pressure_section(traces: TraceTable, tdc: TopDeadCentre | None) -> Section:
    """The means of each file, and the plots of the first ones."""
    table, notes = traces.table, traces.notes
    rows: list[list[str | float]] = [
        [c.source, *map(float, row)] for c, row in zip(traces.cycles, table.matrix(_LISTED), strict=True)
    ]
    blocks: list[Block] = [
        Text(
            "Means over the cycles of each file. "
            "Angles are degrees after firing top dead centre; soc is 1% burnt."
        ),
        Table(["File", *(table.channel(name).header for name in _LISTED)], rows),
        *([Bullets(notes)] if notes else []),
        Tabs([(cycles.source, _file_blocks(cycles)) for cycles in traces.cycles[:_MOST_PLOTTED]]),
    ]
    tiles = [(number(table["imep_net"][0], 3), "bar net IMEP"), (number(table["ca50"][0], 3), "deg CA50")]
    tiles = tiles if len(table) == 1 else []
    if len(table) > _MOST_PLOTTED:
        blocks.append(Text(f"Only the first {_MOST_PLOTTED} files are plotted."))
    if tdc:
        peak, offset = f"{tdc.peak_deg:.2f}", f"{tdc.offset_deg:.2f}"
        sentence = f"The motored pressure peaks at {peak} deg, which puts top dead centre at {offset} deg."
        blocks.insert(0, Text(f"{sentence} All angles are corrected by that."))
        tiles.append((offset, f"deg TDC offset (the motored peak is at {peak})"))
    cautions = [*notes[:_MOST_CAUTIONS]]
    cautions += (
        [f"The report has {len(notes) - len(cautions)} more notes."] if len(notes) > len(cautions) else []
    )
    headline = f"{count(int(table['cycles'].sum()), 'cycle')} analysed"
    verdict = f"{int(table['fired'].sum()):,} fired, in {count(len(table), 'file')}."
    return Section("Cylinder pressure", blocks, ("neutral", headline, verdict), tiles, cautions)


def _file_blocks(cycles: Cycles) -> list[Block]:
    blocks: list[Block] = [Figures([pressure_figure(cycles)])]
    if (fired := np.isfinite(cycles.curves.burnt[:, 0])).any():
        burnt = cycles.curves.burnt[fired].mean(axis=0)
        fits = {
            name: fit_wiebe(cycles.curves.closed_deg, burnt, n) for n, name in ((1, "Single"), (2, "Double"))
        }
        rows: list[list[str | float]] = [
            [name, share, stage.start, stage.duration, stage.exponent, fit.rmse]
            for name, fit in fits.items()
            for share, stage in zip(fit.shares, fit.stages, strict=True)
        ]
        blocks.append(
            Table(["Wiebe fit", "Share", "Start [deg]", "To 99.9% [deg]", "Exponent", "RMSE"], rows)
        )
    return blocks
