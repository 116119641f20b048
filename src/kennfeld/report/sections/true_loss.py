"""The report on how the maps do on the noise-free virtual engine."""

import numpy as np

from kennfeld.calibrate.maps.result import Calibration
from kennfeld.calibrate.verify.true_loss import TrueLoss
from kennfeld.core.arrays import Flags
from kennfeld.core.maps import grid_points
from kennfeld.report.page import Block, Heading, ReportTable, Row, Section, Text, Tile, count, number
from kennfeld.report.plots.maps import corner_label, flagged_cells


def truth_section(loss: TrueLoss, calibration: Calibration, objective: str) -> Section:
    """The loss against the virtual engine's own optimum, and whether the limits are truly met."""
    has_percent = not np.isnan(loss.percent)
    amount = f"{number(loss.percent, 2)}%" if has_percent else number(loss.difference, 2)
    cells = loss.compared.size
    # The excess is NaN where the engine does not run, and that is a violation too.
    violated = {text: ~(excess <= 0) for text, excess in loss.excess.items()}
    over = ""
    if loss.compared.any():
        over = f", over {count(int(loss.compared.sum()), 'cell')} of the measured region"
    introduction = (
        f"On the noise-free virtual engine, the maps lose {amount} in {objective} against the engine's "
        f"own optimum{over}. That optimum takes each point alone, right up to the limits, with no "
        "smoothing or rounding. All of this is simulated: a real engine has no such check."
    )
    blocks: list[Block] = [Text(introduction)]
    if loss.compared.any() and has_percent:
        any_violated = np.any([np.zeros_like(loss.compared), *violated.values()], axis=0)
        blocks += [Heading("Loss in each cell, %"), _loss_table(loss, calibration, any_violated)]
        if any_violated.any():
            blocks.append(Text("A shaded cell is beyond a limit, or the engine does not run there."))
    if loss.means:
        means = [(text, calibration.means[text], value) for text, value in loss.means.items()]
        blocks.append(ReportTable(["Mean", "Predicted", "True"], means))
    if loss.budgets:
        margins = [(text, -excess) for text, excess in loss.budgets.items()]
        blocks.append(ReportTable(["Budget", "True margin"], margins))

    rows: list[Row] = []
    warnings = []
    for text, where in violated.items():
        largest = float(np.nanmax(loss.excess[text][where], initial=0))
        rows.append([text, f"{cells - where.sum()} of {cells}", largest])
        if where.any():
            warnings.append(
                f'On the virtual engine, "{text}" is violated in {where.sum()} of {count(cells, "cell")}.'
            )
    if rows:
        blocks += [
            Text("Each limit is checked in all cells, including those outside the measured region."),
            ReportTable(["Limit", "Cells where it is truly met", "Largest excess"], rows),
        ]
    for text, excess in loss.budgets.items():
        if not excess <= 0:
            warnings.append(f'On the virtual engine, "{text}" is violated.')
    tile = Tile(amount, f"true loss in {objective}, simulated")
    return Section("True loss", blocks, tiles=[tile], cautions=warnings)


def _loss_table(loss: TrueLoss, calibration: Calibration, violated: Flags) -> ReportTable:
    x, *others = calibration.breakpoints
    percent = np.where(loss.compared, loss.cell_percent.round(2), np.nan).reshape(-1, len(x))
    heads = [""]
    if others:
        heads = [" \\ ".join(map(number, reversed(position))) for position in grid_points(tuple(others))]
    return ReportTable(
        header=[corner_label(calibration.axes), *map(number, x)],
        rows=[[head, *row] for head, row in zip(heads, percent.tolist(), strict=True)],
        flagged=flagged_cells(violated.reshape(percent.shape)),
        is_grid=True,
    )
