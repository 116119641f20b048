"""The report on `[suggest]`: the runs to measure next."""

from collections.abc import Sequence

from kennfeld.calibrate.next_runs.suggestion import PROTECT_CONFIDENCE
from kennfeld.core.arrays import Flags
from kennfeld.core.dataset import Dataset
from kennfeld.design.plan import ROLE, RUN
from kennfeld.report.page import Block, Figures, ReportTable, Section, Text, Tile, count
from kennfeld.report.plots.design import suggestion_figure


def suggestion_section(
    runs: Dataset, data: Dataset, aborted: Flags, looped: int, has_design: bool, protect: Sequence[str]
) -> Section:
    """The batch, among the runs so far. `looped` of those were suggested too."""
    channels = [channel for channel, _ in runs.items() if channel.name not in (RUN, ROLE)]
    # The inputs are shown in pairs. An odd one out is paired with the first.
    pairs = zip(channels[::2], [*channels[1::2], channels[0]], strict=False)
    figures = [suggestion_figure(runs, data, aborted, x, y) for x, y in pairs]
    within = "the design's constraints" if has_design else "the measured region (a [design] would allow more)"
    batch = count(len(runs), "run")
    text = f"suggested.csv has the {batch} that should improve the maps most, within {within}."
    if protect:
        text += f" The models are {PROTECT_CONFIDENCE:.0%} sure that they keep {' and '.join(protect)}."
    if aborted.any():
        text += f" They avoid {count(int(aborted.sum()), 'aborted run')}."
    if looped:
        text += (
            f" The simulator has already run {count(looped, 'suggested point')}, which the models include."
        )
    rows = runs.matrix([RUN, *(channel.name for channel in channels)]).tolist()
    blocks: list[Block] = [
        Text(text),
        Figures(figures),
        ReportTable([RUN, *(channel.header for channel in channels)], rows),
    ]
    return Section("What to measure next", blocks, tiles=[Tile(str(len(runs)), "runs suggested next")])
