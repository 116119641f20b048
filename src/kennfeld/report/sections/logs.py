"""The report on `[logs]`: the trips, and what each was used for."""

from collections.abc import Sequence

import numpy as np

from kennfeld.models.dynamic.trips import Trips
from kennfeld.report.page import (
    Block,
    Bullets,
    ReportTable,
    Row,
    Section,
    Text,
    count,
)

SIMULATED = (
    "The trips are simulated. A real engine has more going on than its logs show, and gives larger errors."
)


def trips_section(training: Trips, test: Trips, notes: Sequence[str], *, simulated: bool) -> Section:
    """Which trips there are, and what each was used for."""
    first_readings = [f"First {channel.header}" for channel in test.outputs]
    header = ["Trip", "Use", "Minutes", *first_readings, "Steps with a held input"]
    rows: list[Row] = []
    for use, trips in (("fitted", training), ("test", test)):
        for trip in trips.trips:
            minutes = len(trip.time) * trips.sampling.step / 60
            held = int(np.isnan(trip.x).any(axis=1).sum())
            rows.append([trip.name, use, minutes, *trip.y[0], held])
    text = (
        f"The model is fitted on {count(len(training), 'trip')} and tested on {len(test)}. They are sampled "
        f"every {test.sampling.step:g} s. Each value is the latest reading, never a later one."
    )
    blocks: list[Block] = [Text(text), ReportTable(header, rows)]
    if notes:
        blocks.append(Bullets(notes))
    if simulated:
        return Section("Trips (simulated)", blocks, cautions=[SIMULATED])
    return Section("Trips", blocks)
