"""The result of running a plan."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel, Dataset


@dataclass(frozen=True)
class Failure:
    """A run that gave no result.

    Attributes:
        index: Its position in the plan, from 0.
        row: Its row number, as in `Dataset.rows`.
    """

    index: int
    row: int
    cause: str

    def __str__(self) -> str:
        return f"row {self.row}: {self.cause}"


@dataclass(frozen=True)
class Simulation:
    """A plan with its responses.

    Attributes:
        data: The plan's columns, then the responses, which are NaN where a run failed.
        responses: The names of the columns that the simulator added.
        reused: How many runs came from the store.
        changed: The files beside the simulator because of which stored runs were repeated.
    """

    data: Dataset
    responses: tuple[str, ...]
    failures: tuple[Failure, ...]
    reused: int = 0
    changed: tuple[str, ...] = ()


def assemble(
    plan: Dataset,
    responses: Mapping[Channel, Floats],
    causes: Mapping[int, str],
    simulator: str,
    reused: int = 0,
) -> Simulation:
    """Join plan and responses, label them as simulated, and blank the runs that have a cause of failure."""
    failed = np.isin(np.arange(len(plan)), list(causes))
    columns = dict(plan.items()) | {c: np.where(failed, np.nan, values) for c, values in responses.items()}
    return Simulation(
        data=Dataset(columns, rows=plan.rows, source=f"simulated by {simulator}"),
        responses=tuple(channel.name for channel in responses),
        failures=tuple(Failure(index, int(plan.rows[index]), causes[index]) for index in sorted(causes)),
        reused=reused,
    )
