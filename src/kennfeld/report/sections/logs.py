"""The report on the trips."""

from collections.abc import Sequence

import numpy as np

from kennfeld.models.dynamic.trips import Trips
from kennfeld.report.page import (
    Block,
    Bullets,
    Section,
    Table,
    Text,
    count,
)

SIMULATED = (
    "The trips are simulated. A real car has more going on than its logs show, and gives larger errors."
)


def trips_section(training: Trips, test: Trips, notes: Sequence[str], *, simulated: bool) -> Section:
    """Which trips there are, and what each was used for."""
    header = [
        "Trip",
        "Use",
        "Minutes",
        *(f"First {c.header}" for c in test.outputs),
        "Steps with a held input",
    ]
    rows: list[list[str | float]] = [
        [t.name, use, len(t.time) * part.sampling.step / 60, *t.y[0], int(np.isnan(t.x).any(axis=1).sum())]
        for use, part in (("fitted", training), ("test", test))
        for t in part.trips
    ]
    text = (
        f"{count(len(training), 'trip')} to fit on and {len(test)} to test on, sampled every "
        f"{test.sampling.step:g} s. Each value is the latest reading, never a later one."
    )
    blocks: list[Block] = [Text(text), Table(header, rows), *([Bullets(notes)] if notes else [])]
    return Section("Trips" + " (simulated)" * simulated, blocks, cautions=[SIMULATED] * simulated)
