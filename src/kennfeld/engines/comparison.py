"""A simulator beside the bench."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.core.files import PathLike
from kennfeld.core.progress import Progress, silent
from kennfeld.engines.simulate import Simulate
from kennfeld.engines.simulation import Failure, Simulation
from kennfeld.engines.virtual.engine import Engine

# The simulator's names; or, where the bench has other names, the bench's by the simulator's.
Names: TypeAlias = Sequence[str] | Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Errors:
    """One response at each point, in the bench's unit.

    The summaries leave out points that were not measured. A measured point at which the simulator
    gave nothing makes them infinite, so that failing cannot improve a score.

    Attributes:
        channel: The response's name and unit.
        measured: At each point; NaN where it was not measured.
        simulated: At each point; NaN where the run failed.

    Example:
        >>> errors = Errors(Channel("torque", "Nm"), measured=np.array([50.0]), simulated=np.array([52.0]))
        >>> errors.rmse, errors.worst_percent
        (2.0, 4.0)
    """

    channel: Channel
    measured: Floats
    simulated: Floats

    @property
    def error(self) -> Floats:
        """Simulated less measured."""
        return self.simulated - self.measured

    @property
    def percent(self) -> Floats:
        """The error in per cent of the measured value; NaN where that is zero."""
        return 100 * self.error / np.where(self.measured == 0, np.nan, np.abs(self.measured))

    @property
    def rmse(self) -> float:
        """Root mean square error."""
        sizes = _magnitude(self.error[~np.isnan(self.measured)])
        return math.sqrt(np.mean(sizes**2))

    @property
    def worst_percent(self) -> float:
        """The largest error in per cent; NaN if every measured value is zero."""
        sizes = _magnitude(self.percent[np.abs(self.measured) > 0])
        return float(sizes.max()) if len(sizes) else math.nan


@dataclass(frozen=True)
class Comparison:
    """Errors by response, as in `comparison["torque"].percent`.

    Attributes:
        label: What the errors are: "simulator error", "training error" or "leave-one-out error".
        points: The inputs, with the bench's row numbers.
        responses: The `Errors` of each, by the simulator's name for it.
        failures: The points at which the simulator failed.
        notes: What was assumed: inputs left at their defaults, and units that the bench does not state.

    Example:
        >>> bench = {"x": [1, 2], "y": [2.5, 4]}
        >>> simulator = Simulate(function=lambda point: {"y": 2 * point["x"]})
        >>> compare(simulator, bench, inputs=["x"], responses=["y"]).table().names
        ['x', 'y_measured', 'y_simulated', 'y_error']
    """

    label: str
    points: Dataset
    responses: Mapping[str, Errors]
    failures: tuple[Failure, ...]
    notes: tuple[str, ...] = ()

    def __getitem__(self, response: str) -> Errors:
        return self.responses[response]

    @property
    def worst_percent(self) -> float:
        """The largest error of any response at any point, in per cent."""
        return float(np.fmax.reduce([errors.worst_percent for errors in self.responses.values()]))

    def table(self) -> Dataset:
        """The points, with the measured value, the simulated one and the error of each response."""
        columns = dict(self.points.items())
        for name, errors in self.responses.items():
            columns[Channel(f"{name}_measured", errors.channel.unit)] = errors.measured
            columns[Channel(f"{name}_simulated", errors.channel.unit)] = errors.simulated
            columns[Channel(f"{name}_error", "%")] = errors.percent
        return Dataset(columns, rows=self.points.rows, source=self.label)


def compare(
    simulator: Engine | Simulate,
    bench: Any,
    *,
    inputs: Names,
    responses: Names,
    folder: PathLike = ".",
    store: PathLike | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Run the simulator at the bench's points, and set its responses beside the measured ones.

    Args:
        simulator: A virtual engine, or the settings of any simulator.
        bench: The measurements: a Dataset, dict or data frame.
        inputs: The simulator's inputs that the bench set; or, for each, the bench's name for it.
        responses: Likewise, the responses to compare.
        folder: Where relative paths start, and where a command runs.
        store: A folder in which an outside simulator's runs are kept for later calls.
        progress: Told of each finished run.

    Returns:
        The errors of each response, in the bench's units.

    Example:
        >>> bench = {"x": [1, 2], "y": [2.5, 4]}
        >>> simulator = Simulate(function=lambda point: {"y": 2 * point["x"]})
        >>> compare(simulator, bench, inputs=["x"], responses=["y"])["y"].percent
        array([-20.,   0.])
    """
    bench = as_dataset(bench)
    points = select_columns(bench, inputs)
    measured = select_columns(bench, responses)
    settings = Simulate(engine=simulator) if isinstance(simulator, Engine) else simulator
    simulation = settings.run(points, folder=folder, store=store, progress=progress)
    comparison = compare_simulation("simulator error", points, measured, simulation)

    notes = []
    for name in (*points, *measured):
        stated_unit = points.unit(name) if name in points else measured.unit(name)
        if stated_unit:
            continue
        assumed_unit = simulation.data.unit(name)
        if assumed_unit.strip("-"):
            notes.append(f'"{name}" has no unit in {bench.source}, and was taken to be in {assumed_unit}.')
    if isinstance(simulator, Engine):
        unset = [name for name in simulator.inputs if name not in points]
        if unset:
            notes.append(
                f"The engine ran with its own {listing(unset)}; list any that the bench set among the inputs."
            )
    return replace(comparison, notes=tuple(notes))


def select_columns(bench: Dataset, names: Names) -> Dataset:
    """These columns of the bench under the simulator's names."""
    if isinstance(names, str) or not names:
        raise InputError(f'inputs and responses each need a list of names, as in ["speed"], not {names!r}')
    if not isinstance(names, Mapping):
        names = {name: name for name in names}
    columns = {Channel(name, bench.unit(column)): bench.numbers(column) for name, column in names.items()}
    for channel, values in columns.items():
        if np.isnan(values).all():
            raise InputError(f'"{channel.name}" has no values', place=bench.source, remedy="leave it out")
    return Dataset(columns, rows=bench.rows, source=bench.source)


def compare_simulation(label: str, points: Dataset, measured: Dataset, simulation: Simulation) -> Comparison:
    """The simulation's responses against the measured ones."""
    if not simulation.responses:
        raise InputError(f"every run failed, first at {simulation.failures[0]}")
    responses = {}
    for channel, values in measured.items():
        unit = channel.unit or simulation.data.unit(channel.name)
        responses[channel.name] = Errors(
            channel=Channel(channel.name, unit),
            measured=values,
            simulated=simulation.data.numbers(channel.name, unit),
        )
    return Comparison(label=label, points=points, responses=responses, failures=simulation.failures)


def _magnitude(errors: Floats) -> Floats:
    """The absolute errors; infinite where the simulator gave nothing."""
    return np.where(np.isnan(errors), np.inf, np.abs(errors))
