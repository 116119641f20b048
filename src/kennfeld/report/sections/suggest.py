"""The report on the runs that are suggested next."""

from itertools import pairwise

from kennfeld.core.arrays import Flags
from kennfeld.core.dataset import Dataset
from kennfeld.design.plan import ROLE, RUN
from kennfeld.report.page import Block, Figures, Section, Table, Text, count
from kennfeld.report.plots.figure import GREY, ORANGE, RED, Figure, label, some


def suggestion_section(
    runs: Dataset, data: Dataset, aborted: Flags, looped: int, has_design: bool
) -> Section:
    """The batch, among the runs so far. `looped` of those were suggested too."""
    channels = [channel for channel, _ in runs.items() if channel.name not in (RUN, ROLE)]
    figures, shown = [], some(len(data))
    for x, y in list(pairwise([*channels, channels[0]]))[::2]:
        panel = (figure := Figure()).panel(x=label(x.header), y=label(y.header))
        panel.points(data[x.name][shown], data[y.name][shown], GREY, 4, name="Measured")
        if aborted.any():
            panel.points(
                data[x.name][aborted], data[y.name][aborted], RED, 7, name="Aborted", marker={"symbol": "x"}
            )
        panel.points(runs[x.name], runs[y.name], ORANGE, 9, name="Suggested", marker={"opacity": 1})
        figure.legend()
        figures.append(figure)
    within = "the design's constraints" if has_design else "the measured region (a [design] would allow more)"
    text = f"The {count(len(runs), 'run')} in suggested.csv should help the maps most, and keep to {within}."
    if aborted.any():
        text += f" They steer clear of {count(int(aborted.sum()), 'aborted run')}."
    if looped:
        text += (
            f" The simulator has already run {count(looped, 'suggested point')}, which the models include."
        )
    rows = runs.matrix([RUN, *(channel.name for channel in channels)]).tolist()
    blocks: list[Block] = [Text(text), Figures(figures), Table([RUN, *(c.header for c in channels)], rows)]
    return Section("What to measure next", blocks, tiles=[(str(len(runs)), "runs suggested next")])
