"""The report on the data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kennfeld.core.dataset import Dataset
from kennfeld.report.page import Block, Bullets, Figures, Heading, Section, Table, Text, count
from kennfeld.report.plots.data import scatter_matrix

_MOST_QUOTED = 3
_NUMBER = re.compile(r"(?![0-9]{4}-)[-+−]?[0-9?]|$")  # but not a date


@dataclass(frozen=True)
class Step:
    """A step from the files to a study's rows, and how many rows it had this effect on."""

    action: str
    effect: str
    rows: int


def channel_table(data: Dataset) -> Table:
    """Each channel's unit, range and count of missing values, as they were read."""
    rows: list[list[str | float | None]] = []
    for channel, column in data.items():
        if data.is_numeric(channel.name):
            known = column[~np.isnan(column)]
            extent = [float(known.min()), float(known.max())] if len(known) else [None, None]
            rows.append([channel.name, channel.unit, "numbers", *extent, len(column) - len(known)])
        else:
            rows.append([channel.name, channel.unit, "text", None, None, int((column == "").sum())])
    return Table(["Channel", "Unit", "Holds", "Least", "Greatest", "Missing"], rows)


def reading_notes(data: Dataset) -> list[str]:
    """What the reader left out, and why each column that mostly holds numbers is text."""
    numeric = [
        name
        for name in data.faults
        if np.mean([_NUMBER.match(c) is not None for c in data[name][:200]]) > 0.5
    ]
    return [*data.notes, *(data.faults[name] for name in numeric)]


def data_section(
    data: Dataset, inputs: Sequence[str], notes: Sequence[str], steps: Sequence[Step] = (), *, simulated: bool
) -> Section:
    """What was read, what was left out and why, and where the points lie."""
    kind = "simulated" if simulated else "data"
    blocks: list[Block] = [Text(f"{count(len(data), 'row')} ({data.source})."), channel_table(data)]
    if len(steps) > 1:
        counts: list[list[str | float | None]] = [
            [step.action, f"{step.rows:,} {step.effect}"] for step in steps
        ]
        blocks += [Heading("From the files to these rows"), Table(["Step", "Rows"], counts)]
    blocks += [Bullets(notes)] if notes else []
    if inputs:
        blocks += [Heading("Where the points lie"), Figures([scatter_matrix(data, inputs)])]
    cautions = ["The data are simulated, not measured."] if simulated else []
    cautions += notes[:_MOST_QUOTED]
    if rest := notes[_MOST_QUOTED:]:
        cautions.append(f"The Data section has {count(len(rest), 'more note')} on rows or channels.")
    return Section("Data", blocks, tiles=[(f"{len(data):,}", f"{kind} rows")], cautions=cautions)
