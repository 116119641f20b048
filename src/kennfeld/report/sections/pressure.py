"""The report on `[pressure]`: the means of each file, and its p-V and heat release plots."""

from kennfeld.combustion import Cycles, TopDeadCentre, TraceTable
from kennfeld.report.page import (
    Block,
    Bullets,
    Figures,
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
from kennfeld.report.plots.pressure import pressure_figure, wiebe_fits

MAX_PLOTTED_FILES = 24
MAX_QUOTED_NOTES = 5
_COLUMNS = (
    "cycles",
    "fired",
    "imep_net",
    "imep_gross",
    "cov_imep",
    "peak_pressure",
    "peak_rise",
    "soc",
    "ca10",
    "ca50",
    "ca90",
)


def pressure_section(traces: TraceTable, tdc: TopDeadCentre | None) -> Section:
    """The means of each file, and the plots of the first ones."""
    table = traces.table
    blocks: list[Block] = []
    tiles = []
    if len(table) == 1:
        tiles.append(Tile(number(table["imep_net"][0], 3), "bar net IMEP"))
        tiles.append(Tile(number(table["ca50"][0], 3), "deg CA50"))
    if tdc:
        peak = f"{tdc.peak_deg:.2f}"
        offset = f"{tdc.offset_deg:.2f}"
        sentence = f"The motored pressure peaks at {peak} deg, which puts top dead centre at {offset} deg."
        blocks.append(Text(f"{sentence} All angles are corrected by that."))
        tiles.append(Tile(offset, f"deg TDC offset (the motored peak is at {peak})"))

    means = zip(traces.cycles, table.matrix(_COLUMNS).tolist(), strict=True)
    rows: list[Row] = [[cycles.source, *values] for cycles, values in means]
    blocks += [
        Text(
            "Each row holds the means over the cycles of one file. Angles are in degrees after firing top "
            "dead centre, and soc is the angle at which 1% has burnt."
        ),
        ReportTable(["File", *(table.channel(name).header for name in _COLUMNS)], rows),
    ]
    if traces.notes:
        blocks.append(Bullets(traces.notes))
    blocks.append(
        Tabs([(cycles.source, _file_blocks(cycles)) for cycles in traces.cycles[:MAX_PLOTTED_FILES]])
    )
    if len(table) > MAX_PLOTTED_FILES:
        blocks.append(Text(f"Only the first {MAX_PLOTTED_FILES} files are plotted."))

    cautions = list(traces.notes[:MAX_QUOTED_NOTES])
    if len(traces.notes) > MAX_QUOTED_NOTES:
        more = count(len(traces.notes) - MAX_QUOTED_NOTES, "more note")
        cautions.append(f"The report has {more}.")
    fired = int(table["fired"].sum())
    verdict = Verdict(
        tone="neutral",
        headline=f"{count(int(table['cycles'].sum()), 'cycle')} analysed",
        sentence=f"They come from {count(len(table), 'file')}, and {fired:,} of them fired.",
    )
    return Section("Cylinder pressure", blocks, verdict=verdict, tiles=tiles, cautions=cautions)


def _file_blocks(cycles: Cycles) -> list[Block]:
    blocks: list[Block] = [Figures([pressure_figure(cycles)])]
    rows: list[Row] = [
        [name, share, stage.start, stage.duration, stage.exponent, fit.rmse]
        for name, fit in wiebe_fits(cycles).items()
        for share, stage in zip(fit.shares, fit.stages, strict=True)
    ]
    if rows:
        blocks.append(
            ReportTable(["Wiebe fit", "Share", "Start [deg]", "To 99.9% [deg]", "Exponent", "RMSE"], rows)
        )
    return blocks
