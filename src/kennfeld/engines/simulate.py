"""The `[simulate]` section: run a plan on a virtual engine, a function, a command or an FMU."""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import Field, InstanceOf, model_validator

from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError, listing, suggestion
from kennfeld.core.files import PathLike, read_bytes, stamps
from kennfeld.core.progress import Progress, silent
from kennfeld.core.units import split_header
from kennfeld.engines.bench.faults import Bench
from kennfeld.engines.bench.rules import BenchRules
from kennfeld.engines.external.command import command_simulator
from kennfeld.engines.external.fmu import fmu_simulator
from kennfeld.engines.external.function import function_simulator
from kennfeld.engines.external.neighbours import Neighbours
from kennfeld.engines.external.runner import run_plan
from kennfeld.engines.external.simulator import Simulator
from kennfeld.engines.external.store import RunStore
from kennfeld.engines.simulation import Simulation
from kennfeld.engines.virtual.engine import Engine, load, measure_by_rules

_OUTSIDE_SIMULATORS = ("function", "command", "fmu")
_SIMULATORS = ("engine", *_OUTSIDE_SIMULATORS)
# The simulators on which a key has an effect, where those are not all.
_APPLIES_TO = {
    **dict.fromkeys(Bench.model_fields, ("engine",)),
    "rules": ("engine",),
    "timeout_s": ("command", "fmu"),
    "stop_time_s": ("fmu",),
    "workers": _OUTSIDE_SIMULATORS,
    "depends_on": _OUTSIDE_SIMULATORS,
    "independent_of": _OUTSIDE_SIMULATORS,
}


