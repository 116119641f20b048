"""The report on `[bench]`: how the live test went, and where it had to stop short."""

from collections.abc import Sequence

import numpy as np

from kennfeld.calibrate.live.result import ABORTED, STOPPED_BY, LimitRecord, LiveTest
from kennfeld.design.plan import RUN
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
    number,
)
from kennfeld.report.plots.bench import expected_loss_figure, limit_figure

_MAX_LISTED_RUNS = 200


def live_test_section(test: LiveTest, factors: Sequence[str], target_loss_percent: float | None) -> Section:
    """The course of the test, the record of each `protect` limit, and the runs that stopped short."""
    blocks: list[Block] = [
        Text(_course(test)),
        ReportTable(
            ["Limit", "Readings beyond it", "Nearest or worst reading", "Runs that stopped short of it"],
            [[limit.text, limit.exceeded, _worst(limit), limit.stopped_runs] for limit in test.limits],
            flagged=frozenset((row, 1) for row, limit in enumerate(test.limits) if limit.exceeded),
        ),
        Figures([limit_figure(test, limit) for limit in test.limits]),
    ]
    if test.expected_losses:
        blocks += [
            Heading("Expected loss of the maps"),
            Text(
                "Before each batch, the models estimate how much worse than the engine's optimum the maps "
                "would be, given the models' uncertainty."
            ),
            Figures([expected_loss_figure(test.expected_losses, target_loss_percent)]),
        ]
    blocks += _stopped_runs(test, factors)
    if test.faults:
        blocks += [
            Heading("Failures of the bench"),
            Bullets([f"{fault.time}: {fault.cause}" for fault in test.faults]),
        ]
    title = "Live test" if test.measured else "Live test (simulated)"
    tile = Tile(f"{test.run_count:,}", f"live runs, reached in {count(test.step_count, 'step')}")
    return Section(title, blocks, tiles=[tile], cautions=_cautions(test, target_loss_percent))


def _course(test: LiveTest) -> str:
    text = f"The test made {count(test.run_count, 'run')}, and {count(test.step_count, 'step')} between them."
    if test.reached_target:
        text += f" It ended when the maps' expected loss had fallen to {test.expected_losses[-1][1]:.2g}%."
    if not test.measured:
        text += ' Its data count as simulated, since the bench did not reply with "origin": "measured".'
    return text


def _worst(limit: LimitRecord) -> str:
    """Both sides of the limit in the reading with the largest excess."""
    worst = int(np.nanargmax(limit.lower_side - limit.upper_side))
    lower = limit.lower_side[worst]
    upper = limit.upper_side[worst]
    return f"{number(lower)} {'≤' if lower <= upper else '>'} {number(upper)}"


def _stopped_runs(test: LiveTest, factors: Sequence[str]) -> list[Block]:
    runs = test.runs
    causes = [
        f"aborted: {aborted}" if aborted else str(stopped_by)
        for aborted, stopped_by in zip(runs[ABORTED], runs[STOPPED_BY], strict=True)
    ]
    numbers = runs.matrix([RUN, *factors]).tolist()
    rows: list[Row] = [[*row, cause] for row, cause in zip(numbers, causes, strict=True) if cause]
    if not rows:
        return []
    text = "These runs were measured at the nearest safe settings, and not at their targets, or were aborted."
    if len(rows) > _MAX_LISTED_RUNS:
        text += f" The first {_MAX_LISTED_RUNS} of {len(rows):,} are listed; bench-runs.csv has all."
    header = [RUN, *(runs.channel(name).header for name in factors), "Cause"]
    return [Heading("Where the test backed off"), Text(text), ReportTable(header, rows[:_MAX_LISTED_RUNS])]


def _cautions(test: LiveTest, target_loss_percent: float | None) -> list[str]:
    cautions = [
        f'In the live test, {count(limit.exceeded, "reading")} broke "{limit.text}"; the worst was '
        f"{_worst(limit)}."
        for limit in test.limits
        if limit.exceeded
    ]
    if target_loss_percent and test.expected_losses and not test.reached_target:
        cautions.append(
            f"The live test spent its budget before its target of {target_loss_percent:g}% was met. "
            f"Before the last batch, the expected loss was {test.expected_losses[-1][1]:.2g}%."
        )
    return cautions
