"""The report on `[torque_structure]`: the efficiency curve, and the inverse of the torque map."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.maps import Map
from kennfeld.ecu.inverse import Inverse
from kennfeld.models.sweeps.efficiency import Efficiency
from kennfeld.report.page import Block, Figures, Heading, ReportTable, Row, Section, Text, number, with_unit
from kennfeld.report.plots.maps import map_figures, map_table
from kennfeld.report.plots.sweeps import efficiency_figure


def torque_structure_section(
    maps: Sequence[Map],
    efficiency: Efficiency | None,
    inverse: Inverse | None,
    inverse_marks: NDArray[np.str_] | None,
) -> Section:
    """What was written, and the two tables that no other section shows."""
    blocks: list[Block] = [Text(f"torque_structure.dcm holds {', '.join(table.label for table in maps)}.")]
    if efficiency:
        blocks += _efficiency_blocks(efficiency)
    if inverse and inverse_marks is not None:
        blocks += _inverse_blocks(inverse, inverse_marks)
    return Section("Torque structure", blocks)


def _efficiency_blocks(efficiency: Efficiency) -> list[Block]:
    table = efficiency.map
    rows: list[Row] = [
        ["Efficiency", *table.values],
        ["Standard deviation between sweeps", *efficiency.spread.round(4)],
        ["Sweeps that reach it", *efficiency.sweeps],
    ]
    return [
        Heading(table.label),
        Text(
            "This is the median curve of the sweeps that pass their peak. "
            "One curve serves all operating points, so it is off by as much as they differ."
        ),
        Figures([efficiency_figure(efficiency)]),
        ReportTable([table.axes[0].header, *map(number, table.x)], rows, is_grid=True),
    ]


def _inverse_blocks(inverse: Inverse, marks: NDArray[np.str_]) -> list[Block]:
    table = inverse.map
    unit = table.axes[-1].unit
    text = f"A demand comes back through both tables within {with_unit(inverse.round_trip, unit, 2)}."
    if inverse.out_of_reach.any():
        text += (
            f" A demand that is out of reach gets the end of the range of {table.quantity.name}. Next to such"
            f" cells, the error is up to {with_unit(inverse.round_trip_at_edge, unit, 2)}."
        )
    kinds = {"Out of reach": inverse.out_of_reach, "Extrapolated": marks == "extrapolated"}
    return [
        Heading(table.label),
        Text(text),
        Figures(map_figures(table, kinds)),
        map_table(table, marks != ""),
    ]