class Simulate(Bench):
    """Exactly one simulator, and how to run it. `noise`, `drift` and `failure_rate` are those of `Bench`.

    Attributes:
        engine: A bundled engine's name, a TOML file, or an Engine.
        function: `file.py:name`, `module:name` or a callable, from a dict of inputs to a dict of responses.
        command: A program and its arguments. It reads the inputs as JSON and prints the responses as JSON.
        fmu: An FMU file.
        fixed: Further inputs, with one value in every run.
        rules: The rules by which the bench of the `si` engine sets spark and lambda.
        outputs: The responses to keep. Default: all.
        keep: Columns of numbers in the plan that are not inputs. Columns of text never are.
        timeout_s: The longest that one run of a command or an FMU may take.
        stop_time_s: When an FMU's outputs are read. Default: the stop time that it states.
        workers: Runs at a time. Default: one a core.
        depends_on: Further files that the simulator reads. Editing one makes the stored runs void.
        independent_of: Files, folders or patterns beside the simulator that it does not read. A change to any
            other file there puts the stored runs in doubt.

    Example:
        >>> plan = {"speed": [2000, 3000], "manifold_pressure": 70}
        >>> Simulate(engine="si", noise=1, outputs=["torque"]).run(plan, seed=1).data.names
        ['speed', 'manifold_pressure', 'torque']
    """

    engine: str | Path | InstanceOf[Engine] | None = None
    function: str | Callable[..., Any] | None = None
    command: tuple[str, ...] | None = Field(default=None, min_length=1)
    fmu: str | Path | None = None
    fixed: dict[str, float] = Field(default_factory=dict)
    rules: BenchRules | None = None
    outputs: tuple[str, ...] | None = Field(default=None, min_length=1)
    keep: tuple[str, ...] = ("run",)
    timeout_s: float = Field(default=600.0, gt=0)
    stop_time_s: float | None = Field(default=None, gt=0)
    workers: int | None = Field(default=None, ge=1)
    depends_on: tuple[str | Path, ...] = ()
    independent_of: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check_one_simulator(self) -> Self:
        given = [name for name in _SIMULATORS if getattr(self, name) is not None]
        if len(given) != 1:
            raise ValueError(
                f"give exactly one of {listing(_SIMULATORS)}, not {' and '.join(given) or 'none'}"
            )
        for name, kinds in _APPLIES_TO.items():
            is_set = getattr(self, name) != type(self).model_fields[name].default
            if is_set and given[0] not in kinds:
                raise ValueError(
                    f"{name} has no effect with {given[0]}, only with {' or '.join(kinds)}; remove it"
                )
        return self

    def run(
        self,
        plan: Any,
        *,
        folder: PathLike = ".",
        store: PathLike | None = None,
        seed: int = 0,
        progress: Progress = silent,
    ) -> Simulation:
        """Run each row of the plan. A run that fails is recorded, and the others go on.

        Args:
            plan: The points: a Dataset, dict or data frame.
            folder: Where relative paths start, and where a command runs.
            store: A folder for finished runs, which a later call reuses if the simulator is unchanged.
                A virtual engine keeps nothing there, since it runs faster than a file is read.
            seed: For a virtual engine's noise, drift and lost runs.
            progress: Told of each finished run.

        Returns:
            The plan with its responses, and the runs that failed.

        Example:
            >>> plan = {"speed": [2000, 3000], "manifold_pressure": 70}
            >>> simulation = Simulate(engine="si", outputs=["torque"]).run(plan)
            >>> len(simulation.data), len(simulation.failures)
            (2, 0)
        """
        plan = as_dataset(plan)
        for header, value in self.fixed.items():
            channel = Channel(*split_header(header))
            if channel.name in plan:
                raise InputError(f'"{channel.name}" is in the plan too', place="fixed", remedy="keep one")
            plan = plan.with_column(channel, value)
        if self.engine is None:
            simulation = self._run_outside(plan, Path(folder).resolve(), store, progress)
        elif isinstance(self.engine, Engine):
            simulation = self._run_virtual(self.engine, plan, seed, progress)
        else:
            simulation = self._run_virtual(load(self.engine, folder=folder), plan, seed, progress)
        if self.outputs is None:
            return simulation
        return _only_outputs(simulation, self.outputs)

    def _run_virtual(self, engine: Engine, plan: Dataset, seed: int, progress: Progress) -> Simulation:
        progress("Simulating", 0, len(plan))
        if self.rules:
            simulation = measure_by_rules(engine, plan, self.rules, bench=self, seed=seed, keep=self.keep)
        else:
            simulation = engine.measure(plan, bench=self, seed=seed, keep=self.keep)
        progress("Simulating", len(plan), len(plan))
        return simulation

    def _run_outside(
        self, plan: Dataset, folder: Path, store: PathLike | None, progress: Progress
    ) -> Simulation:
        inputs = [plan.channel(name) for name in plan if plan.is_numeric(name) and name not in self.keep]
        if not inputs or not len(plan):
            raise InputError(
                f"{plan.source} has no inputs to simulate", remedy="give rows with columns of numbers"
            )
        if store is not None and callable(self.function):
            raise InputError(
                "runs of a callable cannot be stored, since a change to it would go unseen",
                remedy='name it as "file.py:name", or give no store',
            )
        with self._simulator(folder, inputs) as simulator:
            further_files = [folder / file for file in self.depends_on]
            simulator = replace(simulator, files=(*simulator.files, *further_files))
            # The stamps come first, so that an edit while the files are being hashed is noticed.
            sources = stamps(simulator.files)
            identity = _identity(simulator)
            run_store = None
            if store is not None:
                neighbours = self._neighbours(simulator, folder, Path(store))
                run_store = RunStore(Path(store), identity, sources, neighbours)
            return run_plan(
                simulator,
                plan,
                inputs,
                outputs=self.outputs or (),
                store=run_store,
                base=folder,
                workers=self.workers,
                progress=progress,
            )

    def _neighbours(self, simulator: Simulator, folder: Path, store: Path) -> Neighbours:
        patterns = [Path(pattern.replace("\\", "/")).as_posix() for pattern in self.independent_of]
        return Neighbours(
            base=folder,
            folders=simulator.folders,
            known=frozenset({*simulator.files, *simulator.modules, store}),
            patterns=tuple(patterns),
        )

    def _simulator(self, folder: Path, inputs: list[Channel]) -> AbstractContextManager[Simulator]:
        if self.function is not None:
            return nullcontext(function_simulator(self.function, folder))
        if self.fmu is not None:
            return fmu_simulator(
                folder / self.fmu, inputs, stop_time_s=self.stop_time_s, timeout_s=self.timeout_s
            )
        return command_simulator(self.command or (), folder, self.timeout_s)


def _identity(simulator: Simulator) -> str:
    """A text that changes with the simulator, or with a file that it is known to read."""
    parts = [*simulator.identity, *map(read_bytes, simulator.files)]
    return "".join(hashlib.sha256(part).hexdigest() for part in parts)


def _only_outputs(simulation: Simulation, outputs: tuple[str, ...]) -> Simulation:
    data = simulation.data
    responses = simulation.responses
    for name in outputs:
        if name not in responses:
            raise InputError(
                f'there is no response "{name}"', place="outputs", remedy=suggestion(name, responses)
            )
    names = [name for name in data if name not in responses] + list(outputs)
    narrowed = Dataset({data.channel(name): data[name] for name in names}, rows=data.rows, source=data.source)
    return replace(simulation, data=narrowed, responses=outputs)
