"""The report on `[data]`: what was read, what was left out, and where the points lie."""

import re
from collections.abc import Sequence

import numpy as np

from kennfeld.core.dataset import Dataset
from kennfeld.formats.source import PreparationStep
from kennfeld.report.page import (
    Block,
    Bullets,
    Figures,
    Heading,
    ReportTable,
    Row,
    Section,
    Text,
    Tile,
    count,
)
from kennfeld.report.plots.data import scatter_matrix

MAX_QUOTED_NOTES = 3
_NUMBER = re.compile(r"(?![0-9]{4}-)[-+−]?[0-9?]|$")  # the start of a number but not of a date; or nothing


def data_section(
    data: Dataset,
    inputs: Sequence[str],
    notes: Sequence[str],
    steps: Sequence[PreparationStep] = (),
    *,
    simulated: bool,
) -> Section:
    """What was read, what was left out and why, and where the points lie."""
    blocks: list[Block] = [
        Text(f"The study uses {count(len(data), 'row')} ({data.source})."),
        channel_table(data),
    ]
    if len(steps) > 1:
        rows = [[step.action, f"{step.rows:,} {step.effect}"] for step in steps]
        blocks += [Heading("From the files to these rows"), ReportTable(["Step", "Rows"], rows)]
    if notes:
        blocks.append(Bullets(notes))
    if inputs:
        blocks += [Heading("Where the points lie"), Figures([scatter_matrix(data, inputs)])]

    cautions = []
    if simulated:
        cautions.append("The data are simulated, not measured.")
    cautions += notes[:MAX_QUOTED_NOTES]
    unquoted = len(notes) - MAX_QUOTED_NOTES
    if unquoted > 0:
        cautions.append(f"The Data section has {count(unquoted, 'more note')} on rows or channels.")
    tile = Tile(f"{len(data):,}", "simulated rows" if simulated else "data rows")
    return Section("Data", blocks, tiles=[tile], cautions=cautions)


def channel_table(data: Dataset) -> ReportTable:
    """Each channel's unit, range and count of missing values, as they were read."""
    rows: list[Row] = []
    for channel, column in data.items():
        if data.is_numeric(channel.name):
            known = column[~np.isnan(column)]
            extent = [float(known.min()), float(known.max())] if len(known) else [None, None]
            rows.append([channel.name, channel.unit, "numbers", *extent, len(column) - len(known)])
        else:
            rows.append([channel.name, channel.unit, "text", None, None, int((column == "").sum())])
    return ReportTable(["Channel", "Unit", "Type", "Minimum", "Maximum", "Missing"], rows)


def reading_notes(data: Dataset) -> list[str]:
    """What the reader left out, and why each column that mostly holds numbers is text."""
    notes = list(data.notes)
    for name, fault in data.faults.items():
        looks_numeric = [_NUMBER.match(cell) is not None for cell in data[name][:200]]
        if np.mean(looks_numeric) > 0.5:
            notes.append(fault)
    return notes
