"""The plots beside the editor's table. They are the report's, so they run in the table's directions."""

from dataclasses import replace

import numpy as np

from kennfeld.core.maps import Map
from kennfeld.report.figure import Figure
from kennfeld.report.plots.maps import change_figures, map_figures
from kennfeld.workbench.maps.tables import ShownTable

HEIGHT = 340
# With room for a legend, so that the plot stays where it is when a mark appears.
_MARGIN = {"l": 50, "r": 15, "t": 34, "b": 45}


def table_figures(table: ShownTable, *, as_change: bool) -> list[Figure]:
    """A heat map and a surface, or a line. `as_change` gives the base, the table and their difference."""
    if not table.axes:
        return []
    shape = [len(axis) for axis in reversed(table.breakpoints)]
    y = table.breakpoints[1] if len(shape) > 1 else None
    values = table.values.reshape(shape)
    drawn = Map(table.label, table.breakpoints[0], y, values, quantity=table.quantity, axes=table.axes)
    if as_change and table.base is not None:
        figures = change_figures(replace(drawn, values=table.base.reshape(shape)), drawn)
    else:
        is_broken = np.zeros(table.values.size, dtype=bool)
        for cells in table.broken.values():
            is_broken |= cells
        marks = {"Breaks a limit": is_broken}
        if table.marks is not None:
            marks["Not backed by measurements"] = table.marks != ""
        figures = map_figures(drawn, marks)
    for figure in figures:
        figure.height = HEIGHT
        figure.layout.setdefault("margin", _MARGIN)
        figure.layout["uirevision"] = table.label  # an edit keeps the zoom and the camera
    return figures
