"""The virtual diesel on a transient bench: a time table in, a log out."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError
from kennfeld.core.timebase import TIME, even_times, seconds, time_channel
from kennfeld.design.transient import PART
from kennfeld.engines.bench.dynamometer import TORQUE
from kennfeld.engines.bench.faults import Bench
from kennfeld.engines.simulation import Cause, Simulation, add_cause, assemble
from kennfeld.engines.virtual.constants import Diesel
from kennfeld.engines.virtual.dynamics import Dynamics
from kennfeld.engines.virtual.engine import Engine, add_faults, load

MAX_STEP_S = 0.1  # of the simulation
BRAKE_TORQUE = Channel("brake_torque", "Nm")

_MAX_LAMBDA = 20.0  # a sensor's range; overrun has no lambda


@dataclass(frozen=True)
class TransientEngine:
    """A virtual diesel with the lags of its air path, walls, actuators and sensors.

    Held at any point, it settles to the steady `engine`.

    Attributes:
        engine: A diesel, as `load` gives it. Default: the bundled one.
        dynamics: Its inertias and delays.

    Example:
        >>> tip_in = {"time [s]": [0, 1, 1.1, 20], "speed": 2000, "torque": [30, 30, 150, 150]}
        >>> boost = TransientEngine().run(tip_in, step=1)["intake_pressure"]
        >>> bool(boost[1] < boost[2] < boost[4] < boost[20])
        True
    """

    engine: Engine = field(default_factory=lambda: load("diesel"))
    dynamics: Dynamics = field(default_factory=Dynamics)

    def __post_init__(self) -> None:
        if not isinstance(self.engine.constants, Diesel):
            raise InputError(
                f"{self.engine.constants.name} is no diesel, and only a diesel runs in time",
                remedy='use "diesel", or a file that was saved from it',
            )

    def run(self, table: Any, *, step: float | None = None) -> Dataset:
        """The log of a time table: through the sensors' delays, but without their noise.

        Args:
            table: A Dataset, dict or data frame with `time` and the inputs, which change linearly from row
                to row. A column `torque` may take the place of the fuel.
            step: Seconds between the rows of the log. Default: it has the table's rows.

        Returns:
            The time, the inputs as they were commanded, and the outputs, which are NaN where the engine
            misfires. With a demanded `torque`, the engine's own is `brake_torque`.
        """
        return self.measure(table, step=step).data

    def measure(
        self, table: Any, bench: Bench | None = None, *, step: float | None = None, seed: int = 0
    ) -> Simulation:
        """`run` on a virtual bench. The engine runs steadily at the first row before the clock starts.

        Args:
            table: As for `run`.
            bench: Its noise, drift and lost rows. Default: none.
            step: As for `run`.
            seed: For the bench's faults.
        """
        given = as_dataset(table)
        time = _rising_seconds(given)
        commands = self._commands(given)
        logged = time
        if step is not None:
            if not 0 < step < math.inf:
                raise InputError(f"step = {step:g} is no time", remedy="give a positive number of seconds")
            logged = even_times(time[0], time[-1], step)
        instants = _simulated_instants(time, logged)
        truth, causes = self._simulate(_interpolated(commands, time, instants), instants)

        sensed = {}
        for name, values in truth.items():
            sensor = self.dynamics.sensor(name)
            lagged = _lagged(_bridged(values, instants), instants, sensor.lag)
            sensed[name] = np.interp(logged - sensor.delay, instants, lagged)
        readings, lost = (bench or Bench()).disturb(sensed, self.engine.constants.noise, seed)
        readings |= self.engine._brake_figures(readings)

        # A row is lost with any fault since the row before it.
        row_of_instant = np.minimum(np.searchsorted(logged, instants - 1e-9), len(logged) - 1)
        by_row: dict[int, Cause] = {}
        for instant, cause in sorted(causes.items()):
            by_row.setdefault(int(row_of_instant[instant]), cause)
        add_cause(by_row, lost, "the bench lost this row")

        plan = Dataset({TIME: logged} | dict(_interpolated(commands, time, logged).items()))
        label = f"the transient virtual engine {self.engine.constants.name}"
        if not given.is_unnamed:
            label += f" from {given.source}"
        return assemble(plan, self._responses(readings, commands), by_row, label)

    def _commands(self, table: Dataset) -> Dataset:
        """The table's inputs with their units. Raises for a value that the engine cannot run through."""
        labels = (time_channel(table).name, PART)
        columns = {channel: column for channel, column in table.items() if channel.name not in labels}
        commands = Dataset(columns, rows=table.rows, source=table.source)
        demand = {}
        if TORQUE in commands and "fuel" not in commands:
            demand = {Channel(TORQUE, "Nm"): commands.numbers(TORQUE, "Nm")}
            del columns[commands.channel(TORQUE)]
        settings = self.engine._checked_plan(Dataset(columns, rows=table.rows, source=table.source), keep=())
        causes = self.engine._out_of_range(settings, self.engine._equation_inputs(settings))
        for values in demand.values():
            add_cause(causes, ~np.isfinite(values), "torque is missing; fill it in")
        if causes:
            first = min(causes)
            raise InputError(causes[first].text, place=f"{table.source}, row {table.rows[first]}")
        numeric = {
            channel: column for channel, column in settings.items() if settings.is_numeric(channel.name)
        }
        return Dataset(numeric | demand, source=table.source)

    def _simulate(self, commands: Dataset, instants: Floats) -> tuple[dict[str, Floats], dict[int, Cause]]:
        """The true values at evenly spaced instants, and the cause of each cycle that fails."""
        from kennfeld.engines.virtual.equations import diesel_in_time

        constants = self.engine.constants
        assert isinstance(constants, Diesel)
        point = self.engine._equation_inputs(commands)
        reached = [_lagged(point[name], instants, self.dynamics.actuator_lag(name)) for name in point]
        demand = np.full(len(instants), np.nan)
        if TORQUE in commands:
            demand = commands[TORQUE]
        step = float(instants[1] - instants[0])
        cycles = diesel_in_time.run(constants, self.dynamics, np.stack(reached), demand, step)

        causes: dict[int, Cause] = {}
        add_faults(causes, cycles)
        limited = {"lambda": np.minimum(cycles.readings["lambda"], _MAX_LAMBDA)}
        return cycles.readings | limited | {"speed": point["speed"]}, causes

    def _responses(self, readings: Mapping[str, Floats], commands: Dataset) -> dict[Channel, Floats]:
        responses = {}
        if "fuel" not in commands:
            responses[Channel("fuel", "mg")] = readings["fuel"]
        for name, channel in self.engine.outputs.items():
            if name == TORQUE and TORQUE in commands:
                responses[BRAKE_TORQUE] = readings[name]
            else:
                responses[channel] = readings[name]
        return responses


