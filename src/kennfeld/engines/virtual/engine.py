"""A virtual engine, as its user sees it. The equations, and JAX with them, load on the first run."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.files import PathLike, read_bytes, write_atomically
from kennfeld.core.units import same_unit, says_more
from kennfeld.engines.bench.dynamometer import OUT_OF_REACH, TORQUE, hold_torque
from kennfeld.engines.bench.faults import Bench
from kennfeld.engines.bench.rules import BenchRules
from kennfeld.engines.simulation import Cause, Failure, Simulation, add_cause, assemble, causes_of
from kennfeld.engines.virtual import engine_file
from kennfeld.engines.virtual.constants import EngineConstants, Range
from kennfeld.engines.virtual.engine_file import BUNDLED

if TYPE_CHECKING:
    from kennfeld.engines.virtual.equations.four_stroke import SteadyState

MIN_STEP_DEG = 0.01
MAX_STEP_DEG = 10
_RANGE_TOLERANCE = 1e-9  # the share of a range by which a converted unit may overshoot it
_BEFORE_TDC = ("spark", "injection")  # their unit, "deg", does not say so


@dataclass(frozen=True)
class Input:
    """An input and its range, beyond which a run fails.

    Attributes:
        name: That of its column in a plan.
        unit: Of the three values below, and of a column that states none.
        low: The lowest value.
        high: The highest.
        default: None if the input must be given, or if the engine sets it itself.

    Example:
        >>> load("si").inputs["speed"]
        Input(name='speed', unit='rpm', low=800.0, high=6000.0, default=None)
    """

    name: str
    unit: str
    low: float
    high: float
    default: float | None

    def sign(self, unit: str) -> float:
        """-1 if values in this unit count the other way from top dead centre than the input does; else 1."""
        counts_after_tdc = says_more(unit, "deg") and same_unit(unit, "deg ATDC")
        return -1.0 if counts_after_tdc and self.name in _BEFORE_TDC else 1.0


@dataclass(frozen=True, eq=False)
class Traces:
    """Simulated cylinder pressure over whole cycles.

    Attributes:
        angle_deg: From -360 up to 360, with 0 at firing top dead centre.
        pressure_bar: Shape (points, angles); NaN for a failed run.
        failures: The runs that failed, and why.
        source: Names the engine that simulated them.

    Example:
        >>> traces = load("si").traces({"speed": [2000, 4000], "manifold_pressure": 60}, step_deg=1)
        >>> traces.pressure_bar.shape
        (2, 720)
    """

    angle_deg: Floats
    pressure_bar: Floats
    failures: tuple[Failure, ...]
    source: str


@dataclass(frozen=True)
class Engine:
    """A cycle simulation with one set of constants. `load` makes one.

    Attributes:
        constants: The content of its TOML file.

    Example:
        >>> data = load("si").run({"speed": [2000, 4000], "manifold_pressure [bar]": 0.6})
        >>> data["ca50"].round(1), data.source
        (array([8., 8.]), 'simulated by the virtual engine si')
    """

    constants: EngineConstants

    def __repr__(self) -> str:
        return f"<Engine {self.constants.name}: {', '.join(self.inputs)}>"

    @property
    def inputs(self) -> dict[str, Input]:
        """What can be set, by name."""
        inputs = {}
        for name, entry in self.constants.inputs.items():
            if isinstance(entry, Range):
                unit = self.constants.DOMAINS[name].unit
                inputs[name] = Input(
                    name=name, unit=unit, low=entry.low, high=entry.high, default=entry.default
                )
        return inputs

    @property
    def outputs(self) -> dict[str, Channel]:
        """What a run gives, by name."""
        return {name: Channel(name, unit) for name, unit in self.constants.OUTPUTS.items()}

    def run(self, data: Any) -> Dataset:
        """The true outputs at these points, without the bench's noise.

        Args:
            data: A Dataset, dict or data frame. Every column of numbers must be an input, except one
                named `run`.

        Returns:
            The points with their outputs, which are NaN where a run failed. `measure` says why it did.

        Example:
            >>> load("si").run({"speed": [2000, 4000], "manifold_pressure [bar]": 0.6})["ca50"].round(1)
            array([8., 8.])
        """
        return self.measure(data).data

    def measure(
        self, data: Any, bench: Bench | None = None, *, seed: int = 0, keep: Collection[str] = ("run",)
    ) -> Simulation:
        """Run the points in order on a virtual bench.

        Args:
            data: The points. A column `torque` may take the place of the throttle or the fuel.
            bench: Its noise, drift and lost runs. Default: none.
            seed: For those.
            keep: Columns of numbers that are not inputs.
        """
        plan = as_dataset(data)
        bench = bench or Bench()
        load_input = self.constants.LOAD
        if TORQUE in plan and load_input in self.inputs and load_input not in plan:
            return self._measure_at_torque(plan, bench, seed, keep)

        plan = self._checked_plan(plan, keep)
        state, causes = self._solve(plan)
        # The numbers of a failed run mean nothing, and could overflow below.
        failed = np.isin(np.arange(len(plan)), list(causes))
        truth = {name: np.where(failed, np.nan, values) for name, values in state.readings.items()}
        readings, lost = bench.disturb(truth, self.constants.noise, seed)
        add_cause(causes, lost, "the bench lost this run; repeat it")
        readings |= self._brake_figures(readings)

        responses = {}
        scheduled = self.inputs.get(self.constants.SCHEDULED)
        if scheduled and scheduled.default is None and scheduled.name not in plan:
            responses[Channel(scheduled.name, scheduled.unit)] = readings[scheduled.name]
        for name, channel in self.outputs.items():
            responses[channel] = readings[name]
        return assemble(plan, responses, causes, self._label)

    def traces(self, data: Any, *, step_deg: float = 0.5) -> Traces:
        """Noise-free cylinder pressure at each point in `data`, every `step_deg` degrees of crank angle."""
        from kennfeld.engines.virtual.equations.traces import pressure_traces

        if not MIN_STEP_DEG <= step_deg <= MAX_STEP_DEG:
            raise InputError(f"step_deg = {step_deg:g} must lie between {MIN_STEP_DEG} and {MAX_STEP_DEG}")
        plan = self._checked_plan(as_dataset(data), keep=("run",))
        state, causes = self._solve(plan, traces=True)
        angle = -360 + step_deg * np.arange(math.ceil(720 / step_deg - 1e-9))
        pressure = pressure_traces(self.constants.cylinder, state, np.radians(angle), skip=causes)
        simulation = assemble(plan, {}, causes, self._label)
        return Traces(
            angle_deg=angle,
            pressure_bar=pressure / 1e5,
            failures=simulation.failures,
            source=simulation.data.source,
        )

    def constant(self, name: str) -> float:
        """The value of a constant, named as in `friction.constant_bar`."""
        self._check_constant_name(name)
        return self.constants.numbers()[name]

    def with_constants(self, changes: Mapping[str, float]) -> "Engine":
        """A copy with other values for these constants."""
        document = self.constants.model_dump()
        for name, value in changes.items():
            self._check_constant_name(name)
            section, key = name.split(".")
            document[section][key] = value
        return Engine(engine_file.validate(document))

    def save(self, path: PathLike) -> None:
        """Write the constants as TOML for `load`. An unchanged bundled engine keeps its comments."""
        name = self.constants.name
        if name in BUNDLED and load(name) == self:
            write_atomically(path, engine_file.read_bundled(name))
        else:
            write_atomically(path, engine_file.render(self.constants).encode())

    @property
    def _label(self) -> str:
        return f"the virtual engine {self.constants.name}"

    def _check_constant_name(self, name: str) -> None:
        numbers = self.constants.numbers()
        if name not in numbers:
            raise InputError(
                f'{self.constants.name} has no constant "{name}"', remedy=suggestion(name, numbers)
            )

    def _measure_at_torque(self, plan: Dataset, bench: Bench, seed: int, keep: Collection[str]) -> Simulation:
        """Find the load that gives each demanded torque, and measure there."""
        demand_channel = plan.channel(TORQUE)
        demand = plan.numbers(TORQUE, "Nm")
        load_input = self.inputs[self.constants.LOAD]
        load_channel = Channel(load_input.name, load_input.unit)
        other_columns = {channel: column for channel, column in plan.items() if channel != demand_channel}
        settings = Dataset(other_columns, rows=plan.rows, source=plan.source)

        def torque_at(rows: Integers, loads: Floats) -> Floats:
            points = settings.select(rows).with_column(load_channel, loads)
            state, _ = self._solve(self._checked_plan(points, keep))
            return np.asarray(state.readings[TORQUE])

        # The controller holds the reading at the demand, so its error moves the true torque the other way.
        torque_noise = {name: level for name, level in self.constants.noise.items() if name == TORQUE}
        readings, _ = bench.disturb({TORQUE: demand}, torque_noise, seed)
        true_torque = 2 * demand - readings[TORQUE]
        loads, unmet = hold_torque(torque_at, true_torque, load_input.low, load_input.high)

        run = self.measure(settings.with_column(load_channel, loads), bench, seed=seed, keep=keep)
        causes = causes_of(run)
        add_cause(causes, unmet, OUT_OF_REACH)
        plan_with_units = {}
        for channel, column in plan.items():
            if channel == demand_channel:
                plan_with_units[Channel(channel.name, channel.unit or "Nm")] = column
            else:
                plan_with_units[run.data.channel(channel.name)] = column
        names = [name for name in (load_input.name, *run.responses) if name != TORQUE]
        responses = {run.data.channel(name): run.data[name] for name in names}
        return assemble(Dataset(plan_with_units, rows=plan.rows), responses, causes, self._label)

    def _checked_plan(self, plan: Dataset, keep: Collection[str]) -> Dataset:
        """The plan with the units of its inputs filled in. Raises for a column that has no place in it."""
        if not len(plan):
            raise InputError(f"{plan.source} has no rows", remedy="give at least one point")
        inputs = self.inputs
        given = {plan.channel(name).name: entry for name, entry in inputs.items() if name in plan}
        for name in plan:
            is_label = name in keep or not plan.is_numeric(name)
            if name in given or (is_label and name not in self.outputs):
                continue
            if name in self.constants.inputs:
                remedy = "it is fixed; give it a range in [inputs]"
            else:
                remedy = suggestion(name, inputs)
            raise InputError(
                f'"{name}" is not an input of {self.constants.name}', place=plan.source, remedy=remedy
            )
        for name, entry in given.items():
            if not plan.unit(name):
                plan = plan.with_column(Channel(name, entry.unit), plan.numbers(name))
        return plan

    def _solve(self, plan: Dataset, *, traces: bool = False) -> tuple["SteadyState", dict[int, Cause]]:
        """The steady state at each point of a checked plan, and the cause of each failed run."""
        from kennfeld.engines.virtual.equations import compiled

        point = self._equation_inputs(plan)
        state = compiled.solve(self.constants, np.stack(list(point.values())), traces=traces)

        causes = self._out_of_range(plan, point)
        add_faults(causes, state)
        return state._replace(readings=state.readings | {"speed": point["speed"]}), causes

    def _equation_inputs(self, plan: Dataset) -> dict[str, Floats]:
        """Every input of the equations, with NaN where the engine sets it itself."""
        point = {name: np.full(len(plan), np.nan) for name in self.constants.DOMAINS}
        inputs = self.inputs
        for name, entry in self.constants.inputs.items():
            unit = self.constants.DOMAINS[name].unit
            if not isinstance(entry, Range):
                point[name][:] = entry
            elif name in plan:
                point[name] = inputs[name].sign(plan.unit(name)) * plan.numbers(name, unit)
            elif entry.default is not None:
                point[name][:] = entry.default
            elif name != self.constants.SCHEDULED:
                raise InputError(
                    f'{self.constants.name} needs the input "{name}" in {unit}',
                    place=plan.source,
                    remedy="add it",
                )
        return point

    def _out_of_range(self, plan: Dataset, point: Mapping[str, Floats]) -> dict[int, Cause]:
        """For each run with an input that is missing or beyond its range, the first such input."""
        causes: dict[int, Cause] = {}
        for name, entry in self.inputs.items():
            if name not in plan:
                continue
            values = point[name]
            tolerance = _RANGE_TOLERANCE * (entry.high - entry.low)
            is_inside = (values >= entry.low - tolerance) & (values <= entry.high + tolerance)
            remedy = f"give {entry.low:g} to {entry.high:g} {entry.unit}"
            add_cause(causes, np.isnan(values), f"{name} is missing; {remedy}")
            for index in np.flatnonzero(~is_inside).tolist():
                text = f"{name} = {values[index]:g} is out of range; {remedy}"
                causes.setdefault(index, Cause(text, kind=f"{name} is out of range; {remedy}"))
        return causes

    def _brake_figures(self, readings: Mapping[str, Floats]) -> dict[str, Floats]:
        """Worked out from the readings as a bench does, so that they share their noise."""
        torque = readings["torque"]
        displacement = self.constants.cylinders * self.constants.cylinder.displacement
        power_kw = torque * readings["speed"] * math.pi / 30_000
        return {
            "power": power_kw,
            "bmep": torque * 4 * math.pi / displacement / 1e5,
            "bsfc": 1000 * readings[self.constants.FUEL_FLOW] / np.where(power_kw > 0, power_kw, np.nan),
        }


def add_faults(causes: dict[int, Cause], state: "SteadyState") -> None:
    """Note a cause for each cycle that the equations flag, or that has a reading which is not finite."""
    for fault in state.faults:
        for cause, where in fault.items():
            add_cause(causes, where, cause)
    is_finite = np.isfinite(np.stack(list(state.readings.values()))).all(axis=0)
    add_cause(causes, ~is_finite, "the equations have no solution here; check the engine's constants")


def measure_by_rules(
    engine: Engine, plan: Dataset, rules: BenchRules, bench: Bench, *, seed: int, keep: Collection[str]
) -> Simulation:
    """Like `Engine.measure`, but the rules set `spark` and `lambda`, which are among the responses."""
    inputs = engine.inputs
    for name in ("spark", "lambda"):
        if name in plan or name not in inputs:
            raise InputError(f"rules set {name}, so it must be an input of the engine and not in the plan")
    spark, excess_air = rules.choose_settings(
        engine.run,
        Dataset({channel: column for channel, column in plan.items() if channel.name not in keep}),
        spark_range=(inputs["spark"].low, inputs["spark"].high),
        min_lambda=inputs["lambda"].low,
    )
    set_by_rules = {Channel("spark", "deg"): spark, Channel("lambda", "-"): excess_air}
    points = Dataset(dict(plan.items()) | set_by_rules, rows=plan.rows, source=plan.source)
    simulation = engine.measure(points, bench, seed=seed, keep=keep)

    causes = causes_of(simulation)
    truth = engine.measure(points, keep=keep).data
    for cause, where in rules.rejected(truth).items():
        add_cause(causes, where, cause)

    data = simulation.data
    names = ("spark", "lambda", *simulation.responses)
    given = Dataset(
        {channel: column for channel, column in data.items() if channel.name not in names}, rows=plan.rows
    )
    responses = {data.channel(name): data[name] for name in names}
    return assemble(given, responses, causes, engine._label)


def load(engine: PathLike, *, folder: PathLike = ".") -> Engine:
    """A bundled engine (`si`, `lpg`, `diesel`, `v12`), or the one in a TOML file, relative to `folder`.

    Args:
        engine: A bundled engine's name, or the path of a file such as `Engine.save` writes.
        folder: Where a relative path starts.

    Returns:
        The engine. Its equations are compiled when it first runs.

    Example:
        >>> load("si")
        <Engine si: speed, manifold_pressure, intake_cam, exhaust_cam, spark, lambda>
    """
    if isinstance(engine, str) and engine in BUNDLED:
        return Engine(engine_file.parse(engine_file.read_bundled(engine)))
    path = Path(folder) / engine
    if not path.suffix and not path.is_file():
        raise InputError(
            f'"{engine}" is no bundled engine and no TOML file', remedy=suggestion(str(engine), BUNDLED)
        )
    content = read_bytes(path)
    with located(str(path)):
        return Engine(engine_file.parse(content))
