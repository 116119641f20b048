"""The data and the maps, as the page's tables take them."""

from pathlib import Path
from typing import Any

import numpy as np

from kennfeld.calibrate.maps.result import Calibration
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.timebase import is_time_name
from kennfeld.report.page import Block, Figures, Heading, fragment
from kennfeld.report.plots.data import scatter_matrix, trace_figure
from kennfeld.report.plots.maps import change_figures, map_figures
from kennfeld.report.sections.calibrate import cautions, cycle_blocks, gain_blocks, margin_table
from kennfeld.report.sections.data import channel_table
from kennfeld.study.schema import Study

PAGE_ROWS = 50


def data_page(data: Dataset, study: Study, first: int, plotted: list[str]) -> dict[str, Any]:
    """The channels, some rows from the position `first` on, and plots of the channels `plotted`."""
    page = data.select(np.arange(max(first, 0), min(first + PAGE_ROWS, len(data))))
    numeric = [name for name in data if data.is_numeric(name)]
    used = [*study.model.inputs, *study.model.outputs] if study.model else numeric
    shown = [data.channel(n).name for n in plotted or used[:5] if n in data and data.is_numeric(n)]
    blocks: list[Block] = [Figures([scatter_matrix(data, shown)])] if shown else []
    if shown and (traces := trace_figure(data, shown)):
        blocks += [Heading("Over time"), Figures([traces])]
    return {
        "source": data.source,
        "count": len(data),
        "channels": channel_table(data).rows,
        "rows": list(zip(page.rows.tolist(), *(column.tolist() for _, column in page.items()), strict=True)),
        "plotted": shown,
        "is_log": any(map(is_time_name, data)),
        "html": fragment(blocks),
    }


def row_values(data: Dataset, row: int) -> list[tuple[str, Any]]:
    """Each channel's value in the row of this number."""
    if row not in data.rows:
        raise InputError(f"row {row} is not among the data; it may be excluded already")
    return [(channel.header, column[data.rows == row][0]) for channel, column in data.items()]


def exclusion(data: Dataset, study: Study, row: int, reason: str) -> dict[str, Any]:
    """The entry of `exclude` for a row of the study's data."""
    if study.data is None or study.data.steady:
        cause = (
            "a steady point is no row of the file" if study.data else "these rows come from no [data] file"
        )
        raise InputError(f"{cause}, so it cannot be excluded here")
    row_values(data, row)
    entry: dict[str, Any] = {"rows": [row], "reason": reason or None}
    if data.files:
        origin = data.origin(row)
        entry |= {"rows": [origin.row], "file": Path(origin.file).name}
    return entry


def maps_page(calibration: Calibration, settings: Calibrate) -> dict[str, Any]:
    """Each map with its marks and figures, and how the audit stands."""
    maps = []
    for at, (name, table) in enumerate(zip(settings.maps, calibration.tables, strict=True)):
        marks, before = calibration.marks_of(table), calibration.base and calibration.base.tables[at]
        figures = map_figures(
            table, {"Extrapolated": marks == "extrapolated", "Hole in the data": marks == "hole"}
        )
        maps.append({
            "name": name, "label": table.label, "quantity": table.quantity.header,
            "axes": [axis.header for axis in table.axes], "x": table.x, "y": table.y,
            "values": np.atleast_2d(table.values), "marks": np.atleast_2d(marks),
            "base": before and np.atleast_2d(before.values),
            "html": fragment([Figures(figures), Figures(change_figures(before, table) if before else [])]),
        })  # fmt: skip
    blocks = [*gain_blocks(calibration, settings), *cycle_blocks(calibration, with_figures=False)]
    blocks += (
        [Heading("Margins"), margin_table(calibration.audit, calibration.axes)]
        if calibration.audit.limits
        else []
    )
    return {
        "maps": maps,
        "passed": calibration.audit.passed,
        "violations": calibration.failure.split("\n")[1:-1],
        "cautions": cautions(calibration),
        "goal": settings.goal,
        "objective": calibration.objective,
        "html": fragment(blocks),
    }