def _rising_seconds(table: Dataset) -> Floats:
    time = seconds(table)
    if len(time) < 2:
        raise InputError(f"{table.source} has one row", remedy="add one for the time at which the run ends")
    standing = np.flatnonzero(np.diff(time) <= 0)
    if len(standing):
        raise InputError(
            "the time does not rise",
            place=f"{table.source}, row {table.rows[standing[0] + 1]}",
            remedy="give a step some time, such as 0.1 s",
        )
    return time


def _simulated_instants(time: Floats, logged: Floats) -> Floats:
    """Even steps over the whole table, on which evenly spaced rows of the log fall."""
    usual = float(np.median(np.diff(logged))) if len(logged) > 1 else MAX_STEP_S
    step = usual / math.ceil(usual / MAX_STEP_S - 1e-6)
    return even_times(time[0], time[-1] + step, step, channels=len(Diesel.OUTPUTS))


def _interpolated(table: Dataset, time: Floats, at: Floats) -> Dataset:
    columns = {channel: np.interp(at, time, column) for channel, column in table.items()}
    return Dataset(columns, source=table.source)


def _bridged(values: Floats, instants: Floats) -> Floats:
    """With a straight line across each cycle that has no solution, so that later readings stay right."""
    is_solved = np.isfinite(values)
    if not is_solved.any():
        return np.zeros(len(values))  # every row is lost anyway
    return np.where(is_solved, values, np.interp(instants, instants[is_solved], values[is_solved]))


def _lagged(values: Floats, instants: Floats, time_constant: float) -> Floats:
    """Through a first-order lag, which has settled at the first value.

    The filter is exact for a signal u that is linear between the instants. With the time constant as n steps,
    a = exp(-1 / n) and b = 1 - n (1 - a), it is y[k] = a y[k - 1] + b u[k] + (1 - a - b) u[k - 1].
    """
    from scipy.signal import lfilter

    if not time_constant:
        return values
    steps = time_constant / (instants[1] - instants[0])
    decay = math.exp(-1 / steps)
    of_newest = 1 - steps * (1 - decay)
    weights = [of_newest, 1 - decay - of_newest]
    return np.asarray(values[0] + lfilter(weights, [1, -decay], values - values[0]))
