"""The result of running a plan."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel, Dataset


@dataclass(frozen=True)
class Cause:
    """Why a run gave no result.

    Attributes:
        text: What went wrong, and what may help.
        kind: The same without the run's own values, if `text` quotes any.
    """

    text: str
    kind: str = ""


@dataclass(frozen=True)
class Failure:
    """A run that gave no result.

    Attributes:
        index: Its position in the plan, from 0.
        row: Its row number, as in `Dataset.rows`.
        cause: What went wrong, and what may help.
        kind: The same without the run's own values, so that like failures can be counted.

    Example:
        >>> from kennfeld.engines import load
        >>> load("si").measure({"speed": [9000], "manifold_pressure": 60}).failures[0].cause
        'speed = 9000 is out of range; give 800 to 6000 rpm'
    """

    index: int
    row: int
    cause: str
    kind: str

    def __str__(self) -> str:
        return f"row {self.row}: {self.cause}"


@dataclass(frozen=True)
class Simulation:
    """A plan with its responses.

    Attributes:
        data: The plan's columns, then the responses, which are NaN where a run failed.
        responses: The names of the columns that the simulator added.
        failures: The runs that gave no result, in the plan's order.
        reused: How many runs came from the store.
        changed: The files beside the simulator because of which stored runs were repeated.

    Example:
        >>> from kennfeld.engines import Simulate
        >>> simulation = Simulate(function=lambda point: {"y": 1 / point["x"]}).run({"x": [2, 0]})
        >>> simulation.data["y"], [failure.index for failure in simulation.failures]
        (array([0.5, nan]), [1])
    """

    data: Dataset
    responses: tuple[str, ...]
    failures: tuple[Failure, ...]
    reused: int = 0
    changed: tuple[str, ...] = ()


def causes_of(simulation: Simulation) -> dict[int, Cause]:
    """The cause of each failed run, by position."""
    return {failure.index: Cause(failure.cause, kind=failure.kind) for failure in simulation.failures}


def add_cause(causes: dict[int, Cause], where: Flags, cause: str) -> None:
    """Note a cause of failure for the flagged runs, by position. A run that has one already keeps it."""
    for index in np.flatnonzero(where).tolist():
        causes.setdefault(index, Cause(cause))


def assemble(
    plan: Dataset, responses: Mapping[Channel, Floats], causes: Mapping[int, Cause], simulator: str
) -> Simulation:
    """Join plan and responses, label them as simulated, and blank the runs that have a cause of failure."""
    failed = np.isin(np.arange(len(plan)), list(causes))
    columns = dict(plan.items())
    for channel, values in responses.items():
        columns[channel] = np.where(failed, np.nan, values)
    failures = [
        Failure(index=index, row=int(plan.rows[index]), cause=cause.text, kind=cause.kind or cause.text)
        for index, cause in sorted(causes.items())
    ]
    return Simulation(
        data=Dataset(columns, rows=plan.rows, source=f"simulated by {simulator}"),
        responses=tuple(channel.name for channel in responses),
        failures=tuple(failures),
    )
