"""The data and the maps, as the page's tables take them."""

from pathlib import Path
from typing import Any

import numpy as np

from kennfeld.calibrate.maps.result import Calibration
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.timebase import is_time_name
from kennfeld.formats.registry import DATASET_READERS, MAP_WRITERS
from kennfeld.report.page import Block, Figures, Heading, fragment
from kennfeld.report.plots.data import scatter_matrix, trace_figure
from kennfeld.report.plots.maps import change_figures, map_figures
from kennfeld.report.sections.calibrate import cautions, cycle_blocks, gain_blocks, margin_table
from kennfeld.report.sections.data import channel_table
from kennfeld.study.schema import Study

PAGE_ROWS = 50
MAX_DEFAULT_PLOTS = 5


def data_page(data: Dataset, study: Study, first: int, plotted: list[str]) -> dict[str, Any]:
    """The channels, some rows from the position `first` on, and plots of the channels `plotted`."""
    page = data.select(np.arange(max(first, 0), min(first + PAGE_ROWS, len(data))))
    shown = _plotted_channels(data, study, plotted)
    blocks: list[Block] = []
    if shown:
        blocks.append(Figures([scatter_matrix(data, shown)]))
        traces = trace_figure(data, shown)
        if traces:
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


def _plotted_channels(data: Dataset, study: Study, chosen: list[str]) -> list[str]:
    """The numeric ones among those chosen. Default: the first of the model's channels, or of all."""
    if chosen:
        names = chosen
    elif study.model:
        names = [*study.model.inputs, *study.model.outputs][:MAX_DEFAULT_PLOTS]
    else:
        names = [name for name in data if data.is_numeric(name)][:MAX_DEFAULT_PLOTS]
    return [data.channel(name).name for name in names if name in data and data.is_numeric(name)]


def _require_row(data: Dataset, row: int) -> None:
    if row not in data.rows:
        raise InputError(f"row {row} is not among the data", remedy="it may be excluded already")


def row_values(data: Dataset, row: int) -> list[tuple[str, Any]]:
    """Each channel's value in the row of this number."""
    _require_row(data, row)
    return [(channel.header, column[data.rows == row][0]) for channel, column in data.items()]


def exclusion(data: Dataset, study: Study, row: int, reason: str) -> dict[str, Any]:
    """The entry of `exclude` for a row of the study's data."""
    if study.data is None:
        raise InputError("these rows come from no [data] file, so they cannot be excluded here")
    if study.data.steady:
        raise InputError("a steady point is no row of the file, so it cannot be excluded here")
    _require_row(data, row)
    entry: dict[str, Any] = {"rows": [row], "reason": reason or None}
    if data.files:
        origin = data.origin(row)
        entry |= {"rows": [origin.row], "file": Path(origin.file).name}
    return entry


def maps_page(calibration: Calibration, settings: Calibrate) -> dict[str, Any]:
    """Each map with its marks and figures, and how the audit stands."""
    keys = [*(("maps", name) for name in settings.maps), *(("tables", label) for label in settings.tables)]
    maps = [
        _map_entry(calibration, at, name) | {"section": section} for at, (section, name) in enumerate(keys)
    ]
    blocks = [*gain_blocks(calibration, settings), *cycle_blocks(calibration, with_figures=False)]
    if calibration.audit.limits:
        blocks += [Heading("Margins"), margin_table(calibration.audit, calibration.axes)]
    return {
        "maps": maps,
        "passed": calibration.audit.passed,
        "files": [f"maps{ending}" for ending in MAP_WRITERS if ending in DATASET_READERS],
        "violations": calibration.reasons,
        "cautions": cautions(calibration),
        "goal": settings.goal,
        "objective": calibration.objective,
        "html": fragment(blocks),
    }


def _map_entry(calibration: Calibration, position: int, name: str) -> dict[str, Any]:
    table = calibration.tables[position]
    marks = calibration.marks_of(table)
    shaded = {"Extrapolated": marks == "extrapolated", "Hole in the data": marks == "hole"}
    base_values = None
    changes = Figures([])
    if calibration.base:
        base = calibration.base.tables[position]
        base_values = np.atleast_2d(base.values)
        changes = Figures(change_figures(base, table))
    return {
        "name": name,
        "label": table.label,
        "quantity": table.quantity.header,
        "axes": [axis.header for axis in table.axes],
        "x": table.x,
        "y": table.y,
        "values": np.atleast_2d(table.values),
        "marks": np.atleast_2d(marks),
        "base": base_values,
        "html": fragment([Figures(map_figures(table, shaded)), changes]),
    }
