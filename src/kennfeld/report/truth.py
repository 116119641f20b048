"""The report on maps that were run on the virtual engine behind their data."""

import numpy as np

from kennfeld.calibrate.optimiser import Calibration
from kennfeld.calibrate.truth import TrueLoss
from kennfeld.report.page import Block, Heading, Section, Table, Text, count, number


def truth_section(loss: TrueLoss, calibration: Calibration, objective: str) -> Section:
    """The loss against the engine's own optimum, and whether the limits truly hold."""
    table, percent, cells = calibration.tables[0], f"{number(loss.percent, 2)}%", loss.compared.size
    broken = {text: ~(excess <= 0) for text, excess in loss.excess.items()}
    beyond = np.any([np.zeros_like(loss.compared), *broken.values()], axis=0)
    shown = np.atleast_2d(np.where(loss.compared, loss.cell_percent.round(2), np.nan))
    names = [""] if table.y is None else [number(y) for y in table.y]
    blocks: list[Block] = [
        Text(
            f"On the noise-free virtual engine, the maps lose {percent} in {objective} against the engine's "
            f"own optimum, over {count(int(loss.compared.sum()), 'cell')} of the measured region. That "
            "optimum takes each cell alone, right up to the limits, with no smoothing or rounding. "
            "All of this is simulated: a real engine has no such check."
        ),
        Heading("Loss in each cell, %"),
        Table(
            [" \\ ".join(axis.header for axis in table.axes[::-1]), *(number(x) for x in table.x)],
            [[name, *row] for name, row in zip(names, shown.tolist(), strict=True)],
            frozenset((int(row), int(column) + 1) for row, column in np.argwhere(np.atleast_2d(beyond))),
            is_grid=True,
        ),
    ]
    if broken:
        rows = [
            [text, f"{cells - where.sum()} of {cells}", float(np.nanmax(loss.excess[text][where], initial=0))]
            for text, where in broken.items()
        ]
        blocks += [
            Text(
                "A shaded cell is beyond a limit, or the engine does not run there. Extrapolated "
                "cells count too."
            ),
            Table(["Limit", "Cells where it truly holds", "Largest excess"], rows),  # type: ignore[arg-type]
        ]
    cautions = [
        f'On the virtual engine, "{text}" is broken in {where.sum()} of {count(cells, "cell")}.'
        for text, where in broken.items()
        if where.any()
    ]
    tiles = [(percent, f"true loss in {objective}, simulated")]
    return Section("True loss", blocks, tiles=tiles, cautions=cautions)
