"""The report on maps that were run on the virtual engine behind their data."""

import numpy as np

from kennfeld.calibrate.calibration import Calibration
from kennfeld.calibrate.truth import TrueLoss
from kennfeld.report.page import Block, Heading, Section, Table, Text, count, number


def truth_section(loss: TrueLoss, calibration: Calibration, objective: str) -> Section:
    """The loss against the engine's own optimum, and whether the limits truly hold."""
    has_share, cells = not np.isnan(loss.percent), loss.compared.size
    percent = f"{number(loss.percent, 2)}%" if has_share else number(loss.difference, 2)
    broken = {text: ~(excess <= 0) for text, excess in loss.excess.items()}
    over = f", over {count(int(loss.compared.sum()), 'cell')} of the measured region" * bool(
        loss.compared.any()
    )
    blocks: list[Block] = [
        Text(
            f"On the noise-free virtual engine, the maps lose {percent} in {objective} against the engine's "
            f"own optimum{over}. That optimum takes each point alone, right up to the limits, with no "
            "smoothing or rounding. All of this is simulated: a real engine has no such check."
        )
    ]
    if loss.compared.any() and has_share:
        beyond = np.any([np.zeros_like(loss.compared), *broken.values()], axis=0)
        shown = np.atleast_2d(np.where(loss.compared, loss.cell_percent.round(2), np.nan))
        x, *others = calibration.breakpoints
        names = [number(y) for y in others[0]] if others else [""]
        table = Table(
            [" \\ ".join(axis.header for axis in calibration.axes[::-1]), *map(number, x)],
            [[name, *row] for name, row in zip(names, shown.tolist(), strict=True)],
            frozenset((int(row), int(column) + 1) for row, column in np.argwhere(np.atleast_2d(beyond))),
            is_grid=True,
        )
        blocks += [Heading("Loss in each cell, %"), table]
    if loss.means:
        means = [(text, calibration.means[text], value) for text, value in loss.means.items()]
        blocks.append(Table(["Mean", "Predicted", "True"], means))
    if loss.budgets:
        blocks.append(
            Table(["Budget", "True margin"], [(text, -excess) for text, excess in loss.budgets.items()])
        )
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
    cautions += [
        f'On the virtual engine, "{text}" is broken.' for text, by in loss.budgets.items() if not by <= 0
    ]
    tiles = [(percent, f"true loss in {objective}, simulated")]
    return Section("True loss", blocks, tiles=tiles, cautions=cautions)
