"""A virtual engine, as its user sees it."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.files import PathLike, read_bytes, write_atomically
from kennfeld.engines.bench.dynamometer import OUT_OF_REACH, TORQUE, hold_torque
from kennfeld.engines.bench.faults import Bench
from kennfeld.engines.simulation import Failure, Simulation, assemble
from kennfeld.engines.virtual import engine_file
from kennfeld.engines.virtual.constants import Constants, Range
from kennfeld.engines.virtual.equations.traces import pressure_traces

if TYPE_CHECKING:
    from kennfeld.engines.virtual.equations.four_stroke import Solution

BUNDLED = ("si", "lpg", "diesel", "v12")
_ROUNDING = 1e-9  # share of a range by which a converted unit may overshoot it


@dataclass(frozen=True)
class Input:
    """An input and its range, beyond which a run fails.

    Attributes:
        default: None if the input must be given, or if the engine sets it itself.
    """

    name: str
    unit: str
    low: float
    high: float
    default: float | None


@dataclass(frozen=True, eq=False)
class Traces:
    """Simulated cylinder pressure over whole cycles.

    Attributes:
        angle_deg: From -360 up to 360, with 0 at firing top dead centre.
        pressure_bar: Shape (points, angles); NaN for a failed run.
    """

    angle_deg: Floats
    pressure_bar: Floats
    failures: tuple[Failure, ...]
    source: str


@dataclass(frozen=True)
class Engine:
    """A cycle simulation with one set of constants. `load` makes one.

    Example:
        >>> data = load("si").run({"speed": [2000, 4000], "manifold_pressure [bar]": 0.6})
        >>> data["ca50"].round(1), data.source
        (array([8., 8.]), 'simulated by the virtual engine si')
    """

    constants: Constants

    def __repr__(self) -> str:
        return f"<Engine {self.constants.name}: {', '.join(self.inputs)}>"

    @property
    def inputs(self) -> dict[str, Input]:
        """What can be set, by name."""
        return {
            name: Input(name, self.constants.DOMAINS[name].unit, entry.low, entry.high, entry.default)
            for name, entry in self.constants.inputs.items()
            if isinstance(entry, Range)
        }

    @property
    def outputs(self) -> dict[str, Channel]:
        """What a run gives, by name."""
        return {name: Channel(name, unit) for name, unit in self.constants.OUTPUTS.items()}

    def run(self, data: Any) -> Dataset:
        """The points in `data` (a Dataset, dict or data frame) with their true outputs; NaN where one fails.

        Every column of numbers must be an input, except one named `run`. `measure` says why runs failed.
        """
        return self.measure(data).data

    def measure(
        self, data: Any, bench: Bench | None = None, *, seed: int = 0, keep: Collection[str] = ("run",)
    ) -> Simulation:
        """Run the points in order on a virtual bench. `keep` names columns of numbers that are not inputs."""
        plan, constants, bench = as_dataset(data), self.constants, bench or Bench()
        if TORQUE in plan and constants.LOAD in self.inputs and constants.LOAD not in plan:
            return self._measure_at_torque(plan, bench, seed, keep)
        plan, solution, causes = self._solve(plan, keep, traces=False)
        # The numbers of a failed run mean nothing, and could overflow below.
        sound = ~np.isin(np.arange(len(plan)), list(causes))
        truth = {name: np.where(sound, values, np.nan) for name, values in solution.readings.items()}
        readings, lost = bench.disturb(truth, constants.noise, seed)
        causes = dict.fromkeys(np.flatnonzero(lost).tolist(), "the bench lost this run; repeat it") | causes
        readings |= self._brake_figures(readings)
        responses = {channel: readings[name] for name, channel in self.outputs.items()}
        scheduled = self.inputs.get(constants.SCHEDULED)
        if scheduled and scheduled.default is None and scheduled.name not in plan:
            responses = {Channel(scheduled.name, scheduled.unit): readings[scheduled.name]} | responses
        return assemble(plan, responses, causes, f"the virtual engine {constants.name}")

    def traces(self, data: Any, *, step_deg: float = 0.5) -> Traces:
        """Noise-free cylinder pressure at each point, on an even grid of crank angles."""
        if not 0.01 <= step_deg <= 10:
            raise InputError(f"step_deg = {step_deg:g} must lie between 0.01 and 10")
        plan, solution, causes = self._solve(as_dataset(data), ("run",), traces=True)
        angle = -360 + step_deg * np.arange(math.ceil(720 / step_deg - 1e-9))
        pressure = pressure_traces(self.constants.cylinder, solution, np.radians(angle), skip=causes)
        labelled = assemble(plan, {}, causes, f"the virtual engine {self.constants.name}")
        return Traces(angle, pressure / 1e5, labelled.failures, labelled.data.source)

    def constant(self, name: str) -> float:
        """The value of a constant, named as in `friction.constant_bar`."""
        numbers = self.constants.numbers()
        if name not in numbers:
            raise InputError(f'{self.constants.name} has no constant "{name}"; {suggestion(name, numbers)}')
        return numbers[name]

    def with_constants(self, changes: Mapping[str, float]) -> "Engine":
        """A copy with other values for these constants."""
        document = self.constants.model_dump()
        for name, value in changes.items():
            self.constant(name)
            section, key = name.split(".")
            document[section][key] = value
        return Engine(engine_file.validate(document))

    def save(self, path: PathLike) -> None:
        """Write the constants as TOML for `load`. An unchanged bundled engine keeps its comments."""
        name = self.constants.name
        unchanged = name in BUNDLED and load(name) == self
        write_atomically(path, _bundled(name) if unchanged else engine_file.render(self.constants).encode())

    def _measure_at_torque(self, plan: Dataset, bench: Bench, seed: int, keep: Collection[str]) -> Simulation:
        """The controller holds the reading at the demand, so the reading's noise moves the true torque."""
        demanded, load = plan.channel(TORQUE), self.inputs[self.constants.LOAD]
        others = {channel: column for channel, column in plan.items() if channel != demanded}
        demand, channel = plan.numbers(TORQUE, "Nm"), Channel(load.name, load.unit)
        rest = Dataset(others, rows=plan.rows, source=plan.source)

        def torque(rows: Integers, loads: Floats) -> Floats:
            solution = self._solve(rest.select(rows).with_column(channel, loads), keep, traces=False)[1]
            return np.asarray(solution.readings[TORQUE])

        noise = {name: level for name, level in self.constants.noise.items() if name == TORQUE}
        true = 2 * demand - bench.disturb({TORQUE: demand}, noise, seed)[0][TORQUE]
        loads, unmet = hold_torque(torque, true, load.low, load.high)
        run = self.measure(rest.with_column(channel, loads), bench, seed=seed, keep=keep)
        causes = dict.fromkeys(np.flatnonzero(unmet).tolist(), OUT_OF_REACH)
        causes |= {failure.index: failure.cause for failure in run.failures}
        given = {
            run.data.channel(c.name) if c != demanded else Channel(c.name, c.unit or "Nm"): v
            for c, v in plan.items()
        }
        responses = {run.data.channel(n): run.data[n] for n in (load.name, *run.responses) if n != TORQUE}
        return assemble(
            Dataset(given, rows=plan.rows), responses, causes, f"the virtual engine {self.constants.name}"
        )

    def _solve(
        self, plan: Dataset, keep: Collection[str], *, traces: bool
    ) -> tuple[Dataset, "Solution", dict[int, str]]:
        """The plan with its units filled in, the solution, and the cause of each failed run."""
        from kennfeld.engines.virtual.equations import compiled

        plan = self._checked(plan, keep)
        point, causes = self._point(plan)
        solution = compiled.solve(self.constants, np.stack(list(point.values())), traces=traces)
        broken = ~np.isfinite(np.stack(list(solution.readings.values()))).all(axis=0)
        unsolved = {"the equations have no solution here; check the engine's constants": broken}
        for fault in (*solution.faults, unsolved):
            for cause, points in fault.items():
                causes = dict.fromkeys(np.flatnonzero(points).tolist(), cause) | causes
        return plan, solution._replace(readings=solution.readings | {"speed": point["speed"]}), causes

    def _checked(self, plan: Dataset, keep: Collection[str]) -> Dataset:
        if not len(plan):
            raise InputError(f"{plan.source} has no rows; give at least one point")
        inputs = self.inputs
        given = {plan.channel(name).name: entry for name, entry in inputs.items() if name in plan}
        for name in plan:
            passes = name in keep or not plan.is_numeric(name)
            if name not in given and (not passes or name in self.outputs):
                fixed = name in self.constants.inputs
                remedy = "it is fixed; give it a range in [inputs]" if fixed else suggestion(name, inputs)
                raise InputError(
                    f'{plan.source}: "{name}" is not an input of {self.constants.name}; {remedy}'
                )
        for name, entry in given.items():
            if not plan.unit(name):
                plan = plan.with_column(Channel(name, entry.unit), plan.numbers(name))
        return plan

    def _point(self, plan: Dataset) -> tuple[dict[str, Floats], dict[int, str]]:
        """Every input of the equations (NaN where the engine sets it), and the runs out of range."""
        point = {name: np.full(len(plan), np.nan) for name in self.constants.DOMAINS}
        causes: dict[int, str] = {}
        for name, entry in self.constants.inputs.items():
            unit = self.constants.DOMAINS[name].unit
            if not isinstance(entry, Range):
                point[name][:] = entry
            elif name in plan:
                values = point[name] = plan.numbers(name, unit)
                span, slack = f"{entry.low:g} to {entry.high:g} {unit}", _ROUNDING * (entry.high - entry.low)
                for index in np.flatnonzero(
                    ~((values >= entry.low - slack) & (values <= entry.high + slack))
                ):
                    state = (
                        "is missing" if np.isnan(values[index]) else f"= {values[index]:g} is out of range"
                    )
                    causes.setdefault(int(index), f"{name} {state}; give {span}")
            elif entry.default is not None:
                point[name][:] = entry.default
            elif name != self.constants.SCHEDULED:
                raise InputError(
                    f'{plan.source}: {self.constants.name} needs the input "{name}" in {unit}; add it'
                )
        return point, causes

    def _brake_figures(self, readings: Mapping[str, Floats]) -> dict[str, Floats]:
        """Worked out from the readings as a bench does, so that they share their noise."""
        constants = self.constants
        power = readings["torque"] * readings["speed"] * math.pi / 30_000
        return {
            "power": power,
            "bmep": readings["torque"]
            * 4
            * math.pi
            / (constants.cylinders * constants.cylinder.displacement)
            / 1e5,
            "bsfc": 1000 * readings[constants.FUEL_FLOW] / np.where(power > 0, power, np.nan),
        }


def load(engine: PathLike, *, folder: PathLike = ".") -> Engine:
    """A bundled engine (`si`, `lpg`, `diesel`, `v12`), or the one in a TOML file, relative to `folder`."""
    if isinstance(engine, str) and engine in BUNDLED:
        return Engine(engine_file.parse(_bundled(engine)))
    path = Path(folder) / engine
    if not path.suffix and not path.is_file():
        raise InputError(
            f'"{engine}" is no bundled engine and no TOML file; {suggestion(str(engine), BUNDLED)}'
        )
    content = read_bytes(path)
    with located(str(path)):
        return Engine(engine_file.parse(content))


def _bundled(name: str) -> bytes:
    return (files("kennfeld.engines.virtual") / "bundled" / f"{name}.toml").read_bytes()
